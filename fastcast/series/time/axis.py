"""Time as whole numbers, called ticks, in a unit where the rows are evenly spaced."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.support.checks import Array

DAY = 86_400 * 10**9
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_SPANS = {"instant": 1, "wall": 1, "weekday": DAY, "month": DAY * 487 // 16}
LAST_DAY, FIRST_WORKDAY, LAST_WORKDAY = 31, 0, -1


@record("time_axis")
class TimeAxis:
    """
    Attributes:
        unit: "row"; "number"; nanoseconds as an "instant" in UTC or on the "wall" clock;
            "weekday", counting the days in `weekmask`; or "month".
        step: Ticks from one row to the next.
        zone: Where the clocks are, for the calendar and for stamps that have no zone.
        shown_zone: The zone of the user's stamps, or None if they have none.
        label_shift: Local stamps run this far ahead of the clock, as hour-ending ones do.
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

    def __post_init__(self) -> None:
        expect(self.unit in (*_SPANS, "row", "number") and self.step > 0, "unknown time axis")

    @property
    def is_dated(self) -> bool:
        return self.unit in _SPANS

    @property
    def duration(self) -> int:
        """Roughly, the nanoseconds from one row to the next."""
        return self.step * _SPANS[self.unit]

    def __str__(self) -> str:
        if self.unit in ("instant", "wall"):
            sizes = {"day": DAY, "h": DAY // 24, "min": DAY // 1440, "s": 10**9, "ms": 10**6}
            name, size = next((p for p in sizes.items() if self.step % p[1] == 0), ("ns", 1))
            return f"{self.step // size} {name}"
        return str(self.step) if self.unit == "number" else f"{self.step} {self.unit}"

    def ticks(self, times: pd.Index, repeated: Array | bool = False) -> Array:
        """`repeated` marks local stamps that come after the clocks went back."""
        ticks, is_exact = self.nearest_ticks(times, repeated)
        if self.unit in ("month", "weekday") and not is_exact.all():
            raise ValueError(off_grid(times[np.argmin(is_exact)], self))
        return ticks

    def nearest_ticks(self, times: pd.Index, repeated: Array | bool = False) -> tuple[Array, Array]:
        """The ticks, and which times are exactly theirs, as a Sunday among weekdays is not."""
        all_exact = np.broadcast_to(True, len(times))
        if self.is_dated != isinstance(times, pd.DatetimeIndex):
            fitted = "dates" if self.is_dated else "whole numbers"
            raise ValueError(f"The model was fitted with {fitted} as times, and got {times[0]!r}.")
        if not self.is_dated:
            return times.to_numpy(), all_exact
        if self.unit == "instant":
            return nanoseconds(times) if times.tz else self._instants(times, repeated), all_exact
        if times.tz and not self.zone:
            raise ValueError(
                "These times have a zone, but the model was fitted on times without one. Remove "
                "the zone, or fit again with tz= (--tz)."
            )
        wall = nanoseconds(times.tz_convert(self.zone).tz_localize(None) if times.tz else times)
        if self.unit == "wall":
            return wall, all_exact
        days = (wall // DAY).view("M8[D]")
        if self.unit == "month":
            ticks = days.astype("M8[M]").view(np.int64)
        else:
            ticks = np.busday_count(np.datetime64(0, "D"), days, self.weekmask)
        return ticks, self._wall(ticks) == wall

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
        instants = pd.DatetimeIndex((ticks - self.label_shift).view("M8[ns]"), tz="UTC")
        return instants.tz_convert(self.zone).tz_localize(None).asi8 + self.label_shift

    def _instants(self, local: pd.DatetimeIndex, repeated: Array | bool) -> Array:
        clock = pd.DatetimeIndex((nanoseconds(local) - self.label_shift).view("M8[ns]"))
        early = ~np.broadcast_to(repeated, len(local))
        instants = clock.tz_localize(self.zone, ambiguous=early, nonexistent="NaT")
        if instants.hasnans:
            raise ValueError(
                f"The time {local[np.argmax(instants.isna())]} does not exist in {self.zone}, "
                "whose clocks skip it. Pass the zone that the times are really in, or no tz."
            )
        return instants.asi8 + self.label_shift

    def _wall(self, ticks: Array) -> Array:
        if self.unit == "wall":
            return ticks
        if self.unit == "weekday":
            days = np.busday_offset(np.datetime64(0, "D"), ticks, "forward", self.weekmask)
        else:
            first, following = (month.view("M8[M]").astype("M8[D]") for month in (ticks, ticks + 1))
            if self.day_of_month == FIRST_WORKDAY:
                days = np.busday_offset(first, 0, "forward")
            elif self.day_of_month == LAST_WORKDAY:
                days = np.busday_offset(following - 1, 0, "backward")
            else:
                days = np.minimum(first + self.day_of_month - 1, following - 1)
        return days.view(np.int64) * DAY + self.time_of_day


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
    return (
        f"The time {time}{series} does not fit rows that are {axis} apart. Correct it, resample "
        "the table to even steps, state a fixed step with freq= (--freq), or drop the time column."
    )
