"""Solves penalised normal equations by Cholesky factorisation."""

import numpy as np
from scipy.linalg import lapack

from fastcast.support.checks import Array

# A failed attempt adds this share of the largest diagonal entry, and each later one 100 times more.
_JITTER = 1e-12
# By the last attempt the penalty equals that entry, far more than any rounding error.
_ATTEMPTS = 8
# With this many right-hand sides for each unknown, the inverse pays: a matrix product runs three
# times as fast as triangular solves.
_WIDE = 2


def solve_penalised(gram: Array, right: Array, penalty: Array | float) -> Array:
    """Returns (gram + diag(penalty))⁻¹ @ right, for a symmetric positive semidefinite gram."""
    if right.ndim == 2 and right.shape[1] > _WIDE * len(gram):
        return solve_penalised(gram, np.eye(len(gram)), penalty) @ right
    for _ in range(_ATTEMPTS):
        matrix = np.array(gram, np.float64, order="C")
        matrix.flat[:: len(matrix) + 1] += penalty
        _, solution, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
        if not failed:
            return solution
        # A few huge rows can make the rounding error of the matrix larger than the penalty.
        penalty = 100 * penalty + _JITTER * gram.diagonal().max()
    raise ValueError(
        "The normal equations are singular, even with a larger penalty. Check that the training "
        "rows are finite, carry some weight and are not all zero."
    )
