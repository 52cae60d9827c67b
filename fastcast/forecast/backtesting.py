"""Forecasting the past as if it were the future."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from fastcast.forecast.fitting.presets import name_of
from fastcast.forecast.forecaster import Forecaster
from fastcast.forecast.intervals import checked_levels
from fastcast.forecast.metrics import coverage, pointwise, summarise
from fastcast.forecast.models import SeasonalNaive
from fastcast.forecast.problems import note_filled
from fastcast.forecast.validation import seasonal_change
from fastcast.series.assembly import build_panel
from fastcast.series.panel import Panel
from fastcast.series.time.axis import TimeAxis
from fastcast.support.checks import Array, whole_number
from fastcast.support.indexing import concatenated_ranges, take_windows
from fastcast.support.memory import require_memory
from fastcast.support.notices import last_note_of_each_kind, note, progress
from fastcast.tables.dates import parse_date
from fastcast.tables.names import find_column

NAIVE = "seasonal_naive"


@dataclass(frozen=True, repr=False)
class Backtest:
    """
    Attributes:
        forecasts: `predict`'s columns, plus cutoff, step and each target's actual value.
        forecaster: As last fitted.
    """

    forecasts: pd.DataFrame
    forecaster: Forecaster
    _errors: dict[tuple[str, Hashable], pd.DataFrame]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each model and target. MAPE, sMAPE and coverage are percentages."""
        return self.metrics_by()

    def metrics_by(self, *columns: Hashable) -> pd.DataFrame:
        """The metrics for each "step", "cutoff" or "series", or another column of `forecasts`."""
        id = self.forecaster.schema_.id
        named = [id if name in ("series", "id") and id is not None else name for name in columns]
        labels = [find_column(self.forecasts, name, "the forecasts") for name in named]
        by = {label: self.forecasts[label] for label in labels}
        tables = {key: summarise(errors, by) for key, errors in self._errors.items()}
        table = pd.concat(tables, names=["model", "target"])
        return table.reset_index(level=[0, 1], allow_duplicates=True).reset_index(drop=True)

    def plot(self) -> Any:
        """A Matplotlib figure: the last forecasts with their bands, and the error by step."""
        from fastcast.forecast.figures import backtest_figure

        return backtest_figure(self.forecaster.schema_, self.forecasts, self.metrics_by("step"))

    def __repr__(self) -> str:
        return self.metrics.to_string(index=False, float_format="{:.4g}".format)


@last_note_of_each_kind()
def backtest(
    forecaster: Forecaster,
    df: pd.DataFrame,
    start: Any = 0.8,
    stride: int | None = None,
    refit: bool = False,
    level: float | Sequence[float] = (),
) -> Backtest:
    """Fits a copy of `forecaster` to the rows before `start`, and forecasts from there on.

    Args:
        start: The first time to forecast: a timestamp, a position among the distinct times, or a
            fraction of them.
        stride: Rows from one forecast to the next. None is the horizon.
        refit: Fit again before every forecast.
        level: Percentages for intervals, as in `predict`.
    """
    levels = checked_levels(level)
    schema, keys = forecaster.read_schema(df)
    stride = schema.horizon if stride is None else whole_number(stride, "stride")
    ticks = schema.ticks(keys)
    first = _first_tick(start, np.unique(ticks), schema.axis)
    if ticks.max() < first + (schema.horizon - 1) * schema.axis.step:
        raise ValueError(
            f"No whole horizon of {schema.horizon} rows fits between {schema.axis.stamp(first)} "
            "and the end of the table. Use an earlier start or a shorter horizon."
        )
    last = ticks.max() - (schema.horizon - 1) * schema.axis.step
    fits = range(first, last + 1, stride * schema.axis.step) if refit else [first]
    parts, planned = [], 0
    with progress("Backtesting", len(fits) if refit else None) as advance:
        for tick in fits:
            fitted = clone(forecaster).fit(df[ticks < tick])
            fitted.schema_ = replace(fitted.schema_, axis=schema.axis)
            raw = build_panel(fitted.schema_, df, keys)
            origins = _origins(raw, tick, stride, once=refit)
            planned += len(origins)
            parts += _run(fitted, raw, origins, levels, first)
            advance()
    return _assemble(fitted, parts, planned)


