"""Which zeros are so rare that they may be faults. In a series with negative values, none are."""

from typing import Any

import numpy as np

from fastcast.series.cleaning.rules import Rules
from fastcast.support.checks import Array


def are_rare(zeros: Any, rows: Any, rules: Rules) -> Any:
    """Whether so many zeros are rare in a series of so many rows."""
    return zeros <= np.maximum(rules.confirming_rows, rules.rare_zeros * rows)


def rare_zeros(values: Array, rules: Rules) -> Array:
    """Those that are rare in their whole series. Each series lies along the last axis."""
    is_zero = values == 0
    if not np.count_nonzero(is_zero):
        return is_zero
    is_rare = are_rare(is_zero.sum(axis=-1), (values == values).sum(axis=-1), rules)
    return is_zero & (is_rare & ~(values < 0).any(axis=-1))[..., None]


def zeros_out_of_season(values: Array, rules: Rules, season: int) -> Array:
    """Where zeros are usual at some points of the season, as at night, the rows of those that lie
    at its busy points."""
    is_zero, none = values == 0, np.empty(0, np.int64)
    if season == 1 or len(values) < rules.fewest_rows * season:
        return none
    if are_rare(np.count_nonzero(is_zero), len(values), rules) or (values < 0).any():
        return none
    is_active = values > 0
    repeats = np.count_nonzero(is_active[1:] & (values[1:] == values[:-1]))
    if repeats > rules.most_repeats * np.count_nonzero(is_active):
        return none
    slot = np.arange(len(values)) % season
    zeros, active, total = (
        np.bincount(slot, each) for each in (is_zero, is_active, np.fmax(values, 0))
    )
    is_busy = (zeros <= rules.rare_zeros * active) & (total > rules.fade * total.max())
    return np.flatnonzero(is_zero & is_busy[slot])
