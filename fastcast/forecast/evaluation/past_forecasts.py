"""What a fitted model would have forecast at past moments."""

import numpy as np

from fastcast.forecast.fitted import FittedForecaster, filled_columns
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.requests import fill_spare_rows, windows_of, write_tables
from fastcast.forecast.schedule import Issues
from fastcast.forecast.task import Forecast
from fastcast.series.assembly import rows_at
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# A backtest cleans the windows of so many values at a time.
_WINDOW_VALUES = 2**22


def forecasts_at(
    model: FittedForecaster, panel: Panel, series: Array, issues: Issues, outputs: Outputs
) -> tuple[Forecast, Array]:
    """The forecasts of these issues, and their statuses. Each is what `predict` gives at its
    moment, since its window is cleaned on its own. Each series ends in an empty row."""
    horizon, span, schema = model.task.horizon, model.ensemble.span, model.schema
    result = np.empty((1 + len(outputs.probabilities), panel.n_targets, len(series), horizon))
    status, is_plain = np.empty(len(series), np.int8), np.zeros(len(series), bool)
    tables = [model.covariates] if model.covariates else []
    may_share = model.timing.is_plain and not tables and len(series) > len(panel.ids)
    if holidays := model.ensemble.holidays:
        # In the whole panel, the ordinary week of a new series would be taken from its future too.
        may_share &= bool((holidays.knows(panel.ids) >= 0).all())

    def write(chosen: Array, forecast: Forecast) -> None:
        result[0][:, chosen] = forecast.mean
        result[1:, :, chosen] = 0 if forecast.quantiles is None else forecast.quantiles

    size = 1 + _WINDOW_VALUES // (len(panel.values) * (min(span, panel.lengths.max()) + horizon))
    for part in slices(len(series), size):
        windows = windows_of(panel, series[part], issues.take(part), span, horizon)
        write_tables(schema, windows, tables, issues.take(part), horizon)
        fill_spare_rows(windows, issues.take(part))
        cleaned, _, status[part] = model.judged(windows)
        # Windows that cleaning left alone overlap, and share their work in the whole panel.
        is_plain[part] = ~cleaned.changed & may_share
        # There, a hole in the future would be filled with the help of the rows after it.
        for channel, *_ in filled_columns(schema):
            is_plain[part] &= ~np.isnan(windows.values[channel, windows.ends - 1])
        if len(own := np.flatnonzero(~is_plain[part])):
            some = cleaned.panel.select(own)
            write(part.start + own, model.forecast_from(some, some.ends - horizon, outputs))
    if is_plain.any():
        origins = rows_at(panel, series[is_plain], issues.unseen[is_plain])
        write(is_plain, model.forecast_from(panel, origins, outputs))
    return Forecast(result[0], result[1:] if outputs.probabilities else None), status
