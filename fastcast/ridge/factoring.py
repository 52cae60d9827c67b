"""Three ways to a Factor: through the Gram matrix, by blocked QR, and by merging two."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

import numpy as np
from scipy.linalg import lapack, qr

from fastcast.backends import Runner, blas_threads, current_backend, get_num_threads
from fastcast.checks import Array, as_numbers, require_finite, require_memory
from fastcast.factor import Factor
from fastcast.plans import RowPlan
from fastcast.ridge.rows import Block, Rows, typical_row

_BLOCK_VALUES = 2**20
_OVERFLOW = "The squares of the features or of y overflow float64. Scale the data down."


def algebra_threads(columns: int) -> AbstractContextManager[None]:
    """Small factorisations gain nothing from BLAS threads, whose idle spinning would then slow
    the kernels that follow."""
    return blas_threads(1 if columns < 768 else get_num_threads())


def require_room(plan: RowPlan, rows: Rows) -> None:
    columns = plan.n_outputs + rows.n_targets
    require_memory(
        5 * 8 * columns * min(columns, rows.count),
        f"Fitting {plan.n_outputs:,} features, with their Gram matrix or factor and its copies,",
        "Use a lower degree or fewer nodes.",
    )


def gram_factor(plan: RowPlan, rows: Rows) -> Factor:
    """Several times faster than QR, but exact only to the square root of float64's precision."""
    backend = current_backend()
    gram = backend.gram_sum(plan.n_outputs + rows.n_targets + 1)
    shift, count = None, 0.0
    for features, y, weight in _expanded(plan, rows, getattr(backend, "to_device", None)):
        if shift is None:
            shift = np.append(_mean(as_numbers(features, "X"), weight), _mean(y, weight))
        with np.errstate(over="ignore", invalid="ignore"):
            root_weight = None if weight is None else np.sqrt(weight)
            gram.add(features, y, shift, root_weight, get_num_threads())
        count += _count(len(y), weight)
    sums = gram.total()
    if not np.isfinite(sums).all():
        raise ValueError(_OVERFLOW)
    total, offset = float(sums[-1, -1]), sums[-1, :-1] / sums[-1, -1]
    with algebra_threads(len(offset)):
        triangle = _square_root(sums[:-1, :-1] - np.outer(offset, total * offset))
    return Factor(triangle, shift + offset, total, count, plan.n_outputs)


def qr_factor(plan: RowPlan, rows: Rows, start: Factor | None = None) -> Factor:
    """Accurate whatever the conditioning. Continues from `start`, if there is one."""
    factor, n_features = start, plan.n_outputs
    with algebra_threads(n_features):
        for features, y, weight in _expanded(plan, rows):
            mean = np.append(_mean(features, weight), _mean(y, weight))
            Z = np.zeros((len(y) + 1, len(mean)), order="F")
            np.subtract(features, mean[:n_features], out=Z[:-1, :n_features])
            np.subtract(y, mean[n_features:], out=Z[:-1, n_features:])
            if weight is not None:
                Z[:-1] *= np.sqrt(weight)[:, None]
            total = float(len(y) if weight is None else weight.sum())
            factor = _extended(factor, Z, mean, total, _count(len(y), weight), n_features)
    assert factor is not None
    return factor


def merge_factors(first: Factor, second: Factor) -> Factor:
    Z = np.vstack([second.triangle, np.zeros_like(second.mean)])
    with algebra_threads(first.n_features):
        return _extended(first, Z, second.mean, second.weight, second.count, first.n_features)


def stack_rows(triangle: Array, rows: Array, triangular_rows: int = 0) -> Array:
    """The triangle of [triangle; rows], whose last `triangular_rows` are upper triangular too.
    May overwrite `rows`."""
    columns = triangle.shape[1]
    if len(triangle) + len(rows) < columns:
        return qr(np.vstack([triangle, rows]), mode="r", check_finite=False)[0]
    square = np.zeros((columns, columns), order="F")
    square[: len(triangle)] = triangle
    panel = min(32 if columns > 200 else 8, columns)
    return lapack.dtpqrt(triangular_rows, panel, square, rows, overwrite_a=1, overwrite_b=1)[0]


def _extended(
    factor: Factor | None, Z: Array, mean: Array, weight: float, count: float, n_features: int
) -> Factor:
    """Z holds the new rows less their own mean, and a spare last row."""
    triangle = np.empty((0, len(mean)))
    if factor is not None:
        mean, Z[-1] = factor.pooled_with(mean, weight)
        triangle, weight, count = factor.triangle, factor.weight + weight, factor.count + count
    triangle = stack_rows(triangle, Z)
    if not np.abs(triangle).max() < 1e150:
        raise ValueError(_OVERFLOW)
    return Factor(triangle, mean, weight, count, n_features)


def _expanded(
    plan: RowPlan, rows: Rows, to_gpu: Callable[[Array], Array] | None = None
) -> Iterator[Block]:
    runner, values = Runner(plan), _BLOCK_VALUES * (16 if to_gpu else 1)
    size = min(rows.count, int(np.clip(values // plan.n_outputs, 256, values // 32)))
    features = np.empty((0 if to_gpu else size, plan.n_outputs))
    for start, (X, y, weight) in rows.blocks(size):
        require_finite(y, "y", start)
        X, out = (to_gpu(X), None) if to_gpu else (X, features[: len(X)])
        yield Block(runner.run(X, out, start), y, weight)


def _mean(values: Array, weight: Array | None) -> Array:
    origin = typical_row(values, weight)
    return origin + np.average(values - origin, axis=0, weights=weight)


def _count(rows: int, weight: Array | None) -> float:
    """A whole-number weight stands for so many repeats of its row; any other, for one row."""
    return float(rows if weight is None else np.where(weight % 1 == 0, weight, 1).sum())


def _square_root(gram: Array) -> Array:
    """An upper triangle R with R.T @ R = gram, which may be singular."""
    norms = np.sqrt(np.maximum(np.diag(gram), 0))
    varying = np.flatnonzero(norms)
    triangle = np.zeros_like(gram)
    if len(varying):
        unit = gram[varying][:, varying] / np.outer(norms[varying], norms[varying])
        root, failed = lapack.dpotrf(unit)
        if failed or np.diag(root).min() < 1e-6:
            root, order, rank, _ = lapack.dpstrf(unit, tol=2e-15)
            root = qr(np.triu(root)[:rank, np.argsort(order)], mode="r", check_finite=False)[0]
        triangle[np.ix_(varying[: len(root)], varying)] = root * norms[varying]
    return triangle
