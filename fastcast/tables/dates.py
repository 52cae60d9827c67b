"""Parses dates and times from text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import timezone
from itertools import accumulate

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import Text, cast_if_possible, flags, matching, present
from fastcast.tables.serial_dates import SERIAL, serial_dates
from fastcast.tables.zones import zone_with_offsets

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?(?:[-/.]\d\d?)?",
        r"\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)",
        r"\d\d?[-/]\d{4}",
        rf"(?:{_DAY}[-/ ]?)?{_MONTH}[-/ ]?(?:{_DAY},? )?\d{{2,4}}",
        rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?",
        r"\d{4}-?Q[1-4]",
        r"\d{8}",
    ]
)
_CLOCK = r"\d\d?(?:[:.h]\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?| ?[ap]m)|\d{4}(?:\d\d)?"
ZONE_HOURS = {
    **{"wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"gmt": 0, "mez": 1, "mesz": 2, "jst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
_OFFSET = rf"Z|UTC|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?|{'|'.join(ZONE_HOURS)}"
# A stamp near a clock change may be marked: 02:00 DST, 02:00*, 02:00 (CET/CEST), 2A:00 or 02X.
# Publishers disagree on which pass they mark, so only a zone's name counts: see `zone_marks`.
_MARK = r" ?(?:\*|DST|[ABX]|\([a-z/ *]+\))"
# A time range, which grid operators often write, is read as its start.
RANGE_END = "(?: (?:-|to|bis) | ?\u2013 ?)\\d.*"
_STAMP = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})"
    rf"(?:(?:T|,? +)(?P<clock>\d\d?[AB]:\d\d(?::\d\d)?|{_CLOCK})(?: ?Uhr)?"
    rf"(?: ?(?P<offset>{_OFFSET}|\((?:{_OFFSET})\))|{_MARK})?)?(?:{RANGE_END})?$"
)
_ODD_SPACE = "[\u00a0\u202f]"
_NUMERIC_DATE = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d+)$"
# Two-digit years from this one on are in the 1900s.
_CENTURY_TURN = 45
# So small a share of the stamps may be mistakes, which must not decide the time zone.
_RARE = 0.02
# A column holds dates if under a fifth of its first hundred cells are something else. That lets a
# few broken stamps be reported, where they would otherwise leave the column as text.
_SAMPLE_CELLS, _MOST_MISSES = 100, 0.2
# Both sides of a hundred clock changes tell any two zones apart that more of them would.
_MOST_EDGES = 200
# No clock on Earth is further from UTC.
_WIDEST_OFFSET = np.timedelta64(14, "h")
_SAY_FORMAT = "read the file with date_format= (--date-format)"
FORMS = (
    "Write times like 2024-01-31 17:30, 31.01.2024 17:30 or 1/31/2024 5:30 PM, or "
    f"{_SAY_FORMAT}, such as '%d.%m.%Y %H:%M'"
)
_NO_TIME = np.datetime64("NaT", "ns")
_FIRST_YEAR, _END_YEAR = np.datetime64("1678"), np.datetime64("2262")
_is_stamp = re.compile(_STAMP, re.ASCII).match
_is_plain_number = re.compile(r"\d+(\.\d+)?").fullmatch


def looks_like_date(cell: str) -> bool:
    # Plain numbers such as 2024.5 also fit the patterns.
    spaced = cell if cell.isascii() else re.sub(_ODD_SPACE, " ", cell)
    return not _is_plain_number(cell) and bool(_is_stamp(spaced))


def holds_dates(text: Text) -> bool:
    """Whether most of the first cells look like dates."""
    sample = present(text)[:_SAMPLE_CELLS].to_pylist()
    misses = (not looks_like_date(cell) for cell in sample)
    return bool(sample) and all(count < _MOST_MISSES * len(sample) for count in accumulate(misses))


def ends_in_zone(clocks: Text) -> bool:
    """Whether any of these times of day has an offset or a zone's name. 01:00-02:00 is a range."""
    pattern = rf"(?i)(?:{_CLOCK}) ?\(?(?:{_OFFSET})\)?(?:{RANGE_END})?"
    distinct = present(clocks.unique())
    return bool((matching(distinct, pattern) & ~matching(distinct, r"[\d:.]+ ?-[\d:.]+")).any())