def _first_tick(start: Any, distinct: Array, axis: TimeAxis) -> int:
    if isinstance(start, Integral):
        position = int(start) + len(distinct) * (int(start) < 0)
    elif isinstance(start, Real):
        position = int(float(start) * len(distinct)) if 0 < float(start) < 1 else 0
    else:
        times = axis.stamps(distinct)
        start = parse_date(start) if isinstance(start, str) else start
        try:
            stamp = pd.Timestamp(start)
        except (ValueError, TypeError):
            stamp = pd.NaT
        if stamp is pd.NaT or not axis.is_dated:
            raise ValueError(
                f"start={start!r} is not a time in the table, a position or a fraction."
            )
        if stamp.tz is None and times.tz is not None:
            stamp = stamp.tz_localize(axis.zone, ambiguous=True, nonexistent="shift_forward")
        elif stamp.tz is not None and times.tz is None:
            stamp = stamp.tz_convert(axis.zone or stamp.tz).tz_localize(None)
        position = int(np.argmax(times >= stamp))
    if not 0 < position < len(distinct):
        raise ValueError(
            f"start={start!r} leaves nothing to fit or nothing to forecast. Use a fraction between "
            f"0 and 1, a position below {len(distinct)}, or a time from {axis.stamp(distinct[0])} "
            f"to {axis.stamp(distinct[-1])}."
        )
    return int(distinct[position])


def _origins(raw: Panel, tick: int, stride: int, once: bool) -> Array:
    """Every `stride` rows from `tick` on, for as long as a whole horizon follows."""
    first = -((raw.first - tick) // raw.step)
    skipped = np.maximum(0, -((first - 1) // stride))
    counts = np.maximum(0, (raw.lengths - raw.horizon - first) // stride + 1 - skipped)
    if once:
        counts = np.minimum(counts, skipped == 0)
    require_memory(
        200 * int(counts.sum()) * raw.horizon * raw.n_targets,
        f"A backtest of {counts.sum():,} forecasts",
        "Use a longer stride or a later start.",
    )
    return np.repeat(raw.starts + first, counts) + stride * concatenated_ranges(skipped, counts)


_Part = tuple[pd.DataFrame, dict[tuple[str, Hashable], pd.DataFrame]]


def _run(
    fitted: Forecaster, raw: Panel, origins: Array, levels: list[float], first: int
) -> list[_Part]:
    schema, season, horizon = fitted.schema_, fitted.season_, raw.horizon
    panel = raw.filled(season)
    note_filled(raw, panel)
    origins = origins[panel.can_forecast(origins, max(fitted.lookback_, season))]
    if not len(origins):
        return []
    table = fitted.predictor_.forecast_table(panel, origins, levels)
    extra = {
        "cutoff": schema.axis.stamps(raw.ticks_of(origins - 1)).repeat(horizon),
        "step": np.tile(np.arange(1, horizon + 1), len(origins)),
    }
    if taken := extra.keys() & set(table):
        raise ValueError(f"A backtest adds a column named {taken.pop()!r}. Rename yours.")
    actuals = take_windows(raw.targets, origins, horizon).reshape(raw.n_targets, -1)
    naive = SeasonalNaive(season).forecast(panel, origins).reshape(actuals.shape)
    before = np.where(raw.ticks_of(np.arange(raw.values.shape[1])) < first, raw.targets, np.nan)
    scales = seasonal_change(raw, before, season)[:, np.repeat(raw.series_of(origins), horizon)]
    errors, label = {}, name_of(fitted.model)
    for name, actual, repeated, scale in zip(schema.targets, actuals, naive, scales, strict=True):
        extra[f"{name}_actual"] = actual
        errors[label, name] = measures = pointwise(actual, table[name].to_numpy(), scale)
        for level in levels:
            low, high = (table[f"{name}_{side}_{level:g}"].to_numpy() for side in ("lo", "hi"))
            measures[f"coverage_{level:g}"] = coverage(actual, low, high)
        errors.setdefault((NAIVE, name), pointwise(actual, repeated, scale))
    return [(table.assign(**extra), errors)]


def _assemble(fitted: Forecaster, parts: list[_Part], planned: int) -> Backtest:
    schema = fitted.schema_
    made = sum(len(table) for table, _ in parts) // schema.horizon
    reason = f"the {fitted.lookback_} rows that the model reads are not all there"
    if not made:
        raise ValueError(f"No forecast can be made: {reason}. Use another start or lookback.")
    if made < planned:
        note(f"Left out {planned - made:,} of {planned:,} forecasts, for which {reason}.")
    forecasts = pd.concat([table for table, _ in parts], ignore_index=True)
    order = np.arange(len(forecasts))
    if schema.id is not None and len(parts) > 1:
        order = np.argsort(pd.factorize(forecasts[schema.id], sort=True)[0], kind="stable")
    errors = {
        key: pd.concat([part[key] for _, part in parts]).iloc[order].reset_index(drop=True)
        for key in parts[0][1]
    }
    for name in schema.targets:
        if zeros := int((forecasts[f"{name}_actual"] == 0).sum()):
            note(f"MAPE is undefined for {name!r}: {zeros:,} actual values are 0. Use MAE or MASE.")
    return Backtest(forecasts.iloc[order].reset_index(drop=True), fitted, errors)
