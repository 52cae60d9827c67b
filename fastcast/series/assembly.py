"""From a user's table to a Panel."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fastcast.series.columns import column, numbers
from fastcast.series.keys import Keys, match_ids
from fastcast.series.panel import UNKNOWN, Panel
from fastcast.series.schema import Schema
from fastcast.series.time.axis import off_grid
from fastcast.series.time.clock import is_clock_change
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.notices import note


def build_panel(schema: Schema, table: pd.DataFrame, keys: Keys) -> Panel:
    channels = [numbers(column(table, name)) for name in schema.targets]
    for covariate in (*schema.observed, *schema.known):
        channels += covariate.encode(column(table, covariate.name))
    ids, series, ticks, step = keys.ids, keys.series, schema.ticks(keys), schema.axis.step
    heads = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
    even = np.diff(ticks) == step
    even[heads[1:] - 1] = True
    is_tidy = len(heads) == len(ids) and even.all()
    if not is_tidy:
        series, ticks, channels = _sorted_rows(schema, ids, series, ticks, channels)
        heads = np.flatnonzero(np.append(True, series[1:] != series[:-1]))
    counts = np.diff(heads, append=len(ticks))
    lengths = (ticks[heads + counts - 1] - ticks[heads]) // step + 1
    if not is_tidy:
        _require_dense(schema, ids, series, ticks, lengths)
    n_known = sum(each.width for each in schema.known)
    values = np.empty((len(channels), lengths.sum() + schema.horizon * len(ids)))
    order = series[heads]
    panel = Panel(
        ids[order],
        ticks[heads],
        lengths,
        values,
        len(schema.targets),
        n_known,
        schema.horizon,
        step,
    )
    ahead = concatenated_ranges(panel.ends, np.full(len(ids), schema.horizon))
    if is_tidy:
        rows = np.ones(values.shape[1], bool)
        rows[ahead] = False
    else:
        values.fill(np.nan)
        rows = panel.starts[series] + (ticks - panel.first[series]) // step
    for channel, source in zip(values, channels, strict=True):
        channel[rows] = source
    values[: panel.n_past, ahead], values[panel.n_past :, ahead] = UNKNOWN, np.nan
    _require_no_infinity(schema, panel)
    return panel if (np.diff(order) > 0).all() else panel.select(np.argsort(order))


def _sorted_rows(
    schema: Schema, ids: Array, series: Array, ticks: Array, channels: list[Array]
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
        if copies[clashes].max() > 2 or not is_clock_change(ticks[clashes], schema.axis):
            at = clashes[np.argmax(copies[clashes] > 2)]
            channel = int(np.argmax(low[:, at] < high[:, at]))
            name = schema.channel_names[channel - len(channels)]
            raise ValueError(
                f"Column {name!r}{schema.in_series(ids[series[at]])} has conflicting duplicate "
                f"rows at {schema.axis.stamp(ticks[at])}: {low[channel, at]:g} and "
                f"{high[channel, at]:g} ({len(clashes)} such times in all). Remove one; or, if "
                "they are different series or hours, name the id column (--id) or add the "
                "hour column (a second --time)."
            )
        note(
            f"Averaged {len(clashes)} times that appear twice because the clocks went back, "
            f"first {schema.axis.stamp(ticks[clashes[0]])}. Pass tz= (--tz) to keep both."
        )
    return series, ticks, list((low + high) / 2)


def with_future(schema: Schema, panel: Panel, future: pd.DataFrame | None) -> Panel:
    """With the known covariates of each series' horizon, which must all be in `future`."""
    if not schema.known:
        return panel
    panel = replace(panel, values=panel.values.copy())
    if future is not None:
        _copy_future(schema, panel, future)
    return panel


def _copy_future(schema: Schema, panel: Panel, future: pd.DataFrame) -> None:
    where = "the future table"
    keys = schema.keys(future, where)
    channels = [c for each in schema.known for c in each.encode(column(future, each.name, where))]
    position = match_ids(panel.ids, keys.ids)
    following = panel.ticks_of(panel.ends)
    # A local stamp shown once at a clock change serves for both of its hours.
    for ticks in (schema.axis.ticks(keys.times, True), schema.ticks(keys)):
        series = position[keys.series]
        ticks = ticks if schema.time else ticks + following[series]
        steps, rest = np.divmod(ticks - following[series], panel.step)
        used = (series >= 0) & (rest == 0) & (steps >= 0) & (steps < schema.horizon)
        rows = panel.ends[series[used]] + steps[used]
        panel.known[:, rows] = np.array(channels)[:, used]
    if used.any():
        _sorted_rows(schema, panel.ids, series[used], ticks[used], [c[used] for c in channels])
    _require_no_infinity(schema, panel)


def _require_dense(schema: Schema, ids: Array, series: Array, ticks: Array, lengths: Array) -> None:
    gaps = np.where(np.diff(series) == 0, np.diff(ticks), 0)
    if (stray := gaps % schema.axis.step != 0).any():
        at = np.argmax(stray) + 1
        time, name = schema.axis.stamp(ticks[at]), schema.in_series(ids[series[at]])
        raise ValueError(off_grid(time, schema.axis, name))
    if lengths.sum() > 50 * len(ticks) + 10**6:
        at = np.argmax(gaps)
        raise ValueError(
            f"Nearly all rows are missing: the times{schema.in_series(ids[series[at]])} jump "
            f"from {schema.axis.stamp(ticks[at])} to {schema.axis.stamp(ticks[at + 1])} in steps "
            f"of {schema.axis}. Correct or remove the stray time."
        )


def _require_no_infinity(schema: Schema, panel: Panel) -> None:
    if (infinite := np.isinf(panel.values)).any():
        place = schema.place(panel, *np.argwhere(infinite)[0])
        raise ValueError(f"There is an infinite value in {place}. Correct it or leave it empty.")
