"""Adapting what the series share to the errors of their total on fresh rows."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from fastcast.forecast.evaluation.coverage import JUDGED_BAND
from fastcast.forecast.paths.dependence import Dependence
from fastcast.forecast.paths.estimation import Moments, nearest_covariance, slow_and_fast
from fastcast.forecast.paths.loadings import LEAST_SHARE
from fastcast.forecast.paths.sums import sum_by
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# What the model has counts as so many fresh forecasts of a total.
FRESH_TOTALS = 10
# An error counts as at most so many deviations, so that no faulty meter decides.
_MOST_DEVIATIONS = 4


def adapted_dependence(
    dependence: Dependence, panel: Panel, origins: Array, errors: Array, width: Array
) -> Dependence:
    """The factors' covariance moves towards that of the products of different series' errors.

    Args:
        errors, width: (targets, origins, steps), of the forecasts and of their `JUDGED_BAND`.
    """
    is_seen = (width > 0) & np.isfinite(errors)
    deviation = np.where(is_seen, width, np.nan) / (2 * ndtri(JUDGED_BAND[1]))
    means = slow_and_fast((errors / deviation).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))[0]
    sizes = np.nansum(deviation, axis=2) / np.maximum(is_seen.sum(axis=2), 1)
    size = (sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0)[:, None]
    ticks, origin = np.unique(panel.ticks_of(origins), return_inverse=True)

    def over_pairs(values: Array, subscripts: str, weight: Array) -> Array:
        sums = sum_by(origin, values, len(ticks))
        both = np.einsum(subscripts, sums * weight[:, None], sums)
        return both - np.einsum(subscripts, values * weight[origin, None], values)

    loadings = size * dependence.loadings[dependence.rows_of(panel.ids[panel.series_of(origins)])]
    common = np.square(sum_by(origin, loadings, len(ticks))).sum(axis=1)
    common = (common - np.bincount(origin, np.square(loadings).sum(axis=1))).clip(0)
    whole = np.maximum(common + np.bincount(origin, size[:, 0] ** 2), 1e-300)
    # A total tells of the factors by the square of their share in its variance.
    weight, seen = common / whole / whole, sum_by(origin, 1.0 * ~np.isnan(means), len(ticks)) > 1
    evidence = (seen.T * weight * common) @ seen
    if not evidence.any():
        return dependence
    root = dependence.shared.slow.reshape(len(evidence), -1).astype(np.float64)
    old, fresh = root @ root.T, over_pairs(size * np.nan_to_num(means), "wi,wj", weight)
    slow = nearest_covariance((FRESH_TOTALS * old + fresh) / (FRESH_TOTALS + evidence))
    shared = Moments(slow + LEAST_SHARE * old, np.square(dependence.shared.fast, dtype=np.float64))
    shares = np.square(dependence.loadings).sum(axis=1, keepdims=True)
    gain = np.minimum(shared.variance, (1 - LEAST_SHARE) / shares)
    return replace(
        dependence,
        shared=shared.standardised(dependence.shared.mixing),
        loadings=(dependence.loadings * np.sqrt(gain)).astype(np.float32),
    )
