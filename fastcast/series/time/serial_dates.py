"""A spreadsheet's serial dates: the days since 1899-12-30, with the clock as a fraction."""

import numpy as np
import pandas as pd

from fastcast.support.checks import Array

_EPOCH = pd.Timestamp("1899-12-30")
# The years 1950 to 2099. Other numbers more likely count something else.
_FIRST, _END = 18_264, 73_051
# A day with so few decimals cannot tell seconds apart.
_COARSE_DECIMALS = 4


def are_serial_dates(numbers: Array) -> bool:
    return bool(((numbers >= _FIRST) & (numbers < _END)).all())


def serial_dates(numbers: Array) -> pd.DatetimeIndex:
    """Rounds to the second or the minute, since exports cut the fraction short."""
    is_coarse = (np.round(numbers, _COARSE_DECIMALS) == numbers).all()
    unit = 60 if is_coarse else 1
    seconds = np.rint(numbers * (86_400 // unit)).astype(np.int64) * unit
    return (_EPOCH + pd.to_timedelta(seconds, "s")).as_unit("ns")
