"""A Transformer as a forecaster's model."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastcast.forecast.framing import Frame, Framed, Framing
from fastcast.modelfile.registry import record
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar, harmonics
from fastcast.support.checks import Array
from fastcast.support.indexing import slices, take_windows

if TYPE_CHECKING:
    from fastcast.transformer import Transformer
    from fastcast.transformer.batches import Batches


class Windows:
    """Channels run targets, observed, known, calendar, then each target's response."""

    def __init__(self, framed: Framed, calendar: Calendar) -> None:
        panel = framed.panel
        ticks = panel.ticks_of(np.arange(panel.values.shape[1]))
        waves = [harmonics(phase, 1) for phase in calendar.phases(ticks).values()]
        self.framed, self.covariates = framed, np.vstack([framed.covariates, *waves])

    def inputs(self, origins: Array) -> tuple[list[Frame], Array, Array]:
        panel, lookback = self.framed.panel, self.framed.framing.lookback
        frames = [self.framed.frame(target, origins) for target in range(panel.n_targets)]
        spans = [*take_windows(self.covariates, origins - lookback, lookback + panel.horizon)]
        spans += [frame.response for frame in frames if frame.response.size]
        past = [frame.past for frame in frames] + [span[:, :lookback] for span in spans]
        known = [span[:, lookback:] for span in spans[panel.n_observed :]]
        future = np.stack(known, axis=2) if known else np.empty((len(origins), panel.horizon, 0))
        return frames, np.stack(past, axis=2), future

    def batches(self, origins: Array) -> "Batches":
        from fastcast.transformer.batches import Batches

        def take(indices: Array) -> tuple[Array, Array, Array]:
            frames, past, future = self.inputs(origins[indices])
            answers = [self.framed.residuals(t, origins[indices], f) for t, f in enumerate(frames)]
            # A window of almost no spread scales its future without bound.
            return past, future, np.clip(np.stack(answers, axis=2), -1e4, 1e4)

        return Batches(len(origins), take)

    def forecast(self, transformer: "Transformer", origins: Array) -> Array:
        panel = self.framed.panel
        forecasts = np.empty((panel.n_targets, len(origins), panel.horizon))
        for part in slices(len(origins), 512):
            frames, past, future = self.inputs(origins[part])
            residuals = transformer.predict(past, future)
            for target, frame in enumerate(frames):
                forecasts[target, part] = self.framed.restore(frame, residuals[..., target])
        return forecasts


@record("neural")
class Neural:
    framing: Framing
    calendar: Calendar
    transformer: "Transformer"

    @property
    def lookback(self) -> int:
        return self.framing.lookback

    @property
    def span(self) -> int:
        return self.framing.span

    def forecast(self, panel: Panel, origins: Array) -> Array:
        return Windows(self.framing.bind(panel), self.calendar).forecast(self.transformer, origins)

    def describe(self) -> dict[str, Any]:
        plan = self.transformer.plan_
        return {
            "transform": self.framing.transform,
            "response": self.framing.response is not None,
            "patch": plan.architecture.patch,
            "parameters": sum(each.size for each in plan.weights.values()),
            "epochs": len(self.transformer.history_["train"]),
        }
