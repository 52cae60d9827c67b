"""Times given as a date and a number: the hour on the clock, or the period of the day."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.time.axis import DAY, HOUR, nanoseconds
from fastcast.series.time.readings import Readings
from fastcast.support.checks import Array

# Markets settle by the hour, or by 30, 15, 10 or 5 minutes.
_PERIODS_PER_DAY = (24, 48, 96, 144, 288)


@record("periods")
class Periods:
    """Numbers that count the time since local midnight, so that a day can have fewer or more.

    Attributes:
        length: Nanoseconds.
        first: The number of the period that starts at midnight.
    """

    length: int
    first: int

    def __post_init__(self) -> None:
        expect(self.length > 0, "unknown periods")


def find_periods(dates: pd.DatetimeIndex, numbers: Array, zone: str | None) -> Periods | None:
    """None if the numbers can be hours on the clock."""
    days = _Days(dates, numbers, zone)
    usual = np.quantile(days.highest, 0.5, method="higher")
    count = next((n for n in _PERIODS_PER_DAY if usual <= n + n // 24), 24)
    if count == 24 and numbers.max() != 25 and not days.counts_hours.any():
        return None
    return Periods(DAY // count, int(numbers.min() > 0))


def period_starts(
    name: Any, dates: pd.DatetimeIndex, numbers: Array, zone: str | None, periods: Periods
) -> pd.DatetimeIndex:
    """With a zone the times have one too, since the numbers tell the repeated hour apart."""
    days, position = _Days(dates, numbers, zone), numbers - periods.first
    longest = DAY + HOUR * bool(zone)
    if (is_outside := (position < 0) | (position >= longest // periods.length)).any():
        row = int(np.argmax(is_outside))
        rule = f"periods run from {periods.first} to {DAY // periods.length - 1 + periods.first}"
        raise _outside(
            name, dates, numbers, row, rule, 0 <= position[row] * periods.length < DAY + HOUR
        )
    # Some count the periods of a long day, but leave a gap in the numbers of a short one.
    room = days.lengths // periods.length
    has_gap = (days.highest - periods.first >= room) & (days.n_numbers == room)
    for day in np.flatnonzero(has_gap & (days.lengths < DAY)):
        own = days.codes == day
        position[own] = np.unique(position[own], return_inverse=True)[1]
    return days.times_after(position * periods.length)


def hour_stamps(
    name: Any, dates: pd.DatetimeIndex, hours: Array, zone: str | None
) -> pd.DatetimeIndex:
    """Hours on the clock. A day of a clock change may count its hours instead, to 23 or to 25."""
    days = _Days(dates, hours, zone)
    is_counted = days.counts_hours[days.codes]
    if (is_outside := (hours > 24) & ~is_counted).any():
        row = int(np.argmax(is_outside))
        raise _outside(name, dates, hours, row, "hours run up to 24", not zone and hours[row] == 25)
    counted = days.times_after(hours * HOUR).tz_localize(None)
    return counted.where(is_counted, dates + pd.to_timedelta(hours, "h"))


def _outside(
    name: Any, dates: pd.DatetimeIndex, numbers: Array, row: int, rule: str, needs_zone: bool
) -> ValueError:
    fix = "If the clocks went back that day, fit with tz= (--tz)" if needs_zone else "Correct it"
    return ValueError(
        f"Column {name!r} has {numbers[row]} on {dates[row].date()}, but a day's {rule}. {fix}."
    )


class _Days:
    """The distinct dates of a table, with their lengths and the numbers that they have."""

    def __init__(self, dates: pd.DatetimeIndex, numbers: Array, zone: str | None) -> None:
        self.zone = zone
        self.codes, wall = pd.factorize(nanoseconds(dates.tz_localize(None)))
        self.starts, ends = (Readings.of(wall + n * DAY, zone).beginning[0] for n in (0, 1))
        self.lengths = ends - self.starts
        by_day = pd.Series(numbers).groupby(self.codes)
        self.lowest, self.highest, self.n_numbers = (
            by_day.agg(["min", "max", "nunique"]).to_numpy().T
        )

    @property
    def counts_hours(self) -> Array:
        """Whether each day's numbers cannot be the hours on its clock, but do count its hours."""
        hours = self.lengths // HOUR
        is_short = (hours < 24) & (self.highest == hours) & (self.n_numbers == hours)
        # A short day with the hours 0, 1, 3 to 23 has as many, and as high, but starts at 0.
        return (is_short & (self.lowest == 1)) | ((hours > 24) & (self.highest == hours))

    def times_after(self, elapsed: Array) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex((self.starts[self.codes] + elapsed).view("M8[ns]"))
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times
