"""The arithmetic of a predictive controller's solve. The reference chooses the steps."""

import numpy as np

from fastcast.backends.numba.activations import compiled
from fastcast.backends.numba.active_set import Bounds, minimise
from fastcast.backends.numba.step import (
    SLOPES,
    Model,
    add_scaled,
    copy,
    expand,
    linearise,
    workspace,
)
from fastcast.backends.numba.structs import handle, method, own, struct
from fastcast.backends.numba.transition import run_one
from fastcast.backends.reference.gauss_newton import Problem, Result, Run, Situation, descend
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import Array


@struct
class Scene:
    """A `Situation`, with the flat histories and steps of the rows in y and of the inputs in u.
    Compiled code finds the methods of `Problem` on it."""

    model: Model
    bounds: Bounds
    y: Array
    u: Array
    last: Array
    bias: Array
    setpoint: Array
    output: Array
    controls: Array


class NumbaProblem(Problem):
    def __init__(self, control: ControlPlan) -> None:
        self.control, plan, steps = control, control.model, control.steps
        model, centre = Model.of(plan), own(control.u.centre)
        self._intercept, self._fitted = model.weights[:, 0], model.weights[:, 0].copy()
        self._scene = Scene(
            handle(model),
            handle(Bounds.of(control)),
            np.zeros((plan.y_depth + steps) * plan.width),
            np.zeros((plan.u_depth + steps) * plan.u_channels),
            centre.copy(),
            np.zeros(control.channels),
            np.zeros((steps, control.channels)),
            own(control.output[1:]),
            own(control.controls, np.int64),
        )
        self._handle = handle(self._scene)
        self._settings = self._scene.last, centre, own(control.u.spread), float(control.unit)
        # This compiles the kernels, which must not happen inside a control loop.
        _descend(self._handle, np.zeros((control.horizon, len(centre))), *self._settings, 0)

    def solve(self, situation: Situation, warm: Array) -> Result:
        scene, past = self._scene, len(situation.u_past)
        self._intercept[...] = self._fitted + situation.offset
        scene.y[: len(situation.y_past)] = situation.y_past
        scene.u[:past], scene.u[past:] = situation.u_past, situation.inputs.ravel()
        scene.last[...], scene.bias[...] = situation.last, situation.bias
        scene.setpoint[...] = situation.setpoint
        return _descend(self._handle, own(warm), *self._settings, self.control.max_iterations)


_descend = compiled(descend)


@method
def feasible(scene: Scene, given: Array) -> Array:
    bounds, plan = scene.bounds, np.empty(given.shape)
    for t in range(len(plan)):
        for k in range(len(scene.last)):
            before = plan[t - 1, k] if t else scene.last[k]
            moved = min(max(given[t, k], before + bounds.du_low[k]), before + bounds.du_high[k])
            plan[t, k] = min(max(moved, bounds.low[k]), bounds.high[k])
    return plan


@method
def predict(scene: Scene, plan: Array) -> Run:
    model, y, u, outputs = scene.model, scene.y.copy(), scene.u.copy(), scene.setpoint.copy()
    steps, width, inputs = len(outputs), len(model.weights), model.u_channels
    y_now, u_now = len(y) - steps * width, len(u) - steps * inputs
    for t in range(steps):
        for k in range(len(scene.controls)):
            u[u_now + t * inputs + scene.controls[k]] = plan[min(t, len(plan) - 1), k]
    diverged = run_one(model, y, y_now, u, u_now) < steps
    for t in range(steps):
        copy(outputs[t], scene.bias)
        for k in range(width):
            add_scaled(outputs[t], y[y_now + t * width + k], scene.output[k])
    return Run(y, u, outputs, diverged)


@method
def step(
    scene: Scene, plan: Array, run: Run, damping: float, cost: float
) -> tuple[Array, Array, bool]:
    jacobian = np.zeros((run.outputs.size, plan.size))
    _jacobian(scene, scene.model, run.y, run.u, jacobian)
    return minimise(
        scene.bounds, scene.last, plan, run.outputs, scene.setpoint, jacobian, damping, cost
    )


@method
def cost(scene: Scene, plan: Array, outputs: Array) -> float:
    bounds, total = scene.bounds, 0.0
    for t in range(len(outputs)):
        for j in range(outputs.shape[1]):
            value = outputs[t, j]
            excess = value - min(max(value, bounds.y_low[j]), bounds.y_high[j])
            total += bounds.y_weight[j] * (value - scene.setpoint[t, j]) ** 2
            total += bounds.penalty[j] * excess**2
    for t in range(len(plan)):
        for k in range(plan.shape[1]):
            total += bounds.weight[k] * (plan[t, k] - (plan[t - 1, k] if t else scene.last[k])) ** 2
    return total


@compiled
def _jacobian(scene: Scene, model: Model, y: Array, u: Array, out: Array) -> None:
    """Adds the slopes of the flat outputs by the flat plan to `out`, by the chain rule."""
    (steps, channels), width, inputs = scene.setpoint.shape, len(model.weights), model.u_channels
    y_taps, u_taps, controls, n = model.y_taps, model.u_taps, scene.controls, out.shape[1]
    work, rows = workspace(model), np.zeros((len(y), n))
    for t in range(steps):
        y_now, reach = len(y) - (steps - t) * width, min((t + 1) * len(controls), n)
        expand(model, y, y_now, u, len(u) - (steps - t) * inputs, work)
        linearise(model, work)
        for k in range(width):
            row, slopes = rows[y_now + k, :reach], work[SLOPES + k, 1:]
            if model.difference:
                copy(row, rows[y_now + k - width])
            for i in range(len(y_taps)):
                add_scaled(row, slopes[i], rows[y_now + y_taps[i]])
            for i in range(len(u_taps)):
                read, channel = divmod(t * inputs + u_taps[i], inputs)
                for c in range(len(controls) if read >= 0 else 0):
                    if controls[c] == channel:
                        held = min(read * len(controls), n - len(controls))
                        row[held + c] += slopes[len(y_taps) + i]
            for j in range(channels):
                if scene.output[k, j]:
                    add_scaled(out[t * channels + j, :reach], scene.output[k, j], row)
