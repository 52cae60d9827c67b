"""Finding and reading the time of a log: dates, a clock, or numbers in any unit."""

import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.frames import Table
from fastcast.series.ids import Grouping
from fastcast.series.keys import read_keys
from fastcast.series.time.axis import DAY
from fastcast.series.time.clock import ticks_in_order
from fastcast.series.time.columns import clock_times, find_time, free_columns
from fastcast.series.time.frequency import checked_zone, zoned_axis
from fastcast.series.time.row_order import check_row_order, has_clocks
from fastcast.support.checks import Array
from fastcast.support.notices import held_notes, note

# A capital T is a temperature.
_is_time_name = re.compile(
    r"(?i)(?!.*(?:remaining|left))(?:(?:(?-i:t)|[mu]?s|secs?|seconds|millis|zeit|temps)(?:[\W_].*)?"
    r"|(?:.*[\W_])?(?:(?:date)?time(?:stamp)?|elapsed|epoch)(?:[\W_].*)?)"
).fullmatch
# A column keeps time if this share of its changes agree. The others are gaps or new runs.
MOST = 0.9


class LogTimes(NamedTuple):
    """
    Attributes:
        values: For each row: seconds if `is_clock`, and else the column's own numbers.
    """

    values: Array
    is_clock: bool


def find_log_time(table: Table, taken: list[Hashable], grouping: Grouping) -> tuple[Hashable, ...]:
    """The dates, with a column of clocks if they have none; or else the one column of clocks; or
    of numbers that run one way and are named like a time, or that count the rows."""
    free = free_columns(table, taken)
    clocks = [name for name, values in free if len(values.dropna()) and has_clocks(values.dropna())]
    if dated := find_time(table, taken + clocks):
        return (*dated, *clocks[:1])
    numeric = [name for name, values in free if values.dtype.kind in "iuf"]
    changes = {name: _changes(table.numbers(name), grouping) for name in numeric}
    named = [
        name
        for name, each in changes.items()
        if _is_time_name(str(name))
        if max((each > 0).sum(), (each < 0).sum()) > MOST * np.count_nonzero(each)
    ]
    if len(found := named or clocks) > 1:
        raise ValueError(f"Several columns may be the time: {found}. Name one with --time.")
    if found:
        return tuple(found)
    with held_notes():  # The notes below say more.
        check_row_order(table, taken, grouping.series)
    # An index that an export added comes first, and says least.
    counter = [name for name, each in changes.items() if (each == 1).sum() > MOST * len(each)][-1:]
    taking = "the rows are taken as evenly spaced and oldest first, with none dropped"
    if len(grouping.ids) == 1:
        taking += ", in one run (see --id)"
    if counter:
        taking = f"{counter[0]!r} is taken to count the steps"
    note(f"Found no time column, so {taking}. Name the time with --time, or pass --time none.")
    return tuple(counter)


def read_log_times(
    table: Table, names: tuple[Hashable, ...], id: Any, grouping: Grouping, tz: str | None
) -> LogTimes:
    values = table.column(names[0])
    if len(names) == 1 and values.dtype.kind in "OU" and has_clocks(values.dropna()):
        return LogTimes(_clock_seconds(values, grouping), True)
    # Seconds since midnight would pass for a spreadsheet's dates, which do as well as numbers.
    if len(names) == 1 and values.dtype.kind == "f" and not tz:
        return LogTimes(_require_all(table.numbers(names[0]), names[0]), False)
    keys = read_keys(table, id, names, zone=checked_zone(tz))
    if not isinstance(keys.times, pd.DatetimeIndex):
        if tz:
            raise ValueError(f"--tz applies to dates, but {names[0]!r} holds numbers.")
        return LogTimes((keys.times - keys.times.min()).to_numpy(np.float64), False)
    axis = zoned_axis(keys.times, tz)
    ticks = keys.times.as_unit("ns").asi8
    if axis.zone:
        ticks = ticks_in_order(keys.times, grouping, axis, None, keys.offsets)
    return LogTimes((ticks - ticks.min()) / 1e9, True)


def _clock_seconds(values: pd.Series, grouping: Grouping) -> Array:
    """A clock without a date starts again at midnight."""
    seconds = _require_all(clock_times(values) / np.timedelta64(1, "s"), values.name)
    order = np.argsort(grouping.series, kind="stable")
    seconds[order] = np.unwrap(seconds[order], period=DAY / 1e9)
    return seconds


def _require_all(times: Array, name: Hashable) -> Array:
    if (is_bad := ~np.isfinite(times)).any():
        raise ValueError(
            f"Row {np.argmax(is_bad) + 1} has no time in {name!r}. Fill it in, or remove the row."
        )
    return times


def _changes(numbers: Array, grouping: Grouping) -> Array:
    """From row to row within each run."""
    return pd.Series(numbers).groupby(grouping.series).diff().dropna().to_numpy()
