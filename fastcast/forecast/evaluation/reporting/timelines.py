"""A report's views of the forecasts over time, and the worst days and series, which open them."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.forecast.evaluation.layout import Layout, clock
from fastcast.forecast.evaluation.reporting.breakdowns import widest_band
from fastcast.forecast.evaluation.reporting.standing import METRICS, Standing, measured
from fastcast.report.content import Cell, Listing, View
from fastcast.series.time.axis import DAY
from fastcast.support.checks import Array

_WORST = 10
# A bad day is shown among its neighbours, up to at least so many points: three days of hours.
_FEWEST_POINTS = 72


def timelines(standing: Standing, layout: Layout, id: Any) -> tuple[list[View], list[Listing]]:
    """The first view is of everything. Each row of the listings has a view of its own."""
    actual, apart, band = standing.actual, layout.without_overlap(), widest_band(standing)

    def view(label: str, rows: Array, is_sum: bool) -> View:
        lines = [actual[rows], *(actual[rows] + each["bias"][rows] for each in standing.errors)]
        if not is_sum:
            banded = f"{band[0]:g}% band of {standing.names[standing.lead]}" if band else ""
            ends = band[1][:, rows] if band else ()
            return View(
                label, clock(layout.axis, layout.ticks[rows]), np.array([*lines, *ends]), banded
            )
        # Quantiles do not add up, so a sum has no band.
        times, ticks = pd.factorize(layout.ticks[rows], sort=True)
        sums = np.array([np.bincount(times, np.nan_to_num(each)) for each in lines])
        sums[:, np.bincount(times, ~np.isnan(lines[0])) == 0] = np.nan
        return View(label, clock(layout.axis, ticks), sums)

    is_many = len(layout.ids) > 1
    label = f"Sum of the {len(layout.ids):,} series" if is_many else "The whole backtest"
    views = [whole := view(label, apart, is_many)]

    unit, periods = _periods(layout, clock(layout.axis, layout.ticks))
    groups, distinct = pd.factorize(periods, sort=True)
    worst, shown = _worst(standing, groups, standing.metric), _periods(layout, whole.x)[1]
    labels = [_period_name(each, unit) for each in distinct[worst]]
    listings = [_listing(standing, unit, standing.metric, groups, worst, labels, len(views))]
    views += [_around(whole, shown, *each) for each in zip(distinct[worst], labels, strict=True)]
    # The largest errors are mostly those of the largest series. MASE finds the small ones too.
    for metric in dict.fromkeys([standing.metric, "mase"] * is_many):
        worst = _worst(standing, layout.series, metric)
        labels, series = list(map(str, layout.ids[worst])), layout.series[apart]
        listings.append(
            _listing(standing, "series", metric, layout.series, worst, labels, len(views))
        )
        views += [
            view(f"{id} {label}", apart[series == each], False)
            for each, label in zip(worst, labels, strict=True)
        ]
    return views, [each for each in listings if each.rows]


def _periods(layout: Layout, times: Array) -> tuple[str, Array]:
    """Local days, or the times themselves where they are further apart or are no dates."""
    if not layout.axis.is_dated:
        return "time", times
    return "day" if layout.axis.duration < 2 * DAY else "period", times.view(np.int64) // DAY


def _period_name(period: int, unit: str) -> str:
    if unit == "time":
        return str(period)
    day = pd.Timestamp(period, unit="D")
    return f"{day.day_name()[:3]} " * (unit == "day") + day.date().isoformat()


def _worst(standing: Standing, groups: Array, metric: str) -> Array:
    errors = standing.by(standing.lead, groups, metric)
    order = np.argsort(-errors, kind="stable")[:_WORST]
    return order[~np.isnan(errors[order])]


def _around(whole: View, periods: Array, period: int, label: str) -> View:
    """A period that lies before the view's first forecast gets the start of the view."""
    begin, end = (int(np.searchsorted(periods, period, side)) for side in ("left", "right"))
    margin = max(0, _FEWEST_POINTS - (end - begin)) // 2
    part = slice(max(0, begin - margin), end + margin)
    focus = (begin - part.start, end - 1 - part.start) if begin < end else None
    return View(label, whole.x[part], whole.values[:, part], whole.band_label, focus)


def _listing(
    standing: Standing,
    unit: str,
    metric: str,
    groups: Array,
    worst: Array,
    labels: list[str],
    first_view: int,
) -> Listing:
    lead, rival, short = standing.lead, standing.rival, METRICS[metric][0]
    columns = [(short, lead, metric), ("Bias", lead, "bias")]
    if rival is not None:
        columns.append((f"{short} of {standing.names[rival]}", rival, metric))
    values = np.array([standing.by(model, groups, each)[worst] for _, model, each in columns]).T
    rows = []
    for at, (label, own) in enumerate(zip(labels, values, strict=True)):
        first, *rest = (measured(v, each) for v, (*_, each) in zip(own, columns, strict=True))
        bar = own[0] / values[0, 0] if values[0, 0] else None
        rows.append([Cell(label, view=first_view + at), Cell(first, bar=bar), *map(Cell, rest)])
    title = f"Worst {unit}s"
    if unit == "series":
        title = "Worst series for their size" if metric == "mase" else "Worst series"
    caption = f"Where {standing.names[lead]} missed most. Click one to see it in the chart."
    return Listing(title, caption, [unit.capitalize(), *(each[0] for each in columns)], rows)
