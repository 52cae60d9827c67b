"""F1, F2, F3 and F6: the default forecaster on the suite, which is run once for all four."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import gmean

from bench.case import Figure, Options, register
from bench.suite.peers import run_chronos, seasonal_naive
from bench.suite.runs import run_fastcast
from bench.suite.scores import METRICS, band_hits, score
from bench.suite.tasks import Task, chosen_tasks, load_task

CHRONOS, NAIVE = "Chronos-2", "seasonal naive"
# tasks.json rounds its figures to five decimals.
_RECORDED_TOLERANCE = 1e-4
# A value on the edge of a band counts as inside, so ties raise the coverage. A task is continuous
# if two rows of a series, drawn at random, have equal values less often than this.
_MOST_TIES = 0.05
# An hour is daylight if at least this share of its actual values is positive.
_DAYLIGHT_SHARE = 0.9


@cache
def checked_tasks(options: Options) -> list[Task]:
    """The chosen tasks, once their windows and metrics are shown to be those of tasks.json."""
    for task in chosen_tasks(Options(data=options.data, tasks=options.tasks)):
        ours = score(task, seasonal_naive(task))["MASE"]
        recorded = task.recorded["seasonal_naive"]["MASE"]
        if not abs(ours / recorded - 1) <= _RECORDED_TOLERANCE:
            raise AssertionError(f"{task.name}: {NAIVE} has MASE {ours:.5f}, not {recorded}")
    return chosen_tasks(options)


def errors(task: Task, **settings) -> dict[str, float]:
    return score(task, run_fastcast(task, **settings).forecasts)


def peer_errors(task: Task, options: Options) -> dict[str, dict[str, float]]:
    """Nothing is recorded for the validation windows; the `chronos` case measures there."""
    if options.validation:
        return {NAIVE: score(task, seasonal_naive(task))}
    return {CHRONOS: task.recorded["chronos_2"], NAIVE: task.recorded["seasonal_naive"]}


def comparisons(tasks: list[Task], peers: list[dict], metric: str) -> list[Figure]:
    """A figure for each task, with the error of each of its peers beside it."""
    return [
        Figure(
            f"{task.name}, {metric}",
            errors(task)[metric],
            beside={name: theirs[metric] for name, theirs in others.items()},
        )
        for task, others in zip(tasks, peers, strict=True)
    ]


def ratios(rows: list[Figure], peer: str) -> list[float]:
    return [row.value / row.beside[peer] for row in rows]


def accuracy(options: Options) -> list[Figure]:
    tasks, figures, means = checked_tasks(options), [], []
    peers = [peer_errors(task, options) for task in tasks]
    for metric in METRICS:
        figures += (rows := comparisons(tasks, peers, metric))
        for peer in peers[0]:
            label = f"geometric mean of {metric} over {peer}'s"
            means.append(Figure(label, gmean(ratios(rows, peer)), {CHRONOS: 0.95}.get(peer)))
    return figures + means


def worst_tasks(options: Options) -> list[Figure]:
    tasks, figures = checked_tasks(options), []
    peers = [peer_errors(task, options) for task in tasks]
    for peer, metric, most in ((CHRONOS, "QL", 1.2), (NAIVE, "QL", 1.05), (NAIVE, "MASE", 1.05)):
        if peer in peers[0]:
            each = ratios(comparisons(tasks, peers, metric), peer)
            label = f"{metric} over {peer}'s on the worst task, {tasks[np.argmax(each)].name}"
            figures.append(Figure(label, max(each), most))
    return figures


def is_continuous(task: Task) -> bool:
    shares = []
    for target in task.targets:
        counts = task.table.groupby("id")[target].value_counts()
        ties, sizes = ((counts * (counts - 1)).groupby("id").sum(), counts.groupby("id").sum())
        shares.append((ties / (sizes * (sizes - 1))).mean())
    return np.mean(shares) < _MOST_TIES


def coverage(options: Options) -> list[Figure]:
    figures = []
    for task in checked_tasks(options):
        inside = band_hits(task, run_fastcast(task).forecasts)["inside"].mean()
        if is_continuous(task):
            figures.append(Figure(f"{task.name}, % in the 80% band", inside, 86, 74))
        else:
            figures.append(Figure(f"{task.name}, % in the 80% band (many ties)", inside))
    return figures


def hourly_coverage(name: str, options: Options) -> list[Figure]:
    """By the local hour if the task has a time zone, and else by the hour of its stamps."""
    task = load_task(name, options)
    hits = band_hits(task, run_fastcast(task).forecasts)
    times = pd.DatetimeIndex(hits["time"])
    return [
        Figure(f"hour {hour}, % of {len(rows)} in the 80% band", rows["inside"].mean(), 90, 70)
        for hour, rows in hits.groupby((times.tz_convert(task.tz) if task.tz else times).hour)
        if (rows["actual"] > 0).mean() >= _DAYLIGHT_SHARE
    ]


def seconds(options: Options) -> list[Figure]:
    """Recorded seconds are from another run, so only `--against` gives F6 a verdict."""
    tasks = checked_tasks(options)
    runs = [run_fastcast(task) for task in tasks]
    figures = [
        Figure(f"{task.name}, CPU seconds", run.cpu, beside=_recorded_seconds(task, options))
        for task, run in zip(tasks, runs, strict=True)
    ]
    totals = [
        Figure("CPU seconds", sum(run.cpu for run in runs)),
        Figure("wall seconds", sum(run.wall for run in runs)),
    ]
    for peer in dict.fromkeys(name for figure in figures for name in figure.beside):
        rows = [figure for figure in figures if peer in figure.beside]
        ours, theirs = np.sum([(row.value, row.beside[peer]) for row in rows], axis=0)
        totals.append(Figure(f"CPU seconds on {len(rows)} tasks", ours, beside={peer: theirs}))
    return figures + totals


def _recorded_seconds(task: Task, options: Options) -> dict[str, float]:
    keys = {} if options.validation else {"0.2.0": "fastcast_0.2.0", CHRONOS: "chronos_2"}
    return {
        f"{peer} as recorded": task.recorded[key]["cpu_seconds"]
        for peer, key in keys.items()
        if "cpu_seconds" in task.recorded[key]
    }


def against_chronos(options: Options) -> list[Figure]:
    """Errors and time beside those of Chronos-2, run here on the same windows."""
    tasks, figures, totals = checked_tasks(options), [], []
    peers = [{CHRONOS: score(task, run_chronos(task).forecasts)} for task in tasks]
    for metric in METRICS:
        figures += (rows := comparisons(tasks, peers, metric))
        label = f"geometric mean of {metric} over {CHRONOS}'s"
        totals.append(Figure(label, gmean(ratios(rows, CHRONOS))))
    for clock, name in (("cpu", "CPU"), ("wall", "wall")):
        ours, theirs = (
            sum(getattr(run(task), clock) for task in tasks) for run in (run_fastcast, run_chronos)
        )
        totals.append(Figure(f"{name} seconds", ours, beside={CHRONOS: theirs}))
    return figures + totals


register("F1", accuracy, "full")
register("F2", worst_tasks, "full")
register("F3/tasks", coverage, "full")
register("F3/solar", partial(hourly_coverage, "gefcom14_solar"), "full")
register("F3/victoria", partial(hourly_coverage, "vic_electricity"), "full")
register("F6", seconds, "full")
register("chronos", against_chronos, "named")
