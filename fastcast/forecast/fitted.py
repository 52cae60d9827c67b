"""What a fitted Forecaster holds and does. It needs neither scikit-learn nor SciPy to run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcast.backends import blas_threads
from fastcast.forecast import problems
from fastcast.forecast.ensemble import Ensemble
from fastcast.forecast.events import seen_only_together
from fastcast.forecast.local_time import forecast_by_clock, to_model_time
from fastcast.forecast.outputs import Outputs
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
from fastcast.series.frames import Table, open_table
from fastcast.series.future import write_future
from fastcast.series.holes import cut_windows, with_covariates_filled
from fastcast.series.merging import merge_rows
from fastcast.series.ordering import Rows
from fastcast.series.output import FrameWriter
from fastcast.series.panel import Panel
from fastcast.series.rows import find_strays, read_rows
from fastcast.series.schema import Schema
from fastcast.series.strays import StrayTicks
from fastcast.support.checks import Array
from fastcast.support.indexing import slices
from fastcast.support.notices import held_notes

# A backtest cleans the windows of so many values at a time.
_WINDOW_VALUES = 2**22


class Prepared(NamedTuple):
    """A panel with one origin in each series, as the models get it."""

    cleaned: Cleaned
    findings: Findings
    status: Array


class _Input(NamedTuple):
    """The panel that a forecast reads, what writes its result, and the rows that it lost."""

    panel: Panel
    writer: FrameWriter
    strays: StrayTicks | None


@record("fitted_forecaster")
class FittedForecaster:
    """Rows move one way: from a frame to a panel, through cleaning and the local clock to the
    ensemble, and back to a frame.

    Attributes:
        task: It has no quantiles, since each call names its own.
        cleaner: None takes values as they are.
        history: The last rows of each series that the model has learned from, as they were given.
        strays: Of the rows that the fit and the updates left out.
    """

    schema: Schema
    task: Task
    cleaner: Cleaner | None
    ensemble: Ensemble
    history: Panel
    strays: StrayTicks | None = None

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
        return replace(self, history=extended(self.history, self.ensemble.span))

    def check(self) -> None:
        """Raises ValueError if the parts of a loaded file do not fit one another."""
        schema, history = self.schema, self.history
        expect(len(history.values) == len(schema.channel_names), "the history does not fit")
        expect(history.n_targets == len(schema.targets), "the targets differ")
        expect(history.n_known == schema.n_known, "the known covariates differ")
        expect(history.step == schema.axis.step, "the steps differ")
        if self.cleaner:
            self.cleaner.check(history)
        self.ensemble.check(history, self.task)

    def info(self) -> dict[str, Any]:
        schema, history = self.schema, self.history
        return {
            "model": self.ensemble.label,
            "horizon": self.task.horizon,
            "target": list(schema.targets),
            "observed": [each.name for each in schema.observed],
            "known": [each.name for each in schema.known],
            "series": len(history.ids),
            "step": str(schema.axis),
            "tz": schema.axis.zone,
            "fitted_to": str(schema.axis.stamp(history.ticks_of(history.ends - 1).max())),
            "season": self.task.season,
            "calendar": list(self.task.calendar.cycles),
            "lookback": self.ensemble.lookback,
            "clean": self.cleaner is not None,
        } | self.ensemble.describe(schema.channel_names)

    def updated(self, rows: Rows) -> "FittedForecaster":
        schema, task = self.schema, self.task
        panel, fresh = merge_rows(schema, self.history, rows)
        cleaned = cleaned_by(self.cleaner, panel, bound=False)
        findings = Findings.of(schema, panel, cleaned.kinds)
        findings.take(findings.end > (panel.ends - fresh)[panel.series_of(findings.begin)]).note(
            schema, panel
        )
        ready = to_model_time(
            fill_covariates(schema, cleaned.panel, task), fresh, schema.axis, task
        )
        with blas_threads(1):  # Its products are too small to share.
            ensemble = self.ensemble.update(*ready, task)
        history = extended(panel, ensemble.kept_rows(panel, task))
        return replace(
            self,
            cleaner=self.cleaner and self.cleaner.widened(cleaned.panel),
            ensemble=ensemble,
            history=history,
        )

    def with_strays_of(
        self, table: Table, rows: Rows, after: Panel | None = None
    ) -> "FittedForecaster":
        """Remembers what `read_rows` left out of a table that the model has learned from."""
        strays = _stray_ticks(self.schema, table, rows, self.history, after=after)
        return replace(self, strays=strays.joined(self.strays)) if strays else self

    def make_future(self, history: Any) -> Any:
        horizon = self.task.horizon
        panel, writer, _ = self._input(history, 1, horizon)
        keys = writer.keys(panel, panel.ends - horizon, horizon)
        return writer.write(keys + writer.blanks(len(panel.ids) * horizon))

    def newest_tick(self, history: Any) -> int:
        """Of a table that need hold only the ids and the times."""
        schema, table = (
            replace(self.schema, targets=(), observed=(), known=(), units=()),
            open_table(history),
        )
        return int(read_rows(schema, table, schema.keys(table)).ticks.max())

    def missing_futures(self, history: Any, future: Any) -> dict[int, problems.MissingFuture]:
        """The error for each known channel of which none of these series has a future value."""
        (panel, *_), is_present = self._input_and_future(history, future, 1)
        return problems.missing_futures(
            self.schema, panel, panel.ends - self.task.horizon, is_present
        )

    def predict(
        self, history: Any, future: Any, outputs: Outputs, newest: int | None = None
    ) -> Any:
        """`newest` is the last tick of the whole input, where the history is only a part of it.
        The caller then answers for `missing_futures` too."""
        schema, horizon = self.schema, self.task.horizon
        (panel, writer, strays), is_present = self._input_and_future(
            history, future, self.ensemble.span
        )
        origins = panel.ends - horizon
        if newest is None:
            for error in problems.missing_futures(schema, panel, origins, is_present).values():
                raise error
        cleaned, findings, status = self._prepared(panel)
        if strays:
            mark_strays(strays, panel, origins, status, self.ensemble.lookback, self.task.season)
        if schema.time:
            last = panel.first + (panel.lengths - horizon - 1) * panel.step
            is_stale = last < (last.max() if newest is None else newest)
            status[is_stale] = np.minimum(status[is_stale], Status.stale)
        findings.note(schema, panel)
        mark_absent_future(schema, panel, origins, is_present, status)
        note_statuses(schema, panel, origins, status)
        columns = outputs.columns(schema.targets, self._forecast(cleaned.panel, origins, outputs))
        return writer.write(
            [
                *writer.keys(panel, origins, horizon),
                *columns,
                writer.labels("status", Status, status, horizon),
            ]
        )

    def forecast(self, panel: Panel, origins: Array, outputs: Outputs) -> tuple[Forecast, Array]:
        """The forecasts from any origins, and their statuses. Each is what `predict` gives from the
        rows before it, since each origin's window is cleaned on its own."""
        horizon, span = self.task.horizon, self.ensemble.span
        result = np.empty((1 + len(outputs.probabilities), panel.n_targets, len(origins), horizon))
        status, is_plain = np.empty(len(origins), np.int8), np.zeros(len(origins), bool)

        def write(chosen: Array, forecast: Forecast) -> None:
            result[0][:, chosen] = forecast.mean
            result[1:, :, chosen] = 0 if forecast.quantiles is None else forecast.quantiles

        size = 1 + _WINDOW_VALUES // (
            len(panel.values) * (min(span, panel.lengths.max()) + horizon)
        )
        for part in slices(len(origins), size):
            windows = cut_windows(panel, origins[part], span, horizon)
            cleaned, _, status[part] = self._prepared(windows)
            # Windows that cleaning left alone overlap, and share their work in the whole panel.
            is_plain[part] = ~cleaned.changed & (len(origins) > len(panel.ids))
            # There, a hole in the future would be filled with the help of the rows after it.
            for channel, *_ in _filled_columns(self.schema):
                is_plain[part] &= ~np.isnan(windows.values[channel, windows.ends - 1])
            if len(own := np.flatnonzero(~is_plain[part])):
                some = cleaned.panel.select(own)
                write(part.start + own, self._forecast(some, some.ends - horizon, outputs))
        if is_plain.any():
            write(is_plain, self._forecast(panel, origins[is_plain], outputs))
        return Forecast(result[0], result[1:] if outputs.probabilities else None), status

    def plot(self, forecast: Any, history: Any) -> Any:
        from fastcast.forecast.charts import forecast_figure, history_rows_shown

        shown = history_rows_shown(self.task.horizon)
        panel = self._input(history, max(shown, self.ensemble.span)).panel
        kinds = cleaned_by(self.cleaner, panel).kinds
        is_fault = (
            np.zeros(panel.targets.shape, bool) if kinds is None else kinds[: panel.n_targets] > 0
        )
        return forecast_figure(
            self.schema, panel, is_fault, shown, open_table(forecast, "the forecast")
        )

    def _prepared(self, panel: Panel) -> Prepared:
        """Each series ends in a horizon of only the known covariates."""
        task, origins, cleaned = (
            self.task,
            panel.ends - self.task.horizon,
            cleaned_by(self.cleaner, panel, ahead=self.task.horizon),
        )
        sizes = self.ensemble.lookback, task.season
        findings = Findings.of(self.schema, panel, cleaned.kinds, task.horizon)
        for channel, rows in seen_only_together(panel, self.ensemble.events, task.horizon):
            findings = findings.with_rows(channel, rows, Kind.unseen_combination)
        findings = recent_findings(findings, self.schema, panel, origins, *sizes)
        return Prepared(
            cleaned, findings, statuses(panel, cleaned.panel, origins, findings, *sizes)
        )

    def _forecast(self, panel: Panel, origins: Array, outputs: Outputs) -> Forecast:
        task = replace(self.task, quantiles=outputs.probabilities)
        panel = fill_covariates(self.schema, panel, task)
        return forecast_by_clock(self.ensemble.forecast, panel, origins, self.schema.axis, task)

    def _input(self, history: Any, last: int, ahead: int = 0) -> _Input:
        """The `last` rows of each series, followed by `ahead` empty rows."""
        schema = self.schema
        if history is None:
            return _Input(
                extended(self.history, last, ahead), FrameWriter.as_fitted(schema), self.strays
            )
        table = open_table(history, "the history")
        keys = schema.keys(table)
        panel = build_panel(schema, rows := read_rows(schema, table, keys), last, ahead)
        strays = _stray_ticks(schema, table, rows, panel, ahead)
        return _Input(panel, FrameWriter(schema, keys.frame_type), strays)

    def _input_and_future(self, history: Any, future: Any, last: int) -> tuple[_Input, Array]:
        """With the future written in; and (series, horizon) which of its rows the table has."""
        schema, horizon = self.schema, self.task.horizon
        panel, writer, strays = self._input(history, last, horizon)
        is_present = np.zeros((len(panel.ids), horizon), bool)
        if future is not None and (schema.known or history is None):
            table, keys = open_table(future, "the future table"), None
            if schema.known:
                keys = schema.keys(table)
                is_present = write_future(schema, panel, horizon, table, keys)
            if history is None:
                writer = FrameWriter.as_future(schema, panel.ids, table, keys)
        return _Input(panel, writer, strays), is_present


