"""Makes a long table of a wide one, which has a column for each time of day or for each series."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import MISSING_NUMBER, SAMPLE_ROWS, as_text, present, without_missing
from fastcast.tables.dates import holds_dates, parse_clocks
from fastcast.tables.names import find_column, plain, same_name
from fastcast.tables.numbers import NumberFormat, looks_numeric, without_unit
from fastcast.tables.options import ReadOptions

PERIOD, SERIES, VALUE = "period", "series", "value"
_TIME_HEADING = re.compile(
    r"(?P<prefix>\D*)(?:(?P<clock>\d\d?[ab]?[:h]\d\d(?::\d\d)?(?: ?[ap]m)?|\d\d? ?[ap]m|\d{4})"
    r"|(?P<number>\d{1,3}))(?!\d)(?P<suffix>.*)"
)
# Fewer numbered columns than this are more likely series or covariates.
_FEWEST_TIMES = 4
_MOST_HOURS = 25


class _Heading(NamedTuple):
    """A column that is named for a time. Its prefix and suffix tell it from other such sets."""

    at: int
    time: str
    is_clock: bool
    prefix: str
    suffix: str


def lengthened(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The last column of the result has the values, and the one before it the time or the id."""
    if options.wide is None:
        return table
    return _by_times(table, options) if options.wide == "times" else _by_series(table, options)


