"""What a fit learned of a table: its columns, their parts, and its time axis."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.checks import Array
from fastcast.forecast.clock import second_showings
from fastcast.forecast.columns import Covariate
from fastcast.forecast.keys import Keys, read_keys
from fastcast.forecast.panel import Panel
from fastcast.forecast.timeaxis import TimeAxis
from fastcast.records import record


@record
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
        return read_keys(table, self.id, self.time, where)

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
