"""Fitting the readout of a direct ridge, and choosing its penalty."""

from dataclasses import replace
from functools import cached_property, reduce
from itertools import starmap
from typing import NamedTuple

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.protocol import TooFewRows
from fastcast.forecast.members.ridge.design import WindowSummary
from fastcast.forecast.members.ridge.direct import DirectRidge, ReadoutGroups, rows_by_group
from fastcast.forecast.members.ridge.expansion import fitted_expansion
from fastcast.forecast.members.ridge.samples import BLOCK_WINDOWS, Samples, readable
from fastcast.forecast.members.ridge.windows import Windows
from fastcast.plans.rows import RowPlan
from fastcast.ridge.moments import Moments, Ring
from fastcast.ridge.rows import RowBlock, Rows, standard_scaling
from fastcast.series.holes import count_in_spans
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices

ALPHAS = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 1000)
# The search starts in the middle of them.
_FIRST_ALPHA = 0.01
# More random features of a window's summary gain nothing.
MOST_NODES = 128
# A group's readout is shrunk toward the shared one by one of these penalties, and takes in its
# neighbours' windows over this many groups.
GROUP_ALPHAS, BANDWIDTH = (0.02, 0.3), 0.7
# In the variance, no scaled residual counts for more than this.
_WORST_MISS = 10
# A summary is of about unit size. One that varies less, as the mean of the rows that set a window's
# level does, holds only rounding errors, which must not be scaled up into an input.
_ROUNDING = 1e-9


class Trial(NamedTuple):
    """A choice of penalties, and its forecasts from the held-back origins."""

    error: float
    forecasts: Array
    variance: Array
    prior: str
    alpha: float
    group_alpha: float | None = None


class _HeldBack(NamedTuple):
    """The held-back windows that can be read, gathered once for all trials. Each target has its
    `usable` origins and their windows. The two matrices have the rows of each target in turn."""

    usable: tuple[Array, ...]
    windows: tuple[Windows, ...]
    inputs: Array
    answers: Array


