"""Finding stray stamps: the few that lie far from the rest of their series, or off its grid."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.ids import Grouping, match_ids
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, TimeAxis, within_range
from fastcast.series.time.frequency import infer_axis
from fastcast.series.time.spacing import commonest
from fastcast.support.checks import Array

# So many stamps can be mistakes. One more in a row is a series that has started again.
_FEW = 5
# In a long series, so large a share can be mistakes.
_FEW_SHARE = 0.02
# Outages seldom outlast a quarter, and a mistyped year mostly lands further away than that.
_FAR_TIME = 90 * DAY
# The lower bound spares monthly rows, and the upper one serves rows that are a second apart.
_FAR_STEPS = (40, 100_000)
# A lone stamp after all others is suspect much sooner, since a mistyped month may land only weeks
# ahead, and a mistyped year only four quarters.
_LEAD_TIME, _LEAD_STEPS = 7 * DAY, 3
# Whole numbers have no calendar to go by.
_FAR_NUMBERS = 1000


class Strays(NamedTuple):
    """The position in the table, the series' id and the stamp of each row that is left out."""

    rows: Array
    ids: Array
    times: pd.Index

    @classmethod
    def among(cls, keys: Keys, is_stray: Array) -> "Strays":
        rows, grouping = np.flatnonzero(is_stray), keys.grouping
        runs = np.searchsorted(grouping.heads, rows, "right") - 1
        return cls(rows, grouping.ids[grouping.codes[runs]], keys.times[rows])


@record("stray_ticks")
class StrayTicks:
    """For each series that lost a row, the latest time at which that row may have belonged.

    Attributes:
        ahead: The ticks of the strays after the newest row of any series. If later rows follow on
            from them, they were no mistakes, and time has moved on.
    """

    ids: Array
    ticks: Array
    ahead: Array | None = None

    def __post_init__(self) -> None:
        expect(self.ids.shape == self.ticks.shape, "mismatched strays")

    @classmethod
    def of(
        cls, strays: Strays, axis: TimeAxis, ids: Array, last: Array, since: int
    ) -> "StrayTicks":
        """`last` is the newest tick of each series, and `since` the oldest of any. A row between
        those belongs near its stamp, and any other may have been the newest."""
        series = match_ids(ids, strays.ids)
        ticks = axis.nearest_ticks(within_range(strays.times))[0][series >= 0]
        series = series[series >= 0]
        ahead = np.unique(ticks[ticks > last.max()])
        ticks = np.where(ticks < since, last[series], np.minimum(ticks, last[series]))
        return cls(ids[series], ticks, ahead if len(ahead) else None)._latest()

    def joined(self, earlier: "StrayTicks | None") -> "StrayTicks":
        if earlier is None:
            return self
        ids = np.append(earlier.ids.astype(self.ids.dtype), self.ids)
        ahead = [each.ahead for each in (earlier, self) if each.ahead is not None]
        both = np.unique(np.concatenate(ahead)) if ahead else None
        return StrayTicks(ids, np.append(earlier.ticks, self.ticks), both)._latest()

    def _latest(self) -> "StrayTicks":
        order = np.argsort(self.ticks)[::-1]
        ids, first = np.unique(self.ids[order], return_index=True)
        return StrayTicks(ids, self.ticks[order[first]], self.ahead)


