"""A controller's problem written out for CasADi, and the solvers that it offers.

A peer takes its state from the controller's observer, so that only the solvers differ.
"""

import contextlib
import tempfile
import time

import casadi as ca
import numpy as np

from fastcast.backends.reference.gauss_newton import STEP_TOLERANCE
from fastcast.plans import monomials
from fastcast.plans.rows import ELM, MONOMIALS

_ACTIVATIONS = {
    "tanh": ca.tanh,
    "sigmoid": lambda z: 1 / (1 + ca.exp(-z)),
    "sin": ca.sin,
    "cube": lambda z: z**3,
}
_QUIET = {"print_time": False, "error_on_fail": False, "calc_lam_p": False}


class Problem:
    """The state is the model's own, then the past inputs: at least one row, for the first move."""

    def __init__(self, controller):
        self.engine, self.plan = controller._engine, controller._plan
        plan, model = self.plan, self.plan.model
        self.size = model.n_starts + max(model.u_depth, 1) * model.u_channels
        self.fixed = model.width + plan.channels + len(plan.measured)
        self.step = self._step()

    def parameters(self, setpoint):
        """The state; the row's offset, the outputs' bias and the measured inputs; the set point."""
        plan, (state, inputs), last = self.plan, self.engine.observer.history(), self.engine.last
        disturbances = state[: plan.observer.latent][-plan.observer.y_channels :]
        return np.r_[
            state[: plan.model.n_starts],
            inputs if len(inputs) else last,
            disturbances @ plan.offset[1:],
            plan.output[0] + self.engine.residual,
            last[list(plan.measured)],
            np.broadcast_to(setpoint, plan.channels),
        ]

    def symbols(self, kind):
        p = kind.sym("p", self.size + self.fixed + self.plan.channels)
        return p, *ca.vertsplit(p, [0, self.size, self.size + self.fixed, p.numel()])

    def _step(self):
        """Gives the next state, the outputs and the controls' moves."""
        plan, model, n = self.plan, self.plan.model, self.plan.model.n_starts
        x, v = ca.SX.sym("x", self.size), ca.SX.sym("v", len(plan.controls))
        fixed, u = ca.SX.sym("fixed", self.fixed), ca.SX(model.u_channels, 1)
        offset, bias, measured = ca.vertsplit(
            fixed, [0, model.width, model.width + plan.channels, self.fixed]
        )
        u[list(plan.controls + plan.measured)] = ca.vertcat(v, measured)
        whole, (y_taps, u_taps) = ca.vertcat(x, u), model.taps
        z = whole[np.r_[model.y_depth * model.width + y_taps, self.size + u_taps].tolist()]
        if scaling := model.row.scaling:
            z = (z - scaling.mean) * (1 / scaling.scale)
        features, expansion = ca.vertsplit(z), model.row.expansion
        if isinstance(expansion, MONOMIALS):
            for factor, source, _, length in monomials.segments(expansion):
                features += [features[factor] * features[source + i] for i in range(length)]
        if isinstance(expansion, ELM) and len(expansion.bias):
            nodes = ca.DM(expansion.weights.T) @ z + expansion.bias
            features.append(_ACTIVATIONS[expansion.activation](nodes))
        row = ca.DM(model.row.readout_rows().T) @ ca.vertcat(1, *features) + offset
        row += x[n - model.width : n] if model.difference else 0
        rows = row[:n, 0] if model.latent else ca.vertcat(x[:n, 0], row)[model.width :, 0]
        following = ca.vertcat(rows, whole[n + model.u_channels :])
        moves = v - x[[self.size - model.u_channels + each for each in plan.controls]]
        outputs = ca.DM(plan.output[1:].T) @ row + bias
        return ca.Function("step", [x, v, fixed], [following, outputs, moves])


