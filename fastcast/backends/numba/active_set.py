"""The quadratic program in each Gauss-Newton step, by a primal active-set method.

csrc/kernels/control/active_set.hpp explains pinned controls, linked steps and pressed outputs. This
version factors the Hessian of the free blocks anew for each step.
"""

from typing import Any

import numpy as np

from fastcast.backends.numba.activations import compiled, inlined
from fastcast.backends.numba.step import add_scaled, dot
from fastcast.backends.numba.structs import own, struct
from fastcast.backends.reference.active_set import TINY
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import Array

# The rows of the marks, and of the bounds and values that they refer to.
PINNED, LINKED, PRESSED = range(3)
# Rounding cannot resolve a smaller share of a direction's curvature.
_LEAST_CURVATURE = 1e-11


@struct
class Bounds:
    """The leading fields of `Controls`, and then those of `Outputs`."""

    low: Array
    high: Array
    du_low: Array
    du_high: Array
    weight: Array
    spread: Array
    y_low: Array
    y_high: Array
    y_weight: Array
    penalty: Array
    y_spread: Array
    unit: float

    @classmethod
    def of(cls, plan: ControlPlan) -> "Bounds":
        values: list[Any] = [*map(own, (*plan.u[:6], *plan.y[:5])), float(plan.unit)]
        return cls(*values)


@compiled
def minimise(
    bounds: Bounds,
    last: Array,
    plan: Array,
    outputs: Array,
    setpoint: Array,
    jacobian: Array,
    damping: float,
    cost: float,
) -> tuple[Array, Array, bool]:
    """Returns the changes of the plan and of the outputs, and whether they are optimal."""
    (rows, n), m, channels = jacobian.shape, len(last), outputs.shape[1]
    table = np.zeros((5, 3, max(rows, n)))
    values, low, high, marks, falls = table[0], table[1], table[2], table[3], table[4]
    _start(bounds, last, plan.ravel(), outputs.ravel(), channels, values, low, high, marks)
    gradient, hessian, descent = np.zeros(n), np.zeros((n, n)), falls[PINNED, :n]
    is_soft = False
    for r in range(rows):
        t, j = divmod(r, channels)
        _add_square(
            hessian, gradient, jacobian[r], bounds.y_weight[j], outputs[t, j] - setpoint[t, j]
        )
        is_soft |= bounds.penalty[j] > 0
        if marks[PRESSED, r]:
            excess = values[PRESSED, r] - (high if marks[PRESSED, r] > 0 else low)[PRESSED, r]
            _add_square(hessian, gradient, jacobian[r], bounds.penalty[j], excess)
    for i in range(n):
        weight = bounds.weight[i % m]
        gradient[i] += weight * values[LINKED, i]
        hessian[i, i] += weight + damping / bounds.spread[i % m] ** 2
        if i >= m:
            gradient[i - m] -= weight * values[LINKED, i]
            hessian[i - m, i - m] += weight
            hessian[i, i - m] -= weight
            hessian[i - m, i] -= weight

    is_optimal, released = False, (-1, 0, 0.0)
    for _ in range(4 * (n + rows * is_soft) + 8):
        _newton_step(hessian, gradient, marks, m, descent)
        for i in range(m, n):
            falls[LINKED, i] = descent[i] - descent[i - m]
        for r in range(rows):
            falls[PRESSED, r] = dot(descent, jacobian[r])
        length, met = _first_in_the_way(values, falls, low, high, marks)
        add_scaled(values.ravel(), -length, falls.ravel())
        for i in range(n):
            gradient[i] -= length * dot(descent, hessian[i])
        kind, at, side = met
        if kind >= 0:
            # Rounding alone can turn a step back into the constraint that it has just left.
            if met == released:
                is_optimal = True
                break
            marks[kind, at], released = side, (-1, 0, 0.0)
            if kind == PRESSED:
                _add_square(hessian, gradient, jacobian[at], bounds.penalty[at % channels], 0.0)
            continue
        has_relaxed, released = False, (-1, 0, 0.0)
        for r in range(rows):
            excess = values[PRESSED, r] - (high if marks[PRESSED, r] > 0 else low)[PRESSED, r]
            if marks[PRESSED, r] * excess < -TINY * bounds.y_spread[r % channels]:
                _add_square(hessian, gradient, jacobian[r], -bounds.penalty[r % channels], excess)
                marks[PRESSED, r], has_relaxed = 0, True
        if not has_relaxed:
            released = _worst_held(gradient, marks, bounds.spread, TINY * (bounds.unit + cost))
            if released[0] < 0:
                is_optimal = True
                break
            marks[released[0], released[1]] = 0
    step, change = values[PINNED, :n], values[PRESSED, :rows]
    add_scaled(step, -1.0, plan.ravel())
    add_scaled(change, -1.0, outputs.ravel())
    return step.reshape(plan.shape), change.reshape(outputs.shape), is_optimal


@inlined
def _side(value: float, low: float, high: float, tiny: float) -> float:
    return 1.0 if value >= high - tiny else -1.0 if value <= low + tiny else 0.0


