"""The estimator that forecasts from tables."""

import datetime
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

from pandas.api.types import is_list_like
from pandas.tseries.frequencies import to_offset

from fastcast.forecast.explanation.effects import explain
from fastcast.forecast.fitted import FittedForecaster, cleaned_by, for_models
from fastcast.forecast.limits import require_in_reach
from fastcast.forecast.local_time import to_model_time
from fastcast.forecast.members.protocol import TooFewRows
from fastcast.forecast.options import ModelOptions
from fastcast.forecast.outputs import Numbers, Outputs
from fastcast.forecast.paths.methods import JointPaths
from fastcast.forecast.problems import require_learnable, too_short
from fastcast.forecast.publications import read_history_to_fit, with_vintages
from fastcast.forecast.schedule import Schedule
from fastcast.forecast.schedule_notes import note_misfits
from fastcast.forecast.training import fit_ensemble
from fastcast.forecast.updating import updated, with_strays_of
from fastcast.modelfile.estimator import Estimator
from fastcast.series.assembly import extended
from fastcast.series.cleaning.cleaner import Cleaner
from fastcast.series.cleaning.findings import Findings
from fastcast.series.cleaning.listing import findings_before_fit, list_findings
from fastcast.series.frames import Table, open_covariates, open_table
from fastcast.series.inference import SchemaOptions, infer_schema
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.time.calendar import Calendar, find_season
from fastcast.series.time.holidays import HolidayCalendar
from fastcast.series.wall_clock import wall_axis
from fastcast.support.checks import one_of
from fastcast.support.memory import require_memory
from fastcast.support.notices import note

Names = Hashable | Sequence[Hashable]
Length = int | str | datetime.timedelta


