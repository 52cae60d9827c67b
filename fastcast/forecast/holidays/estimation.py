"""Learning the effects of holidays: a ridge regression whose prior is the day of rest.

All days of a kind share an effect, from which each occasion, such as Christmas Eve, may differ.
"""

from dataclasses import replace

import numpy as np

from fastcast.forecast.holidays.anomalies import DayTable
from fastcast.forecast.holidays.effects import HolidayEffects
from fastcast.forecast.holidays.weeks import (
    RowDays,
    contrasts,
    mean_present,
    means_by,
    ordinary_weeks,
    sizes,
    slots_in_day,
)
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, WEEK, TimeAxis
from fastcast.series.time.holidays import DayKind, HolidayCalendar, weekdays
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices

# Before any has been seen, each kind of day goes this share of the way to the day of rest.
PRIOR_SHARES = {DayKind.holiday: 1.0, DayKind.christmas_week: 0.4, DayKind.bridge: 0.3}
# The prior's standard deviations. Of that share, for a kind and for an occasion within it:
KIND_SHARE, OCCASION_SHARE = 0.2, 0.15
# Of the level, for a kind, for an occasion, and at each knot of the course through the day. They
# are multiples of the error of an ordinary day, or of the holidays' misses where those are larger.
KIND_LEVEL, OCCASION_LEVEL, COURSE = 0.5, 0.25, 0.5
KNOTS = 9
# The days beside a break are mostly like any other, so their deviations are only this share.
BESIDE = 0.4
# Of a series' strength.
STRENGTH = 0.3
# Neighbouring rows err alike, so the course of a day counts as only so many observations.
OBSERVATIONS_IN_DAY = 4
# The bands of holidays are taken to be so much wider, with the weight of so many days.
PRIOR_WIDENING, WIDENING_DAYS, MOST_WIDENING = 1.3, 5, 3.0
# So many weeks tell a series' ordinary week. Those older than the most are no longer like it.
FEWEST_WEEKS, MOST_WEEKS = 6, 160
# The effects are learned from the newest rows, or from a sample of the series, up to so many rows;
# and the regression takes so many of those that are not ordinary.
MOST_ROWS, MOST_SAMPLES = 300_000, 40_000
# A target is seldom zero if at most this share of its ordinary rows are.
FEW_ZEROS = 0.05
# Holidays may miss the prior by so many errors of an ordinary day through luck alone.
_LUCKY_ERRORS = 2
_SUNDAY, _LEAST_ERROR = 6, 1e-4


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
    x, contrast = table.regressors(sample.values[n:]), contrasts(own, size, rest_day)
    fits, strength = [], np.ones((n, len(panel.ids)))
    for at, values in enumerate(sample.targets):
        anomaly = table.anomalies(values, own[at], size[at], in_ratio[at], x)
        regression = _Regression(table, anomaly, contrast[at], calendar)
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


