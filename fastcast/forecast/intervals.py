"""Conformal intervals for each step, from the errors on held-back windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcast.forecast.validation import Fit, Split
from fastcast.modelfile.registry import expect_array, record
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array, real_number
from fastcast.support.indexing import slices, take_windows

_TAIL = np.array([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.015, 0.02, *np.arange(1, 20) / 40])
_PROBABILITIES = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
_FEWEST_PER_SLOT = 250
_FEWEST_HORIZONS = 60


def checked_levels(level: Any) -> list[float]:
    given = [] if level is None else np.ravel(level).tolist()
    levels = [real_number(each, "level") for each in given]
    if not all(1 <= each <= 99.9 for each in levels):
        raise ValueError(f"A level is a percentage from 1 to 99.9, such as 80 or 95, not {level}.")
    return list(dict.fromkeys(levels))


def recent_range(panel: Panel, origins: Array, window: int, season: int) -> Array:
    """(targets, origins, 1): how much each window changed from one season to the next. Errors grow
    with it, between series and from a calm month to a stormy one."""
    lag = season if 1.5 * season <= window else 1
    result = np.empty((panel.n_targets, len(origins), 1))
    for part in slices(len(origins), 1024):
        past = take_windows(panel.targets, origins[part] - window, window)
        changes = np.abs(past[..., lag:] - past[..., :-lag]) if window > 1 else past
        change, typical = changes.mean(axis=2), np.quantile(changes, 0.75, axis=2, method="lower")
        change = np.where(typical > 0, np.minimum(change, typical), change)  # one spike is no storm
        size = np.abs(past).mean(axis=2)
        result[:, part, 0] = change + 1e-3 * size if window > 1 else size
    return result


@record("intervals")
class Intervals:
    """
    Attributes:
        usual_range: For each target of a single series, its median `recent_range`; else zero.
        quantiles: (slots, probabilities, targets, horizon), in units of `_unit`.
    """

    window: int
    calendar: Calendar
    usual_range: Array
    quantiles: Array

    def __post_init__(self) -> None:
        shape = None, len(_PROBABILITIES), len(self.usual_range), None
        expect_array(self.quantiles, "the error quantiles", *shape)

    @classmethod
    def calibrate(cls, fit: Fit, split: Split, calendar: Calendar) -> "Intervals | None":
        panel, origins = split.panel, fit.origins
        if not len(origins):
            return None
        ranges = recent_range(panel, origins, fit.model.lookback, calendar.season)
        usual = np.median(ranges, axis=(1, 2)) * (len(panel.ids) == 1)
        unit = _unit(ranges, usual, fit.model.lookback)
        errors = (split.actual(origins) - fit.forecasts) / np.where(unit > 0, unit, np.inf)
        errors = _with_holes_resampled(errors)
        slots = _slot_count(calendar, len(origins))
        slot = calendar.slot(panel.ticks_of(origins), slots) if slots > 1 else 0 * origins
        members = [slot == each for each in range(slots)]
        horizons = (split.raw.ends - split.boundary).sum() / panel.horizon
        quantiles = [
            _quantiles(errors[:, own] if own.sum() > 50 else errors, horizons) for own in members
        ]
        return cls(fit.model.lookback, calendar, usual, np.array(quantiles))

    def bounds(
        self, panel: Panel, origins: Array, forecasts: Array, levels: Sequence[float]
    ) -> list[tuple[Array, Array]]:
        ranges = recent_range(panel, origins, self.window, self.calendar.season)
        unit, slots = _unit(ranges, self.usual_range, self.window), len(self.quantiles)
        slot = self.calendar.slot(panel.ticks_of(origins), slots) if slots > 1 else 0 * origins

        def offset(probability: float) -> Array:
            at = np.interp(probability, _PROBABILITIES, np.arange(len(_PROBABILITIES)))
            below, above = self.quantiles[:, int(at)], self.quantiles[:, int(np.ceil(at))]
            return unit * (below + (above - below) * (at % 1))[slot].transpose(1, 0, 2)

        tails = [(1 - level / 100) / 2 for level in levels]
        return [
            (forecasts + np.minimum(offset(p), 0), forecasts + np.maximum(offset(1 - p), 0))
            for p in tails
        ]


def _slot_count(calendar: Calendar, windows: int) -> int:
    """The finest even division of the shortest cycle that leaves each part enough windows."""
    most = min(calendar.slots, windows // _FEWEST_PER_SLOT) if calendar.cycles else 1
    return max((count for count in range(2, most + 1) if calendar.slots % count == 0), default=1)


def _unit(ranges: Array, usual: Array, window: int) -> Array:
    """The shorter the window, the less its own range is trusted."""
    trust = window / (window + 48) * np.where(usual > 0, 0.75, 1)[:, None, None]
    return trust * ranges + (1 - trust) * usual[:, None, None]


def _with_holes_resampled(errors: Array) -> Array:
    """Where the actual value is missing, another window's error at that step stands in."""
    missing = np.isnan(errors)
    if not missing.any():
        return errors
    draws = np.random.default_rng(0).random(errors.shape) * (~missing).sum(axis=1, keepdims=True)
    others = np.take_along_axis(np.sort(errors, axis=1), draws.astype(np.int64), axis=1)
    return np.nan_to_num(np.where(missing, others, errors))


def _quantiles(errors: Array, horizons: float) -> Array:
    """(probabilities, targets, horizon) for (targets, windows, horizon) errors."""
    if horizons < _FEWEST_HORIZONS:
        # Too few to tell the tails of each step, or a bias: pool the steps and both signs.
        size = np.sqrt(np.square(errors).mean(axis=1, keepdims=True))
        size = np.maximum.accumulate((size + size.mean(axis=2, keepdims=True)) / 2, axis=2)
        size = (size + size.mean(axis=2, keepdims=True)) / 2
        pooled = (errors / np.where(size > 0, size, np.inf)).reshape(len(errors), -1)
        shape = np.quantile(np.hstack([pooled, -pooled]), _PROBABILITIES, axis=1)
        return shape[:, :, None] * size[:, 0] * np.sqrt(1 + 2 / max(horizons, 1))
    # The ranks of split conformal prediction, rounded outward.
    n = errors.shape[1]
    low, high = np.floor((n + 1) * _PROBABILITIES), np.ceil((n + 1) * _PROBABILITIES)
    ranks = np.clip(np.where(_PROBABILITIES < 0.5, low, high), 1, n).astype(np.int64) - 1
    return np.sort(errors, axis=1)[:, ranks].transpose(1, 0, 2)
