"""Reading a table of covariates: its columns, its keys, its times and its publications."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.cleaning.faults import looks_like_code
from fastcast.series.cleaning.rules import Rules
from fastcast.series.covariate_table import ALWAYS, CovariateTable, grouped
from fastcast.series.covariates import Covariate, is_switch
from fastcast.series.frames import Table
from fastcast.series.keys import read_ids
from fastcast.series.schema import Schema
from fastcast.series.time.axis import DAY, TimeAxis
from fastcast.series.time.clock import is_clock_change
from fastcast.series.time.columns import find_time, read_times
from fastcast.series.time.moments import moments_of_times, stamps_of_moments, to_wall
from fastcast.series.time.spacing import commonest
from fastcast.support.checks import Array
from fastcast.support.notices import note

# Months differ in length by so much, and still count as even.
_UNEVENNESS = 0.11


class TableKeys(NamedTuple):
    """The fields of these names in `CovariateTable`, in the order of the table's rows.

    Attributes:
        is_skipped: Whether the row's local stamp is one that the clocks skip.
    """

    on: tuple[Any, ...]
    keys: tuple[Array, ...]
    groups: Array
    times: Array
    published: Array
    is_skipped: Array


class Rhythm(NamedTuple):
    """
    Attributes:
        spacing: For how long a value holds.
        is_even: Most rows are about that far apart, as those of a list of holidays are not.
    """

    spacing: int
    is_even: bool


def read_table_keys(schema: Schema, table: Table) -> TableKeys:
    if not len(table):
        raise ValueError(f"There are no rows in {table.where}.")
    if not schema.time:
        raise ValueError(
            f"The model has no time column to join {table.where} on. Fit with time= (--time), or "
            "put the covariates in the history."
        )
    axis, on = schema.axis, tuple(name for name in schema.join_names if table.has(name))
    on = on[:1] if schema.id in on else on  # The id says all that the static columns could.
    groupings = [read_ids(table, name)[0] for name in on]
    labels, codes = [each.ids for each in groupings], [each.series for each in groupings]
    groups, keys = grouped(labels, codes, len(table))
    published = np.full(len(table), ALWAYS)
    if schema.available_at is not None and table.has(schema.available_at):
        # In a repeated hour, the later pass cannot make a forecast see its future.
        stamps = read_times(table, (schema.available_at,), axis.is_dated).times
        published = moments_of_times(axis, stamps, is_second=True)
    stamps = read_times(
        table, _time_names(schema, table), axis.is_dated, axis.zone, schema.periods
    )[0]
    times, is_skipped = moments_of_times(axis, stamps), np.zeros(len(table), bool)
    if axis.zone and not stamps.tz:
        later = moments_of_times(axis, stamps, is_second=True)
        rows = np.flatnonzero(later != times)
        again = pd.MultiIndex.from_arrays([each[rows] for each in (groups, published, times)])
        times[rows] = np.where(again.duplicated(), later[rows], times[rows])
        is_skipped = to_wall(axis, times) != axis.wall_clock(stamps)
    return TableKeys(on, keys, groups, times, published, is_skipped)


def rhythm_of(axis: TimeAxis, groups: Array, times: Array) -> Rhythm:
    times = to_wall(axis, times) if axis.is_dated else times
    order = np.lexsort((times, groups))
    gaps = np.diff(times[order])[np.diff(groups[order]) == 0]
    shortest = DAY if axis.is_dated and not (times % DAY).any() else None
    if not len(gaps := gaps[gaps > 0]):
        return Rhythm(shortest or (axis.duration if axis.is_dated else axis.step), False)
    usual = commonest(gaps)
    alike = gaps[np.abs(gaps - usual) <= _UNEVENNESS * usual]
    if 2 * len(alike) > len(gaps):
        return Rhythm(int(alike.max()), True)
    return Rhythm(shortest or usual, False)


def learn_covariates(schema: Schema, table: Table, now: int) -> tuple[Schema, CovariateTable]:
    """The schema, with what the rows published by `now` say of the covariates that are `apart`.
    And all rows of the table."""
    keys = read_table_keys(schema, table)
    if not len(rows := np.flatnonzero(keys.published <= now)):
        raise ValueError(
            f"No row of {table.where} was published before the history ends: the first "
            f"{schema.available_at!r} is {stamps_of_moments(schema.axis, keys.published).min()}. "
            "A fit needs past publications to learn from."
        )
    early = table if len(rows) == len(table) else table.rows(rows)
    rhythm = rhythm_of(schema.axis, keys.groups[rows], keys.times[rows])

    def learned(covariate: Covariate) -> Covariate:
        if covariate.name not in schema.apart:
            return covariate
        values = early.column(covariate.name)
        own = Covariate.learn(values)
        marks = not rhythm.is_even and (own.levels is not None or values.nunique() == 1)
        return replace(own, blank_is_level=own.blank_is_level or marks)

    units = dict(zip(schema.numeric_names, schema.units, strict=True))
    units |= {name: early.unit(name) for name in schema.apart}
    observed, known = (tuple(map(learned, each)) for each in (schema.observed, schema.known))
    schema = replace(schema, observed=observed, known=known)
    schema = replace(schema, units=tuple(units[name] for name in schema.numeric_names))
    return schema, _encoded(schema, table, keys, schema.apart, rows)


def read_covariates(
    schema: Schema, table: Table, names: tuple[Any, ...], now: int | None = None
) -> CovariateTable:
    """Those of these covariates that the table has. Its rhythm is judged by the rows that were
    published by `now`."""
    present = tuple(name for name in names if table.has(name))
    if not names:
        raise ValueError(
            f"The model has no covariates to take from {table.where}. Name them with known= or "
            "observed= (--known, --observed) in the fit."
        )
    if not present:
        table.label(names[0])
    keys = read_table_keys(schema, table)
    schema.require_units(table, list(present))
    rows = np.arange(len(table)) if now is None else np.flatnonzero(keys.published <= now)
    return _encoded(schema, table, keys, present, rows)


def _encoded(
    schema: Schema, table: Table, keys: TableKeys, names: tuple[Any, ...], judged: Array
) -> CovariateTable:
    axis, channels, values, kinds = schema.axis, list[int](), [], []
    spacing = rhythm_of(axis, keys.groups[judged], keys.times[judged]).spacing
    for each in (each for each in (*schema.observed, *schema.known) if each.name in names):
        own = each.encode(table)
        if schema.drops_codes and each.levels is None:
            own = [_without_codes(own[0], judged, each.name, table.where)]
        channels += schema.channels_of(each)
        values += own
        # A line to the next value of an observed covariate would read the future, and the value of
        # a day or a month is for all of it.
        is_smooth = each in schema.known and not (axis.is_dated and spacing >= DAY)
        is_smooth &= each.levels is None and not is_switch(own[0][judged])
        kinds += [(is_smooth, each.blank_is_level)] * each.width
    is_smooth, is_zero_between = np.array(kinds, bool).reshape(-1, 2).T
    result = CovariateTable(
        tuple(channels),
        is_smooth,
        is_zero_between,
        keys.on,
        keys.keys,
        spacing,
        keys.groups,
        keys.times,
        keys.published,
        np.array(values).reshape(-1, len(table)),
    )
    if len(infinite := np.argwhere(np.isinf(result.values))):
        place = _place(schema, result, *infinite[0])
        raise ValueError(f"There is an infinite value in {place}. Correct it or leave it empty.")
    # A row in the skipped hour would collide with the next one.
    result = result.take(~keys.is_skipped) if spacing < DAY else result
    return _without_duplicates(schema, result, table.where)


def _without_codes(values: Array, judged: Array, name: Any, where: str) -> Array:
    """Cleaning would come too late, since a mean or a line blends a code with its neighbours. A
    table may be a few rows, so a code must lie further from the `judged` values than they do from
    zero."""
    if not (is_code := looks_like_code(values, Rules())).any():
        return values
    rest = values[judged][~is_code[judged] & ~np.isnan(values[judged])]
    is_code &= np.isfinite(values)
    if len(rest):
        is_code &= np.maximum(rest.min() - values, values - rest.max()) > np.abs(rest).max()
    else:
        is_code &= values < 0
    if is_code.any():
        note(
            f"Treated {is_code.sum():,} values of a table of covariates as missing: a code for no "
            f"value. The first is {values[is_code][0]:g} in column {name!r} of {where}. "
            "clean=False (--no-clean) keeps them."
        )
    return np.where(is_code, np.nan, values)


def _without_duplicates(schema: Schema, table: CovariateTable, where: str) -> CovariateTable:
    table, repeated = table.in_order()
    clashes = np.abs(table.values[:, repeated] - table.values[:, repeated + 1]) > 0
    rows = repeated[clashes.any(axis=0)]
    if len(rows) and (schema.axis.zone or not is_clock_change(table.times[rows], _hourly(schema))):
        channel, at = np.argwhere(clashes)[0]
        first, second = table.values[channel, repeated[at] + np.arange(2)]
        place = _place(schema, table, channel, repeated[at])
        fix = "name that column with available_at= (--available-at) in the fit"
        if schema.available_at is not None:
            fix = f"give each its own time in the column {schema.available_at!r}"
        raise ValueError(
            f"There are conflicting rows in {where} for {place}: {first:g} and {second:g}. If they "
            f"were published at different times, {fix}. If they are for different series, add the "
            "id column, or name the one that they share with static= (--static)."
        )
    return table.without_repeats(repeated) if len(repeated) else table


def _hourly(schema: Schema) -> TimeAxis:
    return TimeAxis("wall", DAY // 24) if schema.axis.is_dated else schema.axis


def _place(schema: Schema, table: CovariateTable, channel: int, row: int) -> str:
    name = schema.channel_names[table.channels[channel]]
    return f"column {name!r} at {stamps_of_moments(schema.axis, table.times[[row]])[0]}"


def _time_names(schema: Schema, table: Table) -> tuple[Any, ...]:
    """The history's; or, if the table calls it otherwise, its one other column of dates."""
    if table.has(schema.time_name):
        return (schema.time_name, *schema.time[1:])
    taken = [*schema.channel_names, *schema.join_names, schema.available_at]
    return find_time(table, taken) or (schema.time_name,)
