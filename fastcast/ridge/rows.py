"""Training rows, read a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastcast.plans.rows import Scaling
from fastcast.support.checks import Array, require_finite

_FEW_INPUTS = 12


class RowBlock(NamedTuple):
    X: Array
    y: Array
    weight: Array | None = None


@dataclass(frozen=True)
class Rows:
    """Training rows that `read` produces a slice at a time, so they need not all be in memory."""

    count: int
    n_targets: int
    read: Callable[[slice], RowBlock]

    @classmethod
    def of(cls, X: Array, y: Array, weight: Array | None = None) -> "Rows":
        def read(part: slice) -> RowBlock:
            return RowBlock(X[part], y[part], None if weight is None else weight[part])

        return cls(len(X), y.shape[1], read)

    def blocks(self, size: int) -> Iterator[tuple[int, RowBlock]]:
        """Yields (first row, block) in float64, skipping blocks whose weights are all zero."""
        for start in range(0, self.count, size):
            X, y, weight = self.read(slice(start, start + size))
            if weight is None or weight.any():
                X, y = (np.require(part, np.float64, "A") for part in (X, y))
                yield start, RowBlock(X, y, weight)


def reference_row(values: Array, weight: Array | None) -> Array:
    """The row of greatest weight. Subtracting it makes a constant column exactly zero."""
    return values[0 if weight is None else np.argmax(weight)]


class InputSpread(NamedTuple):
    """The weight of some rows, and each input's mean and sum of squared deviations."""

    weight: float
    mean: Array
    squares: Array

    @classmethod
    def of(cls, rows: Rows, n_inputs: int) -> "InputSpread":
        spread = cls(0.0, np.zeros(n_inputs), np.zeros(n_inputs))
        for start, (X, _, weight) in rows.blocks(max(256, 2**16 // n_inputs)):
            origin = reference_row(X, weight)
            weight = np.ones(len(X)) if weight is None else weight
            with np.errstate(invalid="ignore", over="ignore"):
                # With few inputs, NumPy's loops are long only if they run down the columns.
                deviation = np.subtract(X, origin, order="F" if n_inputs < _FEW_INPUTS else "K")
                offset = weight @ deviation / (total := weight.sum())
                deviation -= offset
                squares = weight @ np.square(deviation, out=deviation)
            if not np.isfinite(squares).all():
                require_finite(X, "X", start)
                raise ValueError("The variance of X overflows float64. Scale X down.")
            block = cls(total, origin + offset, squares)
            spread = spread.merged(block) if spread.weight else block
        return spread

    def merged(self, other: "InputSpread") -> "InputSpread":
        total, gap = self.weight + other.weight, other.mean - self.mean
        between = np.square(gap * np.sqrt(self.weight * other.weight / total))
        mean = self.mean + gap * (other.weight / total)
        return InputSpread(total, mean, self.squares + other.squares + between)

    def scaling(self) -> Scaling:
        """Returns the scaling that scikit-learn's StandardScaler would fit."""
        deviation = np.sqrt(self.squares / self.weight)
        # A deviation at the level of rounding error means that the column is constant.
        constant = deviation <= 8 * np.finfo(np.float64).eps * np.abs(self.mean)
        return Scaling(self.mean, np.where(constant, 1.0, deviation))


def standard_scaling(rows: Rows, n_inputs: int) -> Scaling:
    return InputSpread.of(rows, n_inputs).scaling()
