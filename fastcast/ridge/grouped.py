"""Ridge readouts that differ a little from one group of rows to the next.

For inputs of about unit size and penalties well above rounding, where Cholesky is safe.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from fastcast.backends import on_threads
from fastcast.ridge.cholesky import solve_penalised
from fastcast.ridge.factoring import gram_matrix
from fastcast.ridge.rows import RowBlock
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

T = TypeVar("T")
_GROUPS_AT_ONCE = 4


def for_each_matrix(size: int, work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """On threads, unless matrices of this size leave Python as the bottleneck."""
    return on_threads(work, items) if size > 300 else [work(item) for item in items]


def neighbourhood(groups: int, bandwidth: float, cyclic: bool) -> Array:
    """(groups, groups): the share of each group's rows in each readout, less the further away."""
    distance = np.abs(np.arange(groups)[:, None] - np.arange(groups))
    shares = np.exp(-(np.minimum(distance, groups - distance) if cyclic else distance) / bandwidth)
    return shares / shares.sum(axis=1, keepdims=True)


@dataclass
class GroupedMoments:
    """For each group, with Z = [X, 1]: Z.T @ Z and Z.T @ y. Penalties are per unit of weight."""

    squares: Array
    products: Array

    @classmethod
    def of(cls, groups: Sequence[Iterable[RowBlock]], n_inputs: int, n_targets: int) -> Self:
        n = n_inputs
        squares, products = (np.empty((len(groups), n + 1, k)) for k in (n + 1, n_targets))

        def fill(at: int) -> None:
            gram = gram_matrix(groups[at], n + n_targets + 1)
            squares[at, :n, :n], products[at, :n] = gram[:n, :n], gram[:n, n:-1]
            squares[at, n] = squares[at, :, n] = np.append(gram[-1, :n], gram[-1, -1])
            products[at, n] = gram[-1, n:-1]

        for_each_matrix(n, fill, range(len(groups)))
        return cls(squares, products)

    def __post_init__(self) -> None:
        self.square, self.product = self.squares.sum(axis=0), self.products.sum(axis=0)

    def __iadd__(self, other: Self) -> Self:
        self.squares += other.squares
        self.products += other.products
        self.square += other.square
        self.product += other.product
        return self

    def pooled(self) -> "GroupedMoments":
        return GroupedMoments(self.square[None], self.product[None])

    def shared(self, prior: Array, alpha: float) -> Array:
        """(inputs + 1, targets): one readout for all rows, shrunk toward `prior`."""
        square = self.square
        penalty = np.append(np.full(len(square) - 1, alpha * square[-1, -1]), 0)
        return prior + solve_penalised(square, self.product - square @ prior, penalty)

    def separate(self, shared: Array, alphas: Sequence[float], shares: Array) -> Array:
        """(alphas, groups, inputs + 1, targets): each group's readout of its `neighbourhood`,
        shrunk toward `shared`."""
        weight = (shares @ self.squares[:, -1, -1]).mean()
        readouts = np.empty((len(alphas), *self.products.shape))

        def solve(part: slice) -> None:
            squares = np.tensordot(shares[part], self.squares, 1)
            products = np.tensordot(shares[part], self.products, 1)
            for at, missed in enumerate(products - squares @ shared):
                for alpha, result in zip(alphas, readouts[:, part], strict=True):
                    result[at] = shared + solve_penalised(squares[at], missed, alpha * weight)

        for_each_matrix(len(shared), solve, slices(len(shares), _GROUPS_AT_ONCE))
        return readouts
