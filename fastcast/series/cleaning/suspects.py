"""A quick look at every series, so that only those that may hold a fault are examined."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.plans.profile import Profiles
from fastcast.series.cleaning.apart import LEAST_REST, may_lie_apart
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.dropouts import LOW_SHARE, may_drop_out
from fastcast.series.cleaning.faults import FEWEST_CODES, RARE_REPEATS, looks_like_code
from fastcast.series.cleaning.jumps import FEWEST_MOVES, are_large, matrices, measure_jumps
from fastcast.series.cleaning.zeros import are_rare
from fastcast.support.checks import Array

# So many rows are worth a thread.
_BLOCK_ROWS = 2**19


class Suspects(NamedTuple):
    """
    Attributes:
        faulty: For each series, whether it may hold a fault.
        jumpy: Whether any of its jumps may be a change of level.
        erratic: Whether its jumps are to be examined for faults, though nothing else is found.
        signed: Whether it has a negative value.
    """

    faulty: Array
    jumpy: Array
    erratic: Array
    signed: Array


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
    has_zeros, are_few = p.low == 0, are_rare(p.lowest, lengths, rules)
    # A value beside a hole has no change to be judged by.
    has_holes = (p.stretches > 1) & (p.moves + p.stretches > rules.fewest_rows)
    is_odd = (p.low < 0) & (p.lowest >= FEWEST_CODES) | (has_holes & has_zeros)
    is_odd |= (p.most_repeats + 1 >= rules.shortest_run) & (p.moves >= rules.fewest_rows - 1)
    is_odd |= _end_in_a_run(values, bounds, p, context)
    is_odd |= looks_like_code(np.array([p.low, p.high]), rules).any(axis=0)
    is_odd &= p.stretches > 0
    is_jumpy = p.largest * p.moves > rules.least_jump * (p.total - 2 * p.largest)
    is_jumpy = is_jumpy & (p.moves >= FEWEST_MOVES) | is_odd | has_holes | has_zeros & are_few
    # Many dropouts hide one another's jumps.
    falls = has_zeros | (np.abs(p.low) < LOW_SHARE * p.high) & (2 * p.largest > p.high)
    some = np.flatnonzero(is_jumpy | falls & (p.lowest <= (1 - LEAST_REST) * lengths))
    is_erratic = np.zeros(len(lengths), bool)
    for own, matrix in matrices(values, bounds[some], lengths[some]):
        jumps, at = measure_jumps(matrix, rules, season), some[own]
        stand_out = are_large(matrix, jumps, context).any(axis=1) | may_lie_apart(jumps)
        is_erratic[at] = stand_out & is_jumpy[at] | may_drop_out(matrix, jumps, context)
        if has_holes[at].any():
            is_odd[at] |= has_holes[at] & _have_runs(matrix, jumps.change, rules.shortest_run)
    return Suspects(is_odd | is_erratic, is_jumpy | is_erratic, is_erratic, p.low < 0)


def _end_in_a_run(values: Array, bounds: Array, p: Profiles, context: Context) -> Array:
    """Whether a series that has moved often enough to tell may end in a few equal values."""
    may = (p.most_repeats + 1 >= context.rules.confirming_rows) & (RARE_REPEATS * p.moves >= 1)
    last = bounds[1:][may] - 1 - context.ahead
    may[may] = ~(np.abs(values[last] - values[last - 1]) > 0)
    return may


def _have_runs(matrix: Array, change: Array, rows: int) -> Array:
    """Whether each series has so many equal values in a row, with holes between them or not."""
    counts = np.cumsum(matrix == matrix, axis=1)
    heads = np.maximum.accumulate(np.where(change != 0, counts, 1), axis=1)
    return (counts - heads).max(axis=1) + 1 >= rows
