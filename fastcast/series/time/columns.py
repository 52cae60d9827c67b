"""Finding a table's time column, and reading it as timestamps or whole numbers."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.series.frames import Table
from fastcast.series.time.periods import Periods, find_periods, hour_stamps, period_starts
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import as_text, matching
from fastcast.tables.dates import FORMS, ends_in_zone, holds_dates, parse_clocks, parse_dates
from fastcast.tables.names import loose
from fastcast.tables.numbers import looks_numeric
from fastcast.tables.serial_dates import in_serial_range, serial_dates
from fastcast.tables.zone_marks import marked_offsets, marks_name

# From a year and a month down to the second.
_PACKED_DIGITS = (6, 8, 10, 12, 14)
# So many rows tell whether a column holds times.
_SAMPLE_ROWS = 50
# A column holds times if this share of its cells do.
_MOST = 0.8


class Times(NamedTuple):
    """
    Attributes:
        unit: As `FrameType.time_unit`.
        periods: What the second time column numbers, if it is not the hour on the clock.
    """

    times: pd.Index
    unit: str | None
    periods: Periods | None


def find_time(table: Table, taken: list[Hashable]) -> tuple[Hashable, ...]:
    """The DatetimeIndex (None, if it has no name), else the one column of dates, else nothing."""
    if table.time_index is not None:
        return (table.time_index.name,)
    free = free_columns(table, taken)
    dated = [name for name, values in free if _is_dated(values)]
    dated = dated or [name for name, values in free if _is_packed(values, table)]
    dated = dated or [name for name, values in free if _is_serial(values, table)]
    if len(dated) > 1:
        raise ValueError(f"Several columns hold dates: {dated}. Name one with time= (--time).")
    if dated:
        return tuple(dated)
    for name, values in free:
        if _resembles_times(values):
            raise ValueError(
                f"Column {name!r} seems to hold times, but {values.iloc[0]!r} is not a form that "
                f"fastcast reads. {FORMS}; or, to go by the order of the rows, pass time=() "
                "(--time none)."
            )
    return ()


def free_columns(table: Table, taken: list[Hashable]) -> list[tuple[Hashable, pd.Series]]:
    """The first rows of each column that has no role."""
    used = {loose(name) for name in taken}
    return table.head([name for name in table.names if loose(name) not in used], _SAMPLE_ROWS)


def _is_dated(values: pd.Series) -> bool:
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    return values.dtype.kind in "OU" and holds_dates(as_text(values))


def _is_packed(sample: pd.Series, table: Table) -> bool:
    """Whether a column's numbers are dates such as 20240131, and not all the same one. A few other
    cells are an error, since passing over the column could forecast its rows backwards."""

    def as_dates(values: pd.Series) -> pd.DatetimeIndex:
        numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(np.float64)
        return _packed_times(np.where(_is_whole(numbers, 14), numbers, 0).astype(np.int64))

    if sample.dtype.kind not in "iufOU" or not len(sample := sample.dropna()):
        return False
    if as_dates(sample.astype(str)).notna().mean() < _MOST:
        return False
    values = table.column(sample.name).dropna().drop_duplicates()
    times = as_dates(values)
    if times.notna().mean() < _MOST or (times.nunique() < 2 and len(table) > 1):
        return False
    if times.hasnans:
        cell = values[times.isna()].tolist()[0]
        raise ValueError(
            f"Column {sample.name!r} seems to hold dates, but has {cell!r}. Correct it or remove "
            "the row; or, to go by the order of the rows, pass time=() (--time none)."
        )
    return True


def _is_serial(sample: pd.Series, table: Table) -> bool:
    """Whether a column's numbers are a spreadsheet's dates. A load in megawatts has the same
    range, so they must also keep to one step, of an hour or less."""
    if sample.dtype.kind != "f" or not in_serial_range(sample.dropna().to_numpy()).all():
        return False
    days = table.column(sample.name).dropna().to_numpy(np.float64)
    gaps = serial_dates(np.unique(days)).dropna().diff()[1:]
    shares = gaps.value_counts(normalize=True)
    return len(gaps) > 2 and shares.iloc[0] >= _MOST and shares.index[0] <= pd.Timedelta(1, "h")


def _resembles_times(values: pd.Series) -> bool:
    """Text that differs from row to row, with a year or a month's name beside other digits."""
    if values.dtype.kind not in "OU" or values.nunique() < 3:
        return False
    month = "jan|feb|mar|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz]"
    year = r"(?:^|.*\D)(?:19|20)\d\d"
    pattern = rf"{year}(?:\d{{4}})?\D+\d.*|.*\d\D+(?:19|20)\d\d(?:\D.*)?|(?i:\d\d?\W*(?:{month}).*)"
    text = as_text(values)
    return bool((matching(text, pattern) & ~looks_numeric(text)).mean() > _MOST)


