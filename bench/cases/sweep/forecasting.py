"""A Forecaster beside mlforecast's direct ridge on a week of lags; and reading a table."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws, register_swept
from bench.meters import as_accurate, direct_ridge, forecaster, meters, split_off


def fit_race(count: int, length: int, horizon: int, model: str, options: Options) -> Race:
    """Only fastcast tunes itself."""
    history, _ = split_off(table := meters(count, length + 10 * horizon + 50), 10 * horizon + 50)
    ours, peer = forecaster(horizon, model), direct_ridge()

    def is_accurate(_) -> bool:
        peer.fit(history, max_horizon=horizon)
        later = [split_off(table[table["ds"] <= end], horizon) for end in table["ds"][-50::2]]
        expected = pd.concat([peer.predict(horizon, new_df=seen) for seen, _ in later])
        check = as_accurate(expected, np.concatenate([ahead for _, ahead in later]), slack=0.1)
        return check(pd.concat([ours.predict(seen) for seen, _ in later]))

    peers = {"mlforecast": lambda: peer.fit(history, max_horizon=horizon)}
    return Race(lambda: ours.fit(history), peers, 1, tolerance=None, check=is_accurate)


def predict_race(count: int, length: int, horizon: int, model: str, options: Options) -> Race:
    train = meters(min(count, 20), 1000)
    history, actual = split_off(meters(count, length + horizon), horizon)
    ours = forecaster(horizon, model).fit(train)
    peer = partial(direct_ridge().fit(train, max_horizon=horizon).predict, horizon, new_df=history)
    check = as_accurate(peer(), actual, slack=0.25)
    return Race(lambda: ours.predict(history), {"mlforecast": peer}, 2, tolerance=None, check=check)


def backtest_race(count: int, length: int, horizon: int, model: str, options: Options) -> Race:
    table, windows = meters(count, length), min(20, length // 5 // horizon)
    peer = partial(
        direct_ridge().cross_validation, table, windows, horizon, refit=False, max_horizon=horizon
    )
    expected = peer().sort_values(["unique_id", "ds"])
    return Race(
        lambda: fc.backtest(forecaster(horizon, model), table, -windows * horizon).forecasts,
        {"mlforecast": peer},
        1,
        tolerance=None,
        check=as_accurate(expected, expected["y"].to_numpy(), slack=0.1),
    )


RACES = {"forecast-fit": fit_race, "forecast": predict_race, "backtest": backtest_race}


def draw_meters(kind: str, pick):
    count, length = pick(1, 7, 300), pick(500, 3000, 30_000)
    horizon, model = pick(1, 12, 48), pick("elm", "linear", "polynomial")
    if count * length > (1e6 if kind == "forecast" else 2e5):
        return None
    name = f"{kind}/{count}x{length}/horizon-{horizon}/{model}"
    return name, partial(RACES[kind], count, length, horizon, model)


def reading_race(rows: int, options: Options) -> Race:
    """pandas is told the layout, which fastcast works out."""
    from fastcast.forecast.demo import demo_table

    table = demo_table(days=-(-min(rows, 20_000) // 24))
    table = table.assign(time=table["time"].dt.tz_convert(None), site="north")
    folder = tempfile.TemporaryDirectory()
    table = pd.concat([table] * -(-rows // len(table)))[:rows]
    table.to_csv(Path(folder.name, "t.csv"), index=False)

    def with_pandas(engine: str):
        return pd.read_csv(Path(folder.name, "t.csv"), parse_dates=["time"], engine=engine)

    def agrees(read):
        return all(np.array_equal(read[name], column) for name, column in with_pandas("c").items())

    peers = {"pandas": partial(with_pandas, "c")}
    return Race(
        lambda: fc.read_table(Path(folder.name, "t.csv")), peers, 1, tolerance=None, check=agrees
    )


for _kind in RACES:
    register_draws(partial(draw_meters, _kind), 5)
for _rows in (300, 10_000, 1_000_000):
    register_swept(f"read-table/{_rows}", partial(reading_race, _rows))
