"""Faults that are so many that they hide one another, but that lie apart from all other values.

Jumps are judged by the series' next largest ones, so a dozen readings in the wrong unit would pass
for its nature. Real spikes come in all sizes, and leave no such gap.
"""

from collections.abc import Iterator

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.jumps import Jumps
from fastcast.series.cleaning.rules import Kind
from fastcast.series.cleaning.zeros import are_rare
from fastcast.support.checks import Array

# Garbage lies so many times as far from the median as any other value. Watts among kilowatts do,
# and a price at its cap does not.
_GAP = 100
# The other values are at least this share of the rows.
_LEAST_REST = 0.6
# What begins more often, as a share of the rows, is the series' nature.
_MOST_STRETCHES = 0.07
# This correlation shows a season, a smooth course or a cause.
_CORRELATION = 0.5


def may_lie_apart(values: Array, jumps: Jumps, context: Context) -> Array:
    """Whether `kinds_apart` can find anything. Each series lies along the last axis."""
    largest = np.abs(jumps.change).max(axis=-1, keepdims=True)
    return ((2 * largest > _GAP * jumps.median) | _has_dropouts(values, jumps, context))[..., 0]


def kinds_apart(values: Array, jumps: Jumps, context: Context) -> Array:
    """The Kind of each row of one series."""
    kinds, rows = np.zeros(len(values), np.uint8), np.flatnonzero(~np.isnan(values))
    present = values[rows]
    excess = present - np.median(present)
    is_odd = (present < context.normal[0]) | (present > context.normal[1])
    for is_far, shortest, longest, most in _ways_apart(
        present, np.abs(excess), _has_dropouts(values, jumps, context).item(), context
    ):
        is_far = is_far & is_odd
        edges = np.flatnonzero(np.diff(is_far, prepend=False, append=False))
        begins, lengths, far = edges[::2], np.diff(edges)[::2], rows[is_far]
        # A long stretch at either end is another level, which is followed.
        is_outer = (begins == 0) | (begins + lengths == len(rows))
        is_fault = (lengths >= shortest) & (lengths <= longest)
        is_fault &= ~is_outer | (lengths < context.longest_spike)
        if is_fault.any() and len(begins) <= most:
            if not _are_explained(values, far, rows[begins], context):
                kind = np.where(excess[is_far] > 0, Kind.spike, Kind.drop)
                kinds[far] = np.repeat(is_fault, lengths) * kind
            break
    return kinds


def _ways_apart(
    present: Array, distances: Array, has_dropouts: bool, context: Context
) -> Iterator[tuple[Array, int, int, float]]:
    """Which rows lie apart; how short and how long their stretches may be; and how many."""
    rules, count = context.rules, len(present)
    upper = np.sort(distances)[int(_LEAST_REST * count) :]

    def beyond(gap: float) -> Array:
        is_gap = (upper[1:] > gap * upper[:-1]) & (upper[:-1] > 0)
        return distances > upper[np.argmax(is_gap) if is_gap.any() else -1]

    yield beyond(_GAP), 1, count, _MOST_STRETCHES * count
    if has_dropouts:
        yield present == 0, 1, rules.shortest_run - 1, _MOST_STRETCHES * count
    # A few stretches need no wider gap than a few spikes do.
    yield beyond(rules.jump_factor), rules.longest_spike, count, rules.rank // 2


def _has_dropouts(values: Array, jumps: Jumps, context: Context) -> Array:
    """Zeros within the day, far below all other values, and too many to be judged as rare ones.
    Whole days at zero are more likely closures."""
    if not (context.has_days and (is_zero := values == 0).any()):
        return np.zeros(jumps.median.shape, bool)
    zeros, rows = (each.sum(axis=-1, keepdims=True) for each in (is_zero, values == values))
    least = np.fmin.reduce(np.where(is_zero, np.nan, values), axis=-1, keepdims=True)
    return ~are_rare(zeros, rows, context.rules) & (least > context.rules.least_jump * jumps.median)


def _are_explained(values: Array, far: Array, begins: Array, context: Context) -> bool:
    """Whether the `far` rows follow the calendar or a known covariate. Or the other rows are mere
    noise, as from a charger on standby, and the far ones are then what matters."""
    is_far = np.zeros(len(values))
    is_far[far] = 1
    rest = np.where(is_far, np.nan, values)
    lags = (lag for lag in {1, context.season} if lag < len(rest))
    return (
        not any(_correlation(rest[lag:], rest[:-lag]) > _CORRELATION for lag in lags)
        or any(abs(_correlation(is_far, known)) > _CORRELATION for known in context.known)
        or any(np.isin(begins - each, begins).mean() >= _CORRELATION for each in context.periods)
    )


def _correlation(one: Array, other: Array) -> float:
    both = ~np.isnan(one + other)
    one, other = one[both], other[both]
    return float(np.corrcoef(one, other)[0, 1]) if both.any() and np.ptp(one) * np.ptp(other) else 0
