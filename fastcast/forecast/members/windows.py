"""Running the window kernels on a panel, a block of origins at a time."""

from collections.abc import Callable
from itertools import product

import numpy as np

from fastcast.backends import RowEvaluator, current_backend, on_threads
from fastcast.forecast.task import Forecast, Task
from fastcast.plans.rows import Linear, Readout, RowPlan
from fastcast.plans.windows import PanelWindows, Summary
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# The inputs of so many steps stay in the second-level cache.
_BLOCK_STEPS = 12_288


def panel_windows(
    panel: Panel, targets: Array | int, origins: Array, horizon: int, steps: Array | None = None
) -> PanelWindows:
    """With one sample for every step of the horizon, unless `steps` says which."""
    if steps is None:
        steps = np.broadcast_to(np.arange(horizon), (len(origins), horizon))
    starts, targets = panel.starts[panel.series_of(origins)], targets + 0 * origins
    return PanelWindows(panel.values, panel.n_past, horizon, targets, starts, origins, steps)


def summarise(panel: Panel, origins: Array, summaries: list[Summary], steps: int = 1) -> Array:
    """(summaries, targets, origins, steps): these statistics of each target."""
    n, table = panel.n_targets, np.array(summaries, np.int64)
    each_step = np.broadcast_to(np.arange(steps), (n * len(origins), steps))
    windows = panel_windows(
        panel, np.arange(n).repeat(len(origins)), np.tile(origins, n), 0, each_step
    )
    return current_backend().windows.statistics(windows, table).T.reshape(len(table), n, -1, steps)


def linear_evaluator(weights: Array, intercept: Array) -> RowEvaluator:
    """For (inputs, outputs) weights."""
    return RowEvaluator(RowPlan(Linear(len(weights)), readout=Readout(weights, intercept)))


def forecast_in_blocks(
    panel: Panel, origins: Array, task: Task, block: Callable[[int, Array, Array], None]
) -> Forecast:
    """`block(target, origins, out)` fills out with their mean, and then each of their quantiles."""
    result = np.empty((1 + len(task.quantiles), panel.n_targets, len(origins), task.horizon))

    def fill(job: tuple[int, slice]) -> None:
        block(job[0], origins[job[1]], result[:, job[0], job[1]])

    size = max(16, _BLOCK_STEPS // task.horizon)
    on_threads(fill, product(range(panel.n_targets), slices(len(origins), size)))
    return Forecast(result[0], result[1:])
