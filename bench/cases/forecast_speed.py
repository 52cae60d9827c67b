"""F7 to F10: the time that forecasts, updates and fits take."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import fastcast as fc
from bench import fine_rows
from bench.case import Figure, Options, Race, Unavailable, register
from bench.cases.batch import many_series_race
from bench.suite.runs import Run, forecaster, without_notes
from bench.suite.scores import QUANTILES, by_series, score
from bench.suite.tasks import KEYS, load_task

_UPDATE_DAYS = 28
_THETA_ROUNDS = 3


def quantile_race(options: Options) -> Race:
    model = fc.Forecaster(24, target="y", time="ds", id="unique_id")
    return many_series_race(model, 10, options, quantiles=QUANTILES)


def update_figures(options: Options) -> list[Figure]:
    """Each day, one model is updated and another fitted anew, and both forecast the next day."""
    from fastcast.forecast.demo import demo_table

    first, days = (40, 2) if options.quick else (365, _UPDATE_DAYS)
    table = demo_table(days=first + days + 1)
    new = partial(fc.Forecaster, 24, target="load", known=["temperature", "holiday"])
    updated, refitted = new().fit(table[: 24 * first]), new()
    seconds, errors = [], []
    for end in range(24 * (first + 1), len(table), 24):
        update, refit, ahead = Run(), Run(), table[end : end + 24]
        with update.timed():
            updated.update(table[end - 24 : end])
        with refit.timed():
            refitted.fit(table[:end])
        seconds.append((update.wall, refit.wall))
        forecasts = [
            each.predict(future=ahead.drop(columns="load")) for each in (updated, refitted)
        ]
        errors.append(
            [np.abs(each["load"] - ahead["load"].to_numpy()).mean() for each in forecasts]
        )
    (update, refit), (error, refit_error) = np.median(seconds, axis=0), np.mean(errors, axis=0)
    return [
        Figure("ms for an update", 1000 * update, beside={"a refit": 1000 * refit}),
        Figure("times faster than a refit", refit / update, at_least=20),
        Figure(f"MAE over that of refits, in {days} days", error / refit_error, 1.02),
    ]


def fine_row_figures(
    step: str, days: int, horizon: int, most_seconds: float, most_mb: float | None, options: Options
) -> list[Figure]:
    arguments = step, 3 if options.quick else days, horizon, fc.get_backend(), fc.get_num_threads()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        found = pool.submit(fine_rows.measure, *arguments).result()
    return [
        Figure("CPU seconds to fit and forecast", found["seconds"], most_seconds),
        Figure("peak MB of the process", found["bytes"] / 1e6, most_mb),
        Figure("MAE", found["error"], beside={"seasonal naive": found["naive error"]}),
    ]


def theta_figures(options: Options) -> list[Figure]:
    """Both go from a table to a table of point forecasts. A first round on two series warms up."""
    task = load_task("m3_monthly", options)
    try:
        from statsforecast import StatsForecast
        from statsforecast.models import AutoTheta
    except ImportError:
        raise Unavailable("needs statsforecast") from None
    if options.quick:
        task = task.first_series(30)
    (window,) = task.split()
    peer = StatsForecast([AutoTheta(task.season, alias="target")], "MS", fc.get_num_threads())

    def ours(history: pd.DataFrame) -> pd.DataFrame:
        with without_notes():
            return forecaster(task, model="theta").fit(history).predict()

    def theirs(history: pd.DataFrame) -> pd.DataFrame:
        return peer.forecast(
            task.horizon, history, id_col="id", time_col="time", target_col="target"
        )

    def measure(side) -> tuple[float, float]:
        with (run := Run()).timed():
            table = side(window.history)
        points = window.ahead[KEYS].merge(table, "left", KEYS)[task.targets].to_numpy(float)
        forecast = by_series(task, points)[..., None].repeat(len(QUANTILES), axis=-1)
        return run.wall, score(task, [forecast])["MASE"]

    for side in (ours, theirs):
        side(task.first_series(2).table)
    rounds = [(measure(ours), measure(theirs)) for _ in range(_THETA_ROUNDS)]
    (seconds, error), (peer_seconds, peer_error) = np.median(rounds, axis=0)
    return [
        Figure("seconds", seconds, beside={"AutoTheta": peer_seconds}),
        Figure("times faster than AutoTheta", peer_seconds / seconds, at_least=50),
        Figure("MASE", error, 1.02 * peer_error, beside={"AutoTheta": peer_error}),
    ]


register("F7", quantile_race)
register("F8", update_figures, "full")
register("F9/minutes", partial(fine_row_figures, "1min", 60, 1440, 4, None), "full")
register("F9/seconds", partial(fine_row_figures, "1s", 10, 60, 20, 2000), "full")
register("F10", theta_figures, "full")
