"""The dead time of each input, from a long linear autoregression."""

import numpy as np

from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

# The longest dead time that is looked for, and the lags of the outputs that whiten the errors.
LONGEST_DELAY, _OUTPUT_LAGS = 100, 12
# A regression reads no more rows than these, and has this many for each of its columns.
_MOST_ROWS, _ROWS_PER_COLUMN = 6000, 8
# Leaving out a column may cost this much in twice the log likelihood. Chance costs 1.
_COLUMN_PRICE = 3
# Lags that together explain less than this share of the error are never significant.
_LEAST_SHARE = 0.004


def dead_times(data: Trajectories) -> Array:
    """For each input, the first lag that clearly moves an output; -1 if none does, though
    another input's does.

    A response that begins gently hides in the noise, so the true lag may be a little shorter.
    """
    (p, m), typical = data.channels, int(np.median(data.lengths))
    room = min(len(data.y), _MOST_ROWS) // _ROWS_PER_COLUMN
    order = max(1, min(_OUTPUT_LAGS, typical // 8, room // (4 * p)))
    reach = max(1, min(LONGEST_DELAY + order, typical // 4, (room - order * p) // max(m, 1)))
    rows = at_most(Spans.after(data, max(order, reach)).rows(), _MOST_ROWS)
    if len(rows) < 2 * (order * p + reach * m):
        return np.zeros(m, np.int64)
    data = data.standardised()
    y, u = data.filled_y, data.u
    lagged = Trajectories(y, u, data.lengths).delayed(
        rows, tuple(range(1, order + 1)), tuple(range(reach))
    )
    columns = np.hstack([np.ones((len(rows), 1)), lagged, y[rows]])
    gram = columns.T @ columns + 1e-10 * len(rows) * np.eye(columns.shape[1])
    first = 1 + order * p
    found = np.array(
        [_first_lag(gram, first + i + m * np.arange(reach), p, len(rows)) for i in range(m)],
        np.int64,
    )
    # Where no input shows, as through two integrators and noise, none is ruled out.
    return found if (found >= 0).any() else 0 * found


def _first_lag(gram: Array, lags: Array, outputs: int, count: int) -> int:
    """With a smooth or periodic input, late lags can stand in for early ones. So the needless late
    ones go first."""
    if (late := _spare_columns(gram, lags[::-1], outputs, count)) < 0:
        return -1
    kept = np.setdiff1d(np.arange(len(gram)), lags[len(lags) - late :])
    early = np.searchsorted(kept, lags[: len(lags) - late])
    return max(0, _spare_columns(gram[np.ix_(kept, kept)], early, outputs, count))


def _spare_columns(gram: Array, columns: Array, outputs: int, count: int) -> int:
    """How many of the first columns can go, or -1 if all clearly can. With them at the very end,
    the Cholesky factor shows what leaving out each further one would cost."""
    targets = np.arange(len(gram) - outputs, len(gram))
    order = np.r_[np.setdiff1d(np.arange(targets[0]), columns), columns[::-1], targets]
    factor = np.linalg.cholesky(gram[np.ix_(order, order)])[-outputs:]
    lost = np.square(factor[:, -outputs - len(columns) : -outputs])[:, ::-1].cumsum(axis=1)
    unexplained = np.square(factor[:, -outputs:]).sum(axis=1, keepdims=True)
    costs = count * np.log1p(lost / unexplained).sum(axis=0)
    allowed = _COLUMN_PRICE * outputs * np.arange(1, len(costs) + 1) + _LEAST_SHARE * count
    if costs[-1] < allowed[-1] / 2:
        return -1
    if costs[-1] <= allowed[-1]:
        return int(np.argmax(np.diff(costs, prepend=0)))
    # One column may pass its allowance by chance, so the last that is within it counts.
    return int(np.flatnonzero(costs <= allowed).max(initial=-1) + 1)
