"""What can be wrong with a history, said by series, column and time."""

import numpy as np

from fastcast.forecast.validation import Split
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.notices import note


def require_learnable(schema: Schema, raw: Panel, transform: str) -> None:
    history = raw.values.take(raw.history_rows, axis=1)
    if (empty := np.isnan(history).all(axis=1)).any():
        raise ValueError(f"Column {schema.channel_names[np.argmax(empty)]!r} has no values.")
    targets = history[: raw.n_targets]
    outside = targets <= 0 if transform == "log" else targets < 0
    if transform in ("log", "sqrt") and outside.any():
        channel, at = np.argwhere(outside)[0]
        place = schema.place(raw, channel, raw.history_rows[at])
        raise ValueError(
            f"transform={transform!r} cannot take the {targets[channel, at]:g} in {place}. Use "
            "transform='auto' or 'none'."
        )


def too_short(schema: Schema, split: Split, lookback: int) -> ValueError:
    raw = split.raw
    longest = int(np.argmax(raw.lengths))
    training = lookback + raw.horizon + 8
    needed = max(training + raw.horizon, int(training / (1 - split.share)))
    return ValueError(
        f"The history is too short to fit: {raw.lengths[longest]} rows of "
        f"{schema.place(raw, 0, raw.ends[longest] - 1).replace(' at ', ' up to ')}, where a "
        f"lookback of {lookback} and a horizon of {raw.horizon} need {needed} without holes. "
        "Add rows, or shorten the lookback or the horizon."
    )


def unready(schema: Schema, raw: Panel, panel: Panel, lookback: int) -> dict[int, str]:
    """Why each series that cannot be forecast from its end cannot."""
    complete = raw.is_whole(range(raw.n_past, len(raw.values)), raw.ends, raw.ends + raw.horizon)
    failing = np.flatnonzero(~(panel.can_forecast(panel.ends, lookback) & complete))
    return {series: _reason(schema, raw, panel, series, lookback) for series in failing.tolist()}


def require_ready(schema: Schema, raw: Panel, panel: Panel, lookback: int) -> None:
    if reasons := unready(schema, raw, panel, lookback):
        others = f" {len(reasons) - 1} more series cannot be forecast." * (len(reasons) > 1)
        raise ValueError(next(iter(reasons.values())) + others)


def _reason(schema: Schema, raw: Panel, panel: Panel, series: int, lookback: int) -> str:
    end = raw.ends[series]
    if raw.lengths[series] < lookback:
        return (
            f"The history is too short: {schema.place(raw, 0, end - 1)} is row "
            f"{raw.lengths[series]}, and the model needs {lookback} rows. Pass more history, "
            "leave that series out, or fit with a shorter lookback."
        )
    if len(holes := _holes(panel.values, end - lookback, end)):
        channel, row = holes[0]
        while row > raw.starts[series] and np.isnan(raw.values[channel, row - 1]):
            row -= 1
        return (
            f"Values are missing from {schema.place(raw, channel, row)} on, too many to fill, "
            f"within the {lookback} rows that the model reads. Supply them, or fit with a shorter "
            "lookback. Rows that are still to be forecast belong in future= (--future). If such "
            "gaps recur by design, as closed hours do, drop the time column."
        )
    channel, row = _holes(raw.known, end, end + raw.horizon)[0]
    return (
        f"The future value of {schema.place(raw, raw.n_past + channel, row)} is missing. Fill in "
        "the rows of make_future() and pass them as future= (--make-future, then --future)."
    )


def _holes(values: Array, begin: int, end: int) -> Array:
    return np.argwhere(np.isnan(values[:, begin:end])) + np.array([0, begin])


def note_filled(raw: Panel, panel: Panel) -> None:
    if panel is raw:
        return
    missing, left = _holes_in_history(raw), _holes_in_history(panel)
    if missing > left:
        note(f"Filled {missing - left:,} missing values from the rows before them.")
    if left:
        note(f"Left out the windows that hold {left:,} missing values, which cannot be filled.")


def _holes_in_history(panel: Panel) -> int:
    return sum(int((holes < panel.ends[panel.series_of(holes)]).sum()) for holes in panel.holes)
