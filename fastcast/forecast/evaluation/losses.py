"""The losses that judge a distribution."""

from collections.abc import Iterable

import numpy as np

from fastcast.support.checks import Array


def pinball(actual: Array, quantiles: Iterable[Array], levels: tuple[float, ...]) -> Array:
    """The pinball loss of each value, averaged over the levels."""
    total = 0 * actual
    for level, quantile in zip(levels, quantiles, strict=True):
        excess = actual - quantile
        total = total + np.maximum(level * excess, (level - 1) * excess)
    return total / len(levels)
