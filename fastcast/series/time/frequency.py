"""Working out a table's time axis from its stamps."""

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
    LAST_DAY,
    LAST_WORKDAY,
    TimeAxis,
    nanoseconds,
)
from fastcast.support.checks import Array, whole_number


def infer_axis(times: pd.Index, series: Array, freq: Any, tz: str | None) -> TimeAxis:
    """`series` numbers the series of each row."""
    if not isinstance(times, pd.DatetimeIndex):
        if tz:
            raise ValueError("tz applies to timestamps, but the times are whole numbers.")
        step = _usual_step(times.to_numpy(), series) if freq is None else freq
        step = int(step) if str(step).isdecimal() else step
        return TimeAxis("number", whole_number(step, "freq"))
    shown = _zone_name(times.tz) if times.tz else None
    axis = TimeAxis("instant", 1, _checked_zone(tz) or shown, shown, times.unit)
    stated = _parse_freq(freq)
    may_be_daily = stated is None or stated[0] != "wall" or stated[1] % DAY == 0
    for zone in dict.fromkeys([axis.zone, shown]) if shown else [axis.zone]:
        wall = nanoseconds(times.tz_convert(zone).tz_localize(None) if shown else times)
        if may_be_daily and not np.ptp(wall % DAY):
            daily = replace(axis, unit="wall", zone=zone, time_of_day=int(wall[0] % DAY))
            return _daily_axis(daily, wall, series, stated)
    if stated and stated[0] != "wall":
        raise ValueError(f"freq={freq!r} needs every row at the same time of day.")
    step = stated[1] if stated else _usual_step(nanoseconds(times), series)
    # Rows every few hours by the clock are uneven in UTC when the clocks change.
    even_in_utc = shown and not np.ptp(nanoseconds(times) % step)
    by_clock = not axis.zone or (step > DAY // 24 and not even_in_utc)
    axis = replace(axis, unit="wall" if by_clock else "instant", step=step)
    return axis if shown or by_clock else _with_label_shift(axis, times)


def _with_label_shift(axis: TimeAxis, local: pd.DatetimeIndex) -> TimeAxis:
    """Stamps that name the end of their interval skip and repeat one step late."""

    def misfits(shift: int) -> int:
        clock, early = local - pd.Timedelta(shift), np.ones(len(local), bool)
        skipped = clock.tz_localize(axis.zone, ambiguous=early, nonexistent="NaT").isna()
        unclear = clock.tz_localize(axis.zone, ambiguous="NaT", nonexistent="NaT").isna()
        return int(skipped.sum() - (unclear & ~skipped & local.duplicated()).sum())

    return replace(axis, label_shift=min((0, axis.step), key=misfits))


def _daily_axis(
    axis: TimeAxis, wall: Array, series: Array, stated: tuple[str, int] | None
) -> TimeAxis:
    step = stated[1] if stated else _usual_step(wall, series)
    unit = stated[0] if stated else None
    days = np.unique(wall)
    if unit == "month" or (unit is None and step >= 28 * DAY):
        months = (wall // DAY).view("M8[D]").astype("M8[M]").view(np.int64)
        latest = int(pd.DatetimeIndex(days.view("M8[ns]")).day.max())
        for day in (LAST_DAY, latest, FIRST_WORKDAY, LAST_WORKDAY):
            monthly = replace(axis, unit="month", day_of_month=day)
            if (monthly.local(months) == wall).all():
                return replace(monthly, step=step if unit else _usual_step(months, series))
        if unit:
            raise ValueError("A monthly freq needs every row on the same day of its month.")
    if unit == "weekday":
        return replace(axis, unit="weekday", step=step)
    weekdays = np.bincount((days // DAY + 3) % 7, minlength=7)
    if unit is None and step == DAY and not weekdays.all() and weekdays.max() > 1:
        return replace(axis, unit="weekday", weekmask="".join(str(int(n > 0)) for n in weekdays))
    return replace(axis, step=step)


def _usual_step(ticks: Array, series: Array) -> int:
    ticks, series = ticks[: 2**20], series[: 2**20]
    order = np.lexsort((ticks, series))
    gaps = np.diff(ticks[order])[np.diff(series[order]) == 0]
    sizes, counts = np.unique(gaps[gaps > 0], return_counts=True)
    if not len(sizes):
        raise ValueError("The history is too short: no series has two different times.")
    return int(sizes[np.argmax(counts)])


def _parse_freq(freq: Any) -> tuple[str, int] | None:
    if freq is None:
        return None
    try:
        offset = pd.tseries.frequencies.to_offset(freq)
    except (ValueError, TypeError):
        offset = None
    family = type(offset).__name__
    if isinstance(offset, offsets.Day | offsets.Week):
        return "wall", offset.n * DAY * (7 if family == "Week" else 1)
    if isinstance(offset, offsets.Tick):
        return "wall", offset.nanos
    if family == "BusinessDay":
        return "weekday", offset.n
    for word, months in (("Quarter", 3), ("Year", 12), ("Month", 1)):
        if word in family and "Semi" not in family:
            return "month", offset.n * months
    raise ValueError(f"freq={freq!r} is not a step such as '15min', 'h', 'D', 'B', 'W' or 'MS'.")


def _checked_zone(tz: Any) -> str | None:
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