def _stray_ticks(
    schema: Schema,
    table: Table,
    rows: Rows,
    kept: Panel,
    ahead: int = 0,
    after: Panel | None = None,
) -> StrayTicks | None:
    if len(rows.ticks) == len(table):
        return None
    with held_notes():  # The table has been read once, with its notes.
        strays = find_strays(schema, table, after)
    last, since = kept.ticks_of(kept.ends - ahead - 1), rows.ticks.min(initial=kept.first.min())
    return StrayTicks.of(strays, schema.axis, kept.ids, last, since)


def cleaned_by(
    cleaner: Cleaner | None, panel: Panel, bound: bool = True, ahead: int = 0
) -> Cleaned:
    return (
        cleaner.clean(panel, bound, ahead)
        if cleaner
        else Cleaned(panel, None, np.zeros(len(panel.ids), bool))
    )


def fill_covariates(schema: Schema, panel: Panel, task: Task) -> Panel:
    return with_covariates_filled(panel, _filled_columns(schema), task.season)


def _filled_columns(schema: Schema) -> list[list[int]]:
    """The channels of each known covariate, but for those that were gappy in the fit: their holes
    may mean something."""
    firsts = ((each, schema.channel_names.index(each.name)) for each in schema.known if each.width)
    return [
        list(range(first, first + each.width))
        for each, first in firsts
        if each.name not in schema.incomplete
    ]
