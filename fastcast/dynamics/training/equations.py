"""Normal equations over a model's weights and the start of each run, and their solution."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcast.support.checks import Array

# A share of the diagonal, which keeps the starts solvable where a run cannot tell them apart.
_JITTER = 1e-12


class Equations(NamedTuple):
    """As `normal_equations` gives them, for the free weights alone."""

    gram: Array
    by_start: Array

    @property
    def gradients(self) -> tuple[Array, Array]:
        """The error's column, for the weights and for the starts."""
        return self.gram[:-1, -1], self.by_start[..., len(self.gram) - 1]

    @property
    def start_blocks(self) -> Array:
        return self.by_start[..., len(self.gram) :]


def inverse_blocks(blocks: Array, diagonal: Array) -> Array:
    unit = np.eye(blocks.shape[1])
    return np.linalg.inv(blocks * (1 + _JITTER * unit) + diagonal * unit)


class Reduced:
    """The equations with these diagonals added, and the starts eliminated."""

    def __init__(
        self, equations: Equations, diagonal: Array | float, start_diagonal: Array
    ) -> None:
        n, (runs, starts) = len(equations.gram) - 1, equations.by_start.shape[:2]
        self._inverse = inverse_blocks(equations.start_blocks, start_diagonal)
        cross = equations.by_start[..., :n]
        self._coupling = (self._inverse @ cross).reshape(runs * starts, n)
        self.matrix = equations.gram[:n, :n] - cross.reshape(runs * starts, n).T @ self._coupling
        self.matrix.flat[:: n + 1] += diagonal
        self._factor: tuple[Array, int] | None = None

    def gradient(self, by_weights: Array, by_starts: Array) -> Array:
        return by_weights - by_starts.ravel() @ self._coupling

    def solve(self, by_weights: Array, by_starts: Array) -> tuple[Array, Array] | None:
        """The steps of the weights and of the starts. None if the matrix is too near singular."""
        factor, failed = self._factor = self._factor or lapack.dpotrf(self.matrix, clean=False)
        if failed:
            return None
        step = lapack.dpotrs(factor, self.gradient(by_weights, by_starts))[0]
        if not np.isfinite(step).all():
            return None
        alone = (self._inverse @ by_starts[..., None])[..., 0]
        return step, alone - (self._coupling @ step).reshape(alone.shape)
