"""Dates written as text."""

import re
from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.tables.zones import zone_with_offsets

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?(?:[-/.]\d\d?)?",
        r"\d\d?[-/.] ?\d\d?[-/.] ?(?:\d{4}|\d\d)",
        rf"(?:\d\d?(?:st|nd|rd|th|\.)?[- ]?)?{_MONTH}[- ]?(?:\d\d?(?:st|nd|rd|th)?,? )?\d{{2,4}}",
        r"\d{4}-?Q[1-4]",
    ]
)
_CLOCK = r"\d\d?(?:[:.]\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?| ?[ap]m)"
_STAMP = (
    rf"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>{_DATE})"
    rf"(?:(?:T|,? +)(?P<clock>{_CLOCK}) ?(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$"
)
_NUMERIC_DATE = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d+)$"


def looks_like_dates(text: pd.Series) -> pd.Series:
    # Plain decimals such as 2024.5 also fit the pattern of a year and month.
    return text.str.match(_STAMP, na=False) & ~text.str.fullmatch(r"\d+\.\d+", na=False)


def parse_dates(text: pd.Series, dayfirst: bool | None = None) -> pd.Series:
    """Timestamps for a text column. Raises on any cell that is neither a date nor missing."""
    matches = pc.extract_regex(pa.array(text.astype("string[pyarrow]")), _STAMP)
    _require_read(text, np.asarray(matches.is_valid()))
    # Each part has few distinct values, so slow and forgiving parsers can be afforded.
    (days, day_texts), (clocks, clock_texts), (offsets, offset_texts) = (
        pd.factorize(pc.struct_field(matches, part).to_pandas(), use_na_sentinel=True)
        for part in ("date", "clock", "offset")
    )
    dates = _parse_days(pd.Series(day_texts, name=text.name, dtype=object), dayfirst)
    wall = np.append(dates, np.datetime64("NaT"))[days]
    wall = wall + np.append(parse_clocks(clock_texts), np.timedelta64("NaT"))[clocks]
    _require_read(text, ~np.isnat(wall))
    stamps = pd.Series(wall, text.index, name=text.name)
    if not any(offset_texts):
        return stamps
    if not all(offset_texts):
        bare = text.iloc[np.argmax(offsets == list(offset_texts).index(""))]
        raise ValueError(
            f"Column {text.name!r} has times with a UTC offset and times without, such as "
            f"{bare!r}. Write all of them one way."
        )
    return _in_their_zone(stamps, np.array([_offset(each) for each in offset_texts])[offsets])


def parse_date(text: str, dayfirst: bool | None = None) -> pd.Timestamp | str:
    """One timestamp, as strictly as in a table; or the text, if it does not look like one."""
    cell = pd.Series([text.strip()], name="start")
    return parse_dates(cell, dayfirst)[0] if looks_like_dates(cell)[0] else text


def parse_clocks(texts: pd.Index) -> np.ndarray:
    """The time since midnight for each text, or NaT. 24:00 is the end of the day."""

    def since_midnight(text: str) -> pd.Timedelta | None:
        text = text.strip().lower()
        if not re.fullmatch(rf"|\d\d?|{_CLOCK}", text):
            return None
        digits = re.findall(r"\d+", text)
        hours, minutes, seconds = map(int, [*digits, 0, 0, 0][:3])
        if half := re.search("[ap]", text):
            hours = hours % 12 + 12 * (half[0] == "p")
        fraction = int(digits[3].ljust(9, "0")[:9]) if len(digits) > 3 else 0
        valid = hours <= 24 and minutes < 60 and seconds < 60
        return (
            pd.Timedelta(((hours * 60 + minutes) * 60 + seconds) * 10**9 + fraction)
            if valid
            else None
        )

    return pd.to_timedelta([since_midnight(text) for text in texts]).as_unit("ns").to_numpy()


def _parse_days(days: pd.Series, dayfirst: bool | None) -> np.ndarray:
    numbers = days.str.extract(_NUMERIC_DATE).dropna().astype(int)
    if dayfirst is None and len(numbers):
        dayfirst = _infer_dayfirst(days, numbers)
    if len(numbers):
        first, second, year = (numbers[i] for i in range(3))
        year = year.where(year > 99, year + np.where(year < 69, 2000, 1900))
        day, month = (first, second) if dayfirst else (second, first)
        days = days.copy()
        days[numbers.index] = year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str)
    # Spreadsheets show months as Jan-24, which a parser would take for the 24th.
    days = days.str.replace(rf"(?i)^({_MONTH})[- ](\d\d)$", r"1 \1 \2", regex=True)
    year_first = days.str.match(r"\d{4}[-/.]\d")
    iso = pd.to_datetime(days[year_first].str.replace(".", "-"), format="ISO8601", errors="coerce")
    spelled = pd.to_datetime(days[~year_first], format="mixed", dayfirst=True, errors="coerce")
    parsed = np.full(len(days), np.datetime64("NaT"), "M8[ns]")
    for part in (iso, spelled):
        part = part[part.between(pd.Timestamp("1678"), pd.Timestamp("2262"))]
        parsed[part.index] = part.to_numpy()
    return parsed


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
            "dayfirst=False (--no-dayfirst) when reading the table."
        )
    return bool(first_is_day)


def _offset(text: str) -> np.timedelta64:
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    return np.timedelta64(
        (-1 if "-" in text else 1) * (int(digits[:2]) * 60 + int(digits[2:])), "m"
    )


def _in_their_zone(wall: pd.Series, offsets: np.ndarray) -> pd.Series:
    """Offsets that change with the seasons name a zone, and with it the local calendar."""
    instants = (wall - offsets).dt.tz_localize("UTC")
    table = pd.DataFrame({"at": instants, "offset": offsets}).dropna().sort_values("at")
    offset = table["offset"]
    if offset.nunique() == 1:
        return instants.dt.tz_convert(timezone(offset.iloc[0].to_pytimedelta()))
    edges = table[(offset != offset.shift()) | (offset != offset.shift(-1))][:200]
    zone = zone_with_offsets({at.to_pydatetime(warn=False): offset for at, offset in edges.values})
    return instants.dt.tz_convert(zone or "UTC")


def _require_read(text: pd.Series, read: np.ndarray) -> None:
    unread = text[~read & text.notna()]
    if len(unread):
        raise ValueError(
            f"Column {text.name!r} has {unread.iloc[0]!r} where a date should be "
            f"({len(unread)} such in all). Correct it, or remove its row."
        )
