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
    middle = (low + high) / 2
    reach = np.where(high > low, (rules.jump_factor + 0.5) * (high - low), np.inf)
    newest = values[ends[:, None] - 1 - np.arange(rules.longest_spike)]
    far = np.count_nonzero(np.abs(newest - middle[:, None]) > reach[:, None], axis=1)
    for at in np.flatnonzero(far >= rules.confirming_rows):
        is_far = np.abs(values[begins[at] : ends[at]] - middle[at]) > reach[at]
        found.append(begins[at] + np.flatnonzero(is_far))
    return np.concatenate(found)
