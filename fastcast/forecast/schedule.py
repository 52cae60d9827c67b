"""When forecasts are made, which rows each one sees, and which rows it covers."""

from dataclasses import replace
from datetime import time
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import expect, record
from fastcast.series.schema import Schema
from fastcast.series.time.axis import DAY, HOUR, TimeAxis
from fastcast.series.time.calendar import Calendar
from fastcast.series.time.duration import Duration
from fastcast.series.time.moments import (
    from_wall,
    moments_of_ticks,
    shifted,
    shifted_wall,
    stamps_of_moments,
    ticks_from,
    to_wall,
)
from fastcast.series.time.spacing import commonest
from fastcast.support.checks import Array
from fastcast.tables.dates import parse_clocks

# The forecasts of so many days meet both changes of the clocks, and every length of month.
_SAMPLED_DAYS = 370
# No axis that can have an issue time is closed for longer.
_LONGEST_PAUSE = 8 * DAY


class Steps(NamedTuple):
    """Of the model's horizon, each forecast leaves out the first `skip` steps and gives `count`."""

    skip: Array
    count: Array  # type: ignore[assignment]

    @classmethod
    def whole(cls, n_origins: int, horizon: int) -> "Steps":
        return cls(np.zeros(n_origins, np.int64), np.full(n_origins, horizon))

    @property
    def are_alike(self) -> bool:
        return not (np.ptp(self.skip) or np.ptp(self.count))

    def mask(self, horizon: int) -> Array:
        """(origins, horizon): which steps are given."""
        steps = np.arange(horizon) - self.skip[:, None]
        return (steps >= 0) & (steps < self.count[:, None])

    def of(self, values: Array) -> Array:
        """From (..., origins, horizon) to (..., rows of the result)."""
        if not self.are_alike:
            return values[..., self.mask(values.shape[-1])]
        given = values[..., self.skip[0] : self.skip[0] + self.count[0]]
        return given.reshape(*values.shape[:-2], -1)

    def of_forecast(self, forecast: Forecast) -> Forecast:
        mean, quantiles = forecast
        return Forecast(self.of(mean), None if quantiles is None else self.of(quantiles))


