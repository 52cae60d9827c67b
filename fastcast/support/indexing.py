"""Index arithmetic for windows, ranges and subsamples."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastcast.support.checks import Array


def take_windows(values: Array, starts: Array, length: int) -> Array:
    """Copies `length` values from each start on the last axis, as (..., len(starts), length)."""
    *outer, count = values.shape
    # sliding_window_view does the same, but its checks take longer than a small copy.
    strides = *values.strides, values.strides[-1]
    return as_strided(values, (*outer, max(0, count - length + 1), length), strides)[..., starts, :]


def concatenated_ranges(starts: Array, lengths: Array) -> Array:
    """Concatenates `range(start, start + length)` over the pairs."""
    ends = np.cumsum(lengths)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + lengths, lengths)


def run_edges(values: Array) -> Array:
    """Where each run of equal values begins, and then where the last one ends."""
    is_edge = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=is_edge[1:-1])
    return is_edge.nonzero()[0]


def tabulated(function: Callable[[Array], Array], numbers: Array) -> Array:
    """An element-wise function of whole numbers, from a table if they outnumber their range."""
    if not numbers.size or numbers.size <= int(numbers.max()) - int(low := numbers.min()):
        return function(numbers)
    return function(np.arange(low, numbers.max() + 1))[numbers - low]


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def at_most(values: Array, limit: int, seed: int = 0) -> Array:
    """Draws a sorted random subset. A fixed stride could alias with a seasonal cycle."""
    if len(values) <= limit:
        return values
    return values[np.sort(np.random.default_rng(seed).choice(len(values), limit, replace=False))]


def even_slices(length: int, most: int) -> list[slice]:
    """As few slices of at most `most` as cover the length, all of about one size."""
    return list(slices(length, -(-length // -(-length // most)))) if length else []
