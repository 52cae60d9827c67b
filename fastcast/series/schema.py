"""What a fit learned of a table: its columns, their parts, and its time axis."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import record
from fastcast.series.columns import Covariate, column, find_time
from fastcast.series.keys import Keys, read_keys
from fastcast.series.panel import Panel
from fastcast.series.time.axis import TimeAxis
from fastcast.series.time.clock import second_showings
from fastcast.series.time.frequency import infer_axis
from fastcast.support.checks import Array, whole_number
from fastcast.support.memory import require_memory
from fastcast.tables.names import plain


@record("schema")
class Schema:
    """What a fit learned of the table. Names are as the caller wrote them."""

    targets: tuple[Any, ...]
    observed: tuple[Covariate, ...]
    known: tuple[Covariate, ...]
    id: Any
    time: tuple[Any, ...]
    axis: TimeAxis
    horizon: int

    @property
    def time_name(self) -> Any:
        return self.time[0] if self.time and self.time[0] is not None else "time"

    @property
    def channel_names(self) -> list[Any]:
        covariates = (*self.observed, *self.known)
        return [*self.targets, *(each.name for each in covariates for _ in range(each.width))]

    def in_series(self, label: Any) -> str:
        return "" if self.id is None else f" in series {np.asarray(label).item()!r}"

    def place(self, panel: Panel, channel: int, row: int) -> str:
        """Names a cell for an error message."""
        rows = np.array([row])
        series = self.in_series(panel.ids[panel.series_of(rows)[0]])
        time = self.axis.stamp(panel.ticks_of(rows)[0])
        return f"column {self.channel_names[channel]!r}{series} at {time}"

    def keys(self, table: pd.DataFrame, where: str = "the table") -> Keys:
        return read_keys(table, self.id, self.time, where, unpack=self.axis.is_dated)

    def ticks(self, keys: Keys) -> Array:
        return self.axis.ticks(keys.times, second_showings(keys.times, keys.series, self.axis))

    def key_columns(self, panel: Panel, origins: Array) -> dict[Any, Any]:
        """The id and time of every step of each forecast."""
        codes, first = pd.factorize(panel.ticks_of(origins))
        steps = np.arange(self.horizon)
        times = self.axis.stamps((first[:, None] + steps * panel.step).ravel())
        columns = {self.time_name: times.take((codes[:, None] * self.horizon + steps).ravel())}
        if self.id is None:
            return columns
        ids = pd.Index(panel.ids).take(np.repeat(panel.series_of(origins), self.horizon))
        return {self.id: ids} | columns


def infer_schema(
    table: pd.DataFrame,
    horizon: int,
    target: Any,
    observed: Any,
    known: Any,
    id: Any,
    time: Any,
    freq: Any,
    tz: str | None,
) -> tuple[Schema, Keys]:
    """From the Forecaster's parameters of these names."""
    horizon = whole_number(horizon, "horizon")
    targets, observed, known = map(_listed, (target, observed, known))
    named = [*targets, *observed, *known, *_listed(id)]
    _require_one_part_each(targets, named)
    is_left_open = time is None and isinstance(table, pd.DataFrame)
    time = find_time(table, named) if is_left_open else _listed(time)
    if len(time) > 2 or (not time and (tz or freq)):
        raise ValueError("time must be one column, or a date and an hour; tz and freq need it.")
    keys = read_keys(table, id, time, "the table")
    require_memory(
        8 * horizon * len(keys.ids) * len(named), f"A horizon of {horizon:,}", "Shorten it."
    )
    axis = infer_axis(keys.times, keys.series, freq, tz) if time else TimeAxis("row")

    def covariates(names: tuple[Any, ...]) -> tuple[Covariate, ...]:
        return tuple(Covariate.learn(column(table, name)) for name in names)

    return Schema(targets, covariates(observed), covariates(known), id, time, axis, horizon), keys


def _listed(names: Any) -> tuple[Any, ...]:
    if names is None:
        return ()
    return tuple(names) if pd.api.types.is_list_like(names) else (names,)


def _require_one_part_each(targets: tuple[Any, ...], named: list[Any]) -> None:
    if not targets:
        raise ValueError("Name at least one target column.")
    spellings = pd.Index([plain(name) for name in named])
    if spellings.has_duplicates:
        raise ValueError(
            f"Column {named[spellings.duplicated().argmax()]!r} is named twice among target, "
            "observed, known and id. Give it one part: a target known ahead would be no forecast."
        )
