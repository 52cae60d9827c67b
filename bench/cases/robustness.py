"""F5, D1 and D2: what useless and faulty data cost the default forecaster, on the suite."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import gmean

from bench.case import Figure, Options, Unavailable, register
from bench.cases.suite import checked_tasks, errors
from bench.suite import faults
from bench.suite.faults import IN_COVARIATES, IN_TARGETS, Place
from bench.suite.runs import aligned, forecaster, run_fastcast, without_notes
from bench.suite.scores import METRICS, QUANTILES, score
from bench.suite.tasks import Task, Window, chosen_tasks

COVARIATE_TASKS = ("hospital", "pasta_weekly", "us_births", "epf_np", "bizitobs_hourly")
PANEL_TASKS = ("australian_tourism", "hospital", "pasta_weekly", "m4_hourly", "gefcom14_solar")
FAULT_TASKS = ("hospital", "us_births", "gefcom14_solar", "vic_electricity")
# More windows would steady the ratios, but each costs a forecast for every fault and place.
_FAULT_WINDOWS = 8
_SEEDS = 4
_MOST_IN_THE_PAST, _MOST_IN_THE_NEWEST = 1.15, 1.5


def addition(add: Callable[[Task], Task], usual: tuple[str, ...], options: Options) -> list[Figure]:
    """Only the series that the task had are scored."""
    figures = []
    for task in chosen_tasks(options, usual):
        scores = []
        for seed in _seeds(options):
            plain = run_fastcast(task, random_state=seed).forecasts
            added = run_fastcast(add(task), random_state=seed).forecasts
            scores.append((score(task, plain), score(task, [x[: len(plain[0])] for x in added])))
        for metric in METRICS:
            before, after = np.array([[each[metric] for each in pair] for pair in scores]).T
            label = f"{task.name}, {metric} over that without"
            figures.append(_over_seeds(label, before, after, 1.01))
    return figures


def _seeds(options: Options) -> range:
    return range(1 if options.quick else _SEEDS)


def _over_seeds(label: str, before: np.ndarray, after: np.ndarray, most: float) -> Figure:
    """Any change to a table draws other training samples, as another seed does, so the errors are
    averaged over seeds."""
    beside = {"worst seed": max(after / before), "seeds alone": max(before) / min(before)}
    return Figure(label, after.mean() / before.mean(), most, beside=beside)


def cleaning_cost(options: Options) -> list[Figure]:
    tasks, figures, means = checked_tasks(options), [], []
    if "clean" not in forecaster(tasks[0]).get_params():
        raise Unavailable("needs a Forecaster with the parameter clean")
    for metric in METRICS:
        label = f"{metric} with cleaning over that without"
        own = []
        for task in tasks:
            before, after = (
                np.array(
                    [errors(task, random_state=x, clean=clean)[metric] for x in _seeds(options)]
                )
                for clean in (False, True)
            )
            own.append(_over_seeds(f"{task.name}, {label}", before, after, 1.03))
        figures += own
        means.append(Figure(f"geometric mean of {label}", gmean([x.value for x in own]), 1.005))
    return figures + means


def fault_costs(options: Options) -> list[Figure]:
    with without_notes():
        return [
            figure
            for task in chosen_tasks(options, FAULT_TASKS)
            for figure in _fault_costs(replace(task, windows=min(task.windows, _FAULT_WINDOWS)))
        ]


def _fault_costs(task: Task) -> list[Figure]:
    """MASE with a fault over MASE without. A table that is refused counts as infinite error."""
    windows = task.split()
    model = forecaster(task).fit(windows[0].history)

    def error(model, plant: Callable[[Window], Window]) -> float:
        forecasts = []
        for window in windows:
            faulty = plant(window)
            table = model.predict(faulty.history, task.future(faulty), quantiles=QUANTILES)
            forecasts.append(aligned(task, window, table))
        return score(task, forecasts)["MASE"]

    def figure(label: str, most: float, measure: Callable[[], float]) -> Figure:
        try:
            return Figure(f"{task.name}, {label}", measure() / clean, most)
        except (ValueError, MemoryError, AssertionError) as reason:
            print(f"{task.name}, {label}: {reason}", file=sys.stderr)
            return Figure(f"{task.name}, {label}, not forecast", np.inf, most)

    def after_faulty_fit() -> float:
        return error(forecaster(task).fit(_with_every_fault(task, windows[0].history)), _as_it_is)

    clean, figures = error(model, _as_it_is), []
    for kind in _kinds(task):
        for place, most in (("past", _MOST_IN_THE_PAST), ("newest", _MOST_IN_THE_NEWEST)):
            plant = partial(_with_fault, task, kind, place == "newest")
            figures.append(figure(f"{kind}, {place}", most, partial(error, model, plant)))
    return [*figures, figure("every kind, training rows", _MOST_IN_THE_PAST, after_faulty_fit)]


def _as_it_is(window: Window) -> Window:
    return window


def _kinds(task: Task) -> list[str]:
    return [*IN_TARGETS, *(IN_COVARIATES if task.known else ())]


def _planted(task: Task, kind: str, table: pd.DataFrame, rows_after: int) -> pd.DataFrame:
    place = Place.of(task, table, rows_after)
    if kind in IN_COVARIATES:
        return IN_COVARIATES[kind](table, task.known[:1], place)
    return IN_TARGETS[kind](table, task.targets, place)


def _with_fault(task: Task, kind: str, newest: bool, window: Window) -> Window:
    """A past fault lies in the last season, which every model reads.

    A known covariate's newest rows are those being forecast.
    """
    if newest and kind in IN_COVARIATES:
        return window._replace(ahead=_planted(task, kind, window.ahead, task.horizon // 2))
    rows_after = 0 if newest else max(4, task.season // 2)
    return window._replace(history=_planted(task, kind, window.history, rows_after))


def _with_every_fault(task: Task, table: pd.DataFrame) -> pd.DataFrame:
    """Spread over the newer half. The series of a panel take turns, so that most rows stay good."""
    kinds, series = _kinds(task), table.groupby("id", sort=False)
    length, groups = series.size().min(), min(len(kinds), series.ngroups)
    parts = [part for _, part in table.groupby(series.ngroup() % groups)]
    for at, kind in enumerate(kinds):
        rows_after = 1 + length * (at + 1) // (2 * len(kinds))
        parts[at % groups] = _planted(task, kind, parts[at % groups], rows_after)
    return pd.concat(parts, ignore_index=True)


_irrelevant = partial(addition, faults.with_irrelevant_covariate, COVARIATE_TASKS)
register("F5/irrelevant-covariate", _irrelevant, "full")
register("F5/bad-series", partial(addition, faults.with_bad_series, PANEL_TASKS), "full")
register("D1", cleaning_cost, "full")
register("D2", fault_costs, "full")
