"""Choosing a direct model's settings, one at a time, by the error on held-back rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.design import Design
from fastcast.forecast.direct import Grouping
from fastcast.forecast.drivers import Drivers, channel_scaling
from fastcast.forecast.fitting.response import fit_response
from fastcast.forecast.fitting.training import ALPHAS, Shrinkage, Trainer, Trial, with_expansion
from fastcast.forecast.framing import Framed, Framing, transformed
from fastcast.forecast.models import Guarded, Mean, Model
from fastcast.forecast.response import Response, ResponseRows
from fastcast.forecast.shifts import Wary
from fastcast.forecast.validation import Fit, Split, TooFewRows, seasonal_change
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

_SEARCH_WINDOWS = 7000
_FINAL_WINDOWS = 120_000
_FEWEST_WINDOWS = 8
_MOST_WEIGHTS = 3_000_000


@dataclass(frozen=True)
class Wishes:
    """What the user fixed. None leaves it to validation."""

    features: FeatureMap | None
    calendar: Calendar
    lookback: int | None = None
    transform: str | None = None
    alphas: tuple[float, ...] = ALPHAS


class Settings(NamedTuple):
    lookback: int
    transform: str
    anchor: str
    response: bool
    observed: bool = False
    known: bool = False
    nonlinear: bool = False


class Tuner:
    def __init__(self, split: Split, wishes: Wishes, held_back: Array | None = None) -> None:
        """`held_back` fixes the origins to judge by, so that two fits can be compared."""
        self.split, self.wishes, self.panel = split, wishes, split.panel
        usable = self._usable_lookbacks()
        self.held_back = split.held_back(usable[-1]) if held_back is None else held_back
        self.lookbacks = [n for n in usable if self.panel.can_forecast(self.held_back, n).all()]
        if not (self.lookbacks and len(self.held_back)):
            raise TooFewRows
        self.transforms = [wishes.transform] if wishes.transform else [*self._curved(), "none"]
        self._z = {t: transformed(self.panel.targets, t) for t in ("none", *self.transforms)}
        self._statistics = {name: _statistics(split, z) for name, z in self._z.items()}
        self._anchor = "window" if len(self.panel.ids) > 1 else "level"
        self._scaling = channel_scaling(self.panel)
        self._trials: dict[Settings, Trial] = {}

    def search(self, lookback: int | None = None) -> Settings:
        """The best linear model of windows measured from their own level, from this lookback."""
        panel, driven = self.panel, self._responses is not None
        usual = self._nearest_lookback(lookback or 8 * max(self.split.season, 4))
        best = Settings(usual, self.transforms[0], self._anchor, driven, known=panel.n_known > 0)
        for transform in self.transforms:
            best = self._better(best, transform=transform)
        best = self._better(best, response=False)
        best = self._better(best, observed=panel.n_observed > 0)
        return self._best_lookback(self._better(best, known=False))

    def fit(self, main: Settings) -> Fit:
        """Most often the mean of two models that err in different ways: `main`, and one of a
        short window that sees how high the series stands, and need not be linear."""
        anchor = "mean" if main.anchor == "level" else main.anchor
        short = self._nearest_lookback(2 * self.split.season)
        partner = main._replace(anchor=anchor, lookback=short, nonlinear=bool(self.wishes.features))
        partner = self._better(partner, lookback=self.lookbacks[0])
        if self._trial(partner).error > 1.1 * self._trial(main).error:
            partner = self._better(partner, lookback=self._nearest_lookback(main.lookback // 2))
        fits = [self._fit_one(main)]
        if partner != main and self._trial(partner).error < 1.3 * self._trial(main).error:
            fits.append(self._fit_one(partner))
        forecasts = np.mean([fit.forecasts for fit in fits], axis=0)
        best = Fit(Mean([fit.model for fit in fits]), self.held_back, forecasts)
        # The mean is the safer choice, so one model alone must win clearly.
        bar = self.split.fit_error(best) * (1 - 2 * self.split.margin(self.held_back))
        alone = min(fits, key=self.split.fit_error)
        if len(fits) == 1 or self.split.fit_error(alone) < bar:
            best = alone
        return best._replace(model=self.guarded(best.model, main))

    def glance(self, like: Settings) -> Array:
        """The held-back forecasts of a quick fit with about these settings."""
        transform = like.transform if like.transform in self.transforms else "none"
        settings = like._replace(
            lookback=self._nearest_lookback(like.lookback),
            transform=transform,
            anchor=self._anchor,
            response=self._responses is not None,
        )
        settings = self._better(settings, observed=self.panel.n_observed > 0)
        return self._trial(self._better(settings, response=False)).forecasts

    def _fit_one(self, settings: Settings) -> Fit:
        """Tunes the penalties on all early windows, then adds the held-back ones."""
        windows = self._windows(settings, _FINAL_WINDOWS)
        trainer, early = self._trainer(settings, grouped=True), self.split.early(windows)
        moments = trainer.moments(early)
        best = trainer.best_shared(moments, self.wishes.alphas, self._trial(settings).shrinkage)
        if trainer.grouping.count > 1:
            best = min(best, trainer.best_grouped(moments, best.shrinkage), key=lambda t: t.error)
        moments += trainer.moments(np.setdiff1d(windows, early))
        return Fit(trainer.model(moments, best.shrinkage), self.held_back, best.forecasts)

    def guarded(self, model: Model, settings: Settings) -> Model:
        """Adds fallbacks for later history that jumps, or falls outside the transform's reach."""
        if settings.transform == "none":
            return Wary.around(model, self.split)
        plain = settings._replace(transform="none")
        trainer = self._trainer(plain)
        moments = trainer.moments(self._windows(plain, 2 * _SEARCH_WINDOWS))
        least = np.nanmin(self.panel.targets[:, self.panel.history_rows], axis=1)
        floor = least / 4 if settings.transform == "log" else 0 * least
        model = Guarded(model, trainer.model(moments, self._trial(plain).shrinkage), floor)
        return Wary.around(model, self.split)

    def framed(self, settings: Settings) -> Framed:
        """The panel under these settings, with a response that never saw the rows it is for."""
        z, season = self._z[settings.transform], self.split.season
        history, center, unit = self._statistics[settings.transform]
        block = min(settings.lookback, max(season, 4))
        levels = history[:, : history.shape[1] // block * block].reshape(len(z), -1, block).mean(2)
        reach = np.fmax.reduce(np.abs(levels - center[:, None]), axis=1, initial=0)
        response, rows, response_unit = None, None, unit
        if settings.response and self._responses:
            response, rows = self._responses[settings.transform]
            response_unit = np.maximum(rows.values.std(axis=1) / 2, 1e-3 * unit)
        framing = Framing(
            settings.lookback,
            season,
            settings.transform,
            settings.anchor,
            center,
            unit,
            1.25 * reach,
            self._scaling,
            response,
            response_unit,
        )
        return Framed(framing, self.panel, z, rows)

    @cached_property
    def _responses(self) -> dict[str, tuple[Response, ResponseRows]] | None:
        """For each transform. One fit serves them all, since they share its Gram matrix."""
        if not (self.wishes.calendar.cycles or self.panel.n_known):
            return None
        raw, n = self.split.raw, self.panel.n_targets
        targets = np.vstack([transformed(raw.targets, transform) for transform in self._z])
        drivers = Drivers.learn(self.panel, self.wishes.calendar)
        try:
            response, rows = fit_response(self.panel, targets, drivers, self.wishes.features)
        except TooFewRows:
            return None
        parts = {transform: slice(at * n, at * n + n) for at, transform in enumerate(self._z)}
        return {
            transform: (response.select(part), rows._replace(values=rows.values[part]))
            for transform, part in parts.items()
        }

    def _curved(self) -> list[str]:
        least = np.nanmin(self.panel.targets[:, self.panel.history_rows])
        return ["log"] if least > 0 else ["sqrt"] if least == 0 else []

    def _usable_lookbacks(self) -> list[int]:
        """Those that leave enough windows to learn from, and that every series can supply."""
        split, season = self.split, self.split.season
        candidates = [self.wishes.lookback] if self.wishes.lookback else _ladder(season)
        usable: list[int] = []
        for lookback in (each for each in candidates if each <= self.panel.lengths.max()):
            early, held = len(split.early(split.windows(lookback))), len(split.held_back(lookback))
            ready = self._history_is_whole(lookback).sum()
            if not usable:
                first_early, first_held, first_ready = early, held, ready
            elif early < min(2 * lookback, first_early / 2) or held < first_held / 3:
                break
            if early < _FEWEST_WINDOWS or not held or ready < first_ready:
                break
            usable.append(lookback)
        if not usable:
            raise TooFewRows
        return usable

    def _history_is_whole(self, lookback: int) -> Array:
        panel = self.panel
        whole = panel.is_whole(range(len(panel.values)), panel.ends - lookback, panel.ends)
        return whole & (panel.lengths >= lookback)

    def _nearest_lookback(self, wanted: int) -> int:
        return min(self.lookbacks, key=lambda lookback: abs(lookback - wanted))

    def _best_lookback(self, best: Settings) -> Settings:
        """Walks each way until two steps in a row bring nothing, or one costly step."""
        at = self.lookbacks.index(best.lookback)
        for path in (self.lookbacks[at + 1 :], self.lookbacks[:at][::-1]):
            misses = 0
            for lookback in path:
                if misses >= 2:
                    break
                # A longer window costs time in every fit and history in every forecast.
                toll = 0.01 if lookback > best.lookback else 0
                best = self._better(best, toll, lookback=lookback)
                misses = 0 if best.lookback == lookback else misses + 1 + (lookback > 384)
        return best

    def _better(self, best: Settings, toll: float = 0, **changes: object) -> Settings:
        incumbent, rival = self._trial(best), best._replace(**changes)  # type: ignore[arg-type]
        bar = incumbent.error * (1 - toll - self.split.margin(self.held_back))
        return rival if self._trial(rival, incumbent.shrinkage).error < bar else best

    def _trial(self, settings: Settings, start: Shrinkage | None = None) -> Trial:
        if settings not in self._trials:
            trainer, most = self._trainer(settings), _SEARCH_WINDOWS // self.panel.n_targets
            early = self.split.early(self._windows(settings))
            moments = trainer.moments(at_most(early, most + 100))
            start = start or Shrinkage("season", 0.01)
            self._trials[settings] = trainer.best_shared(moments, self.wishes.alphas, start)
        return self._trials[settings]

    def _windows(self, settings: Settings, most: int = 10**9) -> Array:
        return at_most(self.split.windows(settings.lookback), most // self.panel.n_targets + 100)

    def _trainer(self, settings: Settings, grouped: bool = False) -> Trainer:
        framed = self.framed(settings)
        design = Design.choose(framed.framing, self.panel, settings.observed, settings.known)
        windows = self.split.early(self._windows(settings))
        if settings.nonlinear and self.wishes.features is not None:
            design = with_expansion(design, framed, windows, self.wishes.features)
        grouping = self._grouping(framed, design, windows) if grouped else Grouping()
        return Trainer(self.split, framed, design, grouping, self.held_back)

    def _grouping(self, framed: Framed, design: Design, windows: Array) -> Grouping:
        calendar, n_inputs = self.wishes.calendar, len(design.lags) + len(design.response_steps)
        size = n_inputs * max(self.panel.horizon, n_inputs // 5)
        most = min(len(windows) // 40, _MOST_WEIGHTS // size)
        if most < 2:
            return Grouping()
        if len(self.panel.ids) > 1:
            roughness = framed.frame(0, at_most(windows, 2000)).roughness
            # Series of several kinds differ in roughness far more than one kind does over time.
            if roughness.std() > 0.5 or not calendar.cycles:
                count = min(most, 8)
                return Grouping(count, None, np.quantile(roughness, np.arange(1, count) / count))
        return Grouping(min(most, calendar.slots), calendar) if calendar.cycles else Grouping()


def _statistics(split: Split, z: Array) -> tuple[Array, Array, Array]:
    """Of transformed targets: their history, its mean, and their usual change over a season."""
    history = z[:, split.panel.history_rows]
    change = np.fmax.reduce(seasonal_change(split.panel, z, split.season), axis=1)
    unit = np.fmax(change, 1e-3 * np.nanstd(history, axis=1))
    return history, np.nanmean(history, axis=1), np.where(unit > 0, unit, 1.0)


def _ladder(season: int) -> list[int]:
    """Eight seasons are a week and a day: last week's course, and how it has since shifted."""
    if season == 1:
        return [2, 4, 8, 16, 32, 64, 128, 256]
    return [season + 1, *(season * count for count in (2, 4, 8, 15, 22, 30))]
