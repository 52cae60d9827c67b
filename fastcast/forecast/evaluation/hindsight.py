"""Telling when a backtest may flatter, because it knew what nobody could have known ahead."""

import numpy as np

from fastcast.forecast.fitted import FittedForecaster


def hindsight_note(fitted: FittedForecaster) -> str | None:
    """What to say of a backtest whose known covariates may be measurements. Text and switches, such
    as holidays, are taken to be really known ahead."""
    schema, table, history = fitted.schema, fitted.covariates, fitted.history
    published = table.channels if table and table.has_publications else ()
    values = dict(enumerate(history.values))
    values |= zip(table.channels, table.values, strict=True) if table else ()
    names = [
        name
        for channel, name in enumerate(schema.channel_names)
        if channel >= history.n_past and channel not in published
        if len(np.unique(values[channel][~np.isnan(values[channel])])) > 2
    ]
    if not names:
        return None
    return (
        f"The known covariates {', '.join(map(repr, names))} have no publication times, so each "
        "forecast saw their final values. If they are measurements, such as observed weather, the "
        "errors are smaller than they will be in use. Pass past forecasts of them with covariates= "
        "and available_at= (--covariates, --available-at)."
    )
