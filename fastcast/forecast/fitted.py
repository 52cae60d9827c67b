"""What a fitted Forecaster holds and does. It needs neither scikit-learn nor SciPy to run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast import problems
from fastcast.forecast.ensemble import Ensemble
from fastcast.forecast.ensemble_check import check_ensemble
from fastcast.forecast.events import seen_only_together
from fastcast.forecast.local_time import forecast_by_clock
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.requests import (
    newest_value,
    read_history,
    read_request,
)
from fastcast.forecast.schedule import Schedule, Steps
from fastcast.forecast.status import (
    Status,
    mark_absent_future,
    mark_strays,
    note_statuses,
    recent_findings,
    statuses,
)
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.file import ModelFile
from fastcast.modelfile.registry import expect, record
from fastcast.series.assembly import build_panel, extended
from fastcast.series.cleaning.cleaner import Cleaned, Cleaner
from fastcast.series.cleaning.findings import Findings
from fastcast.series.cleaning.rules import Kind
from fastcast.series.covariate_table import CovariateTable
from fastcast.series.frames import open_table
from fastcast.series.holes import with_covariates_filled
from fastcast.series.output import Columns, FrameWriter
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows
from fastcast.series.schema import Schema
from fastcast.series.static import with_static
from fastcast.series.strays import StrayTicks
from fastcast.series.time.duration import Duration
from fastcast.series.time.moments import moments_of_ticks
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


class Prepared(NamedTuple):
    """One forecast of each series, as the models get it.

    Attributes:
        panel: Cleaned. Each series ends in the task's horizon, from its row in `origins` on.
        steps: Which steps of that horizon are issued.
    """

    panel: Panel
    origins: Array
    steps: Steps
    status: Array
    writer: FrameWriter


@record("fitted_forecaster")
class FittedForecaster:
    """Rows move one way: from a frame to a panel, through cleaning and the local clock to the
    ensemble, and back to a frame.

    Attributes:
        task: It has no quantiles, since each call names its own.
        cleaner: None takes values as they are.
        history: The last rows of each series that the model has learned from, as they were given.
        strays: Of the rows that the fit and the updates left out.
        schedule: None in the files that had none. `timing` stands in for it.
        covariates: The rows of the tables of covariates, from the start of the history on.
        pending: How many last rows of each series of the history are still to be learned.
    """

    schema: Schema
    task: Task
    cleaner: Cleaner | None
    ensemble: Ensemble
    history: Panel
    strays: StrayTicks | None = None
    schedule: Schedule | None = None
    covariates: CovariateTable | None = None
    pending: Array | None = None

    @property
    def timing(self) -> Schedule:
        return self.schedule or Schedule(Duration(self.task.horizon), Duration())

    @classmethod
    def read(cls, file: ModelFile) -> "FittedForecaster":
        """From a Forecaster's file, without importing that class."""
        fitted = file.decode("fitted_")
        with file.reporting_damage():
            fitted.check()
        return fitted

    def as_saved(self, trainable: bool) -> "FittedForecaster":
        if trainable:
            return self
        return self.keeping(extended(self.history, self.ensemble.span), self.covariates)

    def keeping(self, history: Panel, covariates: CovariateTable | None) -> "FittedForecaster":
        """With this history, and the covariates from its start on."""
        if covariates:
            first = history.first.min(keepdims=True) - history.step
            covariates = covariates.since(moments_of_ticks(self.schema.axis, first)[0])
        return replace(self, history=history, covariates=covariates)

    def check(self) -> None:
        """Raises ValueError if the parts of a loaded file do not fit one another."""
        schema, history = self.schema, self.history
        expect(len(history.values) == len(schema.channel_names), "the history does not fit")
        expect(history.n_targets == len(schema.targets), "the targets differ")
        expect(history.n_known == schema.n_known, "the known covariates differ")
        expect(history.step == schema.axis.step, "the steps differ")
        hours = (len(each.open_week) for each in (schema.axis, self.task.calendar.axis))
        expect(len(set(hours)) == 1, "the open hours differ")
        expect(self.pending is None or self.pending.shape == history.ids.shape, "the series differ")
        for channel in self.covariates.channels if self.covariates else ():
            expect(history.n_targets <= channel < len(history.values), "the covariates differ")
        if self.cleaner:
            self.cleaner.check(history)
        check_ensemble(self.ensemble, with_static(history, schema.static), self.task)

    def info(self) -> dict[str, Any]:
        schema, history, holidays = self.schema, self.history, self.ensemble.holidays
        return {
            "model": self.ensemble.label,
            **self.timing.describe(),
            "target": list(schema.targets),
            "observed": [each.name for each in schema.observed],
            "known": [each.name for each in schema.known],
            **({} if schema.available_at is None else {"available_at": schema.available_at}),
            **({"static": list(schema.static_names)} if schema.static else {}),
            **({"holidays": holidays.calendar.code} if holidays else {}),
            "series": len(history.ids),
            "step": str(schema.axis),
            "tz": schema.axis.zone,
            "fitted_to": str(schema.axis.stamp(history.last_tick)),
            "season": self.task.season,
            "calendar": list(self.task.calendar.cycles),
            "lookback": self.ensemble.lookback,
            "clean": self.cleaner is not None,
        } | self.ensemble.describe(schema.channel_names)

    def make_future(self, history: Any, at: Any = None) -> Any:
        """From the first row that the forecast cannot see, up to the last that it covers."""
        panel, steps, writer, *_ = read_request(self, history, None, None, at, 1)
        steps = Steps(0 * steps.skip, steps.skip + steps.count)
        keys = key_columns(writer, panel, panel.ends - self.task.horizon, steps)
        return writer.write(keys + writer.blanks(int(steps.count.sum())))

    def newest_tick(self, history: Any) -> int:
        """Of a table that need hold only the ids and the times; and the targets, if forecasts are
        issued daily, since they then wait for the newest value."""
        targets, table = self.schema.targets * self.timing.is_daily, open_table(history)
        schema = replace(self.schema, targets=targets, observed=(), known=(), units=(), apart=())
        rows = read_rows(schema, table, schema.keys(table))
        return newest_value(build_panel(schema, rows, 1)) if targets else int(rows.ticks.max())

    def missing_futures(
        self, history: Any, future: Any, covariates: Any, at: Any, newest: int | None
    ) -> dict[int, problems.MissingFuture]:
        """The error for each known channel of which none of these series has a future value."""
        request = read_request(self, history, future, covariates, at, 1, newest)
        return problems.missing_futures(self.schema, request)

    def prepare(
        self,
        history: Any = None,
        future: Any = None,
        covariates: Any = None,
        at: Any = None,
        newest: int | None = None,
    ) -> Prepared:
        """Reads and cleans the tables of a call, with its notes.

        `newest` is the `newest_tick` of the whole input, where the history is only a part of it.
        The caller then answers for `missing_futures` too.
        """
        schema, ensemble = self.schema, self.ensemble
        request = read_request(self, history, future, covariates, at, ensemble.span, newest)
        panel, origins = request.panel, request.panel.ends - self.task.horizon
        if newest is None:
            for error in problems.missing_futures(schema, request).values():
                raise error
        cleaned, findings, status = self.judged(panel)
        if request.strays:
            mark_strays(request.strays, panel, origins, status, ensemble.lookback, self.task.season)
        status[request.is_stale] = np.minimum(status[request.is_stale], Status.stale)
        findings.note(schema, panel)
        mark_absent_future(schema, panel, origins, request.is_present, status)
        note_statuses(schema, panel, origins, status, request.is_timed)
        if ensemble.holidays:
            ensemble.holidays.calendar.note_uncovered(schema.axis, panel)
        panel = with_static(cleaned.panel, request.writer.schema.static)
        return Prepared(panel, origins, request.steps, status, request.writer)

    def predict(self, prepared: Prepared, outputs: Outputs) -> Any:
        panel, origins, steps, status, writer = prepared
        forecast = steps.of_forecast(self.forecast_from(panel, origins, outputs))
        return writer.write(
            [
                *key_columns(writer, panel, origins, steps),
                *outputs.columns(self.schema.targets, forecast),
                writer.labels("status", Status, status, steps.count),
            ]
        )

    def forecast_from(self, panel: Panel, origins: Array, outputs: Outputs) -> Forecast:
        """Every step of the task's horizon, from a panel that has been cleaned."""
        task = replace(self.task, quantiles=outputs.probabilities)
        panel = for_models(self.schema, panel, task)
        return forecast_by_clock(self.ensemble.forecast, panel, origins, self.schema.axis, task)

    def plot(self, forecast: Any, history: Any) -> Any:
        from fastcast.forecast.charts import explanation_figure, forecast_figure, history_rows_shown

        table = open_table(forecast, "the forecast")
        if all(map(table.has, ("target", "baseline", "calendar"))):
            return explanation_figure(self.schema, table)
        shown = history_rows_shown(self.task.horizon)
        panel = read_history(self, history, max(shown, self.ensemble.span)).panel
        kinds = cleaned_by(self.cleaner, panel).kinds
        is_fault = (
            np.zeros(panel.targets.shape, bool) if kinds is None else kinds[: panel.n_targets] > 0
        )
        return forecast_figure(self.schema, panel, is_fault, shown, table)

    def judged(self, panel: Panel) -> tuple[Cleaned, Findings, Array]:
        """With the status of each series, which ends in a horizon of only the known covariates."""
        task, origins = self.task, panel.ends - self.task.horizon
        cleaned = cleaned_by(self.cleaner, panel, ahead=task.horizon)
        sizes = self.ensemble.lookback, task.season
        findings = Findings.of(self.schema, panel, cleaned.kinds, task.horizon)
        for channel, rows in seen_only_together(panel, self.ensemble.events, task.horizon):
            findings = findings.with_rows(channel, rows, Kind.unseen_combination)
        findings = recent_findings(findings, self.schema, panel, origins, *sizes)
        needed = self.ensemble.rows_needed(task)
        status = statuses(panel, cleaned.panel, origins, findings, needed, task.season)
        return cleaned, findings, status


def key_columns(writer: FrameWriter, panel: Panel, origins: Array, steps: Steps) -> Columns:
    """The id and the time of each step that is issued."""
    if steps.are_alike:
        return writer.keys(panel, origins + steps.skip, int(steps.count[0]))
    return writer.keys(panel, concatenated_ranges(origins + steps.skip, steps.count), 1)


def cleaned_by(
    cleaner: Cleaner | None, panel: Panel, bound: bool = True, ahead: int = 0
) -> Cleaned:
    return (
        cleaner.clean(panel, bound, ahead)
        if cleaner
        else Cleaned(panel, None, np.zeros(len(panel.ids), bool))
    )


def for_models(schema: Schema, panel: Panel, task: Task) -> Panel:
    """With its static inputs, and the holes of its known covariates filled."""
    panel = with_static(panel, schema.static)
    return with_covariates_filled(panel, filled_columns(schema), task.season)


def filled_columns(schema: Schema) -> list[list[int]]:
    """The channels of each known covariate, but for those that were gappy in the fit: their holes
    may mean something."""
    complete = (each for each in schema.known if each.name not in schema.incomplete)
    return [schema.channels_of(each) for each in complete if each.width]
