"""Error measures of a backtest."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastcast.support.checks import Array


def pointwise(actual: Array, forecast: Array, naive_error: Array) -> pd.DataFrame:
    """Each row's share of each measure: NaN without an actual value, infinite where undefined."""
    error = np.abs(forecast - actual)

    def relative(size: Array) -> Array:
        return np.divide(error, size, out=np.where(np.isnan(error), np.nan, np.inf), where=size > 0)

    size = np.abs(actual) + np.abs(forecast)
    return pd.DataFrame(
        {
            "mae": error,
            "rmse": error**2,
            "mape": 100 * relative(np.abs(actual)),
            "smape": 200 * relative(np.where(size == 0, 1, size)),
            # A series that never changed has no scale, and is left out.
            "mase": error / np.where(naive_error > 0, naive_error, np.nan),
        }
    )


def coverage(actual: Array, low: Array, high: Array) -> Array:
    return np.where(np.isnan(actual), np.nan, 100.0 * ((low <= actual) & (actual <= high)))


def summarise(errors: pd.DataFrame, by: dict[Hashable, pd.Series]) -> pd.DataFrame:
    """The measures for each group, or for all rows if `by` is empty."""
    undefined = np.isinf(errors)
    groups = list(by.values()) or np.zeros(len(errors))
    means = errors.mask(undefined).groupby(groups).mean().mask(undefined.groupby(groups).any())
    means["rmse"] **= 0.5
    return means.rename_axis(list(by)).reset_index() if by else means.reset_index(drop=True)
