"""Measuring the jumps from row to row, in one series or in each row of a matrix of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.quick import pick
from fastcast.series.cleaning.rules import Rules
from fastcast.series.cleaning.zeros import rare_zeros
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# A matrix of so many values stays in the cache.
_MATRIX_VALUES = 2**15
# A young series has too few jumps for the rules' rank. From so many on, it is measured by this
# rank, times this doubt, and times the share of the rules' rows that it lacks.
FEWEST_MOVES, _YOUNG_RANK, _YOUNG_DOUBT = 6, 3, 2
# In so many rows, a sound jump is seldom twice the measure.
_LONG_ROWS = 168


class Jumps(NamedTuple):
    """From the last value before each row. The measures keep a last axis of length 1.

    Attributes:
        size: The change, or how it differs from the change a season before, if that is less.
        measure: The size of the rules' rank; and `usual`, the mean of the smaller ones. Both are
            NaN for a series that changes too seldom to tell, as is the `median` size. A young one
            has only a measure.
        to_zero: The rows that are rare zeros. Their jumps are in neither of those.
    """

    change: Array
    size: Array
    measure: Array
    usual: Array
    median: Array
    to_zero: Array

    def scale(self, context: Context) -> Array:
        """The measure, or that of the fit if the series has been calmer since."""
        return np.fmax(self.measure, context.tail * self.usual)

    def is_spiky(self, context: Context) -> Array:
        return self.scale(context) > context.rules.spiky_ratio * self.usual


def measure_jumps(values: Array, rules: Rules, season: int) -> Jumps:
    rows, is_present = np.arange(values.shape[-1]), values == values
    earlier, gap = values[..., :-1], None
    if (is_present[..., 1:] > is_present[..., :-1]).any():
        last = np.maximum.accumulate(rows * is_present, axis=-1)[..., :-1]
        earlier, gap = pick(values, last), np.sqrt(rows[1:] - last)
    change = np.zeros(values.shape)
    np.subtract(values[..., 1:], earlier, out=change[..., 1:])
    change[change != change] = 0
    size = np.abs(change)
    if season > 1:
        surprise = np.abs(change[..., season:] - change[..., :-season])
        np.minimum(size[..., season:], surprise, out=size[..., season:])
    if gap is not None:
        size[..., 1:] /= gap
    to_zero, counts = rare_zeros(values, rules), change != 0
    if to_zero.any():
        counts &= ~to_zero
        counts[..., 1:] &= ~((earlier == 0) & to_zero.any(axis=-1, keepdims=True))
    count = counts.sum(axis=-1, keepdims=True)
    rank = np.maximum(rules.rank, (rules.rank_share * count).astype(np.int64))
    is_young = count < rules.fewest_rows
    rank[is_young] = _YOUNG_RANK
    ordered, at = size * counts, np.maximum(len(rows) - rank, 0)
    ordered.sort()
    known = np.where(is_young, np.nan, 1)
    smaller = ordered.sum(axis=-1, keepdims=True, where=rows <= at)
    measure, usual = known * pick(ordered, at), smaller / (known * (count - rank + 1))
    if is_young.any():
        # In a long series that changes so seldom, each change is an event.
        is_young &= (count >= FEWEST_MOVES) & (is_present.sum(-1, keepdims=True) <= 2 * count)
        young = pick(ordered, at) * _YOUNG_DOUBT * rules.fewest_rows / np.maximum(count, 1)
        measure = np.where(is_young, young, measure)
    median = known * pick(ordered, len(rows) - 1 - count // 2)
    if season > 1:
        _compare_with_next(size[..., :-season], surprise, is_present, season)
    return Jumps(change, size, measure, usual, median, to_zero)


def _compare_with_next(size: Array, surprise: Array, is_present: Array, season: int) -> None:
    """Where the last season has no change to compare with, as at the start, the next one serves."""
    is_blind = np.ones(size.shape, bool)
    count = max(0, size.shape[-1] - season - 1)
    is_blind[..., season + 1 :] = ~(is_present[..., 1 : count + 1] & is_present[..., :count])
    np.minimum(size, surprise, out=size, where=is_blind)


def are_large(values: Array, jumps: Jumps, context: Context) -> Array:
    """Which jumps are faults or changes of level."""
    rules = context.rules
    scale, is_spiky = jumps.scale(context), jumps.is_spiky(context)
    factor = np.where(is_spiky, rules.spiky_factor, rules.jump_factor)
    is_large = jumps.size > np.where(
        jumps.to_zero, rules.zero_factor * jumps.measure, factor * scale
    )
    if (is_doubtful := (jumps.size > rules.step_factor * scale) & ~is_spiky).any():
        is_large |= is_doubtful & _are_unconfirmed(values, is_large, rules)
    if not is_large.any():
        return is_large
    some = is_large.any(axis=-1)
    least = rules.least_spread * _spread(values[some])
    is_large[some] &= np.abs(jumps.change[some]) >= least
    return is_large


def _are_unconfirmed(values: Array, is_large: Array, rules: Rules) -> Array:
    """The newest rows of a long series. A forecast leans on them, so a smaller jump is doubted
    there; but not soon after a large one, which may have raised the noise."""
    left = (values == values)[..., ::-1].cumsum(axis=-1)[..., ::-1]
    is_calm = ~(is_large & (left < _LONG_ROWS)).any(axis=-1, keepdims=True)
    return (left < rules.confirming_rows) & (left[..., :1] >= _LONG_ROWS) & is_calm


def _spread(values: Array) -> Array:
    """The standard deviation of each row, with a twentieth at each end held back."""
    ordered, count = np.sort(values), (values == values).sum(axis=1, keepdims=True)
    low, high = (pick(ordered, at) for at in (count // 20, count - 1 - count // 20))
    held = np.fmax(np.minimum(values, high) - low, 0)
    mean = held.sum(axis=1, keepdims=True) / count
    return np.sqrt(np.maximum((held**2).sum(axis=1, keepdims=True) / count - mean**2, 0))


def matrices(values: Array, starts: Array, lengths: Array) -> Iterator[tuple[Array, Array]]:
    """The positions of some of these stretches, and a matrix with each as a row that ends in NaN.
    Those of like length go together, so that padding at most doubles the work."""
    sizes = np.frexp(lengths)[1]
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        columns = np.arange(lengths[alike].max())
        for part in slices(len(alike), 1 + _MATRIX_VALUES // len(columns)):
            own = alike[part]
            matrix = values.take(starts[own, None] + columns, mode="clip")
            matrix[columns >= lengths[own, None]] = np.nan
            yield own, matrix
