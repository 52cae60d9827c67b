"""Moments: times that need not lie on the grid, such as when a forecast is made.

A moment is nanoseconds in UTC; on the wall clock, if the axis has no zone; or, if its times are
whole numbers, such a number.
"""

from dataclasses import replace
from datetime import date
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fastcast.series.time.axis import DAY, TimeAxis, nanoseconds
from fastcast.series.time.duration import Duration
from fastcast.series.time.readings import Readings
from fastcast.support.checks import Array
from fastcast.tables.dates import parse_date


def to_wall(axis: TimeAxis, moments: Array) -> Array:
    return _of_moments(axis).local(moments)


def from_wall(axis: TimeAxis, wall: Array, is_second: Array | bool = False) -> Array:
    """A time that the clocks repeat is its first pass, unless `is_second`."""
    if not axis.zone:
        return wall
    codes, distinct = pd.factorize(wall)
    return Readings.of(distinct, axis.zone).beginning[is_second * 1, codes]


def moments_of_ticks(axis: TimeAxis, ticks: Array) -> Array:
    is_moment = axis.unit == "instant" or not axis.is_dated
    return ticks if is_moment else from_wall(axis, axis.local(ticks))


def moments_of_times(axis: TimeAxis, times: pd.Index, is_second: Array | bool = False) -> Array:
    """Times without a zone are on the local clock."""
    axis.require_like(times)
    if not axis.is_dated:
        return times.to_numpy(np.int64)
    return nanoseconds(times) if times.tz else from_wall(axis, nanoseconds(times), is_second)


def moment_of(axis: TimeAxis, time: Any, name: str) -> int:
    """From the user's argument of this name."""
    if not axis.is_dated:
        if isinstance(time, Integral) and not isinstance(time, bool) and abs(int(time)) < 2**62:
            return int(time)
        raise ValueError(f"The model's times are whole numbers, so {name} cannot be {time!r}.")
    try:
        stamp = parse_date(time) if isinstance(time, str) else time
    except ValueError:  # Its advice is for the column of a file.
        stamp = None
    if not isinstance(stamp, date | np.datetime64) or pd.isna(stamp):
        raise ValueError(f"{name} must be a time such as '2025-03-29 10:00', not {time!r}.")
    return int(moments_of_times(axis, pd.DatetimeIndex([stamp]))[0])


def stamps_of_moments(axis: TimeAxis, moments: Array) -> pd.Index:
    """As the user wrote times."""
    return _of_moments(axis).stamps(moments)


def ticks_from(axis: TimeAxis, moments: Array, anchors: Array | int) -> Array:
    """The first tick that is stamped at each moment or later, on the grid through its anchor."""
    step = axis.step
    if axis.unit == "instant" or not axis.is_dated:
        return moments + (anchors - moments) % step
    ticks = axis.nearest_ticks(pd.DatetimeIndex(to_wall(axis, moments).view("M8[ns]")))[0]
    ticks = ticks + (anchors - ticks) % step
    ticks += step * (moments_of_ticks(axis, ticks) < moments)
    return ticks - step * (moments_of_ticks(axis, ticks - step) >= moments)


def shifted(axis: TimeAxis, moments: Array, length: Duration, sign: int = 1) -> Array:
    """So much later, or earlier. The length's rows do not count."""
    if length.months or length.days:
        wall = shifted_wall(to_wall(axis, moments), replace(length, nanoseconds=0), sign)
        moments = from_wall(axis, wall)
    return moments + sign * length.nanoseconds


def shifted_wall(wall: Array, length: Duration, count: Array | int) -> Array:
    """By `count` times the length, all of it on the wall clock."""
    if length.months:
        days = (wall // DAY).view("M8[D]")
        month = days.astype("M8[M]")
        later = month + np.asarray(count * length.months).astype("m8[M]")
        first, following = (each.astype("M8[D]") for each in (later, later + np.timedelta64(1)))
        days = np.minimum(first + (days - month), following - np.timedelta64(1))
        wall = days.view(np.int64) * DAY + wall % DAY
    return wall + count * (length.days * DAY + length.nanoseconds)


def _of_moments(axis: TimeAxis) -> TimeAxis:
    """The axis whose ticks are moments."""
    if not axis.is_dated:
        return axis
    return TimeAxis("instant" if axis.zone else "wall", 1, axis.zone, axis.shown_zone)
