"""Windows of consecutive rows, gathered only when they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcast.support.checks import Array


def take_windows(values: Array, starts: Array, length: int) -> Array:
    """(..., len(starts), length): a copy of `length` values from each start on the last axis."""
    *outer, count = values.shape
    # sliding_window_view does the same, but its checks take longer than a small copy.
    strides = *values.strides, values.strides[-1]
    return as_strided(values, (*outer, max(0, count - length + 1), length), strides)[..., starts, :]


def concatenated_ranges(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, end to end."""
    ends = np.cumsum(lengths)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + lengths, lengths)


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def at_most(values: Array, limit: int, seed: int = 0) -> Array:
    """A random subset, in order. An even stride could keep hitting one time of day."""
    if len(values) <= limit:
        return values
    return values[np.sort(np.random.default_rng(seed).choice(len(values), limit, replace=False))]


@dataclass(frozen=True)
class Batches:
    """`count` windows. `take(indices)` gives their (past, future, targets)."""

    count: int
    take: Callable[[Array], tuple[Array, Array, Array]]
