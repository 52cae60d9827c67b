"""Fitting the ridge as a member: one model for all series and targets, or one for each."""

from dataclasses import replace

import numpy as np

from fastcast.features import ELMFeatures
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.protocol import Fit, Settings, TooFewRows
from fastcast.forecast.members.regression import Regression, RegressionMember
from fastcast.forecast.members.ridge.direct_fit import ALPHAS
from fastcast.forecast.members.ridge.search import Choice, Search
from fastcast.forecast.task import Forecast
from fastcast.ridge import FeatureRidge
from fastcast.ridge.solving import alpha_candidates
from fastcast.series.holes import longest_fill
from fastcast.support.checks import Array

# More models than this take long to fit, and are seldom better than a shared one.
MOST_SEPARATE = 12
# Separate models must cut the error by this share. Many of them, each tuned on the same held-back
# rows, flatter themselves more than one does.
SEPARATE_GAIN = 0.05


def default_features(random_state: int) -> ELMFeatures:
    return ELMFeatures(800, bias_low=-2.0, bias_high=2.0, random_state=random_state)


def fit_ridge_member(template: FeatureRidge, validator: Validator, settings: Settings) -> Fit:
    candidates, panel = alpha_candidates(template.alpha), validator.history
    # The user's penalties are for all rows together, and ours for each unit of their weight.
    alphas = (
        ALPHAS
        if candidates is None
        else tuple(np.unique(candidates / panel.n_rows + ALPHAS[0] / 100))
    )
    search = Search(validator, settings, template.features, alphas)
    choice = search.best()
    shared, held_back = search.fit(choice)
    member = as_member(shared, validator)
    if 1 < len(panel.ids) * panel.n_targets <= MOST_SEPARATE:
        try:
            if separate := _separate_if_better(search, choice, held_back):
                return Fit(replace(member, ids=panel.ids, own=separate[0]), Forecast(separate[1]))
        except TooFewRows:
            pass
    return Fit(member, Forecast(held_back))


def as_member(regression: Regression, validator: Validator) -> RegressionMember:
    season = validator.task.season
    return RegressionMember(regression, validator.history.ids[:0], [], season, longest_fill(season))


def _separate_if_better(
    shared: Search, choice: Choice, held_back: Array
) -> tuple[list[list[Regression]], Array] | None:
    """A model for each target of each series, with the other targets as covariates. Models with a
    short window, which are quick to fit, must first beat the shared one."""
    validator, panel = shared.validator, shared.validator.history
    searches = [
        [
            shared.for_validator(validator.of_one(series, target))
            for target in range(panel.n_targets)
        ]
        for series in range(len(panel.ids))
    ]

    def gains(forecasts: list[list[Array]], over: Array) -> bool:
        error = validator.error(np.hstack([np.vstack(row) for row in forecasts]))
        return error < (1 - SEPARATE_GAIN) * validator.error(over)

    if not gains([[each.preview(choice) for each in row] for row in searches], held_back):
        return None
    fits = [[each.fit(each.best()) for each in row] for row in searches]
    forecasts = [[forecast for _, forecast in row] for row in fits]
    if not gains(forecasts, held_back):
        return None
    return [[model for model, _ in row] for row in fits], np.hstack(
        [np.vstack(row) for row in forecasts]
    )
