"""A user's own object as a member. docs/reference/models.md says what it must provide."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastcast.forecast.task import Forecast, Task
from fastcast.series.holes import cut_windows
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# The rows of history that an object gets, unless it has a `span` of its own.
DEFAULT_SPAN = 2048


def is_custom(model: Any) -> bool:
    is_object = not isinstance(model, type)
    return is_object and all(callable(getattr(model, name, None)) for name in ("fit", "forecast"))


@dataclass(frozen=True)
class CustomMember:
    """Hides the future from the object, and checks its answers."""

    model: Any

    lookback = 1

    @classmethod
    def fit(cls, template: Any, panel: Panel, task: Task) -> Self:
        """Fits a copy, so that the user's object stays as it is."""
        model = deepcopy(template)
        fitted = model.fit(_copied(panel), task)
        return cls(model if fitted is None else fitted)

    @property
    def span(self) -> int:
        return int(getattr(self.model, "span", DEFAULT_SPAN))

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        horizon = task.horizon
        windows = cut_windows(panel, origins, self.span, horizon)
        answer = self.model.forecast(windows, windows.ends - horizon, task)
        mean, quantiles = answer if isinstance(answer, tuple) else (answer, None)
        shape = panel.n_targets, len(origins), horizon
        if quantiles is not None and task.quantiles:
            quantiles = self._checked(quantiles, "quantiles", (len(task.quantiles), *shape))
            return Forecast(self._checked(mean, "mean", shape), np.sort(quantiles, axis=0))
        return Forecast(self._checked(mean, "mean", shape))

    def update(self, panel: Panel, fresh: Array, task: Task) -> Self:
        if not hasattr(self.model, "update"):
            return self
        model = deepcopy(self.model)
        updated = model.update(_copied(panel), fresh, task)
        return type(self)(model if updated is None else updated)

    def describe(self) -> dict[str, Any]:
        return {}

    def _checked(self, values: Any, name: str, shape: tuple[int, ...]) -> Array:
        values = np.asarray(values, np.float64)
        if values.shape != shape:
            axes = "quantiles, " * (len(shape) == 4) + "targets, origins, horizon"
            raise ValueError(
                f"{type(self.model).__name__}.forecast gave its {name} the shape {values.shape}, "
                f"but it must be ({axes}), here {shape}."
            )
        return np.where(np.isinf(values), np.nan, values)


def _copied(panel: Panel) -> Panel:
    """The object may write into its panel without harming the other members."""
    return panel.select()
