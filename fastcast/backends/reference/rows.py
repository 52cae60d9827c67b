"""Row plans and Gram matrices, written as their formulas."""

from collections.abc import Callable
from itertools import combinations, combinations_with_replacement

import numpy as np

from fastcast.plans.rows import ELM, Polynomial, RowPlan, SparsePolynomial
from fastcast.support.checks import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": np.tanh,
    "sigmoid": lambda z: np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z))),
    "relu": lambda z: np.maximum(z, 0),
    "sin": np.sin,
    "identity": lambda z: z,
    "cube": lambda z: z * z * z,
}


def monomial_factors(plan: Polynomial | SparsePolynomial) -> list[tuple[int, ...]]:
    """The inputs that each feature multiplies."""
    if isinstance(plan, SparsePolynomial):
        terms: list[tuple[int, ...]] = [(i,) for i in range(plan.n_inputs)]
        for earlier, factor in plan.products.tolist():
            terms.append((*terms[earlier], factor))
        return terms
    choose = combinations if plan.interaction_only else combinations_with_replacement
    degrees = range(0 if plan.include_bias else 1, plan.degree + 1)
    return [term for degree in degrees for term in choose(range(plan.n_inputs), degree)]


def polynomial_features(plan: Polynomial | SparsePolynomial, X: Array) -> Array:
    return np.column_stack([X[:, term].prod(axis=1) for term in monomial_factors(plan)])


def elm_features(plan: ELM, X: Array) -> Array:
    activation = plan.activation if callable(plan.activation) else ACTIVATIONS[plan.activation]
    return np.hstack([X, activation(X @ plan.weights + plan.bias)])


def evaluate(plan: RowPlan, X: Array) -> Array:
    X = X.astype(np.float64)
    if plan.scaling:
        X = (X - plan.scaling.mean) / plan.scaling.scale
    match plan.expansion:
        case Polynomial() | SparsePolynomial():
            X = polynomial_features(plan.expansion, X)
        case ELM():
            X = elm_features(plan.expansion, X)
    return X @ plan.readout.weights + plan.readout.intercept if plan.readout else X


class ReferenceGramSum:
    def __init__(self, columns: int) -> None:
        self._sum = np.zeros((columns, columns))

    def add(
        self, left: Array, right: Array, shift: Array, root_weight: Array | None, threads: int
    ) -> None:
        Z = np.column_stack([np.hstack([left, right]) - shift, np.ones(len(left))])
        if root_weight is not None:
            Z *= root_weight[:, None]
        self._sum += Z.T @ Z

    def total(self) -> Array:
        return self._sum
