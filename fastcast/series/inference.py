"""Learning the schema of a table."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from fastcast.series.covariates import Covariate
from fastcast.series.frames import Table
from fastcast.series.grid import Grid, infer_grid
from fastcast.series.keys import Keys, read_keys
from fastcast.series.placing import empty_rows, place_rows
from fastcast.series.schema import Schema
from fastcast.series.static import Static
from fastcast.series.time.axis import TimeAxis
from fastcast.series.time.bins import HOWS
from fastcast.series.time.columns import find_time
from fastcast.series.time.frequency import checked_zone
from fastcast.series.time.row_order import check_row_order
from fastcast.support.checks import one_of
from fastcast.tables.names import listed, loose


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
    resample: str = "mean"
    available_at: Any = None
    static: Any = ()

    @classmethod
    def of(cls, parameters: Any) -> "SchemaOptions":
        return cls(*(getattr(parameters, name) for name in cls._fields))

    def without_published(self, table: Table) -> "SchemaOptions":
        """For a history on its own, without the covariates that it leaves to their table."""
        if self.available_at is None:
            return self
        observed, known = ([*filter(table.has, listed(x))] for x in (self.observed, self.known))
        return self._replace(observed=observed, known=known, available_at=None)


def infer_schema(
    table: Table,
    options: SchemaOptions,
    like: Schema | None = None,
    covariates: Table | None = None,
) -> tuple[Schema, Keys]:
    """The keys are those of `place_rows`.

    Args:
        like: The schema of a longer table, whose time columns and grid are then kept. `table` is
            a part of the rows that it kept.
        covariates: A table of them. Those that it has are left for `learn_covariates`.
    """
    targets, observed, known = map(listed, (options.target, options.observed, options.known))
    static = listed(options.static)
    named = [*targets, *observed, *known, *static, *listed(options.id)]
    _require_one_role_each(targets, named)
    if static and options.id is None:
        raise ValueError("static= (--static) tells series apart, so it needs id= (--id).")
    apart = _apart((*observed, *known), options.available_at, table, covariates)
    how = one_of(options.resample, "resample", HOWS)
    if how == "sum" and options.freq is None:
        raise ValueError("resample='sum' needs freq= (--freq), the step to sum the rows to.")
    if like:
        time, keys, grid = like.time, like.keys(table), Grid(like.axis, like.bins, like.filled_rows)
    else:
        time = find_time(table, named) if options.time is None else listed(options.time)
        if len(time) > 2 or (not time and (options.tz or options.freq)):
            raise ValueError(
                "time must be one column, or a date and an hour or period; tz and freq need it."
            )
        keys = read_keys(table, options.id, time, zone=checked_zone(options.tz))
        grid = Grid(TimeAxis("row"))
        if time:
            is_empty = empty_rows(table, targets)
            grid = infer_grid(keys, is_empty, options.freq, options.tz, how, options.clean)
        elif options.time is None:
            check_row_order(table, named, keys.grouping.series)
    observed, known = (
        tuple(
            Covariate(name) if name in apart else Covariate.learn(table.column(name))
            for name in names
        )
        for names in (observed, known)
    )
    own = (each for each in (*observed, *known) if each.name not in apart)
    incomplete = tuple(each.name for each in own if each.is_gappy(table))
    schema = Schema(
        targets,
        observed,
        known,
        options.id,
        time,
        grid.axis,
        incomplete,
        keys.frame_type,
        drops_strays=bool(options.clean and time),
        is_zone_inferred=bool(grid.axis.zone and not options.tz),
        closes_days=like.closes_days if like else keys.closes_days,
        periods=keys.periods,
        bins=grid.bins,
        filled_rows=grid.filled_rows,
        apart=apart,
        available_at=options.available_at,
        static=_static(static, table, keys, like),
    )
    units = tuple("" if name in apart else table.unit(name) for name in schema.numeric_names)
    return replace(schema, units=units), place_rows(schema, table, keys, seek_strays=not like)[0]


def _static(names: tuple[Any, ...], table: Table, keys: Keys, like: Schema | None) -> Static | None:
    """A value may stand in any row of the longer table, but only this one's series are learned."""
    if not names:
        return None
    static = (like and like.static) or Static.read(names, table, keys.grouping)
    return static.learned(keys.grouping.ids)


def _apart(
    names: tuple[Any, ...], available_at: Any, table: Table, covariates: Table | None
) -> tuple[Any, ...]:
    is_elsewhere = table.has(available_at) or not all(map(table.has, names))
    if covariates is None and available_at is not None and is_elsewhere:
        raise ValueError(
            f"available_at={available_at!r} names a column of a table of covariates. Pass that "
            "table as covariates= (--covariates)."
        )
    if covariates is None:
        return ()
    if available_at is not None:
        covariates.label(available_at)
    if not (apart := tuple(name for name in names if covariates.has(name))):
        raise ValueError(
            f"None of the columns of {covariates.where}, {covariates.names[:30]}, is named as a "
            "covariate. Name those to use with known= or observed= (--known, --observed)."
        )
    return apart


def _require_one_role_each(targets: tuple[Any, ...], named: list[Any]) -> None:
    if not targets:
        raise ValueError("Name at least one target column.")
    spellings = pd.Index([loose(name) for name in named])
    if spellings.has_duplicates:
        raise ValueError(
            f"Column {named[spellings.duplicated().argmax()]!r} is named twice among target, "
            "observed, known, static and id. Give it one role: a target known ahead would be no "
            "forecast."
        )
