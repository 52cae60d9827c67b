"""Bringing a table's rows onto the grid of a fit, and leaving out those that have no place."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastcast.series.frames import Table
from fastcast.series.grid import binned, needs_bins
from fastcast.series.ids import match_ids
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.strays import Strays, judge_rows
from fastcast.series.time.axis import within_range
from fastcast.series.time.bins import Bins
from fastcast.support.checks import Array
from fastcast.support.notices import note


def place_rows(
    schema: Schema,
    table: Table,
    keys: Keys,
    after: Panel | None = None,
    seek_strays: bool = True,
    ahead: Array | None = None,
) -> tuple[Keys, Strays]:
    """The keys of the rows that count, with the times of their bins; and the strays.

    Args:
        keys: As they were read.
        after: The history that the table continues.
        ahead: As in `StrayTicks`, of that history.
    """
    given, is_stray = keys, np.zeros(len(table), bool)
    axis, bins = schema.axis, schema.bins
    is_empty = empty_rows(table, schema.targets)
    keys = keys.without(_is_filler(schema, is_empty, keys))
    history = after if bins and bins.axis.unit == axis.unit else None
    if bins and len(keys.times) and needs_bins(keys, bins, schema.drops_strays, history):
        keys = binned(keys, bins, due_ticks(keys, history))
    if axis.unit == "open":
        keys = _without_closed(schema, is_empty, keys)
    if schema.drops_strays and seek_strays and len(keys.times):
        # An update cannot be taken back, so there an empty row is in doubt as any other is.
        own = judge_rows(keys, axis, after, ahead, keys.own(is_empty) if after is None else None)[0]
        is_stray[keys.table_rows(own)] = True
        keys = keys.without(own)
    if len((strays := Strays.among(given, is_stray)).rows):
        note(
            f"Left out {len(strays.rows):,} of the rows, for a time that lies far from the "
            f"rest of the series, or between its steps. The first is {strays.times[0]}"
            f"{schema.in_series(strays.ids[0])}. Correct such times; or, if a series has started "
            "again, pass more of its new rows at once."
        )
    if bins and keys.placement and len(keys.times):
        keys = _without_cut_bins(schema, bins, keys, after)
    if after is None and not len(keys.times):
        raise ValueError(f"No row of {table.where} lies on the model's steps of {axis}.")
    return keys, strays


def due_ticks(keys: Keys, after: Panel | None) -> Array | None:
    """For each series, the tick that follows its history."""
    if after is None:
        return None
    due = np.append(after.first + after.lengths * after.step, 0)
    return due[match_ids(after.ids, keys.grouping.ids)]


def empty_rows(table: Table, targets: tuple[Any, ...]) -> Array:
    """Which rows have no target."""
    is_empty = np.ones(len(table), bool)
    for name in targets:
        is_empty &= np.isnan(table.numbers(name))
    return is_empty


def _is_filler(schema: Schema, is_empty: Array, keys: Keys) -> Array:
    """Rows with no target at a time that has none: a skipped hour, or between the filled rows."""
    is_filler = is_empty.copy()
    if is_filler.any():
        times = within_range(keys.times[is_filler])
        axis = schema.bins.row_axis if schema.bins and schema.bins.is_usual else schema.axis
        has_no_place = axis.skips(times)
        if schema.filled_rows:
            has_no_place |= schema.filled_rows.lacks(times, schema.axis)
        is_filler[is_filler] = has_no_place
    return is_filler


def _without_closed(schema: Schema, is_empty: Array, keys: Keys) -> Keys:
    is_closed = schema.axis.is_closed(within_range(keys.times))
    if (is_lost := is_closed & ~keys.own(is_empty)).any():
        note(
            f"Left out {is_lost.sum():,} rows at hours that the fit found closed. The first is "
            f"{_named(schema, keys, is_lost)}. If the hours have changed, fit again."
        )
    return keys.without(is_closed)


def _without_cut_bins(schema: Schema, bins: Bins, keys: Keys, after: Panel | None) -> Keys:
    """Leaves out a series' first or last bin if the table holds only a part of it.

    In an update, a first bin that the history lacks is no more than a bin with a hole.
    """
    placement = keys.placement
    assert placement
    series, ticks = keys.grouping.series, schema.axis.nearest_ticks(keys.times)[0]
    first, last = pd.Series(ticks).groupby(series).agg(["min", "max"]).to_numpy().T

    def falls_short(edge: Array, reaches_it: Array) -> Array:
        """The rows of each series' bin at `edge`, if it is not whole and no row reaches its end."""
        is_own = ticks == edge[series]
        own = pd.DataFrame({"series": series[is_own], **placement.take(is_own)._asdict()})
        shares = own.drop_duplicates(["series", "ticks"]).groupby("series")["share"]
        is_whole = bins.is_whole(shares.sum().to_numpy(), shares.max().to_numpy())
        return is_own & (~is_whole & (np.bincount(series, is_own & reaches_it) == 0))[series]

    is_unfinished, is_late = (
        falls_short(last, placement.is_last),
        falls_short(first, placement.is_first),
    )
    if (due := due_ticks(keys, after)) is not None:
        is_late &= (first < due)[series]
    is_cut = is_unfinished | is_late
    # A series with no whole bin keeps its first, so that it still has a forecast and a status.
    is_spared = (
        (np.bincount(series, ~is_cut) == 0)[series] & (ticks == first[series]) & (after is None)
    )
    if (is_early := is_spared & is_unfinished).any():
        # Its forecast then begins with the unfinished bin, as those of the other series do.
        earlier = replace(schema.axis, shown_zone=keys.times.tz and "UTC").stamps(
            ticks - schema.axis.step
        )
        keys = keys._replace(times=keys.times.where(~is_early, earlier))
    is_cut &= ~is_spared
    if is_cut.any():
        note(
            f"Left out {is_cut.sum():,} rows that fill only a part of their step. The first such "
            f"step is {_named(schema, keys, is_cut)}. Pass them again with the rest of it."
        )
    return keys.without(is_cut)


def _named(schema: Schema, keys: Keys, mask: Array) -> str:
    found = Strays.among(keys, mask)
    time = found.times[0]
    time = time.tz_convert(schema.axis.zone) if time.tz else time
    return f"{time}{schema.in_series(found.ids[0])}"
