"""Totals and peaks: how their bands cover real data, and what they cost for many series."""

import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import psutil

import fastcast as fc
from bench import meters
from bench.case import Figure, Options, register
from bench.machine import peak_memory
from bench.suite.runs import Run, forecaster, without_notes
from bench.suite.tasks import KEYS, Task, Window, chosen_tasks

TASKS = (
    *("vic_electricity", "epf_de", "epf_fr", "epf_np", "gefcom14_solar", "uci_air_quality"),
    *("bizitobs_hourly", "m4_hourly", "us_births", "pasta", "pasta_weekly", "hospital"),
)
_LEAST, _MOST = 74, 86
# Gaps between a task's windows are filled with more of them, up to so many.
_MOST_WINDOWS = 120
# Fewer totals than this say nothing of coverage.
_FEWEST_TOTALS = 20
_SHUFFLED_PATHS = 200
_BAND = (0.1, 0.9)


def coverage(options: Options) -> list[Figure]:
    """Beside each figure is what the same quantiles of the steps give if errors are independent."""
    figures, by_kind = [], defaultdict(list)
    for task in chosen_tasks(options, TASKS):
        with without_notes():
            found = _hits(_with_more_windows(task, 2 if options.quick else _MOST_WINDOWS))
        for kind, hits in found.items():
            if len(hits) >= _FEWEST_TOTALS:
                by_kind[kind].append(shares := 100 * hits.mean(axis=0))
                figures.append(_figure(f"{task.name}, {len(hits):,} {kind}", shares))
    return figures + [
        _figure(f"mean of {len(each)} tasks, {kind}", np.mean(each, axis=0))
        for kind, each in by_kind.items()
    ]


def _figure(label: str, shares: np.ndarray) -> Figure:
    return Figure(
        f"{label}: % in the 80% band", shares[0], _MOST, _LEAST, {"independent": shares[1]}
    )


def _with_more_windows(task: Task, most: int) -> Task:
    """Over the same span, and for the series that end at the commonest time."""
    ends = task.table.groupby("id")["time"].transform("max")
    room = task.span - task.horizon
    windows = min(most, 1 + room // task.horizon)
    stride = task.horizon * max(1, room // task.horizon // max(1, windows - 1))
    table = task.table[ends == ends.mode()[0]]
    return replace(
        task, table=table, windows=1 + room // stride if most > 2 else windows, stride=stride
    )


def _hits(task: Task) -> dict[str, np.ndarray]:
    """For each kind of total, (totals, 2): whether our band and the independent one cover it."""
    model, hits, rng = forecaster(task), defaultdict(list), np.random.default_rng(0)
    for at, window in enumerate(task.split()):
        (model.update if at else model.fit)(window.fresh)
        for kind, each in _window_hits(task, window, model, rng):
            hits[kind].append(each)
    return {kind: np.concatenate(each) for kind, each in hits.items()}


def _window_hits(
    task: Task, window: Window, model: Any, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """A period is a season, such as a day of hours, or else the whole horizon."""
    future = task.future(window)
    per = task.season if task.season > 1 and task.horizon % task.season == 0 else task.horizon
    paths = model.sample(_SHUFFLED_PATHS, future=future)
    rows = paths.loc[paths["path"] == 0, KEYS].merge(window.ahead, "left", KEYS)
    shape = -1, task.horizon, len(task.targets)
    actual = rows[task.targets].to_numpy(float).reshape(1, *shape)
    shuffled = rng.permuted(paths[task.targets].to_numpy().reshape(_SHUFFLED_PATHS, *shape), axis=0)
    kinds = {"sums of a series": ("sum", "id", per), "peaks of a series": ("max", "id", per)}
    if actual.shape[1] > 1:
        kinds |= {"steps of the portfolio": ("sum", (), 1)}
        kinds |= {
            "sums of the portfolio": ("sum", (), per),
            "peaks of the portfolio": ("max", (), per),
        }
    for kind, (how, by, rows) in kinds.items():

        def totals(values: np.ndarray, how=how, by=by, rows=rows) -> np.ndarray:
            values = values if by else values.sum(axis=1)
            return getattr(np, how)(values.reshape(len(values), -1, rows, len(task.targets)), 2)

        table = model.aggregate(how, by=by, per=rows, future=future, quantiles=_BAND)
        ours = np.array([table[[f"{y}_q{100 * p:g}" for y in task.targets]] for p in _BAND])
        (truth,), independent = totals(actual), np.quantile(totals(shuffled), _BAND, axis=0)
        hits = np.stack([(low <= truth) & (truth <= high) for low, high in (ours, independent)], -1)
        # A band of no width, as at night, covers for free.
        yield kind, hits[~np.isnan(truth) & (ours[1] > ours[0])]


def many_series(options: Options) -> list[Figure]:
    """Each call has a process of its own, so that none reuses the memory of another."""
    calls = {
        "predict": {},
        "the portfolio's daily sum": {"per": "1D"},
        "each series' daily peak": {"how": "max", "by": "unique_id", "per": "1D"},
    }
    figures, count = [], options.rows(100_000)
    for label, asked in calls.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, growth = pool.submit(_measure, count, asked, fc.get_num_threads()).result()
        label = f"{label}, {count:,} series, with a band"
        figures += [Figure(f"{label}: CPU seconds", seconds), Figure(f"{label}: MB added", growth)]
    return figures


def _measure(count: int, asked: dict[str, Any], threads: int) -> tuple[float, float]:
    fc.set_num_threads(threads)
    model = meters.forecaster(24, "auto").fit(meters.meters(20, 600))
    history, call = meters.meters(count, 216), model.aggregate if asked else model.predict
    with peak_memory(psutil.Process()) as memory, (run := Run()).timed():
        table: pd.DataFrame = call(history=history, level=80, **asked)
    if not table["y"].between(table["y_lo_80"], table["y_hi_80"]).all():
        raise AssertionError("a forecast lies outside its band")
    return run.cpu, memory.growth / 1e6


register("totals/coverage", coverage, "full")
register("totals/many-series", many_series, "full")
