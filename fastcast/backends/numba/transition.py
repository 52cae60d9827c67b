"""The loops over time of a transition: free runs in lockstep, and their derivatives."""

from contextlib import nullcontext
from functools import cached_property

import numpy as np

from fastcast.backends.numba import kernels
from fastcast.backends.numba.activations import compiled, inlined
from fastcast.backends.numba.step import SLOPES, Model, advance, copy, expand, linearise, workspace
from fastcast.backends.numba.structs import handle, own
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array
from fastcast.support.indexing import slices

# Sensitivities decay in a stable system, and arithmetic on subnormal numbers is slow.
_NEGLIGIBLE = 1e-100
# Fewer runs do not fill the vectors of the row kernels.
_FEWEST_IN_LOCKSTEP = 8


@compiled
def _propagate(rows: Array, slopes: Array, taps: Array, difference: bool) -> None:
    steps, width = slopes.shape[:2]
    for step in range(steps):
        now = len(rows) - (steps - step) * width
        for k in range(width):
            row = rows[now + k]
            for i in range(len(taps) + difference):
                is_tap = i < len(taps)
                earlier = rows[now + (taps[i] if is_tap else k - width)]
                slope = slopes[step, k, i] if is_tap else 1.0
                for j in range(len(row)):
                    row[j] += slope * earlier[j]
            for j in range(len(row)):
                row[j] = 0.0 if abs(row[j]) < _NEGLIGIBLE else row[j]


@compiled
def _pull_back(pulls: Array, slopes: Array, taps: Array, difference: bool) -> None:
    steps, width = slopes.shape[:2]
    for step in range(steps - 1, -1, -1):
        now = len(pulls) - (steps - step) * width
        for k in range(width):
            for i in range(len(taps)):
                pulls[now + taps[i]] += slopes[step, k, i] * pulls[now + k]
            if difference:
                pulls[now + k - width] += pulls[now + k]


class NumbaSimulator:
    """Reads the model's weights at each call, since an engine changes them in place."""

    def __init__(self, plan: Transition) -> None:
        self.plan, self.model = plan, Model.of(plan)
        self.handle = handle(self.model)

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        if len(out) < _FEWEST_IN_LOCKSTEP:
            _run_each(self.handle, y_past.copy(), u_past.copy(), u.copy(), out, valid_steps)
            return
        model, runs = self.model, (y_past, u_past, u, out, valid_steps)
        tables = *self._tables, model.weights.T.copy()

        def in_lockstep(part: slice) -> None:
            # Copying gives every array the same layout, so that Numba compiles the loop once.
            given = (each[part].copy() for each in runs[:3])
            _run(self.handle, *tables, *given, out[part], valid_steps[part])

        with blas_threads(1) if len(out) > kernels.TILE else nullcontext():
            on_threads(in_lockstep, slices(len(out), kernels.TILE))

    def slopes(self, y: Array, u: Array, steps: int) -> Array:
        plan = self.plan
        out = np.empty((len(y), steps, plan.width, plan.row.n_inputs))
        starts = plan.y_depth * plan.width, plan.u_depth * plan.u_channels
        _slopes_of_each(self.handle, own(y), own(u), *starts, out)
        return out

    @cached_property
    def _tables(self) -> tuple[Array, Array]:
        return kernels.expansion_operands(self.plan.row.expansion, DOUBLE)[1:3]


class NumbaTransition(NumbaSimulator, ReferenceTransition):
    """NumPy does well whatever has no loop over time."""

    propagate = staticmethod(_propagate)
    pull_back = staticmethod(_pull_back)

    def __init__(self, plan: Transition) -> None:
        NumbaSimulator.__init__(self, plan)
        ReferenceTransition.__init__(self, plan)


@compiled
def run_one(model: Model, y: Array, y_now: int, u: Array, u_now: int) -> int:
    """Fills y from its current row on. Returns the steps that it ran before diverging."""
    work, width = workspace(model), len(model.weights)
    steps = (len(y) - y_now) // width
    for step in range(steps):
        if not advance(model, y, y_now + step * width, u, u_now + step * model.u_channels, work):
            return step
    return steps


@compiled
def _run_each(
    model: Model, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array
) -> None:
    y_now, u_now = y_past.shape[1], u_past.shape[1]
    ys, us = np.empty(y_now + out.shape[1]), np.empty(u_now + u.shape[1])
    for run in range(len(out)):
        copy(ys[:y_now], y_past[run])
        copy(us[:u_now], u_past[run])
        copy(us[u_now:], u[run])
        valid_steps[run] = run_one(model, ys, y_now, us, u_now)
        for i in range(out.shape[1]):
            out[run, i] = ys[y_now + i] if i < valid_steps[run] * len(model.weights) else 0


@compiled
def _slopes_of_each(model: Model, y: Array, u: Array, y_now: int, u_now: int, out: Array) -> None:
    work, (count, steps, width, _) = workspace(model), out.shape
    for run in range(count):
        for step in range(steps):
            expand(
                model, y[run], y_now + step * width, u[run], u_now + step * model.u_channels, work
            )
            linearise(model, work)
            for k in range(width):
                copy(out[run, step, k], work[SLOPES + k, 1:])


@compiled
def _run(
    model: Model,
    stems: Array,
    layer: Array,
    readout: Array,
    y_past: Array,
    u_past: Array,
    u: Array,
    out: Array,
    valid_steps: Array,
) -> None:
    count, width = len(out), readout.shape[1]
    scaling, y_taps, u_taps, u_channels = (
        model.scaling,
        model.y_taps,
        model.u_taps,
        model.u_channels,
    )
    X, y = np.empty((count, scaling.shape[1])), np.empty((count, width))
    valid_steps[:] = 0
    for step in range(out.shape[1] // width):
        for run in range(count):
            for j, tap in enumerate(y_taps):
                X[run, j] = _value_at(y_past, out, run, step * width + tap)
            for j, tap in enumerate(u_taps):
                X[run, len(y_taps) + j] = _value_at(u_past, u, run, step * u_channels + tap)
        if len(stems):
            kernels.score_polynomial(scaling, stems, readout, X, y)
        else:
            kernels.run_elm(scaling, layer, model.activation, readout, X, y)
        for run in range(count):
            bounded = valid_steps[run] == step
            for k in range(width):
                if model.difference:
                    y[run, k] += _value_at(y_past, out, run, (step - 1) * width + k)
                bounded &= abs(y[run, k]) <= model.limit
            valid_steps[run] += bounded
            for k in range(width):
                out[run, step * width + k] = y[run, k] if bounded else 0


@inlined
def _value_at(past: Array, future: Array, run: int, at: int) -> float:
    return past[run, at] if at < 0 else future[run, at]
