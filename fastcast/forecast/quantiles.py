"""A distribution that is known at a few levels: its quantiles at others, and its mean."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from fastcast.support.checks import Array

# The mean is summed over so many evenly spaced levels.
_MEAN_LEVELS = 2000


def normal_scores(levels: Sequence[float] | Array) -> Array:
    return np.array([NormalDist().inv_cdf(level) for level in levels])


@lru_cache(32)
def interpolation(known: tuple[float, ...], wanted: tuple[float, ...]) -> Array:
    """(wanted, known) weights. Quantiles are taken to be piecewise linear in the normal score,
    beyond the outermost levels too, so sorted ones give sorted ones."""
    knots, scores = normal_scores(known), normal_scores(wanted)
    left = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
    share, weights = (
        (scores - knots[left]) / np.diff(knots)[left],
        np.zeros((len(wanted), len(known))),
    )
    weights[np.arange(len(wanted)), left] = 1 - share
    weights[np.arange(len(wanted)), left + 1] = share
    return weights


@lru_cache(8)
def mean_weights(known: tuple[float, ...]) -> Array:
    """The weight of each known quantile in the distribution's mean."""
    return interpolation(known, tuple((np.arange(_MEAN_LEVELS) + 0.5) / _MEAN_LEVELS)).mean(axis=0)
