"""Finding the newest row of each series in a table."""

import numpy as np

from fastcast.series.frames import Table
from fastcast.series.rows import read_ticks
from fastcast.series.schema import Schema
from fastcast.series.strays import stray_mask
from fastcast.support.checks import Array


def newest_rows(schema: Schema, table: Table) -> Array:
    """Their positions in the table. Rows with a stray stamp do not count, and of several rows with
    one time, the last does."""
    keys = schema.keys(table)
    if schema.drops_strays:
        keys = keys.without(stray_mask(keys, schema.axis, None))
    series = keys.grouping.series
    order = np.lexsort((keys.times.values, read_ticks(schema, keys), series))
    is_last = np.append(np.diff(series[order]) != 0, True)
    return keys.table_rows(np.ones(len(series), bool))[order[is_last]]
