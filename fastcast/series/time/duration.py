"""Lengths of time as users write them: a number of rows, or text such as "36h" and "1D"."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.time.axis import DAY, HOUR
from fastcast.support.checks import whole_number

_MONTHS = {"y": 12, "year": 12, "q": 3, "quarter": 3, "mo": 1, "month": 1}
_DAYS = {"w": 7, "week": 7, "d": 1, "day": 1}
_NANOSECONDS = {"h": HOUR, "hour": HOUR, "min": HOUR // 60, "minute": HOUR // 60}
_NANOSECONDS |= {"s": 10**9, "sec": 10**9, "second": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# In pandas these stand for months, and a small "m" for minutes.
_CASED = {"M": "mo", "MS": "mo", "ME": "mo", "m": "min"}
_TERM = r"(\d{1,19}(?:\.\d{1,9})?) ?([A-Za-z]+) ?"
# A few such lengths, added to a time, stay within the years that nanoseconds can count.
_MOST_YEARS = 50


@record("duration")
class Duration:
    """Months and days go by the local calendar, so that a day may have 23 or 25 hours.
    Nanoseconds are elapsed time."""

    rows: int = 0
    months: int = 0
    days: int = 0
    nanoseconds: int = 0

    def __post_init__(self) -> None:
        parts = self.rows, self.months, self.days, self.nanoseconds
        expect(all(type(each) is int and each >= 0 for each in parts), "impossible duration")

    @classmethod
    def of(cls, value: Any, name: str, least: int = 1) -> "Duration":
        """From the user's argument of this name. With a `least` of 0 it may be empty."""
        if isinstance(value, timedelta | np.timedelta64):
            length = pd.Timedelta(value)
            if pd.isna(length) or length.value < 0:
                raise ValueError(f"{name} must be a positive length of time, not {value!r}.")
            parts = (0, length.days, 0) if length.value % DAY == 0 else (0, 0, length.value)
        elif isinstance(value, str):
            parts = _parsed(value, name)
        else:
            return cls(whole_number(value, name, least))
        duration = cls(0, *parts)
        if not least <= duration.roughly <= _MOST_YEARS * 366 * DAY:
            raise ValueError(
                f"{name} must be longer than zero and at most {_MOST_YEARS} years, not {value!r}."
            )
        return duration

    @property
    def roughly(self) -> int:
        """Nanoseconds, with 31 days to a month. Rows do not count."""
        return (31 * self.months + self.days) * DAY + self.nanoseconds

    def __bool__(self) -> bool:
        return bool(self.rows or self.roughly)

    def spelled(self) -> int | str:
        """What `of` reads as this."""
        if not self.roughly:
            return self.rows
        unit = next(
            each
            for each in ("h", "min", "s", "ms", "us", "ns")
            if self.nanoseconds % _NANOSECONDS[each] == 0
        )
        counts = {"M": self.months, "D": self.days, unit: self.nanoseconds // _NANOSECONDS[unit]}
        return "".join(f"{count}{name}" for name, count in counts.items() if count)


def _parsed(text: str, name: str) -> tuple[int, int, int]:
    spelling = text.strip()
    spelling = f"1{spelling}" if spelling.isalpha() else spelling
    wrong = ValueError(
        f"{name} must be a whole number, or a duration such as '90min', '36h', '1D', '2W' or "
        f"'3M', not {text!r}."
    )
    if not re.fullmatch(f"(?:{_TERM})+", spelling):
        raise wrong
    parts = [0, 0, 0]
    for number, written in re.findall(_TERM, spelling):
        unit = _CASED.get(written, written.lower())
        unit = unit.removesuffix("s") if len(unit) > 3 else unit
        whole, _, fraction = number.partition(".")
        for at, sizes in enumerate((_MONTHS, _DAYS, _NANOSECONDS)):
            if unit in sizes:
                count, rest = divmod(int(whole + fraction) * sizes[unit], 10 ** len(fraction))
                parts[at] += count
                break
        else:
            raise wrong
        if rest:
            raise ValueError(f"{name}={text!r} has a part of a day or a month. Give it in hours.")
    return parts[0], parts[1], parts[2]
