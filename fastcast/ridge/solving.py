"""From a Factor to weights, for one alpha or a whole path of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, eigh, lapack, qr, solve_triangular, svd

from fastcast.checks import Array, real_number
from fastcast.factor import Factor
from fastcast.plans import Readout
from fastcast.ridge.factoring import algebra_threads, stack_rows

Alpha = float | str | Sequence[float]
_EPS = float(np.finfo(np.float64).eps)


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


class RidgeProblem:
    """Minimises |features @ weights + intercept - targets|² + alpha |weights|².

    Args:
        squared: The factor came through a Gram matrix, so the path may too, which is faster.
    """

    def __init__(self, factor: Factor, fit_intercept: bool = True, squared: bool = False) -> None:
        self.factor, self.fit_intercept = factor, fit_intercept
        triangle, n = factor.triangle, factor.n_features
        if not fit_intercept:
            triangle = stack_rows(triangle, factor.mean_row()[None])
        self._triangle = triangle
        self._norms = np.sqrt(np.einsum("ij,ij->j", triangle[:, :n], triangle[:, :n]))
        # An eigensolver would lose the small columns among the large ones.
        smallest = self._norms.min(where=self._norms > 0, initial=np.inf)
        self.squared = squared and self._norms.max() < 1e3 * smallest
        self._is_graded = self._norms.max() > 1e5 * smallest

    def solve(self, alpha: float) -> tuple[Readout, float]:
        """The readout, and an estimate of the least eigenvalue of the regularised Gram matrix with
        its diagonal scaled to 1, which says how much an error in the factor matters."""
        n = self.factor.n_features
        if len(self._triangle) < n:
            return self.readout(alpha), 0.0
        weights, stability = self._by_qr(alpha, self._norms > 0)
        if weights is None and self._is_graded:
            used = np.zeros(n, bool)
            used[_independent_columns(self._triangle[:n, :n], self._norms)[2]] = True
            weights = self._by_qr(alpha, used)[0]
        return self.readout(alpha) if weights is None else self._with_intercept(weights), stability

    def _by_qr(self, alpha: float, used: Array) -> tuple[Array | None, float]:
        """Unlike the SVD, QR is as accurate on badly scaled columns as on well scaled ones. The
        weights are None if the `used` columns are dependent."""
        n, triangle = len(used), self._triangle.copy(order="F")
        triangle[:, :n] *= used
        # A column of zeros gets a weight of 0 under any penalty, so 1 spares it a pivot of 0.
        penalty, rows = (
            np.where(used, np.sqrt(alpha), 1.0),
            np.zeros((n, triangle.shape[1]), order="F"),
        )
        np.fill_diagonal(rows, penalty)
        with algebra_threads(n):
            triangle = stack_rows(triangle, rows, triangular_rows=n)
            R = triangle[:n, :n]
            stability = float(lapack.dpocon(R / np.hypot(self._norms * used, penalty), 1.0)[0])
            if stability < (100 * _EPS) ** 2:
                return None, stability
            return solve_triangular(R, triangle[:n, n:], check_finite=False), stability

    def readout(self, alpha: float) -> Readout:
        """A point on the path. Alpha 0 gives the least-squares solution of least norm."""
        values, directions, projected, _ = self._spectrum
        with algebra_threads(len(directions)):
            weights = directions @ (projected * (values / (values**2 + alpha))[:, None])
        return self._with_intercept(weights)

    def alpha_grid(self, per_decade: int = 4) -> Array:
        """From too small to shrink any direction to large enough to flatten them all."""
        values = self._spectrum[0]
        if not len(values):
            return np.ones(1)
        low, high = 2 * np.log10(values.min()) - 14, 2 * np.log10(values.max()) + 3
        low = max(low, high - 120 if self._is_graded else high - 33)
        return 10.0 ** (np.arange(round(low * per_decade), high * per_decade) / per_decade)

    def best_alpha(self, candidates: Array | None) -> float:
        """The candidate with the least generalised cross-validation error, over all targets."""
        if candidates is not None and len(candidates) == 1:
            return float(candidates[0])
        alphas = self.alpha_grid() if candidates is None else candidates
        values, _, projected, unexplained = self._spectrum
        shrinkage = alphas[:, None] / (values**2 + alphas[:, None])
        residual = unexplained + shrinkage**2 @ np.square(projected).sum(axis=1)
        freedom = self.factor.count - self.fit_intercept - len(values) + shrinkage.sum(axis=1)
        error = np.divide(residual, freedom**2, out=np.full(len(alphas), np.inf), where=freedom > 0)
        return float(alphas[np.argmin(error)])

    @cached_property
    def _spectrum(self) -> tuple[Array, Array, Array, float]:
        """The singular values above rounding, their directions among the features, the targets'
        coordinates along them, and the targets' squares that they leave over."""
        n = self.factor.n_features
        R, targets = self._triangle[:n, :n], self._triangle[:n, n:]
        with algebra_threads(min(R.shape)):
            if self.squared:
                squares, right = eigh(blas.dsyrk(1.0, R.T), lower=False, driver="evd")
                kept = squares > 10 * _EPS * squares.max()
                values, directions = np.sqrt(squares[kept]), right[:, kept]
                projected = directions.T @ (R.T @ targets) / values[:, None]
                missed = targets - R @ (directions @ (projected / values[:, None]))
            elif self._is_graded:
                values, directions, left = _graded_svd(R, self._norms)
                projected = left @ targets
                missed = targets - left.T @ projected
            else:
                right, values, left = svd(R.T, full_matrices=False, check_finite=False)
                kept = values > 10 * _EPS * np.sqrt(n) * values.max()
                values, directions, projected = values[kept], right[:, kept], left[kept] @ targets
                missed = left[~kept] @ targets
        unexplained = np.square(missed).sum() + np.square(self._triangle[n:, n:]).sum()
        return values, directions, projected, float(unexplained)

    def _with_intercept(self, weights: Array) -> Readout:
        n, mean = self.factor.n_features, self.factor.mean
        weights[self._norms == 0] = 0
        intercept = mean[n:] - mean[:n] @ weights if self.fit_intercept else np.zeros_like(mean[n:])
        return Readout(np.ascontiguousarray(weights), intercept)


def _independent_columns(R: Array, norms: Array) -> tuple[Array, Array, Array]:
    """(Q, T, used), with R[:, used] = Q @ T * norms[used]. The rounding in a huge redundant column
    can outweigh a small one, so it is left out; but with few rows, the penalty needs them all."""
    Q, unit, order = qr(R / np.where(norms > 0, norms, 1), mode="economic", pivoting=True)
    rank = int((np.abs(np.diag(unit)) > 100 * _EPS * np.sqrt(len(norms))).sum())
    used = order[: rank if len(R) == len(norms) else len(order)]
    return Q[:, :rank], unit[:rank, : len(used)], used


def _graded_svd(R: Array, norms: Array) -> tuple[Array, Array, Array]:
    """(values, right, left.T) by Jacobi's method, for columns of very different sizes, where a
    plain SVD would take the small ones for rounding."""
    Q, unit, used = _independent_columns(R, norms)
    graded = (unit * norms[used]).T
    values, outer, inner, scale, _, _ = lapack.dgejsv(graded, joba=2, jobr=0, jobp=1)
    right = np.zeros((len(norms), len(unit)))
    right[used] = outer
    return values * scale[0] / scale[1], right, (Q @ inner).T
