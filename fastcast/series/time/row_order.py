"""Checking that a table with no time column can be taken in the order of its rows."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastcast.series.frames import Table
from fastcast.series.time.columns import free_columns
from fastcast.series.time.serial_dates import are_serial_dates
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.names import plain

_TIME_NAMES = ("time", "date", "datetime", "timestamp", "ds", "t", "day", "period")
# Fewer falls than this come about by chance.
_FEWEST_FALLS = 5
# A column falls steadily if this share of its changes are falls, which leaves room for typos.
_MOST_CHANGES = 0.95
# A date beside quarter-hours changes once in 96 rows. What changes more seldom is no time.
_LEAST_SHARE = 0.005


def check_row_order(table: Table, taken: list[Hashable], series: Array) -> None:
    """Refuses rows that may be newest first. `series` numbers the series of each row."""
    free = free_columns(table, taken)
    numeric = [name for name, values in free if values.dtype.kind in "iuf"]
    for name, values in table.head(numeric, len(table)) if numeric else ():
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        is_given = np.isfinite(numbers)
        if _falls_steadily(numbers[is_given], series[is_given]):
            raise _may_be_reversed(name, numbers[is_given])
    if suspects := [name for name, _ in free if plain(name) in _TIME_NAMES]:
        note(
            f"Taking the rows as evenly spaced, in their order. "
            f"To go by {suspects[0]!r}, pass time= (--time)."
        )


def _falls_steadily(numbers: Array, series: Array) -> bool:
    """Counted within each series. A short series that falls by chance is outvoted."""
    changes = pd.Series(numbers).groupby(series).diff().to_numpy()
    falls, rises = np.bincount(series, changes < 0), np.bincount(series, changes > 0)
    is_often = falls >= np.maximum(_FEWEST_FALLS, _LEAST_SHARE * np.bincount(series))
    is_steady = is_often & (falls >= _MOST_CHANGES * (falls + rises))
    return bool(is_steady.any() and falls[is_steady].sum() > rises.sum())


def _may_be_reversed(name: Hashable, numbers: Array) -> ValueError:
    fix = f"pass time={name!r} (--time {name})"
    if (numbers % 1).any() and not are_serial_dates(numbers):
        fix = "write it as timestamps or whole numbers, and name it with time= (--time)"
    return ValueError(
        f"No column holds dates, but {name!r} falls steadily, so the rows may be newest first. "
        f"If it is the time, {fix}. If the rows are oldest first, pass time=() (--time none)."
    )
