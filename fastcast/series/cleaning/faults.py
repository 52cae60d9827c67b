"""Finding the faults in one channel of one series."""

from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.excursions import echoes, mark_excursions
from fastcast.series.cleaning.rules import Kind, Rules
from fastcast.series.cleaning.zeros import zeros_out_of_season
from fastcast.support.checks import Array
from fastcast.support.indexing import run_edges

# A series of nothing but one code above this has never been measured. 999 may be a price.
_LEAST_LONE_CODE = 999
# An unlisted negative value must come so often to be a code, and no mere correction.
FEWEST_CODES = 3
# Where no more than this share of the readings repeat the last, three equal ones are no chance.
RARE_REPEATS = 0.01


class Faults(NamedTuple):
    """The Kind of each row; the rows at which the level seems to change for good; and those of a
    last run that has gone on too long to be bridged, and is taken as the series' new nature."""

    kinds: Array
    steps: list[int]
    flat: Array


def find_faults(values: Array, context: Context, is_erratic: bool = True) -> Faults:
    """Unless it `is_erratic`, the series as it is given is known to have no faulty jump."""
    kinds = np.zeros(len(values), np.uint8)
    kinds[find_codes(values, context.rules, context.season)] = Kind.code.value

    def rest() -> Array:
        return np.where(kinds, np.nan, values) if np.count_nonzero(kinds) else values

    flat = _mark_runs(rest(), kinds, context)
    _mark_last_run(rest(), kinds, context)
    _mark_zeros(rest(), kinds, context)
    if not (is_erratic or np.count_nonzero(kinds)):
        return Faults(kinds, [], flat)
    return Faults(kinds, mark_excursions(rest(), kinds, context), flat)


def looks_like_code(values: Array, rules: Rules) -> Array:
    if not values.size:
        return np.zeros(values.shape, bool)
    rounded, codes = values.clip(-rules.huge, rules.huge).round(2), rules.all_codes
    is_listed = codes.take(codes.searchsorted(rounded), mode="clip") == rounded
    return is_listed | (np.abs(values) >= rules.huge)


def find_codes(values: Array, rules: Rules, season: int) -> Array:
    """Which rows hold an unmistakable code for a missing value."""
    if (
        np.fmin.reduce(values) >= 0
        and not looks_like_code(values[values > rules.least_code], rules).any()
    ):
        return np.zeros(len(values), bool)
    ordered = np.sort(values[values == values])
    distinct = ordered[run_edges(ordered)[:-1]]
    is_listed = looks_like_code(distinct, rules)
    listed, rest = distinct[is_listed], distinct[~is_listed]
    is_code = (listed < 0) | (np.abs(listed) >= rules.huge)
    if len(rest):
        gap = np.maximum(rest[0] - listed, listed - rest[-1])
        is_apart = (gap > rules.code_gap * (rest[-1] - rest[0])) & (len(rest) > 2)
        is_code = is_apart | (is_code & (rest[0] >= 0))
    elif len(ordered) >= rules.fewest_rows:
        is_code |= listed > _LEAST_LONE_CODE
    found = np.isin(values, listed[is_code]) if is_code.any() else np.zeros(len(values), bool)
    if len(rest) > rules.fewest_rows and rest[0] < 0 <= rest[1]:
        # One negative value that keeps coming back, at no fixed point of the season, is a code too.
        at = values == rest[0]
        is_seasonal = season > 1 and 2 * np.count_nonzero(at[season:] & at[:-season]) > at.sum()
        if at.sum() >= FEWEST_CODES and not is_seasonal and rest[1] - rest[0] > np.std(rest[1:]):
            found |= at
    return found


def _mark_runs(values: Array, kinds: Array, context: Context) -> Array:
    """Returns the rows of a run that has gone on for most of the history, and is left as it is."""
    rules, (rows,) = context.rules, (values == values).nonzero()
    present, flat = values[rows], rows[:0]
    edges = run_edges(present)
    heads, lengths = edges[:-1], edges[1:] - edges[:-1]
    rank = max(rules.run_rank, int(rules.rank_share * len(rows) / rules.run_rank))
    if len(heads) < max(rules.fewest_rows, rank) or lengths.max() < rules.shortest_run:
        return flat
    # Runs of zeros are measured apart, or the nights of a solar plant would hide a stuck day.
    of_zeros = present[heads] == 0
    zeros, others = (np.sort(lengths * each)[-rank] for each in (of_zeros, ~of_zeros))
    usual = np.where(of_zeros, zeros, others)
    is_long = lengths >= np.maximum(rules.shortest_run, rules.run_factor * usual)
    if not np.count_nonzero(is_long):
        return flat
    active = ~is_long & ~of_zeros
    n_active = lengths[active].sum()
    if (
        not n_active
        or n_active - active.sum() > rules.most_repeats * n_active
        or n_active < rules.fewest_active * lengths[~is_long].sum()
    ):
        return flat
    live, block = np.abs(present[~np.repeat(is_long, lengths)]).mean(), max(context.season, 4)
    for head, length in zip(heads[is_long], lengths[is_long], strict=True):
        is_zero, run = present[head] == 0, rows[head : head + length]
        # No meter has read the future, so a run there is a plan or a guess. But a feed that fails
        # gives zeros, and no bound would catch them where zero is a usual value.
        is_lost = is_zero and context.has_days and context.is_in_range(0)
        if run[0] >= len(values) - context.ahead and not is_lost:
            continue
        beside = present[max(0, head - block) : head] if head else present[length : length + block]
        has_faded = is_zero and np.abs(beside).mean() < rules.fade * live
        is_explained = bool(echoes(values, run[0], run[-1] + 1, 0, context))
        if has_faded or is_explained or _has_cause(run, is_zero, context):
            continue
        if head and head + length == len(present) and 2 * length > len(present):
            flat = run
        else:
            # The first value of a stuck run was still measured.
            kinds[run if is_zero else run[1:]] = Kind.dead if is_zero else Kind.stuck
    return flat


def _mark_last_run(values: Array, kinds: Array, context: Context) -> None:
    """A forecast leans on the newest rows, and cannot wait for a run there to grow long."""
    rules, (rows,) = context.rules, (values == values).nonzero()
    present = values[rows]
    if context.is_known or len(rows) < rules.fewest_rows or not present[-1]:
        return
    edges = run_edges(present)
    run, moves = rows[edges[-2] :], len(edges) - 2
    is_odd = edges[-2] - moves + 1 <= RARE_REPEATS * moves
    is_short = rules.confirming_rows <= len(run) < rules.shortest_run
    if is_short and is_odd and not _has_cause(run, False, context):
        kinds[run[1:]] = Kind.stuck


def _has_cause(run: Array, is_zero: bool, context: Context) -> bool:
    """A passing event can stop a plant. What holds it at another level must itself hold still."""
    if len(context.known) and not is_zero:
        moves = np.count_nonzero(np.diff(context.known[:, run]), axis=1)
        context = context._replace(known=context.known[2 * moves < len(run)])
    return context.has_event(run[0])


def _mark_zeros(values: Array, kinds: Array, context: Context) -> None:
    if not len(rows := zeros_out_of_season(values, context.rules, context.season)):
        return
    heads = np.maximum.accumulate(np.where(values == 0, 0, np.arange(len(values)) + 1))
    for head in np.unique(heads[rows]).tolist():
        own = rows[heads[rows] == head]
        if not (context.has_event(head) or context.has_event(own[0], context.season)):
            kinds[own] = Kind.dead if len(own) > 1 else Kind.drop
