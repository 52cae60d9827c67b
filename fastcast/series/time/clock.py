"""Local stamps that are correct but look wrong: repeated hours, and 00:00 that means 24:00."""

from itertools import compress

import numpy as np
import pandas as pd

from fastcast.series.ids import Grouping
from fastcast.series.time.axis import DAY, HOUR, TimeAxis, nanoseconds, within_range
from fastcast.series.time.readings import Readings
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.zones import some_clock_repeats

# A day's last reading comes at least this long after its start.
_MOST_OF_A_DAY = DAY * 3 // 4
# The habit shows within so many first rows, if the table has it.
_SAMPLE_ROWS = 5000
# It takes this share of rising stamps, and of midnights that close a day, to be no chance.
_RISING_SHARE, _CLOSING_SHARE = 0.6, 0.9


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
    if not (is_habit or _closes_days(nanoseconds(within_range(times[:_SAMPLE_ROWS]))).any()):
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
        is_rising = bool(np.mean(gaps > 0) >= _RISING_SHARE)
        is_moved = is_rising and _closes_days(ticks).sum() >= _CLOSING_SHARE * midnight.sum()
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
    times: pd.Index,
    grouping: Grouping,
    axis: TimeAxis,
    due: Array | None = None,
    offsets: Array | None = None,
) -> Array:
    """The ticks of these times. Local stamps are placed by the zone and by the order of the rows:
    the second pass of a repeated hour begins where a series' stamps stop rising.

    Args:
        due: For each series that these rows continue, the tick that comes next.
        offsets: As in `Keys`. A marked stamp is placed by its mark, whatever the order.
    """
    if axis.unit != "instant" or getattr(times, "tz", True):
        return axis.ticks(times)
    codes, distinct = pd.factorize(axis.wall_clock(times))
    readings = Readings.of(distinct, axis.zone)
    usual, widest = axis.passes(readings), readings.widest
    ticks, is_unclear = usual[0][codes], widest[0] != widest[1]
    if not is_unclear.any():
        return ticks
    series, rows = grouping.series, np.flatnonzero(is_unclear[codes])
    earliest, latest = widest[0][codes], widest[1][codes]
    # Each group is one series' rows in one night of a change, from the oldest to the newest.
    unclear = np.sort(widest[0][is_unclear])
    nights = np.searchsorted(
        unclear[np.diff(unclear, prepend=unclear[0]) > DAY], earliest[rows], "right"
    )
    groups = series[rows] * (nights.max() + 1) + nights
    is_reversed = _is_newest_first(grouping, earliest, latest)[series[rows]]
    order = np.lexsort((np.where(is_reversed, -rows, rows), groups))
    rows, groups = rows[order], groups[order]
    opens = np.diff(groups, prepend=-1) != 0
    heads, group = np.flatnonzero(opens), np.cumsum(opens) - 1

    def stalls(values: Array) -> Array:
        return np.append(False, np.diff(values) <= 0) & ~opens

    turns = np.cumsum(stalls(earliest[rows]))
    has_turned = turns > turns[heads][group]
    has_turn = np.logical_or.reduceat(has_turned, heads)
    in_order = np.where(has_turned, latest[rows], earliest[rows])
    is_in_order = has_turn & ~np.logical_or.reduceat(stalls(in_order), heads)
    # In rows of any other order, the copies of a stamp take the two passes by turns.
    copies = pd.Series(rows).groupby([group, codes[rows]]).cumcount().to_numpy()
    ticks[rows] = np.where(is_in_order[group], in_order, usual[copies % 2, codes[rows]])
    if due is not None:
        span = pd.Series(earliest).groupby(series).agg(["min", "max"]).to_numpy()
        for own in compress(np.split(rows, heads[1:]), ~has_turn):
            (first, last), tick = span[series[own[0]]], due[series[own[0]]]
            is_begun, is_ended = first < earliest[own[0]], last > earliest[own[-1]]
            ticks[own] = _one_pass(ticks[own], earliest[own], latest[own], tick, is_begun, is_ended)
    if offsets is not None:
        # NaT gives a time that is neither pass.
        stated = (distinct[codes[rows]].view("M8[ns]") - offsets[rows]).view(np.int64)
        stamps = series[rows].astype(np.int64) * len(distinct) + codes[rows]
        ticks[rows] = _as_marked(ticks[rows], stated, earliest[rows], latest[rows], stamps)
    return ticks


def _as_marked(ticks: Array, stated: Array, earliest: Array, latest: Array, stamps: Array) -> Array:
    """A marked row takes the pass that it states, and an unmarked copy of its stamp the other."""
    is_first, is_second = stated == earliest, stated == latest
    has_first, has_second = (np.isin(stamps, stamps[each]) for each in (is_first, is_second))
    return np.select(
        [is_first, is_second, has_first, has_second], [earliest, latest, latest, earliest], ticks
    )


def _is_newest_first(grouping: Grouping, earliest: Array, latest: Array) -> Array:
    """For each series, whether time mostly falls from one row to the next."""
    order = np.argsort(grouping.series, kind="stable")
    series, earliest, latest = grouping.series[order], earliest[order], latest[order]
    votes = (earliest[:-1] > latest[1:]).astype(np.int8) - (latest[:-1] < earliest[1:])
    return np.bincount(series[1:], votes * (np.diff(series) == 0), len(grouping.ids)) > 0


def _one_pass(
    usual: Array, earliest: Array, latest: Array, due: int, is_begun: bool, is_ended: bool
) -> Array:
    """The ticks of new rows that hold only one pass of a repeated hour. The series may have new
    rows before that hour too, and after it."""
    if is_begun:
        return usual if is_ended else earliest
    choices = [usual, latest, *([earliest] * (not is_ended and due in earliest))]
    return min(choices, key=lambda ticks: (np.abs(ticks - due).min(), np.ptp(ticks)))


def is_clock_change(ticks: Array, axis: TimeAxis) -> bool:
    """Whether stamps that appear twice on the wall clock are hours that some clocks repeated."""
    step, ticks = axis.open_step or axis.step, np.unique(ticks)
    if axis.unit not in ("wall", "open") or step > HOUR or len(ticks) > 5000:
        return False
    wall = axis.local(ticks)
    readings = (pd.DatetimeIndex((wall - shift).view("M8[ns]")) for shift in (0, step))
    return any(some_clock_repeats(list(each.floor("us").to_pydatetime())) for each in readings)


def skipped_stamp(tick: int, axis: TimeAxis) -> pd.Timestamp | None:
    """The local stamp that the clocks skip and that is read as this tick, if there is one."""
    if axis.unit != "instant" or axis.shown_zone:
        return None
    wall = axis.local(np.array([tick])) + np.array([-HOUR, HOUR])
    times = pd.DatetimeIndex(wall.view("M8[ns]"))
    return next(iter(times[axis.skips(times) & (axis.ticks(times) == tick)]), None)
