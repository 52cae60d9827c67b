"""The periods of the local clock that totals and peaks are taken over."""

import re
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from fastcast.series.output import FrameWriter
from fastcast.series.time.axis import DAY, HOUR, TimeAxis, nanoseconds
from fastcast.support.checks import Array, whole_number

# pandas names these periods by their last day.
_ENDING = {offsets.Week: 7, offsets.MonthEnd: 31, offsets.QuarterEnd: 92, offsets.YearEnd: 366}
_MOST_DAYS = _ENDING | {offsets.MonthBegin: 31, offsets.QuarterBegin: 92, offsets.YearBegin: 366}
_LONGEST = 3660 * DAY


class Periods(NamedTuple):
    """The periods of some forecasts, one forecast after another.

    Attributes:
        is_first: (forecasts, steps): whether a step is the first of its period.
        is_partial: Whether a period has rows outside the forecast.
        starts: When each period begins, as a tick of the `writer`.
    """

    is_first: Array
    is_partial: Array
    starts: Array
    writer: FrameWriter


def checked_period(per: Any, axis: TimeAxis) -> int | pd.DateOffset:
    """A number of rows, or a span of the calendar."""
    if per is None:
        return 1
    if isinstance(per, Real) or str(per).isdecimal():
        return whole_number(int(per) if isinstance(per, str) else per, "per")
    try:
        # A horizon may be "1M", which pandas knows only as the start or the end of a month.
        spelling = re.sub(r"^\d*[MQY]$", r"\g<0>S", per) if isinstance(per, str) else per
        offset = pd.tseries.frequencies.to_offset(spelling)
        span = _length(offset) or offset.n * DAY * _MOST_DAYS[type(offset)]
    except (ValueError, TypeError, OverflowError, KeyError):
        span = 0
    if not 0 < span <= _LONGEST:
        raise ValueError(
            "per must be a number of rows, or a period of up to ten years such as 'h', '1D', 'W' "
            f"or 'MS', not {per!r}."
        )
    if not axis.is_dated:
        raise ValueError(f"per={per!r} needs dates as times. Give a number of rows instead.")
    if span < axis.row_span:
        raise ValueError(f"per={per!r} is shorter than a row of {axis}. Use a longer period.")
    return offset


def find_periods(
    per: int | pd.DateOffset, first: Array, counts: Array, writer: FrameWriter
) -> Periods:
    """For forecasts of `counts` rows from their `first` ticks. A row belongs to the period that its
    stamp lies in."""
    axis, horizon = writer.schema.axis, int(counts.max())
    # The rows just outside a forecast tell whether its outer periods are whole.
    steps = np.arange(-1, horizon + 1)
    if isinstance(per, int):
        rows = min(per, horizon + 1)
        starts = first[:, None] + steps // rows * rows * axis.step
    else:
        starts, writer = _calendar_starts(per, first[:, None] + steps * axis.step, writer)
    own, after = starts[:, 1:-1], np.take_along_axis(starts, counts[:, None] + 1, 1)
    is_first = ((own != starts[:, :-2]) | (steps[1:-1] == 0)) & (steps[1:-1] < counts[:, None])
    is_partial = (own == starts[:, :1]) | (own == after)
    return Periods(is_first, is_partial[is_first], own[is_first], writer)


def _length(per: pd.DateOffset) -> int:
    """Nanoseconds on the clock, or 0 for weeks, months and years."""
    if isinstance(per, offsets.Day):
        return per.n * DAY
    return per.nanos if isinstance(per, offsets.Tick) else 0


def _calendar_starts(
    per: pd.DateOffset, ticks: Array, writer: FrameWriter
) -> tuple[Array, FrameWriter]:
    """The start of each tick's period, and what writes those as times."""
    axis, length = writer.schema.axis, _length(per)
    wall, unit = axis.local(ticks.ravel()).reshape(ticks.shape), "wall"
    if length:
        starts = wall - (wall - wall[:, 1:2] // DAY * DAY) % length
        if axis.unit == "instant" and HOUR % length == 0:
            # The two passes of a repeated hour are two periods.
            starts, unit = ticks - (wall - starts), "instant"
    else:
        edges = _edges(per, wall[:, 1].min(), wall.max())
        starts = edges[np.searchsorted(edges, wall, "right") - 1]
        starts[wall < edges[0]] = edges[0] - 1
    shift = axis.label_shift * (unit == "instant")
    axis = replace(
        axis, unit=unit, step=length or DAY, time_of_day=0, open_step=0, label_shift=shift
    )
    writer = replace(writer, schema=replace(writer.schema, axis=axis))
    # When the clocks go back, the rows stay in the period that they have reached.
    return np.maximum.accumulate(starts, axis=1), writer


def _edges(per: pd.DateOffset, earliest: int, latest: int) -> Array:
    """The midnights at which weeks, months or years begin."""
    if isinstance(per, offsets.Week) and per.weekday is None:
        per = offsets.Week(per.n, weekday=6)
    day = DAY * (type(per) in _ENDING)
    begin = per.rollback(pd.Timestamp(earliest // DAY * DAY - day))
    return nanoseconds(pd.date_range(begin, pd.Timestamp(latest), freq=per)) + day
