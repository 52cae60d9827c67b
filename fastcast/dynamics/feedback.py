"""Finds out whether logs were taken under feedback.

There the input reacts to the output's noise. A model that reads u[t], or that is trained on free
runs, can then fit the controller's inverse instead of the plant.
"""

from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.training.subspace import least_squares
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most
from fastcast.support.notices import note

# The inputs' own past gets many more lags, so that the outputs cannot just stand in for it.
_OUTPUT_LAGS, _INPUT_LAGS = 4, 16
_MOST_ROWS, _ROWS_PER_COLUMN = 4000, 10
# The share of an input's surprise that the outputs must explain.
_CLEAR_SHARE = 0.1
# In a known loop, a squared correlation only has to exceed this over the count of rows.
_CHANCE = 10
# A residual below this share of the surprise means an exact relation.
_EXACT = 1e-6
# A gain in negentropy that sampling does not reach, for a thousand rows or more.
_CLEAR_NEGENTROPY = 0.01
# With less noise than this share of the spread, the set point drives the loop, and free runs of the
# plant are sound.
_NOISY = 0.005


class Feedback(NamedTuple):
    """
    Attributes:
        is_instant: u[t] is computed from y[t].
        is_noisy: Only one-step errors can be trusted.
        is_unexcited: y is an exact filter of u, such as the inverse of a controller is.
    """

    is_instant: bool = False
    is_noisy: bool = False
    is_unexcited: bool = False

    def earliest(self, delays: Array) -> Array:
        """The first lag that each input may act with."""
        return np.where(delays == 0, int(self.is_instant), delays)

    def note(self, reads_current_input: bool) -> None:
        if self.is_unexcited:
            note(
                "y follows exactly from u, as it does under feedback with a fixed set point. Such "
                "logs show the controller's inverse and not the plant. If that is the case, log "
                "again while the set point moves, or with a test signal added to the input."
            )
        elif self.is_instant and reads_current_input:
            note(
                "The logs seem taken under feedback, with u[t] computed from y[t]. A model that "
                "reads u[t] learns the controller's inverse. Leave input lag 0 out, or pass "
                "feedthrough=False."
            )
        elif self.is_instant or self.is_noisy:
            done = "does not read u[t]" if self.is_instant else "was fitted to one-step errors"
            note(
                f"The logs seem taken under feedback, so the model {done}. It describes the plant "
                "only if the set point moved or the input had a test signal added. If neither is "
                "so, log again with one."
            )


def find_feedback(data: Trajectories) -> Feedback:
    p, m = data.channels
    rows = at_most(Spans.after(data, _INPUT_LAGS).rows(), _MOST_ROWS)
    if not m or len(rows) < _ROWS_PER_COLUMN * (p * _OUTPUT_LAGS + m * _INPUT_LAGS):
        return Feedback()
    data = data.standardised()
    data = Trajectories(data.filled_y, data.u, data.lengths)
    lags, input_lags = (tuple(range(1, count + 1)) for count in (_OUTPUT_LAGS, _INPUT_LAGS))
    past = np.hstack([data.delayed(rows, lags, input_lags), np.ones((len(rows), 1))])
    now = np.hstack([data.y[rows], data.u[rows]])
    weights = least_squares(past, now)
    surprises = now - past @ weights
    own_past = past[:, p * _OUTPUT_LAGS :]
    alone = data.u[rows] - own_past @ least_squares(own_past, data.u[rows])
    usual, usual_alone = (
        np.square(_usual(each.T)).mean(axis=1) for each in (surprises[:, p:], alone)
    )
    reacts = (usual < (1 - _CLEAR_SHARE) * usual_alone) & (usual_alone > _EXACT)
    pairs = [
        _Pair(surprises[:, [k, p + i]].T, weights, k, i, p) for k in range(p) for i in range(m)
    ]
    if any(pair.is_exact() for pair in pairs):
        return Feedback(is_unexcited=any(pair.is_controller_inverse() for pair in pairs))
    is_instant = any(pair.is_controlled(bool(reacts[pair.input])) for pair in pairs)
    noise = surprises[:, :p]
    if not is_instant:
        noise = noise - surprises[:, p:] @ least_squares(surprises[:, p:], noise)
    is_loop = is_instant or bool(reacts.any())
    return Feedback(is_instant, is_loop and bool(_variance(noise).max() > _NOISY**2))


class _Pair(NamedTuple):
    """The surprises of one output and one input, and the autoregression that left them."""

    surprises: Array
    weights: Array
    output: int
    input: int
    outputs: int

    def is_exact(self) -> bool:
        """Whether each is a linear filter of the other, with no noise."""
        return _squared_correlation(self.surprises) > 1 - _EXACT

    def is_controller_inverse(self) -> bool:
        """That of a P controller has no memory, and that of a PI controller no gain at rest."""
        if not self.is_exact():
            return False
        y, u = self.surprises
        direct, first_input = (y @ u) / (u @ u), self.outputs * _OUTPUT_LAGS
        relation = (
            self.weights[:, self.output] - direct * self.weights[:, self.outputs + self.input]
        )
        at_rest = 1 - relation[self.output : first_input : self.outputs].sum()
        gain = (direct + self._of_input(relation).sum()) / direct / (at_rest or _EXACT)
        return bool(min(abs(gain), abs(gain - 1)) < 1e-3)

    def is_controlled(self, reacts: bool) -> bool:
        """Whether the output's surprises cause the input's in the same row."""
        clipped = _usual(self.surprises)
        usual, overall = map(_squared_correlation, (clipped, self.surprises))
        # A controller pushes against the output, while a direct effect mostly goes with later ones.
        later = self._of_input(self.weights[:, self.output]).sum()
        least = _CHANCE / clipped.shape[1] if reacts else _CLEAR_SHARE
        if usual < least or clipped[0] @ clipped[1] * later >= 0:
            return False
        if reacts or usual > 2 * overall:
            return True
        y, u = self.surprises
        forward = _negentropy(y) + _negentropy(u - (y @ u) / (y @ y) * y)
        backward = _negentropy(u) + _negentropy(y - (y @ u) / (u @ u) * u)
        return forward - backward > _CLEAR_NEGENTROPY

    def _of_input(self, weights: Array) -> Array:
        return weights[self.outputs * _OUTPUT_LAGS : -1].reshape(_INPUT_LAGS, -1)[:, self.input]


def _usual(surprises: Array) -> Array:
    """Clips each row. Changes of the set point are rare and large, and would hide the reaction to
    the noise."""
    limits = 3 * np.median(np.abs(surprises), axis=1, keepdims=True)
    return np.clip(surprises, -limits, limits)


def _squared_correlation(pair: Array) -> float:
    (yy, yu), (_, uu) = pair @ pair.T / pair.shape[1]
    return float(yu * yu / (yy * uu)) if min(yy, uu) > _EXACT**2 else 0.0


def _negentropy(values: Array) -> float:
    """Hyvärinen's approximation. Causes and their noise are further from normal than mixtures."""
    x = (values - values.mean()) / values.std()
    even, odd = np.mean(np.logaddexp(x, -x)) - np.log(2), np.mean(x * np.exp(-x * x / 2))
    return float(79.047 * (even - 0.37457) ** 2 + 7.4129 * odd**2)


def _variance(values: Array) -> Array:
    return np.einsum("ij,ij->j", values, values) / len(values)
