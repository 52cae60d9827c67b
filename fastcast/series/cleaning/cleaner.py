"""The one cleaning stage, which fits, updates and forecasts all pass their rows through."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.cleaning.faults import Context, find_codes, find_faults, measure_jumps
from fastcast.series.cleaning.rules import Kind, Rules
from fastcast.series.cleaning.shifts import restate
from fastcast.series.cleaning.suspects import suspects
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most

# The tails of so many series stand for those of all.
_MEASURED_SERIES = 50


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
    """

    rules: Rules
    periods: tuple[int, ...]
    tails: Array
    seen: Array | None

    def __post_init__(self) -> None:
        expect_array(self.tails, "the tails", None)
        expect(len(self.periods) and min(self.periods) > 0, "the periods must be positive")

    @classmethod
    def learn(cls, panel: Panel, calendar: Calendar) -> tuple["Cleaner", Cleaned]:
        """The cleaner for later rows, and this panel as cleaned."""
        first = cls(Rules(), _periods(calendar), np.zeros(len(panel.values)), None)
        cleaned, tails = first.clean(panel), []
        for channel in cleaned.panel.values:
            some = at_most(np.arange(len(panel.ids)), _MEASURED_SERIES)
            jumps = (
                measure_jumps(
                    channel[panel.starts[s] : panel.ends[s]], first.rules, calendar.season
                )
                for s in some
            )
            ratios = [each.measure / each.usual for each in jumps if each and each.usual > 0]
            tails.append(np.median(ratios) if ratios else 0.0)
        return replace(first, tails=np.array(tails)).widened(cleaned.panel), cleaned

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
        values, kinds, changed = panel.values, None, np.zeros(len(panel.ids), bool)

        def writable() -> tuple[Array, Array]:
            if kinds is None:
                return values.copy(), np.zeros(values.shape, np.uint8)
            return values, kinds

        # Covariates come first, so that one that failed with the target does not explain it.
        for channel in reversed(range(len(values))):
            is_target = channel < panel.n_targets
            for series in np.flatnonzero(
                suspects(values[channel], panel.starts, self.periods, self.rules)
            ):
                rows = slice(panel.starts[series], panel.ends[series])
                known = values[panel.n_past if is_target else len(values) :, rows]
                context = self._context(panel, channel, known, ahead)
                found, steps = find_faults(values[channel, rows], context)
                own = np.where(found, np.nan, values[channel, rows])
                if is_target:
                    found[restate(own, steps, context)] = Kind.level_shift
                if found.any():
                    values, kinds = writable()
                    values[channel, rows], kinds[channel, rows], changed[series] = own, found, True
        for channel, low, high in self._bounds(panel) if bound else ():
            if len(outside := np.flatnonzero((values[channel] < low) | (values[channel] > high))):
                values, kinds = writable()
                values[channel, outside] = values[channel, outside].clip(low, high)
                kinds[channel, outside], changed[panel.series_of(outside)] = Kind.out_of_range, True
        return Cleaned(panel if kinds is None else replace(panel, values=values), kinds, changed)

    def without_codes(self, panel: Panel) -> Panel:
        """With only the targets' unmistakable codes as holes."""
        values, season = panel.values.copy(), self.periods[0]
        for channel in values[: panel.n_targets]:
            for series in np.flatnonzero(suspects(channel, panel.starts, self.periods, self.rules)):
                own = channel[panel.starts[series] : panel.ends[series]]
                own[find_codes(own, self.rules, season)] = np.nan
        return replace(panel, values=values)

    def _context(self, panel: Panel, channel: int, known: Array, ahead: int) -> Context:
        context = Context(self.rules, self.periods, float(self.tails[channel]), known, ahead)
        if self.seen is None or channel < panel.n_targets:
            return context
        return context._replace(normal=tuple(self.seen[:, channel - panel.n_targets]))

    def _bounds(self, panel: Panel) -> list[tuple[int, float, float]]:
        if self.seen is None:
            return []
        low, high = self.seen
        margin = self.rules.range_margin * (high - low) + 1e-6 * np.abs(high)
        return list(
            zip(range(panel.n_targets, len(panel.values)), low - margin, high + margin, strict=True)
        )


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
