"""Forecasting the past as if it were the future."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from fastcast.forecast.ensemble import NAIVE
from fastcast.forecast.evaluation.losses import pinball
from fastcast.forecast.evaluation.metrics import coverage, mase_scales, point_errors
from fastcast.forecast.evaluation.results import Backtest, Score
from fastcast.forecast.fitted import cleaned_by
from fastcast.forecast.forecaster import Forecaster
from fastcast.forecast.local_time import forecast_by_clock
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.outputs import Numbers, Outputs
from fastcast.forecast.status import Status, note_statuses
from fastcast.forecast.task import Forecast, Task
from fastcast.series.assembly import build_panel
from fastcast.series.cleaning.findings import Findings
from fastcast.series.frames import Table, open_table
from fastcast.series.inference import infer_schema
from fastcast.series.keys import Keys
from fastcast.series.ordering import sorted_rows
from fastcast.series.output import FrameWriter, require_distinct_names
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows, read_ticks
from fastcast.series.schema import Schema
from fastcast.series.time.start import start_tick
from fastcast.support.checks import Array, one_of, whole_number
from fastcast.support.indexing import concatenated_ranges, take_windows
from fastcast.support.memory import require_memory
from fastcast.support.notices import last_note_of_each_kind, note, progress


class _Part(NamedTuple):
    """The forecasts that one state of the model made."""

    origins: Array
    forecast: Forecast
    status: Array
    label: str
    season: int


@last_note_of_each_kind()
def backtest(
    forecaster: Forecaster,
    df: Any,
    start: Any = 0.8,
    stride: int | None = None,
    refit: bool | str = False,
    level: Numbers = (),
    *,
    quantiles: Numbers = (),
) -> Backtest:
    """Fits a copy of `forecaster` to the rows before `start`, and forecasts from there on.

    Args:
        start: The first time to forecast: a timestamp, a position among the distinct times, or a
            fraction of them.
        stride: Rows from one forecast to the next. None is the horizon.
        refit: True fits again before every forecast, and "update" calls `update` instead.
        level, quantiles: As in `predict`.
    """
    outputs, table = Outputs.of(level, quantiles), open_table(df)
    refit = one_of(refit, "refit", (False, True, "update"))
    horizon = whole_number(forecaster.horizon, "horizon")
    stride = horizon if stride is None else whole_number(stride, "stride")
    schema, keys = infer_schema(table, forecaster._schema_options())
    require_distinct_names(
        [*schema.key_names, *outputs.names(schema.targets), *_added(schema), "status"]
    )
    ticks, step = read_ticks(schema, keys), schema.axis.step
    if stride * step >= 2**63:
        raise ValueError(
            f"stride={stride} in steps of {schema.axis} is longer than any table. "
            "Use a smaller stride or freq."
        )
    first, last = start_tick(start, ticks, schema.axis), int(ticks.max()) - (horizon - 1) * step
    if last < first:
        raise ValueError(
            f"No whole horizon of {horizon} rows fits between {schema.axis.stamp(first)} and the "
            "end of the table. Use an earlier start or a shorter horizon."
        )
    cutoffs = range(first, last + 1 if refit else first + 1, stride * step)
    model, parts = clone(forecaster), []
    states = _states(model, schema, table, keys, ticks, cutoffs, refit == "update")
    with progress("Backtesting", len(cutoffs) if refit else None) as advance:
        for tick, panel in zip(cutoffs, states, strict=True):
            origins, fitted = (
                _origins(panel, tick, horizon, stride, bool(refit), outputs),
                model.fitted_,
            )
            forecast, status = fitted.forecast(panel, origins, outputs)
            parts.append(
                _Part(origins, forecast, status, fitted.ensemble.label, fitted.task.season)
            )
            advance()
    return _results(model, panel, parts, outputs, first)


def _added(schema: Schema) -> list[str]:
    """The columns that a backtest has beyond `predict`'s."""
    return ["cutoff", "step", *(f"{name}_actual" for name in schema.targets)]


def _states(
    model: Forecaster,
    schema: Schema,
    table: Table,
    keys: Keys,
    ticks: Array,
    cutoffs: range,
    by_update: bool,
) -> Iterator[Panel]:
    """Teaches `model` the rows before each cutoff in turn, and yields the table as it reads it."""
    for tick in cutoffs[:1] if by_update else cutoffs:
        model._fit(table.rows(keys.table_rows(ticks < tick)), like=schema)
        # Text levels come from the fit's rows, so each fit may encode the table in its own way.
        rows = read_rows(model.fitted_.schema, table, keys)
        panel = build_panel(model.fitted_.schema, rows)
        yield panel
    if by_update:
        rows = sorted_rows(schema, rows)
        by_time = np.argsort(rows.ticks, kind="stable")
        for begin, end in pairwise(np.searchsorted(rows.ticks[by_time], cutoffs)):
            if begin < end:
                model.fitted_ = model.fitted_.updated(rows.take(np.sort(by_time[begin:end])))
            yield panel


