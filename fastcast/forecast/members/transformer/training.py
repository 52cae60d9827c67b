"""Training a Transformer as a member."""

from functools import reduce

import numpy as np
from sklearn.base import clone

from fastcast.backends import blas_threads
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.protocol import Fit, Settings, TooFewRows
from fastcast.forecast.members.ridge.samples import readable
from fastcast.forecast.members.ridge.search import Choice, Search
from fastcast.forecast.members.ridge.training import as_member, default_features
from fastcast.forecast.members.transformer.model import TransformerInputs, WindowTransformer
from fastcast.forecast.task import Forecast
from fastcast.support.checks import Array, import_extra
from fastcast.support.indexing import take_windows
from fastcast.transformer import Transformer
from fastcast.transformer.batches import Batches

# A window of almost no spread scales its future without bound.
_LARGEST_ANSWER = 1e4


def fit_transformer(template: Transformer, validator: Validator, settings: Settings) -> Fit:
    """The quick search among ridges picks the lookback and the transform for the slow network.
    The held-back rows choose its epoch, and it does not train on them."""
    import_extra("torch", "torch", "Training a Transformer")
    raw, horizon = validator.panel, validator.task.horizon
    with blas_threads(1):
        search = Search(validator, settings, default_features(template.random_state))
        if template.relative:
            choice = search.best()
        else:
            anchor = "window" if len(raw.ids) > 1 else "mean"
            choice = Choice(search.lookbacks[0], search.transforms[0], anchor, response=False)
        samples = search.samples(choice)
    scaled = samples.scaled
    inputs = TransformerInputs(scaled, validator.task.calendar)
    origins = reduce(np.intersect1d, (samples.origins(t, holes=0) for t in range(raw.n_targets)))

    def batches(origins: Array) -> Batches:
        def take(indices: Array) -> tuple[Array, Array, Array]:
            windows, past, future = inputs.at(origins[indices])
            actual = take_windows(raw.targets, origins[indices], horizon)
            answers = np.stack(list(map(scaled.residuals, actual, windows)), axis=2)
            return past, future, np.clip(answers, -_LARGEST_ANSWER, _LARGEST_ANSWER)

        return Batches(len(origins), take)

    early, late = origins[validator.is_early(origins)], np.intersect1d(origins, validator.origins)
    if not len(early):
        raise TooFewRows(validator.rows_needed(choice.lookback))
    transformer = clone(template).fit_batches(batches(early), batches(late) if len(late) else None)
    usable = np.all(
        [readable(z, raw, validator.origins, choice.lookback) for z in scaled.z], axis=0
    )
    held_back = np.full_like(validator.actual, np.nan)
    held_back[:, usable] = inputs.forecast(transformer, validator.origins[usable])
    model = WindowTransformer(scaled.scaler, validator.task.calendar, transformer)
    return Fit(as_member(search.with_fallback([model], choice), validator), Forecast(held_back))