def parse_dates(
    name: object, text: Text, dayfirst: bool | None = None, date_format: str | None = None
) -> pd.DatetimeIndex:
    """Parses a column of dates, and raises on any cell that is neither a date nor null.

    Args:
        date_format: A `strptime` format that all cells have, or "serial". None recognises the
            common forms.
    """
    if date_format is None:
        wall, offset_text = _as_iso(text) or _as_written(name, text, dayfirst)
    elif date_format == SERIAL:
        days = pd.to_numeric(pc.replace_substring(text, ",", ".").to_pandas(), errors="coerce")
        wall, offset_text = serial_dates(days.to_numpy(np.float64)).to_numpy(), text[:0]
    else:
        wall, offset_text = _as_formatted(text, date_format)
    _require_read(name, text, ~np.isnat(wall), date_format)
    if not len(offset_text):
        return pd.DatetimeIndex(wall)
    offsets, spellings = _distinct(offset_text)
    if all(spellings) and spellings:
        minutes = np.array([_offset(each.strip("()")) for each in spellings])
        if np.isnat(minutes).any():
            cell = text[np.argmax(offsets == np.argmax(np.isnat(minutes)))].as_py()
            raise ValueError(
                f"Column {name!r} has {cell!r}, which ends in no possible offset from UTC. Write "
                "offsets like +05:30, and ranges with spaces, like 15:00 - 16:00."
            )
        return _in_their_zone(name, wall, minutes[offsets])
    # A zone's name on only some of the stamps is a mark on those near a clock change.
    # GMT may stand for UTC, unless BST is there too.
    universal = "utc" if "bst" in map(str.lower, spellings) else "utc|gmt"
    if not all(
        re.fullmatch(rf"(?i)|\(.*\)|(?!{universal})[a-z]{{3,4}}", each) for each in spellings
    ):
        bare = text[np.argmax(offsets == spellings.index(""))].as_py()
        raise ValueError(
            f"Column {name!r} has times with a UTC offset and times without, such as "
            f"{bare!r}. Write all of them one way."
        )
    return pd.DatetimeIndex(wall)


def parse_date(text: str, dayfirst: bool | None = None, name: str = "start") -> pd.Timestamp | str:
    """Parses the argument `name` as a table would. Text that looks like no time is returned."""
    if not looks_like_date(cell := text.strip()):
        return text
    with suppress(ValueError):  # Its advice is for the column of a file.
        return parse_dates(name, pa.array([cell]), dayfirst)[0]
    problem = "is no possible time"
    if dayfirst is None:
        with suppress(ValueError):
            parse_dates(name, pa.array([cell]), True)
            problem = "is ambiguous, since the day or the month could be first"
    raise ValueError(f"{name} {text!r} {problem}. Write it like 2024-01-31 17:30.")


def _as_iso(text: Text) -> tuple[Array, Text] | None:
    """The fast path for uniform ISO 8601. Returns local times and UTC offsets, or else None."""
    ending = re.search(r":\d\d(?:\.\d+)?(Z|[+-]\d\d:\d\d)$", "".join(present(text)[:1].to_pylist()))
    offsets = text[:0]
    if ending:
        offsets = pc.utf8_slice_codeunits(text, -len(ending[1]))
        text = pc.utf8_slice_codeunits(text, 0, -len(ending[1]))
        if not matching(present(offsets.unique()), _OFFSET).all():
            return None
    wall = cast_if_possible(text, pa.timestamp("us"))
    if wall is None or ((wall < _FIRST_YEAR) | (wall >= _END_YEAR)).any():
        return None
    return wall.astype("M8[ns]"), offsets


def _as_written(name: object, text: Text, dayfirst: bool | None) -> tuple[Array, Text]:
    """Parses dates and times of day separately. Each has few distinct values, so a slow but
    forgiving parser is affordable."""
    parts = pc.extract_regex(pc.replace_substring_regex(text, _ODD_SPACE, " "), _STAMP)
    _require_read(name, text, flags(parts.is_valid()))
    days, day_texts = _distinct(pc.struct_field(parts, "date"))
    clocks, clock_texts = _distinct(pc.struct_field(parts, "clock"))
    dates = _parse_days(pd.Series(day_texts, name=name, dtype=object), dayfirst)
    since_midnight = np.append(parse_clocks(clock_texts), np.timedelta64("NaT", "ns"))
    wall = np.append(dates, _NO_TIME)[days] + since_midnight[clocks]
    return wall, pc.struct_field(parts, "offset")


