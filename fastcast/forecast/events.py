"""Rare known events, such as closures, that the held-back rows cannot judge.

Validation would shrink such an effect away, or favour the members that ignore it. So it is taken
out of the history, and put back into the forecast.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

# A row that an event cut to less than this share says nothing of the usual level.
LEAST_FACTOR = 0.2


@record("event")
class Event:
    """Where a covariate leaves its usual value, a target is (1 + gain) times as large, plus offset.

    Attributes:
        ids, usual: The series of the fit, and the covariate's usual value in each.
        strength: (targets, ids): each series' own share of the effect. An unseen one has 1.
        knots: Distances from the usual value. Beyond the outermost, the effect grows no further.
        effects: (2, targets, knots): the gains and the offsets.
        partners: The channels that the fit only ever saw move with this one. They share the effect.
    """

    channel: int
    ids: Array
    usual: Array
    strength: Array
    knots: Array
    effects: Array
    partners: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        expect_array(self.usual, "an event's usual values", len(self.ids))
        expect_array(self.strength, "an event's strengths", None, len(self.ids))
        expect_array(self.knots, "an event's knots", None)
        expect_array(self.effects, "an event's effects", 2, len(self.strength), len(self.knots))

    def check(self, panel: Panel) -> None:
        channels = self.channel, *self.partners
        is_known = all(panel.n_past <= each < len(panel.values) for each in channels)
        expect(is_known and len(self.strength) == panel.n_targets, "an event does not fit")

    def removed(self, panel: Panel) -> Panel:
        usual, strength = self._of_series(panel)
        distance = panel.values[self.channel] - np.repeat(usual, panel.lengths)
        if not len(rows := np.flatnonzero(np.abs(distance) > 0)):
            return panel
        factor, shift = self._effect(distance[rows], strength[:, panel.series_of(rows)])
        factor[factor < LEAST_FACTOR**self._share] = np.nan
        values = panel.values.copy()
        values[: panel.n_targets, rows] = (panel.targets[:, rows] - shift) / factor
        return replace(panel, values=values)

    def add_to(self, forecasts: Array, panel: Panel, origins: Array) -> None:
        """Changes (..., targets, origins, horizon) forecasts in place."""
        (usual, strength), series = self._of_series(panel), panel.series_of(origins)
        ahead = take_windows(panel.values[self.channel], origins, forecasts.shape[-1])
        distance = np.nan_to_num(ahead - usual[series, None])
        factor, shift = self._effect(distance, strength[:, series, None])
        forecasts *= factor
        forecasts += shift

    def is_on(self, panel: Panel, rows: Array) -> Array:
        """For (series, rows) positions."""
        return np.abs(panel.values[self.channel, rows] - self._of_series(panel)[0][:, None]) > 0

    @property
    def _share(self) -> float:
        return 1 / (1 + len(self.partners))

    def _of_series(self, panel: Panel) -> tuple[Array, Array]:
        which = match_ids(self.ids, panel.ids)
        usual, unseen = self.usual[which], np.flatnonzero(which < 0)
        if len(unseen) and np.ptp(self.usual):
            usual[unseen] = usual_values(panel.select(unseen), self.channel)
        return usual, np.where(which < 0, 1, self.strength[:, which])

    def _effect(self, distance: Array, strength: Array) -> tuple[Array, Array]:
        gain, shift = strength * np.array(
            [[np.interp(distance, self.knots, own) for own in each] for each in self.effects]
        )
        return np.maximum(1 + gain, 0) ** self._share, shift * self._share


def usual_values(panel: Panel, channel: int) -> Array:
    """Each series' lower median; 0 where it has no value."""
    values = panel.values[channel]
    series = np.repeat(np.arange(len(panel.ids)), panel.lengths)
    counts = np.add.reduceat(~np.isnan(values), panel.starts, dtype=np.int64)
    ordered = values[np.lexsort((values, series))]
    return np.nan_to_num(ordered[panel.starts + np.maximum(counts - 1, 0) // 2])


def seen_only_together(
    panel: Panel, events: list[Event], horizon: int
) -> Iterator[tuple[int, Array]]:
    """The channel of each event that has partners, and the rows ahead that have it without them.
    Each series ends in its horizon."""
    by_channel = {event.channel: event for event in events}
    for event in (each for each in events if each.partners):
        rows = panel.ends[:, None] + np.arange(-horizon, 0)
        partners = (by_channel[each].is_on(panel, rows) for each in event.partners)
        yield event.channel, rows[event.is_on(panel, rows) & ~np.all(list(partners), axis=0)]


def without_events(panel: Panel, events: list[Event]) -> Panel:
    for event in events:
        panel = event.removed(panel)
    return panel
