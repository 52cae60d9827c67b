"""Computes a Factor from the Gram matrix, by blocked QR, or by merging two factors."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

import numpy as np
from scipy.linalg import lapack, qr

from fastcast.backends import blas_threads, current_backend, get_num_threads
from fastcast.plans.factor import Factor
from fastcast.plans.rows import RowPlan
from fastcast.ridge.rows import RowBlock, Rows, reference_row
from fastcast.ridge.sums import count_rows, expanded, feature_sums, summed
from fastcast.support.checks import Array, require_finite
from fastcast.support.memory import require_memory

_OVERFLOW = "The squares of the features or of y overflow float64. Scale the data down."
# BLAS starts no threads for fewer values than this, and gains from them only with so many columns.
_FEWEST_THREADED_VALUES, _FEWEST_THREADED_COLUMNS = 2000, 1500
# A fit holds up to this many float64 matrices of the Gram matrix's size at once.
_COPIES = 5
# The rows searched at a time for the value of y that spoiled the sums.
_SEARCH_ROWS = 2**14
# LAPACK's blocked QR repays a wide panel only beyond so many columns.
_NARROW_PANEL, _WIDE_PANEL, _MOST_NARROW_COLUMNS = 8, 32, 200
# Squares of smaller entries can be summed without overflow.
_LARGEST_ENTRY = 1e150
# On a unit diagonal, a Cholesky root this small has lost most of its digits, so pivoting takes
# over. That stops where what is left of the diagonal is rounding error.
_LEAST_ROOT, _LEAST_DIAGONAL = 1e-6, 2e-15


def algebra_threads(columns: int, values: int = 0) -> AbstractContextManager[None]:
    """Limits BLAS to one thread for small matrices, where more would only spin and slow the kernels
    that follow. Tiny ones start no threads anyway. `values` defaults to a square matrix."""
    if (values or columns * columns) < _FEWEST_THREADED_VALUES:
        return nullcontext()
    return blas_threads(1 if columns < _FEWEST_THREADED_COLUMNS else get_num_threads())


def require_room(plan: RowPlan, rows: Rows) -> None:
    columns = plan.n_outputs + rows.n_targets
    require_memory(
        _COPIES * 8 * columns * min(columns, rows.count),
        f"Fitting {plan.n_outputs:,} features, with their Gram matrix or factor and its copies,",
        "Use a lower degree or fewer nodes.",
    )


def gram_matrix(blocks: Iterable[RowBlock], columns: int) -> Array:
    """Returns the weighted Gram matrix of [X, y, 1], which has `columns` columns."""
    return summed(current_backend().gram_sum(columns), blocks, np.zeros(columns - 1)).gram


class GramFactor(Factor):
    """Factors a Gram matrix when the triangle is first read. Many a fit is only ever used to
    predict, and with few rows the factoring would be most of its time."""

    _matrix: tuple[bool, Array]

    def __init__(
        self, gram: Array, mean: Array, weight: float, count: float, n_features: int
    ) -> None:
        sizes = {"weight": weight, "count": count, "n_features": n_features}
        vars(self).update(sizes, mean=mean, _matrix=(False, gram))

    @property
    def triangle(self) -> Array:
        is_factored, matrix = self._matrix
        if not is_factored:
            vars(self)["_matrix"] = True, (matrix := _cholesky_factor(matrix))
        return matrix

    def rotated(self) -> Factor:
        return Factor(self.triangle, self.mean, self.weight, self.count, self.n_features)


def gram_factor(plan: RowPlan, rows: Rows) -> tuple[Factor, Array]:
    """Returns the factor, and the centred Gram matrix that it was computed from."""
    sums, shift, count = feature_sums(plan, rows)
    if not np.isfinite(sums.diagonal()).all():
        for start, block in rows.blocks(_SEARCH_ROWS):
            require_finite(block.y, "y", start)
        raise ValueError(_OVERFLOW)
    total, offset = float(sums[-1, -1]), sums[-1, :-1] / sums[-1, -1]
    centred = np.outer(offset, -total * offset)
    centred += sums[:-1, :-1]
    return GramFactor(centred, shift + offset, total, count, plan.n_outputs), centred


def qr_factor(plan: RowPlan, rows: Rows, start: Factor | None = None) -> Factor:
    """Factors the rows by QR, which stays accurate when they are ill-conditioned. They are added to
    `start`, if that is given."""
    factor, n_features = start, plan.n_outputs
    with algebra_threads(n_features, rows.count * n_features):
        for first, block in expanded(plan, rows):
            require_finite(block.y, "y", first)
            Z, mean = _centred(block, "C" if rows.count < n_features else "F")
            total = float(len(Z) if block.weight is None else block.weight.sum())
            factor = _extended(factor, Z, mean, total, count_rows(len(Z), block.weight), n_features)
    assert factor is not None
    return factor


def merge_factors(first: Factor, second: Factor) -> Factor:
    Z = np.vstack([np.zeros_like(second.mean), second.triangle])
    with algebra_threads(first.n_features):
        return _extended(first, Z, second.mean, second.weight, second.count, first.n_features)


def stack_rows(triangle: Array, rows: Array, triangular_rows: int = 0) -> Array:
    """Updates a QR factor with more rows, of which the last `triangular_rows` are upper triangular.
    This may overwrite `rows`."""
    columns = triangle.shape[1]
    if len(triangle) == columns:
        square = np.array(triangle, order="F")
    else:
        rows = np.vstack([triangle, rows]) if len(triangle) else rows
        if len(rows) < columns:
            return rows
        square = np.zeros((columns, columns), order="F")
    panel = min(_WIDE_PANEL if columns > _MOST_NARROW_COLUMNS else _NARROW_PANEL, columns)
    return lapack.dtpqrt(triangular_rows, panel, square, rows, overwrite_a=1, overwrite_b=1)[0]


def unit_diagonal(gram: Array, gain: Array) -> Array:
    """Scales rows and columns by `gain`, and sets the diagonal to exactly 1 (Jacobi scaling)."""
    unit = gram * gain
    unit *= gain[:, None]
    np.fill_diagonal(unit, 1)
    return unit


def _centred(block: RowBlock, order: Literal["C", "F"]) -> tuple[Array, Array]:
    """Returns rows with the Gram matrix of the centred block, and the block's mean. Centring lowers
    the rank by one, so a Householder reflection can make the first row zero."""
    X, y, weight = block
    Z = np.empty((len(X), X.shape[1] + y.shape[1]), order=order)
    origin = np.append(reference_row(X, weight), reference_row(y, weight))
    np.subtract(X, origin[: X.shape[1]], out=Z[:, : X.shape[1]])
    np.subtract(y, origin[X.shape[1] :], out=Z[:, X.shape[1] :])
    shares = np.full(len(Z), 1 / len(Z)) if weight is None else weight / weight.sum()
    offset, root = shares @ Z, np.sqrt(shares[0])
    Z -= offset + (Z[0] - offset) * (root / (1 + root))
    Z[0] = 0
    if weight is not None:
        Z *= np.sqrt(weight)[:, None]
    return Z, origin + offset


def _extended(
    factor: Factor | None, Z: Array, mean: Array, weight: float, count: float, n_features: int
) -> Factor:
    """Adds rows to a factor. Z is a spare row of zeros, then the new rows, centred."""
    if factor is None:
        # A short block is stored unfactored, without the zero row that would make it singular.
        is_short = 1 < len(Z) <= len(mean)
        triangle = Z[1:] if is_short else stack_rows(Z[:0], Z)
    else:
        mean, Z[0] = factor.pooled_with(mean, weight)
        triangle = stack_rows(factor.triangle, Z)
        weight, count = factor.weight + weight, factor.count + count
    if not max(triangle.max(), -triangle.min()) < _LARGEST_ENTRY:
        raise ValueError(_OVERFLOW)
    return Factor(triangle, mean, weight, count, n_features)


def _cholesky_factor(gram: Array) -> Array:
    """Returns an upper triangular R with R.T @ R = gram, even if gram is singular."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    unit = unit_diagonal(gram, 1 / np.where(norms > 0, norms, np.inf))
    with algebra_threads(len(gram)):
        root, failed = lapack.dpotrf(unit.T, lower=True)
        root = root.T
        if failed or root.diagonal().min() < _LEAST_ROOT:
            pivoted, order, rank, _ = lapack.dpstrf(unit, tol=_LEAST_DIAGONAL)
            rows, root = np.triu(pivoted[:rank])[:, np.argsort(order)], np.zeros_like(unit)
            root[:rank] = qr(rows, mode="r", check_finite=False)[0]
    root *= norms
    return root
