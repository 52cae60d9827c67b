"""Finding a table's time column, and reading it as timestamps or whole numbers."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastcast.series.frames import Table
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import as_text, matching
from fastcast.tables.dates import FORMS, holds_dates, parse_clocks, parse_dates
from fastcast.tables.names import plain
from fastcast.tables.numbers import looks_numeric

_TIME_NAMES = ("time", "date", "datetime", "timestamp", "ds", "t", "day", "period")
_PACKED_FORMS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# So many rows tell whether a column holds times.
_SAMPLE_ROWS = 50


def find_time(table: Table, taken: list[Hashable]) -> tuple[Hashable, ...]:
    """The DatetimeIndex (None, if it has no name), else the one column of dates, else nothing."""
    if table.time_index is not None:
        return (table.time_index.name,)
    used = {plain(name) for name in taken}
    free = table.head([name for name in table.names if plain(name) not in used], _SAMPLE_ROWS)
    dated = [name for name, values in free if _is_dated(values)]
    if len(dated) > 1:
        raise ValueError(f"Several columns hold dates: {dated}. Name one with time= (--time).")
    if dated:
        return tuple(dated)
    for name, values in free:
        if _resembles_times(values):
            raise ValueError(
                f"Column {name!r} seems to hold times, but {values.iloc[0]!r} is not a form that "
                f"fastcast reads. {FORMS}; or, to go by the order of the rows, remove the "
                "column or pass time=()."
            )
    if suspects := [name for name, _ in free if plain(name) in _TIME_NAMES]:
        note(
            f"Taking the rows as evenly spaced, in their order. "
            f"To go by {suspects[0]!r}, pass time= (--time)."
        )
    return ()


def _is_dated(values: pd.Series) -> bool:
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    return values.dtype.kind in "OU" and holds_dates(as_text(values))


def _resembles_times(values: pd.Series) -> bool:
    """Text that differs from row to row, with a year or a month's name beside other digits."""
    if values.dtype.kind not in "OU" or values.nunique() < 3:
        return False
    month = "jan|feb|mar|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
    year = r"(?:^|.*\D)(?:19|20)\d\d"
    pattern = rf"{year}(?:\d{{4}})?\D+\d.*|.*\d\D+(?:19|20)\d\d(?:\D.*)?|(?i:\d\d?\W*(?:{month}).*)"
    text = as_text(values)
    return bool((matching(text, pattern) & ~looks_numeric(text)).mean() > 0.8)


def read_times(
    table: Table, names: tuple[Hashable, ...], is_dated: bool | None = None
) -> tuple[pd.Index, str | None]:
    """The times in one column, or in a date and an hour column; and `FrameType.time_unit`.

    Args:
        is_dated: Whether numbers such as 20240131 are dates. None goes by their looks.
    """
    index, name = table.time_index, names[0]
    if name is None and index is None:
        name = "time" if "time" in table.names else (*find_time(table, []), "time")[0]
    elif index is not None and index.name is None and not _has_column(table, name):
        name = None
    values = pd.Series(index) if name is None else table.column(name)
    times = _as_times(values)
    if is_dated is not False and times.dtype.kind == "i":
        times = _unpacked(times, is_certain=bool(is_dated))
    if len(names) == 2 and not _has_clock(table, names, times):
        times = times + _hours(table.column(names[1]))
    if times.hasnans:
        raise ValueError(
            f"Row {np.argmax(times.isna()) + 1} of {table.where} has no time in {values.name!r}. "
            "Fill it in, or remove the row."
        )
    if values.dtype.kind != "M":
        return times, None
    return times, "D" if table.holds_dates(name) else times.unit


def _has_column(table: Table, name: Hashable) -> bool:
    return plain(name) in map(plain, table.names)


def _has_clock(table: Table, names: tuple[Hashable, ...], times: pd.Index) -> bool:
    """Whether the date column has the whole stamp, as in the tables that fastcast writes."""
    if not isinstance(times, pd.DatetimeIndex):
        raise ValueError(
            f"With two time columns, the first must hold dates: {names[0]!r} does not."
        )
    return not _has_column(table, names[1]) or bool((times > times.normalize()).any())


def _as_times(values: pd.Series) -> pd.Index:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "M":
        return pd.DatetimeIndex(values)
    if values.dtype.kind not in "iuf":
        return parse_dates(values.name, as_text(values))
    if values.hasnans:
        return pd.Index(values)
    if values.dtype.kind == "f" and (values % 1 != 0).any():
        raise ValueError(
            f"The time column {values.name!r} holds fractions. Use timestamps or whole numbers; "
            "or name no time column, if the rows are in order and evenly spaced."
        )
    return pd.Index(values.astype(np.int64))


def _unpacked(numbers: pd.Index, is_certain: bool) -> pd.Index:
    digits = len(str(numbers[0]))
    years = numbers // 10 ** max(0, digits - 4)
    if digits not in _PACKED_FORMS or years.min() < 1900 or years.max() >= 2200:
        return numbers
    # A counter can run from 202401 to 202412 too, but it would not jump from there to 202501.
    if digits == 6 and not is_certain and years.nunique() < 2:
        return numbers
    times = pd.to_datetime(numbers.astype(str), format=_PACKED_FORMS[digits], errors="coerce")
    return numbers if times.hasnans else times


def _hours(values: pd.Series) -> Array:
    if values.dtype.kind == "m":
        return values.to_numpy()
    if values.dtype.kind in "iuf":
        hours = pd.to_timedelta(values.where(values.between(0, 24)) * 3600, "s").dt.round("ms")
        clocks = hours.to_numpy()
    else:
        codes, distinct = pd.factorize(values.astype(str))
        clocks = parse_clocks(distinct)[codes]
    if np.isnat(clocks).any():
        raise ValueError(
            f"Column {values.name!r} has {values.iloc[np.argmax(np.isnat(clocks))]!r} where an "
            "hour from 0 to 24, or a time such as 17:30, should be."
        )
    return clocks
