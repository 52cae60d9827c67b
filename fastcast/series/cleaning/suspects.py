"""A quick look at every series, so that only those that may hold a fault are examined."""

from itertools import pairwise

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.plans.profile import Profiles, changes, jump_sizes
from fastcast.series.cleaning.faults import cycle_of, looks_like_code
from fastcast.series.cleaning.rules import Rules
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# So many rows are worth a thread.
_BLOCK_ROWS = 2**19


def suspects(values: Array, starts: Array, periods: tuple[int, ...], rules: Rules) -> Array:
    """Which series of one channel, end to end, to examine. Each is judged by its own rows."""
    firsts = np.searchsorted(starts, np.arange(0, len(values), _BLOCK_ROWS))
    bounds = np.append(starts, len(values))

    def look(block: tuple[int, int]) -> Array:
        own = bounds[block[0] : block[1] + 1]
        return _look(values[own[0] : own[-1]], own - own[0], periods, rules)

    return np.concatenate(on_threads(look, pairwise(np.unique([*firsts, len(starts)]))))


def _look(values: Array, bounds: Array, periods: tuple[int, ...], rules: Rules) -> Array:
    season = periods[0]
    p, lengths = (
        Profiles(*current_backend().windows.profiles(values, bounds, season).T),
        np.diff(bounds),
    )
    is_rare = p.lowest <= np.maximum(rules.confirming_rows, rules.rare_zeros * lengths)
    is_odd = np.where(p.low == 0, is_rare, p.lowest >= 3)
    # A value beside a hole has no change to be judged by.
    is_odd |= (p.stretches > 1) & (p.moves + p.stretches > rules.fewest_rows)
    is_odd |= (p.most_repeats + 1 >= rules.shortest_run) & (p.moves >= rules.fewest_rows - 1)
    stands_out = p.largest * p.moves > rules.least_jump * (p.total - 2 * p.largest)
    stands_out &= p.moves >= rules.fewest_rows
    week = 7 * season
    has_weeks = cycle_of(periods, lengths) == week
    for period, chosen in (season, stands_out), (week, stands_out & has_weeks):
        if len(some := np.flatnonzero(chosen & ~is_odd)):
            own = values[concatenated_ranges(bounds[some], lengths[some])]
            is_odd[some] = _has_jump(own, np.append(0, np.cumsum(lengths[some])), period, rules)
    has_code = looks_like_code(np.array([p.low, p.high]), rules).any(axis=0)
    return (is_odd | has_code) & (p.stretches > 0)


def _has_jump(values: Array, bounds: Array, season: int, rules: Rules) -> Array:
    """Whether each series' largest jump is of a fault's size, or stands out and lasts."""
    size, starts, lengths = (
        jump_sizes(changes(values, bounds), bounds, season),
        bounds[:-1],
        np.diff(bounds),
    )
    largest = np.repeat(np.maximum.reduceat(size, starts), lengths)
    rank = np.maximum(rules.rank, rules.rank_share * lengths)
    is_fault, stands_out = (
        np.add.reduceat(size * factor >= largest, starts, dtype=np.int64) < rank
        for factor in (rules.jump_factor, rules.step_factor)
    )
    # As in the full search, a step counts only after the first season.
    size[concatenated_ranges(starts, np.minimum(season + 1, lengths - 1))] = -1
    step = np.repeat(np.maximum.reduceat(size, starts), lengths)
    at = np.maximum.reduceat(np.arange(len(size)) * (size == step), starts)[:, None]
    ahead, last = np.arange(rules.longest_spike), bounds[1:, None] - 1
    after = values[np.minimum(at + ahead, last)]
    before = values[np.clip(at - season + ahead % season, starts[:, None], last)]
    fades = 2 * np.abs(np.median(after - before, axis=1)) < step[starts]
    return is_fault | (stands_out & ~fades)
