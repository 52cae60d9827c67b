"""Forecasting by the local clock, so that an 08:00 peak stays at 08:00 when the clocks change."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.task import Forecast, Task
from fastcast.series.panel import Panel
from fastcast.series.time.axis import TimeAxis
from fastcast.series.wall_clock import on_wall_clock
from fastcast.support.checks import Array


def to_model_time(panel: Panel, fresh: Array, axis: TimeAxis, task: Task) -> tuple[Panel, Array]:
    """The panel on the axis that the task's models work on, and its `fresh` rows there."""
    if axis.unit == task.calendar.axis.unit:
        return panel, fresh
    wall, position = on_wall_clock(panel, axis)
    return wall, np.where(fresh, wall.ends - position(panel.ends - np.maximum(fresh, 1)), 0)


def forecast_by_clock(
    model: Callable[[Panel, Array, Task], Forecast],
    panel: Panel,
    origins: Array,
    axis: TimeAxis,
    task: Task,
) -> Forecast:
    """`axis` is the panel's own."""
    if axis.unit == task.calendar.axis.unit:
        return model(panel, origins, task)
    horizon = task.horizon
    wall, position = on_wall_clock(panel, axis, spare=horizon)
    if wall.values is panel.values:
        return model(wall, origins, task)
    rows = position(origins[:, None] + np.arange(horizon))
    # A horizon that runs into the repeated hour goes back on the clock, perhaps before its start.
    starts, which = np.unique(rows.min(axis=1), return_inverse=True)
    steps, forecast = rows - starts[which, None], model(wall, starts, task)
    # After the skipped hour, the last steps lie beyond the models' horizon. They repeat the
    # forecast of a season before or, if that is shorter, go on as the last season did.
    beyond, season = steps >= horizon, task.season
    taken = np.where(beyond, steps - season if season <= horizon else horizon - 1, steps).clip(
        0, horizon - 1
    )
    moved: Array | float = 0.0
    if beyond.any() and season > horizon:
        naive = (
            SeasonalNaive(season)
            .forecast(wall, starts, replace(task, horizon=int(steps.max()) + 1))
            .mean
        )
        moved = naive[:, which[:, None], steps] - naive[:, which[:, None], taken]

    def rearranged(values: Array) -> Array:
        values = values[..., which[:, None], taken]
        return np.where(values >= 0, np.maximum(values + moved, 0), values + moved)

    return Forecast(*(None if each is None else rearranged(each) for each in forecast))  # type: ignore[arg-type]
