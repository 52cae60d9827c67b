"""The steps that `freq` states, as bins for rows that are finer or that jitter around them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.ids import Grouping
from fastcast.series.time.axis import (
    DAY,
    MONDAY,
    MONTH_ENDS,
    WEEK,
    TimeAxis,
    months_of,
    nanoseconds,
    within_range,
)
from fastcast.series.time.clock import ticks_in_order
from fastcast.series.time.spacing import Spacing, commonest
from fastcast.support.checks import Array

HOWS = ("mean", "sum")
# A stamp within this share of its rows' spacing from a round time is that time, with jitter.
_JITTER = 1 / 20
# Rows whose gaps are under this share of the step are finer than it.
_FINER = 0.75
# A bin that lacks no more than this share of its rows is whole.
_SHORTFALL = 0.01
# Where bins are never full, as days of opening hours, one with this share of the usual is whole.
_USUAL_SHARE = 0.9
# Bins are never full if a smaller share of them is, at a time of day that has come up so often.
_SELDOM, _FEWEST_DAYS = 0.1, 3


class Placement(NamedTuple):
    """Where each row lies in its bin.

    Attributes:
        ticks: The row's own time, on `Bins.row_axis`.
        share: How much of the bin the row stands for.
        is_first, is_last: The bin has no room for a row before this one, or for one after it.
    """

    ticks: Array
    share: Array
    is_first: Array
    is_last: Array

    def take(self, rows: Array) -> "Placement":
        return Placement(*(each[rows] for each in self))


@record("bins")
class Bins:
    """A bin runs from its stamp up to the next one, by the local clock, or over whole months.

    Attributes:
        axis: Of the bins' stamps.
        phase: Where bins begin within a step, in nanoseconds or months.
        how: What makes one value of a target's rows. Covariates are always averaged.
        is_usual: The fitted table needed the bins. Otherwise only tables that miss the grid do.
        gap: Between the newest rows of the fit, for a series that comes with a single row.
        is_regular: The fit's rows had a rhythm, as readings do and events do not.
        fullness: The share of a bin that rows cover when it is whole: 1 unless the fit's never did.
    """

    axis: TimeAxis
    phase: int
    how: str
    is_usual: bool
    gap: int
    is_regular: bool = True
    fullness: float = 1.0

    def __post_init__(self) -> None:
        expect(self.how in HOWS and self.gap > 0, "unknown bins")

    @classmethod
    def learn(cls, axis: TimeAxis, how: str, times: pd.Index, grouping: Grouping) -> "Bins":
        """For a table that does not fit the axis as it is."""
        wall = axis.wall_clock(within_range(times))
        spacing = Spacing.of(wall, grouping, axis.duration)
        is_regular = bool(spacing.is_regular.mean() > 0.5)
        is_finer = np.median(spacing.gaps) < _FINER * axis.duration
        phase = _first_phase(axis) if is_finer or not is_regular else _own_phase(axis, wall)
        if axis.unit == "weekday":
            axis = replace(axis, time_of_day=phase)
        newest = pd.Series(wall).groupby(grouping.series).idxmax()
        bins = cls(axis, phase, how, True, int(np.median(spacing.gaps[newest])), is_regular)
        stamps, placed = bins.place(times, grouping)
        rows = pd.DataFrame({"series": grouping.series, "tick": placed.ticks, "bin": stamps.asi8})
        rows = rows.assign(share=placed.share).drop_duplicates(["series", "tick"])
        cover = rows.groupby(["series", "bin"])["share"].agg(["sum", "max"])
        stamp_of = cover.index.get_level_values("bin").to_numpy()
        # A bin that is short at the same time each day, as the hour of an opening, is no fault.
        clock = axis.wall_clock(_as_times(stamp_of).tz_localize(stamps.tz)) % DAY
        whole = pd.Series(bins.is_whole(*cover.to_numpy().T)).groupby(clock).agg(["mean", "size"])
        is_ever_full = (whole["mean"] >= _SELDOM) | (whole["size"] < _FEWEST_DAYS)
        if is_regular and is_ever_full.all():
            return bins
        return replace(bins, fullness=_USUAL_SHARE * min(1.0, float(cover["sum"].median())))

    @property
    def row_axis(self) -> TimeAxis:
        """The axis of the rows before they are binned."""
        axis = self.axis
        return TimeAxis("instant" if axis.zone else "wall", self.gap, axis.zone, axis.shown_zone)

    def offsets(self, times: pd.Index) -> tuple[Array, Array]:
        """Which times are not the stamp of a bin, and which of those miss one only by jitter."""
        wall = self.axis.wall_clock(within_range(times))
        start, end, stamp = self._around(wall)
        distance = np.minimum(np.abs(wall - stamp), np.abs(wall - stamp - (end - start)))
        return distance > 0, (distance > 0) & (distance <= _JITTER * min(self.axis.duration, DAY))

    def place(
        self,
        times: pd.Index,
        grouping: Grouping,
        due: Array | None = None,
        offsets: Array | None = None,
    ) -> tuple[pd.DatetimeIndex, Placement]:
        """The stamp of each row's bin, and its place there. See `ticks_in_order` for the rest."""
        times, row_axis = within_range(times), self.row_axis
        wall = self.axis.wall_clock(times)
        spacing = Spacing.of(wall, grouping, self.gap)
        snapped = self._snapped(wall, spacing)
        start, end, stamp = self._around(snapped)
        if times.tz:
            ticks = nanoseconds(times) + snapped - wall
        else:
            due = due if self.axis.unit == "instant" else None
            ticks = ticks_in_order(_as_times(snapped), grouping, row_axis, due, offsets)
        if self.axis.unit == "instant":
            # Only a zone keeps the bins of a repeated hour apart.
            stamps = _as_times(ticks - (snapped - start)).tz_localize("UTC")
            lengths = end - start
        else:
            stamps = _as_times(stamp)
            lengths = row_axis.ticks(_as_times(end)) - row_axis.ticks(_as_times(start))
        gaps = spacing.gaps
        return stamps, Placement(
            ticks + wall - snapped,
            gaps / np.maximum(lengths, gaps),
            snapped - start < gaps,
            end - snapped <= gaps * (1 + 5 * _JITTER),
        )

    def is_whole(self, cover: Array, share: Array) -> Array:
        """Whether rows that `cover` so much of their bins fill them. `share` is one row's."""
        return cover >= self.fullness - np.maximum(share / 2, _SHORTFALL)

    def _snapped(self, wall: Array, spacing: Spacing) -> Array:
        """Rows about a step apart go to the nearest step, and finer ones lose only their jitter."""
        is_monthly = self.axis.unit == "month"
        step, phase = (DAY, 0) if is_monthly else (self.axis.duration, self.phase)
        count = np.maximum(1, np.rint(step / spacing.gaps)).astype(np.int64)
        unit, within = step // count, (wall - phase) % step
        error = np.rint(within / unit).astype(np.int64)
        error = within - np.where(error == count, step, error * unit)
        is_near = (np.abs(error) <= _JITTER * unit) | ((count == 1) & (not is_monthly))
        return wall - error * (is_near & (spacing.is_regular | (count == 1)) & self.is_regular)

    def _around(self, wall: Array) -> tuple[Array, Array, Array]:
        """The start, the end and the stamp of the bin of each time."""
        axis = self.axis
        if axis.unit != "month":
            start = wall - (wall - self.phase) % axis.duration
            return start, start + axis.duration, start
        month = months_of(wall)
        # A quarter or a year that is stamped at its end begins some months before that.
        earlier = (axis.step - 1) * (axis.day_of_month in MONTH_ENDS)
        month -= (month + earlier - self.phase) % axis.step
        bounds = np.array([month, month + axis.step]).view("M8[M]").astype("M8[ns]").view(np.int64)
        return bounds[0], bounds[1], axis.local(month + earlier)


def phase_of(axis: TimeAxis, wall: Array) -> Array:
    """Where each time lies within a step."""
    return months_of(wall) % axis.step if axis.unit == "month" else wall % axis.duration


def _first_phase(axis: TimeAxis) -> int:
    """Finer rows fill bins that begin at midnight, on Monday, or with the year."""
    if axis.unit == "month":
        return (axis.step - 1) * (axis.day_of_month in MONTH_ENDS)
    return MONDAY if axis.duration % WEEK == 0 else 0


def _own_phase(axis: TimeAxis, wall: Array) -> int:
    """The phase that most rows have exactly, or else the round time that they jitter around."""
    phases, step = phase_of(axis, wall), axis.duration
    if axis.unit == "month" or (phases == commonest(phases)).mean() > 0.5:
        return commonest(phases)
    centre = np.angle(np.exp(2j * np.pi * phases / step).mean()) / (2 * np.pi) * step
    grain = DAY // 24 if step >= DAY else step // 12
    return 0 if abs(centre) < 2 * _JITTER * min(step, DAY) else round(centre / grain) * grain % step


def _as_times(wall: Array) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(wall.view("M8[ns]"))