def with_expansion(samples: Samples, features: FeatureMap) -> Samples:
    """With nonlinear features of a summary of each window."""
    scaled, design = samples.scaled, samples.design
    target, origins = max(
        enumerate(map(samples.origins, range(len(scaled.z)))), key=lambda t: len(t[1])
    )
    n_observed = scaled.panel.n_observed * bool(design.observed_lags)
    summary, some = (
        WindowSummary.choose(scaled.scaler, scaled.horizon, n_observed),
        at_most(origins, 1000),
    )
    values = summary.of(scaled, some, scaled.windows(target, some))
    scaling = standard_scaling(Rows.of(values, values), values.shape[1])
    scaling = replace(scaling, scale=np.where(scaling.scale > _ROUNDING, scaling.scale, 1))
    nodes = min(MOST_NODES, max(16, len(origins) // 10))
    expansion = fitted_expansion(features, (values - scaling.mean) / scaling.scale, nodes)
    design = replace(design, summary=summary, expansion=RowPlan(expansion, scaling))
    return replace(samples, design=design)


class DirectFit:
    """Learns from at most `most` windows. Those before the held-back rows choose the penalties."""

    def __init__(self, samples: Samples, validator: Validator, most: int, groups: int = 1) -> None:
        self.samples, self.validator = samples, validator
        self.grouping = ReadoutGroups(groups, validator.task.calendar if groups > 1 else None)
        origins = [samples.origins(target) for target in range(samples.raw.n_targets)]
        self.thinning = max(1.0, sum(map(len, origins)) / most)
        self._early, self._late = [], []
        for target, each in enumerate(origins):
            each = at_most(each, int(len(each) / self.thinning), seed=target)
            is_early = validator.is_early(each)
            self._early.append(each[is_early])
            self._late.append(each[~is_early])
        if not any(map(len, self._early)):
            raise TooFewRows(validator.rows_needed(samples.scaled.scaler.lookback))

    def best(self, alphas: tuple[float, ...], start: Trial | None = None) -> Trial:
        """Walks downhill along the penalties, and among the priors that they shrink toward."""
        prior, alpha = (start.prior, start.alpha) if start else ("season", _FIRST_ALPHA)
        best = prior, min(alphas, key=lambda each: abs(each - alpha))
        trials: dict[tuple[str, float], Trial] = {}
        while True:
            (prior, alpha), at = best, alphas.index(best[1])
            rivals = [best, *((prior, each) for each in alphas[max(0, at - 1) : at + 2])]
            # A prior matters only under a heavy penalty.
            rivals += [(each, alpha) for each in ("level", "last", "season") if alpha >= 0.1]
            for key in rivals:
                if key not in trials:
                    weights = self._pooled.readout(self._prior(key[0]), key[1])
                    residuals = self._held_back.inputs @ weights[:-1] + weights[-1]
                    trials[key] = self._trial(residuals, *key)
            winner = min(rivals, key=lambda key: trials[key].error)
            if winner == best:
                return self._best_grouped(trials[best])
            best = winner

    def forget_held_back(self) -> None:
        """Frees the gathered windows. `model` does without them."""
        del self._held_back

    def model(self, trial: Trial) -> DirectRidge:
        """With the held-back windows added."""
        groups = list(map(Moments.plus, self._moments, self._moments_of(self._late)))
        pooled, samples = reduce(Moments.plus, groups), self.samples
        weights = pooled.readout(self._prior(trial.prior), trial.alpha)[None]
        if trial.group_alpha:
            weights = Ring(groups, weights[0], BANDWIDTH).readouts(trial.group_alpha)
        return DirectRidge(
            scaler=samples.scaled.scaler,
            design=samples.design,
            grouping=self.grouping if trial.group_alpha else ReadoutGroups(),
            weights=weights,
            alpha=trial.alpha,
            variance=trial.variance,
            gram=pooled.square * self.thinning,
        )

    @cached_property
    def _moments(self) -> list[Moments]:
        return self._moments_of(self._early)

    @cached_property
    def _pooled(self) -> Moments:
        return reduce(Moments.plus, self._moments)

    @cached_property
    def _held_back(self) -> _HeldBack:
        scaled, origins, held = self.samples.scaled, self.validator.origins, []
        for target, z in enumerate(scaled.z):
            usable = np.flatnonzero(readable(z, scaled.panel, origins, scaled.scaler.lookback))
            held.append((usable, *self.samples.block(target, origins[usable])[:3]))
        chosen, windows, inputs, answers = zip(*held, strict=True)
        return _HeldBack(chosen, windows, np.vstack(inputs), np.vstack(answers))

    def _best_grouped(self, shared: Trial) -> Trial:
        if self.grouping.count == 1:
            return shared
        weights = self._pooled.readout(self._prior(shared.prior), shared.alpha)
        ring, held = Ring(self._moments, weights, BANDWIDTH), self._held_back
        residuals = np.empty((len(GROUP_ALPHAS), *held.answers.shape))
        groups = self._groups(self.validator.origins[np.concatenate(held.usable)])
        for group, rows in rows_by_group(groups):
            residuals[:, rows] = ring.forecasts(group, held.inputs[rows], GROUP_ALPHAS)
        trials = (
            self._trial(each, shared.prior, shared.alpha)._replace(group_alpha=alpha)
            for alpha, each in zip(GROUP_ALPHAS, residuals, strict=True)
        )
        return min([shared, *trials], key=lambda trial: trial.error)

    def _groups(self, origins: Array) -> Array:
        return self.grouping.groups(self.samples.raw, origins, None)

    def _trial(self, residuals: Array, prior: str, alpha: float) -> Trial:
        """`residuals` are the forecasts of the held-back answers."""
        (usable, windows, _, answers), scaled = self._held_back, self.samples.scaled
        variance = np.zeros(scaled.horizon)
        if scaled.scaler.transform != "none":
            # It comes from the mean absolute error, which one wild window does not blow up.
            miss = np.minimum(np.abs(answers - residuals), _WORST_MISS)
            mean_miss = np.nansum(miss, axis=0) / np.maximum(1, (miss == miss).sum(axis=0))
            variance = np.pi / 2 * mean_miss**2
        forecasts = np.full_like(self.validator.actual, np.nan)
        by_target = np.split(residuals, np.cumsum(list(map(len, usable[:-1])), dtype=np.int64))
        for target, own in enumerate(forecasts):
            own[usable[target]] = scaled.restore(windows[target], by_target[target], variance)
        return Trial(self.validator.error(forecasts), forecasts, variance, prior, alpha)

    def _prior(self, name: str) -> Array:
        """The readout that repeats the "level", the "last" value or the last "season"."""
        scaler, horizon = self.samples.scaled.scaler, self.samples.scaled.horizon
        weights = np.zeros((self.samples.design.n_inputs(self.samples.raw) + 1, horizon))
        if name != "level":
            period = scaler.period if name == "season" else 1
            repeated = scaler.lookback - period + np.arange(horizon) % period
            weights[np.searchsorted(self.samples.design.lags, repeated), np.arange(horizon)] = 1
        return weights

    def _moments_of(self, origins: list[Array]) -> list[Moments]:
        """For each group. A missing answer is taken from a first fit, so it pulls on nothing."""
        prior, horizon, whole, holed = self._prior("season"), self.samples.scaled.horizon, [], []
        for values, each in zip(self.samples.raw.targets, origins, strict=True):
            is_holed = count_in_spans(np.isnan(values), each, each + horizon) > 0
            whole.append(each[~is_holed])
            holed.append(each[is_holed])
        moments = self._summed(whole, prior)
        if not any(map(len, holed)):
            return moments
        pooled = reduce(Moments.plus, moments + self._summed(holed, prior))
        filled = self._summed(holed, pooled.readout(prior, _FIRST_ALPHA))
        return list(map(Moments.plus, moments, filled))

    def _summed(self, origins: list[Array], readout: Array) -> list[Moments]:
        def block(target: int, origins: Array) -> RowBlock:
            _, inputs, answers, weight = self.samples.block(target, origins)
            if (missing := np.isnan(answers)).any():
                answers = np.where(missing, inputs @ readout[:-1] + readout[-1], answers)
            return RowBlock(inputs, answers, weight)

        parts: list[list[tuple[int, Array]]] = [[] for _ in range(self.grouping.count)]
        for target, each in enumerate(origins):
            for group, rows in rows_by_group(self._groups(each)):
                own = each[rows]
                parts[group] += [(target, own[part]) for part in slices(len(own), BLOCK_WINDOWS)]
        return [
            Moments.of(starmap(block, own), len(readout) - 1, readout.shape[1]) for own in parts
        ]
