"""A long autoregression, whose inputs may each pass through a static curve (a Hammerstein model).

A line cannot see a square at all, and makes up for a lesser bend with lags that have no effect.
The data are standardised.
"""

from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.subspace import least_squares
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import LEAD_ROWS
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

# The longest dead time that is looked for, and the lags of the outputs that whiten the errors.
_LONGEST_DELAY, _OUTPUT_LAGS = 100, 12
# A regression reads no more rows than these, and has this many for each of its columns.
_MOST_ROWS, _ROWS_PER_COLUMN = 6000, 8
# To reach a given dead time, a short log makes do with this many.
_FEWEST_PER_COLUMN = 3
# A curve has this many straight pieces, and is fitted in turn with the lags this often.
_PIECES, _ROUNDS = 8, 2


class LongRegression(NamedTuple):
    """Of `wanted` on `past`, and on the inputs in the (rows, lags) places `taps`."""

    past: Array
    wanted: Array
    taps: Array

    @classmethod
    def of(cls, data: Trajectories, delay: int = _LONGEST_DELAY) -> "LongRegression | None":
        """Reaches past this dead time if it can. None without inputs, or with too few rows."""
        (p, m), count = data.channels, len(data.outside_gaps(np.arange(len(data.y))))
        typical = min(count, int(np.median(data.lengths)))
        room = min(count, _MOST_ROWS) // _ROWS_PER_COLUMN
        order = max(1, min(_OUTPUT_LAGS, typical // 8, room // (4 * p)))
        most = min(count // _FEWEST_PER_COLUMN, _MOST_ROWS // _ROWS_PER_COLUMN)
        usual, stretched = ((each - order * p) // max(m, 1) for each in (room, most))
        reach = max(min(usual, typical // 4), min(stretched, typical // 3, delay + order))
        reach = max(1, min(_LONGEST_DELAY + order, reach))
        # An input that starts out still is taken to have been so before, or an early step is lost.
        lead = np.minimum(data.starts[:, None] + np.arange(LEAD_ROWS), data.ends[:, None] - 1)
        depth = np.where(np.ptp(data.u[lead], axis=1).any(axis=1), max(order, reach), order)
        rows = at_most(data.outside_gaps(data.rows_after(depth)), _MOST_ROWS)
        if not m or len(rows) < 2 * (order * p + reach * m):
            return None
        filled = Trajectories(data.filled_y, data.u, data.lengths)
        past = np.hstack(
            [np.ones((len(rows), 1)), filled.delayed(rows, tuple(range(1, order + 1)), ())]
        )
        starts = data.starts[np.searchsorted(data.ends, rows, "right"), None]
        return cls(past, filled.y[rows], np.maximum(rows[:, None] - np.arange(reach), starts))

    @property
    def reach(self) -> int:
        return self.taps.shape[1]

    def gram(self, u: Array) -> Array:
        """Of the past, the inputs lag by lag, and the outputs."""
        columns = np.hstack([self.past, u[self.taps].reshape(len(self.past), -1), self.wanted])
        return columns.T @ columns + 1e-10 * len(columns) * np.eye(columns.shape[1])

    def curved(self, u: Array) -> Array:
        """Each input through the curve that suits the regression best."""
        surprises, bases = self._beyond_past(self.wanted), [_curve_basis(each) for each in u.T]
        curved, p = u.copy(), self.wanted.shape[1]
        for i, basis in enumerate(bases):
            # The first curve is that of the one lag which explains the most.
            pulls = np.array([(surprises.T @ each[self.taps]).ravel() for each in basis.T])
            curved[:, i] = _unit(basis @ pulls[:, np.argmax(np.square(pulls).sum(axis=0))])
        for _ in range(_ROUNDS):
            gram = self.gram(curved)
            weights = np.linalg.solve(gram[:-p, :-p], gram[:-p, -p:])
            responses = weights[self.past.shape[1] :].reshape(-1, len(bases), p)
            effects = [each[self.taps] @ responses[:, i] for i, each in enumerate(curved.T)]
            for i, basis in enumerate(bases):
                rest = self._beyond_past(self.wanted - sum(effects) + effects[i])
                filtered = np.stack([each[self.taps] @ responses[:, i] for each in basis.T], -1)
                given = self._beyond_past(filtered.reshape(len(rest), -1)).reshape(rest.size, -1)
                curved[:, i] = _unit(basis @ least_squares(given, rest.ravel()))
        return curved

    def _beyond_past(self, values: Array) -> Array:
        return values - self.past @ least_squares(self.past, values)


def _curve_basis(values: Array) -> Array:
    """Orthonormal columns that span a square, and broken lines with corners at a few quantiles."""
    corners = np.quantile(at_most(values, _MOST_ROWS), np.arange(1, _PIECES) / _PIECES)
    lines = np.column_stack([values, values**2, np.abs(values[:, None] - corners)])
    lines -= lines.mean(axis=0)
    sizes, directions = np.linalg.eigh(lines.T @ lines / len(lines))
    return lines @ (directions * (sizes > 1e-9) / np.sqrt(np.maximum(sizes, 1e-9)))


def _unit(values: Array) -> Array:
    return values / (values.std() or 1)
