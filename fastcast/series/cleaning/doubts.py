"""Reasons to doubt a slight step. In real series, most of them do not last."""

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.support.checks import Array

# Rows repeat the past if it misses them by less than so many times what the step does.
_REPEAT_MISSES = 2
# An odd day misses its level by more than this share of the step, or begins where the series is
# below this share of its mean.
_ROUGH_SHARE, _QUIET_SHARE = 0.2, 0.5


def last_rows(values: Array, at: int, count: int, period: int, context: Context) -> Array:
    """The period before `at`, carried on for `count` rows. Where that fits better, it is moved by
    an hour, as by a change of the clocks that the times do not show."""
    hour, new = context.season // 24 * context.has_days, values[at : at + count]
    moved = values[at - period + (np.arange(count) + np.array([[0], [hour], [-hour]])) % period]
    return moved[_misses(new, moved).argmin()]


def repeats_the_past(new: Array, last: Array, shifted_last: Array, shifted_usual: Array) -> bool:
    """Whether the `new` rows are merely the `last` ones again. The usual values are weeks old, so
    a shape that has changed since then looks like a step beside them."""
    plain, shifted, usual = _misses(new, np.array([last, shifted_last, shifted_usual]))
    return bool(plain < min(shifted, _REPEAT_MISSES * usual))


def changes_shape(new: Array, usual: Array, shifted_usual: Array) -> bool:
    """Whether the `new` rows differ from the usual ones in more than their level."""
    return bool(np.nansum(np.abs(new - shifted_usual)) > _ROUGH_SHARE * abs(np.nansum(new - usual)))


def begins_in_a_lull(values: Array, at: int, context: Context) -> bool:
    """Every odd day begins at night, and few changes of level do."""
    season = np.abs(values[at - context.season : at])
    latest = season[-context.rules.confirming_rows :]
    return bool(context.has_days and latest.mean() < _QUIET_SHARE * season.mean())


def _misses(new: Array, candidates: Array) -> Array:
    """Of each candidate, over the rows that all of them have."""
    misses = np.abs(new - candidates)
    return misses[:, ~np.isnan(misses).any(axis=0)].sum(axis=1)
