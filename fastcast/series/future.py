"""The known covariates of the rows that are to be forecast."""

import numpy as np

from fastcast.series.assembly import require_no_infinity
from fastcast.series.frames import Table
from fastcast.series.grid import binned, needs_bins
from fastcast.series.ids import match_ids
from fastcast.series.keys import Keys
from fastcast.series.ordering import Rows, sorted_rows
from fastcast.series.panel import Panel
from fastcast.series.resampling import resampled
from fastcast.series.rows import read_ticks
from fastcast.series.schema import Schema
from fastcast.support.checks import Array


def write_future(schema: Schema, panel: Panel, horizon: int, table: Table, keys: Keys) -> Array:
    """Writes the table's known covariates into the last `horizon` rows of each series.

    Returns a mask of shape (series, horizon) that says which of those rows the table has.
    """
    channels = [channel for each in schema.known for channel in each.encode(table)]
    schema.require_units(table, [each.name for each in schema.known])
    due = panel.first + (panel.lengths - horizon) * panel.step
    is_present = np.zeros((len(panel.ids), horizon), bool)
    axis, bins = schema.axis, schema.bins

    def own_due(keys: Keys) -> Array:
        return due[match_ids(panel.ids, keys.grouping.ids)]

    def within_horizon(keys: Keys, ticks: Array) -> Rows:
        series = match_ids(panel.ids, keys.grouping.ids)[keys.grouping.series]
        steps, rest = np.divmod(ticks - due[series], panel.step)
        used = (series >= 0) & (rest == 0) & (steps >= 0) & (steps < horizon)
        rows = Rows(keys.grouping, ticks, [keys.own(channel) for channel in channels])
        rows = rows if used.all() else rows.take(np.flatnonzero(used))
        return resampled(schema, rows, keys.placement.take(used)) if keys.placement else rows

    def write(rows: Rows) -> None:
        series = match_ids(panel.ids, rows.grouping.ids)[rows.grouping.series]
        steps = (rows.ticks - due[series]) // panel.step
        panel.known[:, panel.ends[series] - horizon + steps] = rows.channels
        is_present[series, steps] = True

    # Rows between the steps of the filled ones are passed over, as they were in the fit.
    if schema.filled_rows and not (is_between := schema.filled_rows.lacks(keys.times, axis)).all():
        keys = keys.without(is_between)
    if bins and needs_bins(keys, bins, schema.drops_strays):
        keys = binned(keys, bins, own_due(keys) if axis.unit == "instant" else None)
    if axis.unit == "open":
        keys = keys.without(~axis.nearest_ticks(keys.times)[1])
    if axis.unit == "instant" and not getattr(keys.times, "tz", True):
        # A local stamp that is given once at a clock change serves for both of its hours, and one
        # that the clocks skip serves only if the hour after it has no row.
        write(within_horizon(keys, axis.ticks(keys.times, True)))
        keys = keys.without(axis.skips(keys.times))
    write(sorted_rows(schema, within_horizon(keys, read_ticks(schema, keys, own_due(keys)))))
    if any(np.isinf(channel).any() for channel in channels):
        require_no_infinity(schema, panel)
    return is_present
