"""Ridge readouts from sums of products, shrunk toward a prior.

For inputs of about unit size and penalties well above rounding, where Cholesky is safe.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fastcast.ridge.cholesky import solve_penalised
from fastcast.ridge.factoring import gram_matrix
from fastcast.ridge.rows import RowBlock
from fastcast.support.checks import Array


class Moments(NamedTuple):
    """With Z = [X, 1]: Z.T @ Z and Z.T @ y."""

    square: Array
    product: Array

    @classmethod
    def of(cls, blocks: Iterable[RowBlock], n_inputs: int, n_targets: int) -> "Moments":
        product = np.zeros((n_inputs + 1, n_targets))

        def inputs(block: RowBlock) -> RowBlock:
            """The Gram matrix would also hold y.T @ y, which is most of it for a long horizon."""
            X, y, weight = block
            weighted = y if weight is None else y * weight[:, None]
            product[:-1] += X.T @ weighted
            product[-1] += weighted.sum(axis=0)
            return RowBlock(X, y[:, :0], weight)

        return cls(gram_matrix(map(inputs, blocks), n_inputs + 1), product)

    def plus(self, other: "Moments") -> "Moments":
        return Moments(self.square + other.square, self.product + other.product)

    def readout(self, prior: Array, alpha: float) -> Array:
        """(inputs + 1, targets). The penalty `alpha` is for each unit of the rows' weight."""
        square = self.square
        penalty = np.append(np.full(len(square) - 1, alpha * square[-1, -1]), 0)
        return prior + solve_penalised(square, self.product - square @ prior, penalty)


class Ring:
    """Groups in a circle, such as the times of a day, whose readouts are shrunk toward `shared`.
    Each also learns from its two neighbours, by e to the power of -1 / `bandwidth`."""

    def __init__(self, groups: list[Moments], shared: Array, bandwidth: float) -> None:
        self._groups, self._shared = groups, shared
        self._shares = {
            apart: np.exp(-abs(apart) / bandwidth) for apart in (0, -1, 1)[: len(groups)]
        }
        self._weight = sum(self._shares.values()) * np.mean([x.square[-1, -1] for x in groups])

    def readouts(self, alpha: float) -> Array:
        """(groups, inputs + 1, targets)."""
        return np.array([self._readout(self._around(at), alpha) for at in range(len(self._groups))])

    def forecasts(self, at: int, X: Array, alphas: Sequence[float]) -> list[Array]:
        """For each penalty, what the readout of one group makes of these rows."""
        moments, Z = self._around(at), np.column_stack([X, np.ones(len(X))])
        if len(Z) >= self._shared.shape[1]:
            return [Z @ self._readout(moments, alpha) for alpha in alphas]
        # Fewer rows than targets are cheaper to solve for than the readout is.
        solved = (solve_penalised(moments.square, Z.T, alpha * self._weight).T for alpha in alphas)
        return [(Z - x @ moments.square) @ self._shared + x @ moments.product for x in solved]

    def _readout(self, moments: Moments, alpha: float) -> Array:
        missed = moments.product - moments.square @ self._shared
        return self._shared + solve_penalised(moments.square, missed, alpha * self._weight)

    def _around(self, at: int) -> Moments:
        square, product = map(np.zeros_like, self._groups[0])
        for apart, share in self._shares.items():
            group = self._groups[(at + apart) % len(self._groups)]
            square += share * group.square
            product += share * group.product
        return Moments(square, product)
