"""A series whose newest rows lie far beyond all its earlier ones, with no steady change of level.

Nothing tells a cumulative register or garbage from a first flood, so the rows are kept. They are
listed, since no earlier error says how far to trust what is forecast from them.
"""

import numpy as np

from fastcast.series.cleaning.apart import LEAST_REST
from fastcast.series.cleaning.context import Context
from fastcast.support.checks import Array

# Rows that are older than so many seasons say what the series is like.
_NEW_SEASONS = 14
# A series that never went below zero by more than the first share of its range, as a plant on
# standby does, has changed its sign at the second.
_STANDBY, _REVERSED = 0.05, 0.5


def unprecedented_rows(values: Array, starts: Array, lengths: Array, context: Context) -> Array:
    """Of these cleaned series. Coarser rows are not judged, since there such growth is common."""
    rules, found = context.rules, [np.empty(0, np.int64)]
    lengths = lengths - context.ahead
    counts = np.maximum(LEAST_REST * lengths, lengths - _NEW_SEASONS * context.season).astype(int)
    is_judged = context.has_short_season & (counts >= max(rules.fewest_rows, 2 * context.season))
    if not is_judged.any():
        return found[0]
    begins, ends = (starts + counts)[is_judged], (starts + lengths)[is_judged]
    edges = np.column_stack([starts[is_judged], begins]).ravel()
    low, high = (each.reduceat(values, edges)[::2] for each in (np.fmin, np.fmax))
    width = np.where(high > low, high - low, np.nan)
    floor, ceiling = low - rules.jump_factor * width, high + rules.jump_factor * width
    floor = np.where(low >= -_STANDBY * width, np.maximum(floor, -_REVERSED * width), floor)
    # A whole season, or the night would hide the day.
    newest = values[ends[:, None] - 1 - np.arange(max(rules.longest_spike, context.season))]
    far = np.count_nonzero((newest < floor[:, None]) | (newest > ceiling[:, None]), axis=1)
    for at in np.flatnonzero(far >= rules.confirming_rows):
        own = values[begins[at] : ends[at]]
        found.append(begins[at] + np.flatnonzero((own < floor[at]) | (own > ceiling[at])))
    return np.concatenate(found)
