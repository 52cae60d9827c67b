"""Local stamps that are correct but look wrong: repeated hours, and 00:00 that means 24:00."""

import numpy as np
import pandas as pd

from fastcast.series.ids import Grouping
from fastcast.series.time.axis import DAY, TimeAxis, nanoseconds, within_range
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.zones import some_clock_repeats

# A day's last reading comes at least this long after its start.
_MOST_OF_A_DAY = DAY * 3 // 4


def with_midnights_moved(
    times: pd.Index, grouping: Grouping, is_habit: bool = False
) -> tuple[pd.Index, bool]:
    """Some meters close each day with 00:00 of that same day, meaning 24:00.

    Args:
        is_habit: The fitted table did so. Then these times do too, unless they show otherwise.

    Returns:
        The times, and whether their midnights were moved.
    """
    if not isinstance(times, pd.DatetimeIndex) or times.tz:
        return times, False
    if not (is_habit or _closes_days(nanoseconds(within_range(times[:5000]))).any()):
        return times, False
    order = np.argsort(grouping.series, kind="stable")
    midnight = _is_midnight(times)
    ticks, ordered = nanoseconds(within_range(times))[order], midnight[order]
    gaps = np.diff(ticks)
    if is_habit:
        is_near = (np.abs(gaps) < _MOST_OF_A_DAY) & (np.diff(grouping.series[order]) == 0)
        is_moved = not midnight.all() and not (is_near & (ordered[1:] != ordered[:-1])).any()
    else:
        # In shuffled rows a few midnights fall there by chance; in reversed ones, all of them do.
        is_rising = bool(np.mean(gaps > 0) >= 0.6)
        is_moved = is_rising and _closes_days(ticks).sum() >= 0.9 * midnight.sum()
    if not (is_moved and midnight.any()):
        return times, False
    note(
        f"Read {midnight.sum()} rows stamped 00:00 as 24:00, since they follow the last reading "
        f"of the same day. The first is {times[np.argmax(midnight)]}."
    )
    return _a_day_later(times, midnight), True


def with_lone_midnights_moved(
    times: pd.Index, grouping: Grouping, axis: TimeAxis, due: Array
) -> pd.Index:
    """Rows that are all midnights show no habit, so they keep the fit's, unless they are due."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz or not _is_midnight(times).all():
        return times
    return _a_day_later(times, axis.ticks(times) != due[grouping.series])


def _is_midnight(times: pd.DatetimeIndex) -> Array:
    return times == times.normalize()


def _a_day_later(times: pd.DatetimeIndex, which: Array) -> pd.DatetimeIndex:
    return times + pd.to_timedelta(which.astype(np.int64), "D").as_unit(times.unit)


def _closes_days(ticks: Array) -> Array:
    back = ticks[:-1] - ticks[1:]
    return (ticks[1:] % DAY == 0) & (back >= _MOST_OF_A_DAY) & (back < DAY)


def ticks_in_order(
    times: pd.Index, grouping: Grouping, axis: TimeAxis, following: Array | None = None
) -> Array:
    """The ticks of these times. The order of the rows tells the two passes of a repeated hour.

    Args:
        following: For each series that these rows continue, the tick that is due next.
    """
    early = axis.ticks(times)
    if axis.unit != "instant" or times.tz:
        return early
    late = axis.ticks(times, True)
    if not len(rows := np.flatnonzero(early != late)):
        return early
    series, n_series = grouping.series, len(grouping.ids)
    top, bottom = np.empty((2, n_series), np.int64)
    top[series[::-1]], bottom[series] = early[::-1], late
    is_reversed = (top > bottom)[series[rows]]
    rows = rows[np.lexsort((np.where(is_reversed, -rows, rows), series[rows]))]
    is_second = np.zeros(len(times), bool)
    is_second[rows] = pd.DataFrame({"series": series[rows], "tick": early[rows]}).duplicated()
    if following is not None:
        # A series whose rows begin within the repeated hour may lack the first pass of a stamp.
        start = np.full(n_series, early.max())
        np.minimum.at(start, series, early)
        is_cut = np.isin(series[rows], series[rows][early[rows] == start[series[rows]]])
        rows = rows[is_cut & (early[rows] < start[series[rows]] + DAY)]
        for own in np.split(rows, np.flatnonzero(np.diff(series[rows])) + 1) if len(rows) else ():
            turn = _second_pass_start(early[own], late[own], following[series[own[0]]])
            if turn is not None:
                is_second[own] = np.arange(len(own)) >= turn
    return np.where(is_second, late, early)


def _second_pass_start(early: Array, late: Array, due: int) -> int | None:
    """How many of these stamps of a repeated hour belong to its first pass; None if shuffled."""
    turns = np.flatnonzero(np.diff(early) <= 0) + 1
    if len(turns):
        return int(turns[0]) if len(turns) == 1 else None
    first, second = (max(ticks[0] - due, due - ticks[-1], 0) for ticks in (early, late))
    return 0 if second < first else len(early)


def is_clock_change(ticks: Array, axis: TimeAxis) -> bool:
    """Whether stamps that appear twice, in no stated zone, are hours that clocks repeated."""
    if axis.unit != "wall" or axis.step > DAY // 24 or len(ticks := np.unique(ticks)) > 5000:
        return False
    readings = (pd.DatetimeIndex((ticks - shift).view("M8[ns]")) for shift in (0, axis.step))
    return any(some_clock_repeats(list(each.floor("us").to_pydatetime())) for each in readings)
