"""Finding the newest row of each series in a table."""

import numpy as np

from fastcast.series.frames import Table
from fastcast.series.rows import find_strays
from fastcast.series.schema import Schema
from fastcast.series.time.clock import ticks_in_order
from fastcast.support.checks import Array


def newest_rows(schema: Schema, table: Table, newest: int | None = None) -> Array:
    """Their positions in the table. Rows with a stray stamp do not count, and of several rows with
    one time, the last does. `newest` is as in `Keys`."""
    keys = schema.keys(table)
    if schema.drops_strays:
        strays = find_strays(schema, table, newest=newest)
        keys = keys.without(np.isin(np.arange(len(table)), strays.rows))
    series, times = keys.grouping.series, keys.times.values
    axis = schema.bins.row_axis if schema.bins else schema.axis
    if axis.unit == "instant":  # The stamps alone do not order a repeated hour.
        times = ticks_in_order(keys.times, keys.grouping, axis, offsets=keys.offsets)
    order = np.lexsort((times, series))
    is_last = np.append(np.diff(series[order]) != 0, True)
    return keys.table_rows(np.ones(len(series), bool))[order[is_last]]
