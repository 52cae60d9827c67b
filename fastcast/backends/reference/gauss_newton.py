"""One solve of a predictive controller: Gauss-Newton steps with a line search."""

from typing import NamedTuple

import numpy as np

from fastcast.backends.reference.active_set import minimise
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.plans.control import ControlPlan
from fastcast.support.checks import Array

# A solve has converged once no control moves by this share of its spread, or once a step promises
# less than this share of the cost. The last step is still taken, so the error is smaller.
STEP_TOLERANCE, COST_TOLERANCE = 1e-4, 1e-9
# Steps shrink by about the share by which the last one missed its promise, so the next need not be
# computed to know that it is small. They are never trusted to shrink faster than this.
FASTEST_RATE = 0.02
# The least cost of moving a control by one spread. It holds still those that affect nothing.
LEAST_DAMPING = 1e-8
# With more damping, a step may be small only for that reason. One without it must confirm the end.
TRUSTED_DAMPING = 1e-2
# Armijo's share of the promised decrease, and the most times that a step is shortened to reach it.
SUFFICIENT_DECREASE, MOST_TRIALS = 1e-4, 12


class Result(NamedTuple):
    plan: Array
    outputs: Array
    converged: bool
    diverged: bool
    iterations: int


class Run(NamedTuple):
    """The flat histories and steps of rows and of inputs, and the (steps, outputs)."""

    y: Array
    u: Array
    outputs: Array
    diverged: bool


class Situation(NamedTuple):
    """
    Attributes:
        offset: What the disturbances add to the model's intercept.
        inputs: (steps, inputs), of which the measured ones are read.
        last: The controls last applied.
    """

    offset: Array
    y_past: Array
    u_past: Array
    inputs: Array
    last: Array
    bias: Array
    setpoint: Array


class Problem:
    def __init__(self, control: ControlPlan) -> None:
        self.control = control

    def solve(self, situation: Situation, warm: Array) -> Result:
        control, self._now = self.control, situation
        weights = control.model.weights().reshape(control.model.width, -1)
        weights[:, 0] += situation.offset
        self._kernels = ReferenceTransition(control.model.with_weights(weights.ravel()))
        settings = control.u.centre, control.u.spread, control.unit, control.max_iterations
        with np.errstate(all="ignore"):
            return descend(self, warm, situation.last, *settings)

    def step(self, plan: Array, run: Run, damping: float, cost: float) -> tuple[Array, Array, bool]:
        """The changes of the plan and of the linearised outputs, and whether they are optimal."""
        jacobian, now = self._jacobian(run), self._now
        step, is_optimal = minimise(
            self.control, now.last, plan, run.outputs, now.setpoint, jacobian, damping, cost
        )
        return step, (jacobian @ step.ravel()).reshape(run.outputs.shape), is_optimal

    def feasible(self, plan: Array) -> Array:
        """Clips each control to its rate and then to its range, which wins if the two disagree."""
        u, rows = self.control.u, [self._now.last]
        for row in plan:
            moved = np.minimum(np.maximum(row, rows[-1] + u.du_low), rows[-1] + u.du_high)
            rows.append(np.minimum(np.maximum(moved, u.low), u.high))
        return np.array(rows[1:])

    def predict(self, plan: Array) -> Run:
        control, inputs = self.control, self._now.inputs.copy()
        inputs[:, control.controls] = plan[np.minimum(np.arange(control.steps), len(plan) - 1)]
        rows, valid = np.empty((1, control.steps * control.model.width)), np.empty(1, np.int64)
        future = inputs.reshape(1, -1)
        self._kernels.simulate(
            self._now.y_past[None], self._now.u_past[None], future, rows, valid, 1
        )
        outputs = self._now.bias + rows.reshape(control.steps, -1) @ control.output[1:]
        runs = np.append(self._now.y_past, rows), np.append(self._now.u_past, inputs)
        return Run(*runs, outputs, valid[0] < control.steps)

    def cost(self, plan: Array, outputs: Array) -> float:
        u, y = self.control.u, self.control.y
        errors, excess = outputs - self._now.setpoint, outputs - np.clip(outputs, y.low, y.high)
        moves = np.diff(plan, axis=0, prepend=self._now.last[None])
        return (errors**2 @ y.weight + excess**2 @ y.penalty).sum() + (moves**2 @ u.weight).sum()

    def _jacobian(self, run: Run) -> Array:
        """The slopes of the flat outputs by the flat plan."""
        control, model = self.control, self.control.model
        (y_taps, u_taps), steps, count = model.taps, control.steps, len(control.controls)
        slopes = self._kernels.slopes(run.y[None], run.u[None], steps)[0]
        n = control.horizon * count
        inputs = np.zeros((model.u_depth + steps, model.u_channels, n))
        held = np.minimum(np.arange(steps), control.horizon - 1)
        inputs[model.u_depth :, control.controls] = np.eye(n).reshape(-1, count, n)[held]
        read = (model.u_depth + np.arange(steps))[:, None] * model.u_channels + u_taps
        direct = slopes[..., len(y_taps) :] @ inputs.reshape(-1, n)[read]
        rows = np.vstack([np.zeros((len(self._now.y_past), n)), direct.reshape(-1, n)])
        ReferenceTransition.propagate(rows, slopes, y_taps, model.difference)
        return (control.output[1:].T @ rows[len(self._now.y_past) :].reshape(direct.shape)).reshape(
            -1, n
        )


