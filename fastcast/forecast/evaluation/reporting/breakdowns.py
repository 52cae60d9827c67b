"""The small plots of a report: errors by the calendar and by step, and calibration."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from fastcast.forecast.evaluation.layout import Layout, clock, percentages
from fastcast.forecast.evaluation.metrics import coverage
from fastcast.forecast.evaluation.reporting.standing import Standing
from fastcast.report.content import Plot, Tile
from fastcast.series.frames import Table
from fastcast.series.time.axis import DAY
from fastcast.support.checks import Array

_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
_MONTHS = np.array(pd.date_range("2000-01", periods=12, freq="MS").month_name().str[:3])
# Beyond so many months, those of all years are pooled, so that the bars stay readable.
_MOST_MONTHS = 13
# A step that a smaller share of the forecasts has, such as a day's 25th hour, is only noise.
_RARE_STEP = 0.1


def error_plots(standing: Standing, layout: Layout) -> list[Plot]:
    """Those that the data's step gives a meaning."""

    def plot(by: str, caption: str, keys: Array, names: Array | None = None) -> Plot:
        groups, x = pd.factorize(keys, sort=True)
        lines = {model: standing.by(model, groups) for model in range(len(standing.names))}
        kind, x_label = ("line", by.capitalize()) if names is None else ("bar", "")
        x = x if names is None else names[x]
        return Plot(f"Error by {by}", caption, kind, x_label, standing.label, x, lines)

    plots, axis = [], layout.axis
    if axis.is_dated:
        if axis.row_span < DAY:
            plots.append(plot("hour", "By the local clock.", layout.calendar("hour")))
        months = clock(axis, layout.ticks).astype("M8[M]").view(np.int64)
        if len(span := np.arange(months.min(), months.max() + 1)) <= _MOST_MONTHS:
            names = np.array([f"{_MONTHS[each % 12]} {1970 + each // 12}" for each in span])
            caption = "The first and the last month may be incomplete."
            plots.append(plot("month", caption, months - span[0], names))
        else:
            plots.append(plot("month", "All years together.", months % 12, _MONTHS))
        if axis.duration < 7 * DAY:
            weekdays = layout.calendar("weekday")
            plots.append(plot("weekday", "Of the time that is forecast.", weekdays, _WEEKDAYS))
    by_step = plot("step", "From the first row of a forecast to its last.", layout.steps)
    counts = np.bincount(layout.steps)[by_step.x]
    is_usual = counts >= _RARE_STEP * counts.max()
    lines = {model: errors[is_usual] for model, errors in by_step.lines.items()}
    return [*plots, by_step._replace(x=by_step.x[is_usual], lines=lines)]


def calibration_plot(standing: Standing) -> Plot:
    lines, claimed, is_scored = {}, np.zeros(0), ~np.isnan(standing.actual)
    actual = standing.actual[is_scored]
    for model, name in enumerate(standing.names[: standing.n_forecasters]):
        table = standing.backtest._table_of(name)
        columns = quantile_columns(table, standing.target)
        if not columns or not is_scored.any():
            continue
        claimed = np.array(list(columns))
        quantiles = np.array([table.numbers(each)[is_scored] for each in columns.values()])
        # A value that equals its quantile, as zeros do at night, may count on either side.
        below, reached = (actual < quantiles).mean(axis=1), (actual <= quantiles).mean(axis=1)
        lines[model] = claimed.clip(100 * below, 100 * reached)
    caption = (
        "How often the actual value fell below each quantile. On the dotted line, that is as often "
        "as claimed. A flatter line means bands that are too narrow."
        if lines
        else "This backtest has no quantiles or intervals. Ask for them with quantiles= or level=."
    )
    return Plot("Calibration", caption, "calibration", "Claimed", "Observed", claimed, lines)


def quantile_columns(table: Table, target: Hashable) -> dict[float, str]:
    """By their probability in percent, in rising order. The ends of intervals count too."""
    columns = {float(each): f"{target}_q{each}" for each in percentages(table, target, "_q")}
    for level in percentages(table, target, "_lo_"):
        for side, sign in (("lo", -1), ("hi", 1)):
            columns[round(50 + sign * float(level) / 2, 9)] = f"{target}_{side}_{level}"
    return dict(sorted(columns.items()))


def widest_band(standing: Standing) -> tuple[float, Array] | None:
    """The percentage that the lead's outermost quantiles claim to hold, and (2, rows) of those."""
    table = standing.backtest._table_of(standing.names[standing.lead])
    if len(columns := quantile_columns(table, standing.target)) < 2:
        return None
    low, *_, high = columns
    return high - low, np.array([table.numbers(columns[each]) for each in (low, high)])


def coverage_tiles(standing: Standing) -> list[Tile]:
    if not (band := widest_band(standing)) or np.isnan(standing.actual).all():
        return []
    share = np.nanmean(coverage(standing.actual, *band[1]))
    return [Tile(f"{share:.1f}%", f"Of actual values inside the {band[0]:g}% band")]
