"""Solves ridge problems by the normal equations. That is several times faster than QR but squares
the condition number, so each solver returns None if its answer would be inaccurate."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh, lapack

from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout
from fastcast.ridge.factoring import algebra_threads, gram_matrix, unit_diagonal
from fastcast.ridge.rows import RowBlock
from fastcast.ridge.solving import EPSILON, RidgeProblem, Spectrum
from fastcast.support.checks import Array

# Rounding a Gram matrix moves the weights by about 1e-15 over its least eigenvalue, once its
# diagonal is scaled to 1.
_LEAST_EIGENVALUE = 1e-8
# An eigensolver's error is a share of the largest eigenvalue, and below this one it is all error.
_EIGENVALUE_ROUNDING = 10 * EPSILON
# So a singular value keeps about four digits down to this share of the largest.
_LEAST_CLEAR_VALUE = 1e-6
# Above this ratio of column norms, an eigensolver would lose the small columns.
_MOST_GRADING = 1e3


class TallProblem(RidgeProblem):
    """The primal form, for more rows than features. `gram` is the centred Gram matrix."""

    def __init__(self, factor: Factor, gram: Array, fit_intercept: bool) -> None:
        super().__init__(factor, fit_intercept)
        self._gram = gram if fit_intercept else gram + np.outer(*[factor.mean_row()] * 2)

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(np.maximum(self._gram.diagonal()[: self._n], 0))

    def solve_if_stable(self, alpha: float) -> Readout | None:
        n = self.factor.n_features
        weights = _stable_solution(self._gram[:n, :n], alpha, self._gram[:n, n:], self.norms == 0)
        return None if weights is None else self.with_intercept(weights)

    @cached_property
    def spectrum(self) -> Spectrum:
        if self.grading > _MOST_GRADING:
            return super().spectrum
        n = self.factor.n_features
        with algebra_threads(n):
            values, directions = _roots_of_eigenvalues(self._gram[:n, :n])
            if not self.fit_intercept and len(values) < np.count_nonzero(self.norms):
                return super().spectrum  # large means swamp the uncentred Gram matrix
            projected = directions.T @ self._gram[:n, n:] / values[:, None]
            residuals = self.targets - self.features @ (directions @ (projected / values[:, None]))
        return Spectrum(values, projected, self.leftover + np.square(residuals).sum())


class WideProblem(RidgeProblem):
    """The dual form, for fewer rows than features, where the kernel matrix is the smaller."""

    def solve_if_stable(self, alpha: float) -> Readout | None:
        sizes = self._products.diagonal()
        if sizes.min(where=sizes > 0, initial=np.inf) + alpha < EPSILON * sizes.max():
            return None  # the smallest row may be only rounding error
        is_zero = sizes == 0
        dual_weights = _stable_solution(self._products, alpha, self.targets, is_zero)
        if dual_weights is None:
            return None
        with algebra_threads(len(dual_weights), self.features.size):
            return self.with_intercept(self.features.T @ dual_weights)

    @cached_property
    def spectrum(self) -> Spectrum:
        with algebra_threads(len(self._products)):
            values, directions = _roots_of_eigenvalues(self._products)
            # Squaring loses small singular values, whose directions may explain the targets.
            clear = np.count_nonzero(values > _LEAST_CLEAR_VALUE * values.max(initial=0))
            if clear < np.count_nonzero(self._products.diagonal()):
                return super().spectrum
            projected = directions.T @ self.targets
            residuals = self.targets - directions @ projected
        return Spectrum(values, projected, np.square(residuals).sum())

    @cached_property
    def _products(self) -> Array:
        across = self.features.T
        return gram_matrix([RowBlock(across, across[:, :0])], len(self.features) + 1)[:-1, :-1]


def _roots_of_eigenvalues(gram: Array) -> tuple[Array, Array]:
    """Returns the square roots of the eigenvalues above rounding error, and their vectors."""
    squares, vectors = eigh(gram, lower=False, driver="evd", check_finite=False)
    kept = squares > _EIGENVALUE_ROUNDING * squares.max()
    return np.sqrt(squares[kept]), vectors[:, kept]


def _stable_solution(gram: Array, alpha: float, right: Array, is_zero: Array) -> Array | None:
    # A zero column gets a zero weight under any penalty, so its pivot can safely be 1.
    gain = np.where(is_zero, 1, gram.diagonal() + alpha) ** -0.5
    unit = unit_diagonal(gram, gain)
    with algebra_threads(len(unit)):
        root, failed = lapack.dpotrf(unit.T, lower=True, overwrite_a=True, clean=False)
        if failed or not lapack.dpocon(root, 1.0, uplo="L")[0] > _LEAST_EIGENVALUE:
            return None
        return lapack.dpotrs(root, right * gain[:, None], lower=True)[0] * gain[:, None]
