"""Learning the effects of holidays from a panel."""

from dataclasses import replace

import numpy as np

from fastcast.forecast.holidays.anomalies import DayTable
from fastcast.forecast.holidays.effects import HolidayEffects
from fastcast.forecast.holidays.regression import Regression
from fastcast.forecast.holidays.weeks import (
    RowDays,
    contrasts,
    ordinary_weeks,
    sizes,
    slots_in_day,
)
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, WEEK, TimeAxis
from fastcast.series.time.holidays import HolidayCalendar, weekdays
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices
from fastcast.support.missing import mean_present

# So many weeks tell a series' ordinary week. Those older than the most are no longer like it.
FEWEST_WEEKS, MOST_WEEKS = 6, 160
# The effects are learned from the newest rows, or from a sample of the series, up to so many rows.
MOST_ROWS = 300_000
# A target is seldom zero if at most this share of its ordinary rows are.
FEW_ZEROS = 0.05
_SUNDAY = 6


def rows_in_weeks(axis: TimeAxis, weeks: int) -> int:
    """At least so many, on an axis of any kind."""
    return -(-weeks * WEEK // axis.duration)


def learn_holidays(panel: Panel, axis: TimeAxis, calendar: HolidayCalendar) -> HolidayEffects:
    """From a panel on the models' axis."""
    n_slots, n = slots_in_day(axis), panel.n_targets
    chunks = list(slices(len(panel.ids), max(1, MOST_ROWS * len(panel.ids) // panel.n_rows)))
    weeks = np.empty((n, len(panel.ids), 7, n_slots), np.float32)
    for part in chunks:
        recent = panel.select(part, rows_in_weeks(axis, MOST_WEEKS))
        rows = RowDays.of(recent, axis, calendar)
        weeks[:, part] = ordinary_weeks(recent.targets, rows, len(recent.ids), n_slots)
    in_ratio = ~np.logical_or.reduce(panel.targets < 0, axis=1)
    chosen = at_most(np.arange(len(panel.ids)), chunks[0].stop)
    most = max(MOST_ROWS, 2 * 366 * DAY // axis.duration)
    sample, own = panel.select(chosen, most), weeks[:, chosen].astype(np.float64)
    size, rest_day = sizes(own, in_ratio), _rest_day(own, calendar.weekend)
    table = DayTable(rows := RowDays.of(sample, axis, calendar), n_slots)
    is_open = (own[:, rows.series, weekdays(rows.days), rows.slots] > 0) & (rows.kinds == 0)
    seldom_zero = (is_open & (sample.targets == 0)).sum(axis=1) <= FEW_ZEROS * is_open.sum(axis=1)
    x = table.regressors(sample.values[n:])
    contrast = np.nan_to_num(contrasts(own, size, rest_day, calendar.weekend))
    fits, strength = [], np.ones((n, len(panel.ids)))
    for at, values in enumerate(sample.targets):
        anomaly = table.anomalies(values, own[at], size[at], in_ratio[at], x)
        regression = Regression(table, anomaly, contrast[at], calendar)
        *fit, strength[at, chosen] = regression.solved(len(chosen))
        fits.append(fit)
    shares, levels, courses, widening = map(np.array, zip(*fits, strict=True))
    effects = HolidayEffects(
        calendar, axis, rest_day, in_ratio, seldom_zero, shares, levels, courses, widening,
        panel.ids, weeks, strength,
    )  # fmt: skip
    counts = np.add.reduceat(~np.isnan(panel.targets), panel.starts, axis=1, dtype=np.int64)
    kept = counts.min(axis=0) >= FEWEST_WEEKS * 7 * DAY // axis.duration
    return replace(effects, ids=panel.ids[kept], weeks=weeks[:, kept], strength=strength[:, kept])


def _rest_day(weeks: Array, weekend: tuple[int, ...]) -> int:
    """Sunday, where that is free. Elsewhere, the day off that is least like the others."""
    if _SUNDAY in weekend or not weekend:
        return _SUNDAY
    apart = np.abs(weeks - mean_present(weeks, 2)) / sizes(weeks, np.zeros(len(weeks), bool))
    return weekend[np.argmax(np.nansum(apart, axis=(0, 1, 3))[list(weekend)])]
