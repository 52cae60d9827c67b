"""A quick look at every series, so that only those that may hold a fault are examined."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.plans.profile import Profiles
from fastcast.series.cleaning.apart import may_lie_apart
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.faults import looks_like_code
from fastcast.series.cleaning.jumps import are_large, matrices, measure_jumps
from fastcast.series.cleaning.zeros import are_rare
from fastcast.support.checks import Array

# So many rows are worth a thread.
_BLOCK_ROWS = 2**19


class Suspects(NamedTuple):
    """For each series, whether it may hold a fault, and whether any of its jumps may stand out."""

    faulty: Array
    jumpy: Array


def suspects(values: Array, starts: Array, context: Context) -> Suspects:
    """For the series of one channel, end to end. Each is judged by its own rows."""
    firsts = np.searchsorted(starts, np.arange(0, len(values), _BLOCK_ROWS))
    bounds = np.append(starts, len(values))

    def look(block: tuple[int, int]) -> Array:
        own = bounds[block[0] : block[1] + 1]
        return np.array(_look(values[own[0] : own[-1]], own - own[0], context))

    return Suspects(*np.hstack(on_threads(look, pairwise(np.unique([*firsts, len(starts)])))))


def _look(values: Array, bounds: Array, context: Context) -> Suspects:
    rules, season, lengths = context.rules, context.season, np.diff(bounds)
    p = Profiles(*current_backend().windows.profiles(values, bounds, season).T)
    is_odd = np.where(p.low == 0, are_rare(p.lowest, lengths, rules), p.lowest >= 3)
    # A value beside a hole has no change to be judged by.
    is_odd |= (p.stretches > 1) & (p.moves + p.stretches > rules.fewest_rows)
    is_odd |= (p.most_repeats + 1 >= rules.shortest_run) & (p.moves >= rules.fewest_rows - 1)
    is_odd |= looks_like_code(np.array([p.low, p.high]), rules).any(axis=0)
    is_odd &= p.stretches > 0
    is_jumpy = p.largest * p.moves > rules.least_jump * (p.total - 2 * p.largest)
    is_jumpy &= p.moves >= rules.fewest_rows
    some = np.flatnonzero(is_jumpy & ~is_odd)
    for own, matrix in matrices(values, bounds[some], lengths[some]):
        jumps = measure_jumps(matrix, rules, season)
        has_large = are_large(matrix, jumps, context).any(axis=1)
        is_odd[some[own]] = has_large | may_lie_apart(matrix, jumps, context)
    return Suspects(is_odd, is_odd | is_jumpy)
