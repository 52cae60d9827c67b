"""The second stage: a ridge readout from a window to every step of the horizon at once."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, on_threads
from fastcast.forecast.design import Design
from fastcast.forecast.framing import Framing
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import Linear, Readout, RowPlan
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

BLOCK_WINDOWS = 512


@record("grouping")
class Grouping:
    """Sorts windows by their slot in the calendar's shortest cycle, or else by roughness."""

    count: int = 1
    calendar: Calendar | None = None
    roughness_edges: Array | None = None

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


def readout_runners(weights: Array) -> list[RowEvaluator]:
    """For (groups, inputs + 1, horizon) weights, whose last input is the constant."""
    linear = Linear(weights.shape[1] - 1)
    return [RowEvaluator(RowPlan(linear, readout=Readout(each[:-1], each[-1]))) for each in weights]


def members_of(groups: Array) -> Iterator[tuple[int, Array | slice]]:
    present = np.flatnonzero(np.bincount(groups)).tolist()
    for group in present:
        yield group, np.flatnonzero(groups == group) if len(present) > 1 else slice(None)


@record("direct")
class Direct:
    """One set of readouts that all targets share."""

    framing: Framing
    design: Design
    grouping: Grouping
    weights: Array
    alpha: float

    def __post_init__(self) -> None:
        expect_array(self.weights, "the readouts", self.grouping.count, None, None)
        edges = self.grouping.roughness_edges
        expect(edges is None or len(edges) == self.grouping.count - 1, "the groups do not fit")
        sizes = self.design.n_inputs(self.framing) + 1, self.design.horizon
        expect(self.weights.shape[1:] == sizes, "the readouts do not fit the design")

    @property
    def lookback(self) -> int:
        return self.framing.lookback

    @property
    def span(self) -> int:
        return self.framing.span

    @cached_property
    def _runners(self) -> list[RowEvaluator]:
        return readout_runners(self.weights)

    def forecast(self, panel: Panel, origins: Array) -> Array:
        framed = self.framing.bind(panel)
        forecasts = np.empty((panel.n_targets, len(origins), panel.horizon))

        def block(job: tuple[int, slice]) -> None:
            target, part = job
            frame, residuals = framed.frame(target, origins[part]), forecasts[job]
            inputs = self.design.inputs(framed, origins[part], frame)
            groups = self.grouping.groups(panel, origins[part], frame.roughness)
            for group, rows in members_of(groups):
                residuals[rows] = self._runners[group].run(inputs[rows])
            forecasts[job] = framed.restore(frame, residuals)

        on_threads(block, product(range(panel.n_targets), slices(len(origins), BLOCK_WINDOWS)))
        return forecasts

    def describe(self) -> dict[str, Any]:
        return {
            "transform": self.framing.transform,
            "lags": self.lookback,
            "anchor": self.framing.anchor,
            "response": self.framing.response is not None,
            "observed_lags": self.design.observed_lags,
            "nonlinear_lags": self.design.expansion is not None,
            "readouts": str(self.grouping),
            "alpha": self.alpha,
        }
