"""Fitting the readouts of a direct model with given settings."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.design import Design
from fastcast.forecast.direct import BLOCK_WINDOWS, Direct, Grouping, members_of, readout_runners
from fastcast.forecast.fitting.expansion import fitted_expansion
from fastcast.forecast.framing import Framed
from fastcast.forecast.validation import Split
from fastcast.plans.rows import RowPlan
from fastcast.ridge.grouped import GroupedMoments, for_each_matrix, neighbourhood
from fastcast.ridge.rows import RowBlock, Rows, standard_scaling
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices, take_windows

ALPHAS = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 1000)
_BANDWIDTHS = (1.0, 0.35)
_GROUP_ALPHAS = (0.01, 0.1, 1.0)
_MOST_NODES = 256
# The oldest window counts this much, and the newest 1.
_OLDEST_WEIGHT = 0.4


class Shrinkage(NamedTuple):
    prior: str
    alpha: float
    bandwidth: float = 0.0
    group_alpha: float = 0.0


class Trial(NamedTuple):
    error: float
    shrinkage: Shrinkage
    forecasts: Array


_error = attrgetter("error")


def with_expansion(design: Design, framed: Framed, origins: Array, features: FeatureMap) -> Design:
    sample = at_most(origins, 2000)
    summary = design.summary(framed, sample, framed.frame(0, sample))
    scaling = standard_scaling(Rows.of(summary, summary), summary.shape[1])
    nodes = min(_MOST_NODES, max(16, len(origins) // 10))
    expansion = fitted_expansion(features, (summary - scaling.mean) / scaling.scale, nodes)
    return replace(design, expansion=RowPlan(expansion, scaling))


@dataclass
class Trainer:
    split: Split
    framed: Framed
    design: Design
    grouping: Grouping
    held_back: Array

    def __post_init__(self) -> None:
        """Frames the held-back windows once, sorted into their groups, for all trials."""
        framed, origins, self._held = self.framed, self.held_back, []
        self._error_of = self.split.judge(origins)
        for target in range(framed.panel.n_targets):
            frame = framed.frame(target, origins)
            inputs = self.design.inputs(framed, origins, frame)
            members = members_of(self.grouping.groups(framed.panel, origins, frame.roughness))
            self._held.append((frame, [(group, rows, inputs[rows]) for group, rows in members]))

    def moments(self, origins: Array) -> GroupedMoments:
        framed, panel = self.framed, self.framed.panel
        groups: list[list[tuple[int, Array]]] = [[] for _ in range(self.grouping.count)]
        for target in range(panel.n_targets):
            for group, rows in members_of(self._groups(target, origins)):
                chosen = origins[rows]
                groups[group] += [(target, chosen[p]) for p in slices(len(chosen), BLOCK_WINDOWS)]
        n_inputs = self.design.n_inputs(framed.framing)
        prior = self.design.prior("season", framed.framing)

        def moments_with(weights: Array) -> GroupedMoments:
            blocks = [(self._block(*part, weights) for part in parts) for parts in groups]
            return GroupedMoments.of(blocks, n_inputs, panel.horizon)

        # A missing answer is replaced by the model's own, which pulls on nothing. Starting from
        # seasonal naive, a few rounds come to the fit that leaves those answers out.
        whole = self.split.raw.is_whole(range(panel.n_targets), origins, origins + panel.horizon)
        moments = moments_with(prior)
        for _ in range(0 if whole.all() else 2):
            moments = moments_with(moments.shared(prior, 0.01))
        return moments

    def best_shared(
        self, moments: GroupedMoments, alphas: tuple[float, ...], start: Shrinkage
    ) -> Trial:
        """Walks downhill from `start`: along the penalties, to the best prior, and along again."""
        trials: dict[Shrinkage, Trial] = {}

        def trial(shrinkage: Shrinkage) -> Trial:
            return self._trial(shrinkage, self._shared(moments, shrinkage)[None])

        best = start._replace(alpha=min(alphas, key=lambda alpha: abs(alpha - start.alpha)))
        while True:
            at = alphas.index(best.alpha)
            rivals = [best._replace(alpha=alpha) for alpha in alphas[max(0, at - 1) : at + 2]]
            # A prior matters only under a heavy penalty.
            if best.alpha >= 0.01:
                rivals += [best._replace(prior=prior) for prior in ("level", "last", "season")]
            untried = [each for each in dict.fromkeys(rivals) if each not in trials]
            results = for_each_matrix(moments.squares.shape[1], trial, untried)
            trials.update(zip(untried, results, strict=True))
            winner = min([best, *rivals], key=lambda shrinkage: trials[shrinkage].error)
            if winner == best:
                return trials[best]
            best = winner

    def best_grouped(self, moments: GroupedMoments, start: Shrinkage) -> Trial:
        """The penalty first, at the widest bandwidth, and then the bandwidth."""
        shared, trials = self._shared(moments, start), list[Trial]()
        for bandwidth in _BANDWIDTHS:
            alphas = [min(trials, key=_error).shrinkage.group_alpha] if trials else _GROUP_ALPHAS
            readouts = moments.separate(shared, alphas, self._neighbourhood(bandwidth))
            for alpha, weights in zip(alphas, readouts, strict=True):
                shrinkage = start._replace(bandwidth=bandwidth, group_alpha=alpha)
                trials.append(self._trial(shrinkage, weights))
        return min(trials, key=_error)

    def model(self, moments: GroupedMoments, shrinkage: Shrinkage) -> Direct:
        framing, shared = self.framed.framing, self._shared(moments, shrinkage)
        if not shrinkage.bandwidth:
            return Direct(framing, self.design, Grouping(), shared[None], shrinkage.alpha)
        shares = self._neighbourhood(shrinkage.bandwidth)
        (weights,) = moments.separate(shared, [shrinkage.group_alpha], shares)
        return Direct(framing, self.design, self.grouping, weights, shrinkage.alpha)

    def _neighbourhood(self, bandwidth: float) -> Array:
        return neighbourhood(self.grouping.count, bandwidth, self.grouping.calendar is not None)

    def _shared(self, moments: GroupedMoments, shrinkage: Shrinkage) -> Array:
        prior = self.design.prior(shrinkage.prior, self.framed.framing)
        return moments.shared(prior, shrinkage.alpha)

    def _trial(self, shrinkage: Shrinkage, weights: Array) -> Trial:
        runners = readout_runners(weights)
        forecasts = np.empty((len(self._held), len(self.held_back), weights.shape[2]))
        for result, (frame, members) in zip(forecasts, self._held, strict=True):
            for group, rows, inputs in members:
                result[rows] = runners[group % len(runners)].run(inputs)
            result[...] = self.framed.restore(frame, result)
        return Trial(self._error_of(forecasts), shrinkage, forecasts)

    def _groups(self, target: int, origins: Array) -> Array:
        panel = self.framed.panel
        if self.grouping.roughness_edges is None:
            return self.grouping.groups(panel, origins, roughness=None)
        parts = (origins[part] for part in slices(len(origins), BLOCK_WINDOWS))
        roughness = np.concatenate([self.framed.frame(target, part).roughness for part in parts])
        return self.grouping.groups(panel, origins, roughness)

    def _block(self, target: int, origins: Array, readout: Array) -> RowBlock:
        framed, panel = self.framed, self.framed.panel
        frame = framed.frame(target, origins)
        inputs = self.design.inputs(framed, origins, frame)
        answers = framed.residuals(target, origins, frame)
        if len(self.split.raw.holes[target]):
            missing = np.isnan(take_windows(self.split.raw.targets[target], origins, panel.horizon))
            answers = np.where(missing, inputs @ readout[:-1] + readout[-1], answers)
        series = panel.series_of(origins)
        weight = _OLDEST_WEIGHT ** ((panel.ends[series] - origins) / panel.lengths[series])
        # Squared error would let one window, whose future dwarfs its past, decide the fit.
        size = np.sqrt(np.vecdot(frame.past, frame.past) / frame.past.shape[1]) + 1
        surprise = np.abs(answers).max(axis=1) / (8 * size)
        return RowBlock(inputs, answers, weight / np.square(np.maximum(1, surprise)))
