"""Series on an even grid, end to end in plain arrays."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.modelfile.registry import expect, record
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# Stands for a target that is not known yet. It is never used, but is safe to take the log of.
UNKNOWN = 1.0


@record("panel")
class Panel:
    """Each series has `lengths` rows of history, then `horizon` rows for what is known ahead.

    An *origin* is the row of a forecast's first step. Missing values are NaN.

    Attributes:
        first: The tick of each series' first row.
        values: (channels, rows): the targets, the observed covariates, then the known ones.
    """

    ids: Array
    first: Array
    lengths: Array
    values: Array
    n_targets: int
    n_known: int
    horizon: int
    step: int

    def __post_init__(self) -> None:
        expect(self.ids.shape == self.first.shape == self.lengths.shape, "mismatched series")
        rows = self.lengths.sum() + self.horizon * len(self.ids)
        expect(self.values.ndim == 2 and self.values.shape[1] == rows, "mismatched history")
        expect(self.n_targets + self.n_known <= len(self.values), "too few channels")

    @cached_property
    def starts(self) -> Array:
        return self.ends - self.lengths

    @cached_property
    def ends(self) -> Array:
        """The origin just after each series' history."""
        return np.cumsum(self.lengths + self.horizon) - self.horizon

    @property
    def n_past(self) -> int:
        """How many channels are known only up to the origin."""
        return len(self.values) - self.n_known

    @property
    def n_observed(self) -> int:
        return self.n_past - self.n_targets

    @property
    def targets(self) -> Array:
        return self.values[: self.n_targets]

    @property
    def known(self) -> Array:
        return self.values[self.n_past :]

    @cached_property
    def history_rows(self) -> Array:
        return concatenated_ranges(self.starts, self.lengths)

    @cached_property
    def holes(self) -> list[Array]:
        """For each channel, the rows that are missing."""
        return [np.flatnonzero(np.isnan(channel)) for channel in self.values]

    def series_of(self, rows: Array) -> Array:
        return np.searchsorted(self.starts, rows, "right") - 1

    def ticks_of(self, rows: Array) -> Array:
        series = self.series_of(rows)
        return self.first[series] + (rows - self.starts[series]) * self.step

    def is_whole(self, channels: range, begin: Array, end: Array) -> Array:
        """Whether these channels have no hole in each span of rows."""
        whole = np.ones(len(begin), bool)
        for holes in (self.holes[channel] for channel in channels):
            whole &= np.searchsorted(holes, begin) == np.searchsorted(holes, end)
        return whole

    def can_forecast(self, origins: Array, lookback: int) -> Array:
        begin, channels = origins - lookback, range(len(self.values))
        return (
            (begin >= self.starts[self.series_of(origins)])
            & self.is_whole(channels[: self.n_past], begin, origins)
            & self.is_whole(channels[self.n_past :], begin, origins + self.horizon)
        )

    def select(self, series: Any = slice(None), last: Any = None) -> "Panel":
        """Some of the series, or only their `last` rows."""
        lengths = np.minimum(self.lengths[series], self.lengths.max() if last is None else last)
        rows = concatenated_ranges(self.ends[series] - lengths, lengths + self.horizon)
        first = self.first[series] + (self.lengths[series] - lengths) * self.step
        values = self.values.take(rows, axis=1)
        return replace(self, ids=self.ids[series], first=first, lengths=lengths, values=values)

    def since_started(self) -> "Panel":
        """Less the long run of zeros that a meter reports before it is put to use."""
        active = self.history_rows[np.nan_to_num(self.targets[:, self.history_rows]).any(axis=0)]
        first = np.append(active, self.ends[-1])[np.searchsorted(active, self.starts)]
        idle = (first < self.ends) & (first - self.starts > np.maximum(0.2 * self.lengths, 60))
        if not idle.any():
            return self
        return self.select(last=np.where(idle, self.ends - first, self.lengths))

    def without_dead_spells(self, season: int) -> "Panel":
        """With long runs of zeros as holes, in a target that is otherwise hardly ever zero."""
        values = self.values.copy()
        for channel in values[: self.n_targets]:
            edges = np.flatnonzero(np.diff(channel == 0, prepend=False, append=False))
            starts, lengths = edges[::2], edges[1::2] - edges[::2]
            long, rows = lengths >= max(14, 3 * season), self.lengths.sum()
            if lengths[~long].sum() < 0.01 * rows and lengths.sum() < 0.5 * rows:
                channel[concatenated_ranges(starts[long], lengths[long])] = np.nan
        return replace(self, values=values)

    def for_target(self, target: int) -> "Panel":
        """One target, with the others as observed covariates."""
        others = [channel for channel in range(len(self.values)) if channel != target]
        return replace(self, values=self.values[[target, *others]], n_targets=1)

    def filled(self, season: int) -> "Panel":
        """With the first rows of each hole filled in, from earlier rows alone: the last value,
        moved as the series moved one season before."""
        if not any(map(len, self.holes)):
            return self
        values = self.values.copy()
        for channel, holes in zip(values, self.holes, strict=True):
            start = self.starts[self.series_of(holes)]
            opens = (np.diff(holes, prepend=-2) > 1) | (holes == start)
            last = np.maximum.accumulate(np.where(opens, holes, 0)) - 1
            near = (holes - last <= longest_fill(season)) & (last >= start)
            holes, last, start = holes[near], last[near], start[near]
            then, before, latest = channel[np.maximum([holes - season, last - season, last], 0)]
            low, high = np.minimum(latest, then), np.maximum(latest, then)
            moved = np.clip(latest + then - before, low, high)
            seasonal = (last - season >= start) & np.isfinite(moved)
            channel[holes] = np.where(seasonal, moved, latest)
        return replace(self, values=values)


def longest_fill(season: int) -> int:
    return max(6, season // 4)
