"""The Theta method, fitted to each window alone. It needs no training, and little history."""

from typing import Any, Self

import numpy as np

from fastcast.backends import current_backend
from fastcast.forecast.members.windows import forecast_in_blocks, panel_windows
from fastcast.forecast.quantiles import normal_scores
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import record
from fastcast.plans.theta import ThetaPlan
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# A slope needs hundreds of rows and a seasonal index a dozen seasons. With a long season, three
# must do, which bounds the time and the memory.
_ROWS, _SEASONS, _FEWEST_SEASONS, _MOST_ROWS = 600, 14, 3, 4096
# A line through fewer values than these, or than two seasons, follows the noise or the season.
_FEWEST_SLOPED = 5


@record("theta")
class Theta:
    plan: ThetaPlan

    @classmethod
    def for_season(cls, season: int, lookback: int | None = None) -> Self:
        span = min(max(_ROWS, _SEASONS * season), max(_FEWEST_SEASONS * season, _MOST_ROWS))
        season = season if season <= (lookback or span) else 1
        span = lookback or span
        sloped = min(span, max(_FEWEST_SLOPED, 2 * season))
        # A moving average may miss a tenth of its rows.
        return cls(ThetaPlan(season, span, season - season // 10, fewest_sloped=sloped))

    @property
    def lookback(self) -> int:
        return self.plan.season

    @property
    def span(self) -> int:
        return self.plan.span

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        scores = normal_scores(task.quantiles)[:, None, None]

        def block(target: int, origins: Array, out: Array) -> None:
            windows = panel_windows(panel, target, origins, task.horizon)
            out[0], deviation = current_backend().windows.theta(self.plan, windows)
            # No error so far, as with a single value, says nothing of the next.
            np.multiply(scores, np.where(deviation > 0, deviation, np.nan), out=out[1:])
            out[1:] += out[0]

        return forecast_in_blocks(panel, origins, task, block)

    def update(self, panel: Panel, fresh: Array, task: Task) -> Self:
        return self

    def describe(self) -> dict[str, Any]:
        return {}