class Issues(NamedTuple):
    """Forecasts made at `moments`. In ticks, each sees the targets before `unseen`, and covers the
    rows from `first` up to `end`."""

    moments: Array
    unseen: Array
    first: Array
    end: Array

    def take(self, chosen: Any) -> "Issues":
        return Issues(*(each[chosen] for each in self))

    def origins(self, horizon: int, step: int) -> Array:
        """In ticks. A forecast that is made too early to reach its end starts after a gap."""
        return np.maximum(self.unseen, self.end - horizon * step)

    def steps(self, horizon: int, step: int) -> Steps:
        origins = self.origins(horizon, step)
        return Steps((self.first - origins) // step, (self.end - self.first) // step)


@record("schedule")
class Schedule:
    """
    Attributes:
        issue_time: Nanoseconds after local midnight. None makes a forecast at any row.
    """

    horizon: Duration
    delay: Duration
    issue_time: int | None = None

    def __post_init__(self) -> None:
        expect(self.horizon and 0 <= (self.issue_time or 0) < DAY, "impossible schedule")

    @classmethod
    def of(cls, horizon: Any, delay: Any = None, issue_time: Any = None) -> "Schedule":
        """From the Forecaster's parameters of these names, which are checked."""
        return cls(
            Duration.of(horizon, "horizon"),
            Duration() if delay is None else Duration.of(delay, "delay", least=0),
            None if issue_time is None else _time_of_day(issue_time),
        )

    @property
    def is_daily(self) -> bool:
        return self.issue_time is not None

    @property
    def has_gap(self) -> bool:
        """Whether rows may lie between those that a forecast sees and those that it covers."""
        return self.is_daily or bool(self.delay)

    @property
    def is_plain(self) -> bool:
        """Whether each forecast is just so many rows after those that it sees."""
        return bool(self.horizon.rows) and not self.has_gap

    def describe(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"horizon": self.horizon.spelled()}
        if self.issue_time is not None:
            clock = str(np.datetime64(self.issue_time // 10**9, "s"))[-8:]
            facts["issue_time"] = clock.removesuffix(":00")
        return facts | ({"delay": self.delay.spelled()} if self.delay else {})

    def require_suits(self, axis: TimeAxis) -> None:
        for name, length in (("horizon", self.horizon), ("delay", self.delay)):
            require_countable(length, name, axis)
            if not self.is_plain and length.rows * axis.step >= 2**61:
                raise ValueError(f"{name}={length.rows} is longer than any table. Shorten it.")
        if self.is_daily and not (axis.is_dated and axis.row_span <= DAY):
            raise ValueError(
                "issue_time needs timestamps that are at most a day apart, but the step is "
                f"{axis}. Leave it out, and pass at= (--at) to say when a forecast is made."
            )
        if 0 < self.horizon.roughly < axis.row_span:
            raise ValueError(
                f"horizon={self.horizon.spelled()!r} is shorter than the step of {axis}. "
                "Lengthen it."
            )

    def issues(self, schema: Schema, moments: Array, anchors: Array | int) -> Issues:
        """`anchors` are ticks of the series that the forecasts are for."""
        axis, step = schema.axis, schema.axis.step

        def first_unfinished(moments: Array) -> Array:
            if not _is_resampled(schema):
                return ticks_from(axis, moments, anchors)
            return ticks_from(axis, moments + 1, anchors) - step

        unseen = first_unfinished(shifted(axis, moments, self.delay, -1)) - self.delay.rows * step
        if self.is_daily:
            first = ticks_from(axis, midnights(axis, moments, 1), anchors)
            # Tomorrow may be closed. The horizon then runs from the next day that is open.
            begin = midnights(axis, moments_of_ticks(axis, first), 0)
        else:
            begin = moments_of_ticks(axis, first := first_unfinished(moments))
        end = first + self.horizon.rows * step
        if not self.horizon.rows:
            end = np.maximum(first + step, ticks_from(axis, self._ends(axis, begin), anchors))
        return Issues(moments, unseen, first, end)

    def _ends(self, axis: TimeAxis, begin: Array) -> Array:
        """Of horizons that are durations. Where the clocks skip midnight, a day begins at 01:00,
        and still ends at the next midnight."""
        wall = to_wall(axis, begin)
        wall = np.where(begin == midnights(axis, begin, 0), wall // DAY * DAY, wall)
        days = replace(self.horizon, nanoseconds=0)
        later = from_wall(axis, shifted_wall(wall, days, 1)) if days else begin
        return later + self.horizon.nanoseconds

    def daily_issues(self, schema: Schema, low: int, high: int) -> Issues:
        """All that see up to a tick from `low` to `high`, with some before and after those. Of the
        days before a closed one, only the first has a forecast."""
        axis = schema.axis
        assert self.issue_time is not None
        ticks = np.array([low, high]) + self.delay.rows * axis.step
        begin, end = shifted(axis, moments_of_ticks(axis, ticks), self.delay)
        days = np.arange((begin - 2 * _LONGEST_PAUSE) // DAY, (end + 2 * _LONGEST_PAUSE) // DAY)
        issues = self.issues(schema, from_wall(axis, days * DAY + self.issue_time), low)
        return issues.take(np.flatnonzero(np.diff(issues.first)) + 1)

    def moments_after(self, schema: Schema, ticks: Array, earlier: int = 0) -> Array:
        """For each row, the moment of the first forecast that sees it; or of the one so many
        forecasts `earlier`."""
        axis, step = schema.axis, schema.axis.step
        if self.is_daily:
            low = ticks.min() - (earlier + 1) * self.rows_apart(axis) * step
            issues = self.daily_issues(schema, low, ticks.max())
            return issues.moments[np.searchsorted(issues.unseen, ticks, "right") - earlier]
        ticks = ticks + (self.delay.rows - earlier + _is_resampled(schema)) * step
        arrivals = shifted(axis, moments_of_ticks(axis, ticks), self.delay)
        return moments_of_ticks(axis, ticks_from(axis, arrivals + 1 - _is_resampled(schema), ticks))

    def now(self, schema: Schema, last: int) -> int:
        """The moment of the forecast that follows a history, which is the first to see its `last`
        tick. Rows that a daily forecast misses only because the clocks went forward do not count,
        or that day would have no forecast."""
        axis, ticks = schema.axis, np.array([last])
        if self.is_daily:
            before = self.moments_after(schema, ticks, 1)
            skipped = _clocks_advance(axis, ticks, before)
            if self.issues(schema, before + skipped.clip(0), last).unseen[0] > last:
                return int(before[0])
        return int(self.moments_after(schema, ticks)[0])

    def due(self, schema: Schema, issues: Issues) -> Array:
        """The tick before which rows should have arrived. Those that a daily forecast sees only
        because the clocks went back are not late."""
        if not self.is_daily:
            return issues.unseen
        repeated = -_clocks_advance(schema.axis, issues.unseen, issues.moments)
        return self.issues(schema, issues.moments - repeated.clip(0), issues.unseen).unseen

    def rows_apart(self, axis: TimeAxis) -> int:
        """From one forecast to the next."""
        if not self.is_daily:
            return 1
        return int(axis.open_rows_by_day.max() if axis.unit == "open" else DAY // axis.duration)

    def task(self, schema: Schema, calendar: Calendar, last: int) -> Task:
        """For a history that ends at the tick `last`. The models' horizon runs from the first
        unseen row to the furthest that any forecast covers."""
        axis, step = schema.axis, schema.axis.step
        if not (self.is_daily or self.horizon.roughly or self.delay.roughly):
            return Task(self.delay.rows + self.horizon.rows, calendar, skip=self.delay.rows)
        now = moments_of_ticks(axis, np.array([last]))
        ticks = ticks_from(axis, now + np.arange(-24 * _SAMPLED_DAYS, 1) * HOUR, last)
        issues = self.issues(schema, np.unique(self.moments_after(schema, ticks)), last)
        rows = lengths = (issues.end - issues.unseen) // step
        if calendar.axis.unit != axis.unit:
            lengths = (axis.local(issues.end - step) - axis.local(issues.unseen)) // step + 1
        horizon, skips = int(max(rows.max(), lengths.max())), (issues.first - issues.unseen) // step
        # Clock changes are too rare to be validated, while closed days come every week.
        is_even = axis.unit == "instant"
        skip, usual = (commonest(skips), commonest(rows)) if is_even else (skips.min(), horizon)
        clock = commonest(axis.local(issues.unseen) % DAY) if self.is_daily else None
        return Task(horizon, calendar, (), int(skip), horizon - usual, clock)


def require_countable(length: Duration, name: str, axis: TimeAxis) -> None:
    if length.roughly and not axis.is_dated:
        raise ValueError(
            f"{name}={length.spelled()!r} needs a time column of dates. Give a whole number."
        )


def spelled_moment(axis: TimeAxis, moment: int) -> str:
    return str(stamps_of_moments(axis, np.array([moment]))[0])


def _clocks_advance(axis: TimeAxis, ticks: Array, moments: Array) -> Array:
    """How far the clocks are put forward between each tick and its moment."""
    stamps = moments_of_ticks(axis, ticks)
    return to_wall(axis, moments) - to_wall(axis, stamps) - (moments - stamps)


def _is_resampled(schema: Schema) -> bool:
    """A row that is made of finer ones is not seen before its end."""
    return bool(schema.bins and schema.bins.is_usual)


def midnights(axis: TimeAxis, moments: Array, days_later: int) -> Array:
    return from_wall(axis, (to_wall(axis, moments) // DAY + days_later) * DAY)


def _time_of_day(given: Any) -> int:
    is_clock = isinstance(given, str | time) and not getattr(given, "tzinfo", None)
    # The reader of clocks passes over a zone's name, which here would be a wrong time.
    is_bare = is_clock and not set(str(given).lower()) - set("0123456789:.h apm")
    clock = parse_clocks([str(given)])[0] if is_bare and str(given).strip() else None
    if clock is None or np.isnat(clock) or clock.astype(np.int64) >= DAY:
        raise ValueError(
            f"issue_time must be a time on the local clock, such as '10:00', not {given!r}. "
            "tz= (--tz) names the zone."
        )
    return int(clock.astype(np.int64))
