"""Seasonal naive: the baseline, and the member that answers when no other can."""

from typing import Any, Self

import numpy as np

from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import expect, record
from fastcast.series.panel import Panel
from fastcast.support.checks import Array


@record("seasonal_naive")
class SeasonalNaive:
    """Repeats the last season, plus `drift` times its change from the season before.

    A missing value is taken from one of the last `seasons`, which after an outage count from before
    it, or else is the last value there is.
    """

    season: int
    drift: float = 0.0
    seasons: int = 4

    def __post_init__(self) -> None:
        expect(self.season > 0 and self.seasons > 0, "the season must be positive")

    @property
    def lookback(self) -> int:
        return self.season * (2 if self.drift else 1)

    @property
    def span(self) -> int:
        return self.season * self.seasons

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        cycle, slot = np.divmod(np.arange(task.horizon), self.season)
        mean = self._repeated(panel, origins, slot)
        if self.drift:
            slots = np.arange(self.season)
            last, before = (self._repeated(panel, origins, slots - n) for n in (0, self.season))
            mean += self.drift * (last - before).mean(axis=2, keepdims=True) * (cycle + 1)
        return Forecast(mean)

    def update(self, panel: Panel, fresh: Array, task: Task) -> Self:
        return self

    def describe(self) -> dict[str, Any]:
        return {}

    def _repeated(self, panel: Panel, origins: Array, slots: Array) -> Array:
        starts = panel.starts[panel.series_of(origins)]
        rows = origins[:, None] - self.season + slots
        result = panel.targets.take(rows, axis=1, mode="clip")
        if (origins - self.season + slots.min() < starts).any():
            result[:, rows < starts[:, None]] = np.nan
        for channel, values in zip(panel.targets, result, strict=True):
            if not (is_missing := np.isnan(values)).any():
                continue
            window, step = np.nonzero(is_missing)
            present = np.append(-1, np.flatnonzero(~np.isnan(channel)))
            found = present[np.searchsorted(present, origins[window]) - 1]
            latest = rows[window, step]
            latest -= np.maximum(1, -((found - latest) // self.season)) * self.season
            for back in reversed(range(self.seasons - 1)):
                earlier = latest - back * self.season
                usable = (earlier >= starts[window]) & ~np.isnan(channel[np.maximum(earlier, 0)])
                found = np.where(usable, earlier, found)
            values[window, step] = np.where(found >= starts[window], channel[found], np.nan)
        return result
