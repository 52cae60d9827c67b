"""What a fit learned of a table: its columns, their roles, and its time axis."""

from dataclasses import field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import record
from fastcast.series.covariates import Covariate
from fastcast.series.frames import FrameType, Table
from fastcast.series.keys import Keys, read_keys
from fastcast.series.panel import Panel
from fastcast.series.strays import Strays, infer_axis_and_strays
from fastcast.series.time.axis import TimeAxis
from fastcast.series.time.columns import find_time
from fastcast.series.time.frequency import infer_axis
from fastcast.series.time.offsets import note_other_offset
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.names import plain


@record("schema")
class Schema:
    """Names are as the caller wrote them.

    Attributes:
        incomplete: The names of the covariates that had many empty cells in the fit.
        frame_type: That of the fitted table.
        drops_strays: Rows with a stray stamp are left out, where otherwise they are errors.
        units: For each of `numeric_names`, the unit in its cells, or "". Empty if not known.
        is_zone_inferred: The zone of the axis comes from the fit's stamps, and was not stated.
        closes_days: The fitted table stamps the end of a day as 00:00 of that same day.
    """

    targets: tuple[Any, ...]
    observed: tuple[Covariate, ...]
    known: tuple[Covariate, ...]
    id: Any
    time: tuple[Any, ...]
    axis: TimeAxis
    incomplete: tuple[Any, ...] = ()
    frame_type: FrameType = field(default_factory=FrameType)
    drops_strays: bool = False
    units: tuple[str, ...] = ()
    is_zone_inferred: bool = False
    closes_days: bool = False

    @property
    def time_name(self) -> Any:
        return self.time[0] if self.time and self.time[0] is not None else "time"

    @property
    def key_names(self) -> list[Any]:
        """The first columns of a forecast."""
        return [self.time_name] if self.id is None else [self.id, self.time_name]

    @property
    def channel_names(self) -> list[Any]:
        covariates = (*self.observed, *self.known)
        return [*self.targets, *(each.name for each in covariates for _ in range(each.width))]

    @property
    def numeric_names(self) -> list[Any]:
        covariates = (*self.observed, *self.known)
        return [*self.targets, *(each.name for each in covariates if each.levels is None)]

    @property
    def n_known(self) -> int:
        return sum(each.width for each in self.known)

    def in_series(self, label: Any) -> str:
        return "" if self.id is None else f" in series {np.asarray(label).item()!r}"

    def place(self, panel: Panel, channel: int, row: int, link: str = "at") -> str:
        """Names a cell for an error message."""
        rows = np.array([row])
        series = self.in_series(panel.ids[panel.series_of(rows)[0]])
        time = self.axis.stamp(panel.ticks_of(rows)[0])
        return f"column {self.channel_names[channel]!r}{series} {link} {time}"

    def keys(self, table: Table) -> Keys:
        keys = read_keys(table, self.id, self.time, self.axis.is_dated, self.closes_days)
        if self.is_zone_inferred:
            note_other_offset(keys.times, self.axis, table.where)
        return keys

    def without_strays(self, keys: Keys, is_stray: Array) -> Keys:
        if is_stray.any():
            strays = Strays.among(keys, is_stray)
            note(
                f"Left out {len(strays.rows):,} of the rows, for a time that lies far from the "
                f"rest of the series, or between its steps. The first is {strays.times[0]}"
                f"{self.in_series(strays.ids[0])}. Correct such times; or, if a series has started "
                "again, pass more of its new rows at once."
            )
        return keys.without(is_stray)

    def require_units(self, table: Table, names: list[Any]) -> None:
        """Refuses these columns if their cells have another unit than in the fit."""
        for name, fitted in zip(self.numeric_names, self.units, strict=False):
            if name not in names or (unit := table.unit(name)) in ("", fitted):
                continue
            if fitted:
                raise ValueError(
                    f"Column {name!r} of {table.where} is in {unit!r}, but the model was fitted "
                    f"on {fitted!r}. Convert the values to {fitted!r}, or fit again."
                )
            note(
                f"Column {name!r} is in {unit!r}, but had no unit in the fit. Its numbers are "
                "taken as they are: convert them if the fit's were in another unit."
            )


class SchemaOptions(NamedTuple):
    """The Forecaster's parameters of these names."""

    target: Any
    observed: Any
    known: Any
    id: Any
    time: Any
    freq: Any
    tz: str | None
    clean: bool = False


def infer_schema(
    table: Table, options: SchemaOptions, like: Schema | None = None
) -> tuple[Schema, Keys]:
    """The keys leave out the rows with a stray stamp, if the options say to clean.

    Args:
        like: The schema of a longer table, whose time columns and axis are then kept. `table` is
            a part of the rows that it kept.
    """
    targets, observed, known = map(_listed, (options.target, options.observed, options.known))
    named = [*targets, *observed, *known, *_listed(options.id)]
    _require_one_role_each(targets, named)
    is_stray = np.zeros(len(table), bool)
    if like:
        time, axis, keys = like.time, like.axis, like.keys(table)
    else:
        time = find_time(table, named) if options.time is None else _listed(options.time)
        if len(time) > 2 or (not time and (options.tz or options.freq)):
            raise ValueError("time must be one column, or a date and an hour; tz and freq need it.")
        keys, axis = read_keys(table, options.id, time), TimeAxis("row")
        if time and options.clean:
            axis, is_stray = infer_axis_and_strays(keys, options.freq, options.tz)
        elif time:
            axis = infer_axis(keys.times, keys.grouping.series, options.freq, options.tz)
    observed, known = (
        tuple(Covariate.learn(table.column(name)) for name in names) for names in (observed, known)
    )
    incomplete = tuple(each.name for each in (*observed, *known) if each.is_gappy(table))
    schema = Schema(
        targets,
        observed,
        known,
        options.id,
        time,
        axis,
        incomplete,
        keys.frame_type,
        drops_strays=bool(options.clean and time),
        is_zone_inferred=bool(axis.zone and not options.tz),
        closes_days=like.closes_days if like else keys.closes_days,
    )
    units = tuple(table.unit(name) for name in schema.numeric_names)
    return replace(schema, units=units), schema.without_strays(keys, is_stray)


def _listed(names: Any) -> tuple[Any, ...]:
    if names is None:
        return ()
    return tuple(names) if pd.api.types.is_list_like(names) else (names,)


def _require_one_role_each(targets: tuple[Any, ...], named: list[Any]) -> None:
    if not targets:
        raise ValueError("Name at least one target column.")
    spellings = pd.Index([plain(name) for name in named])
    if spellings.has_duplicates:
        raise ValueError(
            f"Column {named[spellings.duplicated().argmax()]!r} is named twice among target, "
            "observed, known and id. Give it one role: a target known ahead would be no forecast."
        )
