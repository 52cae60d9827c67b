"""A table's rows in plain arrays, and putting them in order."""

from typing import NamedTuple

import numpy as np

from fastcast.series.ids import Grouping
from fastcast.series.schema import Schema
from fastcast.series.time.axis import off_grid
from fastcast.series.time.clock import is_clock_change, skipped_stamp
from fastcast.support.checks import Array
from fastcast.support.notices import note

# A grid with this many rows for each one given, beyond an allowance that any machine can hold,
# comes from a mistyped time.
_MOST_ROWS_PER_GIVEN, _SPARE_ROWS = 50, 10**6


class Rows(NamedTuple):
    """The series, tick and values of each row. `channels` may be views of the user's table.

    Attributes:
        is_even: `Grouping.is_even` is already known to hold.
    """

    grouping: Grouping
    ticks: Array
    channels: list[Array]
    is_even: bool = False

    def take(self, rows: Array) -> "Rows":
        channels = [channel[rows] for channel in self.channels]
        return Rows(self.grouping.take(rows), self.ticks[rows], channels)

    def distinct_heads(self) -> Array:
        """The first row of each series and tick, of rows in order."""
        is_new = (np.diff(self.grouping.series) != 0) | (np.diff(self.ticks) != 0)
        return np.flatnonzero(np.append(True, is_new))


def sorted_rows(schema: Schema, rows: Rows) -> Rows:
    """In order of series and time, with one row for each. The channels are the schema's last."""
    next_series = np.diff(rows.grouping.series)
    if ((next_series > 0) | ((next_series == 0) & (np.diff(rows.ticks) > 0))).all():
        return rows
    rows = rows.take(np.lexsort((rows.ticks, rows.grouping.series)))
    if len(heads := rows.distinct_heads()) == len(rows.ticks):
        return rows
    values = np.array(rows.channels)
    low, high = (each.reduceat(values, heads, axis=1) for each in (np.fmin, np.fmax))
    grouping, ticks = rows.grouping.take(heads), rows.ticks[heads]
    if len(clashes := np.flatnonzero((low < high).any(axis=0))):
        copies = np.diff(heads, append=len(rows.ticks))[clashes]
        if copies.max() > 2 or not is_clock_change(ticks[clashes], schema.axis):
            at = clashes[np.argmax(copies > 2)]
            if skipped := skipped_stamp(ticks[at], schema.axis):
                raise ValueError(
                    f"The time {skipped} does not exist in {schema.axis.zone}, whose clocks skip "
                    "it, but its row has values of its own. Empty that row, or pass the zone that "
                    "the times are really in, or no tz."
                )
            channel = int(np.argmax(low[:, at] < high[:, at]))
            name = schema.channel_names[channel - len(values)]
            raise ValueError(
                f"Column {name!r}{schema.in_series(grouping.ids[grouping.series[at]])} has "
                f"conflicting duplicate rows at {schema.axis.stamp(ticks[at])}: "
                f"{low[channel, at]:g} and {high[channel, at]:g} ({len(clashes)} such times in "
                "all). Remove one; or, if they are different series or hours, name the id column "
                "(--id) or add the hour column (a second --time)."
            )
        can_keep = schema.axis.unit == "wall" and not schema.axis.zone
        note(
            f"Averaged {len(clashes)} times that appear twice because the clocks went back, "
            f"first {schema.axis.stamp(ticks[clashes[0]])}."
            + " Fit with tz= (--tz) to keep both."
            * can_keep
        )
    return Rows(grouping, ticks, list((low + high) / 2))


def require_dense_grid(schema: Schema, rows: Rows, before: Array, n_stored: int = 0) -> None:
    """Refuses sorted rows that lie off the grid, or that leave nearly all of it empty.

    Args:
        before: For each series, a tick that its first row is measured from.
        n_stored: How many rows the history has that these rows join.
    """
    grouping, ticks, axis = rows.grouping, rows.ticks, schema.axis
    gaps = np.diff(ticks, prepend=0)
    gaps[grouping.heads] = ticks[grouping.heads] - before
    if (stray := gaps % axis.step != 0).any():
        at = np.argmax(stray)
        series = schema.in_series(grouping.ids[grouping.series[at]])
        raise ValueError(off_grid(axis.stamp(ticks[at]), axis, series))
    if (gaps // axis.step).sum() > _MOST_ROWS_PER_GIVEN * (len(ticks) + n_stored) + _SPARE_ROWS:
        at = np.argmax(gaps)
        series = schema.in_series(grouping.ids[grouping.series[at]])
        raise ValueError(
            f"Nearly all rows are missing: the times{series} jump from "
            f"{axis.stamp(ticks[at] - gaps[at])} to {axis.stamp(ticks[at])} in steps of {axis}. "
            "Correct or remove the stray time, or state a longer step with freq= (--freq)."
        )
