"""Ridge readouts that differ a little from one group of rows to the next.

For inputs of about unit size and penalties well above rounding, where Cholesky is safe.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from fastcast.checks import Array
from fastcast.ridge.factoring import gram_matrix
from fastcast.ridge.rows import Block


def solve_penalised(gram: Array, right: Array, penalty: Array | float) -> Array:
    matrix = gram.copy()
    matrix.flat[:: len(gram) + 1] += penalty
    try:
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:
        # The penalty was lost in the rounding of a few huge rows.
        return solve_penalised(gram, right, 100 * penalty + 1e-12 * gram.diagonal().max())
    return cho_solve(factor, right, check_finite=False)


@dataclass(frozen=True)
class GroupedMoments:
    """For each group, with Z = [X, 1]: Z.T @ Z and Z.T @ y. Penalties are per unit of weight."""

    squares: Array
    products: Array

    @classmethod
    def of(cls, groups: list[Iterable[Block]], n_inputs: int, n_targets: int) -> "GroupedMoments":
        squares = np.empty((len(groups), n_inputs + 1, n_inputs + 1))
        products = np.empty((len(groups), n_inputs + 1, n_targets))
        for square, product, blocks in zip(squares, products, groups, strict=True):
            gram = gram_matrix(blocks, n_inputs + n_targets + 1)
            square[:-1, :-1], product[:-1] = (
                gram[:n_inputs, :n_inputs],
                gram[:n_inputs, n_inputs:-1],
            )
            square[-1] = square[:, -1] = np.append(gram[-1, :n_inputs], gram[-1, -1])
            product[-1] = gram[-1, n_inputs:-1]
        return cls(squares, products)

    def __add__(self, other: "GroupedMoments") -> "GroupedMoments":
        return GroupedMoments(self.squares + other.squares, self.products + other.products)

    def shared(self, prior: Array, alpha: float) -> Array:
        """(inputs + 1, targets): one readout for all rows, shrunk toward `prior`."""
        square, product = self.squares.sum(axis=0), self.products.sum(axis=0)
        penalty = np.append(np.full(len(square) - 1, alpha * square[-1, -1]), 0)
        return prior + solve_penalised(square, product - square @ prior, penalty)

    def smoothed(self, bandwidth: float, cyclic: bool) -> "GroupedMoments":
        """Each group also counts its neighbours' rows, less the further away they are."""
        n = len(self.squares)
        distance = np.abs(np.arange(n)[:, None] - np.arange(n))
        kernel = np.exp(-(np.minimum(distance, n - distance) if cyclic else distance) / bandwidth)
        kernel /= kernel.sum(axis=1, keepdims=True)
        return GroupedMoments(*(np.tensordot(kernel, m, 1) for m in (self.squares, self.products)))

    def separate(self, shared: Array, alphas: Sequence[float]) -> Array:
        """(alphas, groups, inputs + 1, targets): each group's readout, shrunk toward `shared`."""
        weight, missed = self.squares[:, -1, -1].mean(), self.products - self.squares @ shared
        pairs = list(zip(self.squares, missed, strict=True))
        return shared + np.array(
            [[solve_penalised(*pair, alpha * weight) for pair in pairs] for alpha in alphas]
        )
