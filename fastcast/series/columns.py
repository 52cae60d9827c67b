"""Which columns of a table play which part, and their values as numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import record
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import MISSING_NUMBER, as_text, matching, present, without_missing
from fastcast.tables.dates import FORMS, holds_dates, parse_clocks, parse_dates
from fastcast.tables.names import find_column, plain
from fastcast.tables.numbers import NumberFormat, looks_numeric, with_truth_as_numbers, without_unit

_MOST_LEVELS = 24
_TIME_NAMES = ("time", "date", "datetime", "timestamp", "ds", "t", "day", "period")


def column(table: pd.DataFrame, name: Hashable, where: str = "the table") -> pd.Series:
    """A column, or a level of the index."""
    levels = _index_levels(table)
    label = find_column([*table.columns, *levels], name, where)
    if label in levels:
        return pd.Series(table.index.get_level_values(label), name=name)
    values = table[label].copy(deep=False)
    values.name = name
    return values


def _index_levels(table: pd.DataFrame) -> list[Hashable]:
    return [level for level in table.index.names if level is not None and level not in table]


def numbers(values: pd.Series) -> Array:
    """As float64, with NaN where missing."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(np.float64)
    return NumberFormat().require(values.name, as_text(values))


@record("covariate")
class Covariate:
    """A numeric column; or one of text, which becomes an indicator for each of `levels`.

    Attributes:
        blank_is_level: Most cells are empty, as in a column that names the holidays.
    """

    name: Any
    levels: tuple[str, ...] | None = None
    blank_is_level: bool = False

    @classmethod
    def learn(cls, values: pd.Series) -> "Covariate":
        if values.dtype.kind in "mM":
            raise ValueError(f"The covariate {values.name!r} holds times. Pass numbers or text.")
        if values.dtype.kind in "biuf":
            return cls(values.name)
        text = with_truth_as_numbers(as_text(values.drop_duplicates()))
        text = present(without_missing(text, MISSING_NUMBER))
        numeric = looks_numeric(without_unit(text) if len(text) > 8 else text)
        # A few tariffs can be called 1, 2 and 2b; many different numbers are measurements.
        if numeric.sum() > min(8, 0.8 * len(numeric)):
            return cls(values.name)
        labels = _labels(values)
        counts = labels[labels != ""].value_counts().sort_index()
        common = counts.sort_values(ascending=False, kind="stable").index[:_MOST_LEVELS]
        return cls(values.name, tuple(common), bool((labels == "").mean() > 0.5))

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) + self.blank_is_level

    def encode(self, values: pd.Series) -> list[Array]:
        if self.levels is None:
            return [numbers(values)]
        labels = _labels(values)
        codes, blank = pd.Index(self.levels).get_indexer(labels), (labels == "").to_numpy()
        unseen = labels[(codes < 0) & ~blank]
        if len(unseen) and len(self.levels) < _MOST_LEVELS:
            note(
                f"Column {self.name!r} has {unseen.iloc[0]!r}, which the fit never saw "
                f"({len(unseen)} such rows). It counts as none of {list(self.levels)}."
            )
        indicators = [(codes == level).astype(np.float64) for level in range(len(self.levels))]
        if self.blank_is_level:
            return [(~blank).astype(np.float64), *indicators]
        return [np.where(blank, np.nan, indicator) for indicator in indicators]


def _labels(values: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(values)
    return pd.Series(np.array([*map(plain, distinct), ""], dtype=object)[codes])


def find_time(table: pd.DataFrame, taken: list[Hashable]) -> tuple[Hashable, ...]:
    """The DatetimeIndex (None, if it has no name), else the one column of dates, else nothing."""
    if isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex):
        return (table.index.name,)
    used = {plain(name) for name in taken}
    start = table[:50].reset_index(level=_index_levels(table))
    free = [(name, values) for name, values in start.items() if plain(name) not in used]
    dated = [name for name, values in free if _is_dated(values)]
    if len(dated) > 1:
        raise ValueError(f"Several columns hold dates: {dated}. Name one with time= (--time).")
    for name, values in [] if dated else free:
        if _resembles_times(values):
            raise ValueError(
                f"Column {name!r} seems to hold times, but {values.iloc[0]!r} is not a form that "
                f"fastcast reads. {FORMS}; or, to go by the order of the rows, remove the "
                "column or pass time=()."
            )
    suspects = [name for name, _ in free if plain(name) in _TIME_NAMES]
    if suspects and not dated:
        note(
            f"Taking the rows as evenly spaced, in their order. "
            f"To go by {suspects[0]!r}, pass time= (--time)."
        )
    return tuple(dated)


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


def time_values(
    table: pd.DataFrame, names: tuple[Hashable, ...], where: str, unpack: bool
) -> pd.Index:
    """Timestamps or whole numbers, from one column or from a date and an hour. With `unpack`,
    numbers such as 20240131 are dates."""
    indexed = isinstance(table.index, pd.DatetimeIndex | pd.PeriodIndex)
    if names[0] is None and not indexed:
        names = ("time",) if "time" in table else find_time(table, []) or ("time",)
    elif indexed and table.index.name is None and plain(names[0]) not in map(plain, table):
        names = (None,)
    values = pd.Series(table.index) if names[0] is None else column(table, names[0], where)
    times = _as_times(values)
    times = _unpacked(times) if unpack and times.dtype.kind == "i" else times
    if len(names) == 2 and not _has_clock(table, names, times):
        times = times + _hours(column(table, names[1], where))
    if times.hasnans:
        raise ValueError(
            f"Row {np.argmax(times.isna()) + 1} of {where} has no time in {values.name!r}. Fill it "
            "in, or remove the row."
        )
    return times


def _has_clock(table: pd.DataFrame, names: tuple[Hashable, ...], times: pd.Index) -> bool:
    """Whether the date column has the whole stamp, as in the tables that fastcast writes."""
    if not isinstance(times, pd.DatetimeIndex):
        raise ValueError(
            f"With two time columns, the first must hold dates: {names[0]!r} does not."
        )
    return plain(names[1]) not in map(plain, table) or bool((times > times.normalize()).any())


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


def _unpacked(numbers: pd.Index) -> pd.Index:
    digits = len(str(numbers[0]))
    form = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}.get(
        digits
    )
    years = numbers // 10 ** max(0, digits - 4)
    if (
        not form
        or years.min() < 1900
        or years.max() >= 2200
        or (digits == 6 and years.nunique() < 2)
    ):
        return numbers
    times = pd.to_datetime(numbers.astype(str), format=form, errors="coerce")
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
