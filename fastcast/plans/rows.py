"""Plans that map each row on its own: scaling, feature expansion and a linear readout."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

ACTIVATIONS = ("tanh", "sigmoid", "relu", "sin", "identity")
# Only trained nodes may be cubes: random ones would grow without bound.
NODE_ACTIVATIONS = (*ACTIVATIONS, "cube")


class Expansion(Protocol):
    """A fixed map from a row of inputs to a row of features."""

    @property
    def n_inputs(self) -> int: ...

    @property
    def n_features(self) -> int: ...

    @property
    def include_bias(self) -> bool:
        """Whether the first feature is the constant 1."""

    @property
    def has_kernel(self) -> bool:
        """Whether a back end can compute it in one kernel, with no help from Python."""

    @property
    def is_unbounded(self) -> bool:
        """Whether features can outgrow any multiple of the inputs, so that outliers blow up."""


@record("linear")
class Linear:
    """The identity: the features are the inputs."""

    n_inputs: int

    include_bias, has_kernel, is_unbounded = False, True, False

    def __post_init__(self) -> None:
        expect(type(self.n_inputs) is int and self.n_inputs > 0, "a linear model needs inputs")

    @property
    def n_features(self) -> int:
        return self.n_inputs


@record("polynomial")
class Polynomial:
    """Every monomial of the inputs up to `degree`, in the order that `monomials` describes."""

    n_inputs: int
    degree: int
    interaction_only: bool = False
    include_bias: bool = True

    is_unbounded = True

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


@record("sparse_polynomial")
class SparsePolynomial:
    """The inputs, then a few monomials. Each row of `products` is an earlier feature, and the
    input that multiplies it."""

    n_inputs: int
    products: Array

    include_bias, has_kernel, is_unbounded = False, True, True

    def __post_init__(self) -> None:
        expect(type(self.n_inputs) is int and self.n_inputs > 0, "a polynomial needs inputs")
        expect(
            self.products.dtype == np.int64 and self.products.shape[1:] == (2,), "wrong products"
        )
        earlier, factor = self.products.T
        fits = (earlier < self.n_inputs + np.arange(len(earlier))) & (factor < self.n_inputs)
        expect((fits & (earlier >= 0) & (factor >= 0)).all(), "a product lacks its factors")

    @property
    def n_features(self) -> int:
        return self.n_inputs + len(self.products)


MONOMIALS = (Polynomial, SparsePolynomial)


@record("elm")
class ELM:
    """The inputs, then an extreme learning machine's layer: activation(x @ weights + bias)."""

    weights: Array
    bias: Array
    activation: str | Callable[[Array], Array]

    include_bias, is_unbounded = False, False

    def __post_init__(self) -> None:
        expect_array(self.weights, "the ELM's weights", None, None)
        expect_array(self.bias, "the ELM's bias", self.weights.shape[1])
        expect(self.n_inputs > 0, "an ELM needs inputs")
        is_known = callable(self.activation) or self.activation in NODE_ACTIVATIONS
        expect(is_known, "unknown activation")

    @property
    def n_inputs(self) -> int:
        return self.weights.shape[0]

    @property
    def n_features(self) -> int:
        return sum(self.weights.shape)

    @property
    def has_kernel(self) -> bool:
        return not callable(self.activation)


@record("scaling")
class Scaling:
    """Standardises the inputs: (x - mean) / scale."""

    mean: Array
    scale: Array

    def __post_init__(self) -> None:
        expect_array(self.mean, "the mean", None)
        expect_array(self.scale, "the scale", len(self.mean))
        expect((self.scale > 0).all(), "the scale must be positive")


@record("readout")
class Readout:
    """The linear output layer: features @ weights + intercept."""

    weights: Array
    intercept: Array

    def __post_init__(self) -> None:
        expect_array(self.weights, "the readout's weights", None, None)
        expect_array(self.intercept, "the intercept", self.weights.shape[1])
        expect(len(self.intercept), "a readout needs outputs")


@record("row_plan")
class RowPlan:
    """A function of each row alone: scale it, expand it and, given a readout, score it."""

    expansion: Expansion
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

    def readout_rows(self) -> Array:
        """(terms, outputs) weights, the intercept first. A constant feature is added to it."""
        assert self.readout is not None
        weights, constant = self.readout.weights, self.readout.intercept
        if self.expansion.include_bias:
            weights, constant = weights[1:], constant + weights[0]
        return np.concatenate([constant[None], weights])
