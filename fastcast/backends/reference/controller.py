"""A predictive controller's state in Python, as in csrc/runtime/controller.hpp."""

from typing import Any

import numpy as np

from fastcast.backends.protocol import Engine
from fastcast.backends.reference.engine import has_shape
from fastcast.backends.reference.gauss_newton import Problem, Situation
from fastcast.plans.control import STATUSES
from fastcast.support.checks import Array


class PythonController:
    def __init__(self, problem: Problem, observer: Engine) -> None:
        self._plan, self._problem, self.observer = problem.control, problem, observer
        self._controls = np.array(self._plan.controls, np.intp)
        self._measured = np.array(self._plan.measured, np.intp)

    def restart(self, last: Array, residual: Array, plan: Array) -> None:
        self.last, self.residual = last.copy(), residual.copy()
        self._inputs = np.tile(last, (self._plan.steps, 1))
        self._inputs[: self._plan.horizon, self._controls] = plan.reshape(self._plan.horizon, -1)
        self._prediction = np.full(self._plan.steps * self._plan.channels, np.nan)
        self.elapsed = self.status = self.iterations = 0
        self.converged = self._is_blind = False

    def planned(self) -> Array:
        return self._inputs[: self._plan.horizon].copy()

    def predicted(self) -> Array:
        return self._prediction.flatten()

    def solve(self, setpoint: Any, out: Any, measured: Any) -> Array | None:
        plan, model = self._plan, self._plan.model
        is_checked = has_shape(setpoint, plan.steps, plan.channels) and (
            measured is None
            or (plan.measured and has_shape(measured, plan.steps, len(plan.measured)))
        )
        given = [setpoint] if measured is None else [setpoint, measured]
        if (
            out is not None
            or not is_checked
            or any(np.count_nonzero(~np.isfinite(x)) for x in given)
        ):
            return None
        later = np.arange(self.elapsed, self.elapsed + plan.horizon)
        warm = self._inputs[: plan.horizon].take(later, 0, mode="clip").take(self._controls, 1)
        if plan.measured:
            known = self.last[self._measured] if measured is None else measured
            self._inputs[:, self._measured] = known

        state, u_past = self.observer.history()
        y_past = np.zeros(model.y_depth * model.width)
        y_past[: model.n_starts] = state[: model.n_starts]
        disturbances = state[: plan.observer.latent][-plan.observer.y_channels :]
        offset = _affine(plan.offset, disturbances)
        setpoint = np.minimum(np.maximum(setpoint, plan.y.least_target), plan.y.most_target)
        held, bias = self.last[self._controls], plan.output[0] + self.residual
        situation = Situation(offset, y_past, u_past, self._inputs, held, bias, setpoint)
        result = self._problem.solve(situation, warm)

        self._inputs[: plan.horizon, self._controls], self._prediction = result.plan, result.outputs
        self.converged, self.iterations, self.elapsed = result.converged, result.iterations, 0
        misses = np.count_nonzero(np.abs(result.outputs[-1] - setpoint[-1]) > plan.y.band)
        applies = [True, misses, not result.converged, self._is_blind, result.diverged]
        self.status = max(status for status, holds in enumerate(applies) if holds)
        return self._inputs[0].copy()

    def observe(self, y: Any, u: Any) -> bool:
        plan = self._plan
        if not (has_shape(y, plan.channels) and has_shape(u, len(self.last))):
            return False
        expected = self.last.copy()
        expected[self._controls] = self._inputs[min(self.elapsed, plan.horizon - 1), self._controls]
        self.last = np.where(np.isfinite(u), u, expected)
        with np.errstate(over="ignore", invalid="ignore"):
            row = _affine(plan.encoder, y) if len(plan.encoder) else y
        is_known = np.abs(row) <= plan.model.limit
        if is_known.all() and len(plan.encoder):
            unexplained = y - _affine(plan.output, row)
            self.residual = self.residual + plan.residual_rate * (unexplained - self.residual)
        self._is_blind = not (is_known.all() and np.isfinite(u).all())
        if not self.observer.observe(np.where(is_known, row, np.nan), self.last):
            (state, inputs), covariances = self.observer.history(), self.observer.covariances()
            assert covariances
            self.observer.reset(state, np.append(inputs, self.last)[len(u) :], covariances[0])
        self.elapsed = min(self.elapsed + 1, plan.horizon)
        self.status = STATUSES.index("no_measurement") if self._is_blind else self.status
        return True


def _affine(weights: Array, values: Array) -> Array:
    return weights[0] + values @ weights[1:]
