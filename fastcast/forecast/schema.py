"""From a user's table to a Panel, and from forecasts back to a table."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.checks import Array
from fastcast.forecast.clock import is_clock_change, second_showings, with_midnights_moved
from fastcast.forecast.columns import Covariate, column, numbers, time_values
from fastcast.forecast.panel import UNKNOWN, Panel
from fastcast.forecast.timeaxis import TimeAxis, off_grid
from fastcast.notices import note
from fastcast.records import record
from fastcast.windows import concatenated_ranges


class Keys(NamedTuple):
    """For each row its series, as an index into the sorted `ids`, and its time."""

    ids: Array
    series: Array
    times: pd.Index


def read_keys(table: pd.DataFrame, id: Any, time: tuple[Hashable, ...], where: str) -> Keys:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame for {where}, not {type(table).__name__}.")
    if not len(table):
        raise ValueError(f"There are no rows in {where}.")
    ids, series = np.zeros(1, np.int64), np.zeros(len(table), np.int32)
    if id is not None:
        ids, series = _number_series(column(table, id, where))
    if not time:
        return Keys(ids, series, pd.Index(pd.Series(series).groupby(series).cumcount()))
    return Keys(ids, series, with_midnights_moved(time_values(table, time, where), series))


def _number_series(labels: pd.Series) -> tuple[Array, Array]:
    """Hashes only the first row of each run of equal labels."""
    values = labels.to_numpy() if isinstance(labels.dtype, np.dtype) else labels.array
    comparable = values
    if labels.dtype == object:
        # Equal labels are mostly one object; a run that this splits is joined again by hashing.
        comparable = np.frombuffer(values.tobytes(), np.uintp)
    differs = comparable[1:] != comparable[:-1]
    if not isinstance(differs, np.ndarray):
        differs = differs.to_numpy(bool, na_value=True)
    heads = np.flatnonzero(np.append(True, differs))
    codes, ids = pd.factorize(np.asarray(values[heads]), sort=True)
    if codes.min() < 0:
        row = heads[np.argmin(codes)] + 1
        raise ValueError(f"Row {row} has no {labels.name!r}. Fill it in, or remove the row.")
    return ids, np.repeat(codes.astype(np.int32), np.diff(heads, append=len(values)))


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

    def panel(self, table: pd.DataFrame, keys: Keys) -> Panel:
        channels = [numbers(column(table, name)) for name in self.targets]
        for covariate in (*self.observed, *self.known):
            channels += covariate.encode(column(table, covariate.name))
        ids, series, ticks, step = keys.ids, keys.series, self.ticks(keys), self.axis.step
        heads = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
        even = np.diff(ticks) == step
        even[heads[1:] - 1] = True
        is_tidy = len(heads) == len(ids) and even.all()
        if not is_tidy:
            series, ticks, channels = self.sorted_rows(ids, series, ticks, channels)
            heads = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
        counts = np.diff(heads, append=len(ticks))
        lengths = (ticks[heads + counts - 1] - ticks[heads]) // step + 1
        if not is_tidy:
            self._require_dense(ids, series, ticks, lengths)
        n_known = sum(each.width for each in self.known)
        values = np.empty((len(channels), lengths.sum() + self.horizon * len(ids)))
        order = series[heads]
        panel = Panel(
            ids[order],
            ticks[heads],
            lengths,
            values,
            len(self.targets),
            n_known,
            self.horizon,
            step,
        )
        ahead = concatenated_ranges(panel.ends, np.full(len(ids), self.horizon))
        if is_tidy:
            rows = np.ones(values.shape[1], bool)
            rows[ahead] = False
        else:
            values.fill(np.nan)
            rows = panel.starts[series] + (ticks - panel.first[series]) // step
        for channel, source in zip(values, channels, strict=True):
            channel[rows] = source
        values[: panel.n_past, ahead], values[panel.n_past :, ahead] = UNKNOWN, np.nan
        self._require_no_infinity(panel)
        return panel if (np.diff(order) > 0).all() else panel.select(np.argsort(order))

    def sorted_rows(
        self, ids: Array, series: Array, ticks: Array, channels: list[Array]
    ) -> tuple[Array, Array, list[Array]]:
        """In order, with one row for each series and time."""
        order = np.lexsort((ticks, series))
        series, ticks, values = series[order], ticks[order], np.array(channels)[:, order]
        heads = np.flatnonzero(np.append(True, (np.diff(series) != 0) | (np.diff(ticks) != 0)))
        if len(heads) == len(ticks):
            return series, ticks, list(values)
        low, high = (each.reduceat(values, heads, axis=1) for each in (np.fmin, np.fmax))
        clashes = np.flatnonzero((low < high).any(axis=0))
        series, ticks, copies = series[heads], ticks[heads], np.diff(heads, append=len(order))
        if len(clashes):
            if copies[clashes].max() > 2 or not is_clock_change(ticks[clashes], self.axis):
                at = clashes[np.argmax(copies[clashes] > 2)]
                channel = int(np.argmax(low[:, at] < high[:, at]))
                name = self.channel_names[channel - len(channels)]
                raise ValueError(
                    f"Column {name!r}{self.in_series(ids[series[at]])} has conflicting duplicate "
                    f"rows at {self.axis.stamp(ticks[at])}: {low[channel, at]:g} and "
                    f"{high[channel, at]:g} ({len(clashes)} such times in all). Remove one; or, if "
                    "they are different series or hours, name the id column (--id) or add the "
                    "hour column (a second --time)."
                )
            note(
                f"Averaged {len(clashes)} times that appear twice because the clocks went back, "
                f"first {self.axis.stamp(ticks[clashes[0]])}. Pass tz= (--tz) to keep both."
            )
        return series, ticks, list((low + high) / 2)

    def with_future(self, panel: Panel, future: pd.DataFrame | None) -> Panel:
        """With the known covariates of each series' horizon, which must all be in `future`."""
        if not self.known:
            return panel
        panel = replace(panel, values=panel.values.copy())
        if future is not None:
            self._copy_future(panel, future)
        return panel

    def _copy_future(self, panel: Panel, future: pd.DataFrame) -> None:
        where = "the future table"
        keys = self.keys(future, where)
        channels = [c for each in self.known for c in each.encode(column(future, each.name, where))]
        position = match_ids(panel.ids, keys.ids)
        following = panel.ticks_of(panel.ends)
        # A local stamp shown once at a clock change serves for both of its hours.
        for ticks in (self.axis.ticks(keys.times, True), self.ticks(keys)):
            series = position[keys.series]
            ticks = ticks if self.time else ticks + following[series]
            steps, rest = np.divmod(ticks - following[series], panel.step)
            used = (series >= 0) & (rest == 0) & (steps >= 0) & (steps < self.horizon)
            rows = panel.ends[series[used]] + steps[used]
            panel.known[:, rows] = np.array(channels)[:, used]
        if used.any():
            self.sorted_rows(panel.ids, series[used], ticks[used], [c[used] for c in channels])
        self._require_no_infinity(panel)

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

    def _require_dense(self, ids: Array, series: Array, ticks: Array, lengths: Array) -> None:
        gaps = np.where(np.diff(series) == 0, np.diff(ticks), 0)
        if (stray := gaps % self.axis.step != 0).any():
            at = np.argmax(stray) + 1
            time, name = self.axis.stamp(ticks[at]), self.in_series(ids[series[at]])
            raise ValueError(off_grid(time, self.axis, name))
        if lengths.sum() > 50 * len(ticks) + 10**6:
            at = np.argmax(gaps)
            raise ValueError(
                f"Nearly all rows are missing: the times{self.in_series(ids[series[at]])} jump "
                f"from {self.axis.stamp(ticks[at])} to {self.axis.stamp(ticks[at + 1])} in steps "
                f"of {self.axis}. Correct or remove the stray time."
            )

    def _require_no_infinity(self, panel: Panel) -> None:
        if (infinite := np.isinf(panel.values)).any():
            place = self.place(panel, *np.argwhere(infinite)[0])
            raise ValueError(
                f"There is an infinite value in {place}. Correct it or leave it empty."
            )


def match_ids(known: Array, asked: Array) -> Array:
    """Where each asked id is among the known ones, or -1. Files blur 7 and "7"."""
    if known.dtype != asked.dtype:
        known, asked = known.astype(str), asked.astype(str)
    return pd.Index(known).get_indexer(asked)
