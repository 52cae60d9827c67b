"""Fitting a FeatureRidge to Dask data."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.batch import cluster
from fastcast.features.base import expansion_of
from fastcast.plans.factor import Factor
from fastcast.plans.rows import RowPlan
from fastcast.ridge import FeatureRidge
from fastcast.ridge.estimator import training_rows
from fastcast.ridge.factoring import merge_factors, qr_factor, require_room
from fastcast.ridge.rows import InputSpread, Rows
from fastcast.ridge.solving import alpha_candidates
from fastcast.support.checks import as_numbers, import_extra

# Dask's tasks that deliver rows in the order in which they happen to arrive.
_UNORDERED_TASKS = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")
_OUT_OF_STEP = (
    "X and y come from separate shuffles, merges or sorts, so their rows may be in different "
    "orders. Pass columns of one data frame, or slices of one array."
)


def fit_ridge(model: FeatureRidge, X: Any, y: Any) -> FeatureRidge:
    """Fits `model` in place to Dask arrays or data frames, as `model.fit` would on one machine.

    It runs on the current Dask client or scheduler: one pass for the scaling, and one in which each
    partition is factored and the factors are merged in a tree.

    Example:
        >>> import dask.array as da
        >>> import fastcast as fc
        >>> from fastcast.batch import fit_ridge
        >>> X = da.random.default_rng(0).normal(size=(1000, 2), chunks=(250, 2))
        >>> model = fit_ridge(fc.FeatureRidge(), X, X[:, 0] + X[:, 1])
        >>> model.predict([[2.0, 3.0]]).round(2).tolist()
        [5.0]
    """
    dask = import_extra("dask", "dask", "Fitting on Dask data")
    if not (dask.is_dask_collection(X) and dask.is_dask_collection(y) and X.ndim == 2):
        raise TypeError("X must be a 2-D Dask array or data frame, and y a Dask collection too.")
    alpha_candidates(model.alpha)
    if hasattr(X, "chunks") and hasattr(y, "chunks") and not np.isnan(X.shape[0]):
        y = y.rechunk({0: X.chunks[0]})
    xs, ys = _partitions(X), _partitions(y)
    if _shuffles(xs) != _shuffles(ys):
        raise ValueError(_OUT_OF_STEP)
    if len(xs) != len(ys):
        raise ValueError(f"X has {len(xs)} partitions and y {len(ys)}. Partition them alike.")
    client = _current_client()
    run = cluster.TaskRunner.like_caller(client).run

    def in_a_tree(leaf: Callable[..., Any], merge: Callable[..., Any], given: Any) -> Any:
        task = dask.delayed(run)
        level = [task(_on_rows, leaf, given, *pair) for pair in zip(xs, ys, strict=True)]
        while len(level) > 1:
            level = [task(_merged, merge, *level[i : i + 2]) for i in range(0, len(level), 2)]
        with cluster.reporting_losses() if client else nullcontext():
            result = level[0].compute()
        if result is None:
            raise ValueError("X has no rows.")
        return result

    n_inputs = len(X.columns) if hasattr(X, "columns") else X.shape[1]
    features = RowPlan(expansion_of(model.features, n_inputs))
    if model.standardize:
        spread = in_a_tree(InputSpread.of, InputSpread.merged, n_inputs)
        features = replace(features, scaling=spread.scaling())
    factor = in_a_tree(_factor, merge_factors, dask.delayed(features, traverse=False))
    return model.fit_factor(features, factor, X._meta if hasattr(X, "columns") else X, y._meta)


def _partitions(data: Any) -> Any:
    """Returns the delayed partitions, rechunked so that each holds whole rows.

    Unoptimised, X and y share the tasks that make their rows. Dask would otherwise give each its
    own read or shuffle of only its columns, with other partitions or another order of rows.
    """
    is_matrix = hasattr(data, "chunks") and data.ndim == 2
    whole_rows = data.rechunk({1: -1}) if is_matrix else data
    return np.ravel(whole_rows.to_delayed(optimize_graph=False))


def _shuffles(partitions: Any) -> set[str]:
    """The names of the tasks behind these partitions that leave rows in no fixed order."""
    names = {key[0] if isinstance(key, tuple) else key for key in partitions[0].dask}
    return {name for name in map(str, names) if _UNORDERED_TASKS.search(name)}


def _current_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


def _on_rows(leaf: Callable[..., Any], given: Any, X: Any, y: Any) -> Any:
    # Frames that were persisted apart have no shuffle in their graphs, but their labels may tell.
    labels = [each.index for each in (X, y) if hasattr(each, "index")]
    if len(labels) == 2 and _is_reordered(*labels):
        raise ValueError(_OUT_OF_STEP)
    return leaf(training_rows(as_numbers(X, "X"), y, None)[0], given) if len(X) else None


def _is_reordered(first: Any, second: Any) -> bool:
    return not first.equals(second) and first.sort_values().equals(second.sort_values())


def _factor(rows: Rows, features: RowPlan) -> Factor:
    require_room(features, rows)
    return qr_factor(features, rows)


def _merged(merge: Callable[..., Any], first: Any, second: Any = None) -> Any:
    return second if first is None else first if second is None else merge(first, second)
