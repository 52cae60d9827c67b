"""The known covariates of the rows that are to be forecast."""

import numpy as np

from fastcast.series.assembly import require_no_infinity
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.rows import Rows, read_ticks, sorted_rows
from fastcast.series.schema import Schema
from fastcast.support.checks import Array


def write_future(schema: Schema, panel: Panel, horizon: int, table: Table, keys: Keys) -> Array:
    """Writes the table's known covariates into the last `horizon` rows of each series.

    Returns a mask of shape (series, horizon) that says which of those rows the table has.
    """
    channels = [channel for each in schema.known for channel in each.encode(table)]
    schema.require_units(table, [each.name for each in schema.known])
    due = panel.first + (panel.lengths - horizon) * panel.step
    position = match_ids(panel.ids, keys.grouping.ids)
    is_present = np.zeros((len(panel.ids), horizon), bool)

    def within_horizon(ticks: Array) -> Rows:
        series = position[keys.grouping.series]
        steps, rest = np.divmod(ticks - due[series], panel.step)
        used = (series >= 0) & (rest == 0) & (steps >= 0) & (steps < horizon)
        rows = Rows(keys.grouping, ticks, channels)
        return rows if used.all() else rows.take(np.flatnonzero(used))

    def write(rows: Rows) -> None:
        series = match_ids(panel.ids, rows.grouping.ids)[rows.grouping.series]
        steps = (rows.ticks - due[series]) // panel.step
        panel.known[:, panel.ends[series] - horizon + steps] = rows.channels
        is_present[series, steps] = True

    if schema.axis.unit == "instant" and not keys.times.tz:
        # A local stamp that is given once at a clock change serves for both of its hours.
        write(within_horizon(schema.axis.ticks(keys.times, True)))
    write(sorted_rows(schema, within_horizon(read_ticks(schema, keys, due[position]))))
    if any(np.isinf(channel).any() for channel in channels):
        require_no_infinity(schema, panel)
    return is_present
