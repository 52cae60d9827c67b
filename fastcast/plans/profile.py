"""The numbers that tell whether a series may hold a fault. Missing values are left out."""

from typing import NamedTuple

import numpy as np

from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


class Profiles(NamedTuple):
    """One value for each series.

    Attributes:
        low, high: Infinite if it has no value.
        largest, total: Of its `jump_sizes`.
        moves: How many values differ from the one before.
        stretches: How many unbroken stretches its values form.
        most_repeats: The most times in a row that a value is repeated.
        lowest: How often `low` occurs, if that is not positive.
    """

    low: Array
    high: Array
    largest: Array
    total: Array
    moves: Array
    stretches: Array
    most_repeats: Array
    lowest: Array


def changes(values: Array, bounds: Array) -> Array:
    """From the row before, for series that lie end to end between `bounds`."""
    change = np.diff(values, prepend=np.nan)
    change[bounds[:-1]] = np.nan
    return change


def jump_sizes(change: Array, bounds: Array, season: int) -> Array:
    """Each change, or how it differs from the one a season before, if that is less."""
    size = np.abs(change)
    if 1 < season < len(change):
        earlier = np.roll(change, season)
        earlier[concatenated_ranges(bounds[:-1], np.minimum(np.diff(bounds), season))] = np.nan
        size = np.fmin(size, np.abs(change - earlier))
    return np.fmax(size, 0)
