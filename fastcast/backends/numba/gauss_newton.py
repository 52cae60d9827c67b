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
from fastcast.backends.numba.structs import own, struct
from fastcast.backends.numba.transition import run_one
from fastcast.backends.reference.gauss_newton import Problem, Run, Situation
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import Array


@struct
class Scene:
    """A `Situation`, with the flat histories and steps of the rows in y and of the inputs in u."""

    y: Array
    u: Array
    last: Array
    bias: Array
    setpoint: Array
    output: Array
    controls: Array


class NumbaProblem(Problem):
    def __init__(self, control: ControlPlan) -> None:
        self.control, model, steps = control, control.model, control.steps
        self._model = Model.of(model)
        self._intercept = self._model.weights[:, 0].copy()
        self._scene = Scene(
            np.zeros((model.y_depth + steps) * model.width),
            np.zeros((model.u_depth + steps) * model.u_channels),
            own(control.u.centre),
            np.zeros(control.channels),
            np.zeros((steps, control.channels)),
            own(control.output[1:]),
            own(control.controls, np.int64),
        )
        scene = _handle(tuple(vars(self._scene).values()))
        self._handles = scene, self._model.handle(), Bounds.handle_of(control)
        # This compiles the kernels, which must not happen inside a control loop.
        plan = self._feasible(np.zeros((control.horizon, len(control.controls))))
        self._predict(plan)
        run = Run(self._scene.y, self._scene.u, self._scene.setpoint)
        self._step(plan, run, control.unit, self._cost(plan, run.outputs))

    def _enter(self, situation: Situation) -> None:
        scene, past = self._scene, len(situation.u_past)
        self._model.weights[:, 0] = self._intercept + situation.offset
        scene.y[: len(situation.y_past)] = situation.y_past
        scene.u[:past], scene.u[past:] = situation.u_past, situation.inputs.ravel()
        scene.last[...], scene.bias[...] = situation.last, situation.bias
        scene.setpoint[...] = situation.setpoint

    def _feasible(self, plan: Array) -> Array:
        return _feasible(self._handles[2], self._scene.last, own(plan))

    def _predict(self, plan: Array) -> Run | None:
        y, u, outputs = self._scene.y.copy(), self._scene.u.copy(), self._scene.setpoint.copy()
        return Run(y, u, outputs) if _predict(*self._handles[:2], plan, y, u, outputs) else None

    def _cost(self, plan: Array, outputs: Array) -> float:
        return np.float64(_cost(self._handles[0], self._handles[2], plan, outputs))

    def _step(
        self, plan: Array, run: Run, damping: float, cost: float
    ) -> tuple[Array, Array, bool]:
        (scene, model, bounds), known = self._handles, self._scene
        jacobian = np.zeros((run.outputs.size, plan.size))
        _jacobian(scene, model, run.y, run.u, jacobian)
        moved, change = plan.copy(), np.empty(run.outputs.shape)
        arrays = known.last, run.outputs, known.setpoint, jacobian, moved, change
        is_optimal = minimise(bounds, *arrays, float(damping), float(cost))
        return moved - plan, change, is_optimal


@compiled
def _handle(values: tuple) -> Scene:
    return Scene(*values)


@compiled
def _feasible(bounds: Bounds, last: Array, plan: Array) -> Array:
    for t in range(len(plan)):
        for k in range(len(last)):
            before = plan[t - 1, k] if t else last[k]
            moved = min(max(plan[t, k], before + bounds.du_low[k]), before + bounds.du_high[k])
            plan[t, k] = min(max(moved, bounds.low[k]), bounds.high[k])
    return plan


@compiled
def _predict(scene: Scene, model: Model, plan: Array, y: Array, u: Array, outputs: Array) -> bool:
    steps, width, inputs = len(outputs), len(model.weights), model.u_channels
    y_now, u_now = len(y) - steps * width, len(u) - steps * inputs
    for t in range(steps):
        for k in range(len(scene.controls)):
            u[u_now + t * inputs + scene.controls[k]] = plan[min(t, len(plan) - 1), k]
    if run_one(model, y, y_now, u, u_now) < steps:
        return False
    for t in range(steps):
        copy(outputs[t], scene.bias)
        for k in range(width):
            add_scaled(outputs[t], y[y_now + t * width + k], scene.output[k])
    return True


@compiled
def _cost(scene: Scene, bounds: Bounds, plan: Array, outputs: Array) -> float:
    total = 0.0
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
