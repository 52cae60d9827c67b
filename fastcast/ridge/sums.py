"""Sums the products of a plan's features and the targets, in one pass over the rows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastcast.backends import RowEvaluator, current_backend, get_num_threads
from fastcast.backends.protocol import GramSum
from fastcast.plans.rows import Polynomial, RowPlan
from fastcast.ridge.rows import RowBlock, Rows, reference_row
from fastcast.support.checks import Array, as_numbers

_BLOCK_VALUES = 2**20
_SAMPLE_ROWS = 200
# Monomials are summed unshifted, and centring them later multiplies their rounding error by their
# mean square over their variance. That is 1.5 to 3 for most squares of standardised inputs.
_MOST_CANCELLATION = 8
# Below this many products, the sample costs more than the distinct entries save.
_FEWEST_PRODUCTS = 1e7


class Sums(NamedTuple):
    """The weighted Gram matrix of [[features, y] - shift, 1], and the count of its rows."""

    gram: Array
    shift: Array
    n_rows: float


def feature_sums(plan: RowPlan, rows: Rows) -> Sums:
    """Sums that overflow, or that meet a NaN in y, are returned as they are."""
    backend = current_backend()
    to_gpu = backend.uploader(plan, rows.count) if hasattr(backend, "uploader") else None
    with np.errstate(over="ignore", invalid="ignore"):
        if not to_gpu and (sums := _monomial_sums(plan, rows)):
            return sums
        blocks = (block for _, block in expanded(plan, rows, to_gpu))
        features, y, weight = first = next(blocks)
        shift = np.append(_approximate_mean(features, weight), _approximate_mean(y, weight))
        return summed(backend.gram_sum(len(shift) + 1), chain([first], blocks), shift)


def summed(gram: GramSum, blocks: Iterable[RowBlock], shift: Array) -> Sums:
    n_rows = 0.0
    for X, y, weight in blocks:
        gram.add(X, y, shift, None if weight is None else np.sqrt(weight), get_num_threads())
        n_rows += count_rows(len(y), weight)
    return Sums(gram.total(), shift, n_rows)


def expanded(
    plan: RowPlan, rows: Rows, to_gpu: Callable[[Array], Array] | None = None
) -> Iterator[tuple[int, RowBlock]]:
    """Yields (first row, block of features). Each block overwrites the one before."""
    evaluator, values = RowEvaluator(plan), _BLOCK_VALUES * (16 if to_gpu else 1)
    size = _block_rows(plan.n_outputs, values)
    # With fewer rows than features the factor holds them all, so blocks would save nothing.
    size = rows.count if rows.count < plan.n_outputs else min(size, rows.count)
    features = np.empty((0 if to_gpu else size, plan.n_outputs))
    for start, (X, y, weight) in rows.blocks(size):
        X, out = (to_gpu(X), None) if to_gpu else (X, features[: len(X)])
        yield start, RowBlock(evaluator.run(X, out, start), y, weight)


def count_rows(rows: int, weight: Array | None) -> float:
    """A whole-number weight counts as that many rows, and any other weight as one."""
    return float(rows if weight is None else np.where(weight % 1 == 0, weight, 1).sum())


def _block_rows(columns: int, values: int = _BLOCK_VALUES) -> int:
    return min(max(values // columns, 256), values // 32)


def _monomial_sums(plan: RowPlan, rows: Rows) -> Sums | None:
    """Sums only the distinct entries of a polynomial's Gram matrix: at degree 2, about two fifths.
    Returns None where that does not apply, or would be less accurate than shifted features."""
    polynomial = plan.expansion
    if not isinstance(polynomial, Polynomial) or polynomial.interaction_only:
        return None
    if polynomial.degree < 2 or rows.count * plan.n_outputs**2 < _FEWEST_PRODUCTS:
        return None
    if (kernel := current_backend().monomial_sum(plan, rows.n_targets)) is None:
        return None
    bias, size = int(polynomial.include_bias), _block_rows(plan.n_inputs + rows.n_targets)
    blocks = (block for _, block in rows.blocks(size))
    X, y, weight = first = next(blocks)
    if not _sample_centres_well(plan, X, bias):
        return None
    gram, y_shift, n_rows = summed(kernel, chain([first], blocks), _approximate_mean(y, weight))
    moments = (each[: plan.n_outputs - bias] / gram[-1, -1] for each in (gram[-1], gram.diagonal()))
    if not _centres_well(*moments):
        return None
    shift = np.concatenate([np.ones(bias), np.zeros(plan.n_outputs - bias), y_shift])
    return Sums(np.pad(gram, (bias, 0)), shift, n_rows)


def _sample_centres_well(plan: RowPlan, X: Array, bias: int) -> bool:
    """Spares most data that are far from zero a wasted pass."""
    sample = _sample(X)
    features = np.empty((len(sample), plan.n_outputs))
    current_backend().row_kernel(plan, sample.dtype)(sample, features, 1)
    squares = np.einsum("ij,ij->j", features, features)
    return _centres_well(features.mean(axis=0)[bias:], squares[bias:] / len(sample))


def _centres_well(mean: Array, mean_square: Array) -> bool:
    """False for NaN or infinity too, which the sum of shifted features then explains."""
    return bool((_MOST_CANCELLATION * (mean_square - mean**2) - mean_square >= 0).all())


def _sample(values: Array) -> Array:
    return values[:: 1 + len(values) // _SAMPLE_ROWS]


def _approximate_mean(values: Array, weight: Array | None) -> Array:
    """Estimates the mean, as a shift against cancellation. It is exact for a constant column."""
    values = as_numbers(_sample(values) if weight is None else values, "X")
    origin = reference_row(values, weight)
    if weight is None:
        return origin + (values - origin).sum(axis=0) / len(values)
    return origin + np.average(values - origin, axis=0, weights=weight)
