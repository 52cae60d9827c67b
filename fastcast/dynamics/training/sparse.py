"""Chooses a few of a design's features, and makes a design that computes only those."""

from dataclasses import replace

import numpy as np

from fastcast.dynamics.training.design import Design
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.training.selection import forward_selection
from fastcast.plans import monomials
from fastcast.plans.rows import (
    ELM,
    Expansion,
    Linear,
    Polynomial,
    RowPlan,
    Scaling,
    SparsePolynomial,
)
from fastcast.ridge.factoring import algebra_threads, gram_factor
from fastcast.support.checks import Array

MOST_AUTOMATIC_TERMS = 100
# Sums of squares cannot tell an error below this share of the target's from none.
_ROUNDING = 1e-11


def ranked_terms(design: Design, spans: Spans, count: int | None) -> Array:
    """The features that forward selection takes, in order. Without a `count`, as many as Schwarz's
    criterion allows."""
    n, first = design.features.n_outputs, int(design.features.expansion.include_bias)
    if count is not None and count > n - first:
        raise ValueError(f"terms={count}, but the features have only {n - first}. Ask for fewer.")
    gram = gram_factor(design.features, design.rows(spans))[1]
    sizes = np.sqrt(np.maximum(gram.diagonal()[n:], 1e-300))
    cross = gram[first:n, n:] / sizes
    with algebra_threads(n):
        ranked, savings = forward_selection(
            gram[first:n, first:n],
            cross,
            np.arange(n - first),
            count or min(MOST_AUTOMATIC_TERMS, max(1, spans.count // 4)),
        )
    if count is None:
        left = np.maximum(1 - savings.cumsum() / len(sizes), _ROUNDING)
        costs = spans.count * np.log(left) + np.arange(len(left)) * np.log(spans.count)
        ranked = ranked[: 1 + np.argmin(costs)]
        least = len(sizes) * left[len(ranked) - 1] * np.log(spans.count) / spans.count
        ranked = _pruned(ranked, gram[first:n, first:n], cross, max(least, _ROUNDING))
    return first + ranked


def _pruned(ranked: Array, gram: Array, cross: Array, least: float) -> Array:
    """Drops early picks that later ones have made needless: those that now save under `least`."""
    while len(ranked) > 1:
        inverse = np.linalg.pinv(gram[np.ix_(ranked, ranked)], hermitian=True)
        savings = np.square(inverse @ cross[ranked]).sum(axis=1) / (inverse.diagonal() + 1e-300)
        if savings.min() > least:
            break
        ranked = np.delete(ranked, np.argmin(savings))
    return ranked


def restricted(design: Design, chosen: Array) -> Design:
    expansion, inputs, terms = _restricted(design.features.expansion, np.sort(chosen))
    used = design.regressors.mask(design.data).copy()
    used[np.flatnonzero(used)] = np.isin(np.arange(design.features.n_inputs), inputs)
    old = design.features.scaling
    features = RowPlan(expansion, old and Scaling(old.mean[inputs], old.scale[inputs]))
    regressors = design.regressors._replace(used=used)
    return replace(design, regressors=regressors, features=features, terms=terms)


def _restricted(expansion: Expansion, chosen: Array) -> tuple[Expansion, Array, Array]:
    """Returns the expansion, the inputs that it reads, and which of its features were chosen. The
    others are factors of those."""
    n = expansion.n_inputs
    if isinstance(expansion, Polynomial):
        powers = monomials.powers(expansion)[chosen]
        inputs = np.flatnonzero(powers.any(axis=0))
        wanted = [tuple(np.arange(len(inputs)).repeat(each).tolist()) for each in powers[:, inputs]]
        column: dict[tuple[int, ...], int] = {(i,): i for i in range(len(inputs))}
        products = []
        for factors in (term[:degree] for term in wanted for degree in range(2, len(term) + 1)):
            if factors not in column:
                column[factors] = len(column)
                products.append((column[factors[:-1]], factors[-1]))
        sparse = SparsePolynomial(len(inputs), np.array(products, np.int64).reshape(-1, 2))
        return sparse, inputs, np.array([each in wanted for each in column])
    if isinstance(expansion, ELM) and len(nodes := chosen[chosen >= n] - n):
        layer = replace(expansion, weights=expansion.weights[:, nodes], bias=expansion.bias[nodes])
        return layer, np.arange(n), np.append(np.isin(np.arange(n), chosen), nodes >= 0)
    return Linear(len(chosen)), chosen, np.ones(len(chosen), bool)
