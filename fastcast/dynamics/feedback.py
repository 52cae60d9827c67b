"""Finds out whether logs were taken under feedback.

There the input reacts to the output's noise. A model that reads u[t], or that is trained on free
runs, can then fit the controller's inverse instead of the plant.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastcast.dynamics.loops import LoopTest
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.training.subspace import from_products, least_squares
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array
from fastcast.support.notices import note

# The inputs' own past gets many more lags, so that the outputs cannot just stand in for it.
_OUTPUT_LAGS, _INPUT_LAGS = 4, 16
_MOST_ROWS, _ROWS_PER_COLUMN = 4000, 10
# The share of an input's surprise that the output must explain: in the same row, and earlier.
_CLEAR_SHARE, _REACTION = 0.1, 0.01
# If curves of the inputs leave under this share of the outputs' noise, it was no noise.
_CURVED = 0.5
# An input that strays from the outputs by this many times the median has jumped.
_JUMP, _FEW_JUMPS = 12, 12
# In a known loop, a squared correlation only has to exceed this over the count of rows.
_CHANCE = 10
# A residual below this share of the surprise means an exact relation.
_EXACT = 1e-6
# Twice a log likelihood ratio. Chance seldom reaches it, and a small lead often has the wrong sign.
_CLEAR_LEAD = 8
# With less noise than this share of the spread, the set point drives the loop, and free runs of the
# plant are sound.
_NOISY = 0.005


class Feedback(NamedTuple):
    """
    Attributes:
        is_instant: u[t] is computed from y[t].
        is_noisy: Only one-step errors can be trusted.
        is_unexcited: y is an exact filter of u, such as the inverse of a controller is.
        is_doubted: Nothing in the logs tells a direct effect from a controller.
    """

    is_instant: bool = False
    is_noisy: bool = False
    is_unexcited: bool = False
    is_doubted: bool = False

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
        if self.is_doubted and reads_current_input:
            note(
                "The logs do not show whether u[t] acts on y[t] at once or is computed from it. If "
                "they were taken under feedback, the model may be the controller's inverse: leave "
                "input lag 0 out, or pass feedthrough=False. If not, the model stands."
            )


def find_feedback(data: Trajectories) -> Feedback:
    (p, m), data = data.channels, data.bridged()
    depth = min(_INPUT_LAGS, (len(data.y) // _ROWS_PER_COLUMN - p * _OUTPUT_LAGS) // max(m, 1))
    spans = Spans.after(data, max(depth, _OUTPUT_LAGS))
    if (
        not m
        or depth < _OUTPUT_LAGS
        or spans.count < _ROWS_PER_COLUMN * (p + m) * _OUTPUT_LAGS // 2
    ):
        return Feedback()
    rows, data = spans.cut(_MOST_ROWS // 16).spread(_MOST_ROWS).rows(), data.standardised()
    lags, input_lags = (tuple(range(1, count + 1)) for count in (_OUTPUT_LAGS, depth))
    u, delayed = data.u[rows], data.delayed(rows, lags, input_lags)
    columns = np.hstack([data.y[rows], u, delayed, np.ones((len(rows), 1))])
    (now, past), gram = np.hsplit(columns, [p + m]), columns.T @ columns
    weights = from_products(gram[p + m :, p + m :], gram[p + m :, : p + m], len(rows))
    by_channel = now.T - weights.T @ past.T
    surprises, clipped = by_channel.T, _usual(by_channel)
    by_inputs = weights[p * _OUTPUT_LAGS : -1].reshape(depth, m, -1).sum(axis=0)
    by_outputs = weights[: p * _OUTPUT_LAGS].reshape(_OUTPUT_LAGS, p, -1).sum(axis=0)

    def pair_of(k: int, i: int) -> _Pair:
        both = slice(k, p + i + 1, p + i - k)  # rows k and p + i, without a copy
        return _Pair(by_channel[both], clipped[both], by_outputs[k, both], by_inputs[i, both], i, k)

    pairs = [pair_of(k, i) for k in range(p) for i in range(m)]
    if any(pair.is_exact() for pair in pairs):
        return Feedback(is_unexcited=any(pair.is_controller_inverse() for pair in pairs))
    noise = _unexplained(surprises[:, :p], surprises[:, p:])
    # An input that mostly holds still is not following noise, whatever its tiny surprises suggest.
    moves = (u != data.u[rows - 1]).mean(axis=0) > 0.5
    pairs = [pair for pair in pairs if moves[pair.input]]
    reacts = moves & _reacts(_unexplained(u, past[:, p * _OUTPUT_LAGS :]), noise)
    loops = LoopTest(gram, p, m, _OUTPUT_LAGS)
    verdicts = (pair.verdict(bool(reacts[pair.input]), loops) for pair in pairs)
    verdict = max(verdicts, default=_Verdict.no)
    is_instant, is_doubted = verdict > _Verdict.doubt, verdict == _Verdict.doubt
    if not (is_instant or reacts.any()):
        return Feedback(is_doubted=is_doubted)
    calm = _without_jumps(_unexplained(surprises[:, p:], surprises[:, :p]))
    # Under a test signal with two levels, a curve of the input gives the noise away too.
    if verdict < _Verdict.yes and _is_curved(data, rows[calm], past[calm]):
        return Feedback(is_doubted=is_doubted)
    # Nor is a curve within the plant noise.
    known = [past, *(_curves(data.y[rows - lag]) for lag in (1, 2)), *([] if is_instant else [u])]
    noise = _unexplained(data.y[rows], np.hstack(known))
    return Feedback(is_instant, bool(_variance(noise).max() > _NOISY**2), is_doubted=is_doubted)


def _reacts(surprises: Array, noise: Array) -> Array:
    """Whether the outputs' noise in earlier rows explains each input's surprises."""
    wanted, noise = _usual(surprises.T).T[_OUTPUT_LAGS:], _usual(noise.T).T
    earlier = [noise[_OUTPUT_LAGS - lag : -lag] for lag in range(1, _OUTPUT_LAGS + 1)]
    given = np.hstack([*earlier, np.ones((len(wanted), 1))])
    total = wanted.var(axis=0)
    least = max(_REACTION, _CHANCE * given.shape[1] / len(given))
    return (_variance(_unexplained(wanted, given)) < (1 - least) * total) & (total > _EXACT)


def _without_jumps(strays: Array) -> Array:
    """Which rows are clear of the few jumps of a set point, which a curve could learn by heart."""
    is_calm = (np.abs(strays) <= _JUMP * np.median(np.abs(strays), axis=0)).all(axis=1)
    is_calm |= np.count_nonzero(~is_calm) > _FEW_JUMPS
    return is_calm & np.roll(is_calm, 1)


def _is_curved(data: Trajectories, rows: Array, past: Array) -> bool:
    """What looks like noise may be the plant's curve, which a controller does not react to."""
    y, straight = data.y[rows], np.hstack([past, data.u[rows]])
    curved = np.hstack([straight, _curves(data.u[rows]), _curves(data.u[rows - 1])])
    left, before = (_variance(_unexplained(y, each)).sum() for each in (curved, straight))
    return bool(left + _EXACT**2 < _CURVED * before)


