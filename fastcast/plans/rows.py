"""What a fit ends in: frozen records that say what to compute, and know nothing of how."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.support.checks import Array, require_memory

ACTIVATIONS = ("tanh", "sigmoid", "relu", "sin", "identity")


@record
class Polynomial:
    n_inputs: int
    degree: int
    interaction_only: bool = False
    include_bias: bool = True

    def __post_init__(self) -> None:
        expect(type(self.n_inputs) is type(self.degree) is int, "sizes must be whole numbers")
        expect(self.n_inputs > 0 and self.degree >= 0, "a polynomial needs inputs and a degree")
        count = f"{self.n_features:,}" if self.n_features < 1e18 else "over 10^18"
        require_memory(
            40 * self.n_features,
            f"Degree {self.degree} on {self.n_inputs} inputs makes {count} features, which",
            "Lower the degree, or use ELMFeatures.",
        )

    @property
    def top_degree(self) -> int:
        return min(self.degree, self.n_inputs) if self.interaction_only else self.degree

    @property
    def has_kernel(self) -> bool:
        return self.degree > 0

    @cached_property
    def n_features(self) -> int:
        if min(self.n_inputs, self.degree) > 100:
            return 2**100  # a lower bound; the exact count could take minutes to find
        if self.interaction_only:
            count = sum(math.comb(self.n_inputs, k) for k in range(self.top_degree + 1))
        else:
            count = math.comb(self.n_inputs + self.degree, self.degree)
        return count - (not self.include_bias)


@record
class ELM:
    """[x, activation(x @ weights + bias)]. With no nodes, it is the identity."""

    weights: Array
    bias: Array
    activation: str | Callable[[Array], Array]

    def __post_init__(self) -> None:
        expect_array(self.weights, "the ELM's weights", None, None)
        expect_array(self.bias, "the ELM's bias", self.weights.shape[1])
        expect(self.n_inputs > 0, "an ELM needs inputs")
        expect(callable(self.activation) or self.activation in ACTIVATIONS, "unknown activation")

    @property
    def n_inputs(self) -> int:
        return self.weights.shape[0]

    @property
    def n_features(self) -> int:
        return sum(self.weights.shape)

    @property
    def has_kernel(self) -> bool:
        return not callable(self.activation)


def no_expansion(n_inputs: int) -> ELM:
    return ELM(np.empty((n_inputs, 0)), np.empty(0), "identity")


@record
class Scaling:
    """(x - mean) / scale."""

    mean: Array
    scale: Array

    def __post_init__(self) -> None:
        expect_array(self.mean, "the mean", None)
        expect_array(self.scale, "the scale", len(self.mean))
        expect((self.scale > 0).all(), "the scale must be positive")


@record
class Readout:
    """features @ weights + intercept."""

    weights: Array
    intercept: Array

    def __post_init__(self) -> None:
        expect_array(self.weights, "the readout's weights", None, None)
        expect_array(self.intercept, "the intercept", self.weights.shape[1])
        expect(len(self.intercept), "a readout needs outputs")


@record
class RowPlan:
    """A function of each row alone: scale it, expand it and, given a readout, score it."""

    expansion: Polynomial | ELM
    scaling: Scaling | None = None
    readout: Readout | None = None

    def __post_init__(self) -> None:
        if self.scaling is not None:
            expect(len(self.scaling.mean) == self.n_inputs, "the scaling does not fit the inputs")
        if self.readout is not None:
            fits = len(self.readout.weights) == self.expansion.n_features
            expect(fits, "the readout does not fit the features")

    @property
    def n_inputs(self) -> int:
        return self.expansion.n_inputs

    @property
    def n_outputs(self) -> int:
        return self.expansion.n_features if self.readout is None else len(self.readout.intercept)
