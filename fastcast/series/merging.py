"""Merging newer rows into a stored history."""

from dataclasses import replace

import numpy as np

from fastcast.series.assembly import padded_ranges, require_no_infinity, write_rows
from fastcast.series.ids import join_ids
from fastcast.series.ordering import Rows, require_dense_grid, sorted_rows
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.notices import note


def merge_rows(schema: Schema, history: Panel, rows: Rows) -> tuple[Panel, Array]:
    """The history with these rows in it, and how many of each series' last rows are new.

    A row that the history has is replaced, a gap becomes missing values, and a new id becomes a
    new series.
    """
    if not len(rows.ticks):
        return history, np.zeros(len(history.ids), np.int64)
    ids, stored, position = join_ids(history.ids, rows.grouping.ids)
    first, kept, starts = np.zeros((3, len(ids)), np.int64)
    first[stored], kept[stored] = history.first, history.lengths
    starts[1:] = np.cumsum(kept)[:-1]
    series = position[rows.grouping.series]
    if (is_old := (rows.ticks < first[series]) & (kept > 0)[series]).any():
        note(f"Ignored {is_old.sum():,} rows that are older than the history that the model keeps.")
        if is_old.all():
            return history, np.zeros(len(ids), np.int64)
        position = position[np.unique(rows.grouping.series[~is_old])]
        rows = rows.take(np.flatnonzero(~is_old))
    rows = sorted_rows(schema, rows)
    heads, step = rows.grouping.heads, history.step
    first[position] = np.where(kept[position], first[position], rows.ticks[heads])
    last = first + np.maximum(kept - 1, 0) * step
    require_dense_grid(schema, rows, last[position], history.n_rows)
    last[position] = np.maximum(last[position], rows.ticks[heads + rows.grouping.counts - 1])
    lengths = (last - first) // step + 1
    values = padded_ranges(list(history.values), starts, kept, lengths)
    panel = replace(history, ids=ids, first=first, lengths=lengths, values=values)
    write_rows(panel, position[rows.grouping.series], rows)
    require_no_infinity(schema, panel)
    kept[stored] = _settled_rows(history, panel, stored)
    return panel, lengths - kept


def _settled_rows(history: Panel, merged: Panel, stored: Array) -> Array:
    """How many rows of each stored series are not new in `merged`.

    A series may end in rows whose targets had not arrived yet. From the first of those that has
    a target now, the rows are new.
    """
    settled = history.lengths.copy()
    for series in np.flatnonzero(np.isnan(history.targets[:, history.ends - 1]).all(axis=0)):
        length = settled[series]
        then = _rows_with_a_target(history, series, length)
        now = _rows_with_a_target(merged, stored[series], length)
        settled[series] = now[now > then.max(initial=-1)].min(initial=length)
    return settled


def _rows_with_a_target(panel: Panel, series: int | np.integer, length: int) -> Array:
    start = panel.starts[series]
    return np.flatnonzero(~np.isnan(panel.targets[:, start : start + length]).all(axis=0))
