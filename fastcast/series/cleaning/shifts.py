"""Following a change of level, by restating rows at the level that holds now.

A model that averages weeks of history would otherwise take weeks to get there.
"""

from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning import doubts
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.excursions import is_frozen
from fastcast.series.cleaning.quick import median
from fastcast.series.cleaning.rules import Kind
from fastcast.series.cleaning.steps import Step
from fastcast.support.checks import Array

# The rows after a change are compared with the same slots of so many cycles before it.
_CYCLES = 3
# A change is measured on so many seasons, or rows.
_MEASURED_SEASONS, _MEASURED_ROWS = 2, 12
# One that ends within so many days, or those rows, was temporary.
_TEMPORARY_DAYS = 4
# Rows have returned once they favour the old level by so many of the new one's mean misses.
_RETURN_MISSES = 3
# After a modest step, rows may miss their level by so many times what they did before it.
_NOISE_FACTOR = 2
# Noise can hardly tell a modest gain from an offset, and most are gains. An offset must cut the
# miss to this share.
_OFFSET_MARGIN = 0.7
# The step itself must be so many of those misses.
_LEAST_NOISES = 1.25
# So large a share of it, but for the noise, must be there within a few rows.
_SUDDEN_SHARE = 0.9
# A clear step is so many of the misses before it: about four standard deviations.
_CLEAR_NOISES = 2.5
# Noise can take so many jitters from the first rows of a clear step, which is as rare.
_CLEAR_JITTERS = 5
# A known covariate that moves by so many of its standard deviations explains a modest step.
_COVARIATE_MOVE = 0.75


class Shift(NamedTuple):
    """A series' values have become `gain` times as large, plus `offset`."""

    gain: float
    offset: float

    def applied(self, values: Array) -> Array:
        return self.gain * values + self.offset

    def undone(self, values: Array) -> Array:
        return (values - self.offset) / self.gain


