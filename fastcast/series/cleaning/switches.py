"""Telling a covariate that has been switched off from one whose sensor has died."""

import numpy as np

from fastcast.series.cleaning.apart import has_course, stretches
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.dropouts import LOW_SHARE
from fastcast.series.cleaning.faults import looks_like_code
from fastcast.series.cleaning.rules import Kind
from fastcast.support.checks import Array

# So many long stretches of zeros are a habit.
_HABIT_STRETCHES = 3
# A target follows an edge if it moves there by so many times what this share of its moves stay
# below. That is about four standard deviations.
_FOLLOW_FACTOR, _USUAL_SHARE = 3, 0.8


def spare_switch(kinds: Array, values: Array, targets: Array, context: Context) -> Array:
    """The `kinds` of one series' covariate, less its readings near zero if it is a switch."""
    is_lost = (kinds == Kind.dead.value) | (kinds == Kind.drop.value)
    live = np.where(kinds | (values == 0), np.nan, values)
    if not is_lost.any() or np.isnan(live).all():
        return kinds
    is_lost &= np.abs(values) < LOW_SHARE * np.nanmean(np.abs(live))
    if not is_lost.any():
        return kinds
    rows = np.flatnonzero(values == values)
    begins, lengths = stretches((is_lost | (values == 0))[rows])
    is_long = lengths >= max(context.season, context.rules.shortest_run)
    # A sensor of the weather can fail again and again too, but it has a course in between.
    is_habit = is_long.sum() >= _HABIT_STRETCHES and not has_course(live, context)
    is_switch = is_habit or 2 * lengths[is_long].sum() > len(rows)
    if not is_switch:
        own = is_long | np.logical_or.reduceat(is_lost[rows], begins)
        firsts, ends = rows[begins[own]], rows[(begins + lengths - 1)[own]] + 1
        is_switch = any(_follows(each, firsts, ends, context) for each in targets)
    return kinds * ~is_lost if is_switch else kinds


def _follows(target: Array, firsts: Array, ends: Array, context: Context) -> bool:
    """Whether the target moves one way where most stretches begin, and back where they end."""
    rules, cycle = context.rules, context.cycle(len(target))
    # A logger that fails takes the target with it, which then says nothing.
    is_read = ~looks_like_code(target, rules) & (np.diff(target, prepend=np.nan) != 0)
    is_read &= target == target
    if len(target) < 2 * cycle or not is_read.any():
        return False
    is_read &= np.abs(target) > LOW_SHARE * np.median(np.abs(target[is_read]))
    target = np.where(is_read, target, np.nan)
    # The first cycle has no earlier one, and so is set beside the second.
    excess = target - np.append(target[cycle : 2 * cycle], target[:-cycle])
    width = min(int(np.median(ends - firsts)), max(context.season, rules.longest_spike))
    moves = _moves(excess, width, min(width, rules.confirming_rows))
    at_edges = np.append(moves[firsts], -moves[ends])
    if not len(at_edges := at_edges[at_edges == at_edges]):
        return False
    bar = _FOLLOW_FACTOR * np.quantile(np.abs(moves[moves == moves]), _USUAL_SHARE)
    return bool(2 * max((at_edges > bar).sum(), (at_edges < -bar).sum()) > len(at_edges))


def _moves(values: Array, width: int, fewest: int) -> Array:
    """At each row and after the last, the mean of `width` rows from it on, less that of as many
    before. It is NaN where a side has fewer values than the `fewest`."""
    padded = np.pad(values, (width + 1, width), constant_values=np.nan)
    totals = np.array([np.nancumsum(padded), np.cumsum(padded == padded)])
    sums, counts = totals[:, width:] - totals[:, :-width]
    means = sums / np.where(counts >= fewest, counts, np.nan)
    return means[width:] - means[:-width]
