"""The least-squares state: all that a ridge solution needs to know of its rows."""

import math
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import RowPlan
from fastcast.support.checks import Array, require_memory


class LearningStart(NamedTuple):
    """Where recursive least squares takes over, on terms [1, features - mean].

    Attributes:
        triangle: (terms, terms + targets), with the penalty included.
        floor: (terms, terms). Forgetting would let the directions that the data stop exciting
            fade until noise decides them. So each step also adds `floor_rows` of these rows, in
            turn, asking the weights to stay as they are; that keeps about one training
            row's worth of every direction.
    """

    triangle: Array
    floor: Array
    mean: Array
    forgetting: float
    floor_rows: int


@record
class Factor:
    """With Z = sqrt(row weight) * ([features, targets] - mean), triangle.T @ triangle = Z.T @ Z.

    Attributes:
        triangle: Upper triangular once it is square. Until then, any rows with that product.
        weight: The sum of the rows' weights.
        count: The rows behind it, for cross-validation.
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

    def mean_row(self) -> Array:
        """The row that turns the centred factor into that of the rows as they were."""
        return np.sqrt(self.weight) * self.mean

    def pooled_with(self, mean: Array, weight: float) -> tuple[Array, Array]:
        """The mean of both groups of rows, and the row that accounts for their means' distance."""
        total, gap = self.weight + weight, mean - self.mean
        return self.mean + gap * (weight / total), gap * np.sqrt(self.weight * weight / total)

    def learning_start(self, alpha: float, forgetting: float) -> LearningStart:
        n, terms = self.n_features, self.n_features + 1
        require_memory(48 * n * n, f"A stepper on {n:,} features", "Use fewer.")
        norms = np.linalg.norm(self.triangle[:, :n], axis=0)
        # Even least squares needs a pivot for a constant or duplicated column.
        penalty = np.maximum(np.sqrt(alpha), np.where(norms > 0, 1e-11 * norms, alpha == 0))
        rows = np.vstack([self.triangle, np.eye(n, len(self.mean)) * penalty[:, None]])
        triangle = np.zeros((terms, len(self.mean) + 1))
        triangle[0, 0], triangle[1:, 1:] = np.sqrt(self.weight), np.linalg.qr(rows, "r")[:n]
        count = math.ceil(terms * (1 - forgetting))
        share = (1 - forgetting ** (terms / count)) / self.weight if count else 0
        floor = triangle[:, :terms] * share**0.5
        return LearningStart(triangle, floor, self.mean, forgetting, count)
