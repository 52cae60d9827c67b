"""The backtest of one forecaster, beside seasonal naive."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fastcast.forecast.ensemble import NAIVE
from fastcast.forecast.evaluation.hindsight import unpublished_covariates
from fastcast.forecast.evaluation.layout import Layout
from fastcast.forecast.evaluation.losses import pinball
from fastcast.forecast.evaluation.metrics import coverage, mase_scales, point_errors
from fastcast.forecast.evaluation.references import naive_forecasts
from fastcast.forecast.evaluation.replay import Replayed, replay
from fastcast.forecast.evaluation.results import Backtest, Score
from fastcast.forecast.evaluation.timetable import Refit, timetable
from fastcast.forecast.fitted import FittedForecaster, cleaned_by, key_columns
from fastcast.forecast.forecaster import Forecaster, Length
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.publications import Archive
from fastcast.forecast.schedule import Schedule
from fastcast.forecast.schedule_notes import note_misfits
from fastcast.forecast.status import Status, note_statuses
from fastcast.series.assembly import rows_at
from fastcast.series.cleaning.findings import Findings
from fastcast.series.frames import Table
from fastcast.series.inference import SchemaOptions, infer_schema
from fastcast.series.output import FrameWriter, require_distinct_names
from fastcast.series.panel import Panel
from fastcast.series.rows import read_ticks
from fastcast.series.schema import Schema
from fastcast.series.time.moments import stamps_of_moments
from fastcast.series.time.start import start_tick
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.notices import last_note_of_each_kind, note


@last_note_of_each_kind()
def backtest_one(
    forecaster: Forecaster,
    table: Table,
    given: Table | None,
    start: Any,
    stride: Length | None,
    learning: Refit,
    outputs: Outputs,
) -> Backtest:
    """`given` is the table of covariates."""
    schedule = forecaster._schedule()
    schema, keys = infer_schema(table, SchemaOptions.of(forecaster), covariates=given)
    schedule.require_suits(schema.axis)
    require_distinct_names(
        [*schema.key_names, *outputs.names(schema.targets), *_added(schema, schedule), "status"]
    )
    ticks, model = read_ticks(schema, keys), clone(forecaster)
    note_misfits(schema, schedule, ticks)
    first = start_tick(start, ticks, schema.axis)
    issues = timetable(schema, schedule, stride, first, int(ticks.max()))
    made = replay(model, schema, table, keys, given, issues, learning, outputs)
    return _results(model, made, outputs, first)


def _added(schema: Schema, schedule: Schedule) -> list[str]:
    """The columns that a backtest has beyond `predict`'s."""
    issued = ["issued"] * (schedule.has_gap or schema.available_at is not None)
    return [*issued, "cutoff", "step", *(f"{name}_actual" for name in schema.targets)]


def _results(model: Forecaster, made: Replayed, outputs: Outputs, first: int) -> Backtest:
    fitted, forecast, status, steps = model.fitted_, made.forecast, made.status, made.steps
    schema, cleaner = fitted.schema, fitted.cleaner
    if (status == Status.no_data).all():
        raise ValueError(
            "No forecast can be made: no series has a value before it. Use a later start."
        )
    panel = made.panel.cut(slice(None), 0 * made.panel.lengths, made.panel.lengths - 1)
    if fitted.covariates:
        panel = Archive.of(schema, fitted.timing, panel, fitted.covariates).joined(panel)
    origins = rows_at(panel, made.series, made.issues.unseen)
    findings = Findings.of(schema, panel, cleaned_by(cleaner, panel).kinds)
    if fitted.covariates:  # The model has let go of those before its history.
        is_kept = panel.ticks_of(findings.end - 1) >= fitted.history.first.min()
        findings = findings.take(is_kept | ~np.isin(findings.channel, fitted.covariates.channels))
    findings.note(schema, panel)
    note_statuses(schema, panel, origins, status, fitted.timing.is_daily)
    if names := unpublished_covariates(fitted):
        note(
            f"The known covariates {names} have no publication times, so each forecast saw their "
            "final values. If they are measurements, such as observed weather, the errors are "
            "smaller than they will be in use. Pass past forecasts of them with covariates= and "
            "available_at= (--covariates, --available-at)."
        )
    scored = cleaner.without_codes(panel) if cleaner else panel
    rows = concatenated_ranges(origins + steps.skip, steps.count)
    raw, actuals = (each.targets.take(rows, axis=1) for each in (panel, scored))
    if np.isnan(actuals).all():
        raise ValueError(
            "No forecast can be scored: every row from the start on lacks its actual value. Use "
            "an earlier start, or leave out the empty rows at the end."
        )
    if left_out := np.count_nonzero(np.isnan(actuals) & ~np.isnan(raw)):
        note(f"Left {left_out:,} actual values out of the metrics: they are codes for no value.")
    naive, scales = _baseline(fitted, scored, made, first)
    scores = []
    for target, (name, actual) in enumerate(zip(schema.targets, actuals, strict=True)):
        errors = point_errors(actual, forecast.mean[target], scales[target])
        quantile = {
            each: outputs.quantile(forecast, target, each) for each in outputs.probabilities
        }
        if outputs.quantiles:
            errors["pinball"] = pinball(
                actual, [quantile[each] for each in outputs.quantiles], outputs.quantiles
            )
        for level in outputs.levels:
            low, high = outputs.bounds(level)
            errors[f"coverage_{level:g}"] = coverage(actual, quantile[low], quantile[high])
        scores.append(Score(made.label, name, errors))
        if made.label != NAIVE:
            scores.append(Score(NAIVE, name, point_errors(actual, naive[target], scales[target])))
        if zeros := np.count_nonzero(actual == 0):
            note(f"MAPE is undefined for {name!r}: {zeros:,} actual values are 0. Use MAE or MASE.")
    writer, names = FrameWriter(schema, schema.frame_type), _added(schema, fitted.timing)
    cutoffs = writer.times(made.issues.unseen - panel.step, np.zeros(1, np.int64))
    added = [cutoffs.repeat(steps.count), concatenated_ranges(1 + 0 * origins, steps.count), *raw]
    if "issued" in names:
        issued = stamps_of_moments(schema.axis, made.issues.moments)
        added.insert(0, issued.repeat(steps.count))
    columns = key_columns(writer, panel, origins, steps) + outputs.columns(schema.targets, forecast)
    columns += zip(names, added, strict=True)
    columns.append(writer.labels("status", Status, status, steps.count))
    return Backtest(writer.write(columns), model, scores)


def _baseline(
    fitted: FittedForecaster, panel: Panel, made: Replayed, first: int
) -> tuple[Array, Array]:
    """(targets, rows) each: the seasonal naive forecasts, and the scales of MASE."""
    issues, counts = made.issues, made.steps.count
    series, origins, unseen = (
        each.repeat(counts) for each in (made.series, issues.first, issues.unseen)
    )
    steps, axis = concatenated_ranges(0 * counts, counts), fitted.schema.axis
    ticks = origins + steps * axis.step
    layout = Layout(axis, panel.ids, series, origins, unseen - axis.step, ticks, steps + 1)
    naive, scales = np.empty((2, panel.n_targets, len(layout.ticks)))
    # A refit may find another season.
    for season in np.unique(made.seasons).tolist():
        rows = (made.seasons == season).repeat(counts)
        own = layout if rows.all() else layout.take(rows)
        naive[:, rows] = naive_forecasts(panel, own, fitted.task.calendar, season)
        scales[:, rows] = mase_scales(panel, season, first)[:, own.series]
    return naive, scales
