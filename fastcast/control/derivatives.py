"""A transition's slopes, arranged as the Jacobians that users ask for, in their units."""

import numpy as np

from fastcast.backends.protocol import Simulator
from fastcast.control.simulation import simulate_batch
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory


def by_lags(plan: Transition, slopes: Array) -> tuple[Array, Array]:
    """As `Stepper.jacobian` describes, from one step's (width, regressors) slopes."""
    by_y, by_u = plan.by_history(slopes)
    lags = plan.lags + (1,) * (plan.difference and 1 not in plan.lags)
    by_y = by_y.reshape(plan.width, plan.y_depth, plan.width)[:, [-lag for lag in lags]]
    by_u = by_u.reshape(plan.width, plan.u_depth + 1, plan.u_channels)
    by_u = by_u[:, [-1 - lag for lag in plan.input_lags]]
    if plan.latent:
        by_y = by_y[..., : plan.latent]
    if not plan.reduction:
        return by_y[plan.latent :], by_u[plan.latent :]
    by_y = by_y @ plan.reduction.encoder.readout_rows()[1:].T
    output = _output_map(plan)
    return np.tensordot(output, by_y, 1), np.tensordot(output, by_u, 1)


def run_jacobian(
    plan: Transition, simulator: Simulator, start: tuple[Array, Array], u: Array
) -> Array:
    """(runs, steps, outputs, steps, inputs) derivatives of free runs from one start, by their
    inputs. They are NaN from where a run diverges."""
    (count, steps, inputs), width, (y_taps, u_taps) = u.shape, plan.width, plan.taps
    size = 16 * count * (plan.y_depth + steps) * max(width, plan.y_channels) * steps * inputs
    require_memory(size, f"The Jacobian of {count:,} runs of {steps:,} steps", "Use shorter ones.")
    rows, valid_steps = simulate_batch(simulator, width, *start, u)
    is_lost = np.arange(steps) >= valid_steps[:, None]
    rows[is_lost] = 0
    y, u = (
        np.hstack([past.repeat(count, axis=0), each.reshape(count, steps * each.shape[2])])
        for past, each in zip(start, (rows, u), strict=True)
    )
    slopes = simulator.slopes(y, u, steps)
    by_input = np.zeros((count, (plan.y_depth + steps) * width, steps * inputs))
    for step in range(steps):
        at, read = (plan.y_depth + step) * width, step * inputs + u_taps
        now = slopes[:, step, :, : len(y_taps)] @ by_input[:, at + y_taps]
        now[..., read[read >= 0]] += slopes[:, step, :, len(y_taps) :][..., read >= 0]
        by_input[:, at : at + width] = now + (
            by_input[:, at - width : at] if plan.difference else 0
        )
    by_input = by_input[:, plan.y_depth * width :].reshape(count, steps, width, steps * inputs)
    result = (_output_map(plan) @ by_input).reshape(count, steps, plan.y_channels, steps, inputs)
    result[is_lost] = np.nan
    return result


def state_matrices(plan: Transition, slopes: Array) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D from one step's slopes, for the state of `Transition.state_order`."""
    by_y, by_u = plan.by_history(slopes)
    past, inputs = plan.y_depth * plan.width, plan.u_channels
    size = past + plan.u_depth * inputs
    row, unit = np.hstack([by_y, by_u]), np.eye(size + inputs)
    following = np.vstack([np.vstack([unit[:past], row])[plan.width :], unit[past + inputs :]])
    y_order, u_order = plan.state_order()
    kept = np.append(past + y_order, size + u_order)
    following, output = following[kept], _output_map(plan) @ row
    return following[:, kept], following[:, size:], output[:, kept], output[:, size:]


def _output_map(plan: Transition) -> Array:
    """(outputs, width): the slopes of the user's outputs by a row."""
    if plan.reduction:
        return plan.reduction.decoder.readout_rows()[1:].T
    return np.eye(plan.y_channels, plan.width, plan.latent)