def _as_formatted(text: Text, date_format: str) -> tuple[Array, Text]:
    """Ranges, marks and 24:00 are read too, although no `strptime` format can express them."""
    if not isinstance(date_format, str) or "%" not in date_format:
        raise ValueError(f"date_format={date_format!r} is not a format such as '%d.%m.%Y %H:%M'.")
    codes, distinct = _distinct(text)
    cells = pd.Series(distinct, dtype=object).str.replace(_ODD_SPACE, " ", regex=True)
    offsets, form = text[:0], date_format
    if form.lower().endswith("%z"):
        # The offsets are set aside, since pandas would lose them where they differ.
        parts = cells.str.extract(rf"(?i)^(.*?) ?({_OFFSET})$")
        cells, form = parts[0].fillna(""), form[:-2].rstrip()
        offsets = pa.array([*parts[1].fillna(""), None], pa.string()).take(codes % (len(cells) + 1))

    def read(cells: pd.Series) -> pd.Series:
        try:
            times = pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise ValueError(f"date_format={date_format!r} is not a format: {error}.") from None
        times = times.dt.tz_localize(None)
        return times.where(times.between(_FIRST_YEAR, _END_YEAR)).dt.as_unit("ns")

    if (times := read(cells)).hasnans:
        cells = cells[times.isna()].str.replace(
            rf"(?i)(?:{_MARK})?(?:{RANGE_END})?$", "", regex=True
        )
        early = cells.str.replace(r"(?<![\d:])24(:00(?::00)?)$", r"00\1", regex=True)
        times = times.fillna(read(early) + pd.to_timedelta((early != cells).astype(int), "D"))
    return np.append(times.to_numpy(), _NO_TIME)[codes], offsets


def _distinct(text: Text) -> tuple[Array, list[str]]:
    """Dictionary-encodes the text. Returns the codes, with -1 for null, and the distinct values."""
    values = present(text.unique())
    return pc.index_in(text, values).fill_null(-1).to_numpy(), values.to_pylist()


def parse_clocks(texts: Iterable[str]) -> Array:
    """The time since midnight for each text, or NaT. 24:00 is the end of the day, a range stands
    for its start, and a mark is passed over."""

    def since_midnight(text: str) -> pd.Timedelta | None:
        text = re.sub(r"(?i)(?<=\d)[AB]:", ":", text.strip())
        text = re.sub(rf"(?i)(?<=[\dm])(?:{_MARK})?(?:{RANGE_END}|-\d.*)?$", "", text).lower()
        if not re.fullmatch(rf"|\d\d?|{_CLOCK}", text):
            return None
        digits = re.findall(r"\d\d?" if text.isdigit() else r"\d+", text)
        hours, minutes, seconds = map(int, [*digits, 0, 0, 0][:3])
        if half := re.search("[ap]", text):
            # Some exports write 13:00 PM, which can mean only one thing.
            if hours > (23 if half[0] == "p" else 12):
                return None
            hours = hours % 12 + 12 * (half[0] == "p")
        fraction = int(digits[3].ljust(9, "0")[:9]) if len(digits) > 3 else 0
        if hours > 24 or minutes >= 60 or seconds >= 60:
            return None
        return pd.Timedelta(((hours * 60 + minutes) * 60 + seconds) * 10**9 + fraction)

    return pd.to_timedelta([since_midnight(text) for text in texts]).as_unit("ns").to_numpy()


def _parse_days(days: pd.Series, dayfirst: bool | None) -> Array:
    days = _with_months_spelled_out(days)
    numbers = days.str.extract(_NUMERIC_DATE).dropna().astype(int)
    if len(numbers):
        if dayfirst is None:
            _require_year_last(days, numbers)
            dayfirst = _infer_dayfirst(days, numbers)
        first, second, year = numbers[0], numbers[1], _full_years(numbers[2])
        day, month = (first, second) if dayfirst else (second, first)
        days[numbers.index] = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
    year_first = days.str.match(r"\d{4}[-/.]\d|\d{8}")
    iso = pd.to_datetime(days[year_first].str.replace(".", "-"), format="ISO8601", errors="coerce")
    spelled = pd.to_datetime(days[~year_first], format="mixed", dayfirst=True, errors="coerce")
    parsed = np.full(len(days), _NO_TIME)
    for part in (iso, spelled):
        part = part[part.between(_FIRST_YEAR, _END_YEAR)]
        parsed[part.index] = part.to_numpy()
    return parsed


def _full_years(years: pd.Series) -> pd.Series:
    return years.where(years > 99, years + np.where(years < _CENTURY_TURN, 2000, 1900))


def _with_months_spelled_out(days: pd.Series) -> pd.Series:
    """Spreadsheets show months as Jan-24, which a parser would take for the 24th."""
    days = days.str.replace(r"^(\d\d?)[-/](\d{4})$", r"\2-\1", regex=True)
    short = days.str.extract(rf"(?i)^({_DAY}[-/ ]?)?({_MONTH})[-/ ]?(\d\d)$").dropna(subset=[1])
    if not len(short):
        return days
    day, month, year = short[0], short[1], short[2].astype(int)
    if day.isna().all() and year.max() <= 31 and (month == month.shift()).mean() > 0.5:
        raise ValueError(
            f"Column {days.name!r} has dates such as {days[short.index[0]]!r}, whose number could "
            f"be a day or a year. Write the year in four digits, or {_SAY_FORMAT}."
        )
    day = day.fillna("1").str.extract(r"(\d+)")[0]
    days[short.index] = day + " " + month + " " + _full_years(year).astype(str)
    return days


