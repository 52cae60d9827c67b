"""Linear state-space models to start training from. The data are standardised."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array

# Windows that overlap add little, so no more than these are read.
_MOST_WINDOWS = 6000
# A share of the diagonal, which keeps exact or repeated columns solvable.
_JITTER = 1e-11
# An unstable start is shrunk to this spectral radius.
_STABLE_RADIUS = 1 - 1e-6


class Subspace:
    """N4SID: the states are the directions in which the past best predicts the future.

    A model is a matrix from [1, state, input] to [next state, output].
    """

    def __init__(self, data: Trajectories, spans: Spans, window: int) -> None:
        rows = Spans(spans.first + window, spans.lengths - 2 * window).nonempty().rows()
        rows = data.outside_gaps(rows)
        rows = rows[:: -(-len(rows) // _MOST_WINDOWS)]
        y, u = data.filled_y, data.u
        both = np.hstack([y, u])
        past, later_past = (_windows(both, rows + shift - window, window) for shift in (0, 1))
        given = np.hstack([past, _windows(u, rows, window), np.ones((len(rows), 1))])
        future = least_squares(given, _windows(y, rows, window))[: past.shape[1]]
        predicted = past @ future
        triangle = np.linalg.qr(predicted - predicted.mean(axis=0), "r")
        _, sizes, directions = np.linalg.svd(triangle, False)
        kept = sizes > 1e-9 * sizes[0]
        to_states = future @ directions[kept].T * (np.sqrt(len(rows)) / sizes[kept])
        self._states, self._next = past @ to_states, later_past @ to_states
        self._y, self._u, self.most_states = y[rows], u[rows], int(kept.sum())

    def model(self, states: int) -> Array:
        given = np.hstack([np.ones((len(self._y), 1)), self._states[:, :states], self._u])
        return stabilised(
            least_squares(given, np.hstack([self._next[:, :states], self._y])), states
        )


def observer_form(data: Trajectories, spans: Spans, order: int) -> Array:
    """An ARX model of this order, with `order` states for each output."""
    rows, (p, m) = (
        Spans(spans.first + order, spans.lengths - order).nonempty().rows(),
        data.channels,
    )
    rows = data.outside_gaps(rows)
    rows, y = rows[:: -(-len(rows) // (4 * _MOST_WINDOWS))], data.filled_y
    lagged = [each[rows - lag] for each in (y, data.u) for lag in range(order + 1)][1:]
    weights = least_squares(np.hstack([*lagged, np.ones((len(rows), 1))]), y[rows])
    by_y = weights[: order * p].reshape(order, p, p)
    by_u, n = weights[order * p : -1].reshape(order + 1, m, p), order * p
    output = np.vstack([weights[-1], np.eye(n, p), by_u[0]])
    states = output @ np.hstack(list(by_y))
    states[1 : 1 + n] += np.eye(n, k=-p)
    states[1 + n :] += np.hstack(list(by_u[1:]))
    return stabilised(np.hstack([states, output]), n)


def inert_model(states: int, outputs: int, inputs: int) -> Array:
    """For data too short or too plain for a subspace: filters of the inputs that nothing reads."""
    model = np.zeros((1 + states + inputs, states + outputs))
    model[1 : 1 + states, :states] = np.diag(np.linspace(0.3, 0.9, states))
    model[1 + states :, :states] = 0.3
    return model


def stabilised(model: Array, states: int) -> Array:
    A = model[1 : 1 + states, :states]
    A *= min(1, _STABLE_RADIUS / max(np.abs(np.linalg.eigvals(A)).max(), 1e-9))
    return model


def least_squares(given: Array, wanted: Array) -> Array:
    return from_products(given.T @ given, given.T @ wanted, len(given))


def from_products(gram: Array, pull: Array, rows: int) -> Array:
    """As `least_squares`, from given.T @ given and given.T @ wanted."""
    return np.linalg.solve(gram + _JITTER * rows * np.eye(len(gram)), pull)


def _windows(values: Array, first: Array, length: int) -> Array:
    return sliding_window_view(values, length, axis=0)[first].reshape(len(first), -1)
