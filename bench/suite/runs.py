"""fastcast on a task, through its public API."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import fastcast as fc
from bench.suite.scores import QUANTILES, by_series
from bench.suite.tasks import KEYS, Task, Window

# Version 0.2.0 has no `update` and no `quantiles`. These intervals end at the same probabilities.
_LEVELS = (20, 40, 60, 80)


@dataclass
class Run:
    """A forecast for each window, and the seconds that they took."""

    forecasts: list[np.ndarray] = field(default_factory=list)
    cpu: float = 0.0
    wall: float = 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        cpu, wall = time.process_time(), time.perf_counter()
        yield
        self.cpu += time.process_time() - cpu
        self.wall += time.perf_counter() - wall


def without_notes() -> warnings.catch_warnings:
    return warnings.catch_warnings(action="ignore", category=fc.DataWarning)


def forecaster(task: Task, **settings: Any):
    columns = {"target": task.targets, "known": task.known, "observed": task.observed}
    return fc.Forecaster(task.horizon, id="id", time="time", tz=task.tz, **columns, **settings)


def aligned(task: Task, window: Window, table: pd.DataFrame) -> np.ndarray:
    """What `predict` gave for the rows ahead, with NaN for those that it left out."""
    suffixes = [f"_q{100 * each:.0f}" for each in QUANTILES]
    if task.targets[0] + suffixes[0] not in table:
        suffixes = [*(f"_lo_{p}" for p in _LEVELS[::-1]), "", *(f"_hi_{p}" for p in _LEVELS)]
    rows = window.ahead[KEYS].merge(table, "left", KEYS, validate="one_to_one")
    values = rows[[target + suffix for target in task.targets for suffix in suffixes]]
    return by_series(task, values.to_numpy(float).reshape(len(rows), -1, len(QUANTILES)))


@cache
def run_fastcast(task: Task, **settings: Any) -> Run:
    """Fits before the first window, and updates before each later one. Cases share the result."""
    _warm_up()
    run, model = Run(), forecaster(task, **settings)
    can_update = hasattr(model, "update")
    for window in task.split():
        future = task.future(window)
        if not can_update:
            filled, future = _filled(task, window)
        with without_notes(), run.timed():
            if not run.forecasts:
                model.fit(window.history)
            elif can_update:
                model.update(window.fresh)
            if can_update:
                table = model.predict(future=future, quantiles=QUANTILES)
            else:
                table = model.predict(filled, future, _LEVELS)
        run.forecasts.append(aligned(task, window, table))
    return run


def _filled(task: Task, window: Window) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The history and the future with their holes filled, since version 0.2.0 refuses long ones."""
    both = pd.concat([window.history, window.ahead[KEYS + task.known]], ignore_index=True)
    both = both[KEYS].join(both.drop(columns="time").groupby("id").ffill().fillna(0))
    rows = len(window.history)
    return both[:rows], task.future(window._replace(ahead=both[rows:]))


@cache
def _warm_up() -> None:
    """Keeps imports and compilation out of the first task's time."""
    values = 10 + np.sin(np.arange(300)) + np.random.default_rng(0).random(300)
    with without_notes():
        fc.Forecaster(4, target="y").fit(pd.DataFrame({"y": values})).predict(level=80)
