"""A plan's arrays, rearranged as the compiled back ends read them."""

import numpy as np

from fastcast.plans.rows import ELM, Expansion, RowPlan
from fastcast.plans.transformer import Architecture
from fastcast.support.checks import Array


def hidden_layer(expansion: Expansion) -> ELM:
    """The operands of the dense kernels. An expansion with no hidden layer gets one of no nodes."""
    if isinstance(expansion, ELM):
        return expansion
    return ELM(np.empty((expansion.n_inputs, 0)), np.empty(0), "identity")


def scaling_rows(plan: RowPlan, dtype: np.dtype) -> Array:
    """Returns the rows center, gain and offset of scaled = (x - center) * gain + offset.

    The offset restores what rounding the mean to float32 loses: 0.03 on a mean of a million.
    """
    scaling, n = plan.scaling, plan.n_inputs
    mean, scale = (scaling.mean, scaling.scale) if scaling else (np.zeros(n), np.ones(n))
    center = mean.astype(dtype)
    return np.array([center, 1 / scale, -(mean - center) / scale], dtype)


def readout_rows(plan: RowPlan, dtype: np.dtype) -> Array:
    return np.ascontiguousarray(plan.readout_rows(), dtype)


def should_fold(shape: Architecture) -> bool:
    # Compares multiplications. Folded products are small and less efficient, hence the margin.
    folded = shape.future_tokens * (shape.d_model + shape.n_heads * shape.past_tokens)
    return folded < 0.7 * shape.d_model * shape.past_tokens


def folded_cross_attention(weights: Array, bias: Array, heads: int) -> list[tuple[Array, Array]]:
    """Absorbs the key projection into the queries, and applies the value projection after the
    attention. With few queries, that is cheaper than projecting the whole encoder output. Returns
    each head's query layer, then each head's value layer. The key bias cancels in the softmax."""
    keys, values = (np.hsplit(half, heads) for half in np.hsplit(weights, 2))
    for_queries = [(each.T, np.zeros(len(each))) for each in keys]
    return for_queries + list(zip(values, np.split(bias[len(weights) :], heads), strict=True))
