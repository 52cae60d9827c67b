"""Series on an even grid, end to end in plain arrays."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.modelfile.registry import expect, record
from fastcast.series.vintages import Vintages
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


@record("panel")
class Panel:
    """Any number of series, each with `lengths` consecutive rows. Missing values are NaN.

    The *origin* of a forecast is the row of its first step. To forecast beyond the end of the
    data, a panel is extended by rows in which only the known covariates have values.

    Attributes:
        ids: The label of each series, in sorted order.
        first: The tick of each series' first row.
        values: (channels, rows): the targets, the observed covariates, then the known ones.
        step: Ticks from one row to the next.
        vintages: Set only while models learn. From an origin on, they stand in for `known`.
        static: (series, inputs), from the static columns. Set only for the models.
    """

    ids: Array
    first: Array
    lengths: Array
    values: Array
    n_targets: int
    n_known: int
    step: int
    vintages: Vintages | None = None
    static: Array | None = None

    def __post_init__(self) -> None:
        expect(self.ids.shape == self.first.shape == self.lengths.shape, "mismatched series")
        expect(self.values.shape[1:] == (self.lengths.sum(),), "mismatched history")
        expect(self.n_targets + self.n_known <= len(self.values), "too few channels")

    @cached_property
    def starts(self) -> Array:
        return self.ends - self.lengths

    @cached_property
    def ends(self) -> Array:
        """The row just after each series."""
        return np.cumsum(self.lengths)

    @property
    def n_rows(self) -> int:
        return self.values.shape[1]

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

    def static_of(self, series: Any) -> Array | None:
        return None if self.static is None else self.static[series]

    def static_at(self, rows: Array) -> Array:
        """(rows, inputs), with no columns if there are no static inputs."""
        if self.static is None:
            return np.empty((len(rows), 0))
        return self.static[self.series_of(rows)]

    def series_of(self, rows: Array) -> Array:
        # A forecast has one origin in each series, which needs no search.
        if np.shape(rows) == self.ids.shape and ((self.starts <= rows) & (rows < self.ends)).all():
            return np.arange(len(rows))
        return np.searchsorted(self.starts, rows, "right") - 1

    def ticks_of(self, rows: Array) -> Array:
        series = self.series_of(rows)
        return self.first[series] + (rows - self.starts[series]) * self.step

    @property
    def last_tick(self) -> int:
        """That of the newest row of any series."""
        return int(self.ticks_of(self.ends - 1).max())

    def cut(self, series: Any, begin: Array, end: Array) -> "Panel":
        """The rows from `begin` to `end` of each of these series, counted from its start."""
        rows = concatenated_ranges(self.starts[series] + begin, end - begin)
        return replace(
            self,
            ids=self.ids[series],
            first=self.first[series] + begin * self.step,
            lengths=end - begin,
            values=self.values.take(rows, axis=1),
            static=self.static_of(series),
        )

    def select(self, series: Any = slice(None), last: Any = None) -> "Panel":
        """Some of the series, or only their `last` rows."""
        end = self.lengths[series]
        return self.cut(series, 0 * end if last is None else np.maximum(end - last, 0), end)

    def for_target(self, target: int) -> "Panel":
        """One target, with the others as observed covariates."""
        others = [channel for channel in range(len(self.values)) if channel != target]
        return replace(self, values=self.values[[target, *others]], n_targets=1)

    def with_channels(self, channels: tuple[int, ...]) -> "Panel":
        """All targets, and only some of the covariates."""
        if len(channels) == len(self.values):
            return self
        known = [channel - self.n_past for channel in channels if channel >= self.n_past]
        vintages = self.vintages and self.vintages.of_known(known)
        values = self.values[list(channels)]
        return replace(self, values=values, n_known=len(known), vintages=vintages)
