"""Windows that hold a jump unlike any in the training rows, such as a new meter or a closure."""

from typing import Any

import numpy as np

from fastcast.backends import on_threads
from fastcast.forecast.models import Model, SeasonalNaive
from fastcast.forecast.validation import Split
from fastcast.modelfile.registry import expect, record
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices, take_windows

_FEWEST_SEASONS = 3
_LEAST_LIMIT, _ALWAYS_A_JUMP = 4, 25


def jump_sizes(panel: Panel, origins: Array, lookback: int, season: int) -> Array:
    """(targets, origins): the range of the seasons' means in each window, over its usual change
    from one season to the next."""
    block = max(season, 4)
    length, sizes = lookback // block * block, np.empty((panel.n_targets, len(origins)))

    def measure(part: slice) -> None:
        window = take_windows(panel.targets, origins[part] - length, length)
        seasons, ones = window.reshape(*window.shape[:2], -1, block), np.ones(block)
        changes = np.diff(seasons, axis=2)
        changes = np.sort(np.abs(changes, out=changes) @ ones, axis=2)
        jump = np.ptp(seasons @ ones, axis=2)
        sizes[:, part] = jump / (changes[..., (changes.shape[2] - 1) // 2] + 1e-3 * jump + 1e-300)

    on_threads(measure, slices(len(origins), 1024))
    return sizes


@record("wary")
class Wary:
    """A model that averages weeks of history would follow a jump only over weeks. While one is in
    the window, the last season is repeated instead."""

    main: Model
    season: int
    limit: float

    def __post_init__(self) -> None:
        expect(self.lookback >= _FEWEST_SEASONS * max(self.season, 4), "the window is too short")

    @classmethod
    def around(cls, model: Model, split: Split) -> Model:
        if model.lookback < _FEWEST_SEASONS * max(split.season, 4):
            return model
        origins = at_most(split.windows(model.lookback), 5000)
        sizes = jump_sizes(split.panel, origins, model.lookback, split.season)
        usual, rare = np.quantile(sizes, [0.6, 0.999])
        # One jump in the training rows does not teach a model to follow the next.
        limit = min(2 * rare, max(_ALWAYS_A_JUMP, 4 * usual))
        return cls(model, split.season, float(max(_LEAST_LIMIT, limit)))

    @property
    def lookback(self) -> int:
        return self.main.lookback

    @property
    def span(self) -> int:
        return self.main.span

    def forecast(self, panel: Panel, origins: Array) -> Array:
        forecasts = self.main.forecast(panel, origins)
        jumped = jump_sizes(panel, origins, self.lookback, self.season) > self.limit
        some = jumped.any(axis=0)
        repeated = SeasonalNaive(self.season).forecast(panel, origins[some])
        forecasts[:, some] = np.where(jumped[:, some, None], repeated, forecasts[:, some])
        return forecasts

    def describe(self) -> dict[str, Any]:
        return self.main.describe()
