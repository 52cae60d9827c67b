"""What the self-test runs, with Python's answers: the model's example rows, and a long free run."""

from dataclasses import dataclass

import numpy as np

from fastcast.backends import RowEvaluator, current_backend
from fastcast.control.export import rounding
from fastcast.control.export.program import Program
from fastcast.control.ranges import Ranges
from fastcast.control.simulation import simulate_batch
from fastcast.control.starting import filtering_engine, follow
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# The free run has this many steps, or for a large model as many as keep its slopes and terms to
# so many values. Each input level is held for HOLD steps.
STEPS, _MOST_VALUES, HOLD = 5000, 4_000_000, 25
# Inputs cover the first of these shares of their range with which the run lasts longest.
_AMPLITUDES = np.array([1, 0.3, 0.1])
# The run ends before an output is this many of its ranges from the middle.
_ESCAPE = 20


@dataclass(frozen=True)
class Example:
    """y and u are the rows that start the model, then one for each expected row."""

    y: Array
    u: Array
    expected: Array

    @classmethod
    def of(cls, program: Program, y: Array, u: Array) -> "Example":
        plan, y, u = program.plan, program.rounded(y), program.rounded(u)
        if plan.latent:
            y[: plan.u_depth], y[-2, 0] = np.nan, np.nan
            return cls(y, u, _filtered(plan, y, u))
        y, u = y[plan.depth - plan.y_depth :], u[plan.depth - plan.u_depth :]
        rows, steps = _encoded(plan, y), np.arange(len(y) - plan.y_depth)[:, None]
        y_past = rows[steps + np.arange(plan.y_depth)].reshape(len(steps), -1)
        u_past = u[steps + np.arange(plan.u_depth)].reshape(len(steps), -1)
        kernels = current_backend().transition(plan)
        ahead, _ = simulate_batch(kernels, plan.width, y_past, u_past, u[plan.u_depth :, None])
        return cls(y, u, _decoded(plan, ahead[:, 0]))

    def tolerance(self, program: Program) -> Array:
        plan = program.plan
        if not plan.latent:
            rows = _encoded(plan, self.y).ravel()
            bounds = rounding.bounds(program, rows, self.u.ravel(), is_free=False)
            return bounds.arithmetic.max(axis=0)
        # The filter works in single reals, whose rounding is like that of the weights.
        rng, weights = np.random.default_rng(0), plan.weights(with_nodes=True)
        epsilon = np.finfo(program.real).eps
        shaken = weights * (1 + 4 * epsilon * rng.normal(size=(rounding.DRAWS, len(weights))))
        if program.origin.any():
            intercepts = slice(0, program.readout.size, len(program.readout))
            shaken[:, intercepts] = weights[intercepts]
        others = [_filtered(plan.with_weights(each), self.y, self.u) for each in shaken]
        errors = np.abs(np.array(others) - self.expected).max(axis=(0, 1))
        return rounding.MARGIN * errors + 2 * epsilon * np.abs(self.expected).max(axis=0)


@dataclass(frozen=True)
class FreeRun:
    """`rows` and `u` are flat, and begin with their histories. The inputs are made up."""

    levels: Array
    rows: Array
    u: Array
    expected: Array

    @classmethod
    def of(cls, program: Program, example: Example, ranges: Ranges) -> "FreeRun":
        plan, outputs, inputs = program.plan, program.plan.y_channels, program.plan.u_channels
        values = plan.width * plan.row.n_inputs + len(program.readout) + outputs * rounding.DRAWS
        pairs = max(1, min(STEPS, _MOST_VALUES // values) // (2 * HOLD))
        # Each level is followed by its opposite, which keeps an integrator near home.
        swings = np.random.default_rng(0).uniform(-0.5, 0.5, (pairs, 1, inputs)) * [[1], [-1]]
        swings = _AMPLITUDES[:, None, None] * swings.reshape(2 * pairs, inputs)
        levels = program.rounded(ranges.middle[outputs:] + swings * ranges.width[outputs:])
        u, u_past = levels.repeat(HOLD, axis=1), example.u[: plan.u_depth].reshape(1, -1)
        if plan.latent and plan.noise:
            y_past, u_past = plan.noise.mean[None], np.tile(example.u[:1], plan.u_depth)
        else:
            y_past = _encoded(plan, example.y)[: plan.y_depth].reshape(1, -1)
        kernels = current_backend().transition(plan)
        rows, valid_steps = simulate_batch(kernels, plan.width, y_past, u_past, u)
        rows[is_lost := np.arange(u.shape[1]) >= valid_steps[:, None]] = 0
        y = np.array([_decoded(plan, each) for each in rows])
        is_lost |= (np.abs(y - ranges.middle[:outputs]) > _ESCAPE * ranges.size[:outputs]).any(2)
        # The steps just before a blow-up would say nothing of rounding.
        lengths = np.where(is_lost.any(axis=1), is_lost.argmax(axis=1) * 3 // 4, u.shape[1])
        best, steps = lengths.argmax(), lengths.max()
        flat = np.append(y_past, rows[best, :steps]), np.append(u_past, u[best, :steps])
        return cls(levels[best], *flat, y[best, :steps])

    def bounds(self, program: Program) -> rounding.Bounds:
        """They never fall."""
        bounds = rounding.bounds(program, self.rows, self.u, is_free=True)
        return rounding.Bounds(*map(np.maximum.accumulate, bounds))


def _filtered(plan: Transition, y: Array, u: Array) -> Array:
    return follow(filtering_engine(plan), plan, y[plan.u_depth :], u)[plan.fewest_rows or 1 :]


def _encoded(plan: Transition, y: Array) -> Array:
    return RowEvaluator(plan.reduction.encoder).run(y) if plan.reduction else y


def _decoded(plan: Transition, rows: Array) -> Array:
    if plan.reduction:
        return RowEvaluator(plan.reduction.decoder).run(rows)
    return rows[:, plan.latent :]