def restate(values: Array, given: Array, kinds: Array, steps: list[Step], context: Context) -> None:
    """Changes `values` and their `kinds` in place. `given` has the values with their faults."""
    done = -1
    for step in _in_order(steps):
        at = _onset(values, step, done, context) if step.slack else step.row
        if at <= done or context.has_event(at, max(1, step.slack // 2)):
            continue
        if _may_be_stuck(values, at, context):
            continue
        end = _next_jump(values, at, steps, context)
        own = (
            _Jump(values, at, context)
            if step.is_abrupt
            else _Change(values, at, step.slack > 0, context)
        )
        # NumPy is slow to convert an enum.
        is_jump = (kinds == Kind.spike.value) | (kinds == Kind.drop.value)
        back = own.return_row(np.where(is_jump, given, values), end)
        if not (shift := own.steady_shift(back or end or len(values))):
            continue
        is_slight = context.rules.doubts_steps and (step.slack or step.is_abrupt)
        if is_slight and _is_doubtful(own, shift, back or end):
            continue
        if back:
            # In coarser rows such a stretch is mostly a cycle that the members know how to read.
            if context.has_short_season:
                values[at:back] = shift.undone(values[at:back])
                kinds[at:back] = Kind.temporary_shift
            # The first rows back at the old level have looked like a spike.
            first = slice(back, back + np.argmin(np.append(is_jump[back:], False)))
            values[first], kinds[first], done = given[first], Kind.none, back + 1
        else:
            values[:at], kinds[at] = shift.applied(values[:at]), Kind.level_shift
            done = at


def _may_be_stuck(values: Array, at: int, context: Context) -> bool:
    """Whether the rows that would confirm a step are a run, still too short to be called stuck."""
    rules, later = context.rules, np.count_nonzero(values[at:] == values[at:])
    if not rules.confirming_rows <= later <= rules.shortest_run:
        return False
    present = values[values == values]
    return is_frozen(present, len(present) - rules.confirming_rows, context)


def _is_doubtful(change: "_Change | _Jump", shift: Shift, end: int | None) -> bool:
    """`end` is that of the new level, unless it still holds."""
    values, at, context = change.values, change.at, change.context
    rows, cycle = (end or len(values) - context.ahead) - at, context.cycle(len(values))
    period = cycle if min(rows, at) >= cycle else context.season
    count = min(rows, max(_MEASURED_SEASONS * context.season, _MEASURED_ROWS))
    if at < period or count < 1:
        return False
    new, old = values[at : at + count], change.old[:count]
    last = doubts.last_rows(values, at, count, period, context)
    if doubts.repeats_the_past(new, last, shift.applied(last), shift.applied(old)):
        return True
    if not isinstance(change, _Change) or end or rows > context.season:
        return False
    return doubts.changes_shape(new, old, shift.applied(old)) or (
        not change.is_clear and doubts.begins_in_a_lull(values, at, context)
    )


def _next_jump(values: Array, at: int, steps: list[Step], context: Context) -> int | None:
    """A far smaller one does not count: after a change of unit, mere noise looks like steps."""
    later = (each.row for each in steps if each.row > at and not each.slack)
    least = abs(values[at] - values[at - 1]) / context.rules.least_jump
    return min(
        (row for row in later if not abs(values[row] - values[row - 1]) < least), default=None
    )


def _in_order(steps: list[Step]) -> list[Step]:
    """An abrupt step is tried before the others that were found at its place."""
    abrupt = [each.row for each in steps if each.is_abrupt]

    def place(step: Step) -> tuple[int, bool, bool]:
        near = (row for row in abrupt if abs(row - step.row) <= step.slack)
        return next(near, step.row), not step.is_abrupt, not step.slack

    return sorted(steps, key=place)


class _Change:
    """The rows from a step on, beside the `old` values that they would have had without it.

    Attributes:
        drift, noise, jitter: Before a modest step, how far the level lay from the usual one, how
            far rows lay from that level, and how much they changed from one to the next.
        is_clear: Whether `steady_shift` found a step many times that noise, which holds its size.
    """

    def __init__(self, values: Array, at: int, is_modest: bool, context: Context) -> None:
        self.values, self.at, self.is_modest, self.context = values, at, is_modest, context
        self.least, self.noise, self.drift, self.jitter = np.fmin.reduce(values[:at]), 0.0, 0.0, 0.0
        self.old = _usual(values, at, np.arange(at, len(values)), context)
        self.is_clear = False
        if is_modest:
            self._allow_for_drift()

    def _allow_for_drift(self) -> None:
        """Weather moves a level by nearly as much as a modest step does."""
        rows = np.arange(max(0, self.at - max(self.context.season, _MEASURED_ROWS)), self.at)
        usual = _usual(self.values, rows[0], rows, self.context)
        usual, last = _pairs(usual, self.values[rows])
        if len(last) > 1:
            drift = self._fits(usual, last)[:1] or [Shift(1.0, 0.0)]
            self.old, self.noise = drift[0].applied(self.old), _miss(drift[0], usual, last)
            self.drift, self.jitter = abs(np.mean(last - usual)), np.std(np.diff(last - usual)) / 2

    def steady_shift(self, end: int) -> Shift | None:
        """The change, if the rows up to `end` bear it out."""
        rules, old, new = self.context.rules, self.old[: end - self.at], self.values[self.at : end]
        count = max(_MEASURED_SEASONS * self.context.season, _MEASURED_ROWS)
        before, after = _pairs(old[:count], new[:count])
        if len(after) < rules.confirming_rows or not (fits := self._fits(before, after)):
            return None
        misses, size = [_miss(each, before, after) for each in fits], abs(median(after - before))
        margin = _OFFSET_MARGIN if self.is_modest else 1
        best = -1 if misses[-1] < margin * misses[0] else 0
        shift = fits[best]
        noise = self.noise * max(1, abs(shift.gain))  # A gain raises the noise too.
        has_lasted = end == len(self.values) or end - self.at >= count
        is_held = has_lasted and misses[best] < _NOISE_FACTOR * noise
        is_large = abs(np.mean(after - before)) > _CLEAR_NOISES * self.noise
        self.is_clear = rules.trusts_clear_steps and is_held and is_large
        if self.is_modest and not self._is_telling(shift, size, before, after):
            return None
        if misses[best] >= max(rules.steadiness * size, _NOISE_FACTOR * noise):
            return None
        # A flood holds its level for a while, but its last rows are back at the old one.
        before, last = _pairs(old[-count:], new[-count:])
        holds = np.abs(last - shift.applied(before)).sum() <= np.abs(last - before).sum()
        return shift if holds else None

    def _is_telling(self, shift: Shift, size: float, before: Array, after: Array) -> bool:
        """Whether a step is modest and sudden, follows usual rows, and is no covariate's doing."""
        context, (least, most) = self.context, self.context.rules.modest_sizes
        level = min(np.abs(before).mean(), np.abs(after).mean())
        if not max(least * level, _LEAST_NOISES * self.noise, self.drift) < size < most * level:
            return False
        # Weather ramps up over hours, where a step is there at once.
        usual, own = _beside(self.values, self.at, context)
        jump = np.diff((own - usual).reshape(2, -1).mean(axis=1))[0]
        first = before[: context.rules.confirming_rows]
        jitter = self.jitter * (_CLEAR_JITTERS if self.is_clear else 1)
        if abs(jump) + jitter < _SUDDEN_SHARE * abs(np.mean(shift.applied(first) - first)):
            return False
        return not any(map(self._moves_too, context.known))

    def _moves_too(self, known: Array) -> bool:
        context, at = self.context, self.at
        end = min(at + context.season, len(known) - context.ahead)
        rows = np.arange(max(0, at - context.season), end)
        excess = known[rows] - _usual(known, rows[0], rows, context)
        before, after = (excess[side & ~np.isnan(excess)] for side in (rows < at, rows >= at))
        if not (len(before) and len(after)):
            return False
        return bool(abs(after.mean() - before.mean()) > _COVARIATE_MOVE * np.nanstd(known))

    def return_row(self, readings: Array, end: int | None) -> int | None:
        """The row from which the readings are back at the old level, if they soon are."""
        context, new = self.context, readings[self.at :]
        first = min(context.longest_spike, (end or len(readings)) - self.at)
        before, after = _pairs(self.old[:first], self.values[self.at :][:first])
        if len(after) < 2 or not (fits := self._fits(before, after)):
            return None
        longest = max(_TEMPORARY_DAYS * context.season * context.has_days, _MEASURED_ROWS)
        rows = np.flatnonzero(~np.isnan(self.old + new))[: longest + context.longest_spike]
        old, new = self.old[rows], new[rows]
        from_old, from_new = np.abs(new - old), np.abs(new - fits[0].applied(old))
        count = int((from_old - from_new).cumsum().argmax()) + 1
        if count > min(longest, len(rows) - 1):
            return None
        back = slice(count, count + context.longest_spike)
        has_returned = (from_new - from_old)[back].sum() > _RETURN_MISSES * from_new[
            :count
        ].mean() and 2 * from_old[back].sum() < np.abs(fits[0].applied(old) - old)[back].sum()
        return self.at + int(rows[count]) if has_returned else None

    def _fits(self, before: Array, after: Array) -> list[Shift]:
        """A gain, then an offset. Neither makes a value negative unless the series has such."""
        offset, least, fits = median(after - before), self.least, []
        has_one_sign = after.min() >= 0 or after.max() <= 0
        if least >= 0 and (old := before.sum()) > 0 and has_one_sign and (new := after.sum()):
            fits.append(Shift(new / old, 0.0))
        # One that used to rest at zero, as a solar plant does, is not moved below it by an offset.
        is_signed = min(least, after.min()) < 0 != np.fmin.reduce(self.values[: self.at // 2 + 1])
        return fits + [Shift(1.0, offset)] * bool(is_signed or least + offset >= 0)


class _Jump:
    """A change in a smooth series. Further than a few rows from it, the weather blurs its size."""

    def __init__(self, values: Array, at: int, context: Context) -> None:
        self.values, self.at, self.context, self.gain = values, at, context, 1.0
        self._before = 1.0
        usual, own = _beside(values, at, context)
        if np.fmin.reduce(values) > 0 and not np.isnan(own + usual).any():
            before, after = np.split(own / usual, 2)
            self.gain, self._before = after.mean() / before.mean(), before.mean()

    @property
    def old(self) -> Array:
        """What the rows from the jump on would have been without it."""
        rows = np.arange(self.at, len(self.values))
        return self._before * _usual(self.values, self.at, rows, self.context)

    def steady_shift(self, end: int) -> Shift | None:
        least, most = self.context.rules.modest_sizes
        size = max(self.gain, 1 / self.gain) - 1
        return Shift(self.gain, 0.0) if least < size < most else None

    def return_row(self, readings: Array, end: int | None) -> int | None:
        """The row of a jump that takes back most of this one."""
        if self.gain == 1:
            return None
        own = readings[self.at :][: _TEMPORARY_DAYS * self.context.season + 1]
        usual = _usual(self.values, self.at, self.at + np.arange(len(own)), self.context)
        jumps = np.diff(np.log(np.where(own > 0, own, np.nan) / usual))
        left = np.fmin(np.abs(jumps / np.log(self.gain) + 1), 1)
        return self.at + 1 + int(left.argmin()) if left.min(initial=1) < 0.5 else None


def _beside(values: Array, at: int, context: Context) -> tuple[Array, Array]:
    """The usual values and the real ones, of a few rows before `at` and as many from it on."""
    count = context.rules.confirming_rows
    rows = np.arange(at - count, at + count).clip(0, len(values) - 1)
    return _usual(values, rows[0], rows, context), values[rows]


def _onset(values: Array, step: Step, done: int, context: Context) -> int:
    """The row that best splits the rows near a modest step into two levels."""
    rows = np.arange(max(0, step.row - step.slack), min(step.row + step.slack, len(values)))
    excess = values[rows] - _usual(values, rows[0], rows, context)
    rows, excess = rows[excess == excess], excess[excess == excess]
    if len(rows) < 2:
        return done
    count = np.arange(1, len(rows))
    sums = np.cumsum(excess - excess.mean())[:-1]
    return int(rows[1 + np.argmax(sums**2 / (count * count[::-1]))])


def _usual(values: Array, at: int, rows: Array, context: Context) -> Array:
    """For each of these rows, its slot's usual value in the last cycles before the row `at`."""
    cycle = context.cycle(len(values))
    period = cycle if at >= cycle else context.season
    earlier = at + np.arange(period) - period * np.arange(1, _CYCLES + 1)[:, None]
    ordered = np.where(earlier < 0, np.nan, values.take(earlier, mode="clip"))
    ordered.sort(axis=0)
    count, slots = (ordered == ordered).sum(axis=0), np.arange(period)
    if context.has_days:  # A median passes over a holiday.
        middle = (ordered[(count - 1) // 2, slots] + ordered[count // 2, slots]) / 2
    else:
        middle = ordered.sum(axis=0, where=ordered == ordered) / np.where(count, count, np.nan)
    return middle[(rows - at) % period]


def _pairs(before: Array, after: Array) -> tuple[Array, Array]:
    is_seen = ~np.isnan(before + after)
    return before[is_seen], after[is_seen]


def _miss(shift: Shift, before: Array, after: Array) -> float:
    """One row in ten may be an outlier."""
    return float(np.sort(np.abs(after - shift.applied(before)))[-1 - len(after) // 10])
