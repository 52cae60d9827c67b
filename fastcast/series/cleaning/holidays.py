"""Keeping cleaning from taking a declared holiday for a fault, or for a change of level."""

import numpy as np

from fastcast.modelfile.registry import record
from fastcast.series.cleaning.rules import Kind, Rules
from fastcast.series.cleaning.steps import Step
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, TimeAxis
from fastcast.series.time.holidays import HolidayCalendar, local_times
from fastcast.support.checks import Array


@record("cleaning_holidays")
class Holidays:
    """The calendar, and the axis of the rows that are cleaned."""

    calendar: HolidayCalendar
    axis: TimeAxis

    def of(self, panel: Panel) -> Array:
        """Which rows lie on a holiday, or on a day that one makes unusual."""
        return self.calendar.on(local_times(self.axis, panel) // DAY)[0] > 0

    def other_steps(self, steps: list[Step], series: Panel, places: Array) -> list[Step]:
        """Those that no holiday explains. Steps count the `places` of the series' rows."""
        own = places[self.of(series)]
        return [
            each for each in steps if not (np.abs(own - each.row) <= max(1, each.slack // 2)).any()
        ]


def pardon(kinds: Array, values: Array, is_holiday: Array, rules: Rules) -> None:
    """Clears, in place, each stretch of one series' faults that lies mostly on holidays. A code,
    a value beyond all reason, and an outage that merely spans a holiday remain faults."""
    stretch = np.cumsum(np.diff(kinds, prepend=kinds[:1]) != 0)
    is_explained = 2 * np.bincount(stretch, is_holiday) > np.bincount(stretch)
    largest = np.fmax.reduce(np.abs(values[kinds == 0]), initial=0)
    is_garbage = (kinds == Kind.code) | (np.abs(values) > rules.garbage_factor * largest)
    kinds[is_explained[stretch] & ~is_garbage] = Kind.none
