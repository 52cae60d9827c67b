"""A country's public holidays, and the days that they make unusual."""

import warnings
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, MONDAY, TimeAxis
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.notices import note

# A model keeps the holidays of these years, and of any earlier ones that its history has.
FIRST_YEAR, LAST_YEAR = 1990, 2100
# Some countries list every Sunday. A name with more days than this in a year is no holiday.
_MOST_DAYS_OF_A_NAME = 40
# As 100 * month + day: Christmas Day, and the first and the last day of the lull around it.
_CHRISTMAS, _LULL_BEGINS, _LULL_ENDS = 1225, 1224, 102


class DayKind(IntEnum):
    """A break is a run of days off that has a holiday on a working day. A day is of the first of
    these kinds that applies, or else ordinary."""

    ordinary = 0
    holiday = 1
    christmas_week = 2
    bridge = 3  # A single working day between a holiday and another day off.
    weekend = 4  # Within a break.
    after = 5
    before = 6


@record("holiday_calendar")
class HolidayCalendar:
    """A copy of the library's table, so that its later editions change no forecast. Days count
    from 1970.

    Attributes:
        days, kinds: The days that are not ordinary, in order, and the DayKind of each.
        occasions: Days of one kind that belong to the same holiday share a number.
        weekend: The weekdays off, with Monday as 0.
        first_day, last_day: Of the years that the table covers.
    """

    code: str
    days: Array
    kinds: Array
    occasions: Array
    weekend: tuple[int, ...]
    first_day: int
    last_day: int

    def __post_init__(self) -> None:
        expect(self.days.shape == self.kinds.shape == self.occasions.shape, "mismatched holidays")
        expect(np.isin(self.kinds, list(DayKind)).all(), "unknown kind of holiday")
        is_inside = (self.first_day <= self.days) & (self.days <= self.last_day)
        expect(is_inside.all() and (self.occasions >= 0).all(), "impossible holidays")

    @classmethod
    def of(cls, code: Any, axis: TimeAxis, panel: Panel) -> "HolidayCalendar":
        """For a fit to this panel."""
        _require_days(axis)
        first, last = (
            int(str(np.datetime64(day, "D"))[:4]) for day in _first_and_last(axis, panel)
        )
        named, weekend = _look_up(code, range(min(first, FIRST_YEAR), LAST_YEAR + 1), last)
        years = named.index.year
        named = named[named.groupby([years, named]).transform("size") <= _MOST_DAYS_OF_A_NAME]
        dates = pd.date_range(f"{years.min()}-01-01", f"{years.max()}-12-31")
        names = pd.Series(pd.factorize(named)[0], named.index).reindex(dates, fill_value=-1)
        kinds, occasions = _classified(dates, names.to_numpy(), weekend)
        days, own = dates.to_numpy().astype("M8[D]").view(np.int64), kinds > 0
        ends = days[[0, -1]].tolist()
        return cls(code.strip().upper(), days[own], kinds[own], occasions[own], weekend, *ends)

    def on(self, days: Array) -> tuple[Array, Array]:
        """The kind and the occasion of each day."""
        kinds, occasions = self._by_day
        at = days - (self.first_day - 1)
        return kinds.take(at, mode="clip"), occasions.take(at, mode="clip")

    def note_uncovered(self, axis: TimeAxis, panel: Panel) -> None:
        first, last = _first_and_last(axis, panel)
        if first < self.first_day or last > self.last_day:
            ends = np.array([self.first_day, self.last_day], "M8[D]")
            note(
                f"The model has the holidays of {self.code} from {ends[0]} to {ends[1]}. Other "
                "days are taken as ordinary ones. Mark their holidays in a known covariate."
            )

    @cached_property
    def _by_day(self) -> Array:
        """With an ordinary day at each end, which stands for all days beyond it."""
        table = np.zeros((2, self.last_day - self.first_day + 3), np.int32)
        table[:, self.days - self.first_day + 1] = self.kinds, self.occasions
        return table


