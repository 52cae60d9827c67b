"""Following a lasting change of level, by restating the rows before it at the new level.

A model that averages weeks of history would otherwise take weeks to get there.
"""

import numpy as np

from fastcast.series.cleaning.rules import Rules
from fastcast.support.checks import Array

# The rows after a change are compared with the same slots of so many seasons before it.
_SEASONS = 3


def restate(values: Array, steps: list[int], season: int, rules: Rules) -> bool:
    """Changes `values` in place, and says whether it did."""
    changed = False
    for at, end in zip(steps, [*steps[1:], len(values)], strict=True):
        ahead = np.arange(min(end - at, max(2 * season, 12)))
        rows = at + ahead % season - season * np.arange(1, _SEASONS + 1)[:, None]
        earlier = np.ma.masked_invalid(np.where(rows >= 0, values[np.maximum(rows, 0)], np.nan))
        before, after = earlier.mean(axis=0).filled(np.nan), values[at + ahead]
        before, after = (each[~np.isnan(before + after)] for each in (before, after))
        if len(after) < rules.confirming_rows:
            continue
        shift, least = np.median(after - before), np.nanmin(values[:at])
        fits = [(1.0, shift)] * bool(least < 0 or least + shift >= 0)
        if least >= 0 and before.sum() > 0 and after.min() >= 0 and after.sum() > 0:
            fits.insert(0, (after.sum() / before.sum(), 0.0))
        misses = [np.quantile(np.abs(after - gain * before - offset), 0.9) for gain, offset in fits]
        if misses and min(misses) < rules.steadiness * abs(shift):
            gain, offset = fits[int(np.argmin(misses))]
            values[:at], changed = gain * values[:at] + offset, True
    return changed
