"""The instants that a local stamp can stand for, where the clocks change.

The instant of a change has two names. In Berlin, 02:00 and 03:00 are one instant in spring, and
03:00 summer time is 02:00 winter time. Stamps that begin their step mostly use the name after the
change, and those that end it the name before, but publishers mix the two. So both are accepted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastcast.support.checks import Array

_NONE = np.iinfo(np.int64).min
# A moment this long before a stamp still has the offset that the clocks had up to it.
_MOMENT = 1000
# No clock has jumped by so much.
_BEFORE_ANY_JUMP = 2 * 86_400 * 10**9


class Readings(NamedTuple):
    """Nanoseconds in UTC of the first and the second pass of each stamp, which mostly are equal.

    A stamp that the clocks skip is read as if they had not gone forward yet.

    Attributes:
        beginning, ending: (2, stamps): by the clock just after the stamp, and just before it.
        is_skipped: (2, stamps): whether the stamp does not exist by each of these clocks.
    """

    beginning: Array
    ending: Array
    is_skipped: Array

    @classmethod
    def of(cls, wall: Array, zone: str | None) -> "Readings":
        """`wall` is in nanoseconds on the clock of the zone."""
        passes = np.array([_passes(wall - shift, zone) + shift for shift in (0, _MOMENT)])
        is_skipped = passes[:, 0] <= _NONE + _MOMENT
        if (some := is_skipped.any(axis=0)).any():
            passes[..., some] = _passes(wall[some] - _BEFORE_ANY_JUMP, zone)[1] + _BEFORE_ANY_JUMP
            # The name after the jump is the one stamp here that has the new offset.
            is_after = is_skipped[1] & ~is_skipped[0]
            passes[..., is_after] = _passes(wall[is_after], zone)[0]
        return cls(passes[0], passes[1], is_skipped)

    @property
    def widest(self) -> Array:
        """(2, stamps): the earliest and the latest instant, by either clock."""
        both = np.concatenate([self.beginning, self.ending])
        return np.array([both.min(axis=0), both.max(axis=0)])


def _passes(wall: Array, zone: str | None) -> Array:
    clock = pd.DatetimeIndex(wall.view("M8[ns]"))
    passes = np.tile(clock.tz_localize(zone, ambiguous="NaT", nonexistent="NaT").asi8, (2, 1))
    if len(rows := np.flatnonzero(passes[0] == _NONE)):
        both = [
            clock[rows].tz_localize(zone, np.full(len(rows), is_summer), "NaT").asi8
            for is_summer in (True, False)
        ]
        passes[:, rows] = np.sort(both, axis=0)
    return passes
