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


def group_readouts(
    groups: list[Moments], shared: Array, alphas: Sequence[float], bandwidth: float
) -> Array:
    """(alphas, groups, inputs + 1, targets): a readout for each of a ring of groups, shrunk toward
    `shared`. It also learns from its two neighbours, by e to the power of -1 / `bandwidth`."""
    count, readouts = len(groups), np.empty((len(alphas), len(groups), *shared.shape))
    shares = {apart: np.exp(-abs(apart) / bandwidth) for apart in (0, -1, 1)[:count]}
    weight = sum(shares.values()) * np.mean([each.square[-1, -1] for each in groups])
    misses = [each.product - each.square @ shared for each in groups]
    for at in range(count):
        square, missed = np.zeros_like(groups[0].square), np.zeros_like(shared)
        for apart, share in shares.items():
            square += share * groups[(at + apart) % count].square
            missed += share * misses[(at + apart) % count]
        for own, alpha in zip(readouts, alphas, strict=True):
            own[at] = shared + solve_penalised(square, missed, alpha * weight)
    return readouts
