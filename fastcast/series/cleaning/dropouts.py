"""Readings at or near zero, in a series that otherwise never comes near it.

Intermittent sales have small values beside their zeros, and so leave no such gap.
"""

import numpy as np

from fastcast.series.cleaning.apart import (
    LEAST_REST,
    MOST_STRETCHES,
    has_cause,
    has_course,
    stretches,
)
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.jumps import Jumps, measure_jumps
from fastcast.series.cleaning.zeros import are_rare
from fastcast.support.checks import Array

# A low reading is under this share of the series' mean. All others are so many times the largest.
LOW_SHARE, _GAP = 0.1, 3
# Where the other rows have a season or a smooth course, short stretches may begin in this share.
_MOST_DROPOUTS = 0.2
# A point of the season that is low this often is a regular closure.
_CLOSED_SHARE = 2 / 3
# So large a share of a long stretch must be low again a period away, to be the season's doing.
_RECURRING_SHARE = 0.5


def may_drop_out(values: Array, jumps: Jumps, context: Context) -> Array:
    """Whether `find_dropouts` can find anything. Each series lies along the last axis. The jumps
    still count those of the dropouts, so half the gap will do."""
    return np.asarray(_low_rows(values, context.rules.least_jump / 2 * jumps.median).any(axis=-1))


def find_dropouts(values: Array, jumps: Jumps, context: Context) -> Array:
    """Which rows of one series are lost readings: many short stretches, or a few long ones."""
    rules, found = context.rules, np.zeros(len(values), bool)
    # A plan may well be zero for whole days, and then explains the targets' zeros.
    if (context.is_known and not context.has_days) or not may_drop_out(values, jumps, context):
        return found
    is_low = _low_rows(values, np.zeros(1))
    rest = np.where(is_low, np.nan, values)
    gap = rules.least_jump * measure_jumps(rest, rules, context.season).median
    is_measured = np.mean(np.diff(rest[rest == rest]) == 0) <= rules.most_repeats
    if not (is_measured and _low_rows(values, gap).any()):
        return found
    slot = np.arange(len(values)) % context.season
    lows, counts = (np.bincount(slot, each) for each in (is_low, values == values))
    is_closed = (lows > _CLOSED_SHARE * counts) & (lows > 1)
    values = np.where(is_closed[slot], np.nan, values)
    rows = np.flatnonzero(values == values)
    is_low = (is_low & (values < context.normal[0]))[rows]
    (begins, lengths), low = stretches(is_low), rows[is_low]
    is_short = lengths < rules.shortest_run
    most = _MOST_DROPOUTS if has_course(rest, context) else MOST_STRETCHES
    is_fault = is_short & (len(begins) <= most * len(rows))
    if are_rare(lengths[is_short].sum(), len(rows), rules):
        # Rare exact zeros are judged by their jumps, and an old rare low may be a holiday.
        is_fault &= (begins + lengths == len(rows)) & (values[rows[begins]] != 0)
    if np.count_nonzero(~is_short) <= rules.rank // 2:
        # A long stretch at either end is another level, which is followed.
        is_inner = (begins > 0) & (begins + lengths < len(rows)) & ~is_short
        for at in np.flatnonzero(is_inner):
            is_fault[at] = _is_outage(values, rows[begins[at] :][: lengths[at]], low, context)
    if is_fault.any() and not has_cause(values, low, rows[begins], context):
        is_fault[is_fault] = [not context.has_event(row, 0) for row in rows[begins[is_fault]]]
        found[low] = np.repeat(is_fault, lengths)
    return found


def _low_rows(values: Array, gap: Array) -> Array:
    """Those near zero, in each series whose other rows are most, and all lie `gap` above them."""
    sizes, rows = np.fmax(np.abs(values), 0), (values == values).sum(axis=-1, keepdims=True)
    is_low = np.abs(values) * rows < LOW_SHARE * sizes.sum(axis=-1, keepdims=True)
    if not is_low.any():
        return is_low
    least = np.fmin.reduce(np.where(is_low, np.nan, values), axis=-1, keepdims=True)
    top = (sizes * is_low).max(axis=-1, keepdims=True)
    are_few = is_low.sum(axis=-1, keepdims=True) <= (1 - LEAST_REST) * rows
    return is_low & are_few & (least > np.maximum(_GAP * top, top + gap))


def _is_outage(values: Array, own: Array, low: Array, context: Context) -> bool:
    """Whether a long stretch is no off season. A run of exact zeros has been judged as a run."""
    shifts = (sign * each for each in context.periods if each > len(own) for sign in (-1, 1))
    recurs = any(np.isin(own + each, low).mean() >= _RECURRING_SHARE for each in shifts)
    return bool(values[own].any()) and not recurs
