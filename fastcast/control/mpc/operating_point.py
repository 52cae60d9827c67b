"""The middle and the spread of a model's training data, and its response about that middle."""

from typing import NamedTuple

import numpy as np

from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.control.derivatives import state_matrices
from fastcast.control.ranges import Ranges
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# A response has begun once it passes this share of its peak.
_BEGUN = 0.02


class OperatingPoint(NamedTuple):
    """
    Attributes:
        row, row_spread: Of the model's own columns: its reduced outputs, or states and outputs.
        slopes: The (width, regressors) derivatives at this point.
    """

    u: Array
    u_spread: Array
    y_spread: Array
    row: Array
    row_spread: Array
    slopes: Array

    @classmethod
    def of(cls, plan: Transition, ranges: Ranges) -> "OperatingPoint":
        # The spread is the standard deviation of values that fill the range evenly.
        centre, spread = ranges.middle, ranges.size / 12**0.5
        (y, u), (y_spread, u_spread) = (np.split(x, [plan.y_channels]) for x in (centre, spread))
        row, row_spread = y, y_spread
        if plan.reduction:
            encoder = plan.reduction.encoder.readout_rows()
            row, row_spread = encoder[0] + y @ encoder[1:], np.sqrt(y_spread**2 @ encoder[1:] ** 2)
        elif plan.noise and plan.latent:
            row, row_spread = plan.noise.mean, np.r_[np.ones(plan.latent), y_spread]
        runs = np.tile(row, (1, plan.y_depth + 1)), np.tile(u, (1, plan.u_depth + 1))
        slopes = ReferenceTransition(plan).slopes(*runs, 1)[0, 0]
        return cls(u, u_spread, y_spread, row, row_spread, slopes)


def dead_time(plan: Transition, point: OperatingPoint, controls: tuple[int, ...]) -> int:
    """The steps until every control has moved some output, and every output has been moved.

    The lags alone do not tell: a model may read early ones, and give them almost no weight.
    """
    lags = plan.lags_by_channel()[1]
    shortest = max(min(lags[each], default=0) for each in controls)
    if shortest == plan.u_depth:
        return shortest
    response = np.abs(_step_response(plan, point, controls, 2 * plan.u_depth))
    sizes = np.hstack([response.max(axis=1), response.max(axis=2)])
    begins = np.argmax(sizes >= _BEGUN * sizes.max(axis=0), axis=0)
    return int(np.clip(begins.max(), shortest, plan.u_depth))


def inverse_time(
    plan: Transition, point: OperatingPoint, controls: tuple[int, ...], steps: int
) -> int:
    """The steps until no control's response points against its peak within `steps`."""
    response = _step_response(plan, point, controls, steps)
    peaks = np.square(response).sum(axis=1).argmax(axis=0)
    along = np.einsum("tjk,kj->tk", response, response[peaks, :, np.arange(len(controls))])
    is_inverse = (along < -_BEGUN * along.max(axis=0)) & (np.arange(steps)[:, None] < peaks)
    return 1 + int(np.nonzero(is_inverse)[0].max(initial=-1))


def _step_response(
    plan: Transition, point: OperatingPoint, controls: tuple[int, ...], steps: int
) -> Array:
    """(steps, outputs, controls), in spreads. An unstable one is cut off before it overflows."""
    A, B, C, D = state_matrices(plan, point.slopes)
    B, D = (each[:, controls] * point.u_spread[list(controls)] for each in (B, D))
    state, response = np.zeros(B.shape), []
    for _ in range(steps):
        response.append((C @ state + D) / point.y_spread[:, None])
        state = np.clip(A @ state + B, -1e100, 1e100)
    return np.array(response)