class Solver:
    """Warm-starts from its last answer, moved on a step. It calls CasADi through buffers, which
    spares the conversion of each argument, and times only that call."""

    def __init__(self, problem, function, bounds, stage, first):
        """The variables come in stages of `stage`, with the controls from `first` on."""
        self.problem, self.stage, self.first = problem, stage, first
        self.values = {name: np.array(each, float) for name, each in bounds.items()}
        self.values["x0"], self.values["p"] = (np.zeros(function.nnz_in(k)) for k in (0, 1))
        self.buffer, self.call = function.buffer()
        for name, each in self.values.items():
            self.buffer.set_arg(function.index_in(name), memoryview(each))
        self.answer, self.is_cold = np.zeros(function.nnz_in(0)), True
        self.buffer.set_res(0, memoryview(self.answer))

    def __call__(self, setpoint):
        plan, start, engine = self.problem.plan, self.values["x0"], self.problem.engine
        self.values["p"][:] = parameters = self.problem.parameters(setpoint)
        inputs, end = engine.last, plan.horizon * self.stage
        if self.is_cold:
            held = np.clip(inputs[list(plan.controls)], plan.u.low, plan.u.high)
            stage = np.r_[parameters[: self.first], held, np.zeros(self.stage)][: self.stage]
            start[:], self.is_cold = np.resize(stage, len(start)), False
        else:
            start[:] = self.answer
            start[: end - self.stage] = self.answer[self.stage : end]
        began = time.perf_counter()
        self.call()
        seconds = time.perf_counter() - began
        inputs = inputs.copy()
        inputs[list(plan.controls)] = self.controls()[0]
        return inputs, seconds

    def controls(self):
        plan = self.problem.plan
        stages = self.answer[: plan.horizon * self.stage].reshape(plan.horizon, -1)
        return stages[:, self.first : self.first + len(plan.controls)]


def single_shooting(problem, plugin, compiled=False):
    """The controls are the only variables. `plugin` is "ipopt", or "sqpmethod" for Gauss-Newton."""
    plan, count = problem.plan, len(problem.plan.controls)
    # Scalar code is the faster for a small problem, and takes too long to compile for a large one.
    kind = ca.SX if plan.horizon * count <= 40 or plugin == "ipopt" else ca.MX
    p, x, fixed, setpoint = problem.symbols(kind)
    v, slopes = kind.sym("v", plan.horizon * count), _step_slopes(problem)
    errors, rates, rows, by_plan = [], [], [], ca.DM(problem.size, v.numel())
    for t in range(plan.steps):
        at = min(t, plan.horizon - 1) * count
        now = v[at : at + count]
        by_state = slopes(x, now, fixed) @ ca.vertcat(
            by_plan, ca.DM.eye(v.numel())[at : at + count, :]
        )
        x, y, moves = problem.step(x, now, fixed)
        by_plan, by_y, by_moves = ca.vertsplit(
            by_state, np.cumsum([0, x.numel(), y.numel(), count])
        )
        errors += [np.sqrt(plan.y.weight) * (y - setpoint), np.sqrt(plan.u.weight) * moves]
        rows += [ca.diag(np.sqrt(plan.y.weight)) @ by_y, ca.diag(np.sqrt(plan.u.weight)) @ by_moves]
        if plan.y.penalty.any():
            excess = y - ca.fmin(ca.fmax(y, plan.y.low), plan.y.high)
            errors.append(np.sqrt(plan.y.penalty) * excess)
            rows.append(ca.diag(np.sqrt(plan.y.penalty) * (excess != 0)) @ by_y)
        rates += [moves] * bool(
            t < plan.horizon and np.isfinite([plan.u.du_low, plan.u.du_high]).any()
        )
    errors, jacobian, rates = (ca.vertcat(*each) for each in (errors, rows, rates))
    cost, rates = ca.sumsqr(errors), kind(rates)
    if plugin == "ipopt":
        # The barrier keeps an input that costs almost nothing off its bound, by the root of this.
        exact = {"compl_inf_tol": 1e-13}
        options = {"ipopt": {"print_level": 0, "sb": "yes"} | exact}
    else:
        scale, multipliers = kind.sym("scale"), kind.sym("multipliers", rates.numel())
        hessian = 2 * scale * (jacobian.T @ jacobian)
        options = {
            "hess_lag": ca.Function("hess_lag", [v, p, scale, multipliers], [hessian]),
            "qpsol": "daqp",
            "qpsol_options": {"error_on_fail": False},
            "min_step_size": STEP_TOLERANCE * plan.u.spread.min(),
            "tol_du": STEP_TOLERANCE,
            "max_iter_ls": 12,
        } | dict.fromkeys(["print_header", "print_iteration", "print_status"], False)
    bounds = {
        "lbx": np.tile(plan.u.low, plan.horizon),
        "ubx": np.tile(plan.u.high, plan.horizon),
        "lbg": np.resize(plan.u.du_low, rates.numel()),
        "ubg": np.resize(plan.u.du_high, rates.numel()),
    }
    function = _solver(plugin, {"x": v, "p": p, "f": cost, "g": rates}, options, compiled)
    return Solver(problem, function, bounds, count, 0)


