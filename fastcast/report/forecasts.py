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
# Blue is the forecast's. The last is for the smallest effects together.
_EFFECT_COLOURS = [
    f"tab:{x}" for x in ("cyan", "orange", "green", "red", "purple", "olive", "gray")
]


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


class Reasons(NamedTuple):
    """The parts that add up to the forecast of one target in one series."""

    title: str
    target: str
    baseline: Line
    effects: list[Line]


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


def explanation_figure(charts: list[Reasons]) -> Figure:
    """For each chart, the forecast beside its baseline; and below, the effects between them."""
    figure, grid = new_figure(2 * len(charts), height=2.6)
    largest = np.sum([[np.nansum(np.abs(e.y)) for e in each.effects] for each in charts], axis=0)
    shown = np.sort(np.argsort(-largest, kind="stable")[: len(_EFFECT_COLOURS) - 1]).tolist()
    for (above, below), (title, target, baseline, effects) in zip(
        grid.reshape(-1, 2), charts, strict=True
    ):
        times = baseline.x
        total = Line("forecast", times, baseline.y + np.sum([each.y for each in effects], axis=0))
        _draw(above, Chart(title, target, baseline, total, [], []))
        lines = [effects[at] for at in shown]
        if others := [each.y for at, each in enumerate(effects) if at not in shown]:
            lines.append(Line("others", times, np.sum(others, axis=0)))
        below.sharex(above)
        _stack(below, lines)
        below.set_ylabel(f"effect on {_literal(target)}")
    for axes in grid[:2, 0]:
        legend_above(axes)
    return figure


def _stack(axes: Axes, lines: list[Line]) -> None:
    """Gains are piled above zero and losses below it, as a block for each step."""
    times = lines[0].x
    lone = np.timedelta64(1, "h") if times.dtype.kind == "M" else 1
    half = (np.median(np.diff(times)) if len(times) > 1 else lone * 1.0) / 2
    edges, piles = np.append(times - half, times[-1] + half), np.zeros((2, len(times) + 1))
    for line, colour in zip(lines, _EFFECT_COLOURS, strict=False):
        values, labels = np.append(line.y, line.y[-1]), (_literal(line.label), None)
        for pile, part, label in zip(
            piles, (values.clip(0), values.clip(max=0)), labels, strict=True
        ):
            axes.fill_between(
                edges, pile, pile + part, step="post", color=colour, lw=0, label=label
            )
            pile += part
    axes.axhline(0, color=ACTUAL, lw=0.8)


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
