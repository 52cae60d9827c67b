"""A Forecaster beside mlforecast's direct ridge; and reading a table."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws, register_swept
from bench.meters import as_accurate, direct_ridge, forecaster, meters, split_off, tuned_ridge

PEERS = {"fixed": "mlforecast, one fit", "default": "mlforecast, tuned in lags and penalty"}


def rivals(horizon: int, settings: str):
    """A Forecaster, and a function that gives its like for a table: with "fixed" settings each side
    fits one linear ridge, and with "default" ones each tunes itself."""
    if settings == "default":
        ours = fc.Forecaster(horizon, target="y", time="ds", id="unique_id")
        return ours, partial(tuned_ridge, horizon=horizon)
    fixed = {"calendar": False, "transform": "none", "clean": False}
    ours = forecaster(horizon, fc.FeatureRidge(alpha=1.0)).set_params(**fixed)
    return ours, lambda table: direct_ridge()


def fit_race(count: int, length: int, horizon: int, settings: str, options: Options) -> Race:
    history, _ = split_off(table := meters(count, length + 10 * horizon + 50), 10 * horizon + 50)
    ours, peer_for = rivals(horizon, settings)

    def fit_peer():
        return peer_for(history).fit(history, max_horizon=horizon)

    def is_accurate(_) -> bool:
        peer = fit_peer()
        later = [split_off(table[table["ds"] <= end], horizon) for end in table["ds"][-50::2]]
        expected = pd.concat([peer.predict(horizon, new_df=seen) for seen, _ in later])
        check = as_accurate(expected, np.concatenate([ahead for _, ahead in later]), slack=0.1)
        return check(pd.concat([ours.predict(seen) for seen, _ in later]))

    peers = {PEERS[settings]: fit_peer}
    return Race(lambda: ours.fit(history), peers, 1, tolerance=None, check=is_accurate)


def predict_race(count: int, length: int, horizon: int, model: str, options: Options) -> Race:
    train = meters(20, 1000)
    ours = forecaster(horizon, model).fit(train).predict
    peer = partial(direct_ridge().fit(train, max_horizon=horizon).predict, horizon)
    return forecast_race(ours, peer, count, length, horizon)


def forecast_race(ours, peer, count: int, length: int, horizon: int, framed=lambda x: x) -> Race:
    """Accuracy is judged on many series, since a few values could fall either way."""
    history = framed(split_off(meters(count, length + horizon), horizon)[0])

    def is_accurate(table) -> bool:
        many, actual = split_off(meters(100, 500), horizon)
        check = as_accurate(peer(new_df=framed(many)), actual, slack=0.25)
        return len(table) == count * horizon and check(ours(framed(many)))

    peers = {"mlforecast": partial(peer, new_df=history)}
    return Race(partial(ours, history), peers, 2, tolerance=None, check=is_accurate)


def backtest_race(count: int, length: int, horizon: int, settings: str, options: Options) -> Race:
    table, windows = meters(count, length), min(20, length // 5 // horizon)
    (ours, peer_for), (seen, _) = rivals(horizon, settings), split_off(table, windows * horizon)

    def peer():
        chosen = peer_for(seen)
        return chosen.cross_validation(table, windows, horizon, refit=False, max_horizon=horizon)

    expected = peer().sort_values(["unique_id", "ds"])
    return Race(
        lambda: fc.backtest(ours, table, -windows * horizon).forecasts,
        {PEERS[settings]: peer},
        1,
        tolerance=None,
        check=as_accurate(expected, expected["y"].to_numpy(), slack=0.1),
    )


def draw_meters(kind: str, race, variants: tuple[str, ...], pick):
    count, length = pick(1, 7, 300), pick(500, 3000, 30_000)
    horizon, variant = pick(1, 12, 48), pick(*variants)
    if count * length * (1 if kind == "forecast" else 20 * (4 + horizon)) > 3e6:
        return None
    name = f"{kind}/{count}x{length}/horizon-{horizon}/{variant}"
    return name, partial(race, count, length, horizon, variant)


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


register_draws(partial(draw_meters, "forecast", predict_race, ("elm", "linear", "polynomial")), 3)
for _kind, _race in {"forecast-fit": fit_race, "backtest": backtest_race}.items():
    for _settings in PEERS:
        register_draws(partial(draw_meters, _kind, _race, (_settings,)), 2)
for _rows in (300, 10_000, 1_000_000):
    register_swept(f"read-table/{_rows}", partial(reading_race, _rows))
