"""How far each day lay from what the ordinary days around it, and the covariates, suggest."""

import numpy as np
from scipy.ndimage import convolve1d

from fastcast.forecast.events import LEAST_FACTOR
from fastcast.forecast.holidays.weeks import RowDays
from fastcast.series.covariates import is_switch
from fastcast.series.time.holidays import weekdays
from fastcast.support.checks import Array
from fastcast.support.missing import mean_present, means_by

# The weight of a neighbouring day falls by e in so many days, and ends after so many.
_DECAY_DAYS, _REACH_DAYS = 5, 21
# Load answers heat and cold alike, so a covariate acts through lines that bend at these quantiles.
_BENDS = (0.0, 0.25, 0.5, 0.75, 0.92)
# The regression on the covariates has at most one column for so many days, and the penalty of so
# many.
_DAYS_PER_COLUMN, _PENALTY_DAYS = 5, 1.0


class DayTable:
    """Rows laid out as (days, slots). Series lie end to end, further apart than a day's reach.

    Attributes:
        series, weekdays, kinds, occasions: Of each day. Those between series are empty.
    """

    def __init__(self, rows: RowDays, n_slots: int) -> None:
        heads = np.flatnonzero(np.diff(rows.series, prepend=-1))
        first = rows.days[heads]
        counts = np.maximum.reduceat(rows.days, heads) - first + 1 + _REACH_DAYS
        at = rows.days + (np.cumsum(counts) - counts - first)[rows.series]
        self._keys, self._shape = at * n_slots + rows.slots, (int(counts.sum()), n_slots)
        facts = np.zeros((4, counts.sum()), np.int64)
        facts[:, at] = rows.series, weekdays(rows.days), rows.kinds, rows.occasions
        self.series, self.weekdays, self.kinds, self.occasions = facts

    def laid_out(self, values: Array) -> Array:
        return means_by(self._keys, values, int(np.prod(self._shape)))[0].reshape(self._shape)

    def around(self, values: Array) -> Array:
        """The weighted mean of each slot over the ordinary days nearby, but for the day itself."""
        apart = np.abs(np.arange(-_REACH_DAYS, _REACH_DAYS + 1))
        weights = np.exp(-apart / _DECAY_DAYS) * (apart > 0)
        is_used = (self.kinds == 0)[:, None] & ~np.isnan(values)
        sums, total = (
            convolve1d(each, weights, axis=0, mode="constant")
            for each in (np.where(is_used, values, 0), 1.0 * is_used)
        )
        return sums / np.where(total > 0, total, np.nan)

    def regressors(self, covariates: Array) -> Array:
        """(days, slots, columns): the covariates' anomalies, at each slot and over the day."""
        most = np.count_nonzero(self.kinds == 0) // _DAYS_PER_COLUMN
        columns: list[Array] = []
        for values in covariates:
            own = self.laid_out(values)
            if np.isnan(own).all():
                continue
            terms = [own]
            if not is_switch(values):
                means = [np.broadcast_to(mean_present(own, 1), own.shape)] * (own.shape[1] > 1)
                bends = np.unique(np.nanquantile(own, _BENDS))
                terms = [np.maximum(each - bend, 0) for each in (own, *means) for bend in bends]
            if len(columns) + len(terms) <= most:
                columns += [np.nan_to_num(each - self.around(each)) for each in terms]
        return np.stack(columns, axis=2) if columns else np.zeros((*self._shape, 0))

    def anomalies(self, values: Array, week: Array, size: Array, in_ratio: bool, x: Array) -> Array:
        """(days, slots), in units of `size`. That and the `week` are (series, 7, slots)."""
        cells = self.series, self.weekdays
        excess = (self.laid_out(values) - week[cells]) / size[cells]
        anomaly = _beyond(excess, self.around(excess), in_ratio)
        if not x.shape[2]:
            return anomaly
        is_used = (self.kinds == 0)[:, None] & ~np.isnan(anomaly)
        x = x / np.maximum(x.std(axis=(0, 1)), 1e-100)
        used = (x * is_used[..., None]).transpose(1, 2, 0)
        gram = used @ used.mT + _PENALTY_DAYS * np.eye(x.shape[2])
        slopes = np.linalg.solve(gram, used @ np.nan_to_num(anomaly).T[..., None])[..., 0]
        return _beyond(anomaly, np.einsum("dsc,sc->ds", x, slopes), in_ratio)


def _beyond(excess: Array, expected: Array, in_ratio: bool) -> Array:
    """What is left of an excess. Where next to nothing is expected, a ratio says nothing."""
    if not in_ratio:
        return excess - expected
    return (excess - expected) / np.where(1 + expected > LEAST_FACTOR, 1 + expected, np.nan)
