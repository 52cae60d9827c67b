"""Made-up hourly meters, with fastcast and mlforecast set up alike to forecast them."""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import fastcast as fc

LAGS = 168


def meters(count: int, length: int, text_ids: bool = False) -> pd.DataFrame:
    rng, hours = np.random.default_rng(0), np.arange(length)
    daily = np.sin(2 * np.pi * (hours / 24 + rng.random((count, 1))))
    values = rng.uniform(1, 50, (count, 1)) * (3 + daily + rng.normal(0, 0.2, (count, length)))
    ids = np.arange(count)
    if text_ids:
        ids = np.array([f"meter-{i:06d}" for i in ids], object)
    times = pd.date_range("2024-01-01", periods=length, freq="h")
    columns = {"unique_id": ids.repeat(length), "ds": np.tile(times, count), "y": values.ravel()}
    return pd.DataFrame(columns)


def split_off(table: pd.DataFrame, horizon: int):
    """The history, and the values of the last `horizon` hours."""
    ahead = table["ds"] > table["ds"].max() - pd.Timedelta(hours=horizon)
    return table[~ahead].reset_index(drop=True), table["y"][ahead].to_numpy()


def forecaster(horizon: int, model: str):
    return fc.Forecaster(horizon, target="y", time="ds", id="unique_id", lookback=LAGS, model=model)


def direct_ridge():
    from mlforecast import MLForecast

    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # raised inside mlforecast
    return MLForecast(Ridge(), "h", lags=range(1, LAGS + 1), num_threads=fc.get_num_threads())


def as_accurate(peer_forecast: pd.DataFrame, actual, slack: float):
    """The two fit differently, so fastcast must be about as accurate rather than equal."""
    bar = (1 + slack) * np.abs(peer_forecast["Ridge"].to_numpy() - actual).mean()
    return lambda table: np.abs(table["y"].to_numpy() - actual).mean() < bar
