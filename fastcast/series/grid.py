"""Finding the grid of a table's rows: its step, its bins and its open hours."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.strays import infer_axis_and_strays, judge_rows
from fastcast.series.time.axis import HOUR, TimeAxis, within_range
from fastcast.series.time.bins import Bins, phase_of
from fastcast.series.time.frequency import infer_axis, stated_axis, usual_step, zoned_axis
from fastcast.series.time.open_hours import with_open_hours
from fastcast.series.time.spacing import commonest
from fastcast.support.checks import Array

# Targets on every other row leave half of the rows empty, less what the table's ends take.
_LEAST_EMPTY = 0.4
# So many values must share a rhythm before it counts, and so small a share may miss it.
_FEWEST_VALUES, _RARE = 8, 0.02


@record("filled_rows")
class FilledRows:
    """The targets have values only every `step`, at `phase`, on the wall clock of finer rows."""

    step: int
    phase: int

    def __post_init__(self) -> None:
        expect(self.step > 0, "unknown filled rows")

    def lacks(self, times: pd.Index, axis: TimeAxis) -> Array:
        return axis.wall_clock(within_range(times)) % self.step != self.phase


class Grid(NamedTuple):
    """As the `Schema`'s attributes of these names."""

    axis: TimeAxis
    bins: Bins | None = None
    filled_rows: FilledRows | None = None


def infer_grid(
    keys: Keys, is_empty: Array, freq: Any, tz: str | None, how: str, clean: bool
) -> Grid:
    """`is_empty` marks the rows that have no target."""
    stated, filled_rows = stated_axis(keys.times, freq, tz), None
    if isinstance(keys.times, pd.DatetimeIndex) and is_empty.mean() >= _LEAST_EMPTY:
        zoned = zoned_axis(keys.times, tz)
        if filled_rows := _filled_rows(keys, is_empty, zoned, stated):
            keys = keys.without(is_empty & filled_rows.lacks(keys.times, zoned))
    if stated is None:
        (axis, is_stray), bins = _own_axis(keys, freq, tz, clean), None
    else:
        axis, is_stray, bins = _stated_grid(keys, stated, freq, tz, how, clean)
    if bins and bins.is_usual:
        keys = binned(keys, bins)
        is_stray = judge_rows(keys, axis)[0]
    if axis.unit in ("instant", "wall"):
        ticks = axis.ticks(within_range(keys.times))
        is_left_out = is_stray | keys.own(is_empty)
        if is_left_out.any() or not keys.grouping.is_even(ticks, axis.step):
            axis = with_open_hours(axis, pd.unique(ticks[~is_left_out]))
    return Grid(axis, bins, filled_rows)


def needs_bins(keys: Keys, bins: Bins, clean: bool, history: Panel | None = None) -> bool:
    """Whether rows miss the grid by jitter, or more of them miss it than can be strays."""
    if bins.is_usual:
        return True
    is_off, is_jitter = bins.offsets(keys.times)
    if is_jitter.any() or not is_off.any():
        return bool(is_off.any())
    is_stray, rest_fits = judge_rows(keys, bins.axis, history)
    return not rest_fits or bool(is_stray.any() and not clean)


def binned(keys: Keys, bins: Bins, due: Array | None = None) -> Keys:
    """With the time of each row's bin. `due` is as in `ticks_in_order`."""
    times, placement = bins.place(keys.times, keys.grouping, due, keys.offsets)
    return keys._replace(times=times, placement=placement)


def _own_axis(keys: Keys, freq: Any, tz: str | None, clean: bool) -> tuple[TimeAxis, Array]:
    if clean:
        return infer_axis_and_strays(keys, freq, tz)
    return infer_axis(keys.times, keys.grouping.series, freq, tz), np.zeros(len(keys.times), bool)


def _stated_grid(
    keys: Keys, stated: TimeAxis, freq: Any, tz: str | None, how: str, clean: bool
) -> tuple[TimeAxis, Array, Bins | None]:
    """Rows that have the stated step keep their own stamps, such as half past each hour."""
    with suppress(ValueError):  # The rows may have no axis of that step at all.
        axis, _ = _own_axis(keys, freq, tz, clean)
        is_stray, rest_fits = judge_rows(keys, axis)
        if rest_fits:
            phases = phase_of(axis, axis.wall_clock(keys.times[~is_stray]))
            # Series with stamps of their own, or stamps that move with the clocks, share no bins.
            if np.ptp(phases) or (axis.unit == "instant" and HOUR % axis.step):
                return axis, is_stray, None
            bins = Bins(axis, int(phases[0]), how, False, axis.duration)
            if not needs_bins(keys, bins, clean):
                return axis, is_stray, bins
    bins = Bins.learn(stated, how, keys.times, keys.grouping)
    return bins.axis, np.zeros(len(keys.times), bool), bins


def _filled_rows(
    keys: Keys, is_empty: Array, zoned: TimeAxis, stated: TimeAxis | None
) -> FilledRows | None:
    wall, series = zoned.wall_clock(within_range(keys.times)), keys.grouping.series
    valued = wall[~is_empty]
    if len(valued) < _FEWEST_VALUES:
        return None
    try:
        step = usual_step(valued, series[~is_empty])
    except ValueError:  # No series has two values.
        return None
    filled = FilledRows(step, commonest(valued % step))
    is_between = filled.lacks(keys.times, zoned)
    is_wanted = stated is None or step <= stated.duration
    is_kept_to = is_between[~is_empty].mean() <= _RARE and is_between.mean() >= _LEAST_EMPTY
    return filled if is_wanted and is_kept_to else None
