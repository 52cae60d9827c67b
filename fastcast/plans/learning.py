"""What a Kalman filter needs to estimate a model's state and to adapt its weights."""

from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# However fast it forgets, a filter keeps this many rows' worth of information for each direction of
# the weights. With fewer, the weights follow the noise until free runs diverge.
_ROWS_PER_FREEDOM = 5

# A filter learns no more weights than these, since a step takes time for their square.
MOST_WEIGHTS = 1024


@record("weight_covariance")
class WeightCovariance:
    """The uncertainty of a readout, in the order of `Transition.weights`.

    Attributes:
        per_row: The covariance that a single training row would leave.
        rows: The count of rows, which divides it.
        freedom: How many directions of the weights can change.
        learned: The covariance that a stepper had reached when it saved the model.
    """

    per_row: Array
    rows: float
    freedom: float = 1.0
    learned: Array | None = None

    def __post_init__(self) -> None:
        expect_array(self.per_row, "the weights' covariance", None, len(self.per_row))
        if self.learned is not None:
            expect_array(self.learned, "the learned covariance", *self.per_row.shape)
        expect(min(self.rows, self.freedom) > 0, "the covariance needs rows")

    def expect_fit(self, plan: Transition) -> None:
        fits = plan.noise and len(self.per_row) == len(plan.free_weights())
        expect(fits, "the covariance does not fit the plan")

    def as_saved(self, trainable: bool) -> "WeightCovariance | None":
        return self if trainable else None


class FilterStart(NamedTuple):
    """The fields of `Noise`, and how the weights learn.

    Attributes:
        weights: The most that their covariance may grow to. It is empty without learning.
        first: Their covariance at the start.
        rate: The share of the weights' covariance that each step replaces by `weights`. Under
            data like the training rows, that gives the gain of exponential forgetting. With no
            excitation, the covariance stops at its limit, and so cannot wind up.
    """

    process: Array
    measurement: Array
    mean: Array
    variance: Array
    weights: Array
    first: Array
    rate: float

    @classmethod
    def of(
        cls, plan: Transition, covariance: WeightCovariance | None = None, forgetting: float = 1.0
    ) -> "FilterStart":
        noise = plan.noise
        expect(noise, "a filter needs a noise model")
        assert noise
        known = covariance or WeightCovariance(np.empty((0, 0)), 1.0)
        variances = noise.process, noise.measurement, noise.mean, noise.variance
        kept = min(_ROWS_PER_FREEDOM * known.freedom, known.rows)
        rate = (1 - forgetting) * min(1, (1 - forgetting) * kept)
        first = known.per_row / known.rows if known.learned is None else known.learned
        return cls(*variances, known.per_row / kept, first, rate)
