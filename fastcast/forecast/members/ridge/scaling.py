"""Learning how to scale a panel's windows: its transforms, their statistics, and the response."""

from functools import cached_property

import numpy as np

from fastcast.features import FeatureMap
from fastcast.forecast.evaluation.validation import Validator, seasonal_change
from fastcast.forecast.members.ridge.regressors import channel_scaling, mean_and_deviation
from fastcast.forecast.members.ridge.response import Response, ResponseRows
from fastcast.forecast.members.ridge.response_fit import fit_response
from fastcast.forecast.members.ridge.windows import (
    ScaledPanel,
    UnitGuard,
    WindowScaler,
    transformed,
)
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# A level counts as new once it lies this much further from the mean than any in the history.
_REACH = 1.25


class Scalings:
    """Scales a panel with its short holes filled, under any of `transforms`."""

    def __init__(
        self, validator: Validator, panel: Panel, transforms: list[str], features: FeatureMap | None
    ) -> None:
        self.validator, self.panel, self.features = validator, panel, features
        self._z = {name: transformed(panel.targets, name) for name in transforms}
        self._channels = channel_scaling(panel)
        self._statistics: dict[str, tuple[Array, Array]] = {}

    def scaled(self, lookback: int, transform: str, anchor: str, response: bool) -> ScaledPanel:
        """Its response never saw the rows that it is for."""
        z, task = self._z[transform], self.validator.task
        center, unit = self._center_and_unit(transform)
        level_rows = min(lookback, max(task.season, 4))
        reach = _reach(z - center[:, None], level_rows)
        plan, rows, response_unit, residual_reach = None, None, unit, None
        if response and self.responses:
            plan, rows = self.responses[transform]
            response_unit = np.maximum(rows.values.std(axis=1) / 2, 1e-3 * unit)
            if anchor == "mean":
                at = np.arange(z.shape[1]) + np.repeat(rows.shift, self.panel.lengths)
                residual_reach = _reach(z - center[:, None] - rows.values[:, at], level_rows)
        scaler = WindowScaler(
            lookback,
            task.season,
            transform,
            anchor,
            center,
            unit,
            reach,
            self._channels,
            plan,
            response_unit,
            level_rows,
            change_lag=task.season if 1.5 * task.season <= lookback else 1,
            residual_reach=residual_reach,
            settles=True,
            rounds_as_numpy=False,
        )
        return ScaledPanel(scaler, self.panel, task.horizon, z, rows)

    @cached_property
    def guard(self) -> UnitGuard:
        return UnitGuard.learn(self.validator.history, self.validator.task.season)

    @cached_property
    def responses(self) -> dict[str, tuple[Response, ResponseRows]] | None:
        """For each transform. One fit serves them all, since they share its Gram matrix."""
        validator, n = self.validator, self.panel.n_targets
        if not (validator.task.calendar.cycles or self.panel.n_known):
            return None
        targets = np.vstack([transformed(validator.panel.targets, name) for name in self._z])
        fit = fit_response(self.panel, targets, validator.task, self.features)
        if fit is None:
            return None
        (response, rows), parts = fit, (slice(at * n, at * n + n) for at in range(len(self._z)))
        return {
            name: (response.select(part), rows.select(part))
            for name, part in zip(self._z, parts, strict=True)
        }

    def _center_and_unit(self, transform: str) -> tuple[Array, Array]:
        if transform not in self._statistics:
            z = self._z[transform]
            mean, deviation = mean_and_deviation(z)
            change = np.fmax.reduce(
                seasonal_change(self.panel, z, self.validator.task.season), axis=1
            )
            unit = np.fmax(change, 1e-3 * deviation)
            self._statistics[transform] = mean, np.where(unit > 0, unit, 1.0)
        return self._statistics[transform]


def _reach(values: Array, rows: int) -> Array:
    """For each target, a little beyond its furthest mean over so many rows."""
    levels = values[:, : values.shape[1] // rows * rows].reshape(len(values), -1, rows).mean(axis=2)
    return _REACH * np.fmax.reduce(np.abs(levels), axis=1, initial=0)
