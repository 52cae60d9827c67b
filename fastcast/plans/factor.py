"""The sufficient statistics of a ridge regression, as a triangular factor."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import RowPlan
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

# No row can outweigh this, and its square is still finite.
_PINNING_PENALTY = 1e120


class RlsStart(NamedTuple):
    """The initial state of recursive least squares (RLS), on the terms [1, features - mean].

    Attributes:
        triangle: (terms, terms + targets), with the penalty included.
        floor: (terms, terms). Rows that prevent covariance wind-up, in which forgetting erases
            the directions that the data no longer excite. Each step adds the next `floor_rows` of
            them, with the current weights as their solution. That keeps about one training row's
            worth of information in every direction.
    """

    triangle: Array
    floor: Array
    mean: Array
    forgetting: float
    floor_rows: int

    def factor_of(self, triangle: Array, count: float) -> "Factor":
        """Turns a later triangle back into a factor, which then holds the penalty too."""
        first, terms = triangle[0], len(triangle)
        mean = self.mean + first[1:] / first[0]
        return Factor(np.triu(triangle[1:, 1:]), mean, float(first[0] ** 2), count, terms - 1)


@record("least_squares_factor")
class Factor:
    """With Z = sqrt(row weight) * ([features, targets] - mean), triangle.T @ triangle = Z.T @ Z.

    Attributes:
        triangle: Upper triangular once it is square. With fewer rows, it need not be.
        weight: The sum of the rows' weights.
        count: The number of rows, for generalised cross-validation.
    """

    triangle: Array
    mean: Array
    weight: float
    count: float
    n_features: int

    def __post_init__(self) -> None:
        expect_array(self.mean, "the factor's mean", None)
        expect_array(self.triangle, "the factor", None, len(self.mean))
        expect(len(self.triangle) <= len(self.mean), "the factor has too many rows")
        expect(0 < self.n_features < len(self.mean), "the factor needs features and targets")
        expect(self.weight > 0 and self.count > 0, "the factor needs rows")

    def expect_fit(self, plan: RowPlan) -> None:
        sizes = plan.expansion.n_features, plan.expansion.n_features + plan.n_outputs
        expect(sizes == (self.n_features, len(self.mean)), "the factor does not fit the plan")

    def as_saved(self, trainable: bool) -> "Factor | None":
        return self.rotated() if trainable else None

    def rotated(self) -> "Factor":
        """A short factor is the training rows themselves. Its QR factor has the same Gram matrix,
        and tells no more than that does. Learning goes on from this form, so that a model gives the
        same bits whether or not it has been saved."""
        if len(self.triangle) == len(self.mean):
            return self
        # QR passes over a column of zeros, which would leave a row as it is.
        varies = self.triangle.any(axis=0)
        if not np.tril(rows := self.triangle[:, varies], -1).any():
            return self
        triangle = np.zeros(self.triangle.shape)
        triangle[: min(rows.shape), varies] = np.linalg.qr(rows, "r")
        return replace(self, triangle=triangle)

    def mean_row(self) -> Array:
        """The row to append to the factor to undo the centring."""
        return np.sqrt(self.weight) * self.mean

    def pooled_with(self, mean: Array, weight: float) -> tuple[Array, Array]:
        """Returns the pooled mean, and the row that adds the scatter between the two means."""
        total, gap = self.weight + weight, mean - self.mean
        return self.mean + gap * (weight / total), gap * np.sqrt(self.weight * weight / total)

    def rls_start(self, alpha: float, forgetting: float, free: Array | None = None) -> RlsStart:
        """Features that are not `free` keep a weight of zero."""
        n, terms = self.n_features, self.n_features + 1
        require_memory(48 * n * n, f"A stepper on {n:,} features", "Use fewer.")
        known = self.rotated().triangle
        norms = np.linalg.norm(known[:, :n], axis=0)
        # A minimal penalty keeps the factor invertible if a column is constant or duplicated.
        penalty = np.maximum(np.sqrt(alpha), np.where(norms > 0, 1e-11 * norms, alpha == 0))
        if free is not None:
            penalty[~free] = _PINNING_PENALTY
        rows = np.vstack([known, np.eye(n, len(self.mean)) * penalty[:, None]])
        triangle = np.zeros((terms, len(self.mean) + 1))
        triangle[0, 0], triangle[1:, 1:] = np.sqrt(self.weight), np.linalg.qr(rows, "r")[:n]
        count = math.ceil(terms * (1 - forgetting))
        share = (1 - forgetting ** (terms / count)) / self.weight if count else 0
        floor = triangle[:, :terms] * share**0.5
        return RlsStart(triangle, floor, self.mean, forgetting, count)
