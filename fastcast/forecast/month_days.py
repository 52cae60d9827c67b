"""The days of the month on which a daily series stands out, such as pay days and month ends.

Months differ in length, so no fixed lag finds such a day, and the members would take its peak for
a change of level. So it is taken out of the history, and put back into the forecast.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.forecast.events import LEAST_FACTOR
from fastcast.modelfile.registry import expect_array, record
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, TimeAxis
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# A day is counted from its month's start, and in the last week from its end too.
FROM_START, FROM_END = 30, 7
SLOTS = FROM_START + FROM_END
# A day must stand out by so many standard errors, over at least so many months. Chance then
# passes in fewer than one series in a thousand.
EVIDENCE, FEWEST_MONTHS = 4.5, 6
# A series has at most so many such days, and the last so many rows tell what they do now.
MOST_DAYS, MOST_ROWS = 8, 1100
# A smooth monthly wave is the members' to follow, and a few days cut out would make it jagged. So
# the days may leave at most this share of the month's pattern, beyond this multiple of chance.
MOST_LEFT, CHANCE = 0.05, 2
# An effect grows with the level, unless that fits worse than a fixed amount by this factor.
RATIO_SLACK = 2
# A day is compared with the same weekday so many weeks away.
_WEEKS = (-2, -1, 1, 2)
# A difference of this share of the level may be a rounding error.
_ROUNDING = 1e-6
# The neighbours of so many series are gathered at a time.
_BLOCK_SERIES = 256


@record("month_days")
class MonthDays:
    """In each slot of the month, a target is (1 + gain) times as large, plus an offset.

    Attributes:
        ids: The series that differ from most.
        effects: (2, targets, ids + 1, slots): the gains and the offsets. The last serve all other
            series, unseen ones too.
    """

    axis: TimeAxis
    ids: Array
    effects: Array

    def __post_init__(self) -> None:
        expect_array(self.effects, "the month's effects", 2, None, len(self.ids) + 1, SLOTS)

    def removed(self, panel: Panel) -> Panel:
        values = panel.values.copy()
        _remove(values[: panel.n_targets], *self._effect(panel, np.arange(panel.n_rows)))
        return replace(panel, values=values)

    def add_to(self, forecasts: Array, panel: Panel, origins: Array) -> None:
        """Changes (..., targets, origins, horizon) forecasts in place."""
        factor, shift = self._effect(panel, origins[:, None], np.arange(forecasts.shape[-1]))
        forecasts *= factor
        forecasts += shift

    def _effect(self, panel: Panel, rows: Array, steps: Array | int = 0) -> tuple[Array, Array]:
        which = match_ids(self.ids, panel.ids)
        slots = _slots(self.axis, panel.ticks_of(rows) + steps * panel.step)
        effects = np.pad(self.effects, [(0, 0), (0, 0), (0, 0), (0, 1)])
        gain, shift = effects[:, :, which[panel.series_of(rows)], slots]
        return (1 + gain).prod(axis=1), shift.sum(axis=1)


def without_month_days(panel: Panel, days: MonthDays | None) -> Panel:
    return days.removed(panel) if days else panel


def learn_month_days(panel: Panel, calendar: Calendar) -> MonthDays | None:
    """None unless the rows are days, and some series has such a day."""
    axis = calendar.axis
    if not (calendar.cycles and axis.unit in ("wall", "weekday") and axis.duration == DAY):
        return None
    week = axis.weekmask.count("1") if axis.unit == "weekday" else 7
    effects = np.zeros((2, panel.n_targets, len(panel.ids), SLOTS))
    for part in slices(len(panel.ids), _BLOCK_SERIES):
        some = panel.select(part, last=MOST_ROWS)
        own = effects[:, :, part]
        own[:] = np.stack([_effects(values, some, axis, week) for values in some.targets], axis=1)
        # Where a known covariate keeps to the month too, that may be the cause, and may move.
        for values in some.known if own.any() else ():
            own *= np.all(_effects(values, some, axis, week) == 0, axis=(0, 2), keepdims=True)
    if not effects.any():
        return None
    is_old = panel.lengths >= FEWEST_MONTHS * week * FROM_START // 7
    usual = np.median(effects[:, :, is_old | effects.any(axis=(0, 1, 3))], axis=2, keepdims=True)
    differs = is_old & (effects != usual).any(axis=(0, 1, 3))
    return MonthDays(axis, panel.ids[differs], np.concatenate([effects[:, :, differs], usual], 2))


def _slots(axis: TimeAxis, ticks: Array) -> Array:
    """(2, ...): counted in the axis' own days from the start, and from the end. SLOTS is none."""
    first = ticks.min()
    places = (ticks - first) // axis.step
    days = (axis.local(first + axis.step * np.arange(places.max() + 1)) // DAY).astype("M8[D]")
    months, mask = days.astype("M8[M]"), axis.weekmask if axis.unit == "weekday" else "1111111"
    before = np.busday_count(months.astype("M8[D]"), days, mask)
    after = np.busday_count(days + 1, (months + 1).astype("M8[D]"), mask)
    slots = np.where(before < FROM_START, before, SLOTS), np.minimum(FROM_START + after, SLOTS)
    return np.array(slots)[:, places]


def _remove(values: Array, factor: Array, shift: Array) -> None:
    """A day with an offset, or with next to nothing left, says too little of the usual level."""
    values /= np.where((factor < LEAST_FACTOR) | (shift != 0), np.nan, factor)


def _effects(values: Array, panel: Panel, axis: TimeAxis, week: int) -> Array:
    """(2, series, slots) of one channel. The clearest day of each series is taken out before the
    next is sought, since the two counts overlap, and a peak shifts its neighbours' baseline."""
    slots, values = _SlotSums(panel, axis, week), values.copy()
    effects, is_signed = (
        np.zeros((2, *slots.shape)),
        np.logical_or.reduceat(values < 0, panel.starts),
    )
    first = found = slots.measure(values)
    for _ in range(MOST_DAYS):
        score = np.where(effects.any(axis=0), 0, found.score)
        if not len(series := np.flatnonzero(score.max(axis=1) > EVIDENCE)):
            break
        new, at = np.zeros_like(effects), (series, score[series].argmax(axis=1))
        is_ratio = found.is_ratio[at] & ~is_signed[series]
        new[0][at] = np.where(is_ratio, found.gain[at], 0)
        new[1][at] = np.where(is_ratio, 0, found.offset[at])
        gains, shifts = new.reshape(2, -1)[:, slots.cells]
        _remove(values, (1 + gains).prod(axis=0), shifts.sum(axis=0))
        effects, found = effects + new, slots.measure(values)
    is_explained = found.pattern <= np.maximum(MOST_LEFT * first.pattern, 0)
    return effects[..., :SLOTS] * is_explained[:, None]


class _Measures(NamedTuple):
    """Each is (series, slots), but for the last.

    Attributes:
        score: The standard errors by which a slot differs from the weeks around it.
        pattern: For each series, the sum of squares that its slots explain beyond chance.
    """

    score: Array
    gain: Array
    offset: Array
    is_ratio: Array
    pattern: Array


class _SlotSums:
    def __init__(self, panel: Panel, axis: TimeAxis, week: int) -> None:
        rows = np.arange(panel.n_rows)
        self.shape, self._series = (len(panel.ids), SLOTS + 1), panel.series_of(rows)
        self.cells = self._series * (SLOTS + 1) + _slots(axis, panel.ticks_of(rows))
        self._near = rows + week * np.array(_WEEKS)[:, None]
        starts, ends = panel.starts[self._series], panel.ends[self._series]
        self._is_inner = (self._near[0] >= starts) & (self._near[-1] < ends)

    def measure(self, values: Array) -> _Measures:
        # The median of the four; or with a hole, the middle one of three.
        near = np.sort(values.take(self._near, mode="clip"), axis=0)
        usual = np.where(np.isnan(near[3]), near[1], (near[1] + near[2]) / 2)
        is_seen = self._is_inner & ~np.isnan(values - usual)
        count, excess = self._sums(is_seen), np.where(is_seen, values - usual, 0)
        # Skewed values lie above a median on any day.
        skew = np.median(self._sums(excess) / np.maximum(count, 1), axis=1)[self._series] * is_seen
        usual, excess = np.where(is_seen, usual + skew, 0), excess - skew
        total, squares, power = map(self._sums, (excess, excess**2, usual**2))
        with np.errstate(invalid="ignore", divide="ignore"):
            variance = (squares + _ROUNDING**2 * power).sum(axis=1) / count.sum(axis=1)
            gain, offset = total / self._sums(usual), total / count
            scatter = squares - total * offset
            error = np.sqrt(np.maximum(scatter / (count - 1), variance[:, None]) / count)
            score = np.where(count >= FEWEST_MONTHS, np.nan_to_num(np.abs(offset) / error), 0)
            left = squares - 2 * gain * self._sums(excess * usual) + gain**2 * power
            pattern = np.nansum(total * offset, axis=1) - CHANCE * SLOTS * variance
        return _Measures(
            score, gain, offset, left <= RATIO_SLACK * scatter + _ROUNDING**2 * power, pattern
        )

    def _sums(self, terms: Array) -> Array:
        size = self.shape[0] * self.shape[1]
        from_start, from_end = (np.bincount(cells, terms, size) for cells in self.cells)
        sums = (from_start + from_end).reshape(self.shape)
        sums[:, SLOTS] = 0
        return sums
