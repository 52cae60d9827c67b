"""Which series and which time each row of a table belongs to."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.frames import FrameType, Table
from fastcast.series.ids import Grouping
from fastcast.series.time.bins import Placement
from fastcast.series.time.clock import with_midnights_moved
from fastcast.series.time.columns import read_offsets, read_times
from fastcast.series.time.periods import Periods
from fastcast.support.checks import Array


class Keys(NamedTuple):
    """
    Attributes:
        times: Without a time column, they count the rows of each series.
        closes_days: The table stamps the end of a day as 00:00 of that same day.
        kept: Selects the table's rows that these keys are of. None while they are as read.
        periods: What the second time column numbers, if it is not the hour on the clock.
        placement: Where each row lies in its bin, if the times are those of bins.
        offsets: From UTC, for the local stamps that a zone's name marks. NaT for the others.
        newest: The last tick of the whole input, if the table is only a part of it.
    """

    grouping: Grouping
    times: pd.Index
    frame_type: FrameType
    closes_days: bool = False
    kept: Array | slice | None = None
    periods: Periods | None = None
    placement: Placement | None = None
    offsets: Array | None = None
    newest: int | None = None

    def without(self, mask: Array) -> "Keys":
        if not mask.any():
            return self._replace(kept=slice(None)) if self.kept is None else self
        rows = np.flatnonzero(~mask)
        return self._replace(
            grouping=self.grouping.take(rows),
            times=self.times[rows],
            kept=self.table_rows(~mask),
            placement=self.placement and self.placement.take(rows),
            offsets=None if self.offsets is None else self.offsets[rows],
        )

    def own(self, values: Array) -> Array:
        """Of a value for each row of the table, those of these keys."""
        return values if self.kept is None else values[self.kept]

    def table_rows(self, mask: Array) -> Array:
        """The positions in the table of the keys that `mask` selects."""
        return self.kept[mask] if isinstance(self.kept, np.ndarray) else np.flatnonzero(mask)


def read_keys(
    table: Table,
    id: Any,
    time: tuple[Hashable, ...],
    is_dated: bool | None = None,
    zone: str | None = None,
    closes_days: bool = False,
    periods: Periods | None = None,
) -> Keys:
    """`is_dated`, `closes_days` and `periods` are what a fit found."""
    grouping, frame_type = read_ids(table, id)
    if not time:
        return Keys(grouping, pd.Index(grouping.positions()), frame_type)
    times, unit, periods = read_times(table, time, is_dated, zone, periods)
    times, closes_days = with_midnights_moved(times, grouping, closes_days)
    offsets = read_offsets(table, time) if zone and not getattr(times, "tz", True) else None
    frame_type = replace(frame_type, time_unit=unit)
    return Keys(grouping, times, frame_type, closes_days, periods=periods, offsets=offsets)


def read_ids(table: Table, id: Any) -> tuple[Grouping, FrameType]:
    """Without an id column, all rows belong to one series, whose id is 0."""
    if not len(table):
        raise ValueError(f"There are no rows in {table.where}.")
    if id is None:
        zero = np.zeros(1, np.int64)
        return Grouping(zero, zero, zero, len(table)), FrameType(table.library)
    heads, labels, frame_type = table.runs(id)
    return Grouping.of_runs(id, heads, labels, len(table)), frame_type
