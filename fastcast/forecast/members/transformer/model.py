"""Forecasting with a trained Transformer."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastcast.forecast.members.ridge.windows import ScaledPanel, Windows, WindowScaler
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import record
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar, harmonics
from fastcast.support.checks import Array
from fastcast.support.indexing import slices, take_windows

if TYPE_CHECKING:
    from fastcast.transformer import Transformer

_BLOCK_WINDOWS = 512


class TransformerInputs:
    """Channels run targets, observed, known, calendar, static, then each target's response."""

    def __init__(self, scaled: ScaledPanel, calendar: Calendar) -> None:
        rows = np.arange(scaled.panel.n_rows)
        ticks, static = scaled.panel.ticks_of(rows), scaled.panel.static_at(rows).T
        waves = [harmonics(phase, 1) for phase in calendar.phases(ticks).values()]
        self.scaled, self.covariates = scaled, np.vstack([scaled.covariates, *waves, static])

    def at(self, origins: Array) -> tuple[list[Windows], Array, Array]:
        """Each target's windows, and the Transformer's `past` and `future`."""
        panel, lookback, horizon = (
            self.scaled.panel,
            self.scaled.scaler.lookback,
            self.scaled.horizon,
        )
        windows = [self.scaled.windows(target, origins) for target in range(panel.n_targets)]
        spans = [*take_windows(self.covariates, origins - lookback, lookback + horizon)]
        if panel.vintages:
            for span, ahead in zip(
                spans[panel.n_observed :], self.scaled.known_ahead(origins), strict=False
            ):
                span[:, lookback:] = ahead
        spans += [each.response for each in windows if each.response.size]
        past = [each.past for each in windows] + [span[:, :lookback] for span in spans]
        known = [span[:, lookback:] for span in spans[panel.n_observed :]]
        future = np.stack(known, axis=2) if known else np.empty((len(origins), horizon, 0))
        return windows, np.stack(past, axis=2), future

    def forecast(self, transformer: "Transformer", origins: Array) -> Array:
        mean = np.empty((self.scaled.panel.n_targets, len(origins), self.scaled.horizon))
        for part in slices(len(origins), _BLOCK_WINDOWS):
            windows, past, future = self.at(origins[part])
            residuals = transformer.predict(past, future)
            for target, each in enumerate(windows):
                mean[target, part] = self.scaled.restore(each, residuals[..., target])
        return mean


@record("window_transformer")
class WindowTransformer:
    scaler: WindowScaler
    calendar: Calendar
    transformer: "Transformer"

    @property
    def lookback(self) -> int:
        return self.scaler.lookback

    @property
    def span(self) -> int:
        return self.scaler.span

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        inputs = TransformerInputs(self.scaler.bind(panel, origins, task.horizon), self.calendar)
        return Forecast(inputs.forecast(self.transformer, origins))

    def describe(self) -> dict[str, Any]:
        plan = self.transformer.plan_
        return {
            "transform": self.scaler.transform,
            "response": self.scaler.response is not None,
            "patch": plan.architecture.patch,
            "parameters": sum(each.size for each in plan.weights.values()),
            "epochs": len(self.transformer.history_["train"]),
        }
