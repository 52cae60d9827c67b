"""Fitting the first stage, out of fold."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, on_threads
from fastcast.features import FeatureMap
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.ridge.expansion import fitted_expansion
from fastcast.forecast.members.ridge.regressors import Regressors
from fastcast.forecast.members.ridge.response import (
    BLOCK_ROWS,
    INPUT_LIMIT,
    Response,
    ResponseRows,
    bounded,
    shared_timeline,
)
from fastcast.plans.rows import Expansion, Linear, Readout, RowPlan
from fastcast.ridge.cholesky import solve_penalised
from fastcast.ridge.factoring import gram_matrix
from fastcast.ridge.rows import RowBlock
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, slices

# With a fifth held back, the held-back rows are the last fold.
FOLDS = 5
ALPHAS = (1e-5, 1e-3, 1e-2, 0.1, 1)
MOST_ROWS = 30_000
MOST_NODES = 800
FEWEST_ROWS = 16
# Smaller matrices are solved faster than threads can hand them over.
_THREADED_SIZE = 300


def fit_response(
    panel: Panel, targets: Array, validator: Validator, features: FeatureMap | None
) -> tuple[Response, ResponseRows] | None:
    """The response to each row of `targets`; and its values on the panel, each from a fit that
    left that part of the history out, so that the second stage learns how far to trust it.

    Each block of a few seasons is measured from its own mean, so that neither drift nor the
    level of a series is put down to the regressors. None if there are too few rows.
    """
    regressors = Regressors.learn(panel, validator.task.calendar)
    timeline, shift = shared_timeline(panel)
    covariates, (rows, block) = regressors.covariates(timeline), _blocks(targets, validator)
    if len(rows) < FEWEST_ROWS:
        return None
    fold = _folds(timeline, validator.task.horizon)
    at = rows + shift[panel.series_of(rows)]
    # A block that spans two folds is two blocks.
    block = np.cumsum((np.diff(block, prepend=-1) != 0) | (np.diff(fold[at], prepend=-1) != 0))
    y = _within_blocks(targets[:, rows].T, block, scaled=len(panel.ids) > 1)
    sample, profiles = regressors.at(timeline, covariates, at_most(at, 1000))
    expansion: Expansion = Linear(sample.shape[1])
    if features is not None:
        expansion = fitted_expansion(features, sample, min(MOST_NODES, max(32, len(at) // 8)))
    expand, width = RowEvaluator(RowPlan(expansion)), expansion.n_features + profiles.shape[1]

    def gram_of(each: int) -> Array:
        """Of [features, y, 1], with the features measured from the mean of their block."""
        chosen = np.flatnonzero(fold[at] == each)
        _, own, counts = np.unique(block[chosen], return_inverse=True, return_counts=True)
        sums, buffer = np.zeros((len(counts), width)), np.empty((BLOCK_ROWS, width))

        def expanded(part: slice) -> RowBlock:
            inputs, profiles = regressors.at(timeline, covariates, at[chosen[part]])
            values = buffer[: len(inputs)]
            expand.run(bounded(inputs, expansion, INPUT_LIMIT), values[:, : expansion.n_features])
            values[:, expansion.n_features :] = profiles
            blocks = np.arange(own[part][0], own[part][-1] + 1)
            sums[blocks] += (blocks[:, None] == own[part]).astype(np.float64) @ values
            return RowBlock(values, y[chosen[part]])

        gram = gram_matrix(map(expanded, slices(len(chosen), BLOCK_ROWS)), width + y.shape[1] + 1)
        gram[:width, :width] -= sums.T @ (sums / counts[:, None])
        return gram

    grams = _for_each_matrix(width, gram_of, range(FOLDS))
    mean = np.sum([gram[-1, :width] for gram in grams], axis=0) / len(at)
    readouts = _cross_validated(grams, len(targets))
    *held_out, final = (_response(regressors, expansion, weights, mean) for weights in readouts)
    values = np.empty((len(targets), len(fold)))
    for each, response in enumerate(held_out):
        values[:, fold == each] = response.at(timeline, covariates, np.flatnonzero(fold == each))
    return final, ResponseRows(values, shift)


def _blocks(targets: Array, validator: Validator) -> tuple[Array, Array]:
    """The rows to learn from, and the block of each."""
    lengths, season = validator.history.lengths, validator.task.season
    size = max(season, 4, min(max(7 * season, 28), int(np.median(lengths)) // 8))
    rows, counts = concatenated_ranges(validator.panel.starts, lengths), -(-lengths // size)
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


def _cross_validated(grams: list[Array], n_targets: int) -> list[Array]:
    """The weights without each fold, then with all, at the penalty that suits each target."""
    total, n = reduce(np.add, grams), len(grams[0]) - n_targets - 1
    rests = [*(total - gram for gram in grams), total]

    def weights(gram: Array, alpha: float) -> Array:
        return solve_penalised(gram[:n, :n], gram[:n, n:-1], alpha * total[-1, -1])

    def error(alpha: float) -> Array:
        # Every other fold is enough to choose by.
        fits = ((grams[fold], weights(rests[fold], alpha)) for fold in range(1, FOLDS, 2))
        return np.sum([w * (g[:n, :n] @ w - 2 * g[:n, n:-1]) for g, w in fits], axis=(0, 1))

    best = np.array(ALPHAS)[np.argmin(_for_each_matrix(n, error, ALPHAS), axis=0)]

    def best_weights(gram: Array) -> Array:
        return np.sum([weights(gram, alpha) * (best == alpha) for alpha in np.unique(best)], axis=0)

    return _for_each_matrix(n, best_weights, rests)


def _response(
    regressors: Regressors, expansion: Expansion, weights: Array, mean: Array
) -> Response:
    """With a mean of zero, since blocks measured from their own means say nothing of the level."""
    nonlinear, linear = np.split(weights, [expansion.n_features])
    return Response(
        regressors,
        RowPlan(expansion, readout=Readout(nonlinear, -mean @ weights)),
        RowPlan(Linear(len(linear)), readout=Readout(linear, np.zeros(weights.shape[1]))),
    )


def _for_each_matrix(size: int, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On threads, unless matrices of this size leave Python as the bottleneck."""
    return on_threads(work, items) if size > _THREADED_SIZE else [work(item) for item in items]
