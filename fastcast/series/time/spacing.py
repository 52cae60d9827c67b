"""How far apart rows lie, where they do not keep to one step."""

from typing import NamedTuple

import numpy as np

from fastcast.series.ids import Grouping
from fastcast.support.checks import Array

# The median of these gaps around a row passes over a missing row, and follows a change of step.
_GAPS = np.arange(-3, 2)
# A series is regular if most of its gaps are within a third of those around them.
_REGULAR_SHARE, _TOLERANCE = 2 / 3, 1 / 3


class Spacing(NamedTuple):
    """For each row, the usual gap around it, and whether its series has a rhythm at all."""

    gaps: Array
    is_regular: Array

    @classmethod
    def of(cls, wall: Array, grouping: Grouping, lone_gap: int) -> "Spacing":
        """A series with only one time is taken to be regular, with `lone_gap`."""
        order = np.lexsort((wall, grouping.series))
        times, series = wall[order], grouping.series[order]
        is_new = np.append(True, (np.diff(times) != 0) | (np.diff(series) != 0))
        times, series = times[is_new], series[is_new]
        sizes = np.bincount(series)
        first, last = (np.cumsum(sizes) - sizes)[series], np.cumsum(sizes)[series] - 1
        gaps, rows = np.diff(times, append=times[-1]), np.arange(len(times))
        gaps[rows == last] = lone_gap
        around = gaps[np.clip(rows + _GAPS[:, None], first, np.maximum(first, last - 1))]
        usual = np.sort(around, axis=0)[len(_GAPS) // 2]
        is_usual = (np.abs(gaps - usual) <= _TOLERANCE * usual) | (rows == last)
        is_regular = np.bincount(series, is_usual) >= _REGULAR_SHARE * sizes
        position = np.empty(len(wall), np.int64)
        position[order] = np.cumsum(is_new) - 1
        return cls(usual[position], is_regular[grouping.series])


def commonest(values: Array) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[np.argmax(counts)])
