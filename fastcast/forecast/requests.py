"""From the tables of a call to the rows that each forecast may see."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcast.forecast.limits import require_near
from fastcast.forecast.schedule import Issues, Steps, spelled_moment
from fastcast.forecast.schedule_notes import note_skipped_day
from fastcast.series.assembly import build_panel, extended, retimed
from fastcast.series.covariate_reading import read_covariates, rhythm_of
from fastcast.series.covariate_table import CovariateTable
from fastcast.series.frames import Table, open_covariates, open_table
from fastcast.series.future import write_future
from fastcast.series.holes import window_starts
from fastcast.series.joining import published_values, write_over
from fastcast.series.keys import Keys
from fastcast.series.ordering import Rows
from fastcast.series.output import FrameWriter
from fastcast.series.panel import Panel
from fastcast.series.rows import find_strays, read_rows
from fastcast.series.schema import Schema
from fastcast.series.strays import StrayTicks
from fastcast.series.time.moments import moment_of, moments_of_times
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.missing import first_present
from fastcast.support.notices import held_notes, note
from fastcast.tables.names import find_column

if TYPE_CHECKING:
    from fastcast.forecast.fitted import FittedForecaster

# Rows that are so many steps apart are coarser than the model's, whatever the month.
_COARSER = 1.5


class History(NamedTuple):
    """The rows that were given, what writes the result, and the rows that were left out."""

    panel: Panel
    writer: FrameWriter
    strays: StrayTicks | None


class Request(NamedTuple):
    """One forecast of each series, before cleaning.

    Attributes:
        panel: Each series ends in a horizon of only the known covariates.
        is_present: (series, horizon): which of those rows a table has, or no forecast needs.
        is_stale: Whether each series ends before it should.
        is_timed: Whether all series are forecast for the same times.
        future: The table of future covariates, if one was given.
    """

    panel: Panel
    steps: Steps
    writer: FrameWriter
    strays: StrayTicks | None
    is_present: Array
    is_stale: Array
    is_timed: bool
    future: Table | None


def read_history(
    model: "FittedForecaster",
    history: Any,
    last: int | None,
    ahead: int = 0,
    covariates: Table | None = None,
    newest: int | None = None,
) -> History:
    """The `last` rows of each series, followed by `ahead` empty rows."""
    schema = model.schema
    if history is None:
        panel = extended(model.history, last, ahead)
        return History(panel, FrameWriter.as_fitted(schema), model.strays)
    table = open_table(history, "the history")
    _require_history(schema, table)
    schema, keys = schema.sharing(table, covariates), schema.keys(table)._replace(newest=newest)
    schema = schema.with_static_of(table, keys)
    panel = build_panel(schema, rows := read_rows(schema, table, keys), last, ahead)
    strays = stray_ticks(schema, table, rows, panel, ahead, newest=newest)
    return History(panel, FrameWriter(schema, keys.frame_type), strays)


def read_request(
    model: "FittedForecaster",
    history: Any,
    future: Any,
    covariates: Any,
    at: Any,
    span: int,
    newest: int | None = None,
) -> Request:
    """With `span` rows of history. `newest` is the last tick of the whole input, where the history
    is only a part of it."""
    schema, schedule, horizon = model.schema, model.timing, model.task.horizon
    is_timed = at is not None or schedule.is_daily
    given = open_covariates(covariates)
    if is_timed:
        whole, writer, strays = read_history(model, history, None, 1, given, newest)
        issues = _issues(model, whole, at, newest)
        last = whole.ticks_of(whole.ends - 2)
        require_near(schema, last.max() if newest is None else newest, issues.unseen.max())
        panel = windows_of(whole, np.arange(len(last)), issues, span, horizon)
        is_stale = last + panel.step < schedule.due(schema, issues)
    else:
        panel, writer, strays = read_history(model, history, span, horizon, given, newest)
        last = panel.first + (panel.lengths - horizon - 1) * panel.step
        is_stale = (last < (last.max() if newest is None else newest)) & bool(schema.time)
        issues = None
        if not schedule.is_plain or schema.available_at is not None:
            issues = schedule.issues(schema, schedule.moments_after(schema, last), last)
            issues = issues._replace(unseen=last + panel.step)
            issues = issues._replace(end=np.minimum(issues.end, last + (horizon + 1) * panel.step))
    schema = replace(schema, static=writer.schema.static)
    steps = issues.steps(horizon, panel.step) if issues else Steps.whole(len(last), horizon)
    moments = issues.moments if issues else None
    tables = covariate_tables(model, given, None if moments is None else moments.min())
    write_tables(schema, panel, tables, issues, horizon)
    is_present, keys = np.zeros((len(last), horizon), bool), None
    if schema.known and (tables or is_timed):
        rows = panel.ends[:, None] + np.arange(-horizon, 0)
        is_present |= ~np.isnan(panel.known[:, rows]).all(axis=0)
    ahead = None if future is None else open_table(future, "the future table")
    if ahead is not None and schema.known:
        keys = _write_future(schema, panel, ahead, moments, is_present)
    if history is None and (table := given if ahead is None else ahead) is not None:
        writer = FrameWriter.as_future(schema, panel.ids, table, keys)
    if issues and schema.known:
        fill_spare_rows(panel, issues)
        is_present |= np.arange(horizon) >= (steps.skip + steps.count)[:, None]
    return Request(panel, steps, writer, strays, is_present, is_stale, is_timed, ahead)


def covariate_tables(
    model: "FittedForecaster", given: Table | None, now: int | None
) -> list[CovariateTable]:
    """The given rows and the stored ones, in the order in which they are written."""
    stored = model.covariates
    if given is None:
        return [stored] if stored else []
    table = read_covariates(model.schema, given, model.schema.covariate_names, now)
    if stored is None:
        return [table]
    return [stored.with_rows_of(table)] if stored.is_like(table) else [stored, table]


def windows_of(panel: Panel, series: Array, issues: Issues, span: int, horizon: int) -> Panel:
    """For each issue, a series of its own: the rows that it sees, and then only the known
    covariates up to the end of the horizon. Each series of the panel ends in an empty row."""
    step, starts = panel.step, panel.starts[series]
    unseen = np.clip((issues.unseen - panel.first[series]) // step, 0, panel.lengths[series] - 1)
    first = panel.first[series] + (window_starts(panel, starts + unseen, span) - starts) * step
    first, end = np.minimum(first, issues.unseen - step), issues.origins(horizon, step)
    windows = retimed(panel, series, first, (end - first) // step + horizon)
    windows.values[: panel.n_past, _rows_from(windows, issues.unseen)] = np.nan
    return windows


def write_tables(
    schema: Schema,
    windows: Panel,
    tables: list[CovariateTable],
    issues: Issues | None,
    horizon: int,
) -> None:
    """Writes into the windows the covariates that each forecast may see."""
    if not tables:
        return
    unseen = _rows_from(
        windows, issues.unseen if issues else windows.ticks_of(windows.ends - horizon)
    )
    # A history's own values of a published covariate are measurements, and not known ahead.
    for table in (each for each in tables if each.has_publications):
        windows.values[np.ix_(np.array(table.channels), unseen)] = np.nan
    for table in tables:
        values = published_values(schema, windows, table, issues.moments if issues else None)
        write_over(windows, table.channels, values)
    windows.values[: windows.n_past, unseen] = np.nan


def fill_spare_rows(windows: Panel, issues: Issues) -> None:
    """The models' horizon fits the longest day. Nobody is asked for rows beyond this one."""
    spare = _rows_from(windows, issues.end)
    last = windows.starts + (issues.end - windows.first) // windows.step - 1
    windows.known[:, spare] = windows.known[:, last[windows.series_of(spare)]]


