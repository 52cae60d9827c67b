"""What can be wrong with a history, said by series, column and time."""

from dataclasses import replace

import numpy as np

from fastcast.forecast.requests import Request
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.time.moments import moments_of_ticks, moments_of_times
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows
from fastcast.support.notices import held_notes


class MissingFuture(ValueError):
    """No series has the future values of a known covariate."""


def require_learnable(schema: Schema, panel: Panel, transform: str | None) -> None:
    if (empty := np.isnan(panel.values).all(axis=1)).any():
        is_binned = schema.bins and schema.bins.is_usual
        where = f" that fill a step of {schema.axis}. Add rows, or shorten freq (--freq)" * bool(
            is_binned
        )
        raise ValueError(f"Column {schema.channel_names[np.argmax(empty)]!r} has no values{where}.")
    if transform not in ("log", "sqrt"):
        return
    if (outside := panel.targets <= 0 if transform == "log" else panel.targets < 0).any():
        channel, row = np.argwhere(outside)[0]
        raise ValueError(
            f"transform={transform!r} cannot take the {panel.targets[channel, row]:g} in "
            f"{schema.place(panel, channel, row)}. Use transform='auto' or 'none'."
        )


def too_short(schema: Schema, panel: Panel, horizon: int, needed: int) -> ValueError:
    longest = int(np.argmax(panel.lengths))
    place = schema.place(panel, 0, panel.ends[longest] - 1, "up to")
    return ValueError(
        f"The history is too short to fit: {panel.lengths[longest]} rows of {place}, where a "
        f"horizon of {horizon} with these settings needs {needed} without holes. Add rows, or "
        "shorten the lookback or the horizon."
    )


def missing_futures(schema: Schema, request: Request) -> dict[int, MissingFuture]:
    """By channel. Each known covariate needs a future value in some series, or an empty cell if it
    was gappy in the fit too."""
    panel, is_present = request.panel, request.is_present
    origins = panel.ends - is_present.shape[1]
    is_blank = np.isnan(take_windows(panel.known, origins, is_present.shape[1])).all(axis=(1, 2))
    channels = [
        channel
        for channel in (panel.n_past + np.flatnonzero(is_blank)).tolist()
        if not (schema.channel_names[channel] in schema.incomplete and is_present.any())
    ]
    other_times = _other_times(schema, request, origins) if channels else ""
    return {
        channel: MissingFuture(
            f"The future value of {schema.place(panel, channel, origins[0])} is missing, as are "
            f"all others. {other_times}Fill in the rows of make_future() and pass them as future= "
            "(--make-future, then --future); or pass covariates= (--covariates) with rows that "
            "were published by the time of the forecast, under the series' id or static values."
        )
        for channel in channels
    }


def _other_times(schema: Schema, request: Request, origins: Array) -> str:
    """A sentence, if the future table has none of the times that the forecast needs."""
    axis, panel, steps = schema.axis, request.panel, request.steps
    if request.future is None or not schema.time:
        return ""
    has_ids = schema.id is not None and request.future.has(schema.id)
    with held_notes():  # The table has been read once, with its notes.
        times = (schema if has_ids else replace(schema, id=None)).keys(request.future).times
    last = panel.ticks_of(origins + steps.skip + steps.count - 1).max()
    needed = np.array([panel.ticks_of(origins).min(), last])
    moments, (low, high) = moments_of_times(axis, times), moments_of_ticks(axis, needed)
    if ((moments >= low) & (moments <= high)).any():
        return ""
    if getattr(times, "tz", None) and axis.zone:
        times = times.tz_convert(axis.zone)
    return (
        f"The future table covers {times.min()} to {times.max()}, but the forecast needs "
        f"{axis.stamp(needed[0])} to {axis.stamp(needed[1])}. "
    )
