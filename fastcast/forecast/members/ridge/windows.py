"""Windows of a panel in the units that a model learns in, and its forecasts back out of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.reference import windows as in_numpy
from fastcast.forecast.members.ridge.response import Response, ResponseRows, layers_of
from fastcast.forecast.members.windows import panel_windows
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import Scaling
from fastcast.plans.windows import OwnScaling, Statistic, expect_summaries, rows_read, spread_out
from fastcast.series.holes import fill_by_season
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

# An amplitude is steady over so many rows and seasons, and may drift this far past its range.
_AMPLITUDE_ROWS, _AMPLITUDE_SEASONS, _AMPLITUDE_SLACK = 100, 14, 1.2

TRANSFORMS: dict[str, Callable[[Array], Array]] = {
    "none": lambda y: y,
    "log": lambda y: current_backend().windows.logarithms(y),
    "sqrt": np.sqrt,
}
# The scale of a window of zeros, which is then forecast as exactly zero.
_NO_SCALE = 1e-100


def transformed(targets: Array, transform: str) -> Array:
    """Values outside the transform's domain come out as missing."""
    with np.errstate(invalid="ignore"):
        return TRANSFORMS[transform](targets)


@record("unit_guard")
class UnitGuard:
    """A model of one series learns in its units. A history whose amplitude lies outside the range
    that the fit saw is scaled to the amplitude that the fit saw last, and its forecast back.

    Attributes:
        amplitude: The one summary that measures it.
        known: Rows lowest, last and highest, for each target.
    """

    amplitude: Array
    known: Array

    def __post_init__(self) -> None:
        expect_summaries(self.amplitude)
        expect_array(self.known, "the amplitudes", 3, None)

    @classmethod
    def learn(cls, panel: Panel, season: int) -> "UnitGuard":
        rows = max(_AMPLITUDE_ROWS, _AMPLITUDE_SEASONS * season)
        summary = spread_out(Statistic.CHANGE, rows, season, lag=max(1, season // 2))
        table = np.array([summary], np.int64)
        origins = np.linspace(min(rows, panel.n_rows), panel.n_rows - 1, 500).astype(np.int64)
        origins = np.append(origins.clip(max=panel.n_rows), panel.n_rows)
        seen = np.nan_to_num(
            [_amplitudes(table, panel, t, origins) for t in range(panel.n_targets)]
        )
        known = [
            seen.min(axis=1) / _AMPLITUDE_SLACK,
            seen[:, -1],
            seen.max(axis=1) * _AMPLITUDE_SLACK,
        ]
        return cls(table, np.array(known))

    def factors(self, panel: Panel, target: int, origins: Array) -> Array:
        (low, last, high), now = (
            self.known[:, target],
            _amplitudes(self.amplitude, panel, target, origins),
        )
        is_new = ((now < low) | (now > high)) & (now > 0) & (last > 0)
        return np.where(is_new, now / (last or 1), 1)[:, None]


def _amplitudes(table: Array, panel: Panel, target: int, origins: Array) -> Array:
    windows = panel_windows(panel, target, origins, 0, 0 * origins[:, None])
    return current_backend().windows.statistics(windows, table)[:, 0]


@record("window_scaler")
class WindowScaler:
    """
    Attributes:
        anchor: What a window is measured from: "mean", the training mean; "level", its own last
            season; or "window", its level and its own scale, which suits series of any size.
        center, unit: For each transformed target, its mean and its usual change over a season.
        reach: For each target, how far its level strayed from `center`. Beyond that the "mean"
            anchor follows the level, since a series that has moved for good will not revert.
        scaling: Of every channel of the panel, before any transform.
        response_unit: For each target, the spread of its response.
        level_rows: The last rows of a window, whose mean is its level.
        change_lag: A window's scale is its mean absolute change over so many rows.
        scale_floor: The shares of a window's spread and level that are added to its scale.
        gain_prior: The share of a window's rows that the prior of the response's gain is worth.
        gain_evidence: At a level that the fit never saw, the squared standard errors by which the
            response's gain must differ from 1 to be changed; and the most that it can become.
            None keeps it at 1.
        log_headroom: How far above a window's peak a forecast of the log can lie.
        residual_reach: As `reach`, for the level that the response leaves unexplained.
        settles: Whether the pull toward the mean fades beyond a reach, and ends at twice that.
        rounds_as_numpy: For models that took a rounding error of their windows for an input, and
            so give their answers only with the arithmetic that they were fitted with.
        guard: Rescales a history that is in another unit. None leaves it as it is.
    """

    lookback: int
    season: int
    transform: str
    anchor: str
    center: Array
    unit: Array
    reach: Array
    scaling: Scaling
    response: Response | None
    response_unit: Array
    level_rows: int
    change_lag: int
    scale_floor: tuple[float, float] = (1e-3, 1e-9)
    gain_prior: float = 0.05
    gain_evidence: tuple[float, float] | None = None
    log_headroom: float = 5
    guard: UnitGuard | None = None
    residual_reach: Array | None = None
    settles: bool = False
    rounds_as_numpy: bool = True

    def __post_init__(self) -> None:
        expect(self.transform in TRANSFORMS, "unknown transform")
        expect(0 < self.level_rows <= self.lookback and self.change_lag > 0, "impossible window")
        for name in ("center", "unit", "reach", "response_unit"):
            expect_array(getattr(self, name), f"the targets' {name}", len(self.center))
        if self.residual_reach is not None:
            expect_array(self.residual_reach, "the residuals' reach", len(self.center))

    @property
    def span(self) -> int:
        """The rows before an origin that its forecast depends on."""
        span = self.lookback + (self.response.regressors.memory if self.response else 0)
        return max(span, rows_read(self.guard.amplitude)) if self.guard else span

    @property
    def period(self) -> int:
        """The season, if a window holds a whole one."""
        return self.season if self.season <= self.lookback else 1

    def reverting(self, distance: Array, reach: float) -> Array:
        """The part of a level's distance from the mean that is expected to pass."""
        most = np.clip(2 * reach - np.abs(distance), 0, reach) if self.settles else reach
        return np.clip(distance, -most, most)

    def bind(
        self, panel: Panel, origins: Array, horizon: int, response: ResponseRows | None = None
    ) -> "ScaledPanel":
        """For the windows of these origins. Their `response` may have been computed already."""
        if response is None and self.response:
            response = self.response.of(panel, origins, self.lookback, horizon)
        if self.rounds_as_numpy and self.transform == "log":
            z = in_numpy.logarithms(panel.targets)
        else:
            z = transformed(panel.targets, self.transform)
        return ScaledPanel(self, panel, horizon, z, response)


class Windows(NamedTuple):
    """Of one target. z = baseline + scale * residual, where z is the transformed target.

    Attributes:
        past: (windows, lookback) residuals.
        response: (windows, lookback + horizon), of about unit size, or with no columns.
        baseline: (windows, horizon), or (windows, 1) if it is level.
        roughness: The log of how much a window changes over a season, against its spread.
        size: What the target was divided by, before its transform.
    """

    past: Array
    response: Array
    baseline: Array
    scale: Array
    roughness: Array
    size: Array


@dataclass(frozen=True)
class ScaledPanel:
    scaler: WindowScaler
    panel: Panel
    horizon: int
    z: Array
    response: ResponseRows | None

    @cached_property
    def covariates(self) -> Array:
        """Standardised, with the training mean where a value is missing."""
        scaling, first = self.scaler.scaling, self.panel.n_targets
        mean, scale = scaling.mean[first:, None], scaling.scale[first:, None]
        return np.nan_to_num((self.panel.values[first:] - mean) / scale)

    def known_ahead(self, origins: Array) -> Array:
        """(known, origins, horizon), as in `covariates`, of a panel that has vintages."""
        assert self.panel.vintages
        return np.array([self.panel.vintages.by_step(each, origins) for each in self._layers])

    @cached_property
    def _layers(self) -> Array:
        """(known, layers, rows)."""
        layers = (replace(self, panel=each).covariates for each in layers_of(self.panel))
        return np.stack([each[self.panel.n_observed :] for each in layers], axis=1)

    def windows(self, target: int, origins: Array) -> Windows:
        scaler, lookback = self.scaler, self.scaler.lookback
        recent = slice(lookback - scaler.level_rows, lookback)
        past = take_windows(self.z[target], origins - lookback, lookback)
        fill_by_season(past, scaler.season)
        size = (
            scaler.guard.factors(self.panel, target, origins) if scaler.guard else np.ones((1, 1))
        )
        if (size != 1).any():
            unit = transformed(size, scaler.transform)
            past = past - unit if scaler.transform == "log" else past * (1 / unit)
        response = self._response_of(target, origins)
        if scaler.anchor == "window":
            own = OwnScaling(
                scaler.level_rows,
                scaler.change_lag,
                *scaler.scale_floor,
                _NO_SCALE,
                scaler.gain_prior,
            )
            kernels = in_numpy if scaler.rounds_as_numpy else current_backend().windows
            found = kernels.standardise(own, past, response)
            scale, spread = found[:, 0], found[:, 1]
            roughness = np.log(scale / (spread + own.of_spread * scale))
            return Windows(past, response, found[:, 2:], scale[:, None], roughness, size)
        level = past[:, recent].mean(axis=1, keepdims=True)
        reach = scaler.reach[target]
        has_moved = np.abs(level[:, 0] - scaler.center[target]) > reach
        if scaler.anchor == "mean":
            level -= scaler.reverting(level - scaler.center[target], reach)
        past -= level
        scale, roughness = np.full_like(level, scaler.unit[target]), np.zeros(len(origins))
        if self.response is not None:
            if scaler.anchor != "mean":
                response -= response[:, recent].mean(axis=1, keepdims=True)
            if scaler.gain_evidence and has_moved.any():
                pair = past[has_moved], response[has_moved, :lookback]
                response[has_moved] *= _changed_gain(*pair, *scaler.gain_evidence)
            past -= response[:, :lookback]
            level = level + response[:, lookback:]
            if scaler.residual_reach is not None:
                left, most = past[:, recent].mean(axis=1)[:, None], scaler.residual_reach[target]
                past -= (excess := left - scaler.reverting(left, most))
                level += excess
            response *= 1 / scaler.response_unit[target]
        past *= 1 / scaler.unit[target]
        return Windows(past, response, level, scale, roughness, size)

    def residuals(self, actual: Array, windows: Windows) -> Array:
        """What a model should answer for these windows, given the actual values ahead."""
        return (
            transformed(actual / windows.size, self.scaler.transform) - windows.baseline
        ) / windows.scale

    def restore(self, windows: Windows, residuals: Array, variance: Array | float = 0) -> Array:
        """The forecasts. Given the residuals' variance, they are expected values: undoing a
        transform alone would give the median."""
        scale = windows.scale * (windows.scale > _NO_SCALE)
        scaler, z = self.scaler, windows.baseline + scale * residuals
        if scaler.transform == "none":
            return z * windows.size
        spread = variance * np.square(scale)
        if scaler.transform == "sqrt":
            return (np.square(np.maximum(z, 0)) + spread) * windows.size
        # A wild residual must not be raised to a power.
        peak = windows.baseline.mean(axis=1) + windows.scale[:, 0] * windows.past.max(axis=1)
        return (
            np.exp(np.minimum(z, peak[:, None] + scaler.log_headroom))
            * (1 + spread / 2)
            * windows.size
        )

    def _response_of(self, target: int, origins: Array) -> Array:
        """Over each window and its horizon; or with no columns."""
        if self.response is None:
            return np.empty((len(origins), 0))
        lookback = self.scaler.lookback
        starts = origins - lookback + self.response.shift[self.panel.series_of(origins)]
        response = take_windows(self.response.values[target], starts, lookback + self.horizon)
        if self.response.layers is not None:
            assert self.panel.vintages
            response[:, lookback:] = self.panel.vintages.by_step(
                self.response.layers[target], origins
            )
        return response


def _row_products(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]


def _changed_gain(past: Array, response: Array, evidence: float, most: float) -> Array:
    """The regression of the window's steps on the response's, shrunk toward 1."""
    steps = np.diff(response)
    misses, power = np.diff(past) - steps, _row_products(steps, steps) + 1e-100
    change = _row_products(misses, steps) / power
    misses -= change * steps
    doubt = evidence * _row_products(misses, misses) / steps.shape[1] / power
    return np.clip(1 + change * np.maximum(0, 1 - doubt / (change**2 + 1e-100)), 0, most)