def descend(
    problem: Problem,
    warm: Array,
    last: Array,
    centre: Array,
    spread: Array,
    unit: float,
    max_iterations: int,
) -> Result:
    """The Numba back end compiles this function too, so it keeps to what Numba supports."""
    plan = problem.feasible(warm)
    run = problem.predict(plan)
    for held in (last, centre):
        if run.diverged:
            plan = problem.feasible(np.zeros_like(warm) + held)
            run = problem.predict(plan)
    if run.diverged:
        plan = problem.feasible(np.zeros_like(warm) + last)
        return Result(plan, np.full_like(run.outputs, np.nan), False, True, 0)

    cost, damping = problem.cost(plan, run.outputs), 0.0
    for iteration in range(1, max_iterations + 1):
        damping += LEAST_DAMPING * unit
        step, change, is_optimal = problem.step(plan, run, damping, cost)
        promised = cost - problem.cost(plan + step, run.outputs + change)
        moves = np.abs(step / spread)
        largest = moves.max()
        if not np.isfinite(promised + largest):
            return Result(plan, run.outputs, False, True, iteration)
        is_damped = damping > (TRUSTED_DAMPING + LEAST_DAMPING) * unit
        if largest < STEP_TOLERANCE and is_damped:
            damping = 0.0
            continue
        if largest < STEP_TOLERANCE:
            plan = problem.feasible(plan + step)
            return Result(plan, run.outputs + change, is_optimal, False, iteration)

        length, is_flat = 1.0, abs(promised) < COST_TOLERANCE * cost
        for count in range(MOST_TRIALS + 1):
            trial, fall = problem.feasible(plan + length * step), length * abs(promised)
            ahead = problem.predict(trial)
            reached = np.inf if ahead.diverged else problem.cost(trial, ahead.outputs)
            if reached < cost - SUFFICIENT_DECREASE * fall:
                break
            if is_flat or length * largest < STEP_TOLERANCE or count == MOST_TRIALS:
                is_least = count < MOST_TRIALS and promised > -COST_TOLERANCE * cost
                return Result(plan, run.outputs, is_optimal and is_least, False, iteration)
            # The least point of the parabola through both costs and the slope at the start.
            length *= min(max(fall / (reached - cost + 2 * fall), 0.1), 0.5)
        # Gauss-Newton leaves out the model's own curvature, which matters where errors stay
        # large. What the step fell short by measures it, and damps the next step.
        missed = reached - problem.cost(trial, run.outputs + length * change)
        rate = length if length < 1 else min(max(abs(missed / promised), FASTEST_RATE), 1)
        is_done = is_flat or rate * largest < STEP_TOLERANCE
        if is_done and is_optimal and not is_damped:
            return Result(trial, ahead.outputs, True, False, iteration)
        damping = 0.0 if is_done else max(missed, 0) / np.square(length * moves).sum()
        plan, run, cost = trial, ahead, reached
    return Result(plan, run.outputs, False, False, max_iterations)
