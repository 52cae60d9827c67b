"""Working out a table's time axis from its stamps."""

import re
from dataclasses import replace
from datetime import timezone
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from pandas.tseries import offsets

from fastcast.series.time.axis import (
    DAY,
    FIRST_WORKDAY,
    HOUR,
    LAST_DAY,
    LAST_WORKDAY,
    TimeAxis,
    months_of,
    nanoseconds,
    since_monday,
)
from fastcast.series.time.readings import Readings
from fastcast.series.time.spacing import commonest
from fastcast.support.checks import Array, whole_number
from fastcast.tables.serial_dates import serial_advice

# A few steps of a century reach the last time that nanoseconds can count.
_LONGEST_STEP = 36_600 * DAY


def infer_axis(times: pd.Index, series: Array, freq: Any, tz: str | None) -> TimeAxis:
    """`series` numbers the series of each row."""
    if not isinstance(times, pd.DatetimeIndex):
        if tz:
            raise ValueError("tz applies to timestamps, but the times are whole numbers.")
        step = usual_step(times.to_numpy(), series) if freq is None else freq
        if isinstance(step, str) and not step.isdecimal():
            raise ValueError(
                f"freq={freq!r} needs dates, but the times are whole numbers, such as {times[0]}. "
                f"Give freq as a whole number. {serial_advice(times[0])}".rstrip()
            )
        step = int(step) if str(step).isdecimal() else step
        return TimeAxis("number", _countable(whole_number(step, "freq"), 1, freq))
    axis, stated = zoned_axis(times, tz), _parse_freq(freq)
    shown = axis.shown_zone
    may_be_daily = stated is None or stated[0] != "wall" or stated[1] % DAY == 0
    for zone in dict.fromkeys([axis.zone, shown]) if shown else [axis.zone]:
        wall = nanoseconds(times.tz_convert(zone).tz_localize(None) if shown else times)
        if may_be_daily and not np.ptp(wall % DAY):
            daily = replace(axis, unit="wall", zone=zone, time_of_day=int(wall[0] % DAY))
            return _daily_axis(daily, wall, series, stated)
    if stated and stated[0] != "wall":
        raise ValueError(f"freq={freq!r} needs every row at the same time of day.")
    step = stated[1] if stated else usual_step(nanoseconds(times), series)
    # Rows every few hours by the clock are uneven in UTC when the clocks change.
    even_in_utc = shown and not np.ptp(nanoseconds(times) % step)
    by_clock = not axis.zone or (step > HOUR and not even_in_utc)
    axis = replace(axis, unit="wall" if by_clock else "instant", step=step)
    return axis if shown or by_clock else _with_label_shift(axis, times, series)


def zoned_axis(times: pd.DatetimeIndex, tz: str | None) -> TimeAxis:
    """The zones and the resolution of these times' axis, whatever its step."""
    shown = _zone_name(times.tz) if times.tz else None
    return TimeAxis("instant", 1, checked_zone(tz) or shown, shown, times.unit)


def stated_axis(times: pd.Index, freq: Any, tz: str | None) -> TimeAxis | None:
    """The axis that `freq` names, whatever the rows' own. None if rows cannot be brought to it."""
    if not isinstance(times, pd.DatetimeIndex) or not (stated := _parse_freq(freq)):
        return None
    axis, (unit, step) = zoned_axis(times, tz), stated
    if unit == "weekday" and step > 1:
        return None
    unit = "instant" if unit == "wall" and axis.zone and HOUR % step == 0 else unit
    is_end = "End" in type(_offset(freq)).__name__
    return replace(axis, unit=unit, step=step, day_of_month=LAST_DAY if is_end else 1)


def _with_label_shift(axis: TimeAxis, local: pd.DatetimeIndex, series: Array) -> TimeAxis:
    """Stamps that name the end of their step repeat one step late, and mostly skip so too."""
    codes, distinct = pd.factorize(nanoseconds(local))
    beginning, ending, is_skipped = Readings.of(distinct, axis.zone)
    # A vote is positive for a stamp that only hour-ending tables have, or have twice.
    spring = is_skipped[0].sum() - is_skipped[1].sum()
    repeats = (ending[0] != ending[1]).astype(np.int8) - (beginning[0] != beginning[1])
    rows = np.flatnonzero(repeats[codes])
    is_copy = pd.DataFrame({"series": series[rows], "stamp": codes[rows]}).duplicated().to_numpy()
    if (repeats[codes[rows[is_copy]]].sum() or spring) <= 0:
        return axis
    return replace(axis, label_shift=axis.step, skips_with_clock=bool(spring < 0))


