"""The random hidden layer of an extreme learning machine (ELM)."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import expit

from fastcast.features.base import FeatureMap
from fastcast.plans.rows import ACTIVATIONS, ELM, RowPlan
from fastcast.support.checks import (
    Array,
    as_finite,
    one_of,
    real_number,
    whole_number,
)
from fastcast.support.memory import require_memory

Activation = str | Callable[[Array], Array]

_FUSED_UFUNCS = {"tanh": np.tanh, "sigmoid": expit, "sin": np.sin, "identity": np.positive}


def fused_activation(activation: Activation) -> Activation:
    """Returns the name of the matching kernel, or the callable itself if there is none."""
    if not callable(activation):
        return one_of(activation, "activation, if it is not a callable,", ACTIVATIONS)
    return next((name for name, ufunc in _FUSED_UFUNCS.items() if ufunc is activation), activation)


class ELMFeatures(FeatureMap):
    """The inputs followed by a random hidden layer: `[X, activation(X @ weights_ + bias_)]`.

    Args:
        n_nodes: The width of the hidden layer.
        activation: "tanh", "sigmoid", "relu", "sin" or "identity", or the matching NumPy or SciPy
            ufunc, runs fused. Any other element-wise callable runs in blocks, and cannot be saved.
        weights_mean, weights_std: Weights are normal, with this mean and with a deviation of
            `weights_std / sqrt(n_inputs)`.
        bias_low, bias_high: Biases are uniform on this range.
        random_state: Seeds `numpy.random.default_rng` afresh at each fit.

    Example:
        >>> import fastcast as fc
        >>> fc.ELMFeatures(50).fit_transform([[0.5, 1.0], [2.0, 3.0]]).shape  # 2 inputs, 50 nodes
        (2, 52)
    """

    def __init__(
        self,
        n_nodes: int = 200,
        *,
        activation: Activation = "tanh",
        weights_mean: float = 0.0,
        weights_std: float = 1.0,
        bias_low: float = -1.0,
        bias_high: float = 1.0,
        random_state: Any = 817,
    ) -> None:
        self.n_nodes = n_nodes
        self.activation = activation
        self.weights_mean = weights_mean
        self.weights_std = weights_std
        self.bias_low = bias_low
        self.bias_high = bias_high
        self.random_state = random_state

    def expansion(self, n_inputs: int) -> ELM:
        n_nodes = whole_number(self.n_nodes, "n_nodes")
        activation = fused_activation(self.activation)
        mean = real_number(self.weights_mean, "weights_mean")
        std = real_number(self.weights_std, "weights_std", least=0)
        low = real_number(self.bias_low, "bias_low")
        high = real_number(self.bias_high, "bias_high", least=low)
        require_memory(
            24 * n_inputs * n_nodes, f"{n_inputs:,} x {n_nodes:,} weights", "Use fewer nodes."
        )
        rng = np.random.default_rng(deepcopy(self.random_state))
        weights = rng.normal(mean, std / np.sqrt(n_inputs), (n_inputs, n_nodes))
        return ELM(weights, rng.uniform(low, high, n_nodes), activation)

    @property
    def weights_(self) -> Array:
        """The (inputs, nodes) weights. Assign a new array to change them."""
        return self._layer.weights

    @weights_.setter
    def weights_(self, weights: Any) -> None:
        self._adopt(RowPlan(replace(self._layer, weights=as_finite(weights, "weights_").copy())))

    @property
    def bias_(self) -> Array:
        """The bias of each node. Assign a new array to change it."""
        return self._layer.bias

    @bias_.setter
    def bias_(self, bias: Any) -> None:
        self._adopt(RowPlan(replace(self._layer, bias=as_finite(bias, "bias_").copy())))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the inputs, and then "elm0", "elm1" and so on for the nodes."""
        names = self._input_names(input_features)
        return np.array([*names, *(f"elm{node}" for node in range(len(self.bias_)))], dtype=object)

    @property
    def _layer(self) -> ELM:
        assert isinstance(self.plan_.expansion, ELM)
        return self.plan_.expansion

    def _saved_params(self) -> dict[str, Any]:
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        activation = fused_activation(self.activation)
        return super()._saved_params() | {"activation": activation, "random_state": seed}
