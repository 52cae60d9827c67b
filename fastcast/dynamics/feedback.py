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
    """

    is_instant: bool = False
    is_noisy: bool = False

    def earliest(self, delays: Array) -> Array:
        """The first lag that each input may act with."""
        return np.where(delays == 0, int(self.is_instant), delays)

    def note(self, reads_current_input: bool) -> None:
        if self.is_instant and reads_current_input:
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
    alone = _variance(data.u[rows] - own_past @ least_squares(own_past, data.u[rows]))
    reacts = (_variance(surprises[:, p:]) < (1 - _CLEAR_SHARE) * alone) & (alone > _EXACT)
    is_instant = any(
        _is_controlled(surprises[:, k], surprises[:, p + i], weights, k, i, p, bool(reacts[i]))
        for k in range(p)
        for i in range(m)
    )
    noise = surprises[:, :p]
    if not is_instant:
        noise = noise - surprises[:, p:] @ least_squares(surprises[:, p:], noise)
    is_loop = is_instant or bool(reacts.any())
    return Feedback(is_instant, is_loop and bool(_variance(noise).max() > _NOISY**2))


def _is_controlled(
    y: Array, u: Array, weights: Array, output: int, input: int, outputs: int, reacts: bool
) -> bool:
    """Whether the surprises of an output cause those of an input in the same row."""
    (yy, yu), (_, uu) = np.cov(y, u)
    if min(yy, uu) < _EXACT**2 or yu * yu < _CLEAR_SHARE * yy * uu:
        return False
    by_inputs = weights[outputs * _OUTPUT_LAGS : -1].reshape(_INPUT_LAGS, -1, weights.shape[1])
    if yu * yu > (1 - _EXACT) * yy * uu:
        # Each is an exact filter of the other. A plant has a gain at rest that depends on its past,
        # while the inverse of a P controller has no memory and that of a PI controller no gain.
        relation = weights[:, output] - yu / uu * weights[:, outputs + input]
        lagged = relation[outputs * _OUTPUT_LAGS : -1].reshape(_INPUT_LAGS, -1)[:, input]
        at_rest = 1 - relation[output : outputs * _OUTPUT_LAGS : outputs].sum()
        gain = (yu / uu + lagged.sum()) / (at_rest or _EXACT)
        return bool(abs(gain) < 1e-3 * abs(yu / uu) or abs(gain * uu / yu - 1) < 1e-3)
    # A controller pushes against the output, while a direct effect mostly goes with the later ones.
    if yu * by_inputs[:, input, output].sum() >= 0:
        return False
    forward = _negentropy(y) + _negentropy(u - yu / yy * y)
    return reacts or forward - _negentropy(u) - _negentropy(y - yu / uu * u) > _CLEAR_NEGENTROPY


def _negentropy(values: Array) -> float:
    """Hyvärinen's approximation. Causes and their noise are further from normal than mixtures."""
    x = (values - values.mean()) / values.std()
    even, odd = np.mean(np.logaddexp(x, -x)) - np.log(2), np.mean(x * np.exp(-x * x / 2))
    return float(79.047 * (even - 0.37457) ** 2 + 7.4129 * odd**2)


def _variance(values: Array) -> Array:
    return np.einsum("ij,ij->j", values, values) / len(values)
