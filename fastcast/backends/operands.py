"""A plan's arrays, rearranged as the compiled back ends read them."""

import numpy as np

from fastcast.plans.rows import Polynomial, RowPlan
from fastcast.plans.transformer import Architecture
from fastcast.support.checks import Array


def scaling_rows(plan: RowPlan, dtype: np.dtype) -> Array:
    """Rows center, gain and offset, for scaled = (x - center) * gain + offset.

    The offset restores what rounding the mean to float32 loses: 0.03 on a mean of a million.
    """
    scaling, n = plan.scaling, plan.n_inputs
    mean, scale = (scaling.mean, scaling.scale) if scaling else (np.zeros(n), np.ones(n))
    center = mean.astype(dtype)
    return np.array([center, 1 / scale, -(mean - center) / scale], dtype)


def readout_rows(plan: RowPlan, dtype: np.dtype) -> Array:
    """(terms, outputs): the constant, then a row for each feature but a polynomial's bias."""
    assert plan.readout is not None
    weights, constant = plan.readout.weights, plan.readout.intercept
    if isinstance(plan.expansion, Polynomial) and plan.expansion.include_bias:
        weights, constant = weights[1:], constant + weights[0]
    return np.ascontiguousarray(np.vstack([constant, weights]), dtype)


def folding_pays(shape: Architecture) -> bool:
    folded = shape.future_tokens * (shape.d_model + shape.n_heads * shape.past_tokens)
    return folded < 0.7 * shape.d_model * shape.past_tokens


def folded_cross_attention(weights: Array, bias: Array, heads: int) -> list[tuple[Array, Array]]:
    """With few queries, it is cheaper to move them to the memory than to project all of that to
    keys and values. Gives each head's layer for its queries, then each head's for its results. The
    keys' bias drops out of the softmax."""
    keys, values = (np.hsplit(half, heads) for half in np.hsplit(weights, 2))
    for_queries = [(each.T, np.zeros(len(each))) for each in keys]
    return for_queries + list(zip(values, np.split(bias[len(weights) :], heads), strict=True))
