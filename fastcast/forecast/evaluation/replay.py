"""Making the forecasts of a backtest, with a model that learns only what it could have."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from fastcast.forecast.evaluation.past_forecasts import forecasts_at
from fastcast.forecast.evaluation.timetable import Refit, issues_by_series
from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.forecaster import Forecaster
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.schedule import Issues, Steps
from fastcast.forecast.task import Forecast
from fastcast.forecast.updating import archive_of, taught
from fastcast.series.assembly import build_panel
from fastcast.series.frames import Table
from fastcast.series.keys import Keys
from fastcast.series.merging import merge_rows
from fastcast.series.ordering import sorted_rows
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows, read_ticks
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.notices import progress


class Replayed(NamedTuple):
    """Forecasts in order of series and time.

    Attributes:
        panel: The table, as the last model reads it. Each series ends in an empty row.
        forecast: With one axis for the issued steps of all forecasts.
        seasons: The model's at each forecast.
        label: What really forecast.
    """

    panel: Panel
    series: Array
    issues: Issues
    forecast: Forecast
    status: Array
    seasons: Array
    label: str

    @property
    def steps(self) -> Steps:
        """Counted from the first row that each forecast could not see."""
        issues, step = self.issues, self.panel.step
        return Steps((issues.first - issues.unseen) // step, (issues.end - issues.first) // step)


def replay(
    model: Forecaster,
    schema: Schema,
    table: Table,
    keys: Keys,
    covariates: Table | None,
    issues: Issues,
    refit: Refit,
    outputs: Outputs,
) -> Replayed:
    """`schema` and `keys` are those of the whole table. `model` is left as it last was."""
    heads = refit.heads(schema.axis, issues.moments)
    states = _states(model, schema, table, keys, covariates, issues.unseen[heads], refit.by_update)
    bounds, labels = np.append(heads, len(issues.moments)), []
    with progress("Backtesting", len(heads) if refit.every else None) as advance:
        for first, count, fitted, panel in _runs(states):
            if not first:
                # Each value has about 25 numbers beside it: its keys, the baseline and the errors.
                size = 8 * (25 + 2 * len(outputs.probabilities)) * fitted.task.horizon
                series, which, own = issues_by_series(
                    schema, fitted.timing, panel, issues, size * panel.n_targets
                )
                counts = (own.end - own.first) // panel.step
                offsets = np.cumsum(counts) - counts
                values = np.empty((1 + len(outputs.probabilities), panel.n_targets, counts.sum()))
                status, seasons = np.empty((2, len(series)), np.int64)
            chosen = np.flatnonzero((which >= bounds[first]) & (which < bounds[first + count]))
            if len(chosen):
                some = own.take(chosen)
                forecast, status[chosen] = forecasts_at(
                    fitted, panel, series[chosen], some, outputs
                )
                mean, quantiles = some.steps(fitted.task.horizon, panel.step).of_forecast(forecast)
                rows = concatenated_ranges(offsets[chosen], counts[chosen])
                values[0][:, rows], seasons[chosen] = mean, fitted.task.season
                values[1:, :, rows] = 0 if quantiles is None else quantiles
            labels.append(fitted.ensemble.label)
            advance(count)
    forecast = Forecast(values[0], values[1:] if outputs.probabilities else None)
    return Replayed(panel, series, own, forecast, status, seasons, "/".join(dict.fromkeys(labels)))


def _runs(
    states: Iterator[tuple[FittedForecaster, Panel]],
) -> Iterator[tuple[int, int, FittedForecaster, Panel]]:
    """The first and the number of the states in a row that have learned the same, and one of them.
    Their forecasts can be made together."""
    first = 0
    for _, run in groupby(states, lambda state: state[0].ensemble):
        count, state = deque(enumerate(run, 1), maxlen=1)[0]
        yield first, count, *state
        first += count


def _states(
    model: Forecaster,
    schema: Schema,
    table: Table,
    keys: Keys,
    covariates: Table | None,
    cutoffs: Array,
    by_update: bool,
) -> Iterator[tuple[FittedForecaster, Panel]]:
    """Teaches `model` the rows before each cutoff in turn. Yields it, and the table as it reads."""
    ticks = read_ticks(schema, keys)
    if cutoffs[0] <= ticks.min():
        raise ValueError("No row has arrived when the first forecast is made. Use a later start.")
    for tick in cutoffs[:1] if by_update else cutoffs:
        model._fit(table.rows(keys.table_rows(ticks < tick)), covariates, like=schema)
        # Text levels come from the fit's rows, so each fit may encode the table in its own way.
        fitted = model.fitted_
        rows = read_rows(fitted.schema, table, keys)
        panel = build_panel(fitted.schema, rows, ahead=1)
        yield fitted, panel
    if not by_update:
        return
    schema, rows = fitted.schema, sorted_rows(fitted.schema, rows)
    archive, vintages = archive_of(fitted, panel)
    by_time = np.argsort(rows.ticks, kind="stable")
    for begin, end in pairwise(np.searchsorted(rows.ticks[by_time], cutoffs)):
        if begin < end:
            newer = rows.take(np.sort(by_time[begin:end]))
            history, fresh = merge_rows(schema, model.fitted_.history, newer)
            model.fitted_ = taught(model.fitted_, history, fresh, archive, vintages)
        yield model.fitted_, panel
