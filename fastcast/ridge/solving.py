"""Solves for the ridge weights from a Factor, for one alpha or a regularisation path."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular, svd

from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout
from fastcast.ridge.factoring import algebra_threads, stack_rows
from fastcast.support.checks import Array, real_number

Alpha = float | str | Sequence[float]
EPSILON = float(np.finfo(np.float64).eps)
# Above this ratio of column norms, a plain SVD would lose the small columns.
_GRADED = 1e5
# A singular value or a pivot below these shares of the largest, times the root of the column count,
# is rounding error. Pivots reveal the rank less sharply, and so get the wider margin.
_LEAST_SINGULAR_VALUE, _LEAST_PIVOT = 10 * EPSILON, 100 * EPSILON
# The grid of penalties runs from where the weakest direction shrinks only by rounding error, to
# where the strongest keeps a thousandth of its weight.
_DECADES_BELOW, _DECADES_ABOVE = 14, 3
# A plain SVD resolves squared singular values over about 30 decades. The Jacobi SVD has no such
# limit, so its grid is cut only to bound the work.
_MOST_DECADES, _MOST_GRADED_DECADES = 33, 120


def alpha_candidates(alpha: Any) -> Array | None:
    """The checked candidates, or None for "auto"."""
    if isinstance(alpha, str):
        if alpha != "auto":
            raise ValueError(f"alpha must be a number, a list of numbers or 'auto', not {alpha!r}.")
        return None
    candidates = [real_number(value, "alpha", least=0) for value in np.ravel(alpha).tolist()]
    if not candidates:
        raise ValueError("alpha is an empty list. Give at least one candidate, or 'auto'.")
    return np.array(candidates)


class Spectrum(NamedTuple):
    """The features' singular values above rounding error, the targets' coordinates along the left
    singular vectors, and the residual sum of squares outside their span."""

    values: Array
    projected: Array
    unexplained: float


class RidgeProblem:
    """Minimises |features @ weights + intercept - targets|² + alpha |weights|²."""

    def __init__(self, factor: Factor, fit_intercept: bool = True) -> None:
        self.factor, self.fit_intercept = factor, fit_intercept
        self._n = factor.n_features

    @cached_property
    def _rows(self) -> Array:
        rows = self.factor.triangle
        if not self.fit_intercept:
            rows = stack_rows(rows, self.factor.mean_row()[None])
        if self._n <= len(rows) < rows.shape[1]:
            rows = qr(rows, mode="r", check_finite=False)[0]
        return rows

    @property
    def features(self) -> Array:
        return self._rows[: self._n, : self._n]

    @property
    def targets(self) -> Array:
        return self._rows[: self._n, self._n :]

    @property
    def leftover(self) -> float:
        return float(np.square(self._rows[self._n :, self._n :]).sum())

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->j", self.features, self.features))

    @cached_property
    def grading(self) -> float:
        """The ratio of the largest column norm to the smallest nonzero one."""
        return self.norms.max() / self.norms.min(where=self.norms > 0, initial=np.inf)

    def solve(self, alpha: float) -> Readout:
        if len(self._rows) < self._n:
            return self.readout(alpha)
        weights = self._by_qr(alpha, self.norms > 0)
        if weights is None and self.grading > _GRADED:
            used = np.zeros(len(self.norms), bool)
            used[_independent_columns(self.features, self.norms)[2]] = True
            weights = self._by_qr(alpha, used)
        return self.readout(alpha) if weights is None else self.with_intercept(weights)

    def readout(self, alpha: float) -> Readout:
        """Solves through the cached SVD. Alpha 0 gives the minimum-norm least-squares solution."""
        (values, projected, _), directions = self._svd
        with algebra_threads(len(directions)):
            weights = directions @ (projected * (values / (values**2 + alpha))[:, None])
        return self.with_intercept(weights)

    def alpha_grid(self, per_decade: int = 4) -> Array:
        """A log-spaced grid, from penalties that shrink nothing to ones that shrink everything."""
        values = self.spectrum.values
        if not len(values):
            return np.ones(1)
        high = 2 * np.log10(values.max()) + _DECADES_ABOVE
        span = _MOST_GRADED_DECADES if self.grading > _GRADED else _MOST_DECADES
        low = max(2 * np.log10(values.min()) - _DECADES_BELOW, high - span)
        return 10.0 ** (np.arange(round(low * per_decade), high * per_decade) / per_decade)

    def best_alpha(self, candidates: Array | None) -> float:
        """The candidate with the least generalised cross-validation error, over all targets."""
        if candidates is not None and len(candidates) == 1:
            return float(candidates[0])
        alphas = self.alpha_grid() if candidates is None else candidates
        values, projected, unexplained = self.spectrum
        shrinkage = alphas[:, None] / (values**2 + alphas[:, None])
        residual = unexplained + shrinkage**2 @ np.square(projected).sum(axis=1)
        freedom = self.factor.count - self.fit_intercept - len(values) + shrinkage.sum(axis=1)
        error = np.divide(residual, freedom**2, out=np.full(len(alphas), np.inf), where=freedom > 0)
        return float(alphas[np.argmin(error)])

    @cached_property
    def spectrum(self) -> Spectrum:
        return self._svd[0]

    def with_intercept(self, weights: Array) -> Readout:
        n, mean = self.factor.n_features, self.factor.mean
        weights[self.norms == 0] = 0
        intercept = mean[n:] - mean[:n] @ weights if self.fit_intercept else np.zeros_like(mean[n:])
        return Readout(np.ascontiguousarray(weights), intercept)

    def _by_qr(self, alpha: float, used: Array) -> Array | None:
        """Solves by QR, whose accuracy, unlike the SVD's, does not depend on the scale of the
        columns. Returns None if the `used` columns are linearly dependent."""
        n, columns = len(used), len(self.factor.mean)
        triangle, rows = np.zeros((columns, columns), order="F"), np.zeros((n, columns), order="F")
        triangle[:n, :n], triangle[:n, n:] = self.features * used, self.targets
        # A zero column gets a zero weight under any penalty, so its pivot can safely be 1.
        penalty = np.where(used, np.sqrt(alpha), 1.0)
        np.fill_diagonal(rows, penalty)
        with algebra_threads(n):
            R, right = np.hsplit(stack_rows(triangle, rows, triangular_rows=n)[:n], [n])
            least_eigenvalue = lapack.dpocon(R / np.hypot(self.norms * used, penalty), 1.0)[0]
            if least_eigenvalue < _LEAST_PIVOT**2:
                return None
            return solve_triangular(R, right, check_finite=False)

    @cached_property
    def _svd(self) -> tuple[Spectrum, Array]:
        """Returns the spectrum and the right singular vectors."""
        R, targets = self.features, self.targets
        with algebra_threads(min(R.shape), R.size):
            if self.grading > _GRADED:
                values, directions, left = _graded_svd(R, self.norms)
                projected = left @ targets
                residuals = targets - left.T @ projected
            else:
                right, values, left = svd(R.T, full_matrices=False, check_finite=False)
                kept = values > _LEAST_SINGULAR_VALUE * np.sqrt(len(self.norms)) * values.max()
                values, directions, projected = values[kept], right[:, kept], left[kept] @ targets
                residuals = left[~kept] @ targets
        return Spectrum(values, projected, self.leftover + np.square(residuals).sum()), directions


def _independent_columns(R: Array, norms: Array) -> tuple[Array, Array, Array]:
    """Pivoted QR: returns (Q, T, used) with R[:, used] = Q @ T * norms[used]. Dependent columns are
    dropped, because the rounding error of a huge one can outweigh a small column. With fewer rows
    than columns all are kept, since the penalty spreads the weight over them."""
    Q, unit, order = qr(R / np.where(norms > 0, norms, 1), mode="economic", pivoting=True)
    rank = int((np.abs(np.diag(unit)) > _LEAST_PIVOT * np.sqrt(len(norms))).sum())
    used = order[: rank if len(R) == len(norms) else len(order)]
    return Q[:, :rank], unit[:rank, : len(used)], used


def _graded_svd(R: Array, norms: Array) -> tuple[Array, Array, Array]:
    """Returns (values, right, left.T) by the Jacobi SVD, which stays accurate for columns of very
    different scales."""
    Q, unit, used = _independent_columns(R, norms)
    graded = (unit * norms[used]).T
    values, outer, inner, scale, _, _ = lapack.dgejsv(graded, joba=2, jobr=0, jobp=1)
    right = np.zeros((len(norms), len(unit)))
    right[used] = outer
    return values * scale[0] / scale[1], right, (Q @ inner).T