@compiled
def _start(
    bounds: Bounds,
    last: Array,
    plan: Array,
    outputs: Array,
    channels: int,
    values: Array,
    low: Array,
    high: Array,
    marks: Array,
) -> None:
    """Marks what holds at the start, with at most one pin in a block."""
    m = len(last)
    for k in range(m):
        least, most, tiny, has_pin = bounds.low[k], bounds.high[k], TINY * bounds.spread[k], False
        slowest, fastest = bounds.du_low[k], bounds.du_high[k]
        for i in range(k, len(plan), m):
            move = plan[i] - (plan[i - m] if i >= m else last[k])
            values[PINNED, i], values[LINKED, i] = plan[i], move
            low[LINKED, i], high[LINKED, i] = slowest, fastest
            low[PINNED, i] = least if i >= m else min(max(last[k] + slowest, least), most)
            high[PINNED, i] = most if i >= m else min(max(last[k] + fastest, least), most)
            marks[LINKED, i] = _side(move, slowest, fastest, tiny) if i >= m else 0.0
            has_pin &= marks[LINKED, i] != 0
            if not has_pin:
                marks[PINNED, i] = _side(plan[i], low[PINNED, i], high[PINNED, i], tiny)
                has_pin = marks[PINNED, i] != 0
    for r in range(len(outputs)):
        least, most = bounds.y_low[r % channels], bounds.y_high[r % channels]
        values[PRESSED, r], low[PRESSED, r], high[PRESSED, r] = outputs[r], least, most
        marks[PRESSED, r] = _side(outputs[r], least, most, 0.0)


@compiled
def _add_square(
    hessian: Array, gradient: Array, slopes: Array, weight: float, error: float
) -> None:
    """Adds half of weight * error**2. The slopes by later controls are zero, and are skipped."""
    reach = len(slopes)
    while reach and slopes[reach - 1] == 0:
        reach -= 1
    add_scaled(gradient[:reach], weight * error, slopes)
    for i in range(reach):
        add_scaled(hessian[i, :reach], weight * slopes[i], slopes)


@compiled
def _newton_step(hessian: Array, gradient: Array, marks: Array, m: int, descent: Array) -> None:
    """Writes the step of the free blocks, with its sign reversed."""
    n, count = len(gradient), 0
    is_held, block = marks[PINNED].copy(), np.empty(n, np.int64)
    for i in range(n - 1, m - 1, -1):
        if marks[LINKED, i] and is_held[i]:
            is_held[i - m] = 1
    for i in range(n):
        block[i] = block[i - m] if marks[LINKED, i] else -1 if is_held[i] else count
        count = max(count, block[i] + 1)
    # The last row is the gradient, which the Cholesky factoring solves for on its way.
    sums, factor = np.zeros((count + 1, n)), np.zeros((count + 1, count))
    for i in range(n):
        if block[i] >= 0:
            add_scaled(sums[block[i]], 1.0, hessian[i])
    add_scaled(sums[count], 1.0, gradient)
    for a in range(count + 1):
        row = factor[a]
        for i in range(n):
            if block[i] >= 0:
                row[block[i]] += sums[a, i]
        for b in range(a):
            row[b] = (row[b] - dot(row[:b], factor[b])) / factor[b, b]
        if a < count:
            row[a] = np.sqrt(max(row[a] - dot(row[:a], row), _LEAST_CURVATURE * row[a]))
    solution = factor[count]
    for a in range(count - 1, -1, -1):
        solution[a] /= factor[a, a]
        add_scaled(solution[:a], -solution[a], factor[a])
    for i in range(n):
        descent[i] = solution[block[i]] if block[i] >= 0 else 0.0


@compiled
def _first_in_the_way(
    values: Array, falls: Array, low: Array, high: Array, marks: Array
) -> tuple[float, tuple[int, int, float]]:
    """The share of the step that can be taken, and the kind, place and side of what it meets."""
    length, met = 1.0, (-1, 0, 0.0)
    for kind in range(len(values)):
        for i in range(values.shape[1]):
            fall = falls[kind, i]
            room = values[kind, i] - (high[kind, i] if fall < 0 else low[kind, i])
            if fall and not marks[kind, i] and room / fall < length:
                length, met = max(room / fall, 0.0), (kind, i, 1.0 if fall < 0 else -1.0)
    return length, met


@compiled
def _worst_held(
    gradient: Array, marks: Array, spread: Array, least: float
) -> tuple[int, int, float]:
    """The constraint whose multiplier has the wrong sign by most, if by more than `least`. That is
    the slope along the part of its block that it would set free."""
    n, m, worst = len(gradient), len(spread), (-1, 0, 0.0)
    for first in range(n):
        if marks[LINKED, first]:
            continue
        end, whole, before, pin = first, 0.0, 0.0, -1
        while end == first or (end < n and marks[LINKED, end]):
            whole, pin, end = whole + gradient[end], end if marks[PINNED, end] else pin, end + m
        for i in range(first, end, m):
            for kind, slope in ((PINNED, whole), (LINKED, -before if i <= pin else whole - before)):
                if marks[kind, i] * slope * spread[first % m] > least:
                    least = marks[kind, i] * slope * spread[first % m]
                    worst = kind, i, marks[kind, i]
            before += gradient[i]
    return worst
