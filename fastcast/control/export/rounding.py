"""Bounds how far rounding takes the C code from the model, with no need for a compiler.

Each step's errors are drawn at the size of its terms, and the model's slopes carry them forward.
"""

from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.reference.transition import SLOPES, ReferenceTransition
from fastcast.control.export.program import Program
from fastcast.plans.rows import ELM
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, Array

# A bound is this many times the root mean square of so many draws.
MARGIN, DRAWS = 4, 8
# Errors that grow by more than this over the second half of a run grow exponentially, as in chaos.
# Three integrators in a row give 8.
_FASTEST_DRIFT = 30
# The relative error of an operation on pairs of floats.
_PAIRED_EPSILON = 2.0**-44
# These come from the C library, which gives one float even where the rest is in pairs.
_ROUNDED_NODES = ("tanh", "sigmoid", "sin")


class Bounds(NamedTuple):
    """(steps, outputs) errors that come of the C code's arithmetic, and of the caller's rounding
    of the measurements that start a lagged model."""

    arithmetic: Array
    start: Array


def bounds(program: Program, rows: Array, u: Array, is_free: bool) -> Bounds:
    """Along flat runs of rows and inputs that begin with their histories. In a free run the errors
    are fed back; otherwise each step starts from measurements."""
    plan, rng, epsilon = program.plan, np.random.default_rng(0), np.finfo(program.real).eps
    past = plan.y_depth * plan.width
    steps = (len(rows) - past) // plan.width
    if not steps:
        return Bounds(*np.empty((2, 0, plan.y_channels)))
    slopes = current_backend().transition(plan).slopes(rows[None], u[None], steps)[0]
    errors: Array = np.zeros((len(rows), 2, DRAWS))
    if not plan.latent:
        errors[:past, 1] = epsilon / 2 * rows[:past, None] * rng.normal(size=(past, DRAWS))
    with np.errstate(over="ignore", invalid="ignore"):
        errors[past:, 0] = MARGIN * _step_errors(program, rows, u, slopes, rng).reshape(-1, DRAWS)
        errors = errors.reshape(len(rows), -1)
        if is_free:
            ReferenceTransition.propagate(errors, slopes, plan.taps[0], plan.difference)
        errors = errors[past:].reshape(steps, plan.width, -1)[:, plan.latent :]
        sizes = np.abs(rows[past:]).reshape(steps, -1)[:, plan.latent :]
        if plan.reduction:
            decoder = plan.reduction.decoder.readout_rows()
            errors = decoder[1:].T @ errors
            sizes = MARGIN * (sizes @ np.abs(decoder[1:]) + np.abs(decoder[0]))
        typical = np.sqrt(np.square(errors).reshape(steps, -1, 2, DRAWS).mean(axis=3))
    typical[np.isnan(typical)] = np.inf
    return Bounds(typical[..., 0] + 2 * epsilon * sizes, typical[..., 1])


def amplification(plan: Transition, rows: Array, u: Array, sizes: Array) -> float:
    """How many times a free run multiplies an error that every step makes, with the errors in each
    column counted in its size."""
    past = plan.y_depth * plan.width
    steps = (len(rows) - past) // plan.width
    if not steps:
        return 1.0
    slopes = current_backend().transition(plan).slopes(rows[None], u[None], steps)[0]
    made = sizes[:, None] * np.random.default_rng(0).choice([-1, 1], (plan.width, DRAWS))
    errors = np.vstack([np.zeros((past, DRAWS)), np.tile(made, (steps, 1))])
    with np.errstate(over="ignore", invalid="ignore"):
        ReferenceTransition.propagate(errors, slopes, plan.taps[0], plan.difference)
        shares = np.abs(errors[past:].reshape(steps, plan.width, DRAWS) / made).max(axis=(1, 2))
    shares = np.fmax.accumulate(shares)
    return float(shares[steps_before_chaos(shares) - 1])


def steps_before_chaos(errors: Array) -> int:
    """All of them, unless the model itself multiplies any error, in any type. Then, the steps in
    which it does so by e."""
    steps = np.count_nonzero(errors < 1e100)
    if steps < 2 or errors[steps - 1] <= _FASTEST_DRIFT * errors[steps // 2]:
        return len(errors)
    return 1 + int(steps / 2 / np.log(errors[steps - 1] / errors[steps // 2]))


def _step_errors(
    program: Program, rows: Array, u: Array, slopes: Array, rng: np.random.Generator
) -> Array:
    """(steps, width, draws). A rounded weight errs the same way at every step, and so does a sum
    while the plant is slow. So each source has a lasting part, and their total a changing one."""
    plan, formulas, steps = program.plan, ReferenceTransition(program.plan), len(slopes)
    epsilon = _PAIRED_EPSILON if program.is_paired else float(np.finfo(program.real).eps)
    x = formulas.regressors(rows, u, np.arange(steps))
    terms = formulas.terms(x)
    by_term = epsilon * terms
    if isinstance(layer := plan.row.expansion, ELM):
        first, name = 1 + layer.n_inputs, str(layer.activation)
        z, h = x @ layer.weights + layer.bias, terms[:, first:]
        slope = np.abs(SLOPES[name](z, h))
        by_z = slope * (np.abs(x) @ np.abs(layer.weights) + np.abs(layer.bias))
        by_term[:, first:] = epsilon * (np.abs(h) + by_z)
        if program.is_paired and name in _ROUNDED_NODES:
            by_term[:, first:] += np.finfo(program.real).eps * (np.abs(h) + slope * np.abs(z))

    # Python's own rows are doubles, with no origin taken out.
    floor = np.finfo(DOUBLE).eps
    made = rows.reshape(-1, plan.width)[plan.y_depth :]
    by_row = epsilon * np.abs(made - program.origin) + floor * np.abs(made)
    by_tap = epsilon * (np.abs(x) * program.scaling.scale + np.abs(program.shift))
    by_tap += floor * np.abs(program.scaling.mean)
    if plan.reduction:
        encoder = plan.reduction.encoder.readout_rows()
        decoder = plan.reduction.decoder.readout_rows()
        largest = np.r_[1, np.r_[1, np.abs(made).max(axis=0)] @ np.abs(decoder)]
        encoded = largest @ np.abs(encoder)
        by_tap[:, : len(plan.taps[0])] += epsilon * encoded[plan.taps[0] % plan.width]
        by_row += epsilon * encoded * plan.difference

    weights = program.readout
    signs = rng.normal(size=(*weights.shape, DRAWS))
    lasting = np.tensordot(by_term, weights[..., None] * signs, 1)
    lasting += slopes @ (by_tap[..., None] * rng.normal(size=(by_tap.shape[1], DRAWS)))
    lasting += by_row[..., None] * rng.normal(size=(plan.width, DRAWS))
    total = np.abs(by_term) @ np.abs(weights) + np.einsum("tki,ti->tk", np.abs(slopes), by_tap)
    return lasting + (total + by_row)[..., None] * rng.normal(size=lasting.shape)
