"""The default Forecaster's other calls, from a pandas or Polars frame to a frame."""

from copy import copy
from functools import partial

import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws
from bench.cases.sweep.forecasting import forecast_race
from bench.meters import as_accurate, direct_ridge, meters, split_off, tuned_ridge
from bench.suite.scores import QUANTILES


def default_forecaster(horizon: int, **settings):
    return fc.Forecaster(horizon, target="y", time="ds", id="unique_id", **settings)


def framed(table: pd.DataFrame, library: str):
    import polars

    return polars.from_pandas(table) if library == "polars" else table


def quantile_race(count: int, length: int, horizon: int, library: str) -> Race:
    """The peer gives only points, from one ridge."""
    train = framed(meters(20, 500), library)
    ours = partial(default_forecaster(horizon).fit(train).predict, quantiles=QUANTILES)
    peer = partial(direct_ridge(library=library).fit(train, max_horizon=horizon).predict, horizon)
    return forecast_race(ours, peer, count, length, horizon, partial(framed, library=library))


def update_race(count: int, length: int, horizon: int, library: str) -> Race:
    """Learning a day and forecasting. The peer can learn only by a fit, and keeps its tuning."""
    table, actual = split_off(meters(count, length + horizon), horizon)
    history, _ = split_off(table, 24)
    day, tuned = table[table["ds"] > history["ds"].max()], tuned_ridge(history, horizon, library)
    table, history, day = (framed(each, library) for each in (table, history, day))
    model = default_forecaster(horizon).fit(history)

    def peer():
        return tuned.fit(table, max_horizon=horizon).predict(horizon)

    check, peers = as_accurate(peer(), actual, slack=0.25), {"mlforecast, one fit": peer}
    return Race(lambda: copy(model).update(day).predict(), peers, 2, tolerance=None, check=check)


def theta_race(count: int, length: int, horizon: int, library: str) -> Race:
    """A fit and a forecast. Each side chooses its own smoothing and seasons."""
    from statsforecast import StatsForecast
    from statsforecast.models import AutoTheta

    history, actual = split_off(meters(count, length + horizon), horizon)
    history, model = framed(history, library), default_forecaster(horizon, model="theta")
    step = "1h" if library == "polars" else "h"
    peer = partial(StatsForecast([AutoTheta(24)], step).forecast, horizon, history)
    check, peers = as_accurate(peer(), actual, 0.25, "AutoTheta"), {"statsforecast": peer}
    return Race(lambda: model.fit(history).predict(), peers, 2, tolerance=None, check=check)


def faulty_rows(table):
    """A Hampel filter with a test for repeats, which finds fewer kinds of fault than `check`."""
    series = table.groupby("unique_id")["y"]
    error = (table["y"] - series.rolling(5, center=True).median().to_numpy()).abs()
    usual = error.groupby(table["unique_id"]).transform("mean")
    return table[(error > 20 * usual) | (series.diff() == 0)]


def check_race(count: int, length: int, horizon: int, library: str) -> Race:
    import polars as pl

    table = meters(count, length)
    spikes = np.arange(length // 2, len(table), 5 * length)
    table.loc[spikes, "y"] *= 10
    times, table = table["ds"][spikes].to_numpy(), framed(table, library)

    def in_polars():
        error = (pl.col("y") - pl.col("y").rolling_median(5, center=True)).abs()
        is_faulty = (error > 20 * error.mean()) | (pl.col("y").diff() == 0)
        return table.filter(is_faulty.over("unique_id"))

    def finds_the_spikes(findings) -> bool:
        return all(np.array_equal(each, times) for each in (findings["first"], peer()["ds"]))

    peer = in_polars if library == "polars" else partial(faulty_rows, table)
    ours = partial(default_forecaster(horizon).check, table)
    return Race(ours, {library: peer}, 1, tolerance=None, check=finds_the_spikes)


# Each race, with the most rows that its slower side gets through in about a second.
RACES = {
    "quantiles": (quantile_race, 1e6),
    "update": (update_race, 2.5e4),
    "theta": (theta_race, 4e3),
    "check": (check_race, 1e6),
}


def draw_frames(kind: str, library: str, pick):
    race, most_rows = RACES[kind]
    count, length, horizon = pick(1, 7, 50, 300), pick(500, 3000, 30_000), pick(24, 48)
    if count * length > most_rows:
        return None
    name = f"{kind}/{count}x{length}/horizon-{horizon}/{library}"

    def build(options: Options) -> Race:
        return race(count, length, horizon, library)

    return name, build


for _kind in RACES:
    for _library in ("pandas", "polars"):
        register_draws(partial(draw_frames, _kind, _library), 1)
