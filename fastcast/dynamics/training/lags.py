"""Sets of lags worth trying, for each channel."""

import numpy as np

from fastcast.dynamics.training.design import Regressors
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.training.selection import forward_selection
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

# The counts of consecutive lags that are tried, and of lags that are picked one by one.
_ORDERS, _PICKS = (1, 2, 3, 4, 6), (3, 5, 8)
# Lags are picked from this far back, by powers of each alone up to this degree.
_REACH, _DEGREE = 40, 4
_MOST_ROWS, _MOST_COLUMNS = 4000, 400


def candidate_lags(
    data: Trajectories,
    delays: Array,
    lags: tuple[int, ...] | None = None,
    input_lags: tuple[int, ...] | None = None,
) -> list[Regressors]:
    """From simple to complex. Lags that are given are kept.

    Args:
        delays: Each input's first lag, or -1 for one that is not to be read.
    """
    (p, _), longest = data.channels, int(np.median(data.lengths)) // 4
    options = {}
    for order in _ORDERS:
        for early in (0, 2) if delays.max(initial=0) > 3 else (0,):
            # A gentle onset hides in the noise, so a long dead time is also tried a little shorter.
            first = [max(delay - early, min(delay, 1)) for delay in delays.tolist()]
            inputs = [tuple(range(each, each + order + 1)) * (each >= 0) for each in first]
            if input_lags is not None:
                inputs = [input_lags] * len(delays)
            outputs = [tuple(range(1, order + 1)) if lags is None else lags] * p
            options[(*outputs, *inputs)] = Regressors.by_channel(outputs, inputs)
    found = list(options.values())
    if lags is None and input_lags is None:
        found += _picked(data, delays)
    found = [each for each in found if each.mask(data).any()] or [Regressors((1,), ())]
    return [each for each in found if each.depth <= longest] or found[:1]


def _picked(data: Trajectories, delays: Array) -> list[Regressors]:
    """Lags far apart, as a delayed recycle or a slow store needs: those that best explain the next
    step in a model that adds up a polynomial of each."""
    (p, m), data = data.channels, data.standardised()
    reach = min(_REACH, _MOST_COLUMNS // (_DEGREE * (p + m)), int(np.median(data.lengths)) // 5)
    pairs = [(k, lag) for k in range(p) for lag in range(1, reach + 1)]
    pairs += [
        (p + i, at + k) for i, at in enumerate(delays.tolist()) for k in range(reach * (at >= 0))
    ]
    rows = at_most(Spans.after(data, max((0, *(lag for _, lag in pairs)))).rows(), _MOST_ROWS)
    if reach <= max(_ORDERS) or len(rows) < 2 * _DEGREE * len(pairs):
        return []
    channels, lags = np.array(pairs).T
    values = np.hstack([data.y, data.u])[rows[:, None] - lags, channels]
    columns = np.polynomial.polynomial.polyvander(values, _DEGREE)[..., 1:].reshape(len(rows), -1)
    columns -= columns.mean(axis=0)
    groups, counts = np.arange(len(pairs)).repeat(_DEGREE), [p - 1 + each for each in _PICKS]
    ranked = forward_selection(columns.T @ columns, columns.T @ data.y[rows], groups, counts[-1])[0]
    found = []
    for count in counts:
        chosen = sorted({*(pairs[at] for at in ranked[:count]), *((k, 1) for k in range(p))})
        each = [tuple(lag for at, lag in chosen if at == k) for k in range(p + m)]
        found.append(Regressors.by_channel(each[:p], each[p:]))
    return found
