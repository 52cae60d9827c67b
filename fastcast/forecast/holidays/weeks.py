"""Each series' ordinary week, against which its holidays are measured."""

from typing import NamedTuple

import numpy as np

from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, TimeAxis
from fastcast.series.time.holidays import DayKind, HolidayCalendar, local_times, weekdays
from fastcast.support.checks import Array
from fastcast.support.missing import mean_present, means_by

# Finer rows share the slots of a day, since holidays change nothing more abruptly than that.
MOST_SLOTS = 96
# A time of the week that is lower than this share of the mean is too near zero to divide by.
_LEAST_SIZE = 0.05


class RowDays(NamedTuple):
    """For each row of a panel: its series, its local day, and its slot in that day."""

    series: Array
    days: Array
    slots: Array
    kinds: Array
    occasions: Array

    @classmethod
    def of(cls, panel: Panel, axis: TimeAxis, calendar: HolidayCalendar) -> "RowDays":
        days, time = np.divmod(local_times(axis, panel), DAY)
        series = np.arange(len(panel.ids)).repeat(panel.lengths)
        return cls(series, days, time * slots_in_day(axis) // DAY, *calendar.on(days))

    def take(self, rows: Array) -> "RowDays":
        return RowDays(*(each[rows] for each in self))


def slots_in_day(axis: TimeAxis) -> int:
    return min(MOST_SLOTS, max(1, DAY // axis.row_span))


def ordinary_weeks(targets: Array, rows: RowDays, n_series: int, n_slots: int) -> Array:
    """(targets, series, 7, slots): the mean of the ordinary days, or NaN where there is none.
    Each weekday is shrunk towards the median day, by as much as its difference could be noise."""
    own, size = np.flatnonzero(rows.kinds == 0), n_series * 7 * n_slots
    rows, weeks = rows.take(own), []
    keys = (rows.series * 7 + weekdays(rows.days)) * n_slots + rows.slots
    earlier, later = _weeks_apart(keys, rows.days)
    for values in targets[:, own]:
        mean, counts = means_by(keys, values, size)
        # A trend is no noise, so the noise is taken from the changes over a week.
        changes = np.square(values[later] - values[earlier]) / 2
        noise = np.nan_to_num(means_by(rows.series[later], changes, n_series)[0])
        mean, counts = (each.reshape(n_series, 7, n_slots) for each in (mean, counts))
        middle = np.count_nonzero(counts, axis=1, keepdims=True) // 2
        day = np.take_along_axis(np.sort(mean, axis=1), middle, axis=1)
        luck = noise[:, None, None] * mean_present(1 / np.where(counts, counts, np.nan), 2)
        apart = mean_present(np.square(mean - day), 2)
        weeks.append(day + (mean - day) * (1 - luck / np.fmax(apart, luck + 1e-300)))
    return np.array(weeks)


def _weeks_apart(keys: Array, days: Array) -> tuple[Array, Array]:
    """Pairs of rows with one key, each on the next such day after the other."""
    order = np.argsort(keys, kind="stable")
    is_pair = (np.diff(keys[order]) == 0) & (np.diff(days[order]) > 0)
    return order[:-1][is_pair], order[1:][is_pair]


def sizes(weeks: Array, in_ratio: Array) -> Array:
    """The unit of an effect at each time of the week: the usual value there for the targets whose
    effects are `in_ratio`, and the mean size of the whole week for the others."""
    mean = mean_present(np.abs(weeks), (2, 3))
    size = np.where(in_ratio[:, None, None, None], np.fmax(weeks, _LEAST_SIZE * mean), mean)
    return np.where(size > 0, size, np.nan)


def contrasts(weeks: Array, size: Array, rest_day: int, weekend: tuple[int, ...]) -> Array:
    """(targets, series, 2, 7, slots): how far the day of rest, and the first working day after it,
    lie from each time of the week, in units of its size. It is NaN where either was not seen."""
    following = (day % 7 for day in range(rest_day + 1, rest_day + 7))
    first = next((day for day in following if day not in weekend), rest_day)
    return (weeks[:, :, [rest_day, first], None] - weeks[:, :, None]) / size[:, :, None]


def contrast_of(kinds: Array) -> Array:
    """Which of the two `contrasts` each day follows. A day after a break starts a week."""
    return (kinds == DayKind.after) * 1