def _require_year_last(days: pd.Series, numbers: pd.DataFrame) -> None:
    """Refuses a sequence such as 24-01-01, 24-01-02, in which the year probably comes first."""
    year_first = numbers[0] * 10_000 + numbers[1] * 100 + numbers[2]
    in_order = year_first.is_monotonic_increasing or year_first.is_monotonic_decreasing
    is_valid = numbers[1].max() <= 12 and numbers[2].between(1, 31).all()
    if in_order and is_valid and numbers[2].nunique() > max(2, numbers[0].nunique()):
        raise ValueError(
            f"Column {days.name!r} has dates such as {days[numbers.index[0]]!r}, whose year could "
            f"come first. If it does, {_SAY_FORMAT}, such as '%y-%m-%d'. If it comes last, pass "
            "dayfirst= (--dayfirst)."
        )


def _infer_dayfirst(days: pd.Series, numbers: pd.DataFrame) -> bool:
    first_is_day, second_is_day = ((numbers[i] > 12).any() for i in (0, 1))
    if first_is_day and second_is_day:
        one, other = (days[(numbers[i] > 12).idxmax()] for i in (0, 1))
        raise ValueError(
            f"Column {days.name!r} mixes day-first dates such as {one!r} with month-first ones "
            f"such as {other!r}. Write all of them one way."
        )
    unequal = numbers[0] != numbers[1]
    if not (first_is_day or second_is_day) and unequal.any():
        raise ValueError(
            f"The dates in column {days.name!r} are ambiguous: {days[unequal.idxmax()]!r} could "
            "have the day first or the month first. Pass dayfirst=True (--dayfirst) or "
            f"dayfirst=False (--no-dayfirst) when reading the table, or {_SAY_FORMAT}."
        )
    return bool(first_is_day)


def _offset(text: str) -> np.timedelta64:
    """NaT if no clock has this offset. The minutes are the last two of three or four digits."""
    if text.lower() in ZONE_HOURS:
        return np.timedelta64(60 * ZONE_HOURS[text.lower()], "m")
    digits = re.search(r"(\d\d?):?(\d\d)?$", text)
    hours, minutes = map(int, digits.groups("0")) if digits else (0, 0)
    size = np.timedelta64(60 * hours + minutes, "m")
    if minutes >= 60 or size > _WIDEST_OFFSET:
        return np.timedelta64("NaT", "m")
    return -size if "-" in text else size


def _in_their_zone(name: object, wall: Array, offsets: Array) -> pd.DatetimeIndex:
    """Infers the time zone from offsets that change with daylight saving time."""
    instants = pd.DatetimeIndex(wall - offsets, tz="UTC")
    offset = pd.Series(offsets, instants)[instants.notna()].sort_index()
    if offset.min() != offset.max():
        offset = offset[~_is_outlying(offset.index)]
    if offset.min() == offset.max():
        return instants.tz_convert(timezone(offset.iloc[0].to_pytimedelta()))
    edges = offset[(offset != offset.shift()) | (offset != offset.shift(-1))][:_MOST_EDGES]
    zone = zone_with_offsets({at.to_pydatetime(warn=False): each for at, each in edges.items()})
    if zone is None:
        note(
            f"The UTC offsets in column {name!r} fit no time zone, so its times are given in UTC. "
            "For forecasts that follow a local clock, pass tz= (--tz)."
        )
    return instants.tz_convert(zone or "UTC")


def _is_outlying(times: pd.DatetimeIndex) -> Array:
    """Marks a rare few times that lie years from the others, and so may have a mistyped year."""
    years = times.year.to_numpy()
    low, high = np.quantile(years, [_RARE, 1 - _RARE], method="nearest")
    return (years < low - 1) | (years > high + 1)


def _require_read(name: object, text: Text, read: Array, date_format: str | None = None) -> None:
    if not read.all() and len(unread := present(text.filter(~read))):
        fix = f"It does not fit date_format={date_format!r}. Correct that" if date_format else FORMS
        raise ValueError(
            f"Column {name!r} has {unread[0].as_py()!r} where a date should be "
            f"({len(unread)} such in all). {fix}; or remove the row."
        )
