"""Reading a table's rows, with the ticks of their times."""

from contextlib import suppress

import numpy as np

from fastcast.series.frames import Table
from fastcast.series.keys import Keys
from fastcast.series.ordering import Rows
from fastcast.series.panel import Panel
from fastcast.series.placing import due_ticks, place_rows
from fastcast.series.resampling import resampled
from fastcast.series.schema import Schema
from fastcast.series.strays import Strays
from fastcast.series.time.clock import ticks_in_order, with_lone_midnights_moved
from fastcast.support.checks import Array
from fastcast.support.notices import held_notes


def read_rows(
    schema: Schema, table: Table, keys: Keys, after: Panel | None = None, ahead: Array | None = None
) -> Rows:
    """`after` is the history that the table continues, and `ahead` is as in `StrayTicks`."""
    channels = [table.numbers(name) for name in schema.targets]
    lacking = schema.lacking(table)
    for each in (*schema.observed, *schema.known):
        is_lacking = each.name in lacking
        channels += [np.full(len(table), np.nan)] * each.width if is_lacking else each.encode(table)
    schema.require_units(table, [name for name in schema.numeric_names if name not in lacking])
    if keys.kept is None:
        if (ticks := _tidy_ticks(schema, keys, after)) is not None:
            return Rows(keys.grouping, ticks, channels, is_even=True)
        keys, _ = place_rows(schema, table, keys, after, ahead=ahead)
    ticks = read_ticks(schema, keys, due_ticks(keys, after))
    rows = Rows(keys.grouping, ticks, [keys.own(channel) for channel in channels])
    return resampled(schema, rows, keys.placement) if keys.placement else rows


def find_strays(
    schema: Schema,
    table: Table,
    after: Panel | None = None,
    ahead: Array | None = None,
    newest: int | None = None,
) -> Strays:
    """The rows that `read_rows` leaves out for a mistyped time. `newest` is as in `Keys`."""
    with held_notes():  # They are given where the rows are read.
        keys = schema.keys(table)._replace(newest=newest)
        return place_rows(schema, table, keys, after, ahead=ahead)[1]


def read_ticks(schema: Schema, keys: Keys, due: Array | None = None) -> Array:
    """`due` is the tick that comes next in each series, if the table continues a history."""
    times, grouping = keys.times, keys.grouping
    if schema.closes_days and not (keys.closes_days or keys.placement) and due is not None:
        times = with_lone_midnights_moved(times, grouping, schema.axis, due)
    ticks = ticks_in_order(times, grouping, schema.axis, due, keys.offsets)
    return ticks if schema.time or due is None else ticks + due[grouping.series]


def _tidy_ticks(schema: Schema, keys: Keys, after: Panel | None) -> Array | None:
    """The ticks, if no row needs placing: they are even, and follow on from the history."""
    grouping, due = keys.grouping, due_ticks(keys, after)
    if schema.bins and schema.bins.is_usual:
        return None
    with suppress(ValueError):  # A stray stamp may have no tick at all.
        ticks = read_ticks(schema, keys, due)
        follows = due is None or (ticks[grouping.heads] == due[grouping.codes]).all()
        if follows and grouping.is_even(ticks, schema.axis.step):
            # Rows in a skipped hour look even until those of the next hour arrive.
            newest = keys.times[grouping.heads + grouping.counts - 1]
            return None if schema.axis.skips(newest).any() else ticks
    return None