def local_times(axis: TimeAxis, panel: Panel) -> Array:
    """For each row, nanoseconds on the wall clock. An hour-ending row is placed at its start."""
    ticks = concatenated_ranges(0 * panel.lengths, panel.lengths) * panel.step
    ticks += panel.first.repeat(panel.lengths)
    if axis.unit == "wall" or len(panel.ids) == 1:
        return axis.local(ticks) - axis.label_shift
    codes, distinct = pd.factorize(ticks)
    return (axis.local(distinct) - axis.label_shift)[codes]


def weekdays(days: Array) -> Array:
    """With Monday as 0."""
    return (days - MONDAY // DAY) % 7


def _first_and_last(axis: TimeAxis, panel: Panel) -> list[int]:
    ticks = np.array([panel.first.min(), panel.last_tick])
    return ((axis.local(ticks) - axis.label_shift) // DAY).tolist()


def _require_days(axis: TimeAxis) -> None:
    if not axis.is_dated:
        raise ValueError("holidays= (--holidays) needs a time column of dates.")
    if axis.row_span > DAY:
        raise ValueError(
            f"holidays= (--holidays) needs rows that are at most a day apart, not {axis}. Leave "
            "it out, and give the number of holidays in each row as a known covariate."
        )


def _look_up(code: Any, years: range, now: int) -> tuple[pd.Series, tuple[int, ...]]:
    """The name of each holiday, by its date; and the weekend as it is in the year `now`."""
    import holidays

    if not isinstance(code, str):
        raise TypeError(f"holidays must be one code, such as 'DE' or 'AU-VIC', not {code!r}.")
    country, _, region = code.strip().upper().partition("-")
    if (regions := holidays.list_supported_countries().get(country)) is None:
        raise ValueError(
            f"There are no holidays for {code!r}. Give a country's ISO code, such as 'DE' or "
            "'GB', with a region after a hyphen if you need one, as in 'AU-VIC'."
        )
    spelled = {each.upper(): each for each in regions}
    if region and region not in spelled:
        fix = f"Use one of {regions}, or only" if regions else "Use only"
        raise ValueError(f"{country} has no region {region!r} with holidays. {fix} {country!r}.")
    with warnings.catch_warnings():
        # A table that does not reach some of the years says so, whichever of them are needed.
        warnings.simplefilter("ignore", UserWarning)
        table, current = (
            holidays.country_holidays(country, subdiv=spelled.get(region), years=each)
            for each in (years, now)
        )
    if not table:
        raise ValueError(f"There are no holidays for {code!r}. Leave out holidays= (--holidays).")
    named = pd.Series(list(table.values()), pd.DatetimeIndex(list(table))).sort_index()
    return named, tuple(sorted(current.weekend))


def _classified(dates: pd.DatetimeIndex, names: Array, weekend: tuple[int, ...]) -> Array:
    """The kinds and the occasions of consecutive dates. `names` numbers the holidays, or is -1."""

    def moved(values: Array, days: int) -> Array:
        return np.pad(values, 1)[1 - days :][: len(values)]

    date = (100 * dates.month + dates.day).to_numpy()
    is_holiday, is_weekend = names >= 0, np.isin(dates.dayofweek, weekend)
    keeps_christmas = 2 * is_holiday[date == _CHRISTMAS].sum() > (date == _CHRISTMAS).sum()
    is_lull = keeps_christmas & ((date >= _LULL_BEGINS) | (date <= _LULL_ENDS))
    is_off, is_given = is_holiday | is_weekend, is_holiday & ~is_weekend
    is_bridge = ~is_off & moved(is_off, 1) & moved(is_off, -1)
    is_bridge &= moved(is_given, 1) | moved(is_given, -1)
    is_off |= is_bridge | is_lull
    # A break takes the name of its first holiday on a working day.
    run = np.cumsum(is_off != moved(is_off, 1))
    of_run = np.zeros(run[-1] + 1, np.int64)
    runs, first = np.unique(run[is_given], return_index=True)
    of_run[runs] = 1 + names[is_given][first]
    of_run[run[is_lull]] = 2 + names.max()
    name = of_run[run]
    after, before = moved(name, 1), moved(name, -1)
    tests = [is_holiday, is_lull, is_bridge, name > 0, after > 0, before > 0]
    kinds = np.select(tests, list(DayKind)[1:])
    within = np.select(tests, [names, date, name, name, after, before])
    return np.array([kinds, pd.factorize(within * len(DayKind) + kinds)[0]], np.int32)
