"""Adam on the quantile network. BLAS does the products, and all between them is fused."""

import numpy as np

from fastcast.backends.numba.activations import compiled
from fastcast.backends.numba.structs import own
from fastcast.plans.network import DROPOUT_SHIFT, InputTables, NetworkPlan, Schedule, weight_shapes
from fastcast.support.checks import Array

F = np.float32
# As in the reference: they keep subnormal numbers and division by zero away.
_LEAST_MOMENT, _EPSILON = F(1e-20), F(1e-8)


def train_network(
    plan: NetworkPlan, start: Array, tables: InputTables, answers: Array, schedule: Schedule
) -> Array:
    state, shapes = own(start, F), weight_shapes(plan.input_rows.shape[1], plan.width, plan.depth)
    _train(
        state,
        np.array(shapes[:-1:2]),
        own(plan.levels, F),
        own(plan.input_rows, F),
        tuple(np.require(table, F, ["C", "W"]) for table, _ in tables),
        np.array([index[schedule.order] for _, index in tables], np.int64),
        own(answers[schedule.order], F),
        *(own(each, F) for each in schedule[1:5]),
        F(schedule.momentum_rate),
        F(schedule.variance_rate),
    )
    return state


@compiled
def _train(
    state: Array,
    shapes: Array,
    levels: Array,
    input_rows: Array,
    tables: tuple[Array, ...],
    indices: Array,
    answers: Array,
    rate: Array,
    averaging: Array,
    decay: Array,
    keep: Array,
    momentum_rate: float,
    variance_rate: float,
) -> None:
    (steps, batch), depth, n_inputs = answers.shape, len(shapes) - 1, shapes[0, 0]
    gradient, skipped = np.empty_like(state[0]), np.empty(batch, F)
    values = [np.empty((batch, n_inputs), F)] + [np.empty((batch, n), F) for n in shapes[:, 1]]
    errors = [np.empty_like(each) for each in values]
    layers, slopes = _layers(state[0], shapes), _layers(gradient, shapes)
    for step in range(steps):
        x, column = values[0], 0
        for k in range(len(tables)):
            _gather(tables[k], indices[k, step], input_rows, column, x)
            column += tables[k].shape[1]
        for n in range(depth + 1):
            np.dot(values[n], layers[n][:-1], values[n + 1])
            if n < depth:
                first_mask = step * batch + DROPOUT_SHIFT * (n + 1)
                _rectify(values[n + 1], layers[n][-1], keep, first_mask)
        np.dot(x, state[0, -n_inputs:], skipped)
        _pinball(values[-1], layers[-1][-1], levels, answers[step], skipped, errors[-1])
        np.dot(skipped, x, gradient[-n_inputs:])
        for n in range(depth, -1, -1):
            np.dot(values[n].T, errors[n + 1], slopes[n][:-1])
            _sum_rows(errors[n + 1], slopes[n][-1])
            if n:
                np.dot(errors[n + 1], layers[n][:-1].T, errors[n])
                _pass_back(errors[n], values[n], keep, step * batch + DROPOUT_SHIFT * n)
        _adam(state, gradient, decay, momentum_rate, variance_rate, rate[step], averaging[step])


@compiled
def _layers(flat: Array, shapes: Array) -> list[Array]:
    """Views of each layer's matrix, with its bias as one more row."""
    layers, at = [], 0
    for n in range(len(shapes)):
        rows, columns = shapes[n, 0] + 1, shapes[n, 1]
        layers.append(flat[at : at + rows * columns].reshape(rows, columns))
        at += rows * columns
    return layers


@compiled
def _gather(table: Array, index: Array, input_rows: Array, column: int, x: Array) -> None:
    first = np.uint64(column)
    for i in range(len(x)):
        row = np.uint64(index[i])
        for j in range(table.shape[1]):
            at = first + np.uint64(j)
            clipped = min(max(table[row, j], input_rows[0, at]), input_rows[1, at])
            x[i, at] = (clipped - input_rows[2, at]) * input_rows[3, at]


@compiled
def _rectify(values: Array, bias: Array, keep: Array, first_mask: int) -> None:
    for i in range(len(values)):
        mask = np.uint64((first_mask + i) % len(keep))
        for j in range(len(bias)):
            values[i, j] = max(values[i, j] + bias[j], F(0)) * keep[mask, j]


@compiled
def _pass_back(errors: Array, values: Array, keep: Array, first_mask: int) -> None:
    for i in range(len(values)):
        mask = np.uint64((first_mask + i) % len(keep))
        for j in range(values.shape[1]):
            errors[i, j] *= keep[mask, j] * F(values[i, j] > 0)


@compiled
def _pinball(
    outputs: Array, bias: Array, levels: Array, answers: Array, skipped: Array, errors: Array
) -> None:
    """Writes the loss's slopes by the outputs to `errors`, and by the skip over `skipped`."""
    share = F(1 / len(outputs))
    for i in range(len(outputs)):
        total = F(0)
        for j in range(len(levels)):
            is_above = outputs[i, j] + bias[j] + skipped[i] >= answers[i]
            errors[i, j] = (F(is_above) - levels[j]) * share
            total += errors[i, j]
        skipped[i] = total


@compiled
def _sum_rows(rows: Array, out: Array) -> None:
    out[:] = 0
    for i in range(len(rows)):
        for j in range(len(out)):
            out[j] += rows[i, j]


@compiled
def _adam(
    state: Array,
    gradient: Array,
    decay: Array,
    momentum_rate: float,
    variance_rate: float,
    rate: float,
    averaging: float,
) -> None:
    weights, momentum, variance, average = state[0], state[1], state[2], state[3]
    for i in range(len(gradient)):
        mean = momentum[i] + momentum_rate * (gradient[i] - momentum[i])
        momentum[i] = mean if abs(mean) >= _LEAST_MOMENT else F(0)
        square = variance[i] + variance_rate * (gradient[i] * gradient[i] - variance[i])
        variance[i] = max(square, _LEAST_MOMENT)
    for i in range(len(gradient)):
        weights[i] -= rate * (
            momentum[i] / (np.sqrt(variance[i]) + _EPSILON) + decay[i] * weights[i]
        )
    for i in range(len(gradient)):
        average[i] += averaging * (weights[i] - average[i])
