"""The tasks of suite/tasks.json in the --data folder, and their windows."""

import json
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.case import Options

KEYS = ["id", "time"]
# Validation windows leave the median series two horizons and this share of its rows to fit on.
_LEAST_TRAINING_SHARE = 0.4
# A series with fewer rows before the first validation window is left out.
_FEWEST_TRAINING_ROWS = 4


class Window(NamedTuple):
    """`fresh` is the part of the history that the window before did not have."""

    history: pd.DataFrame
    fresh: pd.DataFrame
    ahead: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Task:
    """Window k, counted back from 0, starts `horizon + k * stride` rows before each series' end.

    Attributes:
        table: Series after series, each in order of time.
        recorded: The task's entry in tasks.json, whose figures are for the test windows.
    """

    name: str
    table: pd.DataFrame
    recorded: dict[str, Any]
    targets: list[str]
    known: list[str]
    observed: list[str]
    horizon: int
    season: int
    windows: int
    stride: int
    quantile_metric: str
    pooled: bool
    tz: str | None = None

    @property
    def span(self) -> int:
        return self.horizon + (self.windows - 1) * self.stride

    @cached_property
    def rows_left(self) -> np.ndarray:
        """For each row, how many its series has from it on."""
        return self.table.groupby("id", sort=False).cumcount(ascending=False).to_numpy() + 1

    @cached_property
    def lengths(self) -> np.ndarray:
        """For each row, the length of its series."""
        return self.table.groupby("id", sort=False)["time"].transform("size").to_numpy()

    def split(self) -> list[Window]:
        """Earliest first."""
        left, windows, before = self.rows_left, [], np.inf
        for cut in range(self.span, self.horizon - 1, -self.stride):
            ahead = (cut - self.horizon < left) & (left <= cut) & (self.lengths > cut)
            parts = left > cut, (cut < left) & (left <= before), ahead
            windows.append(Window(*(self.table[rows].reset_index(drop=True) for rows in parts)))
            before = cut
        return windows

    def future(self, window: Window) -> pd.DataFrame | None:
        return window.ahead[KEYS + self.known] if self.known else None

    def first_series(self, count: int) -> "Task":
        ids = self.table["id"]
        return replace(self, table=self.table[ids.isin(ids.unique()[:count])])

    def for_validation(self) -> "Task":
        """Without the test span, and with fewer windows where too little would be left to fit."""
        task = replace(self, table=self.table[self.rows_left > self.span])
        length = task.table.groupby("id").size().median()
        least = max(2 * task.horizon, _LEAST_TRAINING_SHARE * length)
        while task.windows > 1 and length - task.span < least:
            task = replace(task, windows=task.windows - 1)
        return replace(task, table=task.table[task.lengths >= task.span + _FEWEST_TRAINING_ROWS])


def load_task(name: str, options: Options) -> Task:
    """The same object each time, so that runs on it can be cached."""
    return _load(name, Options(data=options.data, validation=options.validation))


@cache
def _load(name: str, options: Options) -> Task:
    if options.validation:
        return _load(name, Options(data=options.data)).for_validation()
    entry = _entries(options)[name]
    columns = KEYS + entry["targets"] + entry["known"] + entry["observed"]
    table = pd.read_parquet(options.file(f"suite/{entry['file']}"), columns=columns)
    settings = {each.name: entry[each.name] for each in fields(Task) if each.name in entry}
    return Task(name, table, entry, **settings)


def chosen_tasks(options: Options, usual: tuple[str, ...] = ()) -> list[Task]:
    """Those that --task names, or else the case's `usual` ones, or else all."""
    entries = _entries(options)
    if unknown := [name for name in options.tasks if name not in entries]:
        raise SystemExit(f"There is no task {unknown[0]!r}. There are: {', '.join(entries)}.")
    return [load_task(name, options) for name in options.tasks or usual or entries]


def _entries(options: Options) -> dict[str, Any]:
    return json.loads(options.file("suite/tasks.json").read_text(encoding="utf-8"))
