"""Simulates free runs of a plan, checking the arguments and reporting divergence."""

from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, get_num_threads
from fastcast.backends.protocol import Simulator
from fastcast.control.stamps import require_even
from fastcast.plans.transition import Transition
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory


class DivergenceError(ValueError, ArithmeticError):
    """A free run grew far beyond the range of the training data."""


def is_batch(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 3
    return values is not None and np.ndim(values) == 3


def as_runs(
    values: Any, name: str, channels: int, last: int | None = None, allows_nan: bool = False
) -> Array:
    """Converts to (runs, steps, channels), keeping only the `last` steps if given. A 1-D array is a
    time series if there is one channel, and otherwise a single step."""
    if type(values) is not np.ndarray:
        require_even(values, name, last)
    given = runs = checks.as_numbers(values, name)
    if runs.ndim < 2:
        runs = runs.reshape((-1, 1) if channels == 1 else (1, -1))
    if runs.ndim > 3 or runs.shape[-1] != channels:
        raise ValueError(
            f"{name} has shape {given.shape}, but the model has {channels} such channel(s). "
            f"Pass (steps, {channels}), or (runs, steps, {channels}) for a batch."
        )
    if last and runs.shape[-2] > last:
        runs = checks.as_finite(runs[..., -last:, :], f"The end of {name}", allows_nan)
    else:
        runs = checks.as_finite(runs, name, allows_nan)
    return runs if runs.ndim == 3 else runs[None]


def require_inputs(plan: Transition, u: Any, name: str = "u") -> None:
    if u is None and plan.u_channels:
        raise ValueError(f"The model was fitted with {plan.u_channels} input(s). Pass {name}.")
    if u is not None and not plan.u_channels and np.size(u):
        raise ValueError(f"The model was fitted without inputs. Leave {name} out.")


def future_inputs(plan: Transition, u: Any, steps: int | None) -> Array:
    require_inputs(plan, u)
    if steps is not None:
        steps = checks.whole_number(steps, "steps", least=0)
    if not plan.u_channels:
        if u is None and steps is None:
            raise ValueError("A model without inputs needs steps=, the length of the run.")
        return np.empty((1, steps or 0, 0)) if u is None else as_runs(u, "u", 0)
    u = as_runs(u, "u", plan.u_channels)
    if steps is not None and steps > u.shape[1]:
        raise ValueError(
            f"steps={steps}, but u has only {u.shape[1]} rows. Pass one for each step."
        )
    return u[:, :steps]


def simulate_batch(
    simulator: Simulator, width: int, y_past: Array, u_past: Array, u: Array
) -> tuple[Array, Array]:
    """Returns (runs, steps, width) outputs, and the steps that each ran before diverging."""
    counts = {len(y_past), len(u_past), len(u)} - {1}
    if len(counts) > 1:
        raise ValueError(
            f"y_past, u_past and u hold {len(y_past)}, {len(u_past)} and {len(u)} runs. Give each "
            "the same number, or one to share."
        )
    count, steps = counts.pop() if counts else 1, u.shape[1]
    if count * steps > 1000:
        require_memory(
            8 * count * steps * width, f"{count:,} runs of {steps:,} steps", "Run fewer."
        )
    u = u.reshape(len(u), steps * u.shape[2])
    out, valid_steps = np.empty((count, steps * width)), np.empty(count, np.int64)
    y_past, u_past, u = _for_each(y_past, count), _for_each(u_past, count), _for_each(u, count)
    simulator.simulate(y_past, u_past, u, out, valid_steps, get_num_threads())
    return out.reshape(count, steps, width), valid_steps


def _for_each(rows: Array, count: int) -> Array:
    rows = np.ascontiguousarray(rows)
    return rows if len(rows) == count else np.broadcast_to(rows, (count, rows.shape[1]))


def free_runs(
    plan: Transition,
    simulator: Simulator,
    start: tuple[Array, Array],
    u: Array,
    on_divergence: str,
) -> Array:
    """Returns (runs, steps, channels) outputs, decoded to the user's channels."""
    if on_divergence != "raise":
        checks.one_of(on_divergence, "on_divergence", ("raise", "nan"))
    out, valid_steps = simulate_batch(simulator, plan.width, *start, u)
    count, steps = out.shape[:2]
    lost = None
    if np.count_nonzero(valid_steps - steps):
        run = int(np.argmax(valid_steps < steps))
        if on_divergence == "raise":
            raise DivergenceError(
                f"The simulation diverged in run {run} at step {valid_steps[run]} "
                f"({(valid_steps < steps).sum()} of {count} runs did). Start within the range of "
                "the training data, fit with a larger alpha, or pass on_divergence='nan'."
            )
        lost = np.arange(steps) >= valid_steps[:, None]
        out[lost] = 0
    if plan.latent:
        out = np.ascontiguousarray(out[..., plan.latent :])
    if plan.reduction:
        out = RowEvaluator(plan.reduction.decoder).run(out.reshape(-1, plan.width))
        out = out.reshape(count, steps, plan.y_channels)
    if lost is not None:
        out[lost] = np.nan
    return out


def one_row(given: Any, name: str, names: list[str]) -> Array:
    """A value for each of the named channels, as a new array of float64."""
    checks.require_same_order(given, names)
    row = checks.as_numbers(given, name).astype(checks.DOUBLE).ravel()
    if len(row) != len(names):
        raise ValueError(
            f"{name} must be one row of {len(names)} value(s), but has shape {np.shape(given)}."
        )
    return row
