"""Fitting the first stage, out of fold."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fastcast.backends import on_threads
from fastcast.features import FeatureMap
from fastcast.forecast.members.ridge.expansion import fitted_expansion
from fastcast.forecast.members.ridge.regressors import Regressors
from fastcast.forecast.members.ridge.response import Response, ResponseRows, layers_of
from fastcast.forecast.members.ridge.response_samples import FOLDS, ResponseSamples
from fastcast.forecast.task import Task
from fastcast.plans.rows import Expansion, Linear
from fastcast.ridge.cholesky import solve_penalised
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

ALPHAS = (1e-4, 1e-3, 1e-2, 0.1, 1)
# The calendar alone needs fewer nodes than it does together with covariates.
MOST_NODES, CALENDAR_NODES = 800, 300
# With more rows than this, every other fold is enough to choose the penalty by.
_FEW_ROWS = 4000
# Smaller matrices are solved faster than threads can hand them over.
_THREADED_SIZE = 300


def fit_response(
    panel: Panel, targets: Array, task: Task, features: FeatureMap | None
) -> tuple[Response, ResponseRows] | None:
    """The response to each row of `targets`; and its values on the panel, each from a fit that
    left that part of the history out, so that the second stage learns how far to trust it. None
    if there are too few rows."""
    samples = ResponseSamples(Regressors.learn(panel, task.calendar), panel, targets, task)
    if not samples.are_enough:
        return None
    inputs, profiles = samples.inputs(at_most(samples.at, 1000))
    expansion: Expansion = Linear(inputs.shape[1])
    if features is not None:
        nodes = min(MOST_NODES if panel.n_known else CALENDAR_NODES, max(32, len(samples.at) // 8))
        expansion = fitted_expansion(features, inputs, nodes)
    width = expansion.n_features + profiles.shape[1]
    grams = _for_each_matrix(width, partial(samples.gram, expansion), range(FOLDS))
    total = reduce(np.add, grams)
    alphas, readouts = _cross_validated(grams, total, width)
    *held_out, final = (samples.response(expansion, weights, total) for weights in readouts)
    layers = layers_of(samples.timeline)
    covariates = [samples.covariates, *map(samples.regressors.covariates, layers)]
    values = np.empty((len(covariates), len(targets), len(samples.fold)))
    for fold, response in enumerate(held_out):
        rows = np.flatnonzero(samples.fold == fold)
        for own, each in zip(values, covariates, strict=True):
            own[:, rows] = response.at(samples.timeline, each, rows)
    final = replace(final, alphas=tuple(alphas.tolist()), rows=panel.n_rows)
    older = np.ascontiguousarray(values[1:].swapaxes(0, 1)) if layers else None
    return final, ResponseRows(values[0], samples.shift, older)


def _cross_validated(grams: list[Array], total: Array, n: int) -> tuple[Array, list[Array]]:
    """The penalty that suits each target; and its weights without each fold, then with all."""
    rests, count = [*(total - gram for gram in grams), total], total[-1, -1]
    judged = range(FOLDS) if count <= _FEW_ROWS else range(1, FOLDS, 2)

    def weights(gram: Array, alpha: float) -> Array:
        return solve_penalised(gram[:n, :n], gram[:n, n:-1], alpha * count)

    def error(alpha: float) -> Array:
        fits = ((grams[fold], weights(rests[fold], alpha)) for fold in judged)
        return np.sum([w * (g[:n, :n] @ w - 2 * g[:n, n:-1]) for g, w in fits], axis=(0, 1))

    best = np.array(ALPHAS)[np.argmin(_for_each_matrix(n, error, ALPHAS), axis=0)]

    def best_weights(gram: Array) -> Array:
        return np.sum([weights(gram, alpha) * (best == alpha) for alpha in np.unique(best)], axis=0)

    return best, _for_each_matrix(n, best_weights, rests)


def _for_each_matrix(size: int, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """On threads, unless matrices of this size leave Python as the bottleneck."""
    return on_threads(work, items) if size > _THREADED_SIZE else [work(item) for item in items]