class _Regression:
    """Of one target's (days, slots) anomalies on the days that are not ordinary."""

    def __init__(
        self, table: DayTable, anomaly: Array, contrast: Array, calendar: HolidayCalendar
    ) -> None:
        n_slots, has_values = anomaly.shape[1], ~np.isnan(anomaly).all(axis=1)
        special = np.flatnonzero(has_values & (table.kinds > 0))
        days = at_most(special, MOST_SAMPLES // n_slots)
        self.y, self.contrast = anomaly[days], contrast[table.series[days], table.weekdays[days]]
        self.kinds, self.occasions = table.kinds[days], table.occasions[days]
        self.series = table.series[days]
        self.kind_of = np.zeros(1 + calendar.occasions.max(), np.int64)
        self.kind_of[calendar.occasions] = calendar.kinds
        self.prior = np.array([PRIOR_SHARES.get(each, 0.0) for each in DayKind])
        knots = np.linspace(0, n_slots - 1, min(KNOTS, n_slots))
        self.hats = np.array([np.interp(range(n_slots), knots, e) for e in np.eye(len(knots))]).T
        # Each series' errors on ordinary days: of the day's mean, and of its course about that.
        plain = np.flatnonzero(has_values & (table.kinds == 0))
        mean = mean_present(anomaly[plain], 1)
        squares = np.square(mean), mean_present(np.square(anomaly[plain] - mean), 1)
        variances = [means_by(table.series[plain], e[:, 0], len(contrast))[0] for e in squares]
        errors = np.sqrt(np.nan_to_num(variances, nan=1.0))[:, self.series, None]
        self.of_mean, self.of_course = np.maximum(errors, _LEAST_ERROR)

    def solved(self, n_series: int) -> tuple[Array, ...]:
        """The shares, the levels, the courses, the widening and the strengths."""
        shares, levels = self.prior[self.kind_of], np.zeros(len(self.kind_of))
        courses, strength = np.zeros((len(DayKind), len(self.hats))), np.ones(n_series)
        widening = np.full(len(DayKind), PRIOR_WIDENING)
        if not len(self.y):
            return shares, levels, courses, widening, strength
        seen = np.unique(self.occasions)
        weights = self._weights(seen)
        kind_share, kind_level, share, level, knots = np.split(
            weights, np.cumsum([len(DayKind), len(DayKind), len(seen), len(seen)])
        )
        shares, levels = shares + kind_share[self.kind_of], kind_level[self.kind_of]
        shares[seen] += share
        levels[seen] += level
        courses = knots.reshape(len(DayKind), -1) @ self.hats.T
        fitted = shares[self.occasions, None] * self.contrast + levels[self.occasions, None]
        fitted += courses[self.kinds]
        if n_series > 1:
            effect, miss = (self._whitened(each[..., None]) for each in (fitted, self.y - fitted))
            pull, power = (
                np.bincount(self.series, (effect * each).sum(axis=(1, 2)), n_series)
                for each in (miss, effect)
            )
            strength += pull / (power + STRENGTH**-2)
            fitted *= strength[self.series, None]
        misses = mean_present(np.square(self.y - fitted), 1) / (self.of_mean**2 + self.of_course**2)
        mean, count = means_by(self.kinds, misses[:, 0], len(DayKind))
        variance = np.nan_to_num(mean) * count + WIDENING_DAYS * widening**2
        widening = np.sqrt(variance / (count + WIDENING_DAYS)).clip(1, MOST_WIDENING)
        return shares, levels, courses, widening, strength

    def _weights(self, seen: Array) -> Array:
        """The posterior's departures from the prior, in the order of `solved`."""
        kind = (self.kinds[:, None] == np.arange(len(DayKind)))[:, None]
        occasion = (self.occasions[:, None] == seen)[:, None]
        contrast, miss = (
            self.contrast[..., None],
            self.y - self.prior[self.kinds, None] * self.contrast,
        )
        ones, course = np.ones_like(contrast), kind[..., None] * self.hats[:, None]
        # A holiday can be far more than a day of rest, as for a shop that closes on no Sunday.
        is_holiday = self.kinds == DayKind.holiday
        missed = np.nanmedian(np.abs(mean_present(miss[is_holiday], 1))) if is_holiday.any() else 0
        error = float(np.median(self.of_mean))
        unit = max(error, missed - _LUCKY_ERRORS * error)
        of_kind = np.where(np.isin(list(DayKind), list(PRIOR_SHARES)), 1, BESIDE)
        of_occasion, n_knots = of_kind[self.kind_of[seen]], self.hats.shape[1]
        blocks = [
            (kind * contrast, KIND_SHARE * of_kind),
            (kind * ones, KIND_LEVEL * unit * of_kind),
            (occasion * contrast, OCCASION_SHARE * of_occasion),
            (occasion * ones, OCCASION_LEVEL * unit * of_occasion),
            (
                course.reshape(*miss.shape, -1),
                COURSE * unit * (n_knots > 1) * of_kind.repeat(n_knots),
            ),
        ]
        deviations = np.concatenate([each for _, each in blocks])
        both = np.concatenate([*(each for each, _ in blocks), miss[..., None]], axis=2)
        both = self._whitened(both).reshape(-1, len(deviations) + 1)
        x, y = both[:, :-1] * deviations, both[:, -1]
        # Series share the weather of a day, so many of them say less than their number.
        penalty = np.sqrt(len(np.unique(self.series))) * np.eye(len(deviations))
        return deviations * np.linalg.solve(x.T @ x + penalty, x.T @ y)

    def _whitened(self, values: Array) -> Array:
        """(days, slots, columns) as each day's course and its mean, in units of their errors."""
        is_seen = ~np.isnan(self.y)[..., None]
        count, values = is_seen.sum(axis=1, keepdims=True), np.where(is_seen, values, 0)
        mean = values.sum(axis=1, keepdims=True) / count
        gain = is_seen * np.sqrt(OBSERVATIONS_IN_DAY / count) / self.of_course[..., None]
        return np.concatenate([(values - mean) * gain, mean / self.of_mean[..., None]], axis=1)