def newest_value(panel: Panel) -> int:
    """The tick of the newest row that has a target, or else of the first row."""
    rows = np.where(np.isnan(panel.targets).all(axis=0), -1, np.arange(panel.n_rows))
    rows = np.maximum.reduceat(rows, panel.starts)
    return int(panel.ticks_of(rows[rows >= 0]).max(initial=panel.first.min()))


def stray_ticks(
    schema: Schema,
    table: Table,
    rows: Rows,
    kept: Panel,
    ahead: int = 0,
    after: Panel | None = None,
    earlier: StrayTicks | None = None,
    newest: int | None = None,
) -> StrayTicks | None:
    if len(rows.ticks) == len(table):
        return None
    with held_notes():  # The table has been read once, with its notes.
        strays = find_strays(schema, table, after, earlier.ahead if earlier else None, newest)
    last, since = kept.ticks_of(kept.ends - ahead - 1), rows.ticks.min(initial=kept.first.min())
    return StrayTicks.of(strays, schema.axis, kept.ids, last, since)


def _require_history(schema: Schema, table: Table) -> None:
    """A table with known covariates and no target was most likely meant as the future."""
    if any(map(table.has, schema.targets)) or not any(table.has(x.name) for x in schema.known):
        return
    advice = (
        "The first argument of predict (DATA in the command) is a history, with past values of "
        "the target. Pass future covariates as future= (--future)."
    )
    find_column(table.names, schema.targets[0], table.where, advice)


