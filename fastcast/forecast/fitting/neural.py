"""Fitting a Transformer as a forecaster's model."""

from dataclasses import replace

from sklearn.base import clone

from fastcast.backends import blas_threads
from fastcast.forecast.fitting.tuning import Settings, Tuner, Wishes
from fastcast.forecast.neural import Neural, Windows
from fastcast.forecast.validation import Fit, Split, TooFewRows
from fastcast.support.checks import Array, import_extra, real_number
from fastcast.transformer import Transformer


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
        windows = Windows(tuner.framed(settings), wishes.calendar)
    raw = split.raw

    def answered(origins: Array) -> Array:
        return origins[raw.is_whole(range(raw.n_targets), origins, origins + raw.horizon)]

    training = answered(split.early(split.windows(settings.lookback)))
    validation = answered(tuner.held_back)
    if not len(training):
        raise TooFewRows
    held_back = windows.batches(validation) if len(validation) else None
    transformer = clone(template).fit_batches(windows.batches(training), held_back)
    model = Neural(windows.framed.framing, wishes.calendar, transformer)
    forecasts = windows.forecast(transformer, tuner.held_back)
    is_plain = not template.relative and settings.transform == "none"
    return Fit(model if is_plain else tuner.guarded(model, settings), tuner.held_back, forecasts)
