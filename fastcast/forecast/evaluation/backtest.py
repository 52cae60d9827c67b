"""Forecasting the past as if it were the future."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw

from fastcast.forecast.evaluation import references
from fastcast.forecast.evaluation.comparison import compared, require_distinct_models
from fastcast.forecast.evaluation.results import Backtest
from fastcast.forecast.evaluation.single import backtest_one
from fastcast.forecast.evaluation.timetable import Refit
from fastcast.forecast.forecaster import Forecaster, Length
from fastcast.forecast.options import ModelOptions
from fastcast.forecast.outputs import Numbers, Outputs
from fastcast.series.frames import Table, open_covariates, open_table
from fastcast.series.output import require_distinct_names
from fastcast.support.notices import held_notes, note
from fastcast.tables.names import listed

# Forecasters that differ in one of these would not forecast the same values.
_SHARED = ("target", "id", "horizon", "freq", "resample", "tz")


def backtest(
    forecaster: Forecaster | Mapping[str, Forecaster],
    df: Any,
    start: Any = 0.8,
    stride: Length | None = None,
    refit: bool | Length = False,
    level: Numbers = (),
    *,
    quantiles: Numbers = (),
    covariates: Any = None,
    baselines: Any = (),
) -> Backtest:
    """Fits a copy of each forecaster to the rows before `start`, and forecasts from there on.

    Each forecast sees only what had arrived, or been published, when it would have been made.

    With a dict of forecasters or with baselines, daily and weekly naive forecasts join seasonal
    naive, and all are scored on the rows that all of them forecast.

    Args:
        forecaster: One, or a dict of several by name.
        start: The first time to forecast: a timestamp, a position among the distinct times, or a
            fraction of them.
        stride: From one forecast to the next, in rows or as a duration on the local clock. None is
            a day if the forecaster has an `issue_time`, and else the horizon.
        refit: True fits again before every forecast, and "update" calls `update` instead. A number
            of forecasts, or a duration such as "7D", fits again that often.
        level, quantiles: As in `predict`.
        covariates: As in `fit`. It goes to the forecasters that name one of its columns.
        baselines: Columns of `df` that hold forecasts made elsewhere. With several targets, a dict
            from each baseline's name to its columns, in the order of the targets.

    Example:
        >>> import fastcast as fc
        >>> from fastcast.forecast.demo import demo_table
        >>> forecaster = fc.Forecaster(24, target="load", model="linear")
        >>> result = fc.backtest(forecaster, demo_table(days=30))
        >>> list(result.metrics["model"])  # beside the columns mae, rmse, mape and more
        ['linear', 'seasonal_naive']
    """
    table, is_named = open_table(df), isinstance(forecaster, Mapping)
    named = _checked(forecaster if isinstance(forecaster, Mapping) else {"": forecaster})
    first = next(iter(named.values()))
    columns = references.baseline_columns(baselines, table, listed(first.target))
    if is_named:
        require_distinct_models(list(named), list(columns))
        require_distinct_names(["model", first.id, *listed(first.target)])
    given = _covariates_for(named, open_covariates(covariates))
    options = start, stride, Refit.of(refit), Outputs.of(level, quantiles)
    try:
        with held_notes() as notes:
            runs = {
                name: backtest_one(each, table, given[name], *options)
                for name, each in named.items()
            }
            is_comparison = is_named or columns
            result = compared(runs, table, start, columns, is_named) if is_comparison else runs[""]
    finally:
        for message in dict.fromkeys(notes):
            note(message)
    data = nw.to_native(table.frame, pass_through=True)  # A lazy frame is collected only once.
    return replace(result, notes=tuple(dict.fromkeys(notes)), _data=data)


def _checked(forecasters: Mapping[str, Forecaster]) -> dict[str, Forecaster]:
    if not forecasters:
        raise ValueError("There is no forecaster to backtest. Pass one, or {'name': forecaster}.")
    for each in forecasters.values():
        if not isinstance(each, Forecaster):
            raise TypeError(
                f"Expected a Forecaster or a dict of them by name, not {type(each).__name__}."
            )
        # A slip in the last model's options is found before the first one is fitted.
        ModelOptions(each.model, each.lookback, each.transform, each.random_state)
    require_distinct_models(list(map(str, forecasters)), [])
    (first_name, first), *others = forecasters.items()
    for name, other in others:
        for key in _SHARED:
            ours, theirs = getattr(first, key), getattr(other, key)
            if list(map(str, listed(ours))) != list(map(str, listed(theirs))):
                raise ValueError(
                    f"{first_name!r} has {key}={ours!r}, but {name!r} has {key}={theirs!r}. To be "
                    f"compared, forecasters need the same {', '.join(_SHARED)}."
                )
    return {str(name): each for name, each in forecasters.items()}


def _covariates_for(forecasters: dict[str, Forecaster], table: Table | None) -> dict[str, Any]:
    """If no forecaster names a column of the table, each gets it, and says what is wrong."""
    readers = [
        name
        for name, each in forecasters.items()
        if table and any(map(table.has, listed(each.known) + listed(each.observed)))
    ]
    return {name: table if name in readers or not readers else None for name in forecasters}