def read_times(
    table: Table,
    names: tuple[Hashable, ...],
    is_dated: bool | None = None,
    zone: str | None = None,
    periods: Periods | None = None,
) -> Times:
    """The times in one column, or in a date column and one of hours or periods.

    Args:
        is_dated: Whether the fit's times were dates, as numbers such as 20240131 then are. None,
            in a fit, goes by the looks of the numbers, for `periods` too.
    """
    index, name = table.time_index, names[0]
    if name is None and index is None:
        name = "time" if "time" in table.names else (*find_time(table, []), "time")[0]
    elif index is not None and index.name is None and not table.has(name):
        name = None
    values = pd.Series(index) if name is None else table.column(name)
    times = _as_times(values, is_dated, needs_dates=len(names) == 2 or bool(zone))
    if is_dated is not False and times.dtype.kind == "i":
        times = times if (dates := _unpacked(times.to_numpy())) is None else dates
    if times.hasnans:
        raise ValueError(
            f"Row {np.argmax(times.isna()) + 1} of {table.where} has no time in {values.name!r}. "
            "Fill it in, or remove the row."
        )
    if len(names) == 2 and not _has_clock(table, names, times):
        clocks = table.column(names[1])
        zone, numbers = zone or (times.tz and str(times.tz)), _whole_numbers(clocks, 3)
        if numbers is not None and is_dated is None:
            periods = find_periods(times, numbers, zone)
        if numbers is not None and periods:
            times = period_starts(names[1], times, numbers, zone, periods)
        elif numbers is not None and not times.tz:
            times = hour_stamps(names[1], times, numbers, zone)
        else:
            times = _with_clocks(times, clocks, is_fit=is_dated is None)
    if values.dtype.kind != "M":
        return Times(times, None, periods)
    return Times(times, "D" if table.holds_dates(name) else times.unit, periods)


def read_offsets(table: Table, names: tuple[Hashable, ...]) -> Array | None:
    """The offsets from UTC that zone marks give to local stamps, with NaT for unmarked ones."""
    for name in (*map(marks_name, names), *names):
        is_text = table.has(name) and (values := table.column(name)).dtype.kind in "OU"
        if is_text and (offsets := marked_offsets(as_text(values))) is not None:
            return offsets
    return None


def _has_clock(table: Table, names: tuple[Hashable, ...], times: pd.Index) -> bool:
    """Whether the date column has the whole stamp, as in the tables that fastcast writes."""
    if not isinstance(times, pd.DatetimeIndex):
        raise ValueError(
            f"With two time columns, the first must hold dates: {names[0]!r} does not."
        )
    return not table.has(names[1]) or bool((times > times.normalize()).any())


def _as_times(values: pd.Series, is_dated: bool | None, needs_dates: bool) -> pd.Index:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "M":
        return pd.DatetimeIndex(values)
    if values.dtype.kind not in "iuf":
        numbers = _whole_numbers(values)
        dates = None if numbers is None else _unpacked(numbers)
        return parse_dates(values.name, as_text(values)) if dates is None else dates
    if values.hasnans:
        return pd.Index(values)
    has_fractions = values.dtype.kind == "f" and (values % 1 != 0).any()
    may_be_dates = (has_fractions or needs_dates) if is_dated is None else is_dated
    if may_be_dates and in_serial_range(days := values.to_numpy(np.float64)).all():
        dates = serial_dates(days)
        if is_dated is None:
            note(f"Read {values.name!r} as a spreadsheet's serial dates: {days[0]} is {dates[0]}.")
        return dates
    if has_fractions:
        raise ValueError(
            f"The time column {values.name!r} holds fractions. Use timestamps or whole numbers; "
            "or, if the rows are in order and evenly spaced, pass time=() (--time none)."
        )
    return pd.Index(values.astype(np.int64))


