"""The least-squares state: all that a ridge solution needs to know of its rows."""

import numpy as np

from fastcast.checks import Array
from fastcast.plans import RowPlan
from fastcast.records import expect, expect_array, record


@record
class Factor:
    """With Z = sqrt(row weight) * ([features, targets] - mean), triangle.T @ triangle = Z.T @ Z.

    Attributes:
        triangle: Upper triangular; cut short while there are fewer rows than columns.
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
