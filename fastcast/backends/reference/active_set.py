"""The quadratic program in each Gauss-Newton step, by a primal active-set method.

Every iterate is within the hard bounds, and better than the one before. Each step solves the
conditions of optimality for the bounds that are held, with the penalties of the outputs that are
beyond theirs, and goes as far toward that solution as the other bounds allow.
"""

import numpy as np

from fastcast.plans.control import ControlPlan
from fastcast.support.checks import Array

# Distances, in spreads, and slopes, in units of cost, count as zero below this.
TINY = 1e-12


def minimise(
    control: ControlPlan,
    last: Array,
    plan: Array,
    outputs: Array,
    setpoint: Array,
    jacobian: Array,
    damping: float,
    cost: float,
) -> tuple[Array, bool]:
    """Returns the change of the plan, and whether it is optimal."""
    (horizon, count), n, u, y = plan.shape, plan.size, control.u, control.y
    spread, y_spread = np.tile(u.spread, horizon), np.tile(y.spread, len(outputs))
    # The variables are the changes in spreads, and costs are in the plan's unit.
    slopes, moves = jacobian * spread, np.eye(n) - np.eye(n, k=-count)
    y_weight = np.tile(y.weight, len(outputs)) / control.unit
    du_weight = np.tile(u.weight, horizon) * spread**2 / control.unit
    moved = np.diff(plan, axis=0, prepend=last[None])
    hessian = slopes.T * y_weight @ slopes + moves.T * du_weight @ moves
    hessian += damping / control.unit * np.eye(n)
    gradient = slopes.T @ (y_weight * (outputs - setpoint).ravel())
    gradient += moves.T @ (du_weight * moved.ravel() / spread)
    if not np.isfinite(hessian).all():
        return plan * np.nan, False

    # The constraints are low <= rows @ step <= high: on the controls, their moves and the outputs.
    rows = np.vstack([np.eye(n), moves[count:], slopes / y_spread[:, None]])
    low, high = (
        np.r_[
            (
                np.vstack([np.clip(last + rate, u.low, u.high), *[side] * (horizon - 1)]) - plan
            ).ravel()
            / spread,
            (rate - moved[1:]).ravel() / spread[count:],
            (soft - outputs).ravel() / y_spread,
        ]
        for side, rate, soft in ((u.low, u.du_low, y.low), (u.high, u.du_high, y.high))
    )
    is_hard = np.arange(len(rows)) < 2 * n - count
    penalty = np.r_[np.zeros(2 * n - count), np.tile(y.penalty, len(outputs)) * y_spread**2]
    penalty /= control.unit
    sides = np.where(high <= TINY * is_hard, 1, np.where(low >= -TINY * is_hard, -1, 0))
    _drop_second_pins(sides, horizon, count)

    step, released = np.zeros(n), None
    for _ in range(4 * (n + np.count_nonzero(penalty)) + 8):
        held, pressed = np.flatnonzero(is_hard * sides), np.flatnonzero(~is_hard * sides)
        values, bounds = rows @ step, np.where(sides > 0, high, low)
        weighted = rows[pressed].T * penalty[pressed]
        slope = gradient + hessian @ step + weighted @ (values - bounds)[pressed]
        system = np.zeros((n + len(held), n + len(held)))
        system[:n, :n] = hessian + weighted @ rows[pressed]
        system[n:, :n], system[:n, n:] = rows[held], rows[held].T
        try:
            solution = np.linalg.solve(system, np.r_[-slope, np.zeros(len(held))])
        except np.linalg.LinAlgError:
            break
        direction, multipliers = solution[:n], solution[n:] * sides[held]
        # Rounding must not move what is held, or the step would meet bounds that those imply.
        fixed = rows[held]
        direction -= fixed.T @ np.linalg.solve(fixed @ fixed.T, fixed @ direction)

        change = rows @ direction
        is_open = (sides == 0) & (np.abs(change) > 1e-9 * np.abs(direction).max() + TINY)
        room = np.where(change > 0, high, low) - values
        lengths = np.divide(room, change, out=np.full(len(rows), np.inf), where=is_open)
        met = int(np.argmin(lengths))
        step += np.clip(lengths[met], 0, 1) * direction
        if lengths[met] < 1:
            sides[met] = np.sign(change[met])
            # Rounding alone can turn a step back into the constraint that it has just left.
            if released == (met, sides[met]):
                return (step * spread).reshape(plan.shape), True
            released = None
        elif (is_inside := (sides * (values + change - bounds))[pressed] < -TINY).any():
            sides[pressed[is_inside]], released = 0, None
        elif multipliers.min(initial=0) < -TINY * (1 + cost / control.unit):
            worst = int(held[np.argmin(multipliers)])
            released, sides[worst] = (worst, sides[worst]), 0
        else:
            return (step * spread).reshape(plan.shape), True
    return (step * spread).reshape(plan.shape), False


def _drop_second_pins(sides: Array, horizon: int, count: int) -> None:
    """Steps that are linked by their rates need only one of their bounds held. A second would make
    the constraints dependent."""
    pins, links = sides[: horizon * count].reshape(horizon, count), sides[horizon * count :]
    has_pin = pins[0] != 0
    for step in range(1, horizon):
        has_pin &= links[(step - 1) * count : step * count] != 0
        pins[step, has_pin] = 0
        has_pin |= pins[step] != 0
