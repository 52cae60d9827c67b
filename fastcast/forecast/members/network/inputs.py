"""The inputs of the network: one sample for each target, origin and step, in the window's units."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend
from fastcast.forecast.members.windows import panel_windows
from fastcast.forecast.task import Task
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.network import InputTables
from fastcast.plans.rows import Scaling
from fastcast.plans.windows import (
    PanelWindows,
    Statistic,
    Summary,
    WindowScaling,
    expect_summaries,
    rows_read,
)
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import harmonics
from fastcast.support.checks import Array
from fastcast.support.indexing import slices, take_windows
from fastcast.support.missing import first_present

# The windows that are copied at a time stay in the cache.
_WINDOW_VALUES = 2**18


class Samples(NamedTuple):
    """A target is `reference` + `scale` * what the network gives.

    Attributes:
        reference: (windows, steps).
        scale: (windows, 1). Zero for a window that never changed, and NaN if it cannot tell.
    """

    tables: InputTables
    reference: Array
    scale: Array


@record("network_inputs")
class NetworkInputs:
    """Tables of `Summary` rows, by how their statistics are scaled. The first five are taken once
    for each origin, and `slots` and `known` for each step.

    Attributes:
        basis: Three means, of which the first that has a value is the window's level; then its
            recent change, its usual change, and the change to fall back on, for its scale.
        levels: Measured from the level, in units of the scale.
        anomalies: Pairs, whose differences are taken in units of the scale.
        spreads: Given as the log of their ratio to the scale, plus `spread_offset`.
        plain, known: Shares are left as they are, and covariates standardised by `scaling`.
        slots: Measured from the first of them, which is the sample's reference.
        step_inputs: (horizon, inputs): functions of the step.
        products: Rows of an input at the origin and a step input, which are multiplied.
        ids: The series that have an indicator of their own.
        span: No row further back is read.
        calendar_harmonics: For each cycle but the week, whose days have indicators.
        recent_share: Of the recent change in the scale. The rest is the usual change.
        limit: No scaled input or answer is larger.
    """

    basis: Array
    levels: Array
    anomalies: Array
    spreads: Array
    plain: Array
    slots: Array
    known: Array
    scaling: Scaling
    step_inputs: Array
    products: Array
    ids: Array
    span: int
    calendar_harmonics: dict[str, int]
    recent_share: float = 0.7
    spread_offset: float = 0.1
    limit: float = 30.0

    def __post_init__(self) -> None:
        for table in (*self._at_origin, self.slots, self.known):
            expect_summaries(table)
        expect(
            len(self.basis) == 6 and len(self.slots) and self.span > 0, "the network has no basis"
        )
        expect(self.products.shape[1:] == (2,), "the products are misshapen")
        expect_array(self.step_inputs, "the inputs of the steps", None, None)

    def of(
        self,
        panel: Panel,
        targets: Array | int,
        origins: Array,
        task: Task,
        steps: Array | None = None,
        ages: Array | None = None,
    ) -> Samples:
        """For every step of the horizon, unless `steps` has a row of them for each origin. Where
        one of `ages` is less than the span, the series is taken for a new one of so many rows."""
        kernels, windows = (
            current_backend().windows,
            panel_windows(panel, targets, origins, task.horizon, steps),
        )
        seen = np.full(len(origins), self.span) if ages is None else np.minimum(ages, self.span)
        windows = windows._replace(starts=np.maximum(windows.starts, origins - seen))
        # A short history is drawn from many times over, so each window is summarised once.
        distinct: Array | slice = slice(None)
        which = np.arange(len(origins))
        if ages is not None:
            keys = (origins * panel.n_targets + windows.targets) * (self.span + 1) + seen
            _, distinct, which = np.unique(keys, return_index=True, return_inverse=True)
        some = PanelWindows(*windows[:3], *(each[distinct] for each in windows[3:]))
        by_origin, *sizes = self._by_origin(panel, some, seen[distinct] < self.span)
        level, scale, gain = (each[which] for each in sizes)
        table, scaling = np.vstack([self.slots, self.known]), self._step_scaling(level, gain)
        by_sample, reference = kernels.scaled_statistics(windows, table, scaling)
        if panel.vintages:
            self._write_as_published(panel, origins, windows.steps, by_sample)
        factors = self.step_inputs[:, self.products[:, 1]]
        products = by_origin[:, None, self.products[:, 0]][which] * (
            factors if steps is None else factors[steps]
        )
        count, each = windows.steps.shape[1], np.arange(len(reference))
        tables = [
            (by_origin, which.repeat(count)),
            (by_sample, each),
            (products.reshape(len(each), -1), each),
            (self.step_inputs, windows.steps.ravel()),
        ]
        if task.calendar.cycles:
            tables.append(self._calendar(panel, origins, steps, task))
        return Samples(tables, reference.reshape(-1, count), scale)

    def _by_origin(self, panel: Panel, windows: PanelWindows, is_new: Array) -> tuple[Array, ...]:
        """The inputs that all steps of a window share; and its level, scale and gain."""
        origins = windows.origins
        statistics = current_backend().windows.statistics(
            windows._replace(steps=0 * origins[:, None]), np.vstack(self._at_origin)
        )
        sizes = np.cumsum([len(table) for table in self._at_origin])[:-1]
        basis, levels, pairs, spreads, plain = np.hsplit(statistics, sizes)
        level, scale = self._level_and_scale(*basis.T[..., None])
        gain, (center, unit) = 1 / np.where(scale > 0, scale, np.inf), self._plain_scaling
        columns = [
            (levels - level) * gain,
            (pairs[:, ::2] - pairs[:, 1::2]) * gain,
            np.log(self.spread_offset + spreads * gain),
            np.arcsinh(level * gain),
            (plain - center) / unit,
            self._identities(panel, windows.targets, origins, is_new),
            panel.static_at(origins),
        ]
        by_origin = np.clip(np.hstack(columns), -self.limit, self.limit).astype(np.float32)
        by_origin[np.isnan(by_origin)] = 0
        return by_origin, level, scale, gain

    def _write_as_published(self, panel: Panel, origins: Array, steps: Array, out: Array) -> None:
        """Takes the known covariates' columns again, each origin from a window of its own."""
        assert panel.vintages
        own = np.flatnonzero(Summary(*self.known.T).channel >= panel.n_past)
        table, horizon = self.known[own], len(self.step_inputs)
        table[:, Summary._fields.index("channel")] -= panel.n_past
        center, unit = (each[own] for each in self._known_scaling)
        back, count = min(rows_read(table), self.span), steps.shape[1]
        starts = np.maximum(panel.starts[panel.series_of(origins)] - origins, -back)
        known = np.pad(panel.known, [(0, 0), (back, 0)])
        for part in slices(len(origins), 1 + _WINDOW_VALUES // (panel.n_known * (back + horizon))):
            values = take_windows(known, origins[part], back + horizon)
            values[..., back:] = panel.vintages.ahead(panel, origins[part])
            at = back + np.arange(values.shape[1]) * (back + horizon)
            values = np.ascontiguousarray(values).reshape(panel.n_known, -1)
            windows = PanelWindows(values, 0, horizon, 0 * at, at + starts[part], at, steps[part])
            scaled = (current_backend().windows.statistics(windows, table) - center) / unit
            rows = slice(part.start * count, part.stop * count)
            out[rows, len(self.slots) + own] = np.nan_to_num(scaled.clip(-self.limit, self.limit))

    @property
    def _at_origin(self) -> tuple[Array, ...]:
        return self.basis, self.levels, self.anomalies, self.spreads, self.plain

    @cached_property
    def _plain_scaling(self) -> tuple[Array, Array]:
        return self._standardising(self.plain)

    @cached_property
    def _known_scaling(self) -> tuple[Array, Array]:
        return self._standardising(self.known)

    def _standardising(self, table: Array) -> tuple[Array, Array]:
        s = Summary(*table.T)
        is_mean = (s.channel >= 0) & (s.statistic == Statistic.MEAN)
        has_unit = is_mean | (s.statistic == Statistic.CONTRAST)
        return self.scaling.mean[s.channel] * is_mean, np.where(
            has_unit, self.scaling.scale[s.channel], 1
        )

    def _level_and_scale(self, *basis: Array) -> tuple[Array, Array]:
        recent, usual, fallback = basis[3:]
        usual = first_present(usual, fallback)
        scale = self.recent_share * first_present(recent, usual) + (1 - self.recent_share) * usual
        level = first_present(*basis[:3])
        # Rounding in a mean must not pass for a change.
        return level, np.where(scale <= 1e-12 * np.abs(level), 0, scale)

    def _step_scaling(self, level: Array, gain: Array) -> WindowScaling:
        (center, unit), n = self._known_scaling, len(self.slots)
        centers, gains = np.zeros((2, len(level), n + len(unit)))
        centers[:, :1], centers[:, n:], gains[:, :n], gains[:, n:] = level, center, gain, 1 / unit
        return WindowScaling(centers, gains, n, self.limit)

    def _identities(self, panel: Panel, targets: Array, origins: Array, is_new: Array) -> Array:
        """Indicators of the target, and of the series. One that the fit never saw is their mean."""
        indicators, n = (
            targets[:, None] == np.arange(panel.n_targets * (panel.n_targets > 1)),
            len(self.ids),
        )
        if not n:
            return indicators
        series = match_ids(self.ids, panel.ids)[panel.series_of(origins), None]
        return np.hstack(
            [indicators, np.where((series < 0) | is_new[:, None], 1 / n, series == np.arange(n))]
        )

    def _calendar(
        self, panel: Panel, origins: Array, steps: Array | None, task: Task
    ) -> tuple[Array, Array]:
        """Once for each distinct time, since many series and origins share theirs."""
        ticks = panel.ticks_of(origins)
        if steps is None:
            firsts, which = np.unique(ticks, return_inverse=True)
            ticks = (firsts[:, None] + np.arange(task.horizon) * panel.step).ravel()
            index = which[:, None] * task.horizon + np.arange(task.horizon)
        else:
            ticks, index = np.unique(ticks[:, None] + steps * panel.step, return_inverse=True)
        columns = [
            np.rint(phase * 7) == np.arange(7)[:, None]
            if cycle == "week"
            else harmonics(phase, self.calendar_harmonics[cycle])
            for cycle, phase in task.calendar.phases(ticks).items()
        ]
        return np.vstack(columns).T.astype(np.float32, order="C"), index.ravel()