def _whole_numbers(values: pd.Series, most_digits: int = 14) -> Array | None:
    """The values, if all are whole numbers or are text of only digits."""
    if values.dtype.kind in "OU":
        digits = rf"\d{{1,{most_digits}}}"
        if not all(matching(as_text(each), digits).all() for each in (values[:1], values)):
            return None
        return as_text(values).cast("int64").to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "iuf" or values.hasnans:
        return None
    numbers = values.to_numpy(np.float64)
    return numbers.astype(np.int64) if _is_whole(numbers, most_digits).all() else None


def _is_whole(numbers: Array, most_digits: int) -> Array:
    return (numbers >= 0) & (numbers < 10**most_digits) & (numbers == np.floor(numbers))


def _unpacked(numbers: Array) -> pd.DatetimeIndex | None:
    """The times that the numbers spell, if all of them do. The first rules out most columns."""
    if _packed_times(numbers[:1]).hasnans or (times := _packed_times(numbers)).hasnans:
        return None
    return times


def _packed_times(numbers: Array) -> pd.DatetimeIndex:
    """The time that each number such as 2024013117 spells, or NaT. The hour may be 24."""
    codes, distinct = pd.factorize(numbers)
    digits = len(str(np.sort(distinct)[len(distinct) // 2]))
    if digits not in _PACKED_DIGITS:
        return pd.DatetimeIndex(np.full(len(numbers), "NaT", "M8[ns]"))
    dates, clocks = np.divmod(distinct * 10 ** (14 - digits) + 10**6 * (digits == 6), 10**6)
    hours, minutes, seconds = clocks // 10**4, clocks // 100 % 100, clocks % 100
    is_valid = (distinct < 10**digits) & (dates // 10**4 >= 1900) & (dates // 10**4 < 2200)
    is_valid &= (clocks <= 240000) & (minutes < 60) & (seconds < 60)
    days = pd.to_datetime(
        np.where(is_valid, dates, 0).astype(str), format="%Y%m%d", errors="coerce"
    )
    return (days + pd.to_timedelta((hours * 60 + minutes) * 60 + seconds, "s"))[codes]


def _with_clocks(dates: pd.DatetimeIndex, clocks: pd.Series, is_fit: bool) -> pd.DatetimeIndex:
    if clocks.dtype.kind in "OU" and ends_in_zone(text := as_text(clocks)):
        days = pa.array(dates.tz_localize(None)).cast(pa.date32()).cast(text.type)
        stamps = pc.binary_join_element_wise(days, text.fill_null("?"), pa.scalar(" ", text.type))
        return parse_dates(clocks.name, stamps)
    if is_fit and clocks.dtype.kind == "f" and clocks.max() <= 1 and dates.nunique() > 1:
        raise ValueError(
            f"Column {clocks.name!r} seems to hold fractions of a day, as a spreadsheet stores "
            "clocks. Multiply it by 24, or write it like 17:30."
        )
    return dates + _hours(clocks)


def clock_times(values: pd.Series) -> Array:
    """The time since midnight that each cell spells, or NaT."""
    codes, distinct = pd.factorize(values.astype(str), use_na_sentinel=False)
    return parse_clocks(map(str, distinct))[codes]


def _hours(values: pd.Series) -> Array:
    if values.dtype.kind == "m":
        return values.to_numpy()
    if values.dtype.kind in "iuf":
        hours = pd.to_timedelta(values.where(values.between(0, 24)) * 3600, "s").dt.round("ms")
        clocks = hours.to_numpy()
    else:
        clocks = clock_times(values)
    if np.isnat(clocks).any():
        raise ValueError(
            f"Column {values.name!r} has {values[np.isnat(clocks)].tolist()[0]!r} where an "
            "hour from 0 to 24, a period of the day, or a time such as 17:30 should be."
        )
    return clocks
