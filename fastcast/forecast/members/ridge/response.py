"""The first stage: what the calendar and covariates of one time step say about its target."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.forecast.members.ridge.regressors import Regressors
from fastcast.modelfile.registry import record
from fastcast.plans.rows import Expansion, Readout, RowPlan
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# The inputs of so many rows stay in the second-level cache.
BLOCK_ROWS = 2048
# Standard deviations. Further out, a polynomial would explode.
INPUT_LIMIT = 8.0


class ResponseRows(NamedTuple):
    """(targets, rows). Panel row r of series s is row r + shift[s] here.

    Attributes:
        layers: (targets, layers, rows): the response to each layer of the panel's vintages.
    """

    values: Array
    shift: Array
    layers: Array | None = None

    def select(self, outputs: slice) -> "ResponseRows":
        layers = None if self.layers is None else self.layers[outputs]
        return ResponseRows(self.values[outputs], self.shift, layers)


@record("response")
class Response:
    """The sum of two readouts: of the regressors' features, and of their hinges and profiles.

    Attributes:
        alphas: Each output's penalty for each row. Without them it is never solved again.
        rows, pending: How many rows the history had when it was solved, and how many came since.
    """

    regressors: Regressors
    expanded: RowPlan
    profiled: RowPlan
    input_limit: float = INPUT_LIMIT
    alphas: tuple[float, ...] = ()
    rows: int = 0
    pending: int = 0

    @cached_property
    def _evaluators(self) -> tuple[RowEvaluator, RowEvaluator]:
        return RowEvaluator(self.expanded), RowEvaluator(self.profiled)

    def of(self, panel: Panel, origins: Array, lookback: int, horizon: int) -> ResponseRows:
        """At the rows that the windows of these origins read. The others are NaN."""
        timeline, shift = shared_timeline(panel)
        origins, n = origins + shift[panel.series_of(origins)], timeline.n_rows

        def read(source: Panel, behind: int) -> Array:
            opens, closes = (
                np.bincount((origins + offset).clip(0, n), minlength=n + 1)
                for offset in (-behind, horizon)
            )
            rows = np.flatnonzero(np.cumsum(opens - closes))
            values = np.full((self.expanded.n_outputs, n), np.nan)
            values[:, rows] = self.at(timeline, self.regressors.covariates(source), rows)
            return values

        layers = [read(each, 0) for each in layers_of(timeline)]
        older = np.stack(layers, axis=1) if layers else None
        return ResponseRows(read(timeline, lookback), shift, older)

    def at(self, panel: Panel, covariates: Array, rows: Array) -> Array:
        expanded, profiled = self._evaluators
        values = np.empty((self.expanded.n_outputs, len(rows)))
        for part in slices(len(rows), BLOCK_ROWS):
            inputs, profiles = self.regressors.at(panel, covariates, rows[part])
            inputs = bounded(inputs, self.expanded.expansion, self.input_limit)
            values[:, part] = (expanded.run(inputs) + profiled.run(profiles)).T
        return values

    def select(self, outputs: slice) -> "Response":
        def narrowed(plan: RowPlan) -> RowPlan:
            assert plan.readout
            weights, intercept = plan.readout.weights[:, outputs], plan.readout.intercept[outputs]
            return replace(plan, readout=Readout(weights, intercept))

        expanded, profiled = narrowed(self.expanded), narrowed(self.profiled)
        return replace(self, expanded=expanded, profiled=profiled, alphas=self.alphas[outputs])


def shared_timeline(panel: Panel) -> tuple[Panel, Array]:
    """Without covariates, series that span the same times, and have the same static inputs, have
    the same response."""
    if panel.n_known or len(panel.ids) == 1:
        return panel, np.zeros(len(panel.ids), np.int64)
    first = np.unique(panel.first, return_inverse=True)[1]
    spans = first * (panel.lengths.max() + 1) + panel.lengths
    if panel.static is not None:
        spans = np.column_stack([spans, panel.static])
    _, distinct, which = np.unique(spans, axis=0, return_index=True, return_inverse=True)
    timeline = panel.select(distinct)
    return timeline, timeline.starts[which.ravel()] - panel.starts


def layers_of(panel: Panel) -> list[Panel]:
    return panel.vintages.layers(panel) if panel.vintages else []


def bounded(inputs: Array, expansion: Expansion, limit: float) -> Array:
    return np.clip(inputs, -limit, limit) if expansion.is_unbounded else inputs
