"""Which windows a regression can use, and what it learns from each."""

from dataclasses import dataclass

import numpy as np

from fastcast.forecast.members.ridge.design import Design
from fastcast.forecast.members.ridge.windows import ScaledPanel, Windows
from fastcast.series.holes import count_in_spans
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges, take_windows

# The windows of one block stay in the second-level cache.
BLOCK_WINDOWS = 1024
# The oldest window of a series counts this much, and the newest 1.
OLDEST_WEIGHT = 0.4
# Squared error would let one window whose future dwarfs its past decide the fit, so beyond this
# many times its past, a window counts for less.
SURPRISE = 2


def readable(values: Array, panel: Panel, origins: Array, lookback: int) -> Array:
    """Whether each window lies within its series, and has at least half of its values."""
    begin, holes = origins - lookback, ~np.isfinite(values)
    inside = begin >= panel.starts[panel.series_of(origins)]
    return inside & (2 * count_in_spans(holes, begin, origins) <= lookback)


@dataclass(frozen=True)
class Samples:
    """`scaled` has short holes filled, while the answers come from `raw`, up to its `ends`."""

    scaled: ScaledPanel
    raw: Panel
    ends: Array
    design: Design

    def origins(self, target: int, begin: Array | int = 0, holes: float = 0.25) -> Array:
        """The windows from `begin` on that can be read, and miss at most this share of answers."""
        lookback, horizon, z = (
            self.scaled.scaler.lookback,
            self.scaled.horizon,
            self.scaled.z[target],
        )
        begin = np.maximum(begin, self.raw.starts + lookback)
        origins = concatenated_ranges(begin, np.maximum(self.ends - horizon + 1 - begin, 0))
        missing = np.isnan(self.raw.targets[target])
        outside = np.isnan(z) & ~np.isnan(self.scaled.panel.targets[target])
        usable = count_in_spans(missing, origins, origins + horizon) <= holes * horizon
        usable &= count_in_spans(outside, origins - lookback, origins + horizon) == 0
        return origins[usable & readable(z, self.raw, origins, lookback)]

    def block(self, target: int, origins: Array) -> tuple[Windows, Array, Array, Array]:
        """The windows, their inputs, their answers with NaN where missing, and their weights."""
        windows, series = self.scaled.windows(target, origins), self.raw.series_of(origins)
        actual = take_windows(self.raw.targets[target], origins, self.scaled.horizon)
        answers = self.scaled.residuals(actual, windows)
        age = (self.ends[series] - origins) / (self.ends - self.raw.starts)[series]
        size = np.sqrt(np.vecdot(windows.past, windows.past) / windows.past.shape[1]) + 1
        surprise = np.fmax.reduce(np.abs(answers), axis=1) / (SURPRISE * size)
        weight = OLDEST_WEIGHT**age / np.square(np.maximum(1, surprise))
        return windows, self.design.inputs(self.scaled, origins, windows), answers, weight
