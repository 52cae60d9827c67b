"""Panels on the local wall clock, on which every day has as many rows, whatever the clocks do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, HOUR, TimeAxis
from fastcast.support.checks import Array


def wall_axis(axis: TimeAxis) -> TimeAxis:
    """The axis that models work on. It differs only where a change of the clocks moves rows."""
    return replace(axis, unit="wall") if axis.unit == "instant" and HOUR % axis.step == 0 else axis


def on_wall_clock(
    panel: Panel, axis: TimeAxis, spare: int = 0
) -> tuple[Panel, Callable[[Array], Array]]:
    """The panel, and the row in it of each old row. The skipped hour becomes a hole, and of the
    repeated one the first pass is kept. Where clocks change, each series gets `spare` more rows."""
    last = panel.first + (panel.lengths - 1) * panel.step
    days = np.append(np.arange(panel.first.min(), last.max(), DAY), last.max())
    offsets = axis.local(days) - days
    if not np.ptp(offsets):
        return replace(panel, first=panel.first + offsets[0]), lambda rows: rows
    series = np.repeat(np.arange(len(panel.ids)), panel.lengths)
    local = axis.local(
        panel.first[series] + (np.arange(panel.n_rows) - panel.starts[series]) * panel.step
    )
    first = np.minimum.reduceat(local, panel.starts)
    position = (local - first[series]) // panel.step
    lengths = np.maximum.reduceat(position, panel.starts) + 1 + spare
    position += (np.cumsum(lengths) - lengths)[series]
    is_first_pass = position > np.maximum.accumulate(np.append(-1, position[:-1]))
    values = np.full((len(panel.values), lengths.sum()), np.nan)
    values[:, position[is_first_pass]] = panel.values[:, is_first_pass]
    return replace(panel, first=first, lengths=lengths, values=values), lambda rows: position[rows]