class Forecaster(JointPaths, Estimator):
    """Forecasts the next `horizon` rows of one or many series in a table.

    A table is a pandas or Polars DataFrame or an Arrow Table, and results are of the same kind.

    Args:
        horizon: A number of rows, or a duration such as "36h" or "1D". Days are local days.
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
        static: Columns of numbers or text that are constant within a series, such as its region.
            One row of a series is enough to give them. A new series then starts from its like,
            and they serve to join covariates and to group totals.
        holidays: A country's code, or one with a region, such as "DE" or "AU-VIC". The forecast
            follows its public holidays, the days around them, bridge days and the Christmas week.
        issue_time: A local time such as "10:00". One forecast is then made each day at that time,
            and covers the horizon from the next local midnight.
        delay: How late the targets and the observed covariates arrive, as a duration or in rows.
            A forecast made at `at` sees those stamped before `at - delay`.
        available_at: The column of the table of covariates that says when each row was published.

    Example:
        >>> import fastcast as fc
        >>> from fastcast.forecast.demo import demo_table
        >>> forecaster = fc.Forecaster(24, target="load").fit(demo_table(days=14))
        >>> forecast = forecaster.predict(level=80)
        >>> len(forecast), list(forecast)
        (24, ['time', 'load', 'load_lo_80', 'load_hi_80', 'status'])
    """

    _saved = ("fitted_",)
    fitted_: FittedForecaster

    def __init__(
        self,
        horizon: Length,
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
        static: Names = (),
        holidays: str | None = None,
        issue_time: str | datetime.time | None = None,
        delay: Length | None = None,
        available_at: Hashable | None = None,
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
        self.static = static
        self.holidays = holidays
        self.issue_time = issue_time
        self.delay = delay
        self.available_at = available_at
        self.random_state = random_state

    def fit(self, df: Any, covariates: Any = None) -> Self:
        """Chooses every automatic setting on the last part of `df`, then learns from all of it.

        Args:
            covariates: A table of some or all of the covariates, at any resolution. It has the time
                column; the id, unless all series share it; and the column `available_at`, if one is
                named. The model keeps its rows, those ahead of `df` too.
        """
        return self._fit(open_table(df), open_covariates(covariates))

    def update(self, rows: Any = None, covariates: Any = None) -> Self:
        """Learns from newer rows without a refit. The next forecast follows them.

        Rows that the model already has are replaced, and new series are added. Without a time
        column, the rows are appended. The rows of `covariates` join those that the model keeps,
        and may come alone. After an error, the model is as it was.
        """
        table = None if rows is None else open_table(rows, "the update")
        self.fitted_ = updated(self._fitted(), table, open_covariates(covariates))
        return self

    def check(self, df: Any) -> Any:
        """What cleaning finds in a table, with a row for each stretch of faults or missing values.

        The columns are series, column, first, last, kind and action. A fitted model also judges
        covariates by the range that it has seen.
        """
        table = open_table(df)
        if not hasattr(self, "fitted_"):
            return findings_before_fit(table, SchemaOptions.of(self), self.holidays)
        schema, cleaner = self.fitted_.schema, self.fitted_.cleaner
        return list_findings(schema, table, cleaner, cleaner is not None, self.holidays)

    def make_future(self, history: Any = None, *, at: Any = None) -> Any:
        """The rows whose known covariates `predict` needs, with those left empty to fill in."""
        return self._fitted().make_future(history, at)

    def predict(
        self,
        history: Any = None,
        future: Any = None,
        level: Numbers = (),
        quantiles: Numbers = (),
        *,
        covariates: Any = None,
        at: Any = None,
    ) -> Any:
        """The horizon after the end of each series; or, with `at` or an `issue_time`, the same
        times for all series.

        Args:
            history: Newer or other series to forecast from. None is what the model has learned.
            future: The known covariates for those rows; see `make_future`.
            level: Percentages, such as (80, 95), for columns like `load_lo_80` and `load_hi_80`.
            quantiles: Probabilities, such as (0.05, 0.5), for columns `load_q5` and `load_q50`.
            covariates: As in `fit`. Its rows are read beside those that the model keeps.
            at: When the forecast is made; a time without a zone is local. Only what had arrived or
                been published by then is used. None is the first moment of the schedule at which
                the history's last row has arrived.
        """
        fitted, outputs = self._fitted(), Outputs.of(level, quantiles)
        return fitted.predict(fitted.prepare(history, future, covariates, at), outputs)

    def explain(
        self, history: Any = None, future: Any = None, *, covariates: Any = None, at: Any = None
    ) -> Any:
        """The forecast of `predict` with these arguments, as parts that add up to it.

        The result has the id and time columns of `predict`, and `target`, which names the target of
        each row. Then come `baseline`, the level; `calendar`, the course of the day and the week;
        `holidays`, if the model has them; and for each covariate, what it changes by not being at
        its usual value. `plot` draws it.
        """
        fitted = self._fitted()
        return explain(fitted, fitted.prepare(history, future, covariates, at))

    @property
    def lookback_(self) -> int:
        """The rows of history in the members' window, as given or chosen."""
        return self._fitted().ensemble.lookback

    @property
    def season_(self) -> int:
        """The number of rows in the season that the fit found."""
        return self._fitted().task.season

    def info(self) -> dict[str, Any]:
        """What the model forecasts, from what, and the settings that the fit chose."""
        return self._fitted().info()

    def plot(self, forecast: Any, history: Any = None) -> Any:
        """A Matplotlib figure of what `predict` returned, after the history that led to it; or of
        the parts that `explain` returned."""
        return self._fitted().plot(forecast, history)

    def _schedule(self) -> Schedule:
        return Schedule.of(self.horizon, self.delay, self.issue_time)

    def _fit(self, table: Table, covariates: Table | None, like: Schema | None = None) -> Self:
        """`like` is as in `infer_schema`."""
        schedule = self._schedule()
        options = ModelOptions(self.model, self.lookback, self.transform, self.random_state)
        schema, keys = infer_schema(table, SchemaOptions.of(self), like, covariates)
        schedule.require_suits(schema.axis)
        schema = replace(schema, drops_codes=self._cleans)
        schema, rows, given, archive = read_history_to_fit(
            schema, schedule, table, keys, covariates
        )
        panel = archive.joined(given) if archive else given
        task = schedule.task(schema, Calendar(wall_axis(schema.axis), 1, ()), int(rows.ticks.max()))
        horizon = task.horizon
        if like is None:  # A backtest judges its whole table.
            note_misfits(schema, schedule, rows.ticks)
        size = 8 * horizon * len(panel.ids) * len(panel.values)
        require_memory(size, f"A horizon of {horizon:,}", "Shorten it.")
        require_in_reach(panel, horizon=horizon, lookback=options.settings.lookback)
        calendar = self._calendar(schema, panel, options)
        holidays = self._holidays(schema, panel)
        cleaner, cleaned = (
            Cleaner.learn(panel, calendar, holidays)
            if self._cleans
            else (None, cleaned_by(None, panel))
        )
        if cleaned.kinds is not None:
            # Faults can hide a season that has to be found in the data.
            calendar = self._calendar(schema, cleaned.panel, options)
        Findings.of(schema, panel, cleaned.kinds).note(schema, panel)
        require_learnable(schema, cleaned.panel, options.transform)
        task = replace(task, calendar=replace(calendar, axis=task.calendar.axis))
        ready, _ = to_model_time(
            for_models(schema, cleaned.panel, task), panel.lengths, schema.axis, task
        )
        if archive:
            archive.note_late(schema, schedule, task)
            ready = with_vintages(ready, archive.vintages(schema, schedule, task), cleaner)
        try:
            ensemble = fit_ensemble(ready, task, options, holidays)
        except TooFewRows as error:
            raise too_short(schema, panel, horizon, error.needed) from None
        used = {*ensemble.channels, *(event.channel for event in ensemble.events)}
        cleaner = cleaner and cleaner.relying_on(used, panel)
        history = extended(given, ensemble.kept_rows(panel, task))
        fitted = FittedForecaster(schema, task, cleaner, ensemble, history, schedule=schedule)
        self.fitted_ = with_strays_of(
            fitted.keeping(history, archive.table if archive else None), table, rows
        )
        return self

    @property
    def _cleans(self) -> bool:
        return one_of(self.clean, "clean", (True, False))

    def _calendar(self, schema: Schema, panel: Panel, options: ModelOptions) -> Calendar:
        season = find_season(panel, schema.axis)
        return Calendar.choose(options.calendar_for(self.calendar), panel, schema.axis, season)

    def _holidays(self, schema: Schema, panel: Panel) -> HolidayCalendar | None:
        if self.holidays is None:
            return None
        holidays = HolidayCalendar.of(self.holidays, schema.axis, panel)
        holidays.note_uncovered(schema.axis, panel)
        if schema.is_zone_inferred and schema.axis.zone == "UTC":
            note(
                "The times are in UTC, so each holiday is taken to begin at midnight UTC. Give "
                "the local zone with tz= (--tz)."
            )
        return holidays

    def _fitted(self) -> FittedForecaster:
        self._require_fitted()
        return self.fitted_

    def _saved_params(self) -> dict[str, Any]:
        params = super()._saved_params()
        for key in ("target", "time", "observed", "known", "static", "calendar"):
            if is_list_like(params[key]) and not isinstance(params[key], tuple):
                params[key] = list(params[key])
        if not isinstance(params["freq"], Integral | str | None):
            params["freq"] = to_offset(params["freq"]).freqstr
        for key in ("horizon", "delay", "issue_time"):
            if not isinstance(params[key], int | str | None):
                params[key] = self._schedule().describe().get(key)
        return params | {"tz": str(self.tz) if self.tz else self.tz}

    def _restore(self) -> None:
        self.fitted_.check()
