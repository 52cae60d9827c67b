"""The one cleaning stage, which fits, updates and forecasts all pass their rows through."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.faults import Faults, find_codes, find_faults
from fastcast.series.cleaning.holidays import Holidays, pardon
from fastcast.series.cleaning.jumps import matrices, measure_jumps
from fastcast.series.cleaning.novelty import unprecedented_rows
from fastcast.series.cleaning.rules import Kind, Rules
from fastcast.series.cleaning.shifts import restate
from fastcast.series.cleaning.steps import Step, abrupt_steps, modest_steps, sharp_steps
from fastcast.series.cleaning.suspects import suspects
from fastcast.series.cleaning.switches import spare_switch
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY, TimeAxis
from fastcast.series.time.calendar import Calendar
from fastcast.series.time.holidays import HolidayCalendar
from fastcast.series.wall_clock import on_wall_clock, wall_axis
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

# The tails of so many series stand for those of all.
_MEASURED_SERIES = 50
# On, off and missing.
_SWITCH_VALUES = 3


class Cleaned(NamedTuple):
    """
    Attributes:
        panel: With faults as holes. It is the panel that was given, if nothing changed.
        kinds: The Kind of each value, or None if there is no fault.
        changed: For each series, whether any of its values did.
    """

    panel: Panel
    kinds: Array | None
    changed: Array


@record("cleaner")
class Cleaner:
    """
    Attributes:
        periods: The season, then the longer cycles, in rows.
        tails: For each channel, how large its rare jumps were in the fit, over its usual ones. A
            calm month of prices must not make the next spike a fault.
        seen: Rows least and largest, of each covariate so far. None before the fit.
        seeks_modest_steps: Whether a change of level is followed though no one jump stands out.
        irrelevant: Known channels that say nothing of the targets, and so explain no jump.
        axis: That of the rows, if its clocks may change.
        holidays: On these days, an unusual value is no fault and no change of level.
    """

    rules: Rules
    periods: tuple[int, ...]
    tails: Array
    seen: Array | None
    seeks_modest_steps: bool = False
    irrelevant: tuple[int, ...] = ()
    axis: TimeAxis | None = None
    holidays: Holidays | None = None

    def __post_init__(self) -> None:
        expect_array(self.tails, "the tails", None)
        expect(len(self.periods) and min(self.periods) > 0, "the periods must be positive")

    @classmethod
    def learn(
        cls, panel: Panel, calendar: Calendar, holidays: HolidayCalendar | None = None
    ) -> tuple["Cleaner", Cleaned]:
        """The cleaner for later rows, and this panel as cleaned."""
        axis = None if wall_axis(calendar.axis) == calendar.axis else calendar.axis
        rules = Rules(doubts_steps=True, trusts_clear_steps=True, spares_switches=True)
        first = cls(rules, _periods(calendar), np.zeros(len(panel.values)), None, True, (), axis)
        first = replace(first, holidays=Holidays(holidays, calendar.axis) if holidays else None)
        cleaned, tails = first.clean(panel), []
        some = at_most(np.arange(len(panel.ids)), _MEASURED_SERIES)
        for channel in cleaned.panel.values:
            ratios: list[float] = []
            for _, matrix in matrices(channel, panel.starts[some], panel.lengths[some]):
                jumps = measure_jumps(matrix, first.rules, calendar.season)
                ratios.extend(jumps.measure[jumps.usual > 0] / jumps.usual[jumps.usual > 0])
            tails.append(np.median(ratios) if ratios else 0.0)
        return replace(first, tails=np.array(tails)).widened(cleaned.panel), cleaned

    def relying_on(self, used: set[int], panel: Panel) -> "Cleaner":
        """With only the `used` channels, and switches: a closure can be too rare to show."""
        unused = (each for each in range(panel.n_past, len(panel.values)) if each not in used)
        measures = (each for each in unused if len(np.unique(panel.values[each])) > _SWITCH_VALUES)
        return replace(self, irrelevant=tuple(measures))

    def check(self, panel: Panel) -> None:
        expect(len(self.tails) == len(panel.values), "the cleaner does not fit")
        expect(
            self.seen is None or self.seen.shape == (2, len(self.tails) - panel.n_targets),
            "wrong ranges",
        )

    def widened(self, panel: Panel) -> "Cleaner":
        """Having seen these covariates too. One that never varied in the fit has no effect until
        the next fit, so its new values stay out of range."""
        values = panel.values[panel.n_targets :]
        if self.seen is not None:
            values = np.hstack(
                [np.where(np.ptp(self.seen, axis=0)[:, None], values, np.nan), self.seen.T]
            )
        return replace(
            self, seen=np.array([each.reduce(values, axis=1) for each in (np.fmin, np.fmax)])
        )

    def clean(self, panel: Panel, bound: bool = True, ahead: int = 0) -> Cleaned:
        """Judges each series by all of its rows, so the panel must end where a forecast's knowledge
        does. With `bound`, covariates are held near the range that has been seen. The last `ahead`
        rows of each series are its future."""
        draft = _Draft(panel)
        # Covariates come first, so that one that failed with the target does not explain it.
        for channel in reversed(range(len(panel.values))):
            self._clean_channel(draft, channel, self._context(panel, channel, ahead))
        for channel, low, high in self._bounds(panel) if bound and self.seen is not None else ():
            own = draft.values[channel]
            if len(outside := np.flatnonzero((own < low) | (own > high))):
                draft.write(channel, outside, own[outside].clip(low, high), Kind.out_of_range)
                draft.changed[panel.series_of(outside)] = True
        cleaned = panel if draft.kinds is None else replace(panel, values=draft.values)
        return Cleaned(cleaned, draft.kinds, draft.changed)

    def _clean_channel(self, draft: "_Draft", channel: int, context: Context) -> None:
        panel, jumps, flat = draft.panel, dict[int, list[int]](), dict[int, Array]()
        given, is_target = panel.values[channel], channel < panel.n_targets
        relevant = [
            at
            for at in range(panel.n_past, len(panel.values))
            if is_target and at not in self.irrelevant
        ]
        found, examined = suspects(given, panel.starts, context), dict[bytes | int, Faults]()
        for series in np.flatnonzero(found.faulty).tolist():
            rows = _rows_of(panel, series)
            # Many series often share a covariate, such as the weather.
            if (key := series if is_target else given[rows].tobytes()) not in examined:
                own = context._replace(known=draft.values[relevant, rows]) if relevant else context
                examined[key] = find_faults(given[rows], own, found.erratic[series])
            kinds, jumps[series], flat[series] = examined[key]
            if not np.count_nonzero(kinds):
                continue
            if is_target and self.holidays:
                pardon(kinds, given[rows], self.holidays.of(panel.select([series])), self.rules)
            if not is_target and self.rules.spares_switches:
                kinds = spare_switch(kinds, given[rows], panel.targets[:, rows], context)
            if kinds.any():
                draft.write(channel, rows, np.where(kinds, np.nan, given[rows]), kinds)
                draft.changed[series] = True
        if not is_target:
            return
        self._follow_levels(draft, channel, jumps, np.flatnonzero(found.jumpy), relevant, context)
        for series, own_rows in flat.items():
            draft.mark(channel, panel.starts[series] + own_rows, Kind.flat)
        may_be_novel = found.jumpy | found.signed
        starts, lengths = panel.starts[may_be_novel], panel.lengths[may_be_novel]
        novel = unprecedented_rows(draft.values[channel], starts, lengths, context)
        draft.mark(channel, novel, Kind.unprecedented)

    def _follow_levels(
        self,
        draft: "_Draft",
        channel: int,
        jumps: dict[int, list[int]],
        jumpy: Array,
        relevant: list[int],
        context: Context,
    ) -> None:
        """`jumps` are the rows at which the search for faults saw a series' level change."""
        panel, given = replace(draft.panel, values=draft.values), draft.panel.values[channel]
        steps = self._steps(panel, channel, jumpy, context)
        moved = np.array(sorted({*steps, *filter(jumps.get, jumps)}), np.int64)
        if not len(moved):
            return
        wall = some = panel.select(moved)
        position, by_place = np.arange(some.n_rows), dict(enumerate(steps[at] for at in moved))
        if self.axis:
            # These few are examined again, beside earlier days at the same local time.
            wall, locate = on_wall_clock(some, self.axis)
            position = locate(position)
            by_place = self._steps(wall, channel, np.flatnonzero(np.isin(moved, jumpy)), context)
        for at, series in enumerate(moved.tolist()):
            rows, slots = _rows_of(panel, series), _rows_of(wall, at)
            places = position[_rows_of(some, at)] - slots.start
            found = [Step(int(places[row])) for row in jumps.get(series, [])]
            found += _agreed(by_place[at], steps[series], places) if self.axis else steps[series]
            if self.holidays:
                found = self.holidays.other_steps(found, some.select([at]), places)
            kinds, values = draft.kinds_of(channel, rows), draft.values[channel, rows]
            if relevant:
                context = context._replace(known=wall.values[relevant, slots])
            if self.axis:
                level = wall.values[channel, slots]
                level = _restated(level, places, values, given[rows], kinds, found, context)
            else:
                restate(level := values.copy(), given[rows], kinds, found, context)
            if kinds.any() or draft.changed[series]:
                draft.write(channel, rows, level, kinds)
                draft.changed[series] = True

    def _steps(
        self, panel: Panel, channel: int, jumpy: Array, context: Context
    ) -> defaultdict[int, list[Step]]:
        values, steps = panel.values[channel], defaultdict[int, list[Step]](list)
        for seek in (sharp_steps, abrupt_steps)[: 1 + self.seeks_modest_steps]:
            for at, step in seek(values, panel.starts[jumpy], panel.lengths[jumpy], context):
                steps[int(jumpy[at])].append(step)
        if self.seeks_modest_steps:
            for series, step in modest_steps(values, panel.starts, panel.lengths, context):
                steps[series].append(step)
        return steps

    def without_codes(self, panel: Panel) -> Panel:
        """With only the targets' unmistakable codes as holes."""
        values, season = panel.values.copy(), self.periods[0]
        for channel in values[: panel.n_targets]:
            found = suspects(channel, panel.starts, Context(self.rules, self.periods))
            for series in np.flatnonzero(found.faulty):
                own = channel[panel.starts[series] : panel.ends[series]]
                own[find_codes(own, self.rules, season)] = np.nan
        return replace(panel, values=values)

    def _context(self, panel: Panel, channel: int, ahead: int) -> Context:
        context = Context(self.rules, self.periods, float(self.tails[channel]), ahead=ahead)
        context = context._replace(is_known=channel >= panel.n_past)
        if self.seen is None or channel < panel.n_targets:
            return context
        return context._replace(normal=tuple(self.seen[:, channel - panel.n_targets]))

    def bounds(self) -> Array:
        """Rows least and largest: how far each covariate may go."""
        assert self.seen is not None
        low, high = self.seen
        margin = self.rules.range_margin * (high - low) + 1e-6 * np.abs(high)
        return np.array([low - margin, high + margin])

    def _bounds(self, panel: Panel) -> list[tuple[int, float, float]]:
        return list(zip(range(panel.n_targets, len(panel.values)), *self.bounds(), strict=True))


