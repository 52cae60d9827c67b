"""The design matrix of the second stage: which parts of a window the ridge reads."""

from functools import cached_property

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.forecast.members.ridge.response import INPUT_LIMIT, bounded
from fastcast.forecast.members.ridge.windows import ScaledPanel, Windows, WindowScaler
from fastcast.modelfile.registry import record
from fastcast.plans.rows import RowPlan
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

# Fitting costs the square of the number of inputs, so each kind has a limit.
MOST_LAGS = 256
MOST_RESPONSE_STEPS = 72
MOST_COVARIATE_INPUTS = 96
# Known covariates are also read so many rows before the origin.
_KNOWN_LAGS = 12


@record("window_summary")
class WindowSummary:
    """A dozen or so numbers from a window. Random features of all its lags would be mostly noise.

    Attributes:
        lags, response_steps: Positions that are read as they are.
        means: The lengths of the window's last stretches that are averaged.
        observed: How many observed covariates are read, and how many latest values of each.
    """

    lags: tuple[int, ...]
    means: tuple[int, ...]
    response_steps: tuple[int, ...]
    observed: tuple[int, int]

    @classmethod
    def choose(cls, scaler: WindowScaler, horizon: int, n_observed: int) -> "WindowSummary":
        n = scaler.lookback
        steps = range(n - 1, n + horizon, max(1, horizon // 3)) if scaler.response else ()
        lags, means = (*range(max(0, n - 4), n), n - scaler.period), [8, 24]
        observed = min(n_observed, 8), min(2, n)
        return cls(lags, tuple(each for each in means if each <= n), tuple(steps), observed)

    def of(self, scaled: ScaledPanel, origins: Array, windows: Windows) -> Array:
        count, latest = self.observed
        means = [windows.past[:, -n:].mean(axis=1, keepdims=True) for n in self.means]
        observed = take_windows(scaled.covariates[:count], origins - latest, latest)
        response = windows.response[:, list(self.response_steps)]
        return np.hstack([windows.past[:, self.lags], *means, response, *observed])


@record("design")
class Design:
    """Positions count from the start of a window, and run on into its horizon.

    Attributes:
        lags, response_steps: The positions at which the residuals and the response are read.
        observed_lags: How many of the latest values of each observed covariate are read.
        known_steps: The positions at which each known covariate is read as it is.
        expansion: Nonlinear features of the `summary`.
    """

    lags: Array
    response_steps: Array
    observed_lags: int
    known_steps: Array
    summary: WindowSummary | None = None
    expansion: RowPlan | None = None
    input_limit: float = INPUT_LIMIT

    @classmethod
    def choose(cls, scaled: ScaledPanel, observed: bool, known: bool) -> "Design":
        scaler, panel, horizon = scaled.scaler, scaled.panel, scaled.horizon
        lookback = scaler.lookback
        response_steps = known_steps = np.empty(0, np.int64)
        if scaler.response is not None:
            behind = np.arange(max(0, lookback - max(8, 2 * scaler.season)), lookback)
            both = behind, lookback + np.arange(horizon)
            response_steps = np.concatenate([_thinned(each, MOST_RESPONSE_STEPS) for each in both])
        if known and panel.n_known:
            steps = np.arange(max(0, lookback - _KNOWN_LAGS), lookback + horizon)
            known_steps = _thinned(steps, max(2, MOST_COVARIATE_INPUTS // panel.n_known))
        n_observed = panel.n_observed * observed
        count = min(lookback, max(1, MOST_COVARIATE_INPUTS // n_observed)) if n_observed else 0
        return cls(_lags(lookback, scaler.period, horizon), response_steps, count, known_steps)

    def n_inputs(self, panel: Panel) -> int:
        covariates = panel.n_observed * self.observed_lags + panel.n_known * len(self.known_steps)
        expanded = self.expansion.n_outputs if self.expansion else 0
        return len(self.lags) + len(self.response_steps) + covariates + expanded

    @cached_property
    def _expand(self) -> RowEvaluator:
        assert self.expansion
        return RowEvaluator(self.expansion)

    def inputs(self, scaled: ScaledPanel, origins: Array, windows: Windows) -> Array:
        reads_all = len(self.lags) == windows.past.shape[1]
        past = windows.past if reads_all else windows.past.take(self.lags, 1)
        response = windows.response.take(self.response_steps, 1)
        blocks = [past, response, *self._covariates(scaled, origins)]
        if self.summary and self.expansion:
            assert self.expansion.scaling
            mean, scale = self.expansion.scaling.mean, self.expansion.scaling.scale
            unit = (self.summary.of(scaled, origins, windows) - mean) / scale
            unit = bounded(unit, self.expansion.expansion, self.input_limit)
            blocks.append(self._expand.run(mean + scale * unit))
        return np.hstack(blocks) if any(block.shape[1] for block in blocks[1:]) else past

    def _covariates(self, scaled: ScaledPanel, origins: Array) -> list[Array]:
        if not (self.observed_lags or len(self.known_steps)):
            return []
        observed, known = np.split(scaled.covariates, [scaled.panel.n_observed])
        rows = origins[:, None] - scaled.scaler.lookback + self.known_steps
        values, steps = known.take(rows, axis=1), self.known_steps - scaled.scaler.lookback
        if scaled.panel.vintages and len(steps):
            values[..., steps >= 0] = scaled.known_ahead(origins)[..., steps[steps >= 0]]
        return [*take_windows(observed, origins - self.observed_lags, self.observed_lags), *values]


def _thinned(positions: Array, most: int) -> Array:
    return positions[:: -(-len(positions) // most)]


def _lags(lookback: int, season: int, horizon: int) -> Array:
    """All of a window; or, of a long one, its end and what lines up with the horizon."""
    if lookback <= MOST_LAGS:
        return np.arange(lookback)
    back = np.arange(lookback, 0, -1)
    is_recent = back <= MOST_LAGS // 3
    aligned = (3 - back) % season < horizon + 3
    older = _thinned(np.flatnonzero(aligned & ~is_recent), MOST_LAGS * 2 // 3)
    return np.append(older, np.flatnonzero(is_recent))
