"""Filling the newest holes of a window with the model's own forecasts of them."""

from collections.abc import Callable

import numpy as np

from fastcast.forecast.task import Task
from fastcast.series.holes import gaps_before
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# Holes in so many last seasons, or rows, move a forecast. The members cope with older ones.
_RECENT_SEASONS, _RECENT_ROWS = 2, 8
# Each hole, and each horizon of a long one, costs a forecast. A window gets at most so many.
_MOST_HOLES = 4


def first_recent_holes(panel: Panel, origins: Array, task: Task) -> Array:
    """Before each origin, the row at which the first recent hole of a target opens; or -1."""
    is_missing = np.isnan(panel.targets)
    opens = np.flatnonzero(np.logical_or.reduce(is_missing[:, 1:] > is_missing[:, :-1])) + 1
    # The empty horizon after a series' last origin opens no hole.
    if not len(opens) or np.array_equal(opens, origins):
        return np.full(len(origins), -1)
    gaps = gaps_before(panel, origins).max(axis=0)
    recent = max(_RECENT_SEASONS * task.season, _RECENT_ROWS)
    oldest = origins - np.maximum(recent, gaps * (gaps <= _MOST_HOLES * task.horizon))
    begin = np.maximum(oldest, panel.starts[panel.series_of(origins)] + 1)
    first = opens.take(np.searchsorted(opens, begin), mode="clip")
    return np.where((begin <= first) & (first < origins), first, -1)


def impute(windows: Panel, task: Task, forecast: Callable[[Array], Array]) -> None:
    """Changes `windows` in place. Each is a series that ends in its horizon, and `forecast` gives
    their (targets, origins, horizon) means from any origins."""
    origins, steps = windows.ends - task.horizon, np.arange(task.horizon)
    for _ in range(_MOST_HOLES):
        holes = first_recent_holes(windows, origins, task)
        if not (is_holed := holes >= 0).any():
            return
        rows, mean = holes[is_holed, None] + steps, forecast(holes[is_holed])
        actual = windows.targets[:, rows]
        is_open = np.logical_and.accumulate(np.isnan(actual), axis=2)
        # Where the values resume, the miss of the forecast is spread back over the hole.
        length = is_open.sum(axis=2, keepdims=True)
        miss = np.take_along_axis(actual - mean, np.minimum(length, task.horizon - 1), axis=2)
        bridged = mean + np.nan_to_num(miss) * (steps + 1) / (length + 1)
        bridged = np.where(mean * bridged > 0, bridged, mean)
        is_past = rows < origins[is_holed, None]
        windows.targets[:, rows] = np.where(is_open & is_past, bridged, actual)
