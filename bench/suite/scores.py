"""The suite's metrics. A forecast is an array of (series, targets, horizon, quantiles)."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.suite.tasks import Task, Window

QUANTILES = tuple(tenth / 10 for tenth in range(1, 10))
MEDIAN = QUANTILES.index(0.5)
METRICS = ("MASE", "QL")


class Truth(NamedTuple):
    """
    Attributes:
        actual, times: (series, targets, horizon).
        scale: (series, targets, 1): the mean absolute change over a season. NaN in place of zero.
    """

    actual: np.ndarray
    times: np.ndarray
    scale: np.ndarray


def by_series(task: Task, values: np.ndarray) -> np.ndarray:
    """A window's (rows ahead, targets, ...) values as (series, targets, horizon, ...)."""
    return values.reshape(-1, task.horizon, *values.shape[1:]).swapaxes(1, 2)


def seasonal_changes(task: Task, window: Window) -> pd.DataFrame:
    """Of each target, indexed by series."""
    return window.history.set_index("id")[task.targets].groupby("id", sort=False).diff(task.season)


@cache
def truths(task: Task) -> list[Truth]:
    found = []
    for window in task.split():
        actual = by_series(task, window.ahead[task.targets].to_numpy(float))
        scale = seasonal_changes(task, window).abs().groupby("id", sort=False).mean()
        times = by_series(task, window.ahead[["time"] * len(task.targets)].to_numpy())
        found.append(Truth(actual, times, scale.where(scale > 0).to_numpy(float)[..., None]))
    return found


def score(task: Task, forecasts: list[np.ndarray]) -> dict[str, float]:
    """MASE of the median, and the quantile loss that the task names, given each window's forecast.

    Each is averaged over steps and series, then targets, then windows.
    """
    means, total_loss, total_size = [], 0.0, 0.0
    for (actual, _, scale), forecast in zip(truths(task), forecasts, strict=True):
        if not np.isfinite(forecast[~np.isnan(actual)]).all():
            raise AssertionError(f"{task.name}: a row with an actual value has no forecast")
        error = actual[..., None] - forecast
        loss = 2 * (error * (np.array(QUANTILES) - (error < 0))).mean(axis=-1)
        terms = np.abs(error[..., MEDIAN]) / scale, loss / scale, loss, np.abs(actual)
        # A target can be missing for a whole window.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            mase, sql, plain_loss, size = np.nanmean(terms, axis=(1, 3))
            means.append(np.nanmean([mase, sql, plain_loss / size], axis=1))
        total_loss += np.nansum(loss)
        total_size += np.nansum(np.abs(actual))
    mase, sql, wql = np.mean(means, axis=0)
    wql = total_loss / total_size if task.pooled else wql
    return {"MASE": float(mase), "QL": float(sql if task.quantile_metric == "SQL" else wql)}


def band_hits(task: Task, forecasts: list[np.ndarray]) -> pd.DataFrame:
    """A row for each actual value: its `time`, and 100 if it is `inside` the 80% band, or 0."""
    actual, times, _ = (np.concatenate(part) for part in zip(*truths(task), strict=True))
    quantiles = np.concatenate(forecasts)
    inside = (quantiles[..., 0] <= actual) & (actual <= quantiles[..., -1])
    columns = {"time": times.ravel(), "actual": actual.ravel(), "inside": 100 * inside.ravel()}
    return pd.DataFrame(columns).dropna()
