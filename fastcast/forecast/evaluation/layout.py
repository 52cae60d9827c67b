"""Which series, forecast and time each row of a backtest's table belongs to."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from fastcast.series.frames import Table
from fastcast.series.keys import read_ids
from fastcast.series.schema import Schema
from fastcast.series.time.axis import DAY, HOUR, TimeAxis, months_of, since_monday
from fastcast.series.time.columns import read_times
from fastcast.support.checks import Array

CALENDAR_FIELDS = ("hour", "weekday", "month")


@dataclass(frozen=True)
class Layout:
    """Rows come by series, then forecast, then step. Forecasts may differ in length.

    Attributes:
        series: For each row, the position of its id in `ids`.
        origins: For each row, the tick of its forecast's first row.
        cutoffs: For each row, the last tick that its forecast could read.
    """

    axis: TimeAxis
    ids: Array
    series: Array
    origins: Array
    cutoffs: Array
    ticks: Array
    steps: Array

    @classmethod
    def read(cls, schema: Schema, table: Table) -> "Layout":
        axis, grouping = schema.axis, read_ids(table, schema.id)[0]
        times, cutoff_times = (
            read_times(table, (name,), axis.is_dated)[0] for name in (schema.time_name, "cutoff")
        )
        series, steps = grouping.series, table.numbers("step").astype(np.int64)
        cutoffs = axis.ticks(cutoff_times)
        is_head = _changes(series, cutoffs) | _changes(steps - np.arange(len(steps)))
        heads, forecast = np.flatnonzero(is_head), np.cumsum(is_head) - 1
        offsets = (steps - steps[heads][forecast]) * axis.step
        # A local stamp in the repeated hour is read as its first pass. Any later row of its
        # forecast corrects that, and so does a cutoff or a forecast that is not before it.
        origins = np.maximum.reduceat(axis.ticks(times) - offsets, heads)
        is_early = origins <= cutoffs[heads]
        is_early[1:] |= (origins[1:] <= origins[:-1]) & (np.diff(series[heads]) == 0)
        if is_early.any():
            origins[is_early] = axis.ticks(times[heads[is_early]], repeated=True)
        origins = origins[forecast]
        return cls(axis, grouping.ids, series, origins, cutoffs, origins + offsets, steps)

    def take(self, rows: Array) -> "Layout":
        names = "series", "origins", "cutoffs", "ticks", "steps"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def forecasts(self) -> tuple[Array, Array]:
        """The first row of each forecast, and its number of rows."""
        heads = np.flatnonzero(_changes(self.series, self.origins))
        return heads, np.diff(heads, append=len(self.ticks))

    def calendar(self, field: str) -> Array:
        """Each row's local hour (0 to 23), weekday (Monday is 0) or month (1 to 12)."""
        if not self.axis.is_dated:
            raise ValueError(f"Metrics by {field} need a time column of dates. Use 'step' instead.")
        local = self.axis.local(self.ticks)
        if field == "month":
            return months_of(local) % 12 + 1
        return local % DAY // HOUR if field == "hour" else since_monday(local) // DAY

    def without_overlap(self) -> Array:
        """The rows of forecasts that share no time, counted back from each series' last."""
        heads, lengths = self.forecasts()
        series, distinct = self.series[heads], np.unique(self.origins[heads])
        first, last = (
            series * len(distinct) + np.searchsorted(distinct, self.ticks[rows], "right")
            for rows in (heads, heads + lengths - 1)
        )
        order = np.arange(len(heads))
        depth = (np.searchsorted(first, last, "right") - order).max()
        from_end = np.searchsorted(series, series, "right") - 1 - order
        return np.flatnonzero(np.repeat(from_end % depth == 0, lengths))


def clock(axis: TimeAxis, ticks: Array) -> Array:
    """What to draw on a time axis: the local clock, or the ticks where there are no dates."""
    return axis.local(ticks).view("M8[ns]") if axis.is_dated else ticks


def percentages(table: Table, target: Hashable, infix: str) -> list[str]:
    """The numbers that end the names of columns such as `load_q5` or `load_lo_80`, in order."""
    pattern = re.escape(f"{target}{infix}") + r"(\d+(?:\.\d+)?(?:e-\d+)?)"
    found = (re.fullmatch(pattern, str(name)) for name in table.names)
    return sorted((match[1] for match in found if match), key=float)


def _changes(*columns: Array) -> Array:
    """Marks the first row, and those that differ from the row before."""
    return np.append(True, np.any([each[1:] != each[:-1] for each in columns], axis=0))
