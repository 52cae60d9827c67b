"""Telling when a backtest may flatter, because it knew what nobody could have known ahead."""

from typing import Any

from fastcast.forecast.fitted import FittedForecaster
from fastcast.series.covariates import is_switch


def unpublished_covariates(fitted: FittedForecaster) -> list[Any]:
    """The known covariates that may be measurements, and have no times of publication. Text and
    switches, such as holidays, are taken to be really known ahead."""
    schema, table, history = fitted.schema, fitted.covariates, fitted.history
    values = dict(enumerate(history.values))
    if table:
        values |= zip(table.channels, table.values, strict=True)
    published = table.channels if table and table.has_publications else ()
    return [
        name
        for channel, name in enumerate(schema.channel_names)
        if channel >= history.n_past and channel not in published
        if not is_switch(values[channel])
    ]
