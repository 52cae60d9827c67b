"""The profiles of series, in NumPy."""

import numpy as np

from fastcast.plans.profile import Profiles, changes, jump_sizes
from fastcast.support.checks import Array


def profiles(values: Array, bounds: Array, season: int) -> Array:
    starts, change, rows = bounds[:-1], changes(values, bounds), np.arange(len(values))
    size = jump_sizes(change, bounds, season)
    low = np.fmin(np.fmin.reduceat(values, starts), np.inf)
    repeats = rows - np.maximum.accumulate(rows * (change != 0))

    def count(chosen: Array) -> Array:
        return np.add.reduceat(chosen, starts, dtype=np.int64)

    found = Profiles(
        low=low,
        high=np.fmax(np.fmax.reduceat(values, starts), -np.inf),
        largest=np.maximum.reduceat(size, starts),
        total=np.add.reduceat(size, starts),
        moves=count(np.abs(change) > 0),
        stretches=count(np.isnan(change) & ~np.isnan(values)),
        most_repeats=np.maximum.reduceat(repeats, starts),
        lowest=count(values == np.repeat(low, np.diff(bounds))) * (low <= 0),
    )
    return np.column_stack(found)
