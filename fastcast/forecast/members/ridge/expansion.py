"""Fitting a feature map's scale to the inputs that a forecaster gives it."""

from dataclasses import replace

import numpy as np

from fastcast.features import FeatureMap
from fastcast.plans.rows import ELM, Expansion, Polynomial
from fastcast.support.checks import Array

_INPUTS_PER_NODE = 3.5
_MOST_MONOMIALS = 4000


def fitted_expansion(features: FeatureMap, sample: Array, most_nodes: int) -> Expansion:
    """An ELM's nodes each read a few inputs, since effects are mostly of a few at a time; and each
    is rescaled to the spread that it would have on independent unit inputs."""
    expansion = features.expansion(sample.shape[1])
    if isinstance(expansion, Polynomial) and expansion.n_features > _MOST_MONOMIALS:
        raise ValueError(
            f"Degree {expansion.degree} on {sample.shape[1]} inputs makes "
            f"{expansion.n_features:,} features, and a forecaster takes {_MOST_MONOMIALS:,}. "
            "Use a lower degree, fewer covariates, or model='elm'."
        )
    if not isinstance(expansion, ELM):
        return expansion
    dense, bias = expansion.weights[:, :most_nodes], expansion.bias[:most_nodes]
    inputs = min(_INPUTS_PER_NODE, 1 + len(dense) / 3)
    chance = np.random.default_rng(len(dense)).random(dense.shape)
    weights = dense * (chance <= np.maximum(inputs / len(dense), chance.min(axis=0)))
    spread = (sample @ weights).std(axis=0)
    weights *= np.sqrt(np.square(dense).sum(axis=0).mean()) / np.maximum(spread, 0.1 / len(dense))
    return replace(expansion, weights=weights, bias=bias - sample.mean(axis=0) @ weights)
