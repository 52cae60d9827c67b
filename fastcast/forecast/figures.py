"""Figures of a forecaster's tables."""

from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from fastcast.report.plots import (
    ACTUAL,
    MOST_PANELS,
    Figure,
    draw_forecast,
    legend_above,
    literal,
    new_figure,
)
from fastcast.series.keys import match_ids
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array


def forecast_figure(schema: Schema, history: Panel, forecast: pd.DataFrame) -> Figure:
    panels = _panels(schema, forecast, MOST_PANELS)
    figure, grid = new_figure(len(panels))
    for (axes,), (label, target, rows) in zip(grid, panels, strict=True):
        series = 0 if schema.id is None else match_ids(history.ids, np.array([label]))[0]
        if series >= 0:
            shown = min(history.lengths[series], max(4 * schema.horizon, 48))
            past = history.ends[series] + np.arange(-shown, 0)
            values = history.targets[schema.targets.index(target), past]
            times = _local(schema, schema.axis.stamps(history.ticks_of(past)))
            axes.plot(times, values, color=ACTUAL, lw=1, label="history")
        _draw(axes, schema, label, target, rows)
    legend_above(grid[0, 0])
    return figure


def backtest_figure(schema: Schema, forecasts: pd.DataFrame, by_step: pd.DataFrame) -> Figure:
    panels = _panels(schema, forecasts, MOST_PANELS - 1)
    figure, grid = new_figure(len(panels) + 1)
    for (axes,), (label, target, rows) in zip(grid, panels, strict=False):
        rows = _latest_apart(rows, schema)
        times = _local(schema, rows[schema.time_name])
        axes.plot(times, rows[f"{target}_actual"], color=ACTUAL, lw=1, label="actual", zorder=3)
        _draw(axes, schema, label, target, rows)
    axes, measure = grid[-1, 0], "mae" if len(panels) == 1 else "mase"
    for model, errors in by_step.groupby("model", sort=False):
        mean = errors.groupby("step")[measure].mean()
        axes.plot(mean.index, mean, marker=".", label=model.replace("_", " "))
    axes.set(xlabel="steps ahead", ylabel=measure.upper(), ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.locator_params("x", integer=True)
    for each in (grid[0, 0], axes):
        legend_above(each)
    return figure


def _panels(schema: Schema, table: pd.DataFrame, most: int) -> list[tuple[Any, Any, pd.DataFrame]]:
    labels = [None] if schema.id is None else table[schema.id].unique()[:most]
    return [
        (label, target, table if schema.id is None else table[table[schema.id] == label])
        for label, target in islice(product(labels, schema.targets), most)
    ]


def _latest_apart(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The last few forecasts that do not overlap."""
    times = rows[schema.time_name].array
    firsts, horizon = [len(rows) - schema.horizon], schema.horizon
    for first in range(firsts[0], -1, -horizon):
        if len(firsts) >= max(7, 100 // horizon):
            break
        if times[first + horizon - 1] < times[firsts[-1]]:
            firsts.append(first)
    return rows.iloc[(np.array(firsts[::-1])[:, None] + np.arange(horizon)).ravel()]


def _draw(axes: Any, schema: Schema, label: Any, target: Any, rows: pd.DataFrame) -> None:
    prefix = f"{target}_lo_"
    levels = [name.removeprefix(prefix) for name in map(str, rows) if name.startswith(prefix)]
    bands = {
        level: (rows[prefix + level].to_numpy(), rows[f"{target}_hi_{level}"].to_numpy())
        for level in sorted(levels, key=float, reverse=True)
    }
    draw_forecast(axes, _local(schema, rows[schema.time_name]), rows[target].to_numpy(), bands)
    axes.set_ylabel(literal(target))
    if schema.id is not None:
        axes.set_title(literal(f"{schema.id} {label}"), loc="left")


def _local(schema: Schema, times: Any) -> Array:
    times = pd.Index(times)
    if getattr(times, "tz", None):
        times = times.tz_convert(schema.axis.zone).tz_localize(None)
    return times.to_numpy()
