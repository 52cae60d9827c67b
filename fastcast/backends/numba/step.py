"""One step of a transition, and its slopes.

A step reads the flat histories y and u, whose current rows start at `y_now` and `u_now`. It works
in an array from `workspace`: a row of terms, one of the nodes' inputs, and slopes for each column.
"""

import numpy as np

from fastcast.backends.numba import activations
from fastcast.backends.numba.activations import activate, compiled, fma, inlined, reordering
from fastcast.backends.numba.structs import own, struct
from fastcast.backends.operands import hidden_layer, scaling_rows
from fastcast.plans import monomials
from fastcast.plans.rows import MONOMIALS, NODE_ACTIVATIONS
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array

TERMS, NODE_INPUTS, SLOPES = range(3)


@struct
class Model:
    """
    Attributes:
        layer: (1 + regressors, nodes), the biases first.
        weights: (width, terms), the intercepts first.
    """

    scaling: Array
    segments: Array
    layer: Array
    activation: int
    weights: Array
    y_taps: Array
    u_taps: Array
    u_channels: int
    difference: bool
    limit: float

    @classmethod
    def of(cls, plan: Transition) -> "Model":
        expansion, elm = plan.row.expansion, hidden_layer(plan.row.expansion)
        segments = monomials.segments(expansion) if isinstance(expansion, MONOMIALS) else ()
        return cls(
            scaling_rows(plan.row, DOUBLE),
            own(segments, np.int64).reshape(-1, 4),
            own(np.concatenate([elm.bias[None], elm.weights])),
            NODE_ACTIVATIONS.index(str(elm.activation)),
            own(plan.row.readout_rows().T),
            *plan.taps,
            plan.u_channels,
            bool(plan.difference),
            float(plan.limit),
        )


@compiled
def workspace(model: Model) -> Array:
    return np.empty((SLOPES + len(model.weights), model.weights.shape[1]))


@reordering
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def add_scaled(to: Array, by: float, values: Array) -> None:
    for i in range(len(to)):
        to[i] = fma(by, values[i], to[i])


@compiled
def copy(to: Array, values: Array) -> None:
    """Numba's own assignment to a slice is slow to compile and to run."""
    for i in range(len(to)):
        to[i] = values[i]


@compiled
def expand(model: Model, y: Array, y_now: int, u: Array, u_now: int, work: Array) -> None:
    terms, scaling, layer = work[TERMS], model.scaling, model.layer
    y_taps, u_taps, segments = model.y_taps, model.u_taps, model.segments
    terms[0] = 1
    for i in range(scaling.shape[1]):
        value = y[y_now + y_taps[i]] if i < len(y_taps) else u[u_now + u_taps[i - len(y_taps)]]
        terms[1 + i] = (value - scaling[0, i]) * scaling[1, i]
    for r in range(len(segments)):
        factor, source, target = 1 + segments[r, 0], 1 + segments[r, 1], 1 + segments[r, 2]
        for j in range(segments[r, 3]):
            terms[target + j] = terms[factor] * terms[source + j]
    if layer.shape[1]:
        sums, nodes = work[NODE_INPUTS, : layer.shape[1]], terms[len(layer) :]
        copy(sums, layer[0])
        for i in range(1, len(layer)):
            add_scaled(sums, terms[i], layer[i])
        copy(nodes, sums)
        activate(nodes, model.activation)


@compiled
def advance(model: Model, y: Array, y_now: int, u: Array, u_now: int, work: Array) -> bool:
    """Expands, and writes the current row. Returns False if that has diverged."""
    expand(model, y, y_now, u, u_now, work)
    weights, bounded = model.weights, True
    for k in range(len(weights)):
        value = dot(weights[k], work[TERMS])
        y[y_now + k] = value + y[y_now + k - len(weights)] if model.difference else value
        bounded &= abs(y[y_now + k]) <= model.limit
    return bounded


@compiled
def linearise(model: Model, work: Array) -> None:
    """After `expand`, writes the slopes by the unscaled regressors to work[SLOPES:, 1:]. Each term
    hands its weight back to what it was made of. What `difference` adds is left out."""
    terms, scaling, layer, segments = work[TERMS], model.scaling, model.layer, model.segments
    node_slopes, first = work[NODE_INPUTS], len(layer)
    for j in range(layer.shape[1]):
        node_slopes[j] = _slope(model.activation, node_slopes[j], terms[first + j])
    for k in range(len(model.weights)):
        slopes = work[SLOPES + k]
        copy(slopes, model.weights[k])
        for r in range(len(segments) - 1, -1, -1):
            factor, source, target = 1 + segments[r, 0], 1 + segments[r, 1], 1 + segments[r, 2]
            for j in range(segments[r, 3]):
                slopes[source + j] += slopes[target + j] * terms[factor]
                slopes[factor] += slopes[target + j] * terms[source + j]
        through = slopes[first:]
        for j in range(layer.shape[1]):
            through[j] *= node_slopes[j]
        for i in range(1, first):
            slopes[i] = (slopes[i] + dot(layer[i], through)) * scaling[1, i - 1]


@inlined
def _slope(activation: int, z: float, h: float) -> float:
    if activation == activations.TANH:
        return 1 - h * h
    if activation == activations.SIGMOID:
        return h * (1 - h)
    if activation == activations.RELU:
        return 1.0 * (z > 0)
    if activation == activations.SIN:
        return np.cos(z)
    return 3 * z * z if activation == activations.CUBE else 1.0
