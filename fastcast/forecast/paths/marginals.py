"""Each step's distribution, as a table of its values at evenly spaced normal scores."""

from statistics import NormalDist

import numpy as np
from scipy.special import ndtr

from fastcast.forecast.outputs import Outputs
from fastcast.forecast.task import Forecast
from fastcast.support.checks import Array

# The 10% and 90% quantiles are knots, and the outermost leave 0.07% beyond them.
_SPACING, _SIDE = NormalDist().inv_cdf(0.9) / 4, 10
KNOTS = _SPACING * np.arange(-_SIDE, _SIDE + 1)
AT_KNOTS = Outputs(quantiles=tuple(ndtr(KNOTS).tolist()))
# The tables of so many steps are made at a time.
TABLE_STEPS = 2**16


def expectation_weights(centre: Array, deviation: Array) -> Array:
    """(..., knots): the weight of each knot in a table's mean, if the score is normal like this."""
    # A table is a sum of ramps, and the mean of a ramp of a normal score has a closed form.
    ahead = (centre[..., None] - KNOTS) / deviation[..., None]
    ramps = ahead * ndtr(ahead) + np.exp(-(ahead**2) / 2) / np.sqrt(2 * np.pi)
    slopes = np.diff(deviation[..., None] * ramps) / _SPACING
    return np.diff(slopes, prepend=-1, append=0).clip(0)


_MEAN_WEIGHTS = expectation_weights(np.zeros(()), np.ones(()))


def tables_of(forecast: Forecast) -> tuple[Array, Array]:
    """From the quantiles `AT_KNOTS`, which it uses up: each step's lowest value, and (knots,
    targets, series, steps) the heights above it.

    The expected value and the quantiles weigh the members differently, so they disagree a little.
    The heights are stretched until they agree, which keeps the zero floor and the idle slots.
    """
    mean, heights = forecast
    assert heights is not None
    lowest = np.minimum(heights[0], mean)
    heights -= lowest
    # Where even the highest quantile is on the floor, the mean comes from rare large values.
    np.maximum(heights[-1], mean - lowest, out=heights[-1])
    above = _mean(heights)
    heights *= (mean - lowest) / np.where(above > 0, above, np.inf)
    return lowest, heights


def variance_of(heights: Array) -> Array:
    return _mean((heights - _mean(heights)) ** 2)


def _mean(heights: Array) -> Array:
    return np.einsum("k,k...->...", _MEAN_WEIGHTS, heights)


def positions(scores: Array) -> tuple[Array, Array]:
    """The knot below each score, and how far the score is on its way to the next."""
    at = np.clip(scores / _SPACING + _SIDE, 0, 2 * _SIDE)
    below = np.minimum(np.floor(at), 2 * _SIDE - 1)
    return below.astype(np.intp), at - below