def _issues(model: "FittedForecaster", panel: Panel, at: Any, newest: int | None) -> Issues:
    schema, schedule, last = model.schema, model.timing, None
    if at is None:
        last = newest_value(panel) if newest is None else newest
        note_skipped_day(schema, schedule, last, moment := schedule.now(schema, last))
    else:
        moment = moment_of(schema.axis, at, "at")
    issues = schedule.issues(schema, np.full(len(panel.ids), moment), panel.first)
    if last is None or last < newest_value(model.history):
        _note_hindsight(model, issues)
    return issues


def _note_hindsight(model: "FittedForecaster", issues: Issues) -> None:
    if (newest := newest_value(model.history)) >= issues.unseen.max():
        axis = model.schema.axis
        note(
            "The model has learned from rows that this forecast cannot see. It is made at "
            f"{spelled_moment(axis, issues.moments[0])}, and the model has learned up to "
            f"{axis.stamp(newest)}. To judge forecasts of the past, use backtest."
        )


def _rows_from(panel: Panel, ticks: Array) -> Array:
    """The rows of each series from its tick on."""
    begin = panel.starts + (ticks - panel.first) // panel.step
    return concatenated_ranges(begin, panel.ends - begin)


def _write_future(
    schema: Schema, panel: Panel, table: Table, moments: Array | None, is_present: Array
) -> Keys | None:
    """Marks in `is_present` the rows that the table has, and gives its keys if it is laid out as a
    history is. Any other layout is read as a table of covariates: one that series share, one with
    publications, or one with coarser rows."""
    horizon, keys, is_whole = is_present.shape[1], None, False
    rows = (panel.ends[:, None] + np.arange(-horizon, 0)).ravel()
    # A covariate that has its values from elsewhere need not be repeated here.
    earlier = panel.known[:, rows] if is_present.any() else None
    is_partial = earlier is not None and not all(table.has(each.name) for each in schema.known)
    is_published = schema.available_at is not None and table.has(schema.available_at)
    is_shared = schema.id is not None and not table.has(schema.id)
    if not (schema.time and (is_published or is_shared or is_partial)):
        keys = schema.keys(table)
        is_present |= (written := write_future(schema, panel, horizon, table, keys))
        is_whole = bool(written.all()) or not _is_coarser(schema, keys)
        if earlier is not None:
            panel.known[:, rows] = first_present(panel.known[:, rows], earlier)
    if not is_whole:
        names = tuple(each.name for each in schema.known)
        own = read_covariates(schema, table, names, None if moments is None else moments.min())
        values = published_values(schema, panel.select(last=horizon), own, moments)
        cells = np.ix_(np.array(own.channels), rows)
        panel.values[cells] = first_present(values, panel.values[cells])
        is_present |= ~np.isnan(values).all(axis=0).reshape(is_present.shape)
    return keys


def _is_coarser(schema: Schema, keys: Keys) -> bool:
    axis = schema.axis
    if not schema.time:
        return False
    rhythm = rhythm_of(axis, keys.grouping.series, moments_of_times(axis, keys.times))
    step = axis.row_span if axis.is_dated else axis.step
    is_single = len(keys.times) == len(keys.grouping.ids)
    return rhythm.is_even and not is_single and rhythm.spacing > _COARSER * step
