"""Picks the arrays to draw from a forecaster's tables."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np

from fastcast.forecast.evaluation.layout import Layout, clock, percentages
from fastcast.report import forecasts
from fastcast.report.forecasts import Band, Chart, Line, Reasons
from fastcast.report.plots import MOST_PANELS, Figure
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.keys import read_ids
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.time.columns import read_times
from fastcast.support.checks import Array

# A backtest's chart has a week of daily forecasts, and more of them if they are short.
_FORECASTS_SHOWN, _ROWS_SHOWN = 7, 100


def history_rows_shown(horizon: int) -> int:
    """Enough to show a pattern, and few enough to leave the forecast room."""
    return max(4 * horizon, 48)


def forecast_figure(
    schema: Schema, history: Panel, is_fault: Array, most: int, table: Table
) -> Figure:
    """With at most so many rows of history, in which the faults of the targets are marked."""
    ticks, charts = _ticks(schema, table), []
    for label, target, rows in _subjects(schema, table, MOST_PANELS):
        chart = _chart(schema, table, label, target, rows, ticks, None)
        if (series := match_ids(history.ids, label)[0]) >= 0:
            shown = np.arange(history.starts[series], history.ends[series])[-most:]
            channel, times = (
                schema.targets.index(target),
                clock(schema.axis, history.ticks_of(shown)),
            )
            values = np.where(is_fault[channel, shown], np.nan, history.targets[channel, shown])
            chart = chart._replace(truth=Line("history", times, values))
            # A mark stands where the line would be, since a code would flatten the whole chart.
            if 0 < (gaps := np.isnan(values)).sum() < len(values):
                heights = np.interp(shown[gaps], shown[~gaps], values[~gaps])
                chart = chart._replace(repaired=Line("repaired", times[gaps], heights))
        charts.append(chart)
    return forecasts.forecast_figure(charts)


def explanation_figure(schema: Schema, table: Table) -> Figure:
    """Of what `explain` returned, or of some of its rows."""
    names = [name for name in ("calendar", "holidays", *schema.covariate_names) if table.has(name)]
    ticks, targets, charts = _ticks(schema, table), table.column("target").to_numpy(), []
    for label, target, rows in _subjects(schema, table, None):
        if not len(rows := rows[targets[rows] == str(target)]):
            continue
        times = clock(schema.axis, ticks[rows])
        baseline, *effects = (
            Line(str(name), times, table.numbers(name)[rows])
            for name in dict.fromkeys(["baseline", *names])
        )
        charts.append(Reasons(_title(schema, label), str(target), baseline, effects))
        if len(charts) == MOST_PANELS // 2:
            break
    return forecasts.explanation_figure(charts)


def backtest_figure(
    schema: Schema,
    table: Table,
    layout: Layout,
    steps: Array,
    by_step: list[tuple[str, dict[str, Array]]],
) -> Figure:
    """`by_step` has the name of each model and its metrics at the `steps`, once for each target."""
    ticks, apart, charts = layout.ticks, layout.without_overlap(), []
    for label, target, rows in _subjects(schema, table, MOST_PANELS - 1):
        rows = np.intersect1d(rows, apart, assume_unique=True)
        origins = np.unique(layout.origins[rows])
        count = max(_FORECASTS_SHOWN, _ROWS_SHOWN * len(origins) // len(rows))
        rows = rows[layout.origins[rows] >= origins[-count:][0]]
        actual = Line(
            "actual", clock(schema.axis, ticks[rows]), table.numbers(f"{target}_actual")[rows]
        )
        charts.append(_chart(schema, table, label, target, rows, ticks, actual))
    # Series and targets differ in size, so only a scaled error can be averaged over them.
    measure = "mae" if len(charts) == 1 else "mase"
    n_models, errors = len(by_step) // len(schema.targets), []
    for model in range(n_models):
        by_target = np.ma.masked_invalid([each[measure] for _, each in by_step[model::n_models]])
        name, mean = by_step[model][0].replace("_", " "), by_target.mean(axis=0).filled(np.nan)
        errors.append(Line(name, steps, mean))
    return forecasts.backtest_figure(charts, errors, measure.upper())


def _subjects(schema: Schema, table: Table, most: int | None) -> Iterator[tuple[Array, Any, Array]]:
    """For each of the first charts: its id, in an array of one; its target; and its rows."""
    grouping, _ = read_ids(table, schema.id)
    for code, target in islice(product(dict.fromkeys(grouping.codes), schema.targets), most):
        yield grouping.ids[[code]], target, np.flatnonzero(grouping.series == code)


def _chart(
    schema: Schema,
    table: Table,
    label: Array,
    target: Any,
    rows: Array,
    ticks: Array,
    truth: Line | None,
) -> Chart:
    def values(suffix: str) -> Array:
        return table.numbers(f"{target}{suffix}")[rows]

    bands = [
        Band(f"{level}% interval", float(level), values(f"_lo_{level}"), values(f"_hi_{level}"))
        for level in percentages(table, target, "_lo_")
    ]
    # Quantiles pair up from the outside in. One that is left over is drawn as a line.
    times, quantiles = clock(schema.axis, ticks[rows]), percentages(table, target, "_q")
    while len(quantiles) > 1:
        low, *quantiles, high = quantiles
        name, width = f"{low}% to {high}%", float(high) - float(low)
        bands.append(Band(name, width, values(f"_q{low}"), values(f"_q{high}")))
    lines = [Line(f"{each}% quantile", times, values(f"_q{each}")) for each in quantiles]
    mean = Line("forecast", times, table.numbers(target)[rows])
    return Chart(_title(schema, label), str(target), truth, mean, bands, lines)


def _title(schema: Schema, label: Array) -> str:
    return "" if schema.id is None else f"{schema.id} {label[0]}"


def _ticks(schema: Schema, table: Table) -> Array:
    return schema.axis.ticks(read_times(table, (schema.time_name,), schema.axis.is_dated)[0])
