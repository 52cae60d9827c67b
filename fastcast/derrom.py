"""derrom's feature classes on fastcast's kernels, for `derrom.estimator(NL_transformer=...)`.

docs/reference/ridge.md lists where they differ from derrom on purpose.
"""

from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.features.elm import Activation, ELMFeatures, fused_activation
from fastcast.plans.rows import ELM, Expansion, Polynomial, RowPlan
from fastcast.support.checks import Array, as_finite, as_floats, require_matrix, whole_number


class base_transformer:
    """The interface that derrom's estimator calls."""

    def setup(self, n_DE_features: int) -> None:
        raise NotImplementedError

    def transform(self, DE_state_matrix: Any) -> Array:
        raise NotImplementedError


class _KernelTransformer(base_transformer):
    _evaluator: RowEvaluator | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # derrom reads its attributes at every transform, so a change must reach the kernel.
        vars(self).update({"_evaluator": None, name: value})

    def _expansion(self, DE_state_matrix: Any) -> Expansion:
        raise NotImplementedError

    def transform(self, DE_state_matrix: Any) -> Array:
        """Returns the features of each row of a 2-D array."""
        if self._evaluator is None:
            self._evaluator = RowEvaluator(
                RowPlan(self._expansion(DE_state_matrix)), type(self).__name__
            )
        return self._evaluator.run(DE_state_matrix)


class polynomial_features(_KernelTransformer):
    """Each monomial of degree 1 to `order`, once."""

    def __init__(self, order: int = 2) -> None:
        self.order = order
        self.n_DE_features: int | None = None

    def setup(self, n_DE_features: int) -> None:
        """Fixes the number of inputs. Without it, the first transform does."""
        self.n_DE_features = whole_number(n_DE_features, "n_DE_features")

    def _expansion(self, DE_state_matrix: Any) -> Polynomial:
        matrix = as_floats(DE_state_matrix, "X")
        require_matrix(matrix, type(self).__name__)
        n_inputs = self.n_DE_features or matrix.shape[1]
        return Polynomial(n_inputs, whole_number(self.order, "order"), include_bias=False)


class ELM_features(_KernelTransformer):
    """`[X, activation_function(X @ projection_matrix + bias_vector)]`, as `ELMFeatures`."""

    def __init__(
        self,
        ELM_nodes: int = 200,
        ELM_weights_mean: float = 0.0,
        ELM_weights_std: float = 1.0,
        ELM_bias_low: float = -1.0,
        ELM_bias_high: float = 1.0,
        seed: Any = 817,
        activation_function: Activation = np.tanh,
    ) -> None:
        self.ELM_nodes = ELM_nodes
        self.ELM_weights_mean = ELM_weights_mean
        self.ELM_weights_std = ELM_weights_std
        self.ELM_bias_low = ELM_bias_low
        self.ELM_bias_high = ELM_bias_high
        self.seed = seed
        self.activation_function = activation_function
        self.projection_matrix: Array | None = None
        self.bias_vector: Array | None = None

    def setup(self, n_DE_features: int) -> None:
        """Draws the projection and the bias from `seed`, so every call gives the same ones."""
        layer = ELMFeatures(
            self.ELM_nodes,
            activation=self.activation_function,
            weights_mean=self.ELM_weights_mean,
            weights_std=self.ELM_weights_std,
            bias_low=self.ELM_bias_low,
            bias_high=self.ELM_bias_high,
            random_state=self.seed,
        ).expansion(whole_number(n_DE_features, "n_DE_features"))
        self.projection_matrix, self.bias_vector = layer.weights, layer.bias

    def _expansion(self, DE_state_matrix: Any) -> ELM:
        if self.projection_matrix is None or self.bias_vector is None:
            raise ValueError("ELM_features has no weights yet. Call setup(n_DE_features) first.")
        weights = as_finite(self.projection_matrix, "projection_matrix").copy()
        bias = as_finite(self.bias_vector, "bias_vector").copy()
        self.projection_matrix, self.bias_vector = weights, bias
        return ELM(weights, bias, fused_activation(self.activation_function))
