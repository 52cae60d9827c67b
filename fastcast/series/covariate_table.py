"""Covariates in a table of their own, and their values as they were published by any moment."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.ids import join_ids, match_ids
from fastcast.series.time.axis import DAY, MONTH_ENDS, TimeAxis
from fastcast.series.time.moments import from_wall, moments_of_ticks, to_wall
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# Rows without a time of publication have always been known.
ALWAYS = np.iinfo(np.int64).min
# Weather models thin their steps from one hour to six. A longer gap is a hole.
_MOST_STEPS_BRIDGED = 6
# The rows on either side of a step that a line is drawn between are sought among so many.
_MOST_NEIGHBOURS = 64
# Two stray corrections also lie some way apart, so a spacing takes so many gaps to believe.
_FEWEST_GAPS = 2


class _Index(NamedTuple):
    """A slot is one time of one group. It has a row for each publication.

    Attributes:
        times, moments: The distinct times, and the distinct publications.
        slots, rows: Their sort keys, which are made of positions in those.
        heads: The first row of each slot.
        values: Where a row has no value, that of the publication before it.
    """

    times: Array
    moments: Array
    slots: Array
    rows: Array
    heads: Array
    values: Array


@record("covariate_table")
class CovariateTable:
    """The rows are in order of group, time and publication. Times are moments.

    Attributes:
        channels: Those of the panel that `values` has a row for.
        is_smooth: For each, whether a line is drawn between two times. Otherwise a value holds.
        is_zero_between: For each, whether the table lists only the times at which it is not zero.
        on, keys: The columns that join a group to its series; and for each, every group's value.
            With none, all series share the one group.
        spacing: For how long a value holds.
    """

    channels: tuple[int, ...]
    is_smooth: Array
    is_zero_between: Array
    on: tuple[Any, ...]
    keys: tuple[Array, ...]
    spacing: int
    groups: Array
    times: Array
    published: Array
    values: Array

    def __post_init__(self) -> None:
        rows, width = self.times.shape, (len(self.channels),)
        expect(self.groups.shape == self.published.shape == rows, "mismatched covariates")
        expect(self.values.shape == (*width, *rows), "mismatched covariates")
        expect(self.is_smooth.shape == self.is_zero_between.shape == width, "mismatched covariates")
        expect(len(self.on) == len(self.keys) and self.spacing > 0, "mismatched keys")

    @property
    def has_publications(self) -> bool:
        return bool(len(self.published) and self.published[0] != ALWAYS)

    def take(self, rows: Array) -> "CovariateTable":
        return replace(
            self,
            groups=self.groups[rows],
            times=self.times[rows],
            published=self.published[rows],
            values=self.values[:, rows],
        )

    def since(self, moment: int) -> "CovariateTable":
        """Without the rows that no step from this moment on reads."""
        is_read = self.times >= moment - _MOST_STEPS_BRIDGED * self.spacing
        return self if is_read.all() else self.take(is_read)

    def in_order(self) -> tuple["CovariateTable", Array]:
        """Sorted; and which rows have the group, time and publication of the row after them."""
        table = self.take(np.lexsort((self.published, self.times, self.groups)))
        is_same = [np.diff(each) == 0 for each in (table.groups, table.times, table.published)]
        return table, np.flatnonzero(np.logical_and.reduce(is_same))

    def without_repeats(self, repeated: Array) -> "CovariateTable":
        """Of rows that are `in_order`, the last copy stays. Its holes are filled by the others."""
        is_last = np.ones(len(self.times), bool)
        is_last[repeated] = False
        values = _carried_forward(self.values, np.roll(is_last, 1))
        return replace(self, values=values).take(is_last)

    def is_like(self, other: "CovariateTable") -> bool:
        """Whether the rows of both can stand in one table."""
        return self.on == other.on and self.has_publications == other.has_publications

    def with_rows_of(self, newer: "CovariateTable") -> "CovariateTable":
        """For a table that `is_like` this one. Its values replace those of the same publication."""
        channels, newer = sorted({*self.channels, *newer.channels}), newer._refined(self.spacing)
        values = np.full((len(channels), len(self.times) + len(newer.times)), np.nan)
        kinds = np.zeros((2, len(channels)), bool)
        for table, rows in (newer, slice(len(self.times), None)), (self, slice(len(self.times))):
            own = np.searchsorted(channels, table.channels)
            values[own, rows], kinds[:, own] = (
                table.values,
                (table.is_smooth, table.is_zero_between),
            )
        joined = [join_ids(*pair) for pair in zip(self.keys, newer.keys, strict=True)]
        codes = [np.append(own[self.groups], other[newer.groups]) for _, own, other in joined]
        groups, keys = grouped([ids for ids, *_ in joined], codes, values.shape[1])
        times, published = (
            np.append(getattr(self, name), getattr(newer, name)) for name in ("times", "published")
        )
        table, repeated = CovariateTable(
            tuple(channels),
            kinds[0],
            kinds[1],
            self.on,
            keys,
            self.spacing,
            groups,
            times,
            published,
            values,
        ).in_order()
        return table.without_repeats(repeated)

    def _refined(self, spacing: int) -> "CovariateTable":
        """With rows at this spacing between its own, if those are regularly further apart."""
        if self.spacing < 2 * spacing:
            return self
        own = self.take(np.lexsort((self.times, self.published, self.groups)))
        is_followed = (np.diff(own.groups) == 0) & (np.diff(own.published) == 0)
        gaps = np.diff(own.times)
        # Days and months are of uneven length.
        is_followed = np.append(is_followed & (2 * gaps < 3 * self.spacing), False)
        if len(np.unique(own.times[is_followed])) < _FEWEST_GAPS:
            return self
        spans = np.where(is_followed, np.append(gaps, 0), self.spacing)
        rows = np.arange(len(spans)).repeat(counts := np.maximum(spans // spacing, 1))
        ages = spacing * concatenated_ranges(0 * counts, counts)
        rises = np.nan_to_num(np.diff(own.values, append=np.nan)) * is_followed
        values = own.values[:, rows] + (rises * own.is_smooth[:, None] / spans)[:, rows] * ages
        return replace(own.take(rows), times=own.times[rows] + ages, values=values)

    def groups_of(self, keys: dict[Any, Array], n_series: int) -> Array:
        """The group of each series, or -1, from every series' value in each column of `on`."""
        if not self.on:
            return np.zeros(n_series, np.int64)
        own, asked = [], []
        for name, values in zip(self.on, self.keys, strict=True):
            (codes, distinct), (wanted, labels) = pd.factorize(values), pd.factorize(keys[name])
            own.append(codes)
            asked.append(np.append(match_ids(distinct, labels), -1)[wanted])
        return pd.MultiIndex.from_arrays(own).get_indexer(pd.MultiIndex.from_arrays(asked))

    def at(self, axis: TimeAxis, groups: Array, ticks: Array, moments: Array | None) -> Array:
        """(channels, ticks): for each step of the axis, the mean of the values within it; or else
        what those around it say. Only rows published by each moment count; with None, all."""
        result = np.full((len(self.channels), len(ticks)), np.nan)
        if len(self.times):
            index, (begin, end) = self._index, _spans(axis, ticks)
            seen = np.full(len(ticks), len(index.moments))
            seen = seen if moments is None else np.searchsorted(index.moments, moments, "right")
            base = groups * (len(index.times) + 1)
            low, high = (
                np.searchsorted(index.slots, base + np.searchsorted(index.times, each))
                for each in (begin, end)
            )
            result = self._means(low, high - low, seen)
            is_hole = np.isnan(result) & (groups >= 0)
            for channel in np.flatnonzero(is_hole.any(axis=1)).tolist():
                own = is_hole[channel]
                around = [
                    self._nearest(channel, groups[own], start[own], seen[own], begin[own], way)
                    for start, way in ((low - 1, -1), (high, 1))[: 1 + self.is_smooth[channel]]
                ]
                result[channel, own] = self._between(axis, begin[own], *around)
        result[self.is_zero_between] = np.nan_to_num(result[self.is_zero_between])
        return result

    @cached_property
    def _index(self) -> _Index:
        (times, time), (moments, moment) = (
            np.unique(each, return_inverse=True) for each in (self.times, self.published)
        )
        keys = self.groups * (len(times) + 1) + time
        opens = np.diff(keys, prepend=-1) != 0
        rows = (np.cumsum(opens) - 1) * (len(moments) + 1) + moment
        values = _carried_forward(self.values, opens)
        return _Index(times, moments, keys[opens], rows, np.flatnonzero(opens), values)

    def _newest(self, slots: Array, seen: Array, channels: Any = slice(None)) -> Array:
        """The values of these slots, when so many of the distinct publications have been seen."""
        index = self._index
        rows = np.searchsorted(index.rows, slots * (len(index.moments) + 1) + seen) - 1
        return np.where(rows >= index.heads[slots], index.values[channels].take(rows, -1), np.nan)

    def _means(self, low: Array, counts: Array, seen: Array) -> Array:
        result, filled = np.full((len(self.channels), len(low)), np.nan), np.flatnonzero(counts)
        if counts.max(initial=0) <= 1:
            result[:, filled] = self._newest(low[filled], seen[filled])
            return result
        values = self._newest(concatenated_ranges(low, counts), seen.repeat(counts))
        heads, is_set = (np.cumsum(counts) - counts)[filled], ~np.isnan(values)
        count = np.add.reduceat(is_set, heads, axis=1, dtype=np.int64)
        total = np.add.reduceat(np.where(is_set, values, 0), heads, axis=1)
        result[:, filled] = total / np.where(count, count, np.nan)
        return result

    def _nearest(
        self, channel: int, groups: Array, slots: Array, seen: Array, begin: Array, way: int
    ) -> tuple[Array, Array]:
        """The time and the value of the first slot with a value, from `slots` on in one direction.
        A time that only a later publication has is passed over, as if it were not there."""
        index, reach = self._index, _MOST_STEPS_BRIDGED * self.spacing
        times, values, open_ = begin.copy(), np.full(len(slots), np.nan), np.arange(len(slots))
        for distance in range(_MOST_NEIGHBOURS):
            slot = slots[open_] + way * distance
            row = index.heads.take(slot, mode="clip")
            is_near = (slot >= 0) & (slot < len(index.heads)) & (self.groups[row] == groups[open_])
            is_near &= np.abs(self.times[row] - begin[open_]) <= reach
            open_, slot, row = open_[is_near], slot[is_near], row[is_near]
            times[open_], values[open_] = self.times[row], self._newest(slot, seen[open_], channel)
            if not len(open_ := open_[np.isnan(values[open_])]):
                break
        return times, values

    def _between(self, axis: TimeAxis, begin: Array, *around: tuple[Array, Array]) -> Array:
        (before, last), (after, following) = around[0], around[-1]
        age = begin - before
        if axis.is_dated and self.spacing >= DAY:  # A day's value holds for 23 or 25 hours too.
            age = to_wall(axis, begin) - to_wall(axis, before)
        held = np.where(age < self.spacing, last, np.nan)
        if len(around) == 1:
            return held
        line = last + (following - last) * ((begin - before) / np.maximum(after - before, 1))
        is_bridged = (after - before <= _MOST_STEPS_BRIDGED * self.spacing) & ~np.isnan(line)
        return np.where(is_bridged, line, held)


