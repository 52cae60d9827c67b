"""Stretching the bands until they cover as many values as they claim."""

import numpy as np

from fastcast.support.checks import Array

JUDGED_BAND = (0.1, 0.9)
_CLAIMED = JUDGED_BAND[1] - JUDGED_BAND[0]
# With so many horizons, held back or fresh, half of the miss in coverage is made good.
_HELD_BACK_HORIZONS, _FRESH_HORIZONS = 30, 7
# Near the claimed coverage, the log of a band's width grows so much faster than its coverage.
_WIDTH_PER_COVERAGE = 2.2
# Series err together, so they count as the root of their number, and as no more than so many.
_MOST_INDEPENDENT_SERIES = 3
_LEAST_STRETCH, _MOST_STRETCH = 0.5, 2.0


def needed_stretches(actual: Array, band: Array, floor: Array) -> Array:
    """The factor at which the band would just reach each value. Empty if most values or bands lie
    on the floor, as counts do, since any band that reaches the floor covers those."""
    low, high = band
    is_open = (high > low) & ~np.isnan(actual)
    is_free = is_open & (actual > floor) & (low > floor)
    is_free &= 2 * is_free.sum() > is_open.sum()
    return np.abs(2 * actual - low - high)[is_free] / (high - low)[is_free]


def fitted_stretch(needed: Array, horizons: float) -> float:
    if not len(needed):
        return 1.0
    factor = np.quantile(needed, _CLAIMED).clip(_LEAST_STRETCH, _MOST_STRETCH)
    return float(factor ** (horizons / (horizons + _HELD_BACK_HORIZONS)))


def adapted_stretch(stretch: float, needed: Array, horizons: float, series: int) -> float:
    """A step of adaptive conformal inference, after so many `horizons` of each series."""
    if not len(needed):
        return stretch
    evidence = horizons * min(np.sqrt(series), _MOST_INDEPENDENT_SERIES)
    miss = (_CLAIMED - np.mean(needed <= 1)) * evidence / (evidence + _FRESH_HORIZONS)
    stretched = stretch * np.exp(_WIDTH_PER_COVERAGE * miss)
    # A regime can differ from the held-back rows by more than those did from the training rows.
    return float(np.clip(stretched, _LEAST_STRETCH**2, _MOST_STRETCH**2))
