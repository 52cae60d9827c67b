"""Training rows, read a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcast.checks import Array, require_finite
from fastcast.plans import Scaling


class Block(NamedTuple):
    X: Array
    y: Array
    weight: Array | None = None


@dataclass(frozen=True)
class Rows:
    """`read` gives a slice of the rows, so that a matrix of windows need never exist."""

    count: int
    n_targets: int
    read: Callable[[slice], Block]

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None = None) -> "Rows":
        def read(part: slice) -> Block:
            return Block(X[part], y[part], None if weight is None else weight[part])

        return cls(len(X), y.shape[1], read)

    def blocks(self, size: int) -> Iterator[tuple[int, Block]]:
        """Each block that carries weight, in float64, with its first row."""
        for start in range(0, self.count, size):
            X, y, weight = self.read(slice(start, start + size))
            if weight is None or weight.any():
                X, y = (np.require(part, np.float64, "A") for part in (X, y))
                yield start, Block(X, y, weight)


def typical_row(values: Array, weight: Array | None) -> Array:
    """The heaviest row. Measuring from it keeps a constant column exactly constant."""
    return values[0 if weight is None else np.argmax(weight)]


def standard_scaling(rows: Rows, n_inputs: int) -> Scaling:
    """The mean and deviation of each input, as scikit-learn's StandardScaler finds them."""
    total, mean, squares = 0.0, np.zeros(n_inputs), np.zeros(n_inputs)
    for start, (X, _, weight) in rows.blocks(max(256, 2**16 // n_inputs)):
        origin = typical_row(X, weight)
        weight = np.ones(len(X)) if weight is None else weight
        added = weight.sum()
        with np.errstate(invalid="ignore", over="ignore"):
            deviation = X - origin
            offset = weight @ deviation / added
            deviation -= offset
            spread = weight @ np.square(deviation, out=deviation)
        if not np.isfinite(spread).all():
            require_finite(X, "X", start)
            raise ValueError("The variance of X overflows float64. Scale X down.")
        gap = origin + offset - mean
        squares += spread + np.square(gap * np.sqrt(total * added / (total + added)))
        total += added
        mean += gap * (added / total)
    deviation = np.sqrt(squares / total)
    # A spread that rounding alone explains must not be blown up to 1.
    constant = deviation <= 8 * np.finfo(np.float64).eps * np.abs(mean)
    return Scaling(mean, np.where(constant, 1.0, deviation))
