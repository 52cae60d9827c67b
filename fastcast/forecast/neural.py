"""A Transformer as a forecaster's model."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcast.backends import blas_threads
from fastcast.checks import Array, import_extra, real_number
from fastcast.forecast.framing import Frame, Framed, Framing
from fastcast.forecast.panel import Panel
from fastcast.forecast.response import TooFewRows
from fastcast.forecast.seasons import Calendar, harmonics
from fastcast.forecast.tuning import Settings, Tuner, Wishes
from fastcast.forecast.validation import Fit, Split
from fastcast.records import record
from fastcast.transformer import Transformer
from fastcast.windows import Batches, slices, take_windows


class _Windows:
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
        known = [span[:, lookback:] for span in spans[panel.n_past - panel.n_targets :]]
        future = np.stack(known, axis=2) if known else np.empty((len(origins), panel.horizon, 0))
        return frames, np.stack(past, axis=2), future

    def batches(self, origins: Array) -> Batches:
        def take(indices: Array) -> tuple[Array, Array, Array]:
            frames, past, future = self.inputs(origins[indices])
            answers = [self.framed.residuals(t, origins[indices], f) for t, f in enumerate(frames)]
            # A window of almost no spread scales its future without bound.
            return past, future, np.clip(np.stack(answers, axis=2), -1e4, 1e4)

        return Batches(len(origins), take)

    def forecast(self, transformer: Transformer, origins: Array) -> Array:
        panel = self.framed.panel
        forecasts = np.empty((panel.n_targets, len(origins), panel.horizon))
        for part in slices(len(origins), 512):
            frames, past, future = self.inputs(origins[part])
            residuals = transformer.predict(past, future)
            for target, frame in enumerate(frames):
                forecasts[target, part] = self.framed.restore(frame, residuals[..., target])
        return forecasts


@record
class Neural:
    framing: Framing
    calendar: Calendar
    transformer: Transformer

    @property
    def lookback(self) -> int:
        return self.framing.lookback

    @property
    def span(self) -> int:
        return self.framing.span

    def forecast(self, panel: Panel, origins: Array) -> Array:
        return _Windows(self.framing.bind(panel), self.calendar).forecast(self.transformer, origins)

    def describe(self) -> dict[str, Any]:
        plan = self.transformer.plan_
        return {
            "transform": self.framing.transform,
            "response": self.framing.response is not None,
            "patch": plan.architecture.patch,
            "parameters": sum(each.size for each in plan.weights.values()),
            "epochs": len(self.transformer.history_["train"]),
        }


def fit_neural(template: Transformer, split: Split, wishes: Wishes) -> Fit:
    """The quick linear search picks the lookback and the transform for the slow network."""
    import_extra("torch", "torch", "Training a Transformer")
    share = real_number(template.validation_fraction, "validation_fraction", 0, 0.9)
    split = replace(split, share=share)
    with blas_threads(1):
        tuner = Tuner(split, wishes)
        if template.relative:
            settings = tuner.search()
        else:
            anchor = "window" if len(split.raw.ids) > 1 else "mean"
            settings = Settings(tuner.lookbacks[0], tuner.transforms[0], anchor, response=False)
        windows = _Windows(tuner.framed(settings), wishes.calendar)
    training, validation = (
        origins[
            split.raw.is_whole(range(split.raw.n_targets), origins, origins + split.raw.horizon)
        ]
        for origins in (split.early(split.windows(settings.lookback)), tuner.held_back)
    )
    if not len(training):
        raise TooFewRows
    held_back = windows.batches(validation) if len(validation) else None
    transformer = clone(template).fit_batches(windows.batches(training), held_back)
    model = Neural(windows.framed.framing, wishes.calendar, transformer)
    forecasts = windows.forecast(transformer, tuner.held_back)
    is_plain = not template.relative and settings.transform == "none"
    return Fit(model if is_plain else tuner.guarded(model, settings), tuner.held_back, forecasts)
