"""When the forecasts of a backtest are made, and before which of them the model learns."""

from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.schedule import Issues, Schedule, require_countable
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.time.axis import DAY, HOUR, MONTH_ENDS, TimeAxis
from fastcast.series.time.duration import Duration
from fastcast.series.time.moments import (
    from_wall,
    moments_of_ticks,
    shifted_wall,
    ticks_from,
    to_wall,
)
from fastcast.support.checks import Array, python_value
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.memory import require_memory


class Refit(NamedTuple):
    """
    Attributes:
        every: From one fit or update to the next; its rows count forecasts. None fits once.
    """

    every: Duration | None
    by_update: bool = False

    @classmethod
    def of(cls, refit: Any) -> "Refit":
        """From the argument of this name, which is checked."""
        refit = python_value(refit)
        if isinstance(refit, bool) or refit == "update":
            return cls(Duration(1) if refit else None, refit == "update")
        try:
            return cls(Duration.of(refit, "refit"))
        except (TypeError, ValueError):
            raise ValueError(
                "refit must be one of False, True, 'update', a number of forecasts or a duration "
                f"such as '7D', not {refit!r}."
            ) from None

    def heads(self, axis: TimeAxis, moments: Array) -> Array:
        """The forecasts before which the model learns."""
        if self.every is None or self.every.rows:
            return np.arange(len(moments))[:: self.every.rows if self.every else len(moments)]
        require_countable(self.every, "refit", axis)
        heads = np.unique(np.searchsorted(moments, _every(axis, self.every, *moments[[0, -1]])))
        return heads[heads < len(moments)]


def timetable(schema: Schema, schedule: Schedule, stride: Any, start: int, last: int) -> Issues:
    """The forecasts that cover only rows from the tick `start` to the tick `last`."""
    axis, step = schema.axis, schema.axis.step
    usual = Duration(days=1) if schedule.is_daily else schedule.horizon
    every = usual if stride is None else Duration.of(stride, "stride")
    require_countable(every, "stride", axis)
    if every.rows * step >= 2**63:
        name = "horizon" if stride is None else "stride"
        raise ValueError(
            f"{name}={every.rows} in steps of {axis} is longer than any table. "
            f"Use a smaller {name} or freq."
        )
    if schedule.horizon.rows > (last - start) // step + 1:
        raise _no_room(schema, schedule, start)
    if schedule.is_daily:
        issues = _daily(schema, schedule, every, start, last)
    else:
        if every.rows:
            ticks = np.arange(start, last + 1, min(every.rows * step, last + 1 - start))
        else:
            ends = moments_of_ticks(axis, np.array([start, last]))
            ticks = np.unique(ticks_from(axis, _every(axis, every, *ends), start))
        issues = schedule.issues(schema, moments_of_ticks(axis, ticks), start)
    if not (is_whole := issues.end <= last + step).any():
        raise _no_room(schema, schedule, start)
    return issues.take(is_whole)


def issues_by_series(
    schema: Schema, schedule: Schedule, panel: Panel, issues: Issues, size: int
) -> tuple[Array, Array, Issues]:
    """The forecasts that each series has a row before and a whole horizon for, in order of series:
    their series, their positions in `issues`, and themselves. Each series ends in an empty row.

    Args:
        size: The bytes that each forecast will take.
    """
    low = np.searchsorted(issues.unseen, panel.first, "right")
    end = panel.first + (panel.lengths - 1) * panel.step
    counts = np.maximum(np.searchsorted(issues.end, end, "right") - low, 0)
    fix = "Use a longer stride or a later start."
    require_memory(size * int(counts.sum()), f"A backtest of {counts.sum():,} forecasts", fix)
    series, which = np.repeat(np.arange(len(low)), counts), concatenated_ranges(low, counts)
    if not ((panel.first - issues.first[0]) % panel.step).any():
        return series, which, issues.take(which)
    own = schedule.issues(schema, issues.moments[which], panel.first[series])
    is_whole = (own.unseen > panel.first[series]) & (own.end <= end[series])
    return series[is_whole], which[is_whole], own.take(is_whole)


def _daily(schema: Schema, schedule: Schedule, every: Duration, start: int, last: int) -> Issues:
    axis, apart = schema.axis, schedule.rows_apart(schema.axis)
    if every.rows % apart or every.nanoseconds % DAY:
        raise ValueError(
            f"With an issue_time, stride must be whole days, such as '7D', not {every.spelled()!r}."
        )
    issues = schedule.daily_issues(schema, start, last)
    issues = issues.take(issues.first >= start)
    return issues.take(Refit(Duration(every.rows // apart) or every).heads(axis, issues.moments))


def _every(axis: TimeAxis, length: Duration, first: int, last: int) -> Array:
    """Moments that far apart on the local clock, so that they do not slip when it changes. Steps of
    up to an hour cannot slip, and go through both passes of a repeated hour."""
    if length.roughly <= HOUR:
        return np.arange(first, last + 1, max(length.nanoseconds, axis.row_span))
    wall = to_wall(axis, np.array([first]))
    shortest = length.roughly - 3 * DAY * length.months
    counts = np.arange((last - first + HOUR) // shortest + 1)
    if axis.unit == "month" and axis.day_of_month in MONTH_ENDS and length.months:
        wall = wall - 3 * DAY  # The 28th is in every month, and leads to its end.
    return np.append(first, from_wall(axis, shifted_wall(wall, length, counts))[1:])


def _no_room(schema: Schema, schedule: Schedule, start: int) -> ValueError:
    horizon = f"{schedule.horizon.spelled()}{' rows' * bool(schedule.horizon.rows)}"
    return ValueError(
        f"No whole horizon of {horizon} fits between {schema.axis.stamp(start)} and the "
        "end of the table. Pass an earlier start= (--start), as a time or a fraction of the table; "
        "the default is 0.8. Or shorten the horizon."
    )
