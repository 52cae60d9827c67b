"""The last part of the training history, held back to choose settings and size intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.forecast.models import Model
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, take_windows

_MOST_VALUES = 400_000
_MOST_WINDOWS = 4000
_ENOUGH_HORIZONS = 400


class TooFewRows(Exception):
    """The history cannot support a fit."""


class Fit(NamedTuple):
    """A model, and how it forecast held-back windows before it was given them."""

    model: Model
    origins: Array
    forecasts: Array


def seasonal_change(panel: Panel, values: Array, season: int) -> Array:
    """(channels, series): the mean absolute change over a season; NaN if there is none to take."""
    rows = concatenated_ranges(panel.starts + season, np.maximum(panel.lengths - season, 0))
    series, result = panel.series_of(rows), np.full((len(values), len(panel.ids)), np.nan)
    for channel, means in zip(values, result, strict=True):
        change = np.abs(channel[rows] - channel[rows - season])
        seen = np.isfinite(change)
        counts = np.bincount(series[seen], minlength=len(means))
        totals = np.bincount(series[seen], change[seen], len(means))
        np.divide(totals, counts, out=means, where=counts > 0)
    return result


@dataclass(frozen=True)
class Split:
    """`raw` has the holes, which are never targets; `panel` has the short ones filled."""

    raw: Panel
    season: int
    share: float = 0.2

    @cached_property
    def panel(self) -> Panel:
        return self.raw.filled(self.season)

    @cached_property
    def boundary(self) -> Array:
        """Each series' first held-back row. Many series need only a little of each."""
        raw, unit = self.raw, max(self.raw.horizon, self.season)
        enough = max(raw.horizon + self.season, _ENOUGH_HORIZONS * unit // len(raw.ids))
        held = np.maximum(raw.horizon + 1, np.minimum(self.share * raw.lengths, enough))
        return raw.ends - held.astype(np.int64)

    @cached_property
    def _answered(self) -> Array:
        """The origins whose targets are all there; or most of them, where holes are so scattered
        that few horizons have none."""
        raw, horizon = self.raw, self.raw.horizon
        origins = concatenated_ranges(raw.starts + 1, np.maximum(raw.lengths - horizon, 0))
        origins = at_most(origins, 10**6)
        holes = np.unique(np.concatenate(raw.holes[: raw.n_targets]))
        missing = np.searchsorted(holes, origins + horizon) - np.searchsorted(holes, origins)
        whole, mostly = missing == 0, missing <= horizon / 4
        return origins[mostly if whole.sum() < 0.6 * mostly.sum() else whole]

    def windows(self, lookback: int) -> Array:
        if lookback not in self._windows:
            usable = self.panel.can_forecast(self._answered, lookback)
            self._windows[lookback] = self._answered[usable]
        return self._windows[lookback]

    @cached_property
    def _windows(self) -> dict[int, Array]:
        return {}

    def early(self, origins: Array) -> Array:
        """Those whose targets all come before the held-back rows."""
        return origins[origins + self.raw.horizon <= self.boundary[self.raw.series_of(origins)]]

    def held_back(self, lookback: int) -> Array:
        origins = self.windows(lookback)
        origins = origins[origins >= self.boundary[self.raw.series_of(origins)]]
        most = np.clip(_MOST_VALUES // self.raw.horizon, 500, _MOST_WINDOWS)
        return at_most(origins, max(200, most // self.raw.n_targets))

    def actual(self, origins: Array) -> Array:
        return take_windows(self.raw.targets, origins, self.raw.horizon)

    @cached_property
    def _naive_error(self) -> Array:
        error = seasonal_change(self.raw, self.raw.targets, self.season)
        floor = 1e-3 * seasonal_change(self.raw, self.raw.targets, 1)
        error = np.fmax(error, floor)
        return np.where(error > 0, error, np.inf)

    def judge(self, origins: Array) -> Callable[[Array], float]:
        """Gives the mean absolute error of forecasts from these origins, with each series and
        target in units of its seasonal change."""
        actual = self.actual(origins)
        known = ~np.isnan(actual)
        unit = self._naive_error[:, self.raw.series_of(origins), None]
        weights = known / (known.sum(axis=2, keepdims=True) * unit * unit.size)
        actual[~known] = 0
        return lambda forecasts: float(np.vdot(np.abs(forecasts - actual), weights))

    def error(self, origins: Array, forecasts: Array) -> float:
        return self.judge(origins)(forecasts)

    def fit_error(self, fit: Fit) -> float:
        return self.error(fit.origins, fit.forecasts)

    def margin(self, origins: Array) -> float:
        """The share by which a rival must win. The less is held back, the more is luck."""
        rows = (self.raw.ends - self.boundary).sum() * self.raw.n_targets
        return 0.06 / np.sqrt(min(len(origins), rows / self.raw.horizon))
