"""A table's rows in plain arrays, and putting them in order."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastcast.series.frames import Table
from fastcast.series.ids import Grouping, match_ids
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.strays import Strays, stray_mask
from fastcast.series.time.axis import off_grid
from fastcast.series.time.clock import is_clock_change, ticks_in_order, with_lone_midnights_moved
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


def read_rows(schema: Schema, table: Table, keys: Keys, after: Panel | None = None) -> Rows:
    """`after` is the history that the table continues."""
    channels = [table.numbers(name) for name in schema.targets]
    for covariate in (*schema.observed, *schema.known):
        channels += covariate.encode(table)
    schema.require_units(table, schema.numeric_names)
    if schema.drops_strays and keys.kept is None:
        if (ticks := _tidy_ticks(schema, keys, after)) is not None:
            return Rows(keys.grouping, ticks, channels, is_even=True)
        keys = schema.without_strays(keys, stray_mask(keys, schema.axis, after))
    if keys.kept is not None:
        channels = [channel[keys.kept] for channel in channels]
    return Rows(keys.grouping, read_ticks(schema, keys, _due(keys, after)), channels)


def find_strays(schema: Schema, table: Table, after: Panel | None = None) -> Strays:
    """The rows that `read_rows` leaves out."""
    keys, is_stray = schema.keys(table), np.zeros(len(table), bool)
    return Strays.among(
        keys, stray_mask(keys, schema.axis, after) if schema.drops_strays else is_stray
    )


def read_ticks(schema: Schema, keys: Keys, due: Array | None = None) -> Array:
    """`due` is the tick that comes next in each series, if the table continues a history."""
    times, grouping = keys.times, keys.grouping
    if schema.closes_days and not keys.closes_days and due is not None:
        times = with_lone_midnights_moved(times, grouping, schema.axis, due)
    ticks = ticks_in_order(times, grouping, schema.axis, due)
    return ticks if schema.time or due is None else ticks + due[grouping.series]


def _due(keys: Keys, after: Panel | None) -> Array | None:
    if after is None:
        return None
    due = np.append(after.first + after.lengths * after.step, 0)
    return due[match_ids(after.ids, keys.grouping.ids)]


def _tidy_ticks(schema: Schema, keys: Keys, after: Panel | None) -> Array | None:
    """The ticks, if none can be stray: they are even, and follow straight on from the history."""
    grouping, due = keys.grouping, _due(keys, after)
    with suppress(ValueError):  # A stray stamp may have no tick at all.
        ticks = read_ticks(schema, keys, due)
        follows = due is None or (ticks[grouping.heads] == due[grouping.codes]).all()
        if follows and grouping.is_even(ticks, schema.axis.step):
            return ticks
    return None


def sorted_rows(schema: Schema, rows: Rows) -> Rows:
    """In order of series and time, with one row for each. The channels are the schema's last."""
    next_series = np.diff(rows.grouping.series)
    if ((next_series > 0) | ((next_series == 0) & (np.diff(rows.ticks) > 0))).all():
        return rows
    rows = rows.take(np.lexsort((rows.ticks, rows.grouping.series)))
    is_new = (np.diff(rows.grouping.series) != 0) | (np.diff(rows.ticks) != 0)
    if is_new.all():
        return rows
    heads, values = np.flatnonzero(np.append(True, is_new)), np.array(rows.channels)
    low, high = (each.reduceat(values, heads, axis=1) for each in (np.fmin, np.fmax))
    grouping, ticks = rows.grouping.take(heads), rows.ticks[heads]
    if len(clashes := np.flatnonzero((low < high).any(axis=0))):
        copies = np.diff(heads, append=len(rows.ticks))[clashes]
        if copies.max() > 2 or not is_clock_change(ticks[clashes], schema.axis):
            at = clashes[np.argmax(copies > 2)]
            channel = int(np.argmax(low[:, at] < high[:, at]))
            name = schema.channel_names[channel - len(values)]
            raise ValueError(
                f"Column {name!r}{schema.in_series(grouping.ids[grouping.series[at]])} has "
                f"conflicting duplicate rows at {schema.axis.stamp(ticks[at])}: "
                f"{low[channel, at]:g} and {high[channel, at]:g} ({len(clashes)} such times in "
                "all). Remove one; or, if they are different series or hours, name the id column "
                "(--id) or add the hour column (a second --time)."
            )
        note(
            f"Averaged {len(clashes)} times that appear twice because the clocks went back, "
            f"first {schema.axis.stamp(ticks[clashes[0]])}. Pass tz= (--tz) to keep both."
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
            "Correct or remove the stray time."
        )
