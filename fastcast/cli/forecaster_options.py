"""The options that describe a Forecaster, which `fit`, `backtest` and `check` share."""

from collections.abc import Callable
from typing import Any

import fastcast as fc
from fastcast.cli import options as o


def _forecaster(
    target: o.Target,
    horizon: o.Horizon,
    time: o.Time = None,
    id: o.Id = None,
    observed: o.Observed = None,
    known: o.Known = None,
    available_at: o.AvailableAt = None,
    issue_time: o.IssueTime = None,
    delay: o.Delay = None,
    tz: o.Tz = None,
    freq: o.Freq = None,
    resample: o.Resample = "mean",
    model: o.Model = "auto",
    settings: o.Set = None,
    lookback: o.Lookback = "auto",
    calendar: o.Calendar = "auto",
    transform: o.Transform = "auto",
    clean: o.Clean = True,
    random_state: o.RandomState = 0,
) -> Any:
    from fastcast.forecast.options import with_settings

    return fc.Forecaster(
        horizon,
        target=target,
        time=() if time == ["none"] else time,
        id=id,
        observed=observed or (),
        known=known or (),
        lookback=o.typed(lookback),
        model=with_settings(model, o.settings(settings), random_state),
        calendar=calendar if calendar in ("auto", "none") else calendar.split(","),
        transform=transform,
        freq=freq,
        resample=resample,
        tz=tz,
        clean=clean,
        issue_time=issue_time,
        delay=delay and o.typed(delay),
        available_at=available_at,
        random_state=random_state,
    )


def with_forecaster_options(command: Callable[..., None], **defaults: Any) -> Callable[..., None]:
    """Gives a command those options in place of its first parameter, the Forecaster."""
    return o.with_options(command, "forecaster", _forecaster, **defaults)
