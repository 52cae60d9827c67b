"""Splitting a forecast into effects, by forecasting again without each of its causes.

Only forecasts are compared, so any model can be explained, and the parts add up by construction.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.events import usual_values, without_events
from fastcast.forecast.explanation.baseline import without_cycles
from fastcast.forecast.fitted import FittedForecaster, Prepared, for_models, key_columns
from fastcast.forecast.holidays.effects import without_holidays
from fastcast.forecast.local_time import forecast_by_clock
from fastcast.forecast.members.custom import CustomMember
from fastcast.forecast.task import Forecast, Task
from fastcast.series.covariates import Covariate
from fastcast.series.output import require_distinct_names
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


class _Usual(NamedTuple):
    """A covariate's (channels, rows) values when it is at its usual one."""

    name: Any
    channels: Array
    rows: Array
    values: Array


def explain(model: FittedForecaster, prepared: Prepared) -> Any:
    """A table with the rows of `predict` for each target in turn."""
    panel, origins, steps, _, writer = prepared
    schema = model.schema
    names = ["baseline", "calendar", *["holidays"] * bool(model.ensemble.holidays)]
    names += schema.covariate_names
    require_distinct_names([*schema.key_names, "target", *names])
    effects = _effects(model, for_models(schema, panel, model.task), origins)
    keys, count = key_columns(writer, panel, origins, steps), int(steps.count.sum())
    target, rows = np.divmod(np.arange(count * panel.n_targets), count)
    labels = np.array([*map(str, schema.targets)], object)
    return writer.write(
        [
            *((name, column.take(rows)) for name, column in keys),
            ("target", labels[target]),
            *((name, steps.of(each).ravel()) for name, each in zip(names, effects, strict=True)),
        ]
    )


def _effects(model: FittedForecaster, panel: Panel, origins: Array) -> list[Array]:
    """(targets, origins, horizon) each, in the order of `explain`'s columns."""
    ensemble, schema = model.ensemble, model.schema
    ordinary = partial(ensemble.forecast, ordinary=True)
    usual = list(_usual_covariates(model, panel, origins))

    def forecast(held: list[_Usual], by: Any = ordinary) -> Forecast:
        values = panel.values.copy()
        for each in held:
            values[np.ix_(each.channels, each.rows)] = each.values
        own = replace(panel, values=values)
        return forecast_by_clock(by, own, origins, schema.axis, model.task)

    def with_baseline(own: Panel, at: Array, task: Task) -> Forecast:
        """The baseline takes the place of a quantile, to follow the mean through a clock change."""
        mean = even = ordinary(own, at, task).mean
        if ensemble.month_days:
            own = ensemble.month_days.removed(own)
            even = replace(ensemble, month_days=None).forecast(own, at, task, ordinary=True).mean
        history = without_events(without_holidays(own, ensemble.holidays), ensemble.events)
        return Forecast(mean, without_cycles(even, history, at, task)[None])

    plain, baseline = forecast(usual, with_baseline)
    assert baseline is not None
    whole = forecast([]).mean if usual else plain
    effects = {name: np.where(np.isnan(plain), np.nan, 0) for name in schema.covariate_names}
    # Covariates are let go one by one, in both orders, so that two share their interaction evenly.
    orders = [usual, usual[::-1]][: len(usual)]
    for order in orders:
        before = plain
        for at, each in enumerate(order, 1):
            after = forecast(order[at:]).mean if order[at:] else whole
            effects[each.name] += (after - before) / len(orders)
            before = after
    holidays = [forecast([], ensemble.forecast).mean - whole] if ensemble.holidays else []
    return [baseline[0], plain - baseline[0], *holidays, *effects.values()]


def _usual_covariates(model: FittedForecaster, panel: Panel, origins: Array) -> Iterator[_Usual]:
    """Of those that a member reads. A known one is held at its usual value from the origin on, and
    an observed one up to it."""
    schema, ensemble, ages = model.schema, model.ensemble, origins - panel.starts
    read = {*ensemble.channels, *(event.channel for event in ensemble.events)}
    reads_all = any(isinstance(each.model, CustomMember) for each in ensemble.members)
    past = panel.cut(slice(None), 0 * ages, ages)
    for each in (*schema.observed, *schema.known):
        channels = np.array(schema.channels_of(each))
        if not (reads_all or read.intersection(channels.tolist())):
            continue
        begin, end = (origins, panel.ends) if each in schema.known else (panel.starts, origins)
        rows = concatenated_ranges(begin, end - begin)
        is_blank = np.logical_and.reduceat(np.isnan(past.values[channels[0]]), past.starts)
        values = _usual_state(each, channels, past)
        if is_blank.any():
            values[:, is_blank] = _usual_state(each, channels, panel.select(is_blank))
        # A hole that is left may mean something, and so stays one.
        is_hole = np.isnan(panel.values[np.ix_(channels, rows)])
        values = np.where(is_hole, np.nan, values.repeat(end - begin, axis=1))
        yield _Usual(each.name, channels, rows, values)


def _usual_state(covariate: Covariate, channels: Array, panel: Panel) -> Array:
    """(channels, series): the median of a number, or the commonest text."""
    if covariate.levels is None or covariate.blank_is_level:
        return np.array([usual_values(panel, channel) for channel in channels])
    counts = np.add.reduceat(np.nan_to_num(panel.values[channels]), panel.starts, axis=1)
    return 1.0 * (counts.argmax(axis=0) == np.arange(len(channels))[:, None])