def grouped(
    labels: list[Array], codes: list[Array], n_rows: int
) -> tuple[Array, tuple[Array, ...]]:
    """The group of each row, and the keys of each group, from its `codes` into each column's
    `labels`."""
    groups = np.zeros(n_rows, np.int64)
    for own, code in zip(labels, codes, strict=True):
        groups = pd.factorize(groups * len(own) + code, sort=True)[0]
    firsts = np.unique(groups, return_index=True)[1]
    return groups, tuple(own[code[firsts]] for own, code in zip(labels, codes, strict=True))


def _carried_forward(values: Array, opens: Array) -> Array:
    """Each hole takes the last value before it, from the last row that `opens` on."""
    if not (is_hole := np.isnan(values)).any():
        return values
    rows = np.where(is_hole & ~opens, 0, np.arange(len(opens)))
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=1), axis=1)


def _spans(axis: TimeAxis, ticks: Array) -> tuple[Array, Array]:
    """The moments at which the time that each row stands for begins and ends."""
    if axis.unit == "instant" or not axis.is_dated:
        return ticks, ticks + axis.step
    if axis.unit == "month":
        first = ticks + (1 - axis.step) * (axis.day_of_month in MONTH_ENDS)
        months = replace(axis, day_of_month=1, time_of_day=0)
        return moments_of_ticks(months, first), moments_of_ticks(months, first + axis.step)
    wall = axis.local(ticks)
    return from_wall(axis, wall), from_wall(axis, wall + axis.row_span)
