"""Checking that a table with no time column can be taken in the order of its rows."""

import shlex
from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastcast.series.frames import Table
from fastcast.series.time.columns import clock_times, free_columns
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import as_text, matching
from fastcast.tables.names import plain
from fastcast.tables.serial_dates import in_serial_range

_TIME_NAMES = ("time", "date", "datetime", "timestamp", "ds", "t", "day", "period")
# Fewer falls than this come about by chance.
_FEWEST_FALLS = 5
# A column falls steadily if this share of its changes are falls, which leaves room for typos.
_MOST_CHANGES = 0.95
# A date beside quarter-hours changes once in 96 rows. What changes more seldom is no time.
_LEAST_SHARE = 0.005
_YEARS = np.arange(1900, 2200)


def check_row_order(table: Table, taken: list[Hashable], series: Array) -> None:
    """Refuses rows that may be newest first. `series` numbers the series of each row."""
    free = free_columns(table, taken)
    ordered = [name for name, values in free if values.dtype.kind in "iuf" or has_clocks(values)]
    for name, values in table.head(ordered, len(table)) if ordered else ():
        is_number = values.dtype.kind in "iuf"
        if is_number:
            numbers = values.to_numpy(np.float64, na_value=np.nan)
        else:
            numbers = clock_times(values) / np.timedelta64(1, "s")
        is_given = np.isfinite(numbers)
        if _falls_steadily(numbers[is_given], series[is_given]):
            raise _may_be_reversed(name, is_number and _can_be_time(numbers, series))
    if suspects := [name for name, _ in free if plain(name) in _TIME_NAMES]:
        note(
            f"Taking the rows as evenly spaced, in their order. "
            f"To go by {suspects[0]!r}, pass time= (--time)."
        )


def has_clocks(values: pd.Series) -> bool:
    return values.dtype.kind in "OU" and bool(matching(as_text(values), r"\d\d?:\d\d.*").all())


def _falls_steadily(numbers: Array, series: Array) -> bool:
    """Counted within each series. A short series that falls by chance is outvoted."""
    changes = pd.Series(numbers).groupby(series).diff().to_numpy()
    falls, rises = np.bincount(series, changes < 0), np.bincount(series, changes > 0)
    is_often = falls >= np.maximum(_FEWEST_FALLS, _LEAST_SHARE * np.bincount(series))
    # A year seldom changes, and the month beside it rises once in twelve.
    is_often |= (falls > 0) & (
        np.nanmin(changes, initial=0) == -1 and np.isin(numbers, _YEARS).all()
    )
    is_steady = is_often & (falls >= _MOST_CHANGES * (falls + rises))
    return bool(is_steady.any() and falls[is_steady].sum() > rises.sum())


def _can_be_time(numbers: Array, series: Array) -> bool:
    """Whether the column would do as the time by itself."""
    is_readable = not (numbers % 1).any() or in_serial_range(numbers).all()
    return bool(is_readable) and not pd.MultiIndex.from_arrays([series, numbers]).has_duplicates


def _may_be_reversed(name: Hashable, can_be_time: bool) -> ValueError:
    fix = "If they are, add a column of timestamps, or reverse them"
    if can_be_time:
        fix = f"If it is the time, pass time={name!r} (--time {shlex.quote(str(name))})"
    return ValueError(
        f"No column holds dates, but {name!r} falls steadily, so the rows may be newest first. "
        f"{fix}. If the rows are oldest first, pass time=() (--time none)."
    )
