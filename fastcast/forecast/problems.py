"""What can be wrong with a history, said by series, column and time."""

import numpy as np

from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows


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


def missing_futures(
    schema: Schema, panel: Panel, origins: Array, is_present: Array
) -> dict[int, MissingFuture]:
    """By channel. Each known covariate needs a future value in some series, or an empty cell if it
    was gappy in the fit too. `is_present` is (origins, horizon): which rows the table has."""
    is_blank = np.isnan(take_windows(panel.known, origins, is_present.shape[1])).all(axis=(1, 2))
    return {
        channel: MissingFuture(
            f"The future value of {schema.place(panel, channel, origins[0])} is missing, as are "
            "all others. Fill in the rows of make_future() and pass them as future= "
            "(--make-future, then --future); or pass covariates= (--covariates) with rows that "
            "were published by the time of the forecast, under the series' id or static values."
        )
        for channel in (panel.n_past + np.flatnonzero(is_blank)).tolist()
        if not (schema.channel_names[channel] in schema.incomplete and is_present.any())
    }
