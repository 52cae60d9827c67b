"""Following a lasting change of level, by restating the rows before it at the new level.

A model that averages weeks of history would otherwise take weeks to get there.
"""

from itertools import pairwise

import numpy as np

from fastcast.series.cleaning.faults import Context, cycle_of
from fastcast.support.checks import Array

# The rows after a change are compared with the same slots of so many seasons before it.
_SEASONS = 3


def restate(values: Array, steps: list[int], context: Context) -> list[int]:
    """Changes `values` in place, and returns the steps at which it did."""
    rules, season, cycle, taken = (
        context.rules,
        context.periods[0],
        cycle_of(context.periods, len(values)),
        [],
    )
    for at, end in pairwise([*steps, len(values)]):
        ahead = np.arange(min(end - at, max(2 * season, 12)))
        period = cycle if at >= cycle else season
        before, after = _pairs(values, at, ahead, period)
        if len(after) < rules.confirming_rows:
            continue
        shift, least = np.median(after - before), np.nanmin(values[:at])
        fits = [(1.0, shift)] * bool(least < 0 or least + shift >= 0)
        if least >= 0 and before.sum() > 0 and after.min() >= 0 and after.sum() > 0:
            fits.insert(0, (after.sum() / before.sum(), 0.0))
        # One row in ten may be an outlier.
        misses = [
            np.sort(np.abs(after - gain * before - offset))[-1 - len(after) // 10]
            for gain, offset in fits
        ]
        if misses and min(misses) < rules.steadiness * abs(shift):
            gain, offset = fits[int(np.argmin(misses))]
            # A flood holds its level for a while, but its last rows are back at the old one.
            before, last = _pairs(values, at, end - at - 1 - ahead, period)
            if np.abs(last - gain * before - offset).sum() <= np.abs(last - before).sum():
                values[:at] = gain * values[:at] + offset
                taken.append(at)
    return taken


def _pairs(values: Array, at: int, ahead: Array, season: int) -> tuple[Array, Array]:
    """The usual values of some slots before a step, and the values so many rows after it."""
    rows = at + ahead % season - season * np.arange(1, _SEASONS + 1)[:, None]
    earlier, after = values[np.maximum(rows, 0)], values[at + ahead]
    is_seen = (rows >= 0) & ~np.isnan(earlier + after)
    count = is_seen.sum(axis=0)
    return earlier.sum(axis=0, where=is_seen)[count > 0] / count[count > 0], after[count > 0]
