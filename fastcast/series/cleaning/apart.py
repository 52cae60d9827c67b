"""Faults that are so many that they hide one another, but that lie apart from all other values.

Jumps are judged by the series' next largest ones, so a dozen readings in the wrong unit would pass
for its nature. Real spikes come in all sizes, and leave no such gap.
"""

from collections.abc import Iterator

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.jumps import Jumps
from fastcast.series.cleaning.quick import median
from fastcast.series.cleaning.rules import Kind
from fastcast.support.checks import Array
from fastcast.support.indexing import run_edges

# Garbage lies so many times as far from the median as any other value. Watts among kilowatts do,
# and a price at its cap does not.
_GAP = 100
# The other values are at least this share of the rows.
LEAST_REST = 0.6
# What begins more often, as a share of the rows, is the series' nature.
MOST_STRETCHES = 0.07
# This correlation shows a season, a smooth course or a cause.
_CORRELATION = 0.5


def may_lie_apart(jumps: Jumps) -> Array:
    """Whether `kinds_apart` can find anything. Each series lies along the last axis."""
    largest = np.abs(jumps.change).max(axis=-1, keepdims=True)
    return (2 * largest > _GAP * jumps.median)[..., 0]


def kinds_apart(values: Array, context: Context) -> Array:
    """The Kind of each row of one series."""
    kinds, rows = np.zeros(len(values), np.uint8), np.flatnonzero(~np.isnan(values))
    present = values[rows]
    excess = present - median(present)
    is_odd = (present < context.normal[0]) | (present > context.normal[1])
    for is_far, shortest, outer, most in _ways_apart(np.abs(excess), context):
        if not np.count_nonzero(is_far := is_far & is_odd):
            continue
        (begins, lengths), far = stretches(is_far), rows[is_far]
        # A long stretch at either end is another level, which is followed.
        is_outer = (begins == 0) | (begins + lengths == len(rows))
        is_fault = (lengths >= shortest) & (~is_outer | (lengths < outer))
        if is_fault.any() and len(begins) <= most:
            rest = values.copy()
            rest[far] = np.nan
            if has_course(rest, context) and not has_cause(values, far, rows[begins], context):
                kind = np.where(excess[is_far] > 0, Kind.spike, Kind.drop)
                kinds[far] = np.repeat(is_fault, lengths) * kind
            break
    return kinds


def _ways_apart(distances: Array, context: Context) -> Iterator[tuple[Array, int, int, float]]:
    """Which rows lie apart; how short their stretches may be; how long one at an end must be to be
    a level; and how many there may be."""
    rules, count = context.rules, len(distances)
    upper = np.sort(distances)[int(LEAST_REST * count) :]

    def beyond(gap: float) -> Array:
        is_gap = (upper[1:] > gap * upper[:-1]) & (upper[:-1] > 0)
        return distances > upper[np.argmax(is_gap) if is_gap.any() else -1]

    yield beyond(_GAP), 1, context.longest_spike, MOST_STRETCHES * count
    # A few stretches need no wider gap than a few spikes do.
    yield beyond(rules.jump_factor), rules.longest_spike, 0, rules.rank // 2


def stretches(is_far: Array) -> tuple[Array, Array]:
    """Where each run of these rows begins, and its length."""
    edges = run_edges(is_far)
    own = is_far[edges[:-1]]
    return edges[:-1][own], (edges[1:] - edges[:-1])[own]


def has_course(rest: Array, context: Context) -> bool:
    """Whether these rows have a season or a smooth course. If they are mere noise, as from a
    charger on standby, the far ones are what matters."""
    lags = (lag for lag in {1, context.season} if lag < len(rest))
    return any(_correlation(rest[lag:], rest[:-lag]) > _CORRELATION for lag in lags)


def has_cause(values: Array, far: Array, begins: Array, context: Context) -> bool:
    """Whether the `far` rows follow the calendar or a known covariate."""
    is_far = 0 * values
    is_far[far] = 1
    return any(abs(_correlation(is_far, known)) > _CORRELATION for known in context.known) or any(
        np.isin(begins - each, begins).mean() >= _CORRELATION for each in context.periods
    )


def _correlation(one: Array, other: Array) -> float:
    both = ~np.isnan(one + other)
    one, other = one[both], other[both]
    return float(np.corrcoef(one, other)[0, 1]) if both.any() and np.ptp(one) * np.ptp(other) else 0
