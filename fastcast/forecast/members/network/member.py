"""The network as a member: its forecasts, and learning from more rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends import current_backend
from fastcast.forecast.members.network.inputs import NetworkInputs, Samples
from fastcast.forecast.members.network.optimizer import BATCH, TrainingSet, draw_samples, run_adam
from fastcast.forecast.members.windows import forecast_in_blocks
from fastcast.forecast.quantiles import interpolation, mean_weights
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import expect_array, record
from fastcast.plans.network import NetworkPlan, QuantileMix
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# An update trains for the fit's steps, times this, times the share of all rows that are fresh.
UPDATE_EFFORT = 2


@record("network")
class Network:
    """
    Attributes:
        squash: The network gives squash * arcsinh(z / squash) for a scaled target z.
        optimizer: Adam's state, less the running mean that is the plan's weights. None if the
            model cannot be updated.
        steps, fit_steps: Of Adam, in all and in the fit.
        rows: How many it has learned from.
    """

    inputs: NetworkInputs
    plan: NetworkPlan
    squash: float
    lookback: int
    optimizer: Array | None
    steps: int
    fit_steps: int
    rows: int

    def __post_init__(self) -> None:
        if self.optimizer is not None:
            expect_array(self.optimizer, "the optimizer's state", 3, len(self.plan.weights))

    def as_saved(self, trainable: bool) -> "Network":
        return self if trainable else replace(self, optimizer=None)

    @property
    def span(self) -> int:
        return self.inputs.span

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        def block(target: int, origins: Array, out: Array) -> None:
            self.distribution(self.inputs.of(panel, target, origins, task), task.quantiles, out)

        return forecast_in_blocks(panel, origins, task, block)

    def distribution(self, samples: Samples, quantiles: tuple[float, ...], out: Array) -> None:
        """Fills (1 + quantiles, windows, steps) with the mean, then these quantiles."""
        levels = tuple(self.plan.levels.tolist())
        weights = np.vstack([mean_weights(levels), interpolation(levels, quantiles)]) * self.squash
        kernels, mix = (
            current_backend().windows,
            QuantileMix(weights, 1 / self.squash, samples.scale, samples.reference),
        )
        outputs = kernels.network_quantiles(self.plan, samples.tables)
        kernels.mix_quantiles(outputs, mix, out)

    def update(self, panel: Panel, fresh: Array, task: Task) -> "Network":
        if not (count := int(fresh.sum())):
            return self
        steps = int(np.ceil(self.fit_steps * min(1, UPDATE_EFFORT * count / (count + self.rows))))
        rng = np.random.default_rng([self.steps, self.rows])
        data = draw_samples(self.inputs, panel, task, steps * BATCH, rng, self.squash, fresh)
        if not len(data.usable):
            return self
        (low, high), rows = data.input_range(), self.plan.input_rows.copy()
        rows[0], rows[1] = np.minimum(rows[0], low), np.maximum(rows[1], high)
        widened = replace(self, plan=replace(self.plan, input_rows=rows), rows=self.rows + count)
        return widened.trained(data, steps, rng)

    def trained(self, data: TrainingSet, steps: int, rng: np.random.Generator) -> "Network":
        assert self.optimizer is not None
        plan, optimizer = run_adam(self.plan, self.optimizer, self.steps, steps, data, rng)
        return replace(self, plan=plan, optimizer=optimizer, steps=self.steps + steps)

    def describe(self) -> dict[str, Any]:
        return {"network_inputs": self.plan.input_rows.shape[1], "network_steps": self.steps}