def _origins(
    panel: Panel, tick: int, horizon: int, stride: int, once: bool, outputs: Outputs
) -> Array:
    """Every `stride` rows from `tick` on, for as long as a whole horizon follows."""
    first = -((panel.first - tick) // panel.step)
    skipped = np.maximum(0, -((first - 1) // stride))
    counts = np.maximum(0, (panel.lengths - horizon - first) // stride + 1 - skipped)
    if once:
        counts = np.minimum(counts, skipped == 0)
    # Each forecast value has about 25 numbers beside it: its keys, the baseline and the errors.
    numbers = 25 + 2 * len(outputs.probabilities)
    require_memory(
        8 * numbers * int(counts.sum()) * horizon * panel.n_targets,
        f"A backtest of {counts.sum():,} forecasts",
        "Use a longer stride or a later start.",
    )
    return np.repeat(panel.starts + first, counts) + stride * concatenated_ranges(skipped, counts)


def _results(
    model: Forecaster, panel: Panel, parts: list[_Part], outputs: Outputs, first: int
) -> Backtest:
    schema, task, cleaner = model.fitted_.schema, model.fitted_.task, model.fitted_.cleaner
    origins, seasons, status, forecast = _joined(parts)
    if (status == Status.no_data).all():
        raise ValueError(
            "No forecast can be made: no series has a value before it. Use a later start."
        )
    Findings.of(schema, panel, cleaned_by(cleaner, panel).kinds).note(schema, panel)
    note_statuses(schema, panel, origins, status)
    scored = cleaner.without_codes(panel) if cleaner else panel
    raw, actuals = (
        take_windows(each.targets, origins, task.horizon).reshape(panel.n_targets, -1)
        for each in (panel, scored)
    )
    if left_out := np.count_nonzero(np.isnan(actuals) & ~np.isnan(raw)):
        note(f"Left {left_out:,} actual values out of the metrics: they are codes for no value.")
    naive, scales = _baseline(schema, scored, origins, seasons, task, first)
    label, scores = "/".join(dict.fromkeys(part.label for part in parts)), []
    for target, (name, actual) in enumerate(zip(schema.targets, actuals, strict=True)):
        errors = point_errors(actual, forecast.mean[target].ravel(), scales[target])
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
        scores.append(Score(label, name, errors))
        if model.model != NAIVE:
            scores.append(Score(NAIVE, name, point_errors(actual, naive[target], scales[target])))
        if zeros := np.count_nonzero(actual == 0):
            note(f"MAPE is undefined for {name!r}: {zeros:,} actual values are 0. Use MAE or MASE.")
    writer = FrameWriter(schema, schema.frame_type)
    cutoffs = writer.times(panel.ticks_of(origins - 1), np.zeros(task.horizon, np.int64))
    steps = np.tile(np.arange(1, task.horizon + 1), len(origins))
    columns = writer.keys(panel, origins, task.horizon) + outputs.columns(schema.targets, forecast)
    columns += zip(_added(schema), [cutoffs, steps, *raw], strict=True)
    columns.append(writer.labels("status", Status, status, task.horizon))
    return Backtest(writer.write(columns), model, scores)


def _joined(parts: list[_Part]) -> tuple[Array, Array, Array, Forecast]:
    """All origins in order, with the model's season at each, the statuses and the forecasts."""
    origins = np.concatenate([part.origins for part in parts])
    order = np.argsort(origins, kind="stable")
    seasons = np.concatenate([np.full(len(part.origins), part.season) for part in parts])
    mean, quantiles = (
        None if arrays[0] is None else np.concatenate(arrays, axis=-2).take(order, axis=-2)
        for arrays in zip(*(part.forecast for part in parts), strict=True)
    )
    assert mean is not None
    status = np.concatenate([part.status for part in parts])
    return origins[order], seasons[order], status[order], Forecast(mean, quantiles)


def _baseline(
    schema: Schema, panel: Panel, origins: Array, seasons: Array, task: Task, first: int
) -> tuple[Array, Array]:
    """(targets, rows) each: the seasonal naive forecasts, and the scales of MASE."""
    naive, scales = np.empty((2, panel.n_targets, len(origins), task.horizon))
    for season in np.unique(seasons).tolist():
        own = seasons == season
        seasonal = replace(task, calendar=replace(task.calendar, season=season))
        naive[:, own] = forecast_by_clock(
            SeasonalNaive(season).forecast, panel, origins[own], schema.axis, seasonal
        ).mean
        scales[:, own] = mase_scales(panel, season, first)[:, panel.series_of(origins[own]), None]
    return naive.reshape(panel.n_targets, -1), scales.reshape(panel.n_targets, -1)
