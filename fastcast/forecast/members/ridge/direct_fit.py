"""Fitting the readouts of a direct ridge, and choosing its penalties."""

from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.protocol import TooFewRows
from fastcast.forecast.members.ridge.design import WindowSummary
from fastcast.forecast.members.ridge.direct import DirectRidge, Grouping, rows_by_group
from fastcast.forecast.members.ridge.expansion import fitted_expansion
from fastcast.forecast.members.ridge.samples import BLOCK_WINDOWS, Samples, readable
from fastcast.plans.rows import RowPlan
from fastcast.ridge.grouped import GroupedMoments, neighbourhood
from fastcast.ridge.rows import RowBlock, Rows, standard_scaling
from fastcast.series.holes import count_between
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices

ALPHAS = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 1000)
# A group's readout is shrunk toward the shared one by one of these penalties, and takes in its
# neighbours' windows over this many groups.
GROUP_ALPHAS, BANDWIDTH = (0.03, 0.3), 0.7
MOST_NODES = 128


class Trial(NamedTuple):
    """A choice of penalties, and its forecasts from the held-back origins."""

    error: float
    forecasts: Array
    variance: Array
    prior: str
    alpha: float
    group_alpha: float | None = None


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
    nodes = min(MOST_NODES, max(16, len(origins) // 10))
    expansion = fitted_expansion(features, (values - scaling.mean) / scaling.scale, nodes)
    design = replace(design, summary=summary, expansion=RowPlan(expansion, scaling))
    return replace(samples, design=design)


class DirectFit:
    """Learns from at most `most` windows. Those before the held-back rows choose the penalties."""

    def __init__(
        self, samples: Samples, validator: Validator, grouping: Grouping, most: int
    ) -> None:
        self.samples, self.validator, self.grouping = samples, validator, grouping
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

    def best_shared(self, alphas: tuple[float, ...], start: Trial | None = None) -> Trial:
        """Walks downhill along the penalties, and among the priors that they shrink toward."""
        prior, alpha = (start.prior, start.alpha) if start else ("season", 0.01)
        best = prior, min(alphas, key=lambda each: abs(each - alpha))
        trials: dict[tuple[str, float], Trial] = {}
        while True:
            (prior, alpha), at = best, alphas.index(best[1])
            rivals = [best, *((prior, each) for each in alphas[max(0, at - 1) : at + 2])]
            # A prior matters only under a heavy penalty.
            rivals += [(each, alpha) for each in ("level", "last", "season") if alpha >= 0.1]
            for key in rivals:
                if key not in trials:
                    trials[key] = self._trial(self._shared(self._moments, *key)[None], *key)
            if best == (best := min(rivals, key=lambda key: trials[key].error)):
                return trials[best]

    def best_grouped(self, shared: Trial) -> Trial:
        if self.grouping.count == 1:
            return shared
        weights = self._shared(self._moments, shared.prior, shared.alpha)
        readouts = self._moments.separate(weights, GROUP_ALPHAS, self._neighbourhood)
        trials = (
            self._trial(each, shared.prior, shared.alpha)._replace(group_alpha=alpha)
            for alpha, each in zip(GROUP_ALPHAS, readouts, strict=True)
        )
        return min([shared, *trials], key=attrgetter("error"))

    def forget_held_back(self) -> None:
        """Frees the gathered windows. `model` does without them."""
        del self._held_back

    def model(self, trial: Trial) -> DirectRidge:
        """With the held-back windows added. No trial can follow."""
        moments = self._moments
        moments += self._moments_of(self._late)
        weights, grouping = self._shared(moments, trial.prior, trial.alpha)[None], Grouping()
        if trial.group_alpha is not None:
            (weights,) = moments.separate(weights[0], [trial.group_alpha], self._neighbourhood)
            grouping = self.grouping
        scaler, design, gram = (
            self.samples.scaled.scaler,
            self.samples.design,
            moments.square * self.thinning,
        )
        return DirectRidge(scaler, design, grouping, weights, trial.alpha, trial.variance, gram)

    @cached_property
    def _moments(self) -> GroupedMoments:
        return self._moments_of(self._early)

    @cached_property
    def _neighbourhood(self) -> Array:
        return neighbourhood(self.grouping.count, BANDWIDTH, self.grouping.calendar is not None)

    @cached_property
    def _held_back(self) -> list[tuple]:
        """For each target, the held-back windows that can be read, gathered once for all trials."""
        scaled, origins, held = self.samples.scaled, self.validator.origins, []
        for target, z in enumerate(scaled.z):
            usable = np.flatnonzero(readable(z, scaled.panel, origins, scaled.scaler.lookback))
            windows, inputs, answers, _ = self.samples.block(target, origins[usable])
            groups = self.grouping.groups(scaled.panel, origins[usable], windows.roughness)
            members = [(group, rows, inputs[rows]) for group, rows in rows_by_group(groups)]
            held.append((usable, windows, inputs, answers, members))
        return held

    def _trial(self, weights: Array, prior: str, alpha: float) -> Trial:
        forecasts = np.full_like(self.validator.actual, np.nan)
        residuals, misses = [], []
        for _, _, inputs, answers, members in self._held_back:
            result = np.empty_like(answers)
            for group, rows, own in members if len(weights) > 1 else [(0, slice(None), inputs)]:
                result[rows] = own @ weights[group, :-1] + weights[group, -1]
            residuals.append(result)
            misses.append(np.abs(answers - result))
        variance = np.zeros(weights.shape[2])
        if self.samples.scaled.scaler.transform != "none":
            # From the mean absolute error, which one wild window does not blow up.
            miss = np.minimum(np.vstack(misses), 10)
            variance = (
                np.pi / 2 * np.square(np.nansum(miss, 0) / np.maximum(1, (miss == miss).sum(0)))
            )
        for own, result, (usable, windows, *_) in zip(
            forecasts, residuals, self._held_back, strict=True
        ):
            own[usable] = self.samples.scaled.restore(windows, result, variance)
        return Trial(self.validator.error(forecasts), forecasts, variance, prior, alpha)

    def _shared(self, moments: GroupedMoments, prior: str, alpha: float) -> Array:
        return moments.shared(self._prior(prior), alpha)

    def _prior(self, name: str) -> Array:
        """The readout that repeats the "level", the "last" value or the last "season"."""
        scaler, horizon = self.samples.scaled.scaler, self.samples.scaled.horizon
        weights = np.zeros((self.samples.design.n_inputs(self.samples.raw) + 1, horizon))
        if name != "level":
            period = scaler.period if name == "season" else 1
            repeated = scaler.lookback - period + np.arange(horizon) % period
            weights[np.searchsorted(self.samples.design.lags, repeated), np.arange(horizon)] = 1
        return weights

    def _moments_of(self, origins: list[Array]) -> GroupedMoments:
        """A missing answer is replaced by that of a first fit, so that it pulls on nothing."""
        prior, horizon, whole, holed = self._prior("season"), self.samples.scaled.horizon, [], []
        for values, each in zip(self.samples.raw.targets, origins, strict=True):
            is_holed = count_between(np.flatnonzero(np.isnan(values)), each, each + horizon) > 0
            whole.append(each[~is_holed])
            holed.append(each[is_holed])
        moments = self._summed(whole, prior, self.grouping)
        if any(map(len, holed)):
            first = self._summed(holed, prior, Grouping())
            first += moments.pooled()
            readout = first.shared(prior, 0.01)
            moments += self._summed(holed, readout, self.grouping)
        return moments

    def _summed(self, origins: list[Array], readout: Array, grouping: Grouping) -> GroupedMoments:
        groups: list[list[tuple[int, Array]]] = [[] for _ in range(grouping.count)]
        for target, each in enumerate(origins):
            for group, rows in rows_by_group(self._groups(grouping, target, each)):
                chosen = each[rows]
                groups[group] += [(target, chosen[p]) for p in slices(len(chosen), BLOCK_WINDOWS)]

        def block(target: int, origins: Array) -> RowBlock:
            _, inputs, answers, weight = self.samples.block(target, origins)
            if (missing := np.isnan(answers)).any():
                answers = np.where(missing, inputs @ readout[:-1] + readout[-1], answers)
            return RowBlock(inputs, answers, weight)

        blocks = [(block(*part) for part in parts) for parts in groups]
        return GroupedMoments.of(blocks, len(readout) - 1, readout.shape[1])

    def _groups(self, grouping: Grouping, target: int, origins: Array) -> Array:
        scaled, roughness = self.samples.scaled, None
        if grouping.roughness_edges is not None:
            parts = (origins[part] for part in slices(len(origins), BLOCK_WINDOWS))
            roughness = np.concatenate(
                [[], *(scaled.windows(target, part).roughness for part in parts)]
            )
        return grouping.groups(scaled.panel, origins, roughness)
