"""Cutting many origins, and the panel that they read, into pieces for threads."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastcast.backends import get_num_threads
from fastcast.series.holes import window_starts
from fastcast.series.panel import Panel
from fastcast.support.checks import Array


def even_parts(origins: Array, size: int) -> Iterator[slice]:
    """Of about this size, and all alike, so that threads finish together."""
    count = -(-len(origins) // max(64, size))
    count = min(len(origins), count + -count % get_num_threads() * (count > 1))
    edges = np.linspace(0, len(origins), count + 1).astype(np.int64).tolist()
    return map(slice, edges[:-1], edges[1:])


def piece_of(panel: Panel, origins: Array, span: int, horizon: int) -> tuple[Panel, int]:
    """The stretch of the panel that these origins read, and the row at which it begins."""
    first, last = panel.series_of(origins[[0, -1]])
    begin, end = window_starts(panel, origins[:1], span)[0], origins[-1] + horizon
    series = slice(first, last + 1)
    starts, ends = np.maximum(panel.starts[series], begin), np.minimum(panel.ends[series], end)
    ticks = panel.first[series] + (starts - panel.starts[series]) * panel.step
    values = np.ascontiguousarray(panel.values[:, begin:end])
    piece = replace(panel, ids=panel.ids[series], first=ticks, lengths=ends - starts, values=values)
    return replace(piece, static=panel.static_of(series)), begin
