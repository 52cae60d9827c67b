"""Choosing what a direct ridge reads, one setting at a time, by its held-back error."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.protocol import Settings, TooFewRows
from fastcast.forecast.members.regression import Regression
from fastcast.forecast.members.ridge.design import Design
from fastcast.forecast.members.ridge.direct import DirectRidge
from fastcast.forecast.members.ridge.direct_fit import ALPHAS, DirectFit, Trial, with_expansion
from fastcast.forecast.members.ridge.samples import Samples
from fastcast.forecast.members.ridge.scaling import Scalings
from fastcast.series.holes import filled, longest_fill
from fastcast.support.checks import Array

# The windows of a trial, of the final fit, and the fewest that are worth a fit at all.
SEARCH_WINDOWS, FINAL_WINDOWS, FEWEST_WINDOWS = 4000, 30_000, 8
# A long horizon costs in proportion, and its windows overlap more, so it gets fewer of them.
MOST_ANSWERS = 4_000_000
# Gathering a window costs its length. The response carries any season that is longer still.
LONGEST_LOOKBACK = 4096
# More groups gain nothing, and each needs so many windows.
MOST_GROUPS, GROUP_WINDOWS = 12, 200
# A rival must win by this share, over the root of the number of held-back horizons.
MARGIN = 0.06
# One model alone must cut the error of the mean of two by this share.
SINGLE_GAIN = 0.05
# A window is too low for the log if it dips to this share of the history's lowest value.
LOG_FLOOR = 0.25
# This share of the series may go negative without barring the log or the root for the others.
MOST_NEGATIVE = 0.25


class Choice(NamedTuple):
    lookback: int
    transform: str
    anchor: str
    response: bool
    observed: bool = False
    known: bool = False
    nonlinear: bool = False


class Search:
    def __init__(
        self,
        validator: Validator,
        settings: Settings,
        features: FeatureMap | None,
        alphas: tuple[float, ...] = ALPHAS,
    ) -> None:
        self.validator, self.settings, self.features, self.alphas = (
            validator,
            settings,
            features,
            alphas,
        )
        self.season, panel = validator.task.season, validator.panel
        if np.isnan(validator.history.values).any():
            panel = filled(panel, self.season, longest_fill(self.season))
        self.lookbacks = self._usable_lookbacks()
        lows = np.fmin.reduce(np.fmin.reduceat(panel.targets, panel.starts, axis=1))
        are_few = np.mean(lows < 0) <= MOST_NEGATIVE
        least = np.nanmin(lows[~(are_few & (lows < 0))], initial=np.inf)
        curved = ["log"] if least > 0 else ["sqrt"] if least == 0 else []
        self.transforms = [settings.transform] if settings.transform else [*curved, "none"]
        self._scalings = Scalings(validator, panel, sorted({*self.transforms, "none"}), features)
        self._anchor = "window" if len(panel.ids) > 1 else "level"
        self._trials: dict[Choice, tuple[DirectFit, Trial]] = {}

    def for_validator(self, validator: Validator) -> "Search":
        return Search(validator, self.settings, self.features, self.alphas)

    def best(self) -> Choice:
        """The best linear model of windows that are measured from their own level."""
        panel, has_response = self.validator.panel, self._scalings.responses is not None
        usual = self._nearest(8 * max(self.season, 4))
        best = Choice(
            usual, self.transforms[0], self._anchor, has_response, known=panel.n_known > 0
        )
        best = self._better(best, transform=self.transforms[-1])
        best = self._better(best, response=False)
        best = self._better(best, observed=panel.n_observed > 0)
        best, at = self._better(best, known=False), self.lookbacks.index(usual)
        for path in (self.lookbacks[at + 1 :], self.lookbacks[:at][::-1]):
            for lookback in path:
                best = self._better(best, lookback=lookback)
                # Short windows are cheap to try, whatever the longer ones showed.
                if best.lookback != lookback and lookback > 48:
                    break
        return best

    def fit(self, main: Choice) -> tuple[Regression, Array]:
        """The model and its held-back forecasts. Most often it is the mean of two that err in
        different ways: `main`, and a nonlinear one of a short window that sees the level."""
        short = min(main.lookback, self._nearest(2 * max(self.season, 4)))
        partner = main._replace(anchor="mean", lookback=short, nonlinear=bool(self.features))
        if main.anchor == "window":
            # A short window cannot tell its own scale, so among many series there is one model.
            main = partner = main._replace(nonlinear=bool(self.features))
        fits = [self._fit_one(choice, main) for choice in dict.fromkeys([main, partner])]
        forecasts = (
            np.ma.masked_invalid([trial.forecasts for _, trial in fits]).mean(0).filled(np.nan)
        )
        model, trial = min(fits, key=lambda fit: fit[1].error)
        if trial.error < self.validator.error(forecasts) * (1 - SINGLE_GAIN):
            return self.with_fallback([model], main), trial.forecasts
        return self.with_fallback([model for model, _ in fits], main), forecasts

    def preview(self, like: Choice) -> Array:
        """The held-back forecasts of a quick fit with about these settings."""
        transform = like.transform if like.transform in self.transforms else "none"
        lookback, panel = (
            self._nearest(min(like.lookback, 2 * self.season, 96)),
            self.validator.panel,
        )
        choice = Choice(
            lookback, transform, self._anchor, False, panel.n_observed > 0, panel.n_known > 0
        )
        fit = DirectFit(self.samples(choice), self.validator, SEARCH_WINDOWS // 3)
        return fit.best(self.alphas).forecasts

    def with_fallback(self, models: list[Any], choice: Choice) -> Regression:
        """With an untransformed model, for later windows that the transform cannot take."""
        history, fallback = self.validator.history, None
        if choice.transform != "none":
            plain = choice._replace(transform="none", anchor=self._anchor, nonlinear=False)
            trial = self._trial(plain)
            fallback = replace(self._trials[plain][0].model(trial), gram=None)
        if choice.anchor != "window":
            guarded = [
                each and replace(each, scaler=replace(each.scaler, guard=self._scalings.guard))
                for each in (*models, fallback)
            ]
            *models, fallback = guarded
        if fallback is None:
            return Regression(models)
        low, high = (
            each.reduceat(history.targets, history.starts, axis=1) for each in (np.fmin, np.fmax)
        )
        share = (
            LOG_FLOOR * np.fmin.reduce(low / np.where(low > 0, high, np.nan), axis=1)
            if choice.transform == "log"
            else 0 * low[:, 0]
        )
        floor = np.finfo(np.float64).tiny * (choice.transform == "log")
        return Regression(
            models, fallback, (float(floor),) * len(share), tuple(np.nan_to_num(share).tolist())
        )

    def samples(self, choice: Choice) -> Samples:
        scaled = self._scalings.scaled(*choice[:4])
        design = Design.choose(scaled, choice.observed, choice.known)
        samples = Samples(scaled, self.validator.panel, self.validator.ends, design)
        return (
            with_expansion(samples, self.features)
            if choice.nonlinear and self.features
            else samples
        )

    @property
    def _margin(self) -> float:
        return MARGIN / np.sqrt(self.validator.independent_horizons)

    def _fit_one(self, choice: Choice, like: Choice) -> tuple[DirectRidge, Trial]:
        samples, most = self.samples(choice), self._windows(FINAL_WINDOWS, MOST_ANSWERS)
        windows = min(most, self.validator.training.targets.size)
        # Many series, each measured in its own units, gain nothing from the time of day.
        is_timed = self.validator.task.calendar.cycles and choice.anchor != "window"
        groups = min(self.season, MOST_GROUPS, windows // GROUP_WINDOWS) if is_timed else 1
        fit = DirectFit(samples, self.validator, most, max(1, groups))
        start = self._trial(like._replace(nonlinear=False))
        best = fit.best(self.alphas, start)
        return fit.model(best), best

    def _better(self, best: Choice, **changes: Any) -> Choice:
        incumbent, rival = self._trial(best), best._replace(**changes)
        try:
            error = self._trial(rival, incumbent).error
        except TooFewRows:
            return best
        return rival if error < incumbent.error * (1 - self._margin) else best

    def _trial(self, choice: Choice, start: Trial | None = None) -> Trial:
        if choice not in self._trials:
            fit = DirectFit(
                self.samples(choice),
                self.validator,
                self._windows(SEARCH_WINDOWS, MOST_ANSWERS // 2),
            )
            self._trials[choice] = fit, fit.best(self.alphas, start)
            fit.forget_held_back()
        return self._trials[choice][1]

    def _windows(self, most: int, answers: int) -> int:
        return max(SEARCH_WINDOWS // 4, min(most, answers // self.validator.task.horizon))

    def _nearest(self, wanted: int) -> int:
        return min(self.lookbacks, key=lambda lookback: abs(lookback - wanted))

    def _usable_lookbacks(self) -> list[int]:
        """Those that leave enough windows to learn from. A series that is too short for the one
        that is chosen gets its forecast from another member."""
        validator, fixed = self.validator, self.settings.lookback
        present = np.isfinite(validator.training.targets).all(axis=0) * 1
        rows = np.add.reduceat(present, validator.training.starts) - validator.task.horizon + 1
        candidates = [fixed] if fixed else _ladder(self.season)
        counts = [np.maximum(rows - n, 0).sum() * validator.panel.n_targets for n in candidates]
        if counts[0] < FEWEST_WINDOWS or not len(validator.origins):
            raise TooFewRows(validator.rows_needed(candidates[0] + FEWEST_WINDOWS))
        needed = [max(FEWEST_WINDOWS, min(2 * n, counts[0] / 2)) for n in candidates]
        return [
            n for n, count, least in zip(candidates, counts, needed, strict=True) if count >= least
        ]


def _ladder(season: int) -> list[int]:
    """Eight seasons are a week and a day: last week's course, and how it has since shifted."""
    seasonal = [
        n
        for n in (season + 1, 2 * season, 8 * season, 22 * season)
        if season > 1 and n <= LONGEST_LOOKBACK
    ]
    return [n for n in (4, 8, 32, 128) if n < season or not seasonal] + seasonal
