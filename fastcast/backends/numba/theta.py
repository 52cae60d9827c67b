"""The Theta method on gathered rows, one window at a time."""

import numpy as np

from fastcast.backends.numba.activations import compiled
from fastcast.backends.numba.structs import own
from fastcast.plans.theta import ThetaPlan
from fastcast.support.checks import Array


def forecast_rows(plan: ThetaPlan, y: Array, horizon: int, multiplicative: bool) -> Array:
    windows, out = own(y.T), np.empty((y.shape[1], 2, horizon))
    index = np.zeros((len(windows), plan.season))
    seasonal = own([plan.fewest_averaged, plan.season_fade, plan.shrinkage, plan.least_factor])
    _seasonal_indices(windows, multiplicative, seasonal, index)
    smoothing = own([plan.fewest_sloped, plan.drift_share, plan.variance_fade])
    _smooth(windows, index, multiplicative, own(plan.alphas), smoothing, out)
    return out.transpose(1, 2, 0)


@compiled
def _seasonal_indices(windows: Array, multiplicative: bool, settings: Array, out: Array) -> None:
    fewest_averaged, fade, shrinkage, least_factor = settings
    rows, m = windows.shape[1], out.shape[1]
    # Running sums of the values and of their count, with a season of room on either side.
    running, departure = np.zeros((2, rows + 2 * m + 1)), np.empty(rows)
    for window in range(len(windows)):
        y, index = windows[window], out[window]
        for t in range(rows + m):
            is_present = t < rows and y[t] == y[t]
            running[0, m + t + 1] = running[0, m + t] + (y[t] if is_present else 0.0)
            running[1, m + t + 1] = running[1, m + t] + is_present
        for t in range(rows):
            early, late = t + m - m // 2, t + m + m // 2 + 1
            total = (
                running[0, late] - running[0, late - m] + running[0, early + m] - running[0, early]
            )
            count = (
                running[1, late] - running[1, late - m] + running[1, early + m] - running[1, early]
            )
            trend = total / count if count >= 2 * fewest_averaged else np.nan
            departure[t] = y[t] / trend - 1 if multiplicative else y[t] - trend
        residual = freedom = uncertainty = mean = size = 0.0
        for slot in range(m):
            weight, weights, squares = 1.0, 0.0, 0.0
            for t in range(rows - m + slot, -1, -m):
                if departure[t] == departure[t]:
                    index[slot] += weight * departure[t]
                    weights, squares = weights + weight, squares + weight * weight
                weight *= fade
            if not weights:
                continue
            index[slot], weight = index[slot] / weights, 1.0
            for t in range(rows - m + slot, -1, -m):
                if departure[t] == departure[t]:
                    residual += weight * (departure[t] - index[slot]) ** 2
                weight *= fade
            freedom += weights - squares / weights
            uncertainty, mean = uncertainty + squares / weights**2, mean + index[slot] / m
        for slot in range(m):
            size += (index[slot] - mean) ** 2
        kept = 1 - shrinkage * residual / freedom * uncertainty / size
        for slot in range(m):
            shrunk = (index[slot] - mean) * kept if freedom > 0.5 and kept > 0 else 0.0
            index[slot] = max(shrunk, least_factor - 1) if multiplicative else shrunk


@compiled
def _smooth(
    windows: Array, indices: Array, multiplicative: bool, alphas: Array, settings: Array, out: Array
) -> None:
    """Adjusts the windows in place, and writes the means and deviations to `out`."""
    fewest_sloped, drift_share, fade = settings
    for window in range(len(windows)):
        x, index, count, centre = windows[window], indices[window], 0, 0.0
        for first in range(0, len(x), len(index)):
            for slot in range(len(index)):
                t = first + slot
                x[t] = x[t] / (1 + index[slot]) if multiplicative else x[t] - index[slot]
                if x[t] == x[t]:
                    count, centre = count + 1, centre + t
        centre, along, square = centre / count, 0.0, 0.0
        for t in range(len(x)):
            if x[t] == x[t]:
                along, square = along + (t - centre) * x[t], square + (t - centre) ** 2
        drift = drift_share * along / square if count >= fewest_sloped and square else 0.0
        sums, seen, recent_count = np.zeros((3, len(alphas))), 0, 0.0
        level, total, recent = sums[0], sums[1], sums[2]
        for value in x:
            if value == value:
                seen += 1
                least, is_scored = 1 / seen, seen > 1
                for k in range(len(alphas)):
                    error = value - level[k] - drift
                    level[k] += max(alphas[k], least) * error + drift
                    total[k] += error * error if is_scored else 0.0
                    recent[k] = recent[k] * fade + (error * error if is_scored else 0.0)
                recent_count = recent_count * fade + is_scored
        best = 0
        for k in range(len(alphas)):
            best = k if total[k] < total[best] * (1 - 1e-9) else best
        for step in range(out.shape[2]):
            mean, ahead = (
                level[best] + drift * (step + 1) if seen else np.nan,
                index[step % len(index)],
            )
            deviation = np.sqrt(
                recent[best] / max(recent_count, 1) * (1 + step * alphas[best] ** 2)
            )
            out[window, 0, step] = mean * (1 + ahead) if multiplicative else mean + ahead
            out[window, 1, step] = deviation * (1 + ahead) if multiplicative else deviation
