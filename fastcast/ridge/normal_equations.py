"""Ridge problems solved through a Gram matrix: several times faster than QR, and exact only to the
square root of float64's precision. Each says how far its answer can be trusted."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh, lapack

from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout
from fastcast.ridge.factoring import algebra_threads, gram_matrix
from fastcast.ridge.rows import Block
from fastcast.ridge.solving import EPSILON, RidgeProblem, Spectrum
from fastcast.support.checks import Array

# Rounding a Gram matrix moves the weights by about 1e-15 over its least eigenvalue, once its
# diagonal is scaled to 1.
_LEAST_EIGENVALUE = 1e-8


class TallProblem(RidgeProblem):
    """More rows than features. `gram` is the centred one that the factor came from."""

    def __init__(self, factor: Factor, gram: Array, fit_intercept: bool) -> None:
        super().__init__(factor, fit_intercept)
        self._gram = gram if fit_intercept else gram + np.outer(*[factor.mean_row()] * 2)

    def solve_if_stable(self, alpha: float) -> Readout | None:
        n = self.factor.n_features
        weights = _stable_solution(self._gram[:n, :n], alpha, self._gram[:n, n:], self.norms == 0)
        return None if weights is None else self.with_intercept(weights)

    @cached_property
    def spectrum(self) -> Spectrum:
        if self.grading > 1e3:
            return super().spectrum  # an eigensolver would lose the small columns
        n = self.factor.n_features
        with algebra_threads(n):
            values, directions = _roots_of_eigenvalues(self._gram[:n, :n])
            if not self.fit_intercept and len(values) < np.count_nonzero(self.norms):
                return super().spectrum  # large means drown what the centred factor still holds
            projected = directions.T @ self._gram[:n, n:] / values[:, None]
            missed = self.targets - self.features @ (directions @ (projected / values[:, None]))
        return Spectrum(values, projected, self.leftover + np.square(missed).sum())


class WideProblem(RidgeProblem):
    """Fewer rows than features, where the products of the rows make the smaller matrix."""

    def solve_if_stable(self, alpha: float) -> Readout | None:
        sizes = self._products.diagonal()
        if sizes.min(where=sizes > 0, initial=np.inf) + alpha < EPSILON * sizes.max():
            return None  # so small a row may be nothing but rounding
        is_blank = sizes == 0
        shares = _stable_solution(self._products, alpha, self.targets, is_blank)
        if shares is None:
            return None
        with algebra_threads(len(shares), self.features.size):
            return self.with_intercept(self.features.T @ shares)

    @cached_property
    def spectrum(self) -> Spectrum:
        with algebra_threads(len(self._products)):
            values, directions = _roots_of_eigenvalues(self._products)
            # Any direction that squaring has blurred may be the one that explains the targets.
            clear = np.count_nonzero(values > 1e-6 * values.max(initial=0))
            if clear < np.count_nonzero(self._products.diagonal()):
                return super().spectrum
            projected = directions.T @ self.targets
            missed = self.targets - directions @ projected
        return Spectrum(values, projected, np.square(missed).sum())

    @cached_property
    def _products(self) -> Array:
        across = self.features.T
        return gram_matrix([Block(across, across[:, :0])], len(self.features) + 1)[:-1, :-1]


def _roots_of_eigenvalues(gram: Array) -> tuple[Array, Array]:
    """Those above rounding, with their vectors."""
    squares, vectors = eigh(gram, lower=False, driver="evd", check_finite=False)
    kept = squares > 10 * EPSILON * squares.max()
    return np.sqrt(squares[kept]), vectors[:, kept]


def _stable_solution(gram: Array, alpha: float, right: Array, is_blank: Array) -> Array | None:
    # What is all zeros gets no weight under any penalty, so 1 spares it a pivot of 0.
    gain = np.where(is_blank, 1, gram.diagonal() + alpha) ** -0.5
    unit = gram * gain
    unit *= gain[:, None]
    np.fill_diagonal(unit, 1)
    with algebra_threads(len(unit)):
        root, failed = lapack.dpotrf(unit.T, lower=True, overwrite_a=True, clean=False)
        if failed or not lapack.dpocon(root, 1.0, uplo="L")[0] > _LEAST_EIGENVALUE:
            return None
        return lapack.dpotrs(root, right * gain[:, None], lower=True)[0] * gain[:, None]
