"""The inputs of the second stage: which parts of a frame a direct model reads."""

from functools import cached_property

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.forecast.framing import Frame, Framed, Framing
from fastcast.forecast.response import within_reach
from fastcast.modelfile.registry import record
from fastcast.plans.rows import RowPlan
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

# Fitting costs the square of the number of inputs.
_MOST_LAGS = 768
_MOST_RESPONSE_STEPS = 144
_MOST_COVARIATE_INPUTS = 192


@record("design")
class Design:
    """Positions count from the start of a window, and run on into its horizon.

    Attributes:
        observed_lags: How many of the latest values of each observed covariate are read.
        known_steps: The positions at which each known covariate is read as it is.
        expansion: Nonlinear features of a summary of the window.
    """

    lags: Array
    response_steps: Array
    observed_lags: int
    known_steps: Array
    n_known: int
    horizon: int
    expansion: RowPlan | None = None

    @classmethod
    def choose(cls, framing: Framing, panel: Panel, observed: bool, known: bool) -> "Design":
        lookback, horizon = framing.lookback, panel.horizon
        ahead = lookback + np.arange(horizon)
        response_steps = known_steps = np.empty(0, np.int64)
        if framing.response is not None:
            behind = np.arange(max(0, lookback - max(8, 2 * framing.season)), lookback)
            thinned = [_thinned(each, _MOST_RESPONSE_STEPS) for each in (behind, ahead)]
            response_steps = np.concatenate(thinned)
        if known and panel.n_known:
            steps = np.arange(max(0, lookback - 12), lookback + horizon)
            known_steps = _thinned(steps, max(2, _MOST_COVARIATE_INPUTS // panel.n_known))
        n_observed = panel.n_observed * observed
        count = min(lookback, max(1, _MOST_COVARIATE_INPUTS // n_observed)) if n_observed else 0
        lags = _lags(lookback, framing.period, horizon)
        return cls(lags, response_steps, count, known_steps, panel.n_known, horizon)

    def n_inputs(self, framing: Framing) -> int:
        n_observed = len(framing.scaling.mean) - len(framing.center) - self.n_known
        covariates = n_observed * self.observed_lags + self.n_known * len(self.known_steps)
        expanded = self.expansion.n_outputs if self.expansion else 0
        return len(self.lags) + len(self.response_steps) + covariates + expanded

    @cached_property
    def _expand(self) -> RowEvaluator:
        assert self.expansion
        return RowEvaluator(self.expansion)

    def inputs(self, framed: Framed, origins: Array, frame: Frame) -> Array:
        reads_all = len(self.lags) == frame.past.shape[1]
        past = frame.past if reads_all else frame.past.take(self.lags, 1)
        response = frame.response.take(self.response_steps, 1)
        blocks = [past, response, *self._covariates(framed, origins)]
        if self.expansion:
            assert self.expansion.scaling
            summary = self.summary(framed, origins, frame)
            mean, scale = self.expansion.scaling.mean, self.expansion.scaling.scale
            unit = within_reach((summary - mean) / scale, self.expansion.expansion)
            blocks.append(self._expand.run(mean + scale * unit))
        return np.hstack(blocks) if any(block.size for block in blocks[1:]) else past

    def summary(self, framed: Framed, origins: Array, frame: Frame) -> Array:
        """A dozen or so numbers: random nodes drown in a whole window."""
        past, lookback = frame.past, framed.framing.lookback
        parts = [past[:, -4:], past[:, -framed.framing.period, None]]
        parts += [past[:, -n:].mean(axis=1, keepdims=True) for n in (8, 24) if n <= lookback]
        parts.append(frame.response[:, lookback - 1 :][:, :: max(1, framed.panel.horizon // 3)])
        n_observed, latest = (
            min(framed.panel.n_observed, 8) * bool(self.observed_lags),
            min(2, lookback),
        )
        observed = take_windows(framed.covariates[:n_observed], origins - latest, latest)
        return np.hstack([*parts, *observed])

    def _covariates(self, framed: Framed, origins: Array) -> list[Array]:
        if not (self.observed_lags or len(self.known_steps)):
            return []
        observed, known = np.split(framed.covariates, [framed.panel.n_observed])
        rows = origins[:, None] - framed.framing.lookback + self.known_steps
        return [
            *take_windows(observed, origins - self.observed_lags, self.observed_lags),
            *(channel.take(rows) for channel in known),
        ]

    def prior(self, name: str, framing: Framing) -> Array:
        """The readout that repeats the "level", the "last" value or the last "season"."""
        horizon = self.horizon
        weights = np.zeros((self.n_inputs(framing) + 1, horizon))
        if name != "level":
            period = framing.period if name == "season" else 1
            repeated = framing.lookback - period + np.arange(horizon) % period
            weights[np.searchsorted(self.lags, repeated), np.arange(horizon)] = 1
        return weights


def _thinned(positions: Array, most: int) -> Array:
    return positions[:: -(-len(positions) // most)]


def _lags(lookback: int, season: int, horizon: int) -> Array:
    """All of a window; or, of a long one, its end and what lines up with the horizon."""
    if lookback <= _MOST_LAGS:
        return np.arange(lookback)
    back = np.arange(lookback, 0, -1)
    is_recent = back <= _MOST_LAGS // 3
    aligned = (3 - back) % season < horizon + 3
    older = _thinned(np.flatnonzero(aligned & ~is_recent), _MOST_LAGS * 2 // 3)
    return np.append(older, np.flatnonzero(is_recent))
