"""Figures of forecasts and backtests."""

from typing import NamedTuple

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from fastcast.report.plots import ACTUAL, FORECAST, Figure, legend_above, new_figure
from fastcast.support.checks import Array

# For ticks that are years, months, days, hours, minutes or seconds apart. Each names its own date,
# since Matplotlib's label in the corner is of the last tick alone, and may be a year ahead.
_TICKS = ["%Y", "%b\n%Y", "%d %b\n%Y", *["%H:%M\n%d %b %Y"] * 2, "%d %b %Y\n%H:%M:%S.%f"]


class Line(NamedTuple):
    label: str
    x: Array
    y: Array


class Band(NamedTuple):
    """`level` is the percentage of the outcomes that should lie between `low` and `high`."""

    label: str
    level: float
    low: Array
    high: Array


class Chart(NamedTuple):
    """The forecast of one target in one series, beside its history or its actual values."""

    title: str
    target: str
    truth: Line | None
    mean: Line
    bands: list[Band]
    quantiles: list[Line]
    repaired: Line | None = None


def forecast_figure(charts: list[Chart]) -> Figure:
    figure, grid = new_figure(len(charts))
    for (axes,), chart in zip(grid, charts, strict=True):
        _draw(axes, chart)
    legend_above(grid[0, 0])
    return figure


def backtest_figure(charts: list[Chart], errors: list[Line], measure: str) -> Figure:
    """The charts, and below them each model's error by step."""
    figure, grid = new_figure(len(charts) + 1)
    for (axes,), chart in zip(grid, charts, strict=False):
        _draw(axes, chart)
    axes = grid[-1, 0]
    for line in errors:
        axes.plot(line.x, line.y, marker=".", label=_literal(line.label))
    axes.set(xlabel="steps ahead", ylabel=measure, ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.locator_params("x", integer=True)
    for each in (grid[0, 0], axes):
        legend_above(each)
    return figure


def _draw(axes: Axes, chart: Chart) -> None:
    truth, mean = chart.truth, chart.mean
    if truth:
        axes.plot(truth.x, truth.y, color=ACTUAL, lw=1, label=truth.label, zorder=3)
    if marks := chart.repaired:
        axes.plot(marks.x, marks.y, "x", color="tab:red", ms=5, label=marks.label, zorder=4)
    for label, level, low, high in sorted(chart.bands, key=lambda band: -band.level):
        alpha = 0.5 - 0.0038 * level  # A wider band is paler.
        axes.fill_between(mean.x, low, high, color=FORECAST, alpha=alpha, lw=0, label=label)
    marker = "." if np.isfinite(mean.y).sum() < 30 else None
    axes.plot(mean.x, mean.y, color=FORECAST, marker=marker, label=mean.label)
    for line in chart.quantiles:
        axes.plot(line.x, line.y, color=FORECAST, lw=1, ls="--", label=line.label)
    if mean.x.dtype.kind == "M":
        formatter = dates.ConciseDateFormatter(
            axes.xaxis.get_major_locator(), formats=_TICKS, zero_formats=_TICKS, show_offset=False
        )
        axes.xaxis.set_major_formatter(formatter)
    axes.set_ylabel(_literal(chart.target))
    axes.set_title(_literal(chart.title), loc="left")


def _literal(label: str) -> str:
    """Matplotlib would typeset what lies between two dollar signs."""
    return label.replace("$", r"\$")
