"""A spreadsheet's serial dates: the days since 1899-12-30, with the clock as a fraction."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.support.checks import Array

# The `date_format` that asks for them.
SERIAL = "serial"
_EPOCH = pd.Timestamp("1899-12-30")
_DAY_SECONDS = 86_400
# The years 1950 to 2099. Other numbers more likely count something else.
_FIRST, _END = 18_264, 73_051
# Seconds: the steps that rows commonly have, from the longest.
_STEPS = (3600, 1800, 900, 600, 300, 60, 10, 1)
# With more decimals than these, a day tells its seconds apart.
_COARSE_DECIMALS = range(2, 6)


def in_serial_range(numbers: Array) -> Array:
    return (numbers >= _FIRST) & (numbers < _END)


def serial_advice(number: Any) -> str:
    """For an error about a whole-number time, if it could be a date. Else empty."""
    return (
        "If the times are a spreadsheet's dates, read the file with date_format='serial' "
        "(--date-format serial)."
    ) * bool(in_serial_range(number))


def serial_dates(numbers: Array) -> pd.DatetimeIndex:
    """Exports cut the fraction short, so times go to the longest step that their decimals allow.
    Numbers that are no such dates give NaT."""
    numbers = np.where(in_serial_range(numbers), numbers, np.nan)
    seconds, given = numbers * _DAY_SECONDS, numbers[~np.isnan(numbers)]

    def miss(step: int) -> float:
        return np.nanmax(np.abs(seconds - step * np.rint(seconds / step)), initial=0)

    decimals = next((n for n in _COARSE_DECIMALS if (given.round(n) == given).all()), None)
    slack = 0.5 if decimals is None or miss(60) < 0.5 else _DAY_SECONDS / 10**decimals
    step = next((each for each in _STEPS if miss(each) <= slack), 1)
    return (_EPOCH + pd.to_timedelta(step * np.rint(seconds / step), "s")).as_unit("ns")
