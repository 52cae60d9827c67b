"""A multilayer perceptron of quantiles, and one run of its training, as plain arrays."""

from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.support.checks import Array

# One AVX-512 vector of float32.
OUTPUTS = 16
# Each layer reads the table of dropout masks this many rows further on than the one before.
DROPOUT_SHIFT = 97

InputTables = list[tuple[Array, Array]]
"""(table, index) pairs. Sample i's inputs are row index[i] of each float32 table, end to end, so
that what many samples share is stored once."""


@record("network_plan")
class NetworkPlan:
    """`depth` ReLU layers of `width` units, then a linear one with an output for each of `levels`.
    A linear function of the inputs, the skip, is added to every output.

    Attributes:
        input_rows: Rows low, high, mean and gain, for (clip(x, low, high) - mean) * gain.
        weights: Each layer's (inputs, outputs) matrix and its bias, then the skip's weights.
    """

    width: int
    depth: int
    levels: Array
    input_rows: Array
    weights: Array

    def __post_init__(self) -> None:
        expect(self.depth > 0 and self.width > 0 and self.width % OUTPUTS == 0, "impossible layers")
        expect_array(self.levels, "the network's levels", OUTPUTS)
        expect_array(self.input_rows, "the network's input scaling", 4, None)
        shapes = weight_shapes(self.input_rows.shape[1], self.width, self.depth)
        expect_array(self.weights, "the network's weights", sum(map(np.prod, shapes)))


def weight_shapes(n_inputs: int, width: int, depth: int) -> list[tuple[int, ...]]:
    sizes = [n_inputs, *[width] * depth, OUTPUTS]
    layers = [shape for a, b in zip(sizes, sizes[1:], strict=False) for shape in ((a, b), (b,))]  # noqa: RUF007
    return [*layers, (n_inputs,)]


class QuantileMix(NamedTuple):
    """Output k of a sample is reference + scale * weights[k] @ sinh(gain * quantiles).

    Attributes:
        scale, reference: (windows, 1) and (windows, steps). Each step of a window is a sample.
    """

    weights: Array
    gain: float
    scale: Array
    reference: Array


class Schedule(NamedTuple):
    """Steps of Adam on the pinball loss, summed over the levels and averaged over a batch.

    The state has four rows: the weights, Adam's two moments, and a running mean of the weights.

    Attributes:
        order: (steps, batch): the samples of each step.
        rate, averaging: For each step, the learning rate, and the new weights' share of the mean.
        decay: For each weight, its decoupled weight decay.
        keep: (rows, width) dropout masks, each entry 0 or one common factor. The samples of a run
            take them in turn.
    """

    order: Array
    rate: Array
    averaging: Array
    decay: Array
    keep: Array
    momentum_rate: float = 0.1
    variance_rate: float = 0.01
