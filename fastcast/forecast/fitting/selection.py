"""From the `model` parameter to a fitted model."""

from dataclasses import replace

import numpy as np

from fastcast.backends import blas_threads
from fastcast.forecast.fitting.neural import fit_neural
from fastcast.forecast.fitting.presets import default_elm
from fastcast.forecast.fitting.training import ALPHAS
from fastcast.forecast.fitting.tuning import Settings, Tuner, Wishes
from fastcast.forecast.models import Model, SeasonalNaive, Separate
from fastcast.forecast.validation import Fit, Split, TooFewRows
from fastcast.ridge import FeatureRidge
from fastcast.ridge.solving import alpha_candidates
from fastcast.support.checks import Array
from fastcast.support.notices import note, progress
from fastcast.transformer import Transformer

_MOST_SEPARATE = 12


def fit_model(model: FeatureRidge | Transformer | None, split: Split, wishes: Wishes) -> Fit:
    """Raises TooFewRows if the history is too short for what the user fixed."""
    if model is None:
        origins = split.held_back(split.season)
        return _naive_fit(SeasonalNaive(split.season), split, origins)
    if isinstance(model, Transformer):
        return fit_neural(model, split, replace(wishes, features=default_elm(model.random_state)))
    candidates, rows = alpha_candidates(model.alpha), split.raw.lengths.sum()
    alphas = ALPHAS if candidates is None else tuple(np.unique(candidates / rows + ALPHAS[0] / 100))
    wishes = replace(wishes, features=model.features, alphas=alphas)
    try:
        # Idle BLAS threads spin, and would take the cores from the kernels between solves.
        with blas_threads(1):
            return _fit_direct(split, wishes)
    except TooFewRows:
        if wishes.lookback or split.raw.lengths.max() <= split.raw.horizon:
            raise
        note("The history is too short, or too broken up, to learn from. Using seasonal naive.")
        return _best_naive(split, split.held_back(split.season))


def _fit_direct(split: Split, wishes: Wishes) -> Fit:
    with progress("Fitting", None):
        tuner = Tuner(split, wishes)
        settings = tuner.search()
        shared = _or_naive(tuner.fit(settings), split)
        if not 1 < len(split.raw.ids) * split.raw.n_targets <= _MOST_SEPARATE:
            return shared
        try:
            return _separate_if_better(shared, tuner, settings)
        except TooFewRows:
            return shared


def _separate_if_better(shared: Fit, tuner: Tuner, settings: Settings) -> Fit:
    """Tries a model for each target of each series, with the other targets as covariates."""
    split, raw, origins = tuner.split, tuner.split.raw, shared.origins
    series = raw.series_of(origins)

    def tuners_of(each: int) -> list[Tuner]:
        alone, held = raw.select([each]), origins[series == each] - raw.starts[each]
        splits = (Split(alone.for_target(at), split.season) for at in range(raw.n_targets))
        return [Tuner(own, tuner.wishes, held) for own in splits]

    tuners = [tuners_of(each) for each in range(len(raw.ids))]
    # Many models, each tuned on the same held-back rows, flatter themselves more than one does.
    bar = 0.98 - 2 * split.margin(origins) * np.sqrt(len(raw.ids) * raw.n_targets)
    glances = np.hstack([np.vstack([each.glance(settings) for each in row]) for row in tuners])
    if split.error(origins, glances) > bar * split.error(origins, tuner.glance(settings)):
        return shared
    fits = [
        [_or_naive(each.fit(each.search(settings.lookback)), each.split) for each in row]
        for row in tuners
    ]
    forecasts = np.hstack([np.vstack([fit.forecasts for fit in row]) for row in fits])
    if split.error(origins, forecasts) > bar * split.fit_error(shared):
        return shared
    own = [[fit.model for fit in row] for row in fits]
    return Fit(Separate(raw.ids, own, shared.model), origins, forecasts)


def _or_naive(fit: Fit, split: Split) -> Fit:
    """A model that cannot beat seasonal naive on rows that it was tuned on will not on others."""
    if not split.panel.can_forecast(fit.origins, split.season).all():
        return fit
    naive = _best_naive(split, fit.origins)
    return min(naive, fit, key=split.fit_error)


def _best_naive(split: Split, origins: Array) -> Fit:
    plain = _naive_fit(SeasonalNaive(split.season), split, origins)
    long_enough = split.season > 1 and split.raw.lengths.min() >= 2 * split.season
    if not (long_enough and len(origins)):
        return plain
    if not split.panel.can_forecast(origins, 2 * split.season).all():
        return plain
    drifting = _naive_fit(SeasonalNaive(split.season, 1.0), split, origins)
    return drifting if split.fit_error(drifting) < 0.7 * split.fit_error(plain) else plain


def _naive_fit(model: Model, split: Split, origins: Array) -> Fit:
    return Fit(model, origins, model.forecast(split.panel, origins))
