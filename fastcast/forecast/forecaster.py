"""The estimator that forecasts from tables."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

from fastcast.forecast.fitted import FittedForecaster, cleaned_by, fill_covariates
from fastcast.forecast.limits import require_in_reach
from fastcast.forecast.local_time import to_model_time
from fastcast.forecast.members.protocol import TooFewRows
from fastcast.forecast.options import ModelOptions
from fastcast.forecast.outputs import Numbers, Outputs
from fastcast.forecast.problems import require_learnable, too_short
from fastcast.forecast.task import Task
from fastcast.forecast.training import fit_ensemble
from fastcast.modelfile.estimator import Estimator
from fastcast.series.assembly import build_panel, extended
from fastcast.series.cleaning.cleaner import Cleaner
from fastcast.series.cleaning.findings import Findings
from fastcast.series.cleaning.listing import list_findings
from fastcast.series.frames import Table, open_table
from fastcast.series.inference import SchemaOptions, infer_schema
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows
from fastcast.series.schema import Schema
from fastcast.series.time.calendar import Calendar, find_season
from fastcast.series.wall_clock import wall_axis
from fastcast.support.checks import one_of, whole_number
from fastcast.support.memory import require_memory

Names = Hashable | Sequence[Hashable]


class Forecaster(Estimator):
    """Forecasts the next `horizon` rows of one or many series in a table.

    A table is a pandas or Polars DataFrame or an Arrow Table, and results are of the same kind.

    Args:
        target: The column to forecast, or several.
        time: A column, or a date column and one of hours or periods of the day. None takes the
            DatetimeIndex, the one column of dates, or else the order of the rows.
        id: The column that tells series apart.
        observed: Covariates known up to the forecast, such as a measured voltage.
        known: Covariates known ahead too, such as holidays and forecast weather.
        lookback: The rows of history that a forecast reads.
        model: "auto", "theta", "network", "elm", "polynomial", "linear", "seasonal_naive",
            "transformer" or "classic"; a configured feature map, `FeatureRidge` or `Transformer`;
            or a list of these to combine.
        calendar: "auto", False, or a list of the cycles "day", "week" and "year".
        transform: "auto", "none", "log" or "sqrt".
        freq: The step to forecast in, such as "15min" or "MS", if it is not the commonest one.
            Stamps that jitter are snapped to it, and finer rows are resampled.
        resample: "mean" or "sum": what makes one value of a target's finer rows.
        tz: The time zone that people live in. Stamps without a zone are taken to be in it.
        clean: Treat codes, spikes, and stuck and dead meters as missing values, bound covariates
            near their range, and follow a change of level at once. False takes values as they are.
    """

    _saved = ("fitted_",)
    fitted_: FittedForecaster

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
        model: Any = "auto",
        calendar: Any = "auto",
        transform: str | None = "auto",
        freq: str | int | None = None,
        resample: str = "mean",
        tz: str | None = None,
        clean: bool = True,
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
        self.resample = resample
        self.tz = tz
        self.clean = clean
        self.random_state = random_state

    def fit(self, df: Any) -> Self:
        """Chooses every automatic setting on the last part of `df`, then learns from all of it."""
        return self._fit(open_table(df))

    def update(self, rows: Any) -> Self:
        """Learns from newer rows without a refit. The next forecast follows them.

        Rows that the model already has are replaced, and new series are added. Without a time
        column, the rows are appended. After an error, the model is as it was.
        """
        fitted, table = self._fitted(), open_table(rows, "the update")
        schema = fitted.schema
        new = read_rows(schema, table, schema.keys(table), after=fitted.history)
        self.fitted_ = fitted.updated(new).with_strays_of(table, new, fitted.history)
        return self

    def check(self, df: Any) -> Any:
        """What cleaning finds in a table, with a row for each stretch of faults or missing values.

        The columns are series, column, first, last, kind and action. A fitted model also judges
        covariates by the range that it has seen.
        """
        table = open_table(df)
        if not hasattr(self, "fitted_"):
            schema, _ = infer_schema(table, self._schema_options())
            return list_findings(schema, table, None, self._cleans)
        cleaner = self.fitted_.cleaner
        return list_findings(self.fitted_.schema, table, cleaner, cleaner is not None)

    def make_future(self, history: Any = None) -> Any:
        """The rows to forecast, with the known covariates left empty for you to fill in."""
        return self._fitted().make_future(history)

    def predict(
        self, history: Any = None, future: Any = None, level: Numbers = (), quantiles: Numbers = ()
    ) -> Any:
        """The `horizon` rows after the end of each series.

        Args:
            history: Newer or other series to forecast from. None is what the model has learned.
            future: The known covariates for those rows; see `make_future`.
            level: Percentages, such as (80, 95), for columns like `load_lo_80` and `load_hi_80`.
            quantiles: Probabilities, such as (0.05, 0.5), for columns `load_q5` and `load_q50`.
        """
        return self._fitted().predict(history, future, Outputs.of(level, quantiles))

    @property
    def lookback_(self) -> int:
        return self._fitted().ensemble.lookback

    @property
    def season_(self) -> int:
        return self._fitted().task.season

    def info(self) -> dict[str, Any]:
        """What the model forecasts, from what, and the settings that the fit chose."""
        return self._fitted().info()

    def plot(self, forecast: Any, history: Any = None) -> Any:
        """A Matplotlib figure of what `predict` returned, after the history that led to it."""
        return self._fitted().plot(forecast, history)

    def _schema_options(self) -> SchemaOptions:
        return SchemaOptions(*(getattr(self, name) for name in SchemaOptions._fields))

    def _fit(self, table: Table, like: Schema | None = None) -> Self:
        """`like` is as in `infer_schema`."""
        horizon = whole_number(self.horizon, "horizon")
        options = ModelOptions(self.model, self.lookback, self.transform, self.random_state)
        schema, keys = infer_schema(table, self._schema_options(), like)
        panel = build_panel(schema, rows := read_rows(schema, table, keys))
        size = 8 * horizon * len(panel.ids) * len(panel.values)
        require_memory(size, f"A horizon of {horizon:,}", "Shorten it.")
        require_in_reach(panel, horizon=horizon, lookback=options.settings.lookback)
        calendar = self._calendar(schema, panel, options)
        cleaner, cleaned = (
            Cleaner.learn(panel, calendar) if self._cleans else (None, cleaned_by(None, panel))
        )
        if cleaned.kinds is not None:
            # Faults can hide a season that has to be found in the data.
            calendar = self._calendar(schema, cleaned.panel, options)
        Findings.of(schema, panel, cleaned.kinds).note(schema, panel)
        require_learnable(schema, cleaned.panel, options.transform)
        task = Task(horizon, replace(calendar, axis=wall_axis(schema.axis)))
        ready, _ = to_model_time(
            fill_covariates(schema, cleaned.panel, task), panel.lengths, schema.axis, task
        )
        try:
            ensemble = fit_ensemble(ready, task, options)
        except TooFewRows as error:
            raise too_short(schema, panel, horizon, error.needed) from None
        used = {*ensemble.channels, *(event.channel for event in ensemble.events)}
        cleaner = cleaner and cleaner.relying_on(used, panel)
        history = extended(panel, ensemble.kept_rows(panel, task))
        fitted = FittedForecaster(schema, task, cleaner, ensemble, history)
        self.fitted_ = fitted.with_strays_of(table, rows)
        return self

    @property
    def _cleans(self) -> bool:
        return one_of(self.clean, "clean", (True, False))

    def _calendar(self, schema: Schema, panel: Panel, options: ModelOptions) -> Calendar:
        season = find_season(panel, schema.axis)
        return Calendar.choose(options.calendar_for(self.calendar), panel, schema.axis, season)

    def _fitted(self) -> FittedForecaster:
        self._require_fitted()
        return self.fitted_

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        for key in ("target", "observed", "known"):
            if hasattr(params[key], "tolist"):  # It is a pandas Index or an array of names.
                params[key] = params[key].tolist()
        return params | {"tz": str(self.tz) if self.tz else self.tz}

    def _restore(self) -> None:
        self.fitted_.check()
