"""A quick look at every series, so that only those that may hold a fault are examined."""

import numpy as np

from fastcast.backends import on_threads
from fastcast.series.cleaning.faults import looks_like_code
from fastcast.series.cleaning.rules import Rules
from fastcast.support.checks import Array

# The changes of so many rows stay in the second-level cache.
_BLOCK_ROWS = 2**16


def suspects(values: Array, starts: Array, season: int, rules: Rules) -> Array:
    """Which series of one channel, end to end, to examine. Each is judged by its own rows."""
    edges = np.unique(
        np.append(np.searchsorted(starts, np.arange(0, len(values), _BLOCK_ROWS)), len(starts))
    )
    bounds = np.append(starts, len(values))

    def look(block: tuple[int, int]) -> Array:
        begin, end = bounds[list(block)]
        return _look(values[begin:end], starts[block[0] : block[1]] - begin, season, rules)

    low, high, is_odd = np.hstack(on_threads(look, zip(edges[:-1], edges[1:], strict=False)))  # noqa: RUF007
    return (is_odd > 0) | looks_like_code(low, rules) | looks_like_code(high, rules)


def _look(values: Array, starts: Array, season: int, rules: Rules) -> Array:
    """Rows: each series' least and largest value, and whether anything else is odd about it."""
    lengths = np.diff(starts, append=len(values))
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    change = np.empty_like(values)
    np.subtract(values[1:], values[:-1], out=change[1:])
    change[starts] = np.nan
    size, count = np.abs(change), np.add.reduceat(change == change, starts, dtype=np.int64)
    is_odd, flat = np.zeros(len(starts), bool), np.flatnonzero(size == 0)
    if season > 1 and len(values) > season:
        earlier = np.abs(change[season:] - change[:-season])
        # The first season of a series has nothing of its own to compare with.
        first = (starts[:, None] + np.arange(min(season, lengths.max())) - season).ravel()
        earlier[first[(first >= 0) & (first < len(earlier))]] = np.inf
        np.minimum(size[season:], np.fmin(earlier, np.inf), out=size[season:])
    np.fmax(size, 0, out=size)
    largest, total = np.maximum.reduceat(size, starts), np.add.reduceat(size, starts)
    moves = count - np.diff(np.searchsorted(flat, starts), append=len(flat))
    # A fault's jump is several times the largest ordinary one, which is above the mean.
    is_odd |= largest * moves > rules.least_jump * (total - 2 * largest)
    if (low <= 0).any():
        lowest = np.add.reduceat(values == np.repeat(low, lengths), starts, dtype=np.int64)
        rare = lowest <= np.maximum(rules.confirming_rows, rules.rare_zeros * lengths)
        is_odd |= np.where(low == 0, rare, (low < 0) & (lowest >= 3))
    # A value beside a hole has no change to be judged by.
    lone = np.flatnonzero((change != change) & (values == values))
    is_odd |= np.diff(np.searchsorted(lone, starts), append=len(lone)) > 1
    run = rules.shortest_run - 2
    stuck = flat[run:][flat[run:] - flat[: len(flat) - run] == run] if len(flat) > run else flat[:0]
    has_run = np.diff(np.searchsorted(stuck, starts), append=len(stuck)) > 0
    return np.array([low, high, (is_odd | has_run) & (moves >= rules.fewest_rows - 1)])
