"""The quantile network and its training, in plain NumPy."""

import numpy as np

from fastcast.plans.network import (
    DROPOUT_SHIFT,
    InputTables,
    NetworkPlan,
    QuantileMix,
    Schedule,
    weight_shapes,
)
from fastcast.support.checks import Array


def network_quantiles(plan: NetworkPlan, tables: InputTables) -> Array:
    x = _inputs(plan, tables, slice(None))
    return np.sort(_activations(_split(plan, plan.weights), x, [1] * plan.depth)[-1])


def mix_quantiles(quantiles: Array, mix: QuantileMix, out: Array) -> None:
    # BLAS would start threads of its own, and round a sample by its place in the batch.
    mixed = np.einsum("kj,ij->ki", mix.weights, np.sinh(mix.gain * quantiles).astype(np.float64))
    out[:] = mixed.reshape(out.shape) * mix.scale + mix.reference


def train_network(
    plan: NetworkPlan, start: Array, tables: InputTables, answers: Array, schedule: Schedule
) -> Array:
    weights, momentum, variance, average = state = np.array(start, np.float32)
    gradient = np.empty_like(weights)
    layers, slopes = _split(plan, weights), _split(plan, gradient)
    keep, batch = schedule.keep.astype(np.float32), schedule.order.shape[1]
    for step, samples in enumerate(schedule.order):
        rows = step * batch + np.arange(batch)
        masks = [keep[(rows + DROPOUT_SHIFT * n) % len(keep)] for n in range(1, plan.depth + 1)]
        *inputs, quantiles = _activations(layers, _inputs(plan, tables, samples), masks)
        error = ((quantiles >= answers[samples, None]) - plan.levels) / np.float32(batch)
        slopes[-1][:] = error.sum(axis=1) @ inputs[0]
        for layer in range(plan.depth, -1, -1):
            slopes[2 * layer][:], slopes[2 * layer + 1][:] = (
                inputs[layer].T @ error,
                error.sum(axis=0),
            )
            if layer:
                error = error @ layers[2 * layer].T * (inputs[layer] > 0) * masks[layer - 1]
        momentum += schedule.momentum_rate * (gradient - momentum)
        momentum[np.abs(momentum) < 1e-20] = 0
        variance[:] = np.maximum(
            variance + schedule.variance_rate * (gradient**2 - variance), 1e-20
        )
        weights -= schedule.rate[step] * (
            momentum / (np.sqrt(variance) + 1e-8) + schedule.decay * weights
        )
        average += schedule.averaging[step] * (weights - average)
    return state


def _inputs(plan: NetworkPlan, tables: InputTables, samples: Array | slice) -> Array:
    low, high, mean, gain = plan.input_rows
    x = np.hstack([table[index[samples]] for table, index in tables])
    return (np.clip(x, low, high) - mean) * gain


def _split(plan: NetworkPlan, flat: Array) -> list[Array]:
    shapes = weight_shapes(plan.input_rows.shape[1], plan.width, plan.depth)
    pieces = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def _activations(layers: list[Array], x: Array, masks: list) -> list[Array]:
    """The inputs of each layer, and then the outputs."""
    values = [x]
    for matrix, bias, mask in zip(layers[::2], layers[1::2], masks, strict=False):
        values.append(np.maximum(values[-1] @ matrix + bias, 0) * mask)
    return [*values, values[-1] @ layers[-3] + layers[-2] + (x @ layers[-1])[:, None]]
