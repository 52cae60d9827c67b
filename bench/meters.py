"""Made-up hourly meters, with fastcast and mlforecast set up alike to forecast them."""

import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import fastcast as fc

LAGS = 168
# More would slow the peer, and leave a short series too few rows to learn from.
_TUNING_WINDOWS = 2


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


def direct_ridge(lags: int = LAGS, models=None, library: str = "pandas"):
    from mlforecast import MLForecast

    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # raised inside mlforecast
    threads, step = fc.get_num_threads(), "1h" if library == "polars" else "h"
    return MLForecast(models or Ridge(), step, lags=range(1, lags + 1), num_threads=threads)


def tuned_ridge(history: pd.DataFrame, horizon: int, library: str = "pandas"):
    """An unfitted `direct_ridge` with the best of two lookbacks and three penalties, by one fit of
    each and forecasts of the last rows."""
    trials = []
    for lags in (24, LAGS):
        models = {str(alpha): Ridge(alpha) for alpha in (1.0, 1e2, 1e4)}
        held = direct_ridge(lags, models).cross_validation(
            history, _TUNING_WINDOWS, horizon, refit=False, max_horizon=horizon
        )
        trials += [((held[name] - held["y"]).abs().mean(), lags, float(name)) for name in models]
    _, lags, alpha = min(trials)
    return direct_ridge(lags, Ridge(alpha), library)


def as_accurate(peer_forecast: pd.DataFrame, actual, slack: float, column: str = "Ridge"):
    """The two fit differently, so fastcast must be about as accurate rather than equal."""
    bar = (1 + slack) * np.abs(peer_forecast[column].to_numpy() - actual).mean()
    return lambda table: np.abs(table["y"].to_numpy() - actual).mean() < bar
