"""The first stage: what the drivers of one time step say about the target at that step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.forecast.drivers import DriverRows, Drivers
from fastcast.modelfile.registry import record
from fastcast.plans.rows import Expansion, Readout, RowPlan
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

_BLOCK_ROWS = 8192


class ResponseRows(NamedTuple):
    """(targets, rows). Panel row r of series s is row r + shift[s] here."""

    values: Array
    shift: Array


@record("response")
class Response:
    drivers: Drivers
    expanded: RowPlan
    profiled: RowPlan

    def of(self, panel: Panel) -> ResponseRows:
        timeline, shift = shared_timeline(panel)
        driven = self.drivers.of(timeline)
        return ResponseRows(self.at(driven, np.arange(len(driven.inputs))), shift)

    def at(self, driven: DriverRows, rows: Array) -> Array:
        expanded, profiled = RowEvaluator(self.expanded), RowEvaluator(self.profiled)
        values = np.empty((self.expanded.n_outputs, len(rows)))
        for part in slices(len(rows), _BLOCK_ROWS):
            inputs = within_reach(driven.inputs[rows[part]], self.expanded.expansion)
            values[:, part] = (expanded.run(inputs) + profiled.run(driven.profiles(rows[part]))).T
        return values

    def select(self, outputs: slice) -> "Response":
        def narrowed(plan: RowPlan) -> RowPlan:
            assert plan.readout
            weights, intercept = plan.readout.weights[:, outputs], plan.readout.intercept[outputs]
            return replace(plan, readout=Readout(weights, intercept))

        return Response(self.drivers, narrowed(self.expanded), narrowed(self.profiled))


def shared_timeline(panel: Panel) -> tuple[Panel, Array]:
    """Without covariates, series that span the same times have the same response."""
    if panel.n_known or len(panel.ids) == 1:
        return panel, np.zeros(len(panel.ids), np.int64)
    first = np.unique(panel.first, return_inverse=True)[1]
    spans = first * (panel.lengths.max() + 1) + panel.lengths
    _, distinct, which = np.unique(spans, return_index=True, return_inverse=True)
    timeline = panel.select(distinct)
    return timeline, timeline.starts[which] - panel.starts


def within_reach(inputs: Array, expansion: Expansion) -> Array:
    """Keeps a polynomial from exploding on inputs of unit spread far outside the training data."""
    return np.clip(inputs, -8, 8) if expansion.is_unbounded else inputs