def multiple_shooting(problem, plugin, compiled=False):
    """A stage's variables are its state, its controls, and the outputs' excess over their bounds.
    `plugin` is "fatrop" or "ipopt"."""
    plan, count = problem.plan, len(problem.plan.controls)
    assert plan.steps == plan.horizon
    slacks = plan.channels * bool(plan.y.penalty.any())
    # Scalar code for every step runs a quarter faster than calls of one, but compiles for minutes.
    kind = ca.MX if compiled else ca.SX
    p, start, fixed, setpoint = problem.symbols(kind)
    states = [kind.sym("x", problem.size) for _ in range(plan.horizon + 1)]
    variables, constraints, cost = [], [], 0
    for t in range(plan.horizon):
        v, excess = kind.sym("v", count), kind.sym("excess", slacks)
        following, y, moves = problem.step(states[t], v, fixed)
        variables += [(states[t], -np.inf, np.inf), (v, plan.u.low, plan.u.high)]
        constraints += [(states[t + 1] - following, 0, 0), *[(states[0] - start, 0, 0)] * (t == 0)]
        cost += ca.dot(plan.y.weight, (y - setpoint) ** 2) + ca.dot(plan.u.weight, moves**2)
        if np.isfinite([plan.u.du_low, plan.u.du_high]).any():
            constraints.append((moves, plan.u.du_low, plan.u.du_high))
        if slacks:
            variables.append((excess, -np.inf, np.inf))
            constraints.append((y - excess, plan.y.low, plan.y.high))
            cost += ca.dot(plan.y.penalty, excess**2)
    (x, lbx, ubx), (g, lbg, ubg) = map(
        _stacked, ([*variables, (states[-1], -np.inf, np.inf)], constraints)
    )
    settings = {"print_level": 0, "tol": STEP_TOLERANCE, "mu_init": 1e-4}
    options = {"ipopt": settings | {"sb": "yes"}}
    if plugin == "fatrop":
        options = {"fatrop": settings, "structure_detection": "auto", "equality": list(lbg == ubg)}
    function = _solver(plugin, {"x": x, "p": p, "f": cost, "g": g}, options, compiled)
    bounds = {"lbx": lbx, "ubx": ubx, "lbg": lbg, "ubg": ubg}
    return Solver(problem, function, bounds, problem.size + count + slacks, problem.size)


def _step_slopes(problem):
    x, v, fixed = problem.step.sx_in()
    slopes = ca.jacobian(ca.vertcat(*problem.step(x, v, fixed)), ca.vertcat(x, v))
    return ca.Function("slopes", [x, v, fixed], [slopes])


def _stacked(parts):
    sides = (np.concatenate([np.broadcast_to(p[k], p[0].numel()) for p in parts]) for k in (1, 2))
    return ca.vertcat(*(each[0] for each in parts)), *sides


def _solver(plugin, nlp, options, compiled):
    if compiled:
        flags = {"flags": ["-O2", "-march=native"], "cleanup": False}
        options |= {"jit": True, "compiler": "shell", "jit_options": flags, "jit_cleanup": False}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return ca.nlpsol("peer", plugin, nlp, _QUIET | options)
