"""The length of a season, and the calendar's cycles."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import record
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, WEEK, TimeAxis, since_monday
from fastcast.support.checks import Array, one_of
from fastcast.support.indexing import at_most

_YEAR = 365.2425 * DAY
_PERIODS = {"day": DAY, "week": WEEK, "year": _YEAR}
# A cycle is used if the history covers it so many times.
_LEAST_CYCLES = 1.4
# A period is sought in a sample of so many rows, series and targets, which needs these rows.
_MOST_ROWS, _MOST_SERIES, _MOST_TARGETS, _FEWEST_ROWS = 20_000, 100, 8, 12
# Its correlation must be this high, and so many standard errors.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.2, 4
# Differences remove a trend; differences over longer spans keep a slow cycle above the noise. A
# longer span must beat the bar by this factor.
_SPANS, _MARGIN = (1, 4, 16), 1.25
# Multiples of a period correlate too, so a divisor with this share of the peak is preferred.
_DIVISOR_SHARE = 0.7


def find_season(panel: Panel, axis: TimeAxis) -> int:
    """Rows in a day, a week or a year, whichever is the shortest cycle; without dates, the
    strongest period in the data. 1 if there is none that the history covers."""
    if not axis.is_dated:
        return _strongest_period(panel)
    if axis.unit == "weekday":
        season = axis.weekmask.count("1") // axis.step
    elif axis.unit == "open":
        # Days with different hours repeat only after a week.
        rows = axis.open_rows_by_day
        season = int(rows[0] if rows.min() == rows.max() > 1 else rows.sum())
    else:
        cycles = (each for each in _PERIODS.values() if each >= 2 * axis.duration)
        season = round(next(cycles, axis.duration) / axis.duration)
    return season if 0 < season <= np.median(panel.lengths) else 1


def _strongest_period(panel: Panel) -> int:
    length = min(int(np.median(panel.lengths)), _MOST_ROWS)
    series = at_most(np.flatnonzero(panel.lengths >= length), _MOST_SERIES)
    rows = panel.ends[series, None] + np.arange(-length, 0)
    values = panel.targets[:_MOST_TARGETS, rows].reshape(-1, length)
    if length < _FEWEST_ROWS:
        return 1
    best, period = max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(values.size)), 1
    for span in (span for span in _SPANS if span < length / 10):
        changes = np.nan_to_num(values[:, span:] - values[:, :-span])
        changes -= changes.mean(axis=1, keepdims=True)
        power = np.abs(np.fft.rfft(changes, 2 * length)) ** 2
        covariance = np.fft.irfft(power)[:, : length // 3 + 2]
        varying = covariance[covariance[:, 0] > 0]
        correlation = (varying / varying[:, :1]).sum(axis=0) / max(1, len(varying))
        inner = correlation[1:-1]
        peaks = 1 + np.flatnonzero((inner > correlation[:-2]) & (inner >= correlation[2:]))
        peaks = peaks[peaks > max(span, int(np.argmax(correlation <= 0)))]
        if len(peaks) and (strongest := correlation[peaks].max()) > _MARGIN * best:
            top = peaks[np.argmax(correlation[peaks])]
            divisors = peaks[(top % peaks == 0) & (correlation[peaks] > _DIVISOR_SHARE * strongest)]
            best, period = strongest, int(divisors[0])
    return period


def harmonics(phase: Array, count: int) -> Array:
    """(2 * count, n): the sine and cosine of each multiple of a phase that runs from 0 to 1."""
    codes, inverse = np.unique(phase, return_inverse=True)
    angles = 2 * np.pi * np.arange(1, count + 1)[:, None] * codes
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return waves.reshape(2 * count, len(codes))[:, inverse]


@record("calendar")
class Calendar:
    """Where a time lies in each cycle, by the local clock.

    Attributes:
        cycles: Some of "day", "week" and "year", or "season" for times that are whole numbers.
    """

    axis: TimeAxis
    season: int
    cycles: tuple[str, ...]

    @classmethod
    def choose(cls, wanted: Any, panel: Panel, axis: TimeAxis, season: int) -> "Calendar":
        """A cycle that the history does not cover would be mistaken for a trend."""
        if not pd.api.types.is_list_like(wanted) and wanted not in _PERIODS:
            switches = "auto", "none", True, False, None
            one_of(wanted, "calendar, if not a list of cycles,", switches)
            if wanted not in ("auto", True):
                return cls(axis, season, ())
            if not axis.is_dated:
                return cls(axis, season, ("season",) * (axis.unit == "number" and season > 1))
            longest = panel.lengths.max() * axis.duration / _LEAST_CYCLES
            fits = (name for name, p in _PERIODS.items() if 2 * axis.duration <= p <= longest)
            return cls(axis, season, tuple(fits))
        wanted = [wanted] if isinstance(wanted, str) else list(wanted)
        if wanted and not axis.is_dated:
            raise ValueError("Calendar cycles need a time column of dates.")
        wanted = [one_of(cycle, "A calendar cycle", _PERIODS) for cycle in wanted]
        return cls(axis, season, tuple(name for name in _PERIODS if name in wanted))

    def phases(self, ticks: Array) -> dict[str, Array]:
        """From 0 to 1 for each cycle, shortest first. The week moves in whole days from Monday."""
        if not self.axis.is_dated:
            return dict.fromkeys(self.cycles, ticks // self.axis.step % self.season / self.season)
        local = self.axis.local(ticks)
        year = ticks % 12 / 12 if self.axis.unit == "month" else local % _YEAR / _YEAR
        phases = {
            "day": self.axis.day_phase(local),
            "week": since_monday(local) // DAY / 7,
            "year": year,
        }
        return {cycle: phases[cycle] for cycle in self.cycles}

    def slot(self, ticks: Array, slots: int) -> Array:
        return (self.phases(ticks)[self.cycles[0]] * slots + 1e-9).astype(np.int64) % slots