def infer_axis_and_strays(keys: Keys, freq: Any, tz: str | None) -> tuple[TimeAxis, Array]:
    """The axis of the rows that are not stray, and which rows are.

    One stray stamp can hide an axis such as month ends. If the whole table gives none that fits,
    it is cut into so many parts that one of them has no stray.
    """
    times, series = keys.times, keys.grouping.series
    size = max(len(times) // (_FEW + 1), 4)
    parts = [slice(start, start + size) for start in range(0, len(times), size)]
    is_stray = np.zeros(len(times), bool)
    for part in (slice(None), *parts):
        with suppress(ValueError):
            axis = infer_axis(times[part], series[part], freq, tz)
            found, rest_fits = judge_rows(keys, axis)
            if rest_fits and found.any():
                is_stray = found
                break
            if part == slice(None):
                if rest_fits:
                    return axis, found
                is_stray = found
    return infer_axis(times[~is_stray], series[~is_stray], freq, tz), is_stray


def judge_rows(
    keys: Keys,
    axis: TimeAxis,
    history: Panel | None = None,
    ahead: Array | None = None,
    is_empty: Array | None = None,
) -> tuple[Array, bool]:
    """Which rows are stray, and whether all the others lie on the grid.

    `history` holds the series that the rows continue, and `ahead` is as in `StrayTicks`.
    `is_empty` marks the rows with no target.
    """
    grouping, step = keys.grouping, axis.step
    ticks, is_exact = axis.nearest_ticks(within_range(keys.times))
    is_stray = np.zeros(len(ticks), bool)
    if history is None and is_exact.all() and grouping.is_even(ticks, step):
        return is_stray, True
    first, kept = np.zeros((2, len(grouping.ids)), np.int64)
    if history is not None:
        stored = match_ids(history.ids, grouping.ids)
        first, kept = history.first[stored], np.where(stored < 0, 0, history.lengths[stored])
    far = _far_steps(axis)
    last = np.where(kept > 0, first // step + kept - 1, ticks.max() // step)
    resumes = _resumes(grouping, ticks // step, last, far)
    is_off, rest_fits = np.zeros(len(ticks), bool), True
    for code, rows in _suspects(grouping, ticks, is_exact, first, kept, step, far):
        known = first[code] + step * np.arange(kept[code])
        # The rows of a series that resumes are judged by one another, and not by its history.
        beside = known[:0] if resumes[code] else known
        low, high = _body(np.union1d(ticks[rows] // step, beside // step), far)
        is_stray[rows] = (ticks[rows] // step < low) | (ticks[rows] // step > high)
        if not len(rows := rows[~is_stray[rows]]):
            continue
        phases = ticks[rows] % step
        usual = known[0] % step if len(known) else commonest(phases)
        is_odd = (phases != usual) | ~is_exact[rows]
        # More than a few after the last row that fits are a grid that has moved.
        n_newest = np.count_nonzero(
            ticks[rows] > ticks[rows[~is_odd]].max(initial=ticks[rows].min())
        )
        if is_odd.sum() <= max(_few_among(len(rows)), len(known) > 0) and n_newest <= _FEW:
            is_off[rows] = is_odd
        else:
            rest_fits = False
    sound = np.flatnonzero(~(is_stray | is_off))
    if (end := _end_of_time(ticks[sound] // step, axis, history, ahead)) is not None:
        end = end if keys.newest is None else max(end, keys.newest // step)
        series, is_late = grouping.series[sound], ticks[sound] // step > end
        if is_empty is not None:
            # An empty row is no mistyped reading: it says how far an outage has lasted.
            is_late &= ~is_empty[sound] | (ticks[sound] // step - end > far)
        # A series that has only just begun keeps its rows, or it would have no forecast.
        is_older = (kept > 0) | (np.bincount(series[~is_late], minlength=len(kept)) > 0)
        is_stray[sound] = is_late & is_older[series]
    # An update may bring one row for each series, and all of them off the grid.
    if np.count_nonzero(is_off) > max(1, len(ticks) // 2):
        return is_stray, False
    return is_stray | is_off, rest_fits


def _far_steps(axis: TimeAxis) -> float:
    return np.clip(_FAR_TIME / axis.duration, *_FAR_STEPS) if axis.is_dated else _FAR_NUMBERS


def _end_of_time(
    steps: Array, axis: TimeAxis, history: Panel | None, ahead: Array | None
) -> int | None:
    """The last step before a few lone ones, if the times of all series together end in such. So a
    series that resumes beside the others is never in doubt."""
    far = _far_steps(axis)
    lead = np.clip(_LEAD_TIME / axis.duration, _LEAD_STEPS, far) if axis.is_dated else far
    times, newest = pd.unique(steps), -np.inf
    if history is not None:
        newest = history.last_tick // axis.step
        if times.max(initial=newest) - newest <= lead:
            return None
        valued = np.flatnonzero(~np.isnan(history.targets).all(axis=0))
        known = np.concatenate([history.ticks_of(valued), *([] if ahead is None else [ahead])])
        times = np.concatenate([times, pd.unique(known // axis.step), [newest]])
    gaps = np.diff(times := np.unique(times))
    pauses = np.maximum.accumulate(np.append(0, gaps))[:-1]
    few = max(_few_among(len(times)), _FEW * (history is not None))
    for cut in np.flatnonzero((gaps > np.maximum(lead, 2 * pauses)) & (times[:-1] >= newest)):
        n_following = np.count_nonzero(gaps[cut + 1 :] <= (np.median(gaps[:cut]) if cut else 1))
        if len(gaps) - cut <= few and n_following < (_FEW if gaps[cut] > far else 1):
            return int(times[cut])
    return None


def _resumes(grouping: Grouping, steps: Array, last: Array, far: float) -> Array:
    """Whether all new rows of each series lie far after its `last` step. Rows that also lie far
    after those of every series that has not paused are in the future, and so mistyped."""
    earliest = np.full(len(last), steps.max())
    np.minimum.at(earliest, grouping.series, steps)
    has_paused = earliest - last > far
    if has_paused.all():
        return has_paused
    latest = steps[steps - last[grouping.series] <= far].max()
    return has_paused & (earliest - latest <= far)


def _suspects(
    grouping: Grouping,
    ticks: Array,
    is_exact: Array,
    first: Array,
    kept: Array,
    step: int,
    far: float,
) -> Iterator[tuple[int, Array]]:
    """The code and the rows of each series that has a far or an uneven gap.

    A series' stored history has `kept` rows from the tick `first`.
    """
    series = grouping.series
    order = np.argsort(series, kind="stable")
    sizes = np.bincount(series)
    heads = np.cumsum(sizes) - sizes
    steps, phases = np.divmod(ticks[order], step)
    # A far gap in sorted order is also one between two neighbours in the table's order, so the
    # series need no sorting by time.
    is_odd = np.append(False, (np.abs(np.diff(steps)) > far) | (np.diff(phases) != 0))
    last, phase = np.divmod(first + (kept - 1) * step, step)
    is_odd[heads] = (kept > 0) & ((np.abs(steps[heads] - last) > far) | (phases[heads] != phase))
    for code in np.flatnonzero(np.logical_or.reduceat(is_odd | ~is_exact[order], heads)).tolist():
        yield code, order[heads[code] : heads[code] + sizes[code]]


def _body(steps: Array, far: float) -> tuple[int, int]:
    """The first and the last that are not far strays, of one series' distinct, sorted steps."""
    gaps = np.diff(steps)
    cluster = np.append(0, np.cumsum(gaps > far))
    sizes = np.bincount(cluster)
    is_solid = np.bincount(cluster[1:], gaps <= np.median(gaps) if len(gaps) else None) >= _FEW
    solid = np.append(np.flatnonzero(is_solid), np.argmax(sizes))
    begin, end = np.searchsorted(cluster, [solid.min(), solid.max() + 1])
    # A series that has paused for long may well pause twice as long.
    cuts = np.flatnonzero(gaps > max(far, 2 * gaps[begin : end - 1].max(initial=0))) + 1
    begin, end = cuts[cuts <= begin].max(initial=0), cuts[cuts >= end].min(initial=len(steps))
    few = _few_among(len(steps))
    return steps[begin if begin <= few else 0], steps[end - 1 if len(steps) - end <= few else -1]


def _few_among(n_rows: int) -> int:
    return max(min(_FEW, n_rows // 3), int(_FEW_SHARE * n_rows))
