"""The ridge regression of the holidays' anomalies, whose prior is the day of rest.

All days of a kind share an effect, from which each occasion, such as Christmas Eve, may differ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastcast.forecast.holidays.anomalies import DayTable
from fastcast.forecast.holidays.weeks import contrast_of
from fastcast.series.time.holidays import DayKind, HolidayCalendar
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most
from fastcast.support.missing import mean_present, means_by

# Before any has been seen, each kind of day goes this share of the way along its contrast.
PRIOR_SHARES = {
    DayKind.holiday: 1.0,
    DayKind.christmas_week: 0.4,
    DayKind.bridge: 0.3,
    DayKind.after: 0.5,
}
# The prior's standard deviations. Of that share, for a kind and for an occasion within it:
KIND_SHARE, OCCASION_SHARE = 0.2, 0.15
# Of the level, for a kind, for an occasion, and at each knot of the course through the day. They
# are multiples of the error of an ordinary day, or of the holidays' misses where those are larger.
KIND_LEVEL, OCCASION_LEVEL, COURSE = 0.5, 0.25, 0.5
KNOTS = 9
# These days are mostly like any other, so their deviations are only such a share. The day after a
# break needs all of its own, since the holiday's effect runs on into its first hours.
DEVIATIONS = {DayKind.ordinary: 0.0, DayKind.weekend: 0.4, DayKind.before: 0.4}
# Of a series' strength.
STRENGTH = 0.3
# Neighbouring rows err alike, so the course of a day counts as only so many observations.
OBSERVATIONS_IN_DAY = 4
# The bands of holidays are taken to be so much wider, with the weight of so many days.
PRIOR_WIDENING, WIDENING_DAYS, MOST_WIDENING = 1.3, 5, 3.0
# The regression takes at most so many rows.
_MOST_SAMPLES = 40_000
# A day is taken to inherit nothing from the one before, with the weight of so many days.
_CARRY_DAYS = 5
# Holidays may miss the prior by so many errors of an ordinary day through luck alone.
_LUCKY_ERRORS = 2
_LEAST_ERROR = 1e-4


class _Days(NamedTuple):
    """Some days of a table. The anomalies `y` and the `contrast` are (days, slots)."""

    y: Array
    contrast: Array
    kinds: Array
    occasions: Array
    series: Array


class Regression:
    """Of one target's (days, slots) anomalies on the days that are not ordinary.

    A spell of weather lasts beyond midnight, and a forecast carries on from the last row that it
    sees. So each day is taken less what it inherits from the last slot of the day before.
    """

    def __init__(
        self, table: DayTable, anomaly: Array, contrast: Array, calendar: HolidayCalendar
    ) -> None:
        def days_at(at: Array) -> _Days:
            series, kinds = table.series[at], table.kinds[at]
            own = contrast[series, contrast_of(kinds), table.weekdays[at]]
            return _Days(anomaly[at], own, kinds, table.occasions[at], series)

        n_slots, has_values = anomaly.shape[1], ~np.isnan(anomaly).all(axis=1)
        is_special, last = table.kinds > 0, np.roll(anomaly[:, -1], 1)
        # The ordinary day that follows one tells what that one inherited.
        is_used = has_values & (is_special | np.roll(is_special, 1))
        chosen = at_most(np.flatnonzero(is_used), _MOST_SAMPLES // n_slots)
        self.days, self.eves = days_at(chosen), days_at(chosen - 1)
        self.kind_of = np.zeros(1 + calendar.occasions.max(), np.int64)
        self.kind_of[calendar.occasions] = calendar.kinds
        self.prior = np.array([PRIOR_SHARES.get(each, 0.0) for each in DayKind])
        knots = np.linspace(0, n_slots - 1, min(KNOTS, n_slots))
        self.hats = np.array([np.interp(range(n_slots), knots, e) for e in np.eye(len(knots))]).T
        plain = np.flatnonzero(has_values & ~is_used)
        y, last, series = anomaly[plain], np.nan_to_num(last[plain, None]), table.series[plain]
        errors = _errors(y, series, len(contrast))
        weighted = last / np.square(errors[:, series]).sum(axis=0)
        pull, power = (np.nansum(weighted * each, axis=0) for each in (y, last))
        self.carry = (pull / (power + _CARRY_DAYS)).clip(0, 1)
        self.errors = errors[:, self.days.series]
        fresh = _errors(y - self.carry * last, series, len(contrast))[:, self.days.series]
        self.fresh_errors = np.where(np.isnan(self.eves.y[:, -1:]), self.errors, fresh)

    def solved(self, n_series: int) -> tuple[Array, ...]:
        """The shares, the levels, the courses, the widening and the strengths."""
        days = self.days
        shares, levels = self.prior[self.kind_of], np.zeros(len(self.kind_of))
        courses, strength = np.zeros((len(DayKind), len(self.hats))), np.ones(n_series)
        widening = np.full(len(DayKind), PRIOR_WIDENING)
        if not days.kinds.any():
            return shares, levels, courses, widening, strength
        seen = np.unique(days.occasions[days.kinds > 0])
        weights = self._weights(seen)
        kind_share, kind_level, share, level, knots = np.split(
            weights, np.cumsum([len(DayKind), len(DayKind), len(seen), len(seen)])
        )
        shares, levels = shares + kind_share[self.kind_of], kind_level[self.kind_of]
        shares[seen] += share
        levels[seen] += level
        courses = knots.reshape(len(DayKind), -1) @ self.hats.T

        def fitted(own: _Days) -> Array:
            effect = shares[own.occasions, None] * own.contrast + levels[own.occasions, None]
            return (effect + courses[own.kinds]) * (own.kinds > 0)[:, None]

        if n_series > 1:
            both = self._whitened(lambda own: np.stack([fitted(own), own.y - fitted(own)], 2))
            pull, power = (
                np.bincount(days.series, (both[..., 0] * both[..., at]).sum(axis=1), n_series)
                for at in (1, 0)
            )
            strength += pull / (power + STRENGTH**-2)
        misses = mean_present(np.square(days.y - fitted(days) * strength[days.series, None]), 1)
        misses /= np.square(self.errors).sum(axis=0)
        mean, count = means_by(days.kinds, misses[:, 0], len(DayKind))
        variance = np.nan_to_num(mean) * count + WIDENING_DAYS * widening**2
        widening = np.sqrt(variance / (count + WIDENING_DAYS)).clip(1, MOST_WIDENING)
        return shares, levels, courses, widening, strength

    def _weights(self, seen: Array) -> Array:
        """The posterior's departures from the prior, in the order of `solved`."""
        # A holiday can be far more than a day of rest, as for a shop that closes on no Sunday.
        misses = mean_present(self._miss(self.days)[self.days.kinds == DayKind.holiday], 1)
        missed = np.nanmedian(np.abs(misses)) if len(misses) else 0
        error = float(np.median(self.errors[0]))
        unit = max(error, missed - _LUCKY_ERRORS * error)
        of_kind = np.array([DEVIATIONS.get(each, 1.0) for each in DayKind])
        of_occasion, n_knots = of_kind[self.kind_of[seen]], self.hats.shape[1]
        deviations = np.concatenate(
            [
                KIND_SHARE * of_kind,
                KIND_LEVEL * unit * of_kind,
                OCCASION_SHARE * of_occasion,
                OCCASION_LEVEL * unit * of_occasion,
                COURSE * unit * (n_knots > 1) * of_kind.repeat(n_knots),
            ]
        )

        def columns(own: _Days) -> Array:
            """In the order of the deviations, and then the prior's miss."""
            kind = (own.kinds[:, None] == np.arange(len(DayKind)))[:, None]
            occasion = ((own.occasions[:, None] == seen) & (own.kinds > 0)[:, None])[:, None]
            contrast, ones = own.contrast[..., None], np.ones((*own.y.shape, 1))
            course = (kind[..., None] * self.hats[:, None]).reshape(*own.y.shape, -1)
            blocks = kind * contrast, kind * ones, occasion * contrast, occasion * ones, course
            return np.concatenate([*blocks, self._miss(own)[..., None]], axis=2)

        both = self._whitened(columns).reshape(-1, len(deviations) + 1)
        x, y = both[:, :-1] * deviations, both[:, -1]
        # Series share the weather of a day, so many of them say less than their number.
        penalty = np.sqrt(len(np.unique(self.days.series))) * np.eye(len(deviations))
        return deviations * np.linalg.solve(x.T @ x + penalty, x.T @ y)

    def _miss(self, days: _Days) -> Array:
        return days.y - self.prior[days.kinds, None] * days.contrast

    def _whitened(self, columns: Callable[[_Days], Array]) -> Array:
        """(days, slots, columns) as each day's course and its mean, in units of their errors."""
        last = np.where(np.isnan(self.eves.y[:, -1:, None]), 0, columns(self.eves)[:, -1:])
        is_seen = ~np.isnan(self.days.y)[..., None]
        values = np.where(is_seen, columns(self.days) - self.carry[:, None] * last, 0)
        count, (of_mean, of_course) = is_seen.sum(axis=1, keepdims=True), self.fresh_errors
        mean = values.sum(axis=1, keepdims=True) / count
        gain = is_seen * np.sqrt(OBSERVATIONS_IN_DAY / count) / of_course[..., None]
        return np.concatenate([(values - mean) * gain, mean / of_mean[..., None]], axis=1)


def _errors(y: Array, series: Array, n_series: int) -> Array:
    """(2, series, 1): the deviation of these days' means, and of their courses about those."""
    mean = mean_present(y, 1)
    squares = np.square(mean), mean_present(np.square(y - mean), 1)
    variances = [means_by(series, each[:, 0], n_series)[0] for each in squares]
    return np.maximum(np.sqrt(np.nan_to_num(variances, nan=1.0)), _LEAST_ERROR)[..., None]
