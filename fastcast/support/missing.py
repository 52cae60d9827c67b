"""Arithmetic on arrays in which NaN marks a missing value."""

from functools import reduce

import numpy as np

from fastcast.support.checks import Array


def first_present(*choices: Array) -> Array:
    """Each value from the first choice that is not NaN there. It may be that very array."""

    def either(first: Array, second: Array) -> Array:
        is_missing = np.isnan(first)
        if np.shape(first) == np.shape(second) and not is_missing.any():
            return first
        return np.where(is_missing, second, first)

    return reduce(either, choices)


def mean_present(values: Array, axis: int | tuple[int, ...]) -> Array:
    """With the axes kept. It is NaN, with no warning, where all values are."""
    counts = (values == values).sum(axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


def means_by(keys: Array, values: Array, size: int) -> tuple[Array, Array]:
    """For each key, the mean of its values, or NaN; and how many it has."""
    is_seen = ~np.isnan(values)
    counts = np.bincount(keys, is_seen, size)
    sums = np.bincount(keys, np.where(is_seen, values, 0), size)
    return sums / np.where(counts, counts, np.nan), counts
