"""The rows that the first stage learns from, and their sums of products."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastcast.backends import RowEvaluator, on_threads
from fastcast.forecast.members.ridge.regressors import Regressors
from fastcast.forecast.members.ridge.response import (
    BLOCK_ROWS,
    INPUT_LIMIT,
    Response,
    bounded,
    shared_timeline,
)
from fastcast.forecast.members.ridge.windows import transformed
from fastcast.forecast.task import Task
from fastcast.plans.rows import Expansion, Linear, Readout, RowPlan
from fastcast.series.assembly import extended
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, run_edges

# With a fifth held back, the held-back rows are the last fold.
FOLDS = 5
MOST_ROWS, FEWEST_ROWS = 30_000, 16
# Solving again costs a pass over the history, so it waits until that has grown by this share.
# Beyond so many rows, new ones teach less while the pass costs more, so the share grows with them.
REFRESH_GROWTH, REFRESH_ROWS = 0.03, 10_000
# More features than this are multiplied in float32, which is twice as fast. Bounded ones are of
# unit size and are centred first, so its rounding lies far below the least penalty.
_MOST_IN_DOUBLE = 128
# That no longer holds once a covariate lies further than this from its mean.
_MOST_DEVIATIONS = 50
# Further out than this, even float64 loses all other rows in the sums of products.
_UNLEARNABLE = 1e7


class ResponseSamples:
    """For a panel that is extended by a horizon. Each block of a few seasons is measured from its
    own mean, so that neither drift nor the level of a series is put down to the regressors.

    Attributes:
        at: The samples' rows in the `timeline`.
        fold: Of every row of the timeline.
        farthest: The most deviations that any covariate lies from its mean.
    """

    def __init__(self, regressors: Regressors, panel: Panel, targets: Array, task: Task) -> None:
        self.regressors = regressors
        self.timeline, self.shift = shared_timeline(panel)
        self.covariates = regressors.covariates(self.timeline)
        self.farthest = np.fmax.reduce(np.abs(self.covariates), axis=None, initial=0)
        self.fold = _folds(self.timeline, task.horizon)
        rows, block = _blocks(panel, targets, task)
        self.at = rows + self.shift[panel.series_of(rows)]
        # A block that spans two folds is two blocks.
        is_first = (np.diff(block, prepend=-1) != 0) | (
            np.diff(self.fold[self.at], prepend=-1) != 0
        )
        self._block, self._y = np.cumsum(is_first), targets[:, rows].T
        if self.are_enough:
            self._y = _within_blocks(self._y, self._block, scaled=len(panel.ids) > 1)

    @property
    def are_enough(self) -> bool:
        return len(self.at) >= FEWEST_ROWS

    def inputs(self, rows: Array) -> tuple[Array, Array]:
        return self.regressors.at(self.timeline, self.covariates, rows)

    def gram(self, expansion: Expansion, fold: int | None = None) -> Array:
        """Of [features, y, 1] in a fold or in all, the features being measured from the mean of
        their block. The last row holds their plain sums and the count. Products of y with y
        or 1 are left at zero."""
        chosen = np.flatnonzero((self.fold[self.at] == fold) | (fold is None))
        edges = run_edges(self._block[chosen])
        expand, n = RowEvaluator(RowPlan(expansion)), expansion.n_features
        width = n + self.inputs(self.at[:1])[1].shape[1]
        is_wild = expansion.is_unbounded or self.farthest > _MOST_DEVIATIONS
        dtype = np.float64 if is_wild or n <= _MOST_IN_DOUBLE else np.float32

        def products(blocks: tuple[int, int]) -> tuple[Array, Array, Array]:
            own = edges[blocks[0] : blocks[1] + 1]
            rows, total = chosen[own[0] : own[-1]], np.zeros(width)
            inputs, profiles = self.inputs(self.at[rows])
            values: Array = np.empty((len(rows), width), dtype)
            expand.run(bounded(inputs, expansion, INPUT_LIMIT).astype(dtype), values[:, :n])
            values[:, n:] = profiles
            for block in np.split(values, own[1:-1] - own[0]):
                total += (sums := block.sum(axis=0))
                block -= sums / len(block)
            # The targets stay in float64, so that the weights are linear in them.
            return values.T @ values, self._y[rows].T @ values, total

        gram = np.zeros((width + self._y.shape[1] + 1,) * 2)
        firsts = np.searchsorted(edges, np.arange(0, len(chosen), BLOCK_ROWS))
        parts = pairwise(np.unique([*firsts, len(edges) - 1]))
        for square, pull, total in on_threads(products, parts):
            gram[:width, :width] += square
            gram[width:, :width] += np.vstack([pull, total])
        gram[:width, width:], gram[-1, -1] = gram[width:, :width].T, len(chosen)
        return gram

    def response(self, expansion: Expansion, weights: Array, gram: Array) -> Response:
        """With a mean of zero over the rows of `gram`, since blocks that are measured from their
        own means say nothing of the level."""
        nonlinear, linear = np.split(weights, [expansion.n_features])
        mean = gram[-1, : len(weights)] / gram[-1, -1] @ weights
        return Response(
            self.regressors,
            RowPlan(expansion, readout=Readout(nonlinear, -mean)),
            RowPlan(Linear(len(linear)), readout=Readout(linear, 0 * mean)),
        )


def refreshed(response: Response, panel: Panel, fresh: int, transform: str, task: Task) -> Response:
    """After so many more rows, of which `panel` has the newest. New values of the covariates teach
    the response much, and more of the same calendar nothing."""
    pending = response.pending + fresh
    if not (response.alphas and panel.n_known):
        return response
    rows = min(response.rows, MOST_ROWS)
    if pending < REFRESH_GROWTH * rows * max(1, 2 * rows / REFRESH_ROWS - 1):
        return replace(response, pending=pending)
    panel, expansion = extended(panel, ahead=task.horizon), response.expanded.expansion
    samples = ResponseSamples(
        response.regressors, panel, transformed(panel.targets, transform), task
    )
    if not samples.are_enough:
        return response
    if samples.farthest > _UNLEARNABLE:
        raise ValueError(
            f"A known covariate lies over {_UNLEARNABLE:,.0f} deviations from the values of the "
            "fit, which is too far to learn from. Empty that cell, or fit with clean=True."
        )
    gram = samples.gram(expansion)
    n, alphas = len(gram) - panel.n_targets - 1, np.array(response.alphas)
    weights = np.empty((n, len(alphas)))
    for alpha in np.unique(alphas):
        penalised, own = gram[:n, :n] + alpha * gram[-1, -1] * np.eye(n), alphas == alpha
        weights[:, own] = np.linalg.solve(penalised, gram[:n, n:-1][:, own])
    solved = samples.response(expansion, weights, gram)
    return replace(solved, alphas=response.alphas, rows=response.rows + pending)


def _blocks(panel: Panel, targets: Array, task: Task) -> tuple[Array, Array]:
    """The rows to learn from, and the block of each."""
    lengths, season = panel.lengths - task.horizon, task.season
    size = max(season, 4, min(max(7 * season, 28), int(np.median(lengths)) // 8))
    rows, counts = concatenated_ranges(panel.starts, lengths), -(-lengths // size)
    block = concatenated_ranges((np.cumsum(counts) - counts) * size, lengths) // size
    # Whole blocks are sampled, unless they are so long that few would be left.
    chosen = np.isin(block, at_most(np.arange(counts.sum()), max(FOLDS * 8, MOST_ROWS // size)))
    kept = at_most(np.flatnonzero(chosen & np.isfinite(targets.sum(axis=0))[rows]), MOST_ROWS)
    return rows[kept], block[kept]


def _folds(panel: Panel, horizon: int) -> Array:
    age = np.arange(panel.n_rows) - np.repeat(panel.starts, panel.lengths)
    return np.minimum(age * FOLDS // np.repeat(panel.lengths - horizon, panel.lengths), FOLDS - 1)


def _within_blocks(y: Array, block: Array, scaled: bool) -> Array:
    _, heads, counts = np.unique(block, return_index=True, return_counts=True)

    def block_mean(values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, heads) / counts[:, None], counts, axis=0)

    if not scaled:
        # A glitch would otherwise be put down to its weekday or its hour.
        low, high = np.quantile(y, [0.005, 0.995], axis=0, method="nearest")
        y = np.where(high > low, np.clip(y, 2 * low - high, 2 * high - low), y)
    centred = y - block_mean(y)
    spread = np.sqrt(block_mean(centred**2)) + 1e-9 * block_mean(np.abs(y)) + 1e-150
    return centred / spread if scaled else centred
