"""Time as whole numbers, called ticks, in a unit where the rows are evenly spaced."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.time.readings import Readings
from fastcast.support.checks import Array
from fastcast.support.indexing import tabulated
from fastcast.tables.serial_dates import serial_advice

DAY = 86_400 * 10**9
HOUR, WEEK = DAY // 24, 7 * DAY
# The first Monday of 1970, from which nanoseconds are counted.
MONDAY = 4 * DAY
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_SPANS = {"instant": 1, "wall": 1, "weekday": DAY, "month": DAY * 487 // 16}
LAST_DAY, FIRST_WORKDAY, LAST_WORKDAY = 31, 0, -1
MONTH_ENDS = (LAST_DAY, LAST_WORKDAY)


@record("time_axis")
class TimeAxis:
    """
    Attributes:
        unit: "row"; "number"; nanoseconds as an "instant" in UTC or on the "wall" clock;
            "weekday", counting the days in `weekmask`; "month"; or "open", counting `open_times`.
        step: Ticks from one row to the next.
        zone: Where the clocks are, for the calendar and for stamps that have no zone.
        shown_zone: The zone of the user's stamps, or None if they have none.
        label_shift: Local stamps run this far ahead of the clock, as hour-ending ones do.
        skips_with_clock: For all that, they skip the same hour in spring as the clock does.
        open_times: The rows of a week, in nanoseconds since Monday began on the wall clock.
        open_step: Nanoseconds from one row to the next within the open hours.
    """

    unit: str
    step: int = 1
    zone: str | None = None
    shown_zone: str | None = None
    resolution: str = "ns"
    time_of_day: int = 0
    day_of_month: int = 1
    weekmask: str = "1111100"
    label_shift: int = 0
    skips_with_clock: bool = False
    open_times: Array | None = None
    open_step: int = 0

    def __post_init__(self) -> None:
        is_known = self.unit in (*_SPANS, "row", "number", "open")
        expect(is_known and self.step > 0, "unknown time axis")
        expect(self.unit != "open" or (len(self.open_week) and self.open_step > 0), "no open hours")

    @property
    def is_dated(self) -> bool:
        return self.unit not in ("row", "number")

    @property
    def duration(self) -> int:
        """Roughly, the nanoseconds from one row to the next: the mean, where hours are closed."""
        return WEEK // len(self.open_week) if self.unit == "open" else self.step * _SPANS[self.unit]

    @property
    def row_span(self) -> int:
        """Roughly, the nanoseconds that a row stands for, leaving out closed hours."""
        return self.open_step or self.duration

    @property
    def open_rows_by_day(self) -> Array:
        """How many rows each day of the week has, of those that are open."""
        return np.unique(self.open_week // DAY, return_counts=True)[1]

    @property
    def days_in_week(self) -> int:
        """Of those that have rows at several times of the day."""
        return len(self.open_rows_by_day) if self.unit == "open" else 7

    @property
    def open_week(self) -> Array:
        return np.zeros(0, np.int64) if self.open_times is None else self.open_times

    def __str__(self) -> str:
        if self.unit in ("instant", "wall", "open"):
            step = self.open_step or self.step
            sizes = {"day": DAY, "h": HOUR, "min": HOUR // 60, "s": 10**9, "ms": 10**6}
            name, size = next((p for p in sizes.items() if step % p[1] == 0), ("ns", 1))
            return f"{step // size} {name}"
        return str(self.step) if self.unit == "number" else f"{self.step} {self.unit}"

    def ticks(self, times: pd.Index, repeated: bool = False) -> Array:
        """`repeated` takes local stamps for their second pass, after the clocks went back."""
        ticks, is_exact = self.nearest_ticks(times, repeated)
        if self.unit in ("month", "weekday", "open") and not is_exact.all():
            raise ValueError(off_grid(times[np.argmin(is_exact)], self))
        return ticks

    def nearest_ticks(self, times: pd.Index, repeated: bool = False) -> tuple[Array, Array]:
        """The ticks, and which times are exactly theirs, as a Sunday among weekdays is not."""
        all_exact = np.broadcast_to(True, len(times))
        self.require_like(times)
        if not self.is_dated:
            return times.to_numpy(), all_exact
        if self.unit == "instant" and times.tz:
            return nanoseconds(times), all_exact
        wall = self.wall_clock(times)
        if self.unit == "instant":
            codes, distinct = pd.factorize(wall)
            return self.passes(Readings.of(distinct, self.zone))[int(repeated)][codes], all_exact
        if self.unit == "wall":
            return wall, all_exact
        if self.unit == "open":
            weeks, rest = np.divmod(wall - MONDAY, WEEK)
            ticks = weeks * len(self.open_week) + np.searchsorted(self.open_week, rest)
            return ticks, self._wall(ticks) == wall
        if self.unit == "month":
            ticks = months_of(wall)
        else:
            ticks = np.busday_count(
                np.datetime64(0, "D"), (wall // DAY).view("M8[D]"), self.weekmask
            )
        return ticks, self._wall(ticks) == wall

    def wall_clock(self, times: pd.Index) -> Array:
        """The nanoseconds that the local clock shows at these times."""
        self.require_like(times)
        return nanoseconds(times.tz_convert(self.zone).tz_localize(None) if times.tz else times)

    def passes(self, readings: Readings) -> Array:
        """(2, stamps): their first and their second pass, as this axis names its ticks."""
        return readings.ending if self.label_shift else readings.beginning

    def skips(self, times: pd.Index) -> Array:
        """Which stamps lie in an hour that the clocks skip."""
        if self.unit != "instant" or getattr(times, "tz", None):
            return np.zeros(len(times), bool)
        codes, distinct = pd.factorize(self.wall_clock(times))
        is_ending = self.label_shift and not self.skips_with_clock
        return Readings.of(distinct, self.zone).is_skipped[int(bool(is_ending))][codes]

    def is_closed(self, times: pd.Index) -> Array:
        """Which times lie in no open step, on an axis of open hours."""
        wall = self.wall_clock(times)
        start = wall - (wall - self.open_week[0]) % self.open_step
        return ~np.isin(since_monday(start), self.open_week)

    def stamps(self, ticks: Array) -> pd.Index:
        """The ticks as the user wrote times."""
        if not self.is_dated:
            return pd.Index(ticks)
        if self.shown_zone is None:
            times = pd.DatetimeIndex(self.local(ticks).view("M8[ns]"))
        elif self.unit == "instant":
            times = pd.DatetimeIndex(ticks.view("M8[ns]"), tz="UTC").tz_convert(self.shown_zone)
        else:
            wall, early = (
                pd.DatetimeIndex(self._wall(ticks).view("M8[ns]")),
                np.ones(len(ticks), bool),
            )
            times = wall.tz_localize(self.zone, ambiguous=early, nonexistent="shift_forward")
            times = times.tz_convert(self.shown_zone)
        return times.as_unit(self.resolution)

    def stamp(self, tick: int) -> Any:
        return self.stamps(np.array([tick]))[0]

    def local(self, ticks: Array) -> Array:
        """Nanoseconds on the wall clock."""
        if self.unit != "instant":
            return self._wall(ticks)
        local = self._clock(ticks - self.label_shift) + self.label_shift
        return np.maximum(local, self._clock(ticks)) if self.skips_with_clock else local

    def day_phase(self, local: Array) -> Array:
        """From 0 to 1 through the day, or through its open hours."""
        if self.unit != "open":
            return local % DAY / DAY
        times = np.unique(self.open_week % DAY)
        return np.searchsorted(times, local % DAY) / len(times)

    def require_like(self, times: pd.Index) -> None:
        if self.is_dated != isinstance(times, pd.DatetimeIndex):
            fitted = "dates" if self.is_dated else "whole numbers"
            raise ValueError(f"The model was fitted with {fitted} as times, and got {times[0]!r}.")
        if self.is_dated and times.tz and not self.zone:
            raise ValueError(
                "These times have a zone, but the model was fitted on times without one. Remove "
                "the zone, or fit again with tz= (--tz)."
            )

    def _clock(self, instants: Array) -> Array:
        times = pd.DatetimeIndex(instants.view("M8[ns]"), tz="UTC")
        return times.tz_convert(self.zone).tz_localize(None).asi8

    def _wall(self, ticks: Array) -> Array:
        if self.unit == "wall":
            return ticks
        if self.unit == "open":
            weeks, rest = np.divmod(ticks, len(self.open_week))
            return MONDAY + weeks * WEEK + self.open_week[rest]
        return tabulated(self._days, ticks) * DAY + self.time_of_day

    def _days(self, ticks: Array) -> Array:
        if self.unit == "weekday":
            days = np.busday_offset(np.datetime64(0, "D"), ticks, "forward", self.weekmask)
        else:
            first, following = (month.view("M8[M]").astype("M8[D]") for month in (ticks, ticks + 1))
            last = following - np.timedelta64(1, "D")
            if self.day_of_month == FIRST_WORKDAY:
                days = np.busday_offset(first, 0, "forward")
            elif self.day_of_month == LAST_WORKDAY:
                days = np.busday_offset(last, 0, "backward")
            else:
                days = np.minimum(first + np.timedelta64(self.day_of_month - 1, "D"), last)
        return days.view(np.int64)


def months_of(wall: Array) -> Array:
    return tabulated(lambda days: days.view("M8[D]").astype("M8[M]").view(np.int64), wall // DAY)


def since_monday(wall: Array) -> Array:
    return (wall - MONDAY) % WEEK


def nanoseconds(times: pd.DatetimeIndex) -> Array:
    factor = _NANOSECONDS[times.unit]
    if factor == 1 or not len(times):
        return times.asi8
    if max(times.asi8.max(), -times.asi8.min()) > 2**63 // factor:
        raise ValueError(
            f"Times must lie in the years 1678 to 2261, not {times.min()} to {times.max()}."
        )
    return times.asi8 * factor


def within_range(times: pd.Index) -> pd.Index:
    """With the times that nanoseconds cannot count moved to the nearest that they can."""
    if not isinstance(times, pd.DatetimeIndex) or times.unit == "ns":
        return times
    most = (2**63 - 2 * DAY) // _NANOSECONDS[times.unit]
    return pd.DatetimeIndex(np.clip(times.asi8, -most, most), dtype=times.dtype)


def off_grid(time: Any, axis: TimeAxis, series: str = "") -> str:
    fixes = {
        "number": "fit with a freq= (--freq) that divides all gaps between the times",
        "weekday": "fit with freq='D' (--freq D), which has a row for every day",
    }
    fix = fixes.get(axis.unit, "fit with freq= (--freq), which brings all rows to one step")
    advice = serial_advice(time) if axis.unit == "number" else ""
    problem = f"The time {time}{series} does not fit rows that are {axis} apart."
    return f"{problem} Correct it, or {fix}. {advice}".rstrip()