class _Draft:
    """A panel's values while they are cleaned. Most need no change, and are then never copied."""

    def __init__(self, panel: Panel) -> None:
        self.panel, self.values, self.changed = panel, panel.values, np.zeros(len(panel.ids), bool)
        self.kinds: Array | None = None

    def write(self, channel: int, rows: Array | slice, values: Array, kinds: Array | Kind) -> None:
        if self.kinds is None:
            self.values, self.kinds = self.values.copy(), np.zeros(self.values.shape, np.uint8)
        self.values[channel, rows], self.kinds[channel, rows] = values, kinds

    def mark(self, channel: int, rows: Array, kind: Kind) -> None:
        """Lists values that stay as they are."""
        if len(rows):
            self.write(channel, rows, self.values[channel, rows], kind)

    def kinds_of(self, channel: int, rows: slice) -> Array:
        if self.kinds is None:
            return np.zeros(rows.stop - rows.start, np.uint8)
        return self.kinds[channel, rows].copy()


def _rows_of(panel: Panel, series: int) -> slice:
    return slice(panel.starts[series], panel.ends[series])


def _agreed(on_wall: list[Step], steps: list[Step], places: Array) -> list[Step]:
    """Those found `on_wall` that the change of the clocks does not explain. The `steps` were found
    in the rows as given, which lie at these `places` of the wall clock."""
    # Where the wall clock leaves out an hour, a steady trend seems to jump.
    seams = places[:-1][np.diff(places) <= 0] + 1
    # A timer that ignores the change of the clocks makes a jump on the wall clock alone.
    abrupt = places[[each.row for each in steps if each.is_abrupt]]
    own = (each for each in on_wall if not each.is_abrupt or each.row in abrupt)
    return [each for each in own if each.slack or each.row not in seams]


