from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fastcast.checks import Array, one_of, require_memory, whole_number
from fastcast.estimators import Estimator
from fastcast.forecast.assembly import build_panel, with_future
from fastcast.forecast.columns import Covariate, column, find_time
from fastcast.forecast.framing import TRANSFORMS
from fastcast.forecast.frequency import infer_axis
from fastcast.forecast.intervals import Intervals, checked_levels
from fastcast.forecast.keys import Keys, read_keys
from fastcast.forecast.models import Model
from fastcast.forecast.panel import Panel, longest_fill
from fastcast.forecast.presets import configured, name_of
from fastcast.forecast.problems import (
    note_filled,
    require_learnable,
    require_ready,
    too_short,
    unready,
)
from fastcast.forecast.response import TooFewRows
from fastcast.forecast.schema import Schema
from fastcast.forecast.seasons import Calendar, find_season
from fastcast.forecast.selection import fit_model
from fastcast.forecast.timeaxis import TimeAxis
from fastcast.forecast.tuning import Wishes
from fastcast.forecast.validation import Split
from fastcast.records import expect
from fastcast.tables.names import plain
from fastcast.transformer import Transformer

Names = Hashable | Sequence[Hashable]


class Forecaster(Estimator):
    """Forecasts the next `horizon` rows of one or many series in a table.

    Args:
        target: The column to forecast, or several.
        time: A column, or a date and an hour column. None takes the DatetimeIndex, the one column
            of dates, or else the order of the rows.
        id: The column that tells series apart.
        observed: Covariates known up to the forecast, such as a measured voltage.
        known: Covariates known ahead too, such as holidays and forecast weather.
        lookback: The rows of history that a forecast reads.
        model: "elm", "polynomial", "linear", "seasonal_naive", "transformer" or "classic"; or a
            configured feature map, `FeatureRidge` or `Transformer`.
        calendar: "auto", False, or a list of the cycles "day", "week" and "year".
        transform: "auto", "none", "log" or "sqrt".
        freq: The step between rows, such as "15min" or "MS", if it is not the commonest one.
        tz: The time zone that people live in. Stamps without a zone are taken to be in it.
    """

    _saved = ("model_", "schema_", "calendar_", "intervals_", "history_", "nonnegative_")
    model_: Model
    schema_: Schema
    history_: Panel
    nonnegative_: Array

    def __init__(
        self,
        horizon: int,
        *,
        target: Names,
        time: Names | None = None,
        id: Hashable | None = None,
        observed: Names = (),
        known: Names = (),
        lookback: int | str = "auto",
        model: Any = "elm",
        calendar: Any = "auto",
        transform: str | None = "auto",
        freq: str | int | None = None,
        tz: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.horizon = horizon
        self.target = target
        self.time = time
        self.id = id
        self.observed = observed
        self.known = known
        self.lookback = lookback
        self.model = model
        self.calendar = calendar
        self.transform = transform
        self.freq = freq
        self.tz = tz
        self.random_state = random_state

    def fit(self, df: pd.DataFrame) -> Self:
        """Chooses every automatic setting on the last part of `df`, then learns from all of it."""
        model = configured(self.model, whole_number(self.random_state, "random_state", least=0))
        lookback = None if self.lookback == "auto" else whole_number(self.lookback, "lookback")
        transform = one_of(self.transform or "none", "transform", ("auto", *TRANSFORMS))
        schema, keys = self.read_schema(df)
        raw = build_panel(schema, df, keys)
        require_learnable(schema, raw, transform)
        raw = raw.since_started()
        season = find_season(raw, schema.axis)
        calendar = self.calendar
        if isinstance(model, Transformer) and not model.relative:
            # The classic recipe reads 24 steps of the columns as they are.
            lookback, transform = lookback or 24, "none" if transform == "auto" else transform
            calendar = calendar != "auto" and calendar
        calendar, split = (
            Calendar.choose(calendar, raw, schema.axis, season),
            Split(raw.without_dead_spells(season), season),
        )
        note_filled(raw, raw.filled(season))
        wishes = Wishes(None, calendar, lookback, None if transform == "auto" else transform)
        try:
            fit = fit_model(model, split, wishes)
        except TooFewRows:
            raise too_short(schema, split, lookback or season + 1) from None
        self.intervals_ = Intervals.calibrate(fit, split, calendar)
        self.model_, self.schema_, self.calendar_ = fit.model, schema, calendar
        self.history_ = raw.select(last=self._rows_used)
        self.nonnegative_ = (raw.targets < 0).sum(axis=1) == 0
        return self

    def make_future(self, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows to forecast, with the known covariates left empty for you to fill in."""
        panel = self._history(history)
        blanks = {each.name: np.nan if each.levels is None else None for each in self.schema_.known}
        return pd.DataFrame(self.schema_.key_columns(panel, panel.ends) | blanks)

    def predict(
        self,
        history: pd.DataFrame | None = None,
        future: pd.DataFrame | None = None,
        level: float | Sequence[float] = (),
    ) -> pd.DataFrame:
        """The `horizon` rows after the end of each series.

        Args:
            history: Newer or other series to forecast from. None is the table that was fitted.
            future: The known covariates for those rows; see `make_future`.
            level: Percentages, such as (80, 95), for columns like `load_lo_80` and `load_hi_80`.
        """
        raw, panel = self._prepared(history, future)
        require_ready(self.schema_, raw, panel, self.lookback_)
        return self.forecast_table(panel, panel.ends, checked_levels(level))

    def predict_possible(
        self,
        history: pd.DataFrame,
        future: pd.DataFrame | None,
        level: float | Sequence[float] = (),
    ) -> tuple[pd.DataFrame, dict[Any, str]]:
        """As `predict`, for the series that can be forecast; and, by id, why the others cannot."""
        raw, panel = self._prepared(history, future)
        reasons = unready(self.schema_, raw, panel, self.lookback_)
        table = self.forecast_table(
            panel, np.delete(panel.ends, list(reasons)), checked_levels(level)
        )
        return table, {panel.ids[series]: reason for series, reason in reasons.items()}

    @property
    def lookback_(self) -> int:
        return self.model_.lookback

    @property
    def season_(self) -> int:
        return self.calendar_.season

    def info(self) -> dict[str, Any]:
        """What the model forecasts, from what, and the settings that the fit chose."""
        schema = self._schema
        return {
            "model": name_of(self.model),
            "horizon": schema.horizon,
            "target": list(schema.targets),
            "observed": [each.name for each in schema.observed],
            "known": [each.name for each in schema.known],
            "series": len(self.history_.ids),
            "step": str(schema.axis),
            "tz": schema.axis.zone,
            "fitted_to": str(
                schema.axis.stamp(self.history_.ticks_of(self.history_.ends - 1).max())
            ),
            "season": self.season_,
            "calendar": list(self.calendar_.cycles),
            "lookback": self.lookback_,
            "sharing": "shared",
        } | self.model_.describe()

    def plot(self, forecast: pd.DataFrame, history: pd.DataFrame | None = None) -> Any:
        """A Matplotlib figure of what `predict` returned, after the history that led to it."""
        from fastcast.forecast.figures import forecast_figure

        return forecast_figure(self._schema, self._history(history), forecast)

    @property
    def _schema(self) -> Schema:
        self._require_fitted()
        return self.schema_

    def read_schema(self, df: pd.DataFrame) -> tuple[Schema, Keys]:
        """What these parameters make of a table."""
        horizon = whole_number(self.horizon, "horizon")
        targets, observed, known = map(_listed, (self.target, self.observed, self.known))
        named = [*targets, *observed, *known, *_listed(self.id)]
        _require_one_part_each(targets, named)
        time = _listed(self.time)
        if isinstance(df, pd.DataFrame) and self.time is None:
            time = find_time(df, named)
        if len(time) > 2 or (not time and (self.tz or self.freq)):
            raise ValueError("time must be one column, or a date and an hour; tz and freq need it.")
        keys = read_keys(df, self.id, time, "the table")
        require_memory(
            8 * horizon * len(keys.ids) * len(named), f"A horizon of {horizon:,}", "Shorten it."
        )
        axis = infer_axis(keys.times, keys.series, self.freq, self.tz) if time else TimeAxis("row")
        covariates = (
            tuple(Covariate.learn(column(df, name)) for name in names)
            for names in (observed, known)
        )
        return Schema(
            targets, next(covariates), next(covariates), self.id, time, axis, horizon
        ), keys

    def forecast_table(self, panel: Panel, origins: Array, levels: list[float]) -> pd.DataFrame:
        """`predict`'s table for any origins at which the panel can forecast."""
        forecasts = self.model_.forecast(panel, origins)
        parts = {"": forecasts}
        if levels:
            if self.intervals_ is None:
                raise ValueError(
                    "The history was too short, or had too many holes, to size intervals."
                )
            bounds = self.intervals_.bounds(panel, origins, forecasts, levels)
            for level, (low, high) in zip(levels, bounds, strict=True):
                parts |= {f"_lo_{level:g}": low, f"_hi_{level:g}": high}
        columns = self.schema_.key_columns(panel, origins)
        for target, name in enumerate(self.schema_.targets):
            floor = self._floor(panel, origins, target)
            for suffix, values in parts.items():
                columns[f"{name}{suffix}" if suffix else name] = np.maximum(
                    values[target], floor
                ).ravel()
        return pd.DataFrame(columns, copy=False)

    def _floor(self, panel: Panel, origins: Array, target: int) -> Array:
        """Zero, for a target that was never negative in the fit and is not so lately."""
        negative = np.flatnonzero(panel.targets[target] < 0)
        clean = np.searchsorted(negative, origins - self.lookback_) == np.searchsorted(
            negative, origins
        )
        return np.where(clean & self.nonnegative_[target], 0, -np.inf)[:, None]

    @property
    def _rows_used(self) -> int:
        """Filling the oldest rows of a window looks back further still."""
        return self.model_.span + self.season_ + longest_fill(self.season_) + 1

    def _prepared(
        self, history: pd.DataFrame | None, future: pd.DataFrame | None
    ) -> tuple[Panel, Panel]:
        raw = with_future(self._schema, self._history(history), future)
        panel = raw.filled(self.season_)
        note_filled(raw, panel)
        return raw, panel

    def _history(self, history: pd.DataFrame | None) -> Panel:
        schema = self._schema
        if history is None:
            return self.history_
        panel = build_panel(schema, history, schema.keys(history, "the history"))
        return (
            panel.select(last=self._rows_used)
            if panel.lengths.max() > 2 * self._rows_used
            else panel
        )

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        names = {
            key: list(params[key])
            for key in ("target", "observed", "known")
            if isinstance(params[key], pd.Index)
        }
        return params | names | {key: str(params[key]) for key in ("tz",) if params[key]}

    def _restore(self) -> None:
        """One trial forecast puts every part against every other, through the checked kernels."""
        schema, history = self.schema_, self.history_
        expect(len(history.values) == len(schema.channel_names), "the history does not fit")
        expect(history.horizon == schema.horizon, "the horizons differ")
        n_targets = len(schema.targets)
        expect(history.n_targets == n_targets == len(self.nonnegative_), "the targets differ")
        rows = self.lookback_ + schema.horizon
        require_memory(8 * rows * len(history.values), "The model's window", "It is damaged.")
        blank = replace(
            history.select([0], 1),
            lengths=np.array([self.lookback_]),
            values=np.ones((len(history.values), rows)),
        )
        forecasts = self.model_.forecast(blank, blank.ends)
        expect(
            forecasts.shape == (n_targets, 1, schema.horizon), "the forecast has the wrong shape"
        )
        if self.intervals_:
            expect(self.intervals_.quantiles.shape[2:] == forecasts.shape[::2], "wrong intervals")


def _listed(names: Any) -> tuple[Any, ...]:
    if names is None:
        return ()
    return tuple(names) if pd.api.types.is_list_like(names) else (names,)


def _require_one_part_each(targets: tuple[Any, ...], named: list[Any]) -> None:
    if not targets:
        raise ValueError("Name at least one target column.")
    spellings = pd.Index([plain(name) for name in named])
    if spellings.has_duplicates:
        raise ValueError(
            f"Column {named[spellings.duplicated().argmax()]!r} is named twice among target, "
            "observed, known and id. Give it one part: a target known ahead would be no forecast."
        )
