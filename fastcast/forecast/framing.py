"""Windows of a panel in the units that a model learns in, and its forecasts back out of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastcast.forecast.response import Response, ResponseRows
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.rows import Scaling
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows

TRANSFORMS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "none": (lambda y: y, lambda z: z),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, lambda z: np.square(np.maximum(z, 0))),
}


def transformed(targets: Array, transform: str) -> Array:
    """Values outside the transform's domain come out not finite, and callers pass over them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return TRANSFORMS[transform][0](targets)


@record("framing")
class Framing:
    """
    Attributes:
        anchor: What a window is measured from: "mean", the training mean; "level", its own last
            season; or "window", its level and its own scale, which suits series of any size.
        center, unit: For each transformed target, its mean and its usual change over a season.
        reach: For each target, how far its level strayed from `center`. Beyond that the "mean"
            anchor follows the level, since a series that has moved for good will not revert.
        response_unit: For each target, the spread of its response.
        scaling: Of every channel of the panel, before any transform.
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

    def __post_init__(self) -> None:
        expect(self.transform in TRANSFORMS and self.lookback > 0, "unknown framing")
        for name in ("center", "unit", "reach", "response_unit"):
            expect_array(getattr(self, name), f"the targets' {name}", len(self.center))

    @property
    def span(self) -> int:
        """The rows before an origin that its forecast depends on."""
        return self.lookback + (self.response.drivers.memory if self.response else 0)

    @property
    def period(self) -> int:
        """The season, if a window holds a whole one."""
        return self.season if self.season <= self.lookback else 1

    def bind(self, panel: Panel) -> "Framed":
        response = self.response.of(panel) if self.response else None
        return Framed(self, panel, transformed(panel.targets, self.transform), response)


@dataclass(frozen=True)
class Frame:
    """Windows of one target. z = baseline + scale * residual, where z is the transformed target.

    Attributes:
        past: (windows, lookback) residuals.
        response: (windows, lookback + horizon), of about unit size, or with no columns.
        baseline: (windows, horizon), or (windows, 1) if it is level.
        roughness: The log of how much a window changes over a season, against its spread.
    """

    past: Array
    response: Array
    baseline: Array
    scale: Array
    roughness: Array

    @cached_property
    def peak(self) -> Array:
        """About the highest z of each window."""
        level = self.baseline.mean(axis=1, keepdims=True)
        return level + self.scale * self.past.max(axis=1, keepdims=True)


@dataclass(frozen=True)
class Framed:
    framing: Framing
    panel: Panel
    z: Array
    response: ResponseRows | None

    @cached_property
    def covariates(self) -> Array:
        scaling, first = self.framing.scaling, self.panel.n_targets
        mean, scale = scaling.mean[first:, None], scaling.scale[first:, None]
        return (self.panel.values[first:] - mean) / scale

    def frame(self, target: int, origins: Array) -> Frame:
        framing, lookback = self.framing, self.framing.lookback
        recent = slice(lookback - min(lookback, max(framing.season, 4)), lookback)
        past = take_windows(self.z[target], origins - lookback, lookback)
        level = past[:, recent].mean(axis=1, keepdims=True)
        reach = framing.reach[target]
        has_moved = np.abs(level[:, 0] - framing.center[target]) > reach
        if framing.anchor == "mean":
            level = np.clip(framing.center[target], level - reach, level + reach)
        past -= level
        scale, roughness = np.full_like(level, framing.unit[target]), np.zeros(len(origins))
        if framing.anchor == "window":
            scale, spread, roughness = _own_scale(past, level, framing.season)
        response = np.empty((len(origins), 0))
        if self.response is not None:
            starts = origins - lookback + self.response.shift[self.panel.series_of(origins)]
            span = lookback + self.panel.horizon
            response = take_windows(self.response.values[target], starts, span)
            if framing.anchor != "mean":
                response -= response[:, recent].mean(axis=1, keepdims=True)
            if framing.anchor == "window":
                response *= _gain(past, response[:, :lookback], spread)
            elif has_moved.any() and lookback > 8:
                gain = _changed_gain(past[has_moved], response[has_moved, :lookback])
                response[has_moved] *= gain
            past -= response[:, :lookback]
            level = level + response[:, lookback:]
            response /= scale if framing.anchor == "window" else framing.response_unit[target]
        past /= scale
        return Frame(past, response, level, scale, roughness)

    def residuals(self, target: int, origins: Array, frame: Frame) -> Array:
        """What a model should answer for this frame."""
        z = take_windows(self.z[target], origins, self.panel.horizon)
        return (z - frame.baseline) / frame.scale

    def restore(self, frame: Frame, residuals: Array) -> Array:
        z = frame.baseline + frame.scale * residuals
        if self.framing.transform == "log":
            # A wild residual must not be raised to a power.
            np.minimum(z, frame.peak + 5, out=z)
        return TRANSFORMS[self.framing.transform][1](z)


def _row_products(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]


def _own_scale(past: Array, level: Array, season: int) -> tuple[Array, Array, Array]:
    """For windows less their level: their usual seasonal change, spread and roughness."""
    lookback = past.shape[1]
    spread = np.sqrt(_row_products(past, past) / lookback)
    lag = season if 1.5 * season <= lookback else 1
    changes = past[:, lag:] - past[:, :-lag]
    scale = np.abs(changes, out=changes).sum(axis=1, keepdims=True) / max(1, lookback - lag)
    scale += 1e-3 * spread + 1e-9 * np.abs(level) + 1e-100
    return scale, spread, np.log(scale / (spread + 1e-3 * scale))[:, 0]


def _gain(past: Array, response: Array, spread: Array) -> Array:
    """How strongly each window follows a response that was learned at unit spread. Where the
    window has seen little of the response, its own spread stands in."""
    prior = 0.05 * past.shape[1]
    followed = _row_products(past, response) + prior * spread
    return followed / (_row_products(response, response) + prior)


def _changed_gain(past: Array, response: Array) -> Array:
    """At a level that the fit never saw, the response may be too strong or too weak. The gain
    leaves 1 only as far as the window's steps show that beyond three standard errors."""
    steps = np.diff(response)
    misses, power = np.diff(past) - steps, _row_products(steps, steps) + 1e-100
    change = _row_products(misses, steps) / power
    misses -= change * steps
    doubt = 9 * _row_products(misses, misses) / steps.shape[1] / power
    return np.clip(1 + change * np.maximum(0, 1 - doubt / (change**2 + 1e-100)), 0, 10)
