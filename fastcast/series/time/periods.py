"""Times given as a date and a number: the hour on the clock, or the period of the day."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.time.axis import DAY, HOUR, nanoseconds
from fastcast.series.time.readings import Readings
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.zones import some_clock_skips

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
    _require_zone_for_short_days(name, days, periods)
    room = days.lengths // periods.length
    for day in np.flatnonzero((days.lengths != DAY) & (days.n_numbers == room)):
        own = days.codes == day
        position[own] = _ranks(position[own], DAY // periods.length)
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
    _require_zone_for_short_days(name, days, Periods(HOUR, int(hours.min() > 0)))
    counted = days.times_after(hours * HOUR).tz_localize(None)
    return counted.where(is_counted, dates + pd.to_timedelta(hours, "h"))


def _require_zone_for_short_days(name: Any, days: "_Days", periods: Periods) -> None:
    """Without a zone, most of a day of 23 counted hours would be placed an hour early."""
    count = (DAY - HOUR) // periods.length
    is_short = (days.n_numbers == count) & (days.highest == periods.first + count - 1)
    # Where most days end an hour early, those are the opening hours.
    if days.zone or is_short.sum() > max(1, len(is_short) // 2):
        return
    for start in np.sort(days.starts[is_short]):
        if not some_clock_skips((day := pd.Timestamp(start)).to_pydatetime()):
            continue
        problem = (
            f"Column {name!r} ends an hour early on {day.date()}, when some clocks went forward. "
            "If yours did, fit with tz= (--tz), or that day's rows are placed an hour early."
        )
        if start < days.starts.max():
            raise ValueError(f"{problem} If not, add the missing rows, with empty values.")
        note(problem)  # The newest day may only be unfinished.


def _ranks(positions: Array, usual_count: int) -> Array:
    """The places of a whole short or long day's periods, whose numbers may follow the clock. A
    short day then has a gap, and a long one has its extra numbers among the others: 1, 2, 25, 3."""
    codes, in_order = pd.factorize(positions)
    steps = np.diff(in_order[in_order < usual_count])
    is_extra = in_order >= usual_count
    if not (is_extra[0] or is_extra[-1]) and ((steps > 0).all() or (steps < 0).all()):
        return codes if steps[0] > 0 else len(in_order) - 1 - codes
    return np.unique(positions, return_inverse=True)[1]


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
        has_each = (self.n_numbers == hours) & (self.highest - self.lowest + 1 == hours)
        return (hours != 24) & (
            (has_each & (self.lowest <= 1)) | (self.highest == 25) & (hours == 25)
        )

    def times_after(self, elapsed: Array) -> pd.DatetimeIndex:
        times = pd.DatetimeIndex((self.starts[self.codes] + elapsed).view("M8[ns]"))
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times
