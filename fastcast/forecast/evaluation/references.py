"""What forecasters are compared with: naive forecasts, and columns of forecasts made elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.forecast.ensemble import NAIVE
from fastcast.forecast.evaluation.layout import Layout
from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.local_time import forecast_by_clock
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.task import Task
from fastcast.series.assembly import build_panel, extended, rows_at
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows
from fastcast.series.time.axis import DAY, HOUR, WEEK, TimeAxis
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array
from fastcast.support.notices import held_notes
from fastcast.tables.names import listed


def baseline_columns(
    baselines: Any, table: Table, targets: tuple[Any, ...]
) -> dict[str, list[Any]]:
    """For each baseline's name, its column for each target."""
    if not isinstance(baselines, Mapping):
        baselines = {each: each for each in listed(baselines)}
    columns = {str(name): list(listed(each)) for name, each in baselines.items()}
    for name, own in columns.items():
        if len(own) != len(targets):
            raise ValueError(
                f"The baseline {name!r} needs a column for each of the targets {targets}, not "
                f"{own}. Give them in that order, as baselines={{{name!r}: [...]}}."
            )
        for column, target in zip(own, targets, strict=True):
            if table.label(column) == table.label(target):
                raise ValueError(
                    f"The baseline {column!r} is the target itself. Name a column of forecasts."
                )
            table.numbers(column)  # Text is refused now, before any fit.
    return columns


def read_like_targets(
    fitted: FittedForecaster, table: Table, columns: list[Any]
) -> tuple[Panel, Array]:
    """These columns on the forecaster's grid, resampled as its targets are, and without codes.
    And the ticks of the table's rows."""
    schema = replace(fitted.schema, targets=tuple(columns), observed=(), known=(), units=())
    with held_notes():  # The backtest has read the same rows, with their notes.
        panel = build_panel(schema, rows := read_rows(schema, table, schema.keys(table)))
    return fitted.cleaner.without_codes(panel) if fitted.cleaner else panel, rows.ticks


def values_at(panel: Panel, layout: Layout) -> Array:
    """(targets, rows): the panel's values at the times that are forecast, or NaN."""
    series = match_ids(panel.ids, layout.ids)[layout.series]
    rows = rows_at(panel, series, layout.ticks)
    is_inside = (series >= 0) & (rows >= panel.starts[series]) & (rows < panel.ends[series])
    return np.where(is_inside, panel.targets.take(rows, axis=1, mode="clip"), np.nan)


def cycle_rows(axis: TimeAxis) -> tuple[int, int]:
    """The rows in a day and in a week, or 0 where that is no fixed whole number."""
    day = week = 0
    if axis.unit in ("instant", "wall"):
        day, week = (0 if span % axis.step else span // axis.step for span in (DAY, WEEK))
    elif axis.unit == "weekday" and axis.step == 1:
        day, week = 1, axis.weekmask.count("1")
    elif axis.unit == "open":
        rows = axis.open_rows_by_day
        day, week = rows[0] * (len(rows) > 1 and not np.ptp(rows)), rows.sum()
    return int(day), int(week)


def naive_seasons(axis: TimeAxis, season: int) -> dict[str, int]:
    """The rows that each naive forecast repeats. The season keeps its name if it is a day or a
    week, so that no forecast is listed twice."""
    cycles = zip(("daily_naive", "weekly_naive"), cycle_rows(axis), strict=True)
    return {NAIVE: season} | {name: rows for name, rows in cycles if rows not in (0, season)}


def naive_forecasts(panel: Panel, layout: Layout, calendar: Calendar, season: int) -> Array:
    """(targets, rows): the newest value at the same time of the season, up to each cutoff."""
    axis, (heads, lengths) = layout.axis, layout.forecasts()
    series = match_ids(panel.ids, layout.ids)[layout.series[heads]]
    after = np.maximum(layout.cutoffs[heads] + axis.step, panel.first[series])
    leads = (layout.ticks - after.repeat(lengths)) // axis.step
    # When the clocks skip an hour, the last rows lie that much further ahead on the wall clock.
    reach = int(leads.max()) + 1 + (HOUR // axis.step if axis.unit == "instant" else 0)
    panel = extended(panel, ahead=reach)
    seasonal = Task(reach, replace(calendar, season=season))
    mean = forecast_by_clock(
        SeasonalNaive(season).forecast, panel, rows_at(panel, series, after), axis, seasonal
    ).mean
    return mean[:, np.arange(len(heads)).repeat(lengths), leads]
