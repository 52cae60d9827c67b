"""Rare known events, such as closures, that the held-back rows cannot judge.

Validation would shrink such an effect away, or favour the members that ignore it. So it is measured
against the same slots of the neighbouring seasons, taken out of the history, and put back into the
forecast.
"""

from dataclasses import replace

import numpy as np

from fastcast.forecast.evaluation.validation import Validator, seasonal_change
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

# A covariate marks events if it leaves its usual value on no more than this share of the rows.
RARE_SHARE = 0.1
# The members can learn and be judged on an event that each part of the history has so often.
_FEWEST_EPISODES = 2
# An event is compared with so many seasons on each side.
_SEASONS = 3
# A smaller effect than so many standard errors is left to the members.
_DEVIATIONS = 3
# A row that an event cut to less than this share says nothing of the usual level.
_LEAST_FACTOR = 0.2


@record("event")
class Event:
    """Where the covariate is d from `usual`, a target is (1 + gain * d) times as large, plus
    offset * d. There is a gain and an offset for each target."""

    channel: int
    usual: float
    gain: Array
    offset: Array

    def __post_init__(self) -> None:
        expect_array(self.gain, "an event's gains", None)
        expect_array(self.offset, "an event's offsets", len(self.gain))

    def check(self, panel: Panel) -> None:
        is_known = panel.n_past <= self.channel < len(panel.values)
        expect(is_known and len(self.gain) == panel.n_targets, "an event does not fit")

    def removed(self, panel: Panel) -> Panel:
        if not len(rows := np.flatnonzero(np.abs(panel.values[self.channel] - self.usual) > 0)):
            return panel
        (factor, shift), values = (
            self._effect(panel.values[self.channel, rows]),
            panel.values.copy(),
        )
        factor[factor < _LEAST_FACTOR] = np.nan
        values[: panel.n_targets, rows] = (panel.targets[:, rows] - shift) / factor
        return replace(panel, values=values)

    def add_to(self, forecasts: Array, panel: Panel, origins: Array) -> None:
        """Changes (..., targets, origins, horizon) forecasts in place."""
        ahead = take_windows(panel.values[self.channel, None], origins, forecasts.shape[-1])[0]
        factor, shift = self._effect(ahead)
        forecasts *= factor
        forecasts += shift

    def _effect(self, covariate: Array) -> tuple[Array, Array]:
        gain, shift = np.multiply.outer(
            [self.gain, self.offset], np.nan_to_num(covariate - self.usual)
        )
        return np.maximum(1 + gain, 0), shift


def without_events(panel: Panel, events: list[Event]) -> Panel:
    for event in events:
        panel = event.removed(panel)
    return panel


def find_events(validator: Validator) -> list[Event]:
    """Those that are too few in the training rows, or in the held-back ones."""
    panel, events = validator.history, []
    for channel in range(panel.n_past, len(panel.values)):
        usual = float(np.nanmedian(panel.values[channel]))
        rows = np.flatnonzero(np.abs(panel.values[channel] - usual) > 0)
        is_held = rows >= (panel.ends - validator.held)[panel.series_of(rows)]
        episodes = np.bincount(is_held[_opens_episode(rows)], minlength=2)
        if 0 < len(rows) <= RARE_SHARE * panel.n_rows and episodes.min() < _FEWEST_EPISODES:
            event = Event(
                channel, usual, *_effects(panel, channel, usual, rows, validator.task.season)
            )
            if event.gain.any() or event.offset.any():
                events.append(event)
                panel = event.removed(panel)
    return events


def _opens_episode(rows: Array) -> Array:
    return np.diff(rows, prepend=-2) > 1


def _effects(panel: Panel, channel: int, usual: float, rows: Array, season: int) -> Array:
    """The gains and the offsets. Each target gets whichever fits it better, by least squares."""
    plain, series = panel.targets.copy(), panel.series_of(rows)
    plain[:, rows] = np.nan
    near = rows + season * np.arange(-_SEASONS, _SEASONS + 1)[:, None]
    is_own = (near >= panel.starts[series]) & (near < panel.ends[series])
    others = np.ma.masked_invalid(np.where(is_own, plain.take(near, axis=1, mode="clip"), np.nan))
    base = np.ma.median(others, axis=1).filled(np.nan)
    unit = np.maximum(seasonal_change(panel, plain, season)[:, series], 1e-6 * np.abs(base))
    distance = panel.values[channel, rows] - usual
    excess, *terms = (
        each / np.where(unit > 0, unit, np.nan)
        for each in (panel.targets[:, rows] - base, base * distance, distance)
    )
    regressors = np.where(np.isnan(excess), 0, terms)
    pull, size = np.nansum(regressors * excess, axis=2), (regressors**2).sum(axis=2) + 1e-300
    # The rows of one episode err alike, so it is the episodes that count as evidence.
    episodes = np.count_nonzero(_opens_episode(rows))
    evidence = pull**2 / size * episodes / len(rows)
    effects = pull / size * (evidence > _DEVIATIONS**2)
    # One event cannot tell the two apart, and most events on a positive series are proportional.
    is_gain = (2 * evidence[0] >= evidence[1]) & (np.fmin.reduce(plain, axis=1) >= 0)
    return effects * [is_gain, ~is_gain]
