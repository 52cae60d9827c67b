"""Telling the level of a forecast from its daily and weekly course."""

import numpy as np

from fastcast.forecast.evaluation.references import cycle_rows
from fastcast.forecast.task import Task
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.missing import mean_present

# So many cycles tell the usual course. Older ones are of another time of the year.
_CYCLES = 8


def without_cycles(forecast: Array, panel: Panel, origins: Array, task: Task) -> Array:
    """The moving average of a (targets, origins, horizon) forecast over a cycle, which is the week
    or else the season. Where the horizon is shorter than that, the history tells which part of the
    cycle it is: a Sunday's low is the calendar's doing, though the forecast has no other day."""
    season, horizon = task.season, task.horizon
    if season == 1:
        return forecast
    cycle, steps = max(season, cycle_rows(task.calendar.axis)[1]), np.arange(horizon)
    starts = panel.starts[panel.series_of(origins)]
    count = int(np.clip((origins - starts).max() // cycle, 1, _CYCLES))
    back = np.arange(-count * cycle, 0)
    rows = origins[:, None] + back
    past = np.where(rows >= starts[:, None], panel.targets.take(rows, 1, mode="clip"), np.nan)
    slope = np.nan_to_num(mean_present(past[..., cycle:] - past[..., :-cycle], 2)) / cycle
    course = mean_present((past - slope * back).reshape(*past.shape[:2], count, cycle), 2)[:, :, 0]
    course = np.nan_to_num(course - mean_present(course, 2))
    width = cycle if horizon >= cycle else min(season, horizon)
    level = forecast - course[..., steps % cycle] - slope * steps
    sums = np.pad(np.cumsum(level, axis=2), [(0, 0), (0, 0), (1, 0)])
    first = np.clip(steps - width // 2, 0, horizon - width)
    return (sums[..., first + width] - sums[..., first]) / width + slope * steps
