"""Laying rows out on the even grid of a panel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.series.ordering import Rows, require_dense_grid, sorted_rows
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.memory import require_memory


def build_panel(schema: Schema, rows: Rows, last: int | None = None, ahead: int = 0) -> Panel:
    """Each series, followed by `ahead` empty rows. `last` is as in `extended`."""
    step, n_targets = schema.axis.step, len(schema.targets)
    if not (is_even := rows.is_even or rows.grouping.is_even(rows.ticks, step)):
        rows = sorted_rows(schema, rows)
        require_dense_grid(schema, rows, rows.ticks[rows.grouping.heads])
    grouping, ticks = rows.grouping, rows.ticks
    order = np.argsort(grouping.codes, kind="stable")
    heads, ends = grouping.heads[order], (grouping.heads + grouping.counts)[order]
    lengths = (ticks[ends - 1] - ticks[heads]) // step + 1
    if last is not None:
        valued = _last_valued_rows(rows.channels[:n_targets], heads, ends)
        lengths = np.minimum(lengths, last + (ticks[ends - 1] - ticks[valued]) // step)
    first = ticks[ends - 1] - (lengths - 1) * step
    if is_even:
        values = padded_ranges(rows.channels, ends - lengths, lengths, lengths + ahead)
    else:
        values = _allocate(len(rows.channels), lengths + ahead)
        values.fill(np.nan)
    panel = Panel(grouping.ids, first, lengths + ahead, values, n_targets, schema.n_known, step)
    if not is_even:
        write_rows(panel, grouping.series, rows)
    require_no_infinity(schema, panel)
    return panel


def extended(panel: Panel, last: int | None = None, ahead: int = 0) -> Panel:
    """A copy of each series, followed by `ahead` empty rows.

    Args:
        last: Keeps only so many rows up to a series' last value, and the empty ones after it.
            Of several targets, the one whose last value is oldest counts.
    """
    lengths = panel.lengths
    if last is not None:
        valued = _last_valued_rows(list(panel.targets), panel.starts, panel.ends)
        lengths = np.minimum(lengths, last + panel.ends - 1 - valued)
    values = padded_ranges(list(panel.values), panel.ends - lengths, lengths, lengths + ahead)
    first = panel.first + (panel.lengths - lengths) * panel.step
    return replace(panel, first=first, lengths=lengths + ahead, values=values)


def retimed(panel: Panel, series: Array, first: Array, lengths: Array) -> Panel:
    """So many rows of each of these series from the tick `first`, empty where it has none."""
    begin = (first - panel.first[series]) // panel.step
    low, high = (np.clip(each, 0, panel.lengths[series]) for each in (begin, begin + lengths))
    values = _allocate(len(panel.values), lengths)
    values.fill(np.nan)
    written = concatenated_ranges(np.cumsum(lengths) - lengths + low - begin, high - low)
    read = concatenated_ranges(panel.starts[series] + low, high - low)
    for channel, source in zip(values, panel.values, strict=True):
        channel[written] = source[read]
    return replace(panel, ids=panel.ids[series], first=first, lengths=lengths, values=values)


def rows_at(panel: Panel, series: Array, ticks: Array) -> Array:
    return panel.starts[series] + (ticks - panel.first[series]) // panel.step


def write_rows(panel: Panel, series: Array, rows: Rows) -> None:
    """Writes each row into its `series` of the panel, unless it lies before that one's start."""
    is_kept = rows.ticks >= panel.first[series]
    kept: Any = slice(None) if is_kept.all() else is_kept
    positions = rows_at(panel, series[kept], rows.ticks[kept])
    for channel, source in zip(panel.values, rows.channels, strict=True):
        channel[positions] = source[kept]


def padded_ranges(channels: Sequence[Array], starts: Array, lengths: Array, sizes: Array) -> Array:
    """`lengths` values from each of `starts`, each range followed by NaN up to its size."""
    values, count, total = _allocate(len(channels), sizes), len(starts), len(channels[0])
    start, length, stride = starts[0], lengths[0], total // count
    is_even = total == stride * count and (starts == start + stride * np.arange(count)).all()
    if is_even and (lengths == length).all() and (sizes == sizes[0]).all():
        # Series of one length form a matrix, from which a slice is copied with no index.
        for channel, source in zip(values.reshape(len(values), count, -1), channels, strict=True):
            channel[:, :length] = source.reshape(count, stride)[:, start : start + length]
            channel[:, length:] = np.nan
        return values
    read = _index(starts, lengths, total)
    offsets = np.cumsum(sizes) - sizes
    written = _index(offsets, lengths, values.shape[1])
    for channel, source in zip(values, channels, strict=True):
        channel[written] = source[read]
    values[:, concatenated_ranges(offsets + lengths, sizes - lengths)] = np.nan
    return values


def require_no_infinity(schema: Schema, panel: Panel) -> None:
    if (infinite := np.isinf(panel.values)).any():
        place = schema.place(panel, *np.argwhere(infinite)[0])
        raise ValueError(f"There is an infinite value in {place}. Correct it or leave it empty.")


def _last_valued_rows(targets: Sequence[Array], starts: Array, ends: Array) -> Array:
    """For each series, the earliest of its targets' last rows with a value, or else its last."""
    earliest = ends - 1
    for target in targets:
        if not len(late := np.flatnonzero(np.isnan(target[ends - 1]))):
            continue
        rows = concatenated_ranges(starts[late], ends[late] - starts[late])
        sizes = ends[late] - starts[late]
        found = np.maximum.reduceat(
            np.where(np.isnan(target[rows]), -1, rows), sizes.cumsum() - sizes
        )
        earliest[late] = np.where(found < 0, earliest[late], np.minimum(earliest[late], found))
    return earliest


def _allocate(n_channels: int, sizes: Array) -> Array:
    n_rows = int(sizes.sum())
    fix = "Pass fewer series at a time, or shorten the horizon."
    require_memory(8 * n_channels * n_rows, f"A table of {n_rows:,} rows", fix)
    return np.empty((n_channels, n_rows))


def _index(starts: Array, lengths: Array, total: int) -> Any:
    """Selects these ranges. A mask is the quickest way, but needs them in rising order."""
    gaps = starts - np.append(0, (starts + lengths)[:-1])
    if (gaps < 0).any():
        return concatenated_ranges(starts, lengths)
    if lengths.sum() == total:
        return slice(None)
    runs = np.append(np.column_stack([gaps, lengths]), total - starts[-1] - lengths[-1])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)