def _restated(
    wall: Array,
    places: Array,
    values: Array,
    given: Array,
    kinds: Array,
    steps: list[Step],
    context: Context,
) -> Array:
    """One series' `values`, restated at their `places` on the `wall` clock. Changes `kinds`."""
    level, raw, marks = wall.copy(), wall.copy(), np.zeros(len(wall), np.uint8)
    raw[places], marks[places] = given, kinds
    before = marks.copy()
    restate(level, raw, marks, steps, context)
    np.copyto(kinds, marks[places], where=(marks != before)[places])
    old, new = wall[places], level[places]
    # The wall clock lacks the second pass of a repeated hour, which moves as the first does.
    is_second = (values != old) & ~(np.isnan(values) & np.isnan(old))
    return np.where(is_second, values + np.nan_to_num(new - old), new)


def _periods(calendar: Calendar) -> tuple[int, ...]:
    """A month has 28 to 31 days. A year recurs by the weekday after 364 days, and by the date
    after 365 or 366. Where the clocks change, a day can be an hour shorter or longer."""
    axis, hour = calendar.axis, DAY // 24 // calendar.axis.step * (calendar.axis.unit == "instant")
    rows = [
        round(days * DAY / axis.duration)
        for days in (7, 28, 29, 30, 31, 364, 365, 366)
        if axis.is_dated
    ]
    rows = [calendar.season, *(each for each in rows if each > calendar.season)]
    return tuple(dict.fromkeys(max(1, n + shift) for shift in (0, hour, -hour) for n in rows))
