"""Training rows, read a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcast.plans.rows import Scaling
from fastcast.support.checks import Array, require_finite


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


class Moments(NamedTuple):
    """The weight of some rows, and each input's mean and sum of squared deviations."""

    weight: float
    mean: Array
    squares: Array

    @classmethod
    def of(cls, rows: Rows, n_inputs: int) -> "Moments":
        moments = cls(0.0, np.zeros(n_inputs), np.zeros(n_inputs))
        for start, (X, _, weight) in rows.blocks(max(256, 2**16 // n_inputs)):
            origin = typical_row(X, weight)
            weight = np.ones(len(X)) if weight is None else weight
            with np.errstate(invalid="ignore", over="ignore"):
                deviation = X - origin
                offset = weight @ deviation / weight.sum()
                deviation -= offset
                squares = weight @ np.square(deviation, out=deviation)
            if not np.isfinite(squares).all():
                require_finite(X, "X", start)
                raise ValueError("The variance of X overflows float64. Scale X down.")
            moments = moments.merged(cls(weight.sum(), origin + offset, squares))
        return moments

    def merged(self, other: "Moments") -> "Moments":
        total, gap = self.weight + other.weight, other.mean - self.mean
        between = np.square(gap * np.sqrt(self.weight * other.weight / total))
        mean = self.mean + gap * (other.weight / total)
        return Moments(total, mean, self.squares + other.squares + between)

    def scaling(self) -> Scaling:
        """As scikit-learn's StandardScaler finds it."""
        deviation = np.sqrt(self.squares / self.weight)
        # A spread that rounding alone explains must not be blown up to 1.
        constant = deviation <= 8 * np.finfo(np.float64).eps * np.abs(self.mean)
        return Scaling(self.mean, np.where(constant, 1.0, deviation))


def standard_scaling(rows: Rows, n_inputs: int) -> Scaling:
    return Moments.of(rows, n_inputs).scaling()
