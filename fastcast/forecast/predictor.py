"""What a fitted Forecaster does. Without scikit-learn and SciPy, commands start sooner."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fastcast.forecast import direct, neural, shifts  # noqa: F401  (a file may name their records)
from fastcast.forecast.intervals import Intervals, checked_levels
from fastcast.forecast.models import Model
from fastcast.forecast.problems import note_filled, require_ready, unready
from fastcast.modelfile.file import ModelFile
from fastcast.modelfile.registry import expect
from fastcast.series.assembly import build_panel, with_future
from fastcast.series.panel import Panel, longest_fill
from fastcast.series.schema import Schema
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

Levels = float | Sequence[float]


def rows_used(model: Model, season: int) -> int:
    """Filling the oldest rows of a window looks back further still."""
    return model.span + season + longest_fill(season) + 1


@dataclass(frozen=True)
class Predictor:
    """Each field is the Forecaster's attribute of that name and an underscore.

    Attributes:
        history: The last rows of the fitted table.
        nonnegative: For each target, whether the fit saw no value below zero.
    """

    model: Model
    schema: Schema
    calendar: Calendar
    intervals: Intervals | None
    history: Panel
    nonnegative: Array

    @classmethod
    def attributes(cls) -> tuple[str, ...]:
        return tuple(f"{field.name}_" for field in fields(cls))

    @classmethod
    def read(cls, file: ModelFile) -> Self:
        predictor = cls(*map(file.decode, cls.attributes()))
        with file.reporting_damage():
            predictor.check()
        return predictor

    def make_future(self, history: pd.DataFrame | None) -> pd.DataFrame:
        panel = self._panel(history)
        blanks = {each.name: np.nan if each.levels is None else None for each in self.schema.known}
        return pd.DataFrame(self.schema.key_columns(panel, panel.ends) | blanks)

    def predict(
        self, history: pd.DataFrame | None, future: pd.DataFrame | None, level: Levels
    ) -> pd.DataFrame:
        raw, panel = self._prepared(history, future)
        require_ready(self.schema, raw, panel, self.model.lookback)
        return self.forecast_table(panel, panel.ends, checked_levels(level))

    def predict_possible(
        self, history: pd.DataFrame, future: pd.DataFrame | None, level: Levels
    ) -> tuple[pd.DataFrame, dict[Any, str]]:
        """As `predict`, for the series that can be forecast; and, by id, why the others cannot."""
        raw, panel = self._prepared(history, future)
        reasons = unready(self.schema, raw, panel, self.model.lookback)
        origins = np.delete(panel.ends, list(reasons))
        table = self.forecast_table(panel, origins, checked_levels(level))
        return table, {panel.ids[series]: reason for series, reason in reasons.items()}

    def forecast_table(self, panel: Panel, origins: Array, levels: list[float]) -> pd.DataFrame:
        """`predict`'s table for any origins at which the panel can forecast."""
        forecasts = self.model.forecast(panel, origins)
        parts = {"": forecasts}
        if levels:
            if self.intervals is None:
                raise ValueError(
                    "The history was too short, or had too many holes, to size intervals."
                )
            bounds = self.intervals.bounds(panel, origins, forecasts, levels)
            for level, (low, high) in zip(levels, bounds, strict=True):
                parts |= {f"_lo_{level:g}": low, f"_hi_{level:g}": high}
        columns = self.schema.key_columns(panel, origins)
        for target, name in enumerate(self.schema.targets):
            floor = self._floor(panel, origins, target)
            for suffix, values in parts.items():
                label = f"{name}{suffix}" if suffix else name
                columns[label] = np.maximum(values[target], floor).ravel()
        return pd.DataFrame(columns, copy=False)

    def plot(self, forecast: pd.DataFrame, history: pd.DataFrame | None) -> Any:
        from fastcast.forecast.figures import forecast_figure

        return forecast_figure(self.schema, self._panel(history), forecast)

    def check(self) -> None:
        """One trial forecast puts every part against every other, through the checked kernels."""
        schema, history, lookback = self.schema, self.history, self.model.lookback
        n_targets, n_channels = len(schema.targets), len(history.values)
        expect(n_channels == len(schema.channel_names), "the history does not fit")
        expect(history.horizon == schema.horizon, "the horizons differ")
        expect(history.n_targets == n_targets == len(self.nonnegative), "the targets differ")
        rows = lookback + schema.horizon
        require_memory(8 * rows * n_channels, "The model's window", "It is damaged.")
        ones = np.ones((n_channels, rows))
        blank = replace(history.select([0], 1), lengths=np.array([lookback]), values=ones)
        shape = self.model.forecast(blank, blank.ends).shape
        expect(shape == (n_targets, 1, schema.horizon), "the forecast has the wrong shape")
        if self.intervals:
            expect(self.intervals.quantiles.shape[2:] == shape[::2], "wrong intervals")

    def _floor(self, panel: Panel, origins: Array, target: int) -> Array:
        """Zero, for a target that was never negative in the fit and is not so lately."""
        negative = np.flatnonzero(panel.targets[target] < 0)
        before, through = np.searchsorted(negative, [origins - self.model.lookback, origins])
        return np.where((before == through) & self.nonnegative[target], 0, -np.inf)[:, None]

    def _prepared(
        self, history: pd.DataFrame | None, future: pd.DataFrame | None
    ) -> tuple[Panel, Panel]:
        raw = with_future(self.schema, self._panel(history), future)
        panel = raw.filled(self.calendar.season)
        note_filled(raw, panel)
        return raw, panel

    def _panel(self, history: pd.DataFrame | None) -> Panel:
        if history is None:
            return self.history
        panel = build_panel(self.schema, history, self.schema.keys(history, "the history"))
        used = rows_used(self.model, self.calendar.season)
        return panel.select(last=used) if panel.lengths.max() > 2 * used else panel
