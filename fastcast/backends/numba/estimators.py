"""The Kalman filter and recursive least squares, in place. csrc/kernels/dynamics explains them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends.numba.activations import compiled, inlined
from fastcast.backends.numba.step import SLOPES, TERMS, Model, add_scaled, copy, dot
from fastcast.backends.numba.structs import own, struct
from fastcast.backends.reference.estimators import (
    LARGEST_SURPRISE,
    LEAST_SURPRISE,
    LEVEL_RATE,
    SURPRISE_RATE,
)
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array


@struct
class Filter:
    """The fields of `FilterStart` come first. They are empty for a model without a filter.

    Attributes:
        covariance: Of the history, the current row and then the weights.
        size: Its one value is the count of those that are estimated so far.
        predicted: The measured columns of the last step, before they were corrected.
    """

    process: Array
    measurement: Array
    mean: Array
    variance: Array
    weights: Array
    first: Array
    rate: float
    covariance: Array
    size: Array
    level: Array
    surprise: Array
    predicted: Array

    @classmethod
    def of(cls, plan: Transition, start: FilterStart | None) -> "Filter":
        states = (plan.y_depth + 1) * plan.width if start else 0
        start = start or FilterStart._make([*[np.empty(0)] * 4, *[np.empty((0, 0))] * 2, 0.0])
        fixed: list[Any] = [*map(own, start[:-1]), float(start.rate)]
        most = states + len(start.weights)
        level = own(start.mean[plan.latent :])
        moving = [np.zeros((most, most)), own([states], np.int64), level, np.ones(1), level.copy()]
        return cls(*fixed, *moving)

    def copy(self) -> "Filter":
        moving = "covariance", "size", "level", "surprise", "predicted"
        return replace(self, **{name: getattr(self, name).copy() for name in moving})


@compiled
def restart(filter: Filter) -> None:
    """Forgets what was known of the state, but not of the weights."""
    P, variance = filter.covariance, filter.variance
    for i in range(len(P) - len(filter.weights)):
        for j in range(filter.size[0]):
            P[i, j] = P[j, i] = 0
        P[i, i] = variance[i % len(variance)]


@compiled
def filter_step(
    filter: Filter, model: Model, y: Array, measured: Array, learns: bool, work: Array
) -> None:
    """Corrects the history y, whose current row has been predicted and linearised in `work`, by
    the measurements that are not NaN. The covariance then moves on by a row."""
    P, width, states = filter.covariance, len(model.weights), len(y)
    if learns and filter.size[0] == states:
        filter.size[0] = len(P)
        _add_to_weights(P, 1.0, filter.first)
    size, now, at = filter.size[0], states - width, states - len(measured)
    _predict_covariance(filter, model, now, work)
    copy(filter.predicted, y[at:])
    for k in range(len(measured)):
        if not np.isnan(measured[k]):
            _correct(filter, model, y, at + k, measured[k], filter.measurement[k], learns)
    for i in range(now):
        copy(P[i, :size], P[i + width])
    for i in range(size):
        for j in range(now):
            P[i, j] = P[i, j + width]
    has_news, level = False, filter.level
    for k in range(len(measured) if learns else 0):
        if not np.isnan(measured[k]):
            has_news |= (filter.predicted[k] - level[k]) ** 2 > filter.measurement[k]
            level[k] += LEVEL_RATE * (measured[k] - level[k])
    if has_news and filter.rate:
        for i in range(size):
            for j in range(size):
                P[i, j] *= 1 - filter.rate
        _add_to_weights(P, filter.rate, filter.weights)


@inlined
def _add_to_weights(P: Array, share: float, matrix: Array) -> None:
    first = len(P) - len(matrix)
    for i in range(len(matrix)):
        add_scaled(P[first + i, first:], share, matrix[i])


@inlined
def _predict_covariance(filter: Filter, model: Model, now: int, work: Array) -> None:
    P, size, taps, width = filter.covariance, filter.size[0], model.y_taps, len(model.weights)
    terms = work[TERMS, : (size - now - width) // width]
    for k in range(width):
        row = P[now + k, :size]
        for j in range(size):
            row[j] = P[now + k - width, j] if model.difference else 0.0
        for i in range(len(taps)):
            add_scaled(row, work[SLOPES + k, 1 + i], P[now + taps[i]])
        for j in range(len(terms)):
            add_scaled(row, terms[j], P[now + width + k * len(terms) + j])
    for k in range(width):
        row = P[now + k, :size]
        for other in range(k, width):
            total = filter.process[k] if other == k else 0.0
            total += row[now + other - width] if model.difference else 0.0
            for i in range(len(taps)):
                total += work[SLOPES + other, 1 + i] * row[now + taps[i]]
            row[now + other] = total + dot(terms, row[now + width + other * len(terms) :])
        for j in range(size):
            P[j, now + k] = row[j]


@inlined
def _correct(
    filter: Filter, model: Model, y: Array, at: int, value: float, noise: float, learns: bool
) -> None:
    """Weights that do not learn keep their covariance."""
    P, size, states, surprise = filter.covariance, filter.size[0], len(y), filter.surprise
    root, error = 1 / np.sqrt(max(P[at, at], 0.0) + noise), value - y[at]
    if learns:
        most = LARGEST_SURPRISE * np.sqrt(surprise[0]) / root
        error = min(max(error, -most), most)
        surprise[0] += SURPRISE_RATE * ((error * root) ** 2 + LEAST_SURPRISE - surprise[0])
    gain = np.empty(size)
    for i in range(size):
        gain[i] = P[at, i] * root
    add_scaled(y, root * error, gain)
    if learns:
        add_scaled(model.weights.ravel(), root * error, gain[states:])
    for i in range(size):
        add_scaled(P[i, : size if learns or i < states else states], -gain[i], gain)


@struct
class LeastSquares:
    """The fields of `RlsStart` come first. They are empty for a model that learns otherwise.

    Attributes:
        skipped: 1 if the first feature is the constant, which is not among a step's terms.
        weights: (targets, terms), centred. They are NaN before the first row.
    """

    triangle: Array
    floor: Array
    mean: Array
    forgetting: float
    floor_rows: int
    skipped: int
    next_floor: Array
    weights: Array

    @classmethod
    def of(cls, plan: Transition, start: RlsStart | None) -> "LeastSquares":
        start = start or RlsStart(np.empty((0, 0)), np.empty((0, 0)), np.empty(0), 1, 0)
        return cls(
            own(start.triangle),
            own(start.floor),
            own(start.mean),
            float(start.forgetting),
            start.floor_rows,
            int(plan.row.expansion.include_bias),
            np.zeros(1, np.int64),
            np.full((plan.width, len(start.triangle)), np.nan),
        )

    def copy(self) -> "LeastSquares":
        moving = "triangle", "next_floor", "weights"
        return replace(self, **{name: getattr(self, name).copy() for name in moving})


@compiled
def regress(rls: LeastSquares, model: Model, y: Array, terms: Array) -> bool:
    """Adds the current row of y and its terms. Returns False if they are too large to square."""
    (width, count), mean, skipped = rls.weights.shape, rls.mean, rls.skipped
    row = np.ones(count + width)
    copy(row[skipped:count], terms)
    for k in range(width):
        row[count + k] = y[k - width] - (y[k - 2 * width] if model.difference else 0.0)
    for i in range(1, len(row)):
        row[i] -= mean[i - 1]
        if not abs(row[i]) < 1e100:
            return False
    if np.isnan(rls.weights[0, 0]):
        _solve(rls.triangle, rls.weights)
    _rotate_in(rls.triangle, row, 0, np.sqrt(rls.forgetting))
    for _ in range(rls.floor_rows):
        at = rls.next_floor[0]
        copy(row[:count], rls.floor[at])
        for k in range(width):
            row[count + k] = dot(rls.floor[at], rls.weights[k])
        _rotate_in(rls.triangle, row, at, 1.0)
        rls.next_floor[0] = (at + 1) % count
    _solve(rls.triangle, rls.weights)
    for k in range(width):
        centred = rls.weights[k]
        copy(model.weights[k], centred[skipped:])
        shift = dot(centred[1 + skipped :], mean[skipped:])
        model.weights[k, 0] = centred[0] + mean[count - 1 + k] - shift
    return True


@compiled
def _rotate_in(triangle: Array, row: Array, first: int, decay: float) -> None:
    for j in range(first, len(triangle)):
        upper, lower = triangle[j, j + 1 :], row[j + 1 :]
        a, b = decay * triangle[j, j], row[j]
        triangle[j, j] = length = np.sqrt(a * a + b * b)
        cosine, sine = a / length, b / length
        for i in range(len(upper)):
            above, below = decay * upper[i], lower[i]
            upper[i], lower[i] = cosine * above + sine * below, cosine * below - sine * above


@compiled
def _solve(triangle: Array, weights: Array) -> None:
    count = len(triangle)
    for j in range(count - 1, -1, -1):
        for k in range(len(weights)):
            known = dot(weights[k, j + 1 :], triangle[j, j + 1 :])
            weights[k, j] = (triangle[j, count + k] - known) / triangle[j, j]
