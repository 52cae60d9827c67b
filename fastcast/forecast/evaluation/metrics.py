"""Error measures of a backtest."""

import numpy as np

from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# For each measure, every row's term: NaN without an actual value, and infinite where undefined.
Errors = dict[str, Array]
# The measures of an expected value in which less is better.
POINT_LOSSES = ("mae", "rmse", "mape", "smape", "mase")


def point_errors(actual: Array, forecast: Array, scale: Array) -> Errors:
    """`scale` is the denominator of MASE."""
    signed = forecast - actual
    error = np.abs(signed)

    def relative(size: Array) -> Array:
        return np.divide(error, size, out=np.where(np.isnan(error), np.nan, np.inf), where=size > 0)

    size = np.abs(actual) + np.abs(forecast)
    return {
        "mae": error,
        "rmse": error**2,
        "mape": 100 * relative(np.abs(actual)),
        "smape": 200 * relative(np.where(size == 0, 1, size)),
        # A series that never changed has no scale, and is left out.
        "mase": error / np.where(scale > 0, scale, np.nan),
        "bias": signed,
    }


def coverage(actual: Array, low: Array, high: Array) -> Array:
    return np.where(np.isnan(actual), np.nan, 100.0 * ((low <= actual) & (actual <= high)))


def summarise(errors: Errors, groups: Array) -> dict[str, Array]:
    """Each measure for each group of rows. It is NaN where any of its terms is undefined."""
    means = {name: _group_means(terms, groups, groups.max() + 1) for name, terms in errors.items()}
    if "rmse" in means:
        means["rmse"] **= 0.5
    return {name: np.where(np.isinf(mean), np.nan, mean) for name, mean in means.items()}


def mase_scales(panel: Panel, season: int, before: int) -> Array:
    """(targets, series): the mean absolute change over a season, up to the tick `before`."""
    lengths = np.minimum(panel.lengths, -((panel.first - before) // panel.step))
    counts = np.maximum(lengths - season, 0)
    rows = concatenated_ranges(panel.starts + season, counts)
    series = np.repeat(np.arange(len(counts)), counts)
    changes = np.abs(panel.targets[:, rows] - panel.targets[:, rows - season])
    return np.array([_group_means(each, series, len(counts)) for each in changes])


def _group_means(values: Array, groups: Array, n_groups: int) -> Array:
    """Passes over NaN."""
    if (is_missing := np.isnan(values)).any():
        values, groups = values[~is_missing], groups[~is_missing]
    counts = np.bincount(groups, minlength=n_groups)
    return np.bincount(groups, values, n_groups) / np.where(counts, counts, np.nan)
