"""Lengthens a prediction that is too short to keep even the model itself stable.

A plan whose input can first push an output the wrong way will use that near the end of the
prediction, since the harm comes later. Tick after tick, the loop then drifts from its set point.
"""

import numpy as np

from fastcast.control.derivatives import state_matrices
from fastcast.control.mpc.operating_point import OperatingPoint
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# The lengths that are tried, as multiples of the shortest. The cap keeps the search quick.
_STRETCHES, _MOST_STEPS = (1, 2, 4, 8, 16), 2000
# Spare inputs and outputs leave poles at 1, which rounding moves by less than this.
_STABLE_RADIUS = 1 + 1e-6
# Moves cost at least this share of the largest curvature, so that tied plans have one answer.
_LEAST_COST = 1e-8


def stable_steps(
    plan: Transition,
    point: OperatingPoint,
    controls: tuple[int, ...],
    weights: tuple[Array, Array],
    horizon: int,
    shortest: int,
) -> int:
    """The first length of prediction whose loop is stable at this point with no bound active, or
    `shortest` if none is. `weights` are those of errors and of moves."""
    A, B, C, D = state_matrices(plan, point.slopes)
    spread = point.u_spread[list(controls)]
    B, D, n, m = B[:, controls] * spread, D[:, controls] * spread, len(A), len(controls)
    # The state ends with the last controls, in spreads, and a move adds to those.
    step = np.block([[A, B], [np.zeros((m, n)), np.eye(m)]])
    rows = [np.sqrt(weights[0])[:, None] * np.hstack([C, D])]
    move_costs = np.tile(weights[1] * spread**2, horizon)
    with np.errstate(over="ignore", invalid="ignore"):
        for steps in (shortest * each for each in _STRETCHES if shortest * each <= _MOST_STEPS):
            while len(rows) < steps:
                rows.append(rows[-1] @ step)
            if _is_stable(step, np.array(rows), move_costs, m):
                return steps
    return shortest


def _is_stable(step: Array, free: Array, move_costs: Array, m: int) -> bool:
    """`free` maps the state to the weighted outputs of each step, with the controls held."""
    since = np.arange(len(free))[:, None] - np.arange(len(move_costs) // m)
    response = np.concatenate([free[..., -m:], np.zeros_like(free[:1, :, -m:])])
    forced = response[np.maximum(since, -1)].swapaxes(1, 2).reshape(-1, len(move_costs))
    hessian = forced.T @ forced + np.diag(move_costs)
    slopes = forced.T @ free.reshape(len(forced), -1)
    if not (np.isfinite(hessian).all() and np.isfinite(slopes).all() and hessian.any()):
        return False
    hessian += _LEAST_COST * hessian.max() * np.eye(len(hessian))
    loop = step - step[:, -m:] @ np.linalg.solve(hessian, slopes)[:m]
    return bool(np.abs(np.linalg.eigvals(loop)).max() < _STABLE_RADIUS)
