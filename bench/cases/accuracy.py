"""A1 to A6, which together are F4: forecasts with default settings, on public data."""

import time
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd

import fastcast as fc
from bench.case import Figure, Options, register
from bench.lightgbm_peer import backtest_lightgbm, lightgbm_label

KILJL = {"horizon": 4, "target": "load", "known": ["lowtmep", "hightemp"], "time": "date"}
VICTORIA = {"horizon": 48, "target": "Demand", "known": ["Temperature", "Holiday"], "time": "Time"}
LOADS = {
    "A1": ("kiljl_load.csv", KILJL | {"lookback": 24}),
    "A2": ("kiljl_load.csv", KILJL),
    "A3": ("vic_electricity.csv", VICTORIA | {"tz": "Australia/Melbourne"}),
}


def load_backtest(case: str, model: str, options: Options, level=()):
    file, settings = LOADS[case]
    table = fc.read_table(options.file(file))
    began = time.perf_counter()
    result = fc.backtest(fc.Forecaster(model=model, **settings), table, level=level)
    return result.metrics, time.perf_counter() - began


@cache
def lightgbm_backtest(case: str, options: Options) -> tuple[float, float, float]:
    file, settings = LOADS[case]
    table = fc.read_table(options.file(file))
    times = pd.DatetimeIndex(table[settings["time"]])
    local = times.tz_convert(settings["tz"]) if "tz" in settings else times
    season = round(pd.Timedelta("1D") / (times[1] - times[0]))
    return backtest_lightgbm(
        table[settings["target"]].to_numpy(),
        table[settings["known"]].to_numpy(float),
        local,
        settings["horizon"],
        season,
        settings.get("lookback", 15 * season),
    )


def against_lightgbm(case: str, model: str, target: float, options: Options) -> list[Figure]:
    metrics, seconds = load_backtest(case, model, options)
    peer_mape, peer_seconds, peer_tuning = lightgbm_backtest(case, options)
    return [
        Figure("MAPE", metrics["mape"][0], at_most=target),
        Figure(f"MAPE of {lightgbm_label(LOADS[case][1]['horizon'])}", peer_mape),
        Figure("MAPE of seasonal naive", metrics["mape"][1]),
        Figure("seconds, with tuning and forecasts", seconds),
        Figure(
            "times faster than LightGBM's two trials and last fit",
            (peer_tuning + peer_seconds) / seconds,
        ),
        Figure(
            "times faster than LightGBM's last fit",
            peer_seconds / seconds,
            at_least=5 if case == "A3" else None,
        ),
    ]


def neural(case: str, model: str, target, most_seconds, options: Options) -> list[Figure]:
    metrics, seconds = load_backtest(case, model, options)
    return [Figure("MAPE", metrics["mape"][0], target), Figure("seconds", seconds, most_seconds)]


def ett(horizon: int, target: float, options: Options) -> list[Figure]:
    table = fc.read_table(options.file("ETTh1.csv"))[:14_400].set_index("date")
    table = (table - table[:8640].mean()) / table[:8640].std(ddof=0)
    with warnings.catch_warnings(action="ignore", category=fc.DataWarning):
        result = fc.backtest(fc.Forecaster(horizon, target=list(table)), table, 11_520, stride=1)
    # Each target's first row is the model's, and its second the baseline's.
    return [Figure("MSE", np.mean(result.metrics.drop_duplicates("target")["rmse"] ** 2), target)]


def m4(options: Options) -> list[Figure]:
    train, test = (
        pd.read_csv(options.file(f"m4_Hourly-{part}.csv"), index_col=0)
        for part in ("train", "test")
    )
    history = train.stack().dropna().droplevel(1).rename_axis("id").reset_index(name="y")
    forecasts = fc.Forecaster(48, target="y", id="id").fit(history).predict()
    by_series = forecasts.groupby("id")["y"].apply(np.array)[test.index]
    error = np.abs(np.stack(by_series) - test).mean(axis=1)
    return [Figure("MASE", (error / train.diff(24, axis=1).abs().mean(axis=1)).mean(), 0.89)]


def intervals(case: str, options: Options) -> list[Figure]:
    metrics = load_backtest(case, "auto", options, level=(80, 95))[0]
    return [Figure(f"{p}% coverage", metrics[f"coverage_{p}"][0], p + 3, p - 3) for p in (80, 95)]


for _case, _target in (("A1", 5.35), ("A2", 4.90), ("A3", 1.85)):
    for _model in ("auto", "elm"):
        register(f"{_case}/{_model}", partial(against_lightgbm, _case, _model, _target), "full")
register("A1/transformer", partial(neural, "A1", "transformer", 5.40, 120), "full")
register("A3/transformer", partial(neural, "A3", "transformer", 2.10, None), "full")
register("A1/classic", partial(neural, "A1", "classic", None, None), "named")
register("A4/96", partial(ett, 96, 0.365), "full")
register("A4/336", partial(ett, 336, 0.415), "full")
register("A5", m4, "full")
register("A6/kiljl", partial(intervals, "A2"), "full")
register("A6/victoria", partial(intervals, "A3"), "full")
