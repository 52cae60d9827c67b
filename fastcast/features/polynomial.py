"""Polynomial features."""

from typing import Any

import numpy as np

from fastcast.features.base import FeatureMap
from fastcast.plans import monomials
from fastcast.plans.rows import Polynomial
from fastcast.support.checks import Array, whole_number


class PolynomialFeatures(FeatureMap):
    """Every monomial of the inputs up to `degree`, once, in scikit-learn's column order.

    Args:
        degree: The highest degree.
        interaction_only: Leave out monomials that repeat an input, such as x0².
        include_bias: Start with a column of ones.

    Example:
        >>> import fastcast as fc
        >>> fc.PolynomialFeatures(2).fit_transform([[2.0, 3.0]]).tolist()
        [[1.0, 2.0, 3.0, 4.0, 6.0, 9.0]]
    """

    def __init__(
        self, degree: int = 2, *, interaction_only: bool = False, include_bias: bool = True
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.include_bias = include_bias

    def expansion(self, n_inputs: int) -> Polynomial:
        degree = whole_number(self.degree, "degree", least=0 if self.include_bias else 1)
        return Polynomial(n_inputs, degree, bool(self.interaction_only), bool(self.include_bias))

    @property
    def powers_(self) -> Array:
        """The (features, inputs) exponents of each input in each column."""
        assert isinstance(self.plan_.expansion, Polynomial)
        return monomials.powers(self.plan_.expansion)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The name of each column, such as "x0^2" or "x0 x1"."""
        names = self._input_names(input_features)

        def spell(powers: Array) -> str:
            used = np.flatnonzero(powers)
            return " ".join(names[i] + f"^{powers[i]}" * int(powers[i] > 1) for i in used) or "1"

        return np.array([spell(powers) for powers in self.powers_], dtype=object)