def _daily_axis(
    axis: TimeAxis, wall: Array, series: Array, stated: tuple[str, int] | None
) -> TimeAxis:
    step = stated[1] if stated else usual_step(wall, series)
    unit = stated[0] if stated else None
    days = pd.unique(wall)
    if unit == "month" or (unit is None and step >= 28 * DAY):
        months = months_of(wall)
        latest = int(pd.DatetimeIndex(days.view("M8[ns]")).day.max())
        for day in (LAST_DAY, latest, FIRST_WORKDAY, LAST_WORKDAY):
            monthly = replace(axis, unit="month", day_of_month=day)
            if (monthly.local(months) == wall).all():
                return replace(monthly, step=step if unit else usual_step(months, series))
        if unit:
            raise ValueError("A monthly freq needs every row on the same day of its month.")
    if unit == "weekday":
        return replace(axis, unit="weekday", step=step)
    weekdays = np.bincount(since_monday(days) // DAY, minlength=7)
    if unit is None and step == DAY and not weekdays.all() and weekdays.max() > 1:
        return replace(axis, unit="weekday", weekmask="".join(str(int(n > 0)) for n in weekdays))
    return replace(axis, step=step)


def usual_step(ticks: Array, series: Array) -> int:
    ticks, series = ticks[: 2**20], series[: 2**20]
    gaps = np.diff(ticks)[(moves := np.diff(series)) == 0]
    if (moves < 0).any() or (gaps < 0).any():
        order = np.lexsort((ticks, series))
        gaps = np.diff(ticks[order])[np.diff(series[order]) == 0]
    if not gaps.any():
        raise ValueError("The history is too short: no series has two different times.")
    return commonest(gaps[gaps > 0])


def _offset(freq: Any) -> Any:
    """Y, Q and M are what people write. pandas now calls them YE, QE and ME."""
    if isinstance(freq, str):
        freq = re.sub(r"^(\d*B?[YQM])(?=$|-)", r"\1E", freq)
    return pd.tseries.frequencies.to_offset(freq)


def _parse_freq(freq: Any) -> tuple[str, int] | None:
    if freq is None:
        return None
    try:
        offset = _offset(freq)
    except (ValueError, TypeError, OverflowError):
        offset = None
    family = type(offset).__name__
    if isinstance(offset, offsets.Day | offsets.Week):
        return "wall", _countable(offset.n * DAY * (7 if family == "Week" else 1), 1, freq)
    if isinstance(offset, offsets.Tick):
        return "wall", _countable(offset.n * offset.base.nanos, 1, freq)
    if family == "BusinessDay":
        return "weekday", _countable(offset.n, DAY, freq)
    for word, months in (("Quarter", 3), ("Year", 12), ("Month", 1)):
        if word in family and "Semi" not in family:
            return "month", _countable(offset.n * months, 30 * DAY, freq)
    raise ValueError(f"freq={freq!r} is not a step such as '15min', 'h', 'D', 'B', 'W' or 'MS'.")


def _countable(step: int, nanoseconds_each: int, freq: Any) -> int:
    if step <= 0:
        raise ValueError(f"freq={freq!r} is not a positive step. Use one such as 'h' or 'D'.")
    if step * nanoseconds_each > _LONGEST_STEP:
        raise ValueError(f"freq={freq!r} is too long a step between rows. Use a shorter one.")
    return step


def checked_zone(tz: Any) -> str | None:
    try:
        return ZoneInfo(str(tz)).key if tz else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"tz={tz!r} is not a time zone such as 'Europe/Paris' or 'UTC'.") from None


def _zone_name(zone: Any) -> str:
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is None:
        raise ValueError(
            f"The zone {zone} has no name. Use tz_convert('Europe/Paris') or the like."
        )
    return str(timezone(offset))
