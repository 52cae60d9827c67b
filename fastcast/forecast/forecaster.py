from collections.abc import Hashable, Sequence
from typing import Any, Self

import pandas as pd

from fastcast.forecast.fitting.presets import configured, name_of
from fastcast.forecast.fitting.selection import fit_model
from fastcast.forecast.fitting.tuning import Wishes
from fastcast.forecast.framing import TRANSFORMS
from fastcast.forecast.intervals import Intervals
from fastcast.forecast.models import Model
from fastcast.forecast.predictor import Predictor, rows_used
from fastcast.forecast.problems import (
    note_filled,
    require_learnable,
    too_short,
)
from fastcast.forecast.validation import Split, TooFewRows
from fastcast.modelfile.estimator import Estimator
from fastcast.series.assembly import build_panel
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema, infer_schema
from fastcast.series.time.calendar import Calendar, find_season
from fastcast.support.checks import Array, one_of, whole_number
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

    _saved = Predictor.attributes()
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
        calendar = Calendar.choose(calendar, raw, schema.axis, season)
        split = Split(raw.without_dead_spells(season), season)
        note_filled(raw, raw.filled(season))
        wishes = Wishes(None, calendar, lookback, None if transform == "auto" else transform)
        try:
            fit = fit_model(model, split, wishes)
        except TooFewRows:
            raise too_short(schema, split, lookback or season + 1) from None
        self.intervals_ = Intervals.calibrate(fit, split, calendar)
        self.model_, self.schema_, self.calendar_ = fit.model, schema, calendar
        self.history_ = raw.select(last=rows_used(fit.model, season))
        self.nonnegative_ = (raw.targets < 0).sum(axis=1) == 0
        return self

    def make_future(self, history: pd.DataFrame | None = None) -> pd.DataFrame:
        """The rows to forecast, with the known covariates left empty for you to fill in."""
        return self.predictor_.make_future(history)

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
        return self.predictor_.predict(history, future, level)

    @property
    def predictor_(self) -> Predictor:
        self._require_fitted()
        return Predictor(*(getattr(self, name) for name in self._saved))

    @property
    def lookback_(self) -> int:
        return self.model_.lookback

    @property
    def season_(self) -> int:
        return self.calendar_.season

    def info(self) -> dict[str, Any]:
        """What the model forecasts, from what, and the settings that the fit chose."""
        schema, history = self.predictor_.schema, self.history_
        return {
            "model": name_of(self.model),
            "horizon": schema.horizon,
            "target": list(schema.targets),
            "observed": [each.name for each in schema.observed],
            "known": [each.name for each in schema.known],
            "series": len(history.ids),
            "step": str(schema.axis),
            "tz": schema.axis.zone,
            "fitted_to": str(schema.axis.stamp(history.ticks_of(history.ends - 1).max())),
            "season": self.season_,
            "calendar": list(self.calendar_.cycles),
            "lookback": self.lookback_,
            "sharing": "shared",
        } | self.model_.describe()

    def plot(self, forecast: pd.DataFrame, history: pd.DataFrame | None = None) -> Any:
        """A Matplotlib figure of what `predict` returned, after the history that led to it."""
        return self.predictor_.plot(forecast, history)

    def read_schema(self, df: pd.DataFrame) -> tuple[Schema, Keys]:
        """What these parameters make of a table."""
        parts = self.target, self.observed, self.known
        return infer_schema(df, self.horizon, *parts, self.id, self.time, self.freq, self.tz)

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        for key in ("target", "observed", "known"):
            if isinstance(params[key], pd.Index):
                params[key] = list(params[key])
        return params | {"tz": str(self.tz) if self.tz else self.tz}

    def _restore(self) -> None:
        self.predictor_.check()
