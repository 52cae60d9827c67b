"""Fitting the first stage, out of fold."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastcast.backends import RowEvaluator
from fastcast.features import FeatureMap
from fastcast.forecast.drivers import DriverRows, Drivers
from fastcast.forecast.fitting.expansion import fitted_expansion
from fastcast.forecast.response import Response, ResponseRows, shared_timeline, within_reach
from fastcast.forecast.validation import TooFewRows
from fastcast.plans.rows import Expansion, Linear, Readout, RowPlan
from fastcast.ridge.cholesky import solve_penalised
from fastcast.ridge.factoring import gram_matrix
from fastcast.ridge.grouped import for_each_matrix
from fastcast.ridge.rows import RowBlock
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, slices

_FOLDS = 8
_ALPHAS = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1)
_MOST_ROWS = 80_000
_CHUNK = 2048


def fit_response(
    panel: Panel, targets: Array, drivers: Drivers, features: FeatureMap | None
) -> tuple[Response, ResponseRows]:
    """The response to each row of `targets`; and its values on the panel, each from a fit that
    left that part of the history out, so that the second stage learns how far to trust it.

    Each block of a few seasons is measured from its own mean, so that neither drift nor the
    level of a series is put down to the drivers. With several series, it is also scaled.
    """
    timeline, shift = shared_timeline(panel)
    driven, rows = drivers.of(timeline), _usable_rows(panel, targets, drivers.calendar.season)
    if len(rows.rows) < 2 * _FOLDS:
        raise TooFewRows
    y = _within_blocks(targets[:, rows.rows].T, rows.block, scaled=len(panel.ids) > 1)
    at = rows.rows + shift[panel.series_of(rows.rows)]
    expansion: Expansion = Linear(driven.inputs.shape[1])
    if features is not None:
        sample = driven.inputs[at_most(at, 2000)]
        expansion = fitted_expansion(features, sample, most_nodes=max(32, len(at) // 8))
    fold = _fold_of(timeline)
    block_fold = fold[at][np.searchsorted(rows.block, rows.block)]

    def gram_of(each: int) -> Array:
        part = block_fold == each
        return _centred_gram(expansion, driven, at[part], rows.block[part], y[part])

    grams = for_each_matrix(expansion.n_features, gram_of, range(_FOLDS))
    mean = np.sum([gram[-1] for gram in grams], axis=0)[: -1 - len(targets)] / len(at)
    readouts = _cross_validated(grams, len(targets))
    *held_out, final = (_response(drivers, expansion, weights, mean) for weights in readouts)
    values = np.empty((len(targets), len(fold)))
    for each, response in enumerate(held_out):
        values[:, fold == each] = response.at(driven, np.flatnonzero(fold == each))
    return final, ResponseRows(values, shift)


class _Blocks(NamedTuple):
    rows: Array
    block: Array


def _usable_rows(panel: Panel, targets: Array, season: int) -> _Blocks:
    size = max(season, 4, min(max(7 * season, 28), int(np.median(panel.lengths)) // _FOLDS))
    rows, counts = panel.history_rows, -(-panel.lengths // size)
    block = concatenated_ranges((np.cumsum(counts) - counts) * size, panel.lengths) // size
    usable = np.isfinite(targets.sum(axis=0) + panel.known.sum(axis=0))
    chosen = np.isin(block, at_most(np.arange(counts.sum()), max(_FOLDS * 4, _MOST_ROWS // size)))
    return _Blocks(rows[usable[rows] & chosen], block[usable[rows] & chosen])


def _fold_of(panel: Panel) -> Array:
    rows = np.arange(panel.values.shape[1])
    series = panel.series_of(rows)
    return np.minimum((rows - panel.starts[series]) * _FOLDS // panel.lengths[series], _FOLDS - 1)


def _within_blocks(y: Array, block: Array, scaled: bool) -> Array:
    _, heads, counts = np.unique(block, return_index=True, return_counts=True)

    def block_mean(values: Array) -> Array:
        return np.repeat(np.add.reduceat(values, heads) / counts[:, None], counts, axis=0)

    # A glitch would otherwise be put down to its weekday or its hour.
    low, high = np.quantile(y, [0.005, 0.995], axis=0, method="nearest")
    y = np.where(high > low, np.clip(y, 2 * low - high, 2 * high - low), y)
    y = y - block_mean(y)
    return y / np.maximum(np.sqrt(block_mean(y**2)), 1e-9 * y.std(axis=0) + 1e-150) if scaled else y


def _centred_gram(
    expansion: Expansion, driven: DriverRows, at: Array, block: Array, y: Array
) -> Array:
    """Of [features, y, 1], with the features measured from the mean of their block."""
    runner, split = RowEvaluator(RowPlan(expansion)), expansion.n_features
    width = split + driven.profiles(slice(1)).shape[1]
    _, block, counts = np.unique(block, return_inverse=True, return_counts=True)
    sums, buffer = np.zeros((len(counts), width)), np.empty((min(_CHUNK, len(at)), width))

    def expanded(part: slice) -> RowBlock:
        features, members = buffer[: part.stop - part.start], block[part] - block[part.start]
        runner.run(within_reach(driven.inputs[at[part]], expansion), features[:, :split])
        features[:, split:] = driven.profiles(at[part])
        membership = csr_array((np.ones(len(members)), (members, np.arange(len(members)))))
        sums[block[part.start] :][: members[-1] + 1] += membership @ features
        return RowBlock(features, y[part])

    gram = gram_matrix(map(expanded, slices(len(at), _CHUNK)), width + y.shape[1] + 1)
    gram[:width, :width] -= sums.T @ (sums / counts[:, None])
    return gram


def _cross_validated(grams: list[Array], n_targets: int) -> list[Array]:
    """The weights without each fold, then with all, at the penalty that suits each target."""
    total, n = reduce(np.add, grams), len(grams[0]) - n_targets - 1
    rests = [*(total - gram for gram in grams), total]

    def weights(gram: Array, alpha: float) -> Array:
        return solve_penalised(gram[:n, :n], gram[:n, n:-1], alpha * total[-1, -1])

    def error(alpha: float) -> Array:
        # Every other fold is enough to choose by.
        fits = ((grams[fold], weights(rests[fold], alpha)) for fold in range(1, _FOLDS, 2))
        return np.sum([w * (g[:n, :n] @ w - 2 * g[:n, n:-1]) for g, w in fits], axis=(0, 1))

    best = np.array(_ALPHAS)[np.argmin(for_each_matrix(n, error, _ALPHAS), axis=0)]

    def best_weights(gram: Array) -> Array:
        return np.sum([weights(gram, alpha) * (best == alpha) for alpha in np.unique(best)], axis=0)

    return for_each_matrix(n, best_weights, rests)


def _response(drivers: Drivers, expansion: Expansion, weights: Array, mean: Array) -> Response:
    """With a mean of zero, since blocks measured from their own means say nothing of the level."""
    nonlinear, linear = np.split(weights, [expansion.n_features])
    zero = np.zeros(weights.shape[1])
    return Response(
        drivers,
        RowPlan(expansion, readout=Readout(nonlinear, -mean @ weights)),
        RowPlan(Linear(len(linear)), readout=Readout(linear, zero)),
    )