def _curves(u: Array) -> Array:
    """Powers, a steep saturation, and the product of each input with the next."""
    return np.hstack([u * u, u**3, np.tanh(4 * u), u[:, 1:] * u[:, :-1]])


def _unexplained(wanted: Array, given: Array) -> Array:
    return wanted - given @ least_squares(given, wanted)


class _Verdict(IntEnum):
    no = 0
    doubt = 1
    unless_curved = 2
    yes = 3


class _Pair(NamedTuple):
    """The surprises of one output and one input.

    Attributes:
        clipped: The same, as `_usual` leaves them.
        by_output, by_input: The summed weights of that channel's past, in the forecasts of both.
    """

    surprises: Array
    clipped: Array
    by_output: Array
    by_input: Array
    input: int
    output: int

    def is_exact(self) -> bool:
        """Whether each is a linear filter of the other, with no noise."""
        return _squared_correlation(self.surprises) > 1 - _EXACT

    def is_controller_inverse(self) -> bool:
        """That of a P controller has no memory, and that of a PI controller no gain at rest."""
        if not self.is_exact():
            return False
        y, u = self.surprises
        direct = (y @ u) / (u @ u)
        at_rest = 1 - self.by_output @ [1, -direct]
        gain = (direct + self.by_input @ [1, -direct]) / direct / (at_rest or _EXACT)
        return bool(min(abs(gain), abs(gain - 1)) < 1e-3)

    def verdict(self, reacts: bool, loops: LoopTest) -> _Verdict:
        """Whether the output's surprises cause the input's in the same row."""
        clipped = self.clipped
        usual, overall = map(_squared_correlation, (clipped, self.surprises))
        if usual < _CHANCE / clipped.shape[1]:
            return _Verdict.no
        pair, is_clear = (self.output, self.input), usual > _CLEAR_SHARE
        # A controller pushes against the output, while a direct effect mostly goes with later ones.
        if clipped[0] @ clipped[1] * self.by_input[0] >= 0:
            is_open = is_clear and not loops.acts_later(*pair) and loops.lead(*pair) >= -_CLEAR_LEAD
            return _Verdict.doubt if is_open else _Verdict.no
        follows_noise = reacts or (is_clear and usual > 2 * overall)
        if (lead := loops.lead(*pair)) < -_CLEAR_LEAD:
            return _Verdict.unless_curved if follows_noise else _Verdict.no
        if lead > _CLEAR_LEAD or follows_noise:
            return _Verdict.yes
        if not is_clear:
            return _Verdict.no
        # Loops are far more common than plants whose first move is against their later ones.
        is_likely = lead > -_CLEAR_LEAD / 2 and loops.acts_later(*pair)
        return _Verdict.yes if is_likely else _Verdict.doubt


def _usual(surprises: Array) -> Array:
    """Clips each row. Changes of the set point are rare and large, and would hide the reaction to
    the noise."""
    # On so few values, sorting is several times faster than np.median.
    sizes, count = np.sort(np.abs(surprises), axis=1), surprises.shape[1]
    limits = 3 * ((sizes[:, (count - 1) // 2, None] + sizes[:, count // 2, None]) / 2)
    return np.minimum(np.maximum(surprises, -limits), limits)


def _squared_correlation(pair: Array) -> float:
    (yy, yu), (_, uu) = pair @ pair.T / pair.shape[1]
    return float(yu * yu / (yy * uu)) if min(yy, uu) > _EXACT**2 else 0.0


def _variance(values: Array) -> Array:
    return np.einsum("ij,ij->j", values, values) / len(values)
