"""How sure one can be that one model errs less than another.

This is the Diebold-Mariano test, with the equal-weighted cosine estimate of the long-run variance.
Its statistic follows Student's t, with a degree of freedom for each cosine. The errors of all
series and steps are first summed for each origin, so they may depend on each other in any way. The
sums may then depend on each other in time.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

from fastcast.forecast.evaluation.layout import Layout
from fastcast.support.checks import Array

# The usual rule takes so many cosines, times the observations to the power of 2/3.
_COSINE_FACTOR = 0.4
# More cosines would narrow a 95% interval by at most 6%, and would miss slower dependence.
_MOST_COSINES = 20
# With one cosine, a 95% interval would be 13 standard errors wide on each side.
_FEWEST_COSINES = 2


class Difference(NamedTuple):
    """One model's error minus another's. The last three are NaN if there are too few forecasts."""

    difference: float
    low: float
    high: float
    p_value: float


class Estimates(NamedTuple):
    """
    Attributes:
        values: Each model's error.
        waves: (models, cosines): the slow swings of each error's contributions over time. The mean
            square of a row, or of a difference of rows, estimates its variance.
    """

    values: Array
    waves: Array

    @classmethod
    def of(cls, terms: list[Array], layout: Layout, season: int, root: bool) -> "Estimates":
        """From each model's loss at each row. With `root`, an error is the root of their mean."""
        rows = np.flatnonzero(~np.any([np.isnan(each) for each in terms], axis=0))
        if not len(rows) or any(np.isinf(each[rows]).any() for each in terms):
            return cls(np.full(len(terms), np.nan), np.zeros((len(terms), 0)))
        origins, origin = np.unique(layout.origins[rows], return_inverse=True)
        sums = np.array([np.bincount(origin, each[rows]) for each in terms])
        values = sums.sum(axis=1) / len(rows)
        shares = (sums - values[:, None] * np.bincount(origin)) / len(rows)
        if root:  # The delta method.
            values = np.sqrt(values)
            shares /= 2 * np.where(values > 0, values, 1)[:, None]
        horizon = int(layout.forecasts()[1].max())
        count = _cosines(origins // layout.axis.step, horizon, season)
        return cls(values, np.sqrt(len(origins)) * fft.dct(shares, norm="ortho")[:, 1 : count + 1])

    def difference(self, model: int, against: int, level: float) -> Difference:
        gap = float(self.values[model] - self.values[against])
        if not (count := self.waves.shape[1]):
            return Difference(gap, np.nan, np.nan, np.nan)
        error = float(np.sqrt(np.mean((self.waves[model] - self.waves[against]) ** 2)))
        margin = float(special.stdtrit(count, 0.5 + level / 200)) * error
        p_value = 2 * special.stdtr(count, -abs(gap) / error) if error else gap == 0
        return Difference(gap, gap - margin, gap + margin, float(p_value))


def _cosines(origins: Array, horizon: int, season: int) -> int:
    """Forecasts that overlap, or lie in one season, count as one observation. 0 is too few."""
    apart, seasons = (
        len(np.unique((origins - origins[0]) // rows)) for rows in (horizon, max(horizon, season))
    )
    if apart <= _FEWEST_COSINES:
        return 0
    return int(np.clip(_COSINE_FACTOR * seasons ** (2 / 3), _FEWEST_COSINES, _MOST_COSINES))
