"""The state that a run starts from: a lagged model's last rows, or a latent one's estimate."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, current_backend
from fastcast.backends.protocol import Engine
from fastcast.control.simulation import as_runs, is_batch, require_inputs
from fastcast.control.stamps import require_same_end
from fastcast.plans.learning import FilterStart
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# The filter reads no more of a history than this. It has settled long before.
FILTERED_ROWS = 1000


def initial_conditions(plan: Transition, y_past: Any, u_past: Any) -> tuple[Array, Array]:
    """The histories of rows and of inputs that the model reads, one flat row for each run."""
    require_same_end(y_past, u_past)
    if not plan.latent:
        return _measured(plan, y_past, u_past)
    return estimated(plan, zip(*_pasts(plan, y_past, u_past), strict=True))


def estimated(plan: Transition, pasts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """As `initial_conditions`, for a latent model and each run's checked y and u."""
    engine, states = filtering_engine(plan), []
    for run in pasts:
        follow(engine, plan, *run)
        states.append(engine.history())
    y_past, u_past = map(np.array, zip(*states, strict=True))
    return y_past, u_past


def filtering_engine(plan: Transition) -> Engine:
    return current_backend().engine(plan, None, FilterStart.of(plan))


def start_engine(engine: Engine, plan: Transition, y_past: Any, u_past: Any) -> None:
    require_same_end(y_past, u_past)
    y, u = _pasts(plan, y_past, u_past) if plan.latent else _measured(plan, y_past, u_past)
    if len(y) != 1 or len(u) != 1:
        raise ValueError("A stepper follows one run. Pass y_past and u_past as (steps, channels).")
    if plan.latent:
        weights = engine.learned()
        filtering = filtering_engine(plan if weights is None else plan.with_weights(weights))
        follow(filtering, plan, y[0], u[0])
        covariances = filtering.covariances()
        assert covariances
        engine.reset(*filtering.history(), covariances[0])
    else:
        engine.reset(y, u)


def follow(engine: Engine, plan: Transition, y: Array, u: Array) -> Array:
    """Filters y from the mean state, and returns the prediction of each row. u ends where y does.
    Where it begins too late for the dead time, its first row stands for those before."""
    assert plan.noise
    u = _padded(u, rows := len(y) + plan.u_depth)[-rows:]
    engine.reset(plan.noise.mean, u[: plan.u_depth])
    predicted = np.empty(y.shape)
    done = engine.follow(
        np.ascontiguousarray(y), np.ascontiguousarray(u[plan.u_depth :]), predicted
    )
    if done < len(y):
        raise ValueError(
            f"A measurement or an input, {len(y) - done} row(s) from the end of the history, is "
            "far beyond the training data. Check its unit, or set it to NaN if it is an output."
        )
    return predicted


def _pasts(plan: Transition, y_past: Any, u_past: Any) -> tuple[Array, Array]:
    """Leaves out the outputs whose inputs are not all given, as long as enough remain."""
    require_inputs(plan, u_past, "u_past")
    fewest = plan.fewest_rows or 1
    y = _runs(y_past, "y_past", plan.y_channels, FILTERED_ROWS, fewest, allows_nan=True)
    u = np.empty((1, y.shape[1], 0))
    if plan.u_channels:
        u = _runs(u_past, "u_past", plan.u_channels, FILTERED_ROWS + plan.u_depth, fewest)
    y = y[:, -max(u.shape[1] - plan.u_depth, fewest) :]
    if np.isnan(y).all(axis=(1, 2)).any():
        raise ValueError("The last rows of y_past are all NaN. The state needs some measurements.")
    if len({len(y), len(u)} - {1}) > 1:
        raise ValueError(
            f"y_past and u_past hold {len(y)} and {len(u)} runs. Give each the same number, or one "
            "to share."
        )
    count = len(y) if len(u) == 1 else len(u)
    return np.broadcast_to(y, (count, *y.shape[1:])), np.broadcast_to(u, (count, *u.shape[1:]))


def _measured(plan: Transition, y_past: Any, u_past: Any) -> tuple[Array, Array]:
    if not plan.u_channels:
        require_inputs(plan, u_past, "u_past")
    y = _last_rows(plan, y_past, "y_past", plan.y_channels, plan.y_depth)
    u = _last_rows(plan, u_past, "u_past", plan.u_channels, plan.u_depth)
    if plan.reduction and plan.y_depth:
        rows = y.reshape(-1, plan.y_channels)
        y = RowEvaluator(plan.reduction.encoder).run(rows).reshape(len(y), -1)
    return y, u


def _last_rows(plan: Transition, values: Any, name: str, channels: int, depth: int) -> Array:
    if not depth:
        return np.empty((len(values) if is_batch(values) else 1, 0))
    runs = _runs(values, name, channels, depth, min(depth, plan.fewest_rows or depth))
    return _padded(runs, depth).reshape(len(runs), depth * channels)


def _runs(
    values: Any, name: str, channels: int, most: int, fewest: int, allows_nan: bool = False
) -> Array:
    runs = np.empty((1, 0)) if values is None else as_runs(values, name, channels, most, allows_nan)
    if runs.shape[1] < fewest:
        raise ValueError(
            f"{name} has {runs.shape[1]} row(s), but the model looks {fewest} step(s) back. Pass "
            "at least so many, newest last."
        )
    return runs


def _padded(values: Array, rows: int) -> Array:
    if (lacking := rows - values.shape[-2]) <= 0:
        return values
    return np.concatenate([values[..., :1, :].repeat(lacking, axis=-2), values], axis=-2)
