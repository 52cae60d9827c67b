"""The second stage: a ridge readout from a window to every step of the horizon at once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, on_threads
from fastcast.forecast.members.ridge.design import Design
from fastcast.forecast.members.ridge.response import ResponseRows
from fastcast.forecast.members.ridge.samples import BLOCK_WINDOWS, OLDEST_WEIGHT, Samples
from fastcast.forecast.members.ridge.windows import WindowScaler
from fastcast.forecast.members.windows import linear_evaluator
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, slices

# An update sums at most so many new windows, and at most so many for each horizon of new rows.
# Neighbours overlap so much that each can stand for those that are left out.
_MOST_NEW_WINDOWS, _NEW_WINDOWS_PER_HORIZON = 3000, 32


@record("grouping")
class ReadoutGroups:
    """Sorts windows by their slot in the calendar's shortest cycle, since a surprise at night
    lasts longer than one at noon. Saved models of many series may sort them by roughness."""

    count: int = 1
    calendar: Calendar | None = None
    roughness_edges: Array | None = None

    def __post_init__(self) -> None:
        edges = self.roughness_edges
        expect(edges is None or len(edges) == self.count - 1, "the groups do not fit")

    def groups(self, panel: Panel, origins: Array, roughness: Array | None) -> Array:
        if self.calendar:
            return self.calendar.slot(panel.ticks_of(origins), self.count)
        if self.roughness_edges is not None:
            assert roughness is not None
            return np.searchsorted(self.roughness_edges, roughness)
        return np.zeros(len(origins), np.int64)

    def __str__(self) -> str:
        if self.calendar:
            return f"{self.count}, by time of {self.calendar.cycles[0]}"
        return "1" if self.count == 1 else f"{self.count}, by roughness"


def rows_by_group(groups: Array) -> Iterator[tuple[int, Array | slice]]:
    present = np.flatnonzero(np.bincount(groups)).tolist()
    for group in present:
        yield group, np.flatnonzero(groups == group) if len(present) > 1 else slice(None)


def fresh_origins(panel: Panel, fresh: Array, task: Task) -> Array:
    """Those whose horizons end in the last `fresh` rows of each series."""
    counts = np.clip(panel.lengths - task.horizon + 1, 0, fresh)
    return concatenated_ranges(panel.ends - task.horizon + 1 - counts, counts)


@record("direct_ridge")
class DirectRidge:
    """One set of readouts that all targets share.

    Attributes:
        weights: (groups, inputs + 1, horizon). The last input is the constant.
        alpha: The penalty, for each unit of the windows' weight.
        variance: For each step, of the held-back residuals.
        gram: Of the inputs of all windows so far, weighted. None if the model cannot be updated.
    """

    scaler: WindowScaler
    design: Design
    grouping: ReadoutGroups
    weights: Array
    alpha: float
    variance: Array
    gram: Array | None

    def __post_init__(self) -> None:
        expect_array(self.weights, "the readouts", self.grouping.count, None, None)
        expect_array(self.variance, "the variance", self.weights.shape[2])
        if self.gram is not None:
            expect_array(self.gram, "the Gram matrix", *self.weights.shape[1:2] * 2)

    def as_saved(self, trainable: bool) -> "DirectRidge":
        return self if trainable else replace(self, gram=None)

    @property
    def lookback(self) -> int:
        return self.scaler.lookback

    @property
    def span(self) -> int:
        return self.scaler.span

    @cached_property
    def _evaluators(self) -> dict[int, RowEvaluator]:
        return {}

    def forecast(
        self, panel: Panel, origins: Array, task: Task, response: ResponseRows | None = None
    ) -> Forecast:
        scaled = self.scaler.bind(panel, origins, task.horizon, response)
        mean = np.empty((panel.n_targets, len(origins), task.horizon))

        def block(job: tuple[int, slice]) -> None:
            target, part = job
            windows = scaled.windows(target, origins[part])
            inputs = self.design.inputs(scaled, origins[part], windows)
            groups = self.grouping.groups(panel, origins[part], windows.roughness)
            mean[job] = scaled.restore(windows, self._residuals(inputs, groups), self.variance)

        on_threads(block, product(range(panel.n_targets), slices(len(origins), BLOCK_WINDOWS)))
        return Forecast(mean)

    def learn(
        self, raw: Panel, filled: Panel, fresh: Array, task: Task, response: ResponseRows | None
    ) -> "DirectRidge":
        """A step of recursive least squares on the windows that end in fresh rows. It moves all
        groups' readouts alike."""
        assert self.gram is not None
        scaled = self.scaler.bind(filled, fresh_origins(raw, fresh, task), task.horizon, response)
        samples = Samples(scaled, raw, raw.ends, self.design)
        n, count, seen = len(self.gram), 0, self.gram[-1, -1]
        gram, pull = np.zeros((n, n)), np.zeros((n, task.horizon))
        for target in range(raw.n_targets):
            origins = samples.origins(target, raw.ends - fresh - task.horizon + 1)
            most = np.ceil(len(origins) * _NEW_WINDOWS_PER_HORIZON / task.horizon)
            chosen = at_most(origins, int(min(most, _MOST_NEW_WINDOWS // raw.n_targets + 1)))
            count += len(origins)
            for part in slices(len(chosen), BLOCK_WINDOWS):
                windows, inputs, answers, weight = samples.block(target, chosen[part])
                groups = self.grouping.groups(raw, chosen[part], windows.roughness)
                missed = np.nan_to_num(answers - self._residuals(inputs, groups))
                root = np.sqrt(weight * len(origins) / len(chosen))[:, None]
                rows = np.hstack([inputs * root, root])
                gram += rows.T @ rows
                pull += rows.T @ (missed * root)
        if not count:
            return self
        gram += self.gram * OLDEST_WEIGHT ** (count / (count + seen))
        penalised = gram.copy()
        penalised.flat[: -1 : n + 1] += max(self.alpha, 1e-8) * gram[-1, -1]
        return replace(self, weights=self.weights + np.linalg.solve(penalised, pull), gram=gram)

    def describe(self) -> dict[str, Any]:
        return {
            "transform": self.scaler.transform,
            "lags": self.lookback,
            "anchor": self.scaler.anchor,
            "response": self.scaler.response is not None,
            "observed_lags": self.design.observed_lags,
            "nonlinear_lags": self.design.expansion is not None,
            "readouts": str(self.grouping),
            "alpha": self.alpha,
        }

    def _residuals(self, inputs: Array, groups: Array) -> Array:
        residuals = np.empty((len(inputs), self.weights.shape[2]))
        for group, rows in rows_by_group(groups):
            if group not in self._evaluators:
                weights = self.weights[group]
                self._evaluators[group] = linear_evaluator(weights[:-1], weights[-1])
            residuals[rows] = self._evaluators[group].run(inputs[rows])
        return residuals
