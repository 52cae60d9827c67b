"""Finding the faults in one channel of one series."""

from typing import Any, NamedTuple

import numpy as np

from fastcast.series.cleaning.rules import Kind, Rules
from fastcast.support.checks import Array


class Context(NamedTuple):
    """What tells a channel's real events from its faults.

    Attributes:
        periods: The season, then the longer cycles, in rows.
        tail: The measure of this channel's jumps in the fit, over its usual jump.
        known: (channels, rows): the known covariates, for a target.
        ahead: So many last rows are the future.
        normal: A spike within these bounds is left alone.
    """

    rules: Rules
    periods: tuple[int, ...]
    tail: float
    known: Array
    ahead: int = 0
    normal: tuple[float, float] = (np.inf, -np.inf)

    @property
    def longest_spike(self) -> int:
        return max(self.rules.longest_spike, self.periods[0] // 4)


def cycle_of(periods: tuple[int, ...], rows: Any) -> Any:
    """The week, where the season is a day and so many rows hold a few weeks; else the season."""
    season = periods[0]
    return season * (1 + 6 * ((7 * season in periods) & (rows >= 3 * 7 * season)))


class Faults(NamedTuple):
    """The Kind of each row, and the rows at which the level seems to change for good."""

    kinds: Array
    steps: list[int]


def find_faults(values: Array, context: Context) -> Faults:
    kinds = np.where(find_codes(values, context.rules, context.periods[0]), Kind.code, 0).astype(
        np.uint8
    )
    _mark_runs(np.where(kinds, np.nan, values), kinds, context)
    _mark_zeros_out_of_season(np.where(kinds, np.nan, values), kinds, context)
    values, season = np.where(kinds, np.nan, values), context.periods[0]
    if not (jumps := measure_jumps(values, context.rules, season)):
        return Faults(kinds, [])
    steps, cycle = (
        _mark_jumps(values, jumps, kinds, context),
        cycle_of(context.periods, len(values)),
    )
    if cycle != season or kinds.any():
        values = np.where(kinds, np.nan, values)
        jumps = measure_jumps(values, context.rules, cycle)
    return Faults(kinds, sorted({*steps, *_largest_step(values, jumps, cycle, context)}))


def looks_like_code(values: Array, rules: Rules) -> Array:
    rounded, codes = values.clip(-rules.huge, rules.huge).round(2), rules.all_codes
    is_listed = codes.take(codes.searchsorted(rounded), mode="clip") == rounded
    return is_listed | (np.abs(values) >= rules.huge)


def find_codes(values: Array, rules: Rules, season: int) -> Array:
    """Which rows hold an unmistakable code for a missing value."""
    if not ((values < 0) | looks_like_code(values, rules)).any():
        return np.zeros(len(values), bool)
    distinct = np.unique(values[~np.isnan(values)])
    is_listed = looks_like_code(distinct, rules)
    listed, rest = distinct[is_listed], distinct[~is_listed]
    is_code = (listed < 0) | (np.abs(listed) >= rules.huge)
    if len(rest):
        gap = np.maximum(rest[0] - listed, listed - rest[-1])
        is_apart = (gap > rules.code_gap * (rest[-1] - rest[0])) & (len(rest) > 2)
        is_code = is_apart | (is_code & (rest[0] >= 0))
    found = np.isin(values, listed[is_code])
    if len(rest) > rules.fewest_rows and rest[0] < 0 <= rest[1]:
        # One negative value that keeps coming back, at no fixed point of the season, is a code too.
        at = values == rest[0]
        is_seasonal = season > 1 and 2 * np.count_nonzero(at[season:] & at[:-season]) > at.sum()
        if at.sum() >= 3 and not is_seasonal and rest[1] - rest[0] > np.std(rest[1:]):
            found |= at
    return found


class Jumps(NamedTuple):
    """From the last value before each row.

    Attributes:
        size: The change, or how it differs from the change a season before, if that is less.
        measure: The size of the rules' rank; and `usual`, the mean of the smaller ones.
        to_zero: The rows that are rare zeros. Their jumps are in neither of those.
    """

    change: Array
    size: Array
    measure: float
    usual: float
    to_zero: Array


def measure_jumps(values: Array, rules: Rules, season: int) -> Jumps | None:
    """None if the series changes too seldom to tell."""
    rows = np.flatnonzero(~np.isnan(values))
    change, gap = np.zeros(len(values)), np.ones(len(values))
    later, earlier = rows[1:], rows[:-1]
    change[later], gap[later] = values[later] - values[earlier], later - earlier
    size = np.abs(change)
    if season > 1:
        np.minimum(size[season:], np.abs(change[season:] - change[:-season]), out=size[season:])
    size /= np.sqrt(gap)
    to_zero = values == 0
    if (
        to_zero.sum() > max(rules.confirming_rows, rules.rare_zeros * len(rows))
        or (values < 0).any()
    ):
        to_zero[:] = False
    touches_zero = to_zero.copy()
    touches_zero[later] |= to_zero[earlier]
    sizes = size[(change != 0) & ~touches_zero]
    if len(sizes) < rules.fewest_rows:
        return None
    rank = max(rules.rank, int(rules.rank_share * len(sizes)))
    smaller = np.partition(sizes, -rank)[: len(sizes) - rank + 1]
    return Jumps(change, size, float(smaller[-1]), float(smaller.mean()), to_zero)


def _mark_runs(values: Array, kinds: Array, context: Context) -> None:
    rules, rows = context.rules, np.flatnonzero(~np.isnan(values))
    present = values[rows]
    if np.count_nonzero(present[1:] == present[:-1]) < rules.shortest_run - 1:
        return
    heads = np.flatnonzero(np.diff(present, prepend=np.nan) != 0)
    lengths = np.diff(heads, append=len(present))
    if len(heads) < rules.fewest_rows or lengths.max() < rules.shortest_run:
        return
    rank = max(rules.run_rank, int(rules.rank_share * len(rows) / rules.run_rank))
    # Runs of zeros are measured apart, or the nights of a solar plant would hide a stuck day.
    of_zeros = present[heads] == 0
    zeros, others = (np.partition(lengths * each, -rank)[-rank] for each in (of_zeros, ~of_zeros))
    usual = np.where(of_zeros, zeros, others)
    is_long = lengths >= np.maximum(rules.shortest_run, rules.run_factor * usual)
    active = ~is_long & ~of_zeros
    n_active = lengths[active].sum()
    if (
        n_active - active.sum() > rules.most_repeats * n_active
        or n_active < rules.fewest_active * lengths[~is_long].sum()
    ):
        return
    live, block = np.abs(present[~np.repeat(is_long, lengths)]).mean(), max(context.periods[0], 4)
    for head, length in zip(heads[is_long], lengths[is_long], strict=True):
        is_zero, run = present[head] == 0, rows[head : head + length]
        if run[0] >= len(values) - context.ahead:
            continue  # No meter has read the future, so this run is a plan or a guess.
        beside = present[max(0, head - block) : head] if head else present[length : length + block]
        has_faded = is_zero and np.abs(beside).mean() < rules.fade * live
        # What has gone on for most of the history is the series' new nature.
        is_lasting = head and head + length == len(present) and 2 * length > len(present)
        is_explained = _recurs(values, run[0], run[-1] + 1, 0, context) or _has_event(
            run[0], context
        )
        if not (has_faded or is_lasting or is_explained):
            # The first value of a stuck run was still measured.
            kinds[run if is_zero else run[1:]] = Kind.dead if is_zero else Kind.stuck


def _mark_zeros_out_of_season(values: Array, kinds: Array, context: Context) -> None:
    """Where zeros are usual at some points of the season, as at night, they are rare at others."""
    rules, season, is_zero = context.rules, context.periods[0], values == 0
    is_long = len(values) >= rules.fewest_rows * season
    if season == 1 or not is_long or is_zero.mean() <= rules.rare_zeros or (values < 0).any():
        return
    slot, is_active = np.arange(len(values)) % season, values > 0
    zeros, active, total = (
        np.bincount(slot, each) for each in (is_zero, is_active, np.nan_to_num(values))
    )
    is_busy = (zeros <= rules.rare_zeros * active) & (total > rules.fade * total.max())
    repeats = np.count_nonzero(is_active[1:] & (values[1:] == values[:-1]))
    if repeats > rules.most_repeats * active.sum():
        return
    heads = np.maximum.accumulate(np.where(is_zero, 0, np.arange(len(values)) + 1))
    rows = np.flatnonzero(is_zero & is_busy[slot])
    for head in np.unique(heads[rows]).tolist():
        own = rows[heads[rows] == head]
        if not (_has_event(head, context) or _has_event(own[0], context, season)):
            kinds[own] = Kind.dead if len(own) > 1 else Kind.drop


def _mark_jumps(values: Array, jumps: Jumps, kinds: Array, context: Context) -> list[int]:
    rules = context.rules
    measure = max(jumps.measure, context.tail * jumps.usual)
    is_spiky = measure > rules.spiky_ratio * jumps.usual
    factor = rules.spiky_factor if is_spiky else rules.jump_factor
    bars = np.where(jumps.to_zero, rules.zero_factor * jumps.measure, factor * measure)
    if not len(large := np.flatnonzero(jumps.size > bars)):
        return []
    rows = np.flatnonzero(~np.isnan(values))
    present, longest = values[rows], context.longest_spike
    ordered, tail = np.sort(present), len(present) // 20
    least = rules.least_spread * np.std(present.clip(ordered[tail], ordered[-1 - tail]))
    steps, done = [], -1
    for at in np.searchsorted(rows, large).tolist():
        change = jumps.change[rows[at]]
        if at <= done or abs(change) < least:
            continue
        back = np.abs(present[at:][: longest + 1] - present[at - 1]) < abs(change) / 2
        is_garbage = jumps.size[rows[at]] > rules.garbage_factor * measure or present[at] == 0
        # Equal readings confirm nothing in a series that seldom repeats itself.
        is_garbage |= (
            np.ptp(present[at:]) == 0
            and np.count_nonzero(np.diff(present[:at]) == 0) < rules.most_repeats * at
        )
        begin, end = at, at + int(np.argmax(back)) if back.any() else len(rows)
        if at < rules.confirming_rows and not back.any():
            begin, end, change = 0, at, -change
        elif not back.any() and end - at >= (longest if is_garbage else rules.confirming_rows):
            steps += [int(rows[at])] * (not is_spiky and not _has_event(rows[at], context))
            continue
        done, episode = end, rows[begin:end]
        is_normal = (
            context.normal[0] <= values[episode].min()
            and values[episode].max() <= context.normal[1]
        )
        if not (
            is_normal
            or _recurs(values, episode[0], episode[-1] + 1, abs(change) / 3, context)
            or _has_event(episode[0], context, reach=0 if is_garbage else 1)
        ):
            kinds[episode] = Kind.spike if change > 0 else Kind.drop
    return steps


def _largest_step(values: Array, jumps: Jumps | None, cycle: int, context: Context) -> list[int]:
    """The largest jump, if it stands out and outlasts a spike. It need not be a fault's size."""
    rules = context.rules
    if len(values) <= cycle + 1 or not jumps:
        return []
    # A jump in the first cycle has no earlier one to tell it from the season.
    at = cycle + 1 + int(np.argmax(jumps.size[cycle + 1 :]))
    mean = (jumps.size.sum() - jumps.size[at]) / (np.count_nonzero(jumps.change) - 1)
    stands_out = jumps.size[at] > max(rules.step_factor * jumps.measure, rules.least_jump * mean)
    lasts = np.count_nonzero(~np.isnan(values[at:])) >= context.longest_spike
    return [at] * bool(stands_out and lasts and not _has_event(at, context))


def _recurs(values: Array, begin: int, end: int, tolerance: float, context: Context) -> bool:
    """Whether these rows recur a period earlier or later."""
    rows = np.arange(begin, end)
    for shift in (sign * period for period in context.periods if period > 1 for sign in (-1, 1)):
        others = rows + shift
        apart = (others >= 0) & (others < len(values)) & ((others < begin) | (others >= end))
        matches = np.abs(values[others[apart]] - values[rows[apart]]) <= tolerance
        # Zeros also match every night of a solar plant, so nearly all rows must agree.
        if np.count_nonzero(matches) >= 0.8 * len(rows):
            return True
    return False


def _has_event(row: int, context: Context, reach: int = 1) -> bool:
    """Whether a known covariate, such as a closure, makes a rare move within `reach` of a row."""
    changes = np.nan_to_num(np.abs(np.diff(context.known, axis=1)))
    near = changes[:, max(0, row - 1 - reach) : row + reach].max(axis=1, initial=0)
    return bool((near * changes.shape[1] > context.rules.event_factor * changes.sum(axis=1)).any())
