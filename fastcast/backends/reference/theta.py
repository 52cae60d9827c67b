"""The Theta method, in plain NumPy. Arrays are (rows, windows), oldest row first."""

from collections.abc import Callable

import numpy as np

from fastcast.backends.reference.windows import read
from fastcast.plans.theta import ThetaPlan
from fastcast.plans.windows import OWN_TARGET, PanelWindows
from fastcast.support.checks import Array


def theta(
    plan: ThetaPlan, windows: PanelWindows, forecast: Callable[..., Array]
) -> tuple[Array, Array]:
    """(windows, horizon) means and standard deviations, by a back end's `forecast_rows`."""
    longest = min(plan.span, int((windows.origins - windows.starts).max(initial=1)))
    rows = -(-max(longest, 1) // plan.season) * plan.season
    y = read(windows, OWN_TARGET, windows.origins[:, None] + np.arange(-rows, 0)).T
    y[: max(0, rows - plan.span)] = np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        result = forecast(plan, y, windows.horizon, multiplicative=False)
        positive = ~(y <= 0).any(axis=0) & (plan.season > 1)
        if positive.any():
            other = forecast(plan, y[:, positive], windows.horizon, multiplicative=True)
            result[..., positive] += plan.multiplicative_share * (other - result[..., positive])
    return result[0].T, result[1].T


def forecast_rows(plan: ThetaPlan, y: Array, horizon: int, multiplicative: bool) -> Array:
    """(2, horizon, windows): the means, and the deviations."""
    index, steps = _seasonal_indices(plan, y, multiplicative), np.arange(horizon)[:, None]
    past, ahead = (index[np.arange(rows) % plan.season] for rows in (len(y), horizon))
    x = y / (1 + past) if multiplicative else y - past
    time = np.where(np.isnan(x), np.nan, np.arange(len(x))[:, None])
    count = (time == time).sum(axis=0)
    time -= np.nansum(time, axis=0) / count
    slope = np.nansum(time * x, axis=0) / np.nansum(time * time, axis=0)
    slope *= count >= plan.fewest_sloped
    drift, alphas = plan.drift_share * np.nan_to_num(slope), np.array(plan.alphas)[:, None]
    level, total, recent = np.zeros((3, len(alphas), x.shape[1]))
    seen, recent_count = np.zeros((2, x.shape[1]))
    for row in x:
        present = ~np.isnan(row)
        error, scored = np.where(present, row - level - drift, 0), present & (seen > 0)
        level += np.maximum(alphas, 1 / (seen + 1)) * error + present * drift
        fade, square = np.where(scored, plan.variance_fade, 1), scored * error**2
        total, recent, recent_count = (
            total + square,
            recent * fade + square,
            recent_count * fade + scored,
        )
        seen += present
    best, each = np.zeros(x.shape[1], np.int64), np.arange(x.shape[1])
    for candidate, errors in enumerate(total):
        best[errors < total[best, each] * (1 - 1e-9)] = candidate
    mean = np.where(seen > 0, level[best, each], np.nan) + drift * (steps + 1)
    variance = recent[best, each] / np.maximum(recent_count, 1) * (1 + steps * alphas[best, 0] ** 2)
    if multiplicative:
        return np.array([mean, np.sqrt(variance)]) * (1 + ahead)
    return np.array([mean + ahead, np.sqrt(variance)])


def _seasonal_indices(plan: ThetaPlan, y: Array, multiplicative: bool) -> Array:
    m, half, t = plan.season, plan.season // 2, np.arange(len(y)) + plan.season

    def two_runs(values: Array) -> Array:
        sums = np.cumsum(np.pad(values, [(m + 1, m), (0, 0)]), axis=0)
        return sums[t + half + 1] - sums[t + half + 1 - m] + sums[t - half + m] - sums[t - half]

    count = two_runs(~np.isnan(y))
    trend = np.where(count >= 2 * plan.fewest_averaged, two_runs(np.nan_to_num(y)) / count, np.nan)
    departure = (y / trend - 1 if multiplicative else y - trend).reshape(-1, m, y.shape[1])
    usable = ~np.isnan(departure)
    w = usable * plan.season_fade ** np.arange(len(departure))[::-1, None, None]
    inverse, departure = (
        np.where(usable.any(axis=0), 1 / w.sum(axis=0), 0),
        np.nan_to_num(departure),
    )
    index, concentration = (w * departure).sum(axis=0) * inverse, (w * w).sum(axis=0) * inverse
    residual = (w * (departure - index) ** 2).sum(axis=(0, 1))
    freedom = (w.sum(axis=0) - concentration).sum(axis=0)
    index -= index.mean(axis=0)
    noise = residual / freedom * (concentration * inverse).sum(axis=0)
    kept = 1 - plan.shrinkage * noise / np.square(index).sum(axis=0)
    index = np.where((freedom > 0.5) & (kept > 0), index * kept, 0)
    return np.maximum(index, plan.least_factor - 1) if multiplicative else index
