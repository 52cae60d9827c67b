"""Taking the effect of holidays out of a history, and putting it into a forecast.

The members see only ordinary days. So each of them gains, even one that reads no covariates, and
none takes last week's holiday for the usual course of that weekday.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.forecast.events import LEAST_FACTOR
from fastcast.forecast.holidays.weeks import (
    RowDays,
    contrast_of,
    contrasts,
    ordinary_weeks,
    sizes,
    slots_in_day,
)
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.series.time.axis import TimeAxis
from fastcast.series.time.holidays import DayKind, HolidayCalendar, weekdays
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, take_windows
from fastcast.support.missing import first_present, mean_present

# The mean week of so many series stands for that of all.
_USUAL_SERIES = 1000


class Adjustment(NamedTuple):
    """At these `rows` of a panel, a target is `factor` times its ordinary value, plus `shift`.
    Both are (targets, rows), as is the `widening` of the bands there, and the mask of the values
    that say nothing of the ordinary ones."""

    rows: Array
    factor: Array
    shift: Array
    widening: Array
    is_closed: Array

    def removed(self, panel: Panel) -> Panel:
        if not len(self.rows):
            return panel
        values = panel.values.copy()
        factor = np.where(self.is_closed, np.nan, self.factor)
        values[: panel.n_targets, self.rows] = (panel.targets[:, self.rows] - self.shift) / factor
        return replace(panel, values=values)

    def add_to(self, forecasts: Array, panel: Panel, origins: Array) -> None:
        """Changes (1 + quantiles, targets, origins, horizon) forecasts in place."""
        places = np.full(panel.n_rows, -1)
        places[self.rows] = np.arange(len(self.rows))
        ahead = take_windows(places, origins, forecasts.shape[-1])
        own, at = forecasts[:, :, ahead >= 0], ahead[ahead >= 0]
        own[1:] = own[0] + (own[1:] - own[0]) * self.widening[:, at]
        forecasts[:, :, ahead >= 0] = own * self.factor[:, at] + self.shift[:, at]


@record("holiday_effects")
class HolidayEffects:
    """A day moves by some share of the way from its weekday to the day of rest, or after a break
    to the first working day, and by a change of level beyond that. Both are in the units of
    `sizes`, so that all series can share them.

    Attributes:
        axis: That of the models.
        in_ratio: For each target, whether effects multiply it. Otherwise they are added.
        seldom_zero: For each target, whether a zero on a holiday is therefore a closure.
        shares, levels: (targets, occasions).
        courses: (targets, kinds, slots): the change of level through a day of each kind.
        widening: (targets, kinds): of the bands.
        ids, weeks, strength: The series that the fit saw for long enough; their ordinary weeks;
            and (targets, ids) how strongly each follows the effects. Any other series has a
            strength of 1, and the week of the rows that a forecast reads.
    """

    calendar: HolidayCalendar
    axis: TimeAxis
    rest_day: int
    in_ratio: Array
    seldom_zero: Array
    shares: Array
    levels: Array
    courses: Array
    widening: Array
    ids: Array
    weeks: Array
    strength: Array

    def __post_init__(self) -> None:
        n, slots = len(self.in_ratio), slots_in_day(self.axis)
        for each in (self.shares, self.levels):
            expect_array(each, "the holidays' effects", n, 1 + int(self.calendar.occasions.max()))
        expect_array(self.courses, "the holidays' courses", n, len(DayKind), slots)
        expect_array(self.widening, "the holidays' widening", n, len(DayKind))
        expect_array(self.strength, "the holidays' strengths", n, len(self.ids))
        expect(self.weeks.shape == (n, len(self.ids), 7, slots), "the ordinary weeks do not fit")
        expect(self.seldom_zero.shape == (n,), "the holidays' targets differ")
        expect(0 <= self.rest_day < 7, "the day of rest is no weekday")

    def knows(self, ids: Array) -> Array:
        """Where each series is among the stored ones, or -1."""
        return match_ids(self.ids, ids)

    def of(self, panel: Panel) -> Adjustment:
        every = RowDays.of(panel, self.axis, self.calendar)
        if not len(rows := np.flatnonzero(every.kinds)):
            return Adjustment(rows, *np.empty((4, panel.n_targets, 0)))
        which, n_slots = self.knows(panel.ids), self.courses.shape[2]
        weeks = np.empty((panel.n_targets, len(which), 7, n_slots))
        if (which < 0).any():
            weeks = ordinary_weeks(panel.targets, every, len(which), n_slots)
        strength, seen = np.ones(weeks.shape[:2]), which >= 0
        weeks[:, seen], strength[:, seen] = (x[:, which[seen]] for x in (self.weeks, self.strength))
        size, own = sizes(weeks, self.in_ratio), every.take(rows)
        cells = slice(None), own.series, weekdays(own.days), own.slots
        places = contrast_of(own.kinds), *cells[2:]
        contrast = self._contrasts(weeks)[:, own.series, *places]
        if len(self.ids) and np.isnan(contrast).any():
            contrast = first_present(contrast, self._usual_contrasts[:, 0, *places])
        effect = self.effect(np.nan_to_num(contrast), own)
        effect *= strength[:, own.series]
        in_ratio = self.in_ratio[:, None]
        factor = np.where(in_ratio, np.maximum(1 + effect, 0), 1)
        # A closure that the fit did not foresee must not pull down the days after it.
        is_zero = (panel.targets[:, rows] == 0) & (weeks[cells] > 0) & self.seldom_zero[:, None]
        return Adjustment(
            rows,
            factor,
            np.where(in_ratio, 0, effect * np.nan_to_num(size[cells])),
            self.widening[:, own.kinds],
            is_zero | (factor < LEAST_FACTOR),
        )

    def effect(self, contrast: Array, rows: RowDays) -> Array:
        """(targets, rows), as is their contrast."""
        level = self.levels[:, rows.occasions] + self.courses[:, rows.kinds, rows.slots]
        return self.shares[:, rows.occasions] * contrast + level

    def _contrasts(self, weeks: Array) -> Array:
        return contrasts(weeks, sizes(weeks, self.in_ratio), self.rest_day, self.calendar.weekend)

    @cached_property
    def _usual_contrasts(self) -> Array:
        """For a series that is too new to have shown its own week."""
        some = at_most(np.arange(len(self.ids)), _USUAL_SERIES)
        return mean_present(self._contrasts(self.weeks[:, some].astype(np.float64)), 1)


def without_holidays(panel: Panel, effects: HolidayEffects | None) -> Panel:
    return effects.of(panel).removed(panel) if effects else panel