def _by_series(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    shared = [find_column(table.columns, name) for name in options.shared]
    series = [
        at
        for at, (name, values) in enumerate(table.items())
        if name not in shared and not options.is_key(name) and _holds_numbers(values)
    ]
    if series[:1] == [0] and _is_unnamed_time(table, options):
        note(f"Took {table.columns[0]!r} for no series, since it only rises or only falls.")
        series = series[1:]
    if not series:
        raise ValueError("With wide='series' (--wide series), the table needs columns of numbers.")
    names = table.columns[series].astype(str)
    if holds_dates(pa.array(names[1:].tolist(), pa.string())):
        raise ValueError(
            f"With wide='series' (--wide series), each column is a series, but {names[-1]!r} is a "
            "date. Transpose the table, so that each date has a row."
        )
    if names.has_duplicates:
        raise ValueError(f"Two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    rows = np.tile(np.arange(len(table)), len(series))
    added: dict[Hashable, Any] = {
        SERIES if options.id is None else options.id: names.repeat(len(table)),
        options.target or VALUE: _numbers(table, series, options).ravel(),
    }
    return _joined(table, series, rows, added)


def _is_unnamed_time(table: pd.DataFrame, options: ReadOptions) -> bool:
    """Whether the first column counts the rows, as 20240131 does, where no other is the time."""
    first = table.iloc[:, 0]
    if options.time or any(kind.kind == "M" for kind in table.dtypes) or first.dtype.kind == "O":
        return False
    is_steady = first.is_monotonic_increasing or first.is_monotonic_decreasing
    return is_steady and first.nunique() >= _FEWEST_TIMES


def _by_times(table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    headings = _time_headings(table, options)
    day = _day_column(table, options)
    times = _clocks(headings) if headings[0].is_clock else _periods(headings)
    order = _in_order_of_time(times)
    used = [headings[at].at for at in order]
    values = _numbers(table, used, options).T
    # An empty cell gives no row, since on most days its hour does not exist, or does so once.
    rows, columns = np.nonzero(~np.isnan(values))
    times, added = times[order][columns], dict[Hashable, Any]()
    if headings[0].is_clock:
        midnights = pd.DatetimeIndex(table.iloc[:, day]).tz_localize(None).normalize()
        added[table.columns[day]] = midnights[rows] + times
        used.append(day)
    else:
        added[PERIOD] = times
    return _joined(table, used, rows, added | {options.target or VALUE: values[rows, columns]})


def _time_headings(table: pd.DataFrame, options: ReadOptions) -> list[_Heading]:
    """The largest set of names of one form, with the few that are marked as a repeated hour."""
    names = table.columns
    found = [
        _Heading(
            at,
            match["clock"] or match["number"],
            bool(match["clock"]),
            match["prefix"],
            re.sub(r"\d+[ab]?(?=:)|\d+|[ap]m", "", match["suffix"]),
        )
        for at, name in enumerate(names)
        if not options.is_id(name) and (match := _TIME_HEADING.fullmatch(plain(name)))
    ]
    forms = Counter(each[2:] for each in found)
    usual, count = forms.most_common(1)[0] if forms else ((), 0)
    if count < _FEWEST_TIMES:
        raise ValueError(
            "With wide='times' (--wide times), the table needs columns named for times of day, "
            f"such as 00:30, H1 or 1, but it has {list(names[:10])}."
        )
    # Each time may have several columns, such as a value and its flag.
    sets = {each[2:]: each for each in reversed(found) if forms[each[2:]] > count / 2}
    numeric = [each for each in sets.values() if _holds_numbers(table.iloc[:, each.at])]
    if numeric:
        usual = _wanted_set(numeric, names, options)[2:]
    return [
        each
        for each in found
        if each[2:] == usual or (each[2:4] == usual[:2] and forms[each[2:]] <= count / 4)
    ]


def _wanted_set(firsts: list[_Heading], names: pd.Index, options: ReadOptions) -> _Heading:
    """Of the first headings of several sets, that of the set which the target names."""
    labels = {(each.prefix + each.suffix).strip(" _-:()[]"): each for each in sorted(firsts)}
    named = [each for label, each in labels.items() if same_name(label, options.target)]
    if len(firsts) > 1 and not named and "" not in labels:
        examples = sorted(names[each.at] for each in firsts)
        raise ValueError(
            f"Each time of day has several columns, such as {examples}. "
            f"Choose with target= (--target), as one of {list(labels)}."
        )
    return named[0] if named else labels.get("", firsts[0])


def _day_column(table: pd.DataFrame, options: ReadOptions) -> int:
    dated = [at for at, kind in enumerate(table.dtypes) if kind.kind == "M"]
    if not dated:
        raise ValueError(
            "With wide='times' (--wide times), the table needs a column of dates. If it has one, "
            "give its form with date_format= (--date-format), such as '%Y%m%d' or 'serial'."
        )
    named = (at for name in options.time for at in dated if same_name(table.columns[at], name))
    return next(named, dated[0])


def _clocks(headings: list[_Heading]) -> Array:
    clocks = parse_clocks([each.time for each in headings])
    if np.isnat(clocks).any():
        raise ValueError(f"{headings[np.argmax(np.isnat(clocks))].time!r} is not a time of day.")
    # A 00:00 that comes straight after the latest time is the end of the day.
    is_end = np.append(False, clocks[:-1] == clocks.max()) & (clocks == np.timedelta64(0, "s"))
    return np.where(is_end, np.timedelta64(1, "D"), clocks)


def _periods(headings: list[_Heading]) -> Array:
    numbers = np.array([int(each.time) for each in headings])
    # Hours may count from 0, but shorter periods are placed by counting from 1.
    return numbers + (numbers.min() == 0 and numbers.max() >= _MOST_HOURS)


def _in_order_of_time(times: Array) -> Array:
    """The second pass through a repeated hour follows the first, wherever its columns stand."""
    is_repeat = pd.Index(times).duplicated()
    after = np.where(is_repeat, times[is_repeat].max(initial=times.min()), times)
    return np.lexsort((times, is_repeat, after))


def _holds_numbers(values: pd.Series) -> bool:
    """Text counts if it is mostly numbers, so that a typo is reported and loses no series."""
    if values.dtype.kind not in "OU":
        return values.dtype.kind in "iuf"
    cells = present(without_missing(as_text(values.dropna()[:SAMPLE_ROWS]), MISSING_NUMBER))
    return 2 * looks_numeric(without_unit(cells)).sum() > len(cells)


def _numbers(table: pd.DataFrame, columns: list[int], options: ReadOptions) -> Array:
    """Returns these columns as the rows of an array."""
    form = NumberFormat(decimal=options.decimal)
    return np.stack([form.floats(table.iloc[:, at]) for at in columns])


def _joined(
    table: pd.DataFrame, used: list[int], rows: Array, added: dict[Hashable, Any]
) -> pd.DataFrame:
    """These rows of the columns that were not used, and then the new columns."""
    rest = table.iloc[:, np.setdiff1d(np.arange(table.shape[1]), used)]
    names = [*rest.columns, *added]
    for name in added:
        if sum(same_name(name, other) for other in names) > 1:
            raise ValueError(
                f"The long table would have two columns named {name!r}. Rename the file's, or "
                "choose another name with target= (--target) or id= (--id)."
            )
    long = rest.take(rows).reset_index(drop=True)
    for name, values in added.items():
        long[name] = values
    return long
