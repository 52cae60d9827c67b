"""The loops over time of a transition: free runs in lockstep, and their derivatives."""

import numpy as np

from fastcast.backends.numba import kernels
from fastcast.backends.numba.activations import compiled, inlined
from fastcast.backends.operands import readout_rows, scaling_rows
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array
from fastcast.support.indexing import slices

# Sensitivities decay in a stable system, and arithmetic on subnormal numbers is slow.
_NEGLIGIBLE = 1e-100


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


class NumbaTransition(ReferenceTransition):
    """NumPy does well whatever has no loop over time."""

    propagate = staticmethod(_propagate)
    pull_back = staticmethod(_pull_back)

    def __init__(self, plan: Transition) -> None:
        super().__init__(plan)
        row = plan.row
        tables = kernels.expansion_operands(row.expansion, DOUBLE)[1:]
        self._row = scaling_rows(row, DOUBLE), *tables, readout_rows(row, DOUBLE)
        self._loop = *plan.taps, plan.u_channels, plan.difference, float(plan.limit)

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        runs = y_past, u_past, u, out, valid_steps
        if len(out) <= kernels.TILE:
            self._serial(*runs)
            return
        parts = ([each[part] for each in runs] for part in slices(len(out), kernels.TILE))
        with blas_threads(1):
            on_threads(lambda part: self._serial(*part), parts)

    def _serial(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array
    ) -> None:
        # Copying gives every array the same layout, so that Numba compiles the loop once.
        _run(*self._row, *self._loop, y_past.copy(), u_past.copy(), u.copy(), out, valid_steps)


@compiled
def _run(
    scaling: Array,
    stems: Array,
    layer: Array,
    activation: int,
    readout: Array,
    y_taps: Array,
    u_taps: Array,
    u_channels: int,
    difference: bool,
    limit: float,
    y_past: Array,
    u_past: Array,
    u: Array,
    out: Array,
    valid_steps: Array,
) -> None:
    count, width = len(out), readout.shape[1]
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
            kernels.run_elm(scaling, layer, activation, readout, X, y)
        for run in range(count):
            bounded = valid_steps[run] == step
            for k in range(width):
                if difference:
                    y[run, k] += _value_at(y_past, out, run, (step - 1) * width + k)
                bounded &= abs(y[run, k]) <= limit
            valid_steps[run] += bounded
            for k in range(width):
                out[run, step * width + k] = y[run, k] if bounded else 0


@inlined
def _value_at(past: Array, future: Array, run: int, at: int) -> float:
    return past[run, at] if at < 0 else future[run, at]
