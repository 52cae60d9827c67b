"""The plan of a predictive controller: its model, its observer, its cost and its bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# From the least grave to the gravest; `MPC.status_` describes them.
STATUSES = ("ok", "out_of_reach", "unconverged", "no_measurement", "diverged")


class Controls(NamedTuple):
    """Each field has a value for each input that the controller moves.

    Attributes:
        weight: The cost of a squared move.
        spread, centre: Of the training data.
    """

    low: Array
    high: Array
    du_low: Array
    du_high: Array
    weight: Array
    spread: Array
    centre: Array


class Outputs(NamedTuple):
    """Each field has a value for each output.

    Attributes:
        weight, penalty: The cost of a squared error, and of a squared excess over a bound.
        least_target, most_target: Set points are clipped to these.
        band: A prediction that ends this near its set point has reached it.
    """

    low: Array
    high: Array
    weight: Array
    penalty: Array
    spread: Array
    least_target: Array
    most_target: Array
    band: Array


@dataclass(frozen=True)
class ControlPlan:
    """Minimises the cost of `steps` predicted rows over `horizon` rows of controls, the last of
    which is held.

    Affine maps are stored as an intercept and then a row of weights for each argument.

    Attributes:
        observer: A latent model whose state starts with that of `model` and ends with one constant
            disturbance for each measured column. Filtering it estimates both.
        offset: Maps those disturbances to what they add to each of the model's rows.
        output: Maps a row to the outputs.
        encoder: Maps the outputs to a row. It is empty unless the model has a reducer.
        controls, measured: The inputs that the controller moves, and the others.
        unit: The largest cost of one move or one error of a spread.
        residual_rate: The gain of the running mean of what a reducer cannot represent.
    """

    model: Transition
    observer: Transition
    offset: Array
    output: Array
    encoder: Array
    controls: tuple[int, ...]
    measured: tuple[int, ...]
    horizon: int
    steps: int
    u: Controls
    y: Outputs
    unit: float
    residual_rate: float
    max_iterations: int

    @property
    def channels(self) -> int:
        return self.model.y_channels

    @cached_property
    def by_control(self) -> Array:
        return np.array(self.u)

    @cached_property
    def by_output(self) -> Array:
        return np.array(self.y)
