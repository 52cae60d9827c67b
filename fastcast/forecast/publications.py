"""A history's covariates as its forecasts would have had them, had they been made at the time."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastcast.forecast.schedule import Schedule
from fastcast.forecast.task import Task
from fastcast.series.assembly import build_panel
from fastcast.series.cleaning.cleaner import Cleaner
from fastcast.series.covariate_reading import learn_covariates
from fastcast.series.covariate_table import CovariateTable
from fastcast.series.covariates import GAPPY_SHARE
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.joining import Timelines, write_over
from fastcast.series.keys import Keys
from fastcast.series.ordering import Rows
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows, read_ticks
from fastcast.series.schema import Schema
from fastcast.series.vintages import Vintages
from fastcast.series.wall_clock import on_wall_clock
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most
from fastcast.support.memory import require_memory
from fastcast.support.notices import note

# Each layer costs a pass of the ridge's response. Beyond so many, neighbouring leads share the
# oldest of their values.
MOST_LAYERS = 12
# A note says when over this share of the values came too late for the first lead, judging by so
# many rows. A run that ends within tomorrow leaves less than that.
_LATE_SHARE, _JUDGED_ROWS = 0.5, 2000


class Archive(NamedTuple):
    """A table of covariates on the rows of a panel. It serves any part of that panel too.

    Attributes:
        ids, lines: The panel's series, and their timelines.
        values: (the table's channels, rows of the timelines): as the first forecast that saw each
            row's target had them.
    """

    table: CovariateTable
    ids: Array
    lines: Timelines
    values: Array

    @classmethod
    def of(
        cls, schema: Schema, schedule: Schedule, panel: Panel, table: CovariateTable
    ) -> "Archive":
        lines = Timelines.of(schema, panel, table)
        groups, ticks = lines.rows(panel.step)
        moments = schedule.moments_after(schema, ticks) if table.has_publications else None
        return cls(table, panel.ids, lines, table.at(schema.axis, groups, ticks, moments))

    def joined(self, panel: Panel) -> Panel:
        """A copy, with the table's values wherever it has one."""
        panel = replace(panel, values=panel.values.copy())
        lines = self.lines._replace(of_series=self.lines.of_series[match_ids(self.ids, panel.ids)])
        write_over(panel, self.table.channels, self.values.take(lines.rows_of(panel), axis=1))
        return panel

    def note_late(self, schema: Schema, schedule: Schedule, task: Task) -> None:
        """A table of only the last run for each time teaches nothing about the forecast's leads."""
        table, (groups, ticks) = self.table, self.lines.rows(schema.axis.step)
        if not table.has_publications:
            return
        some = at_most(np.arange(len(ticks)), _JUDGED_ROWS)
        lead = task.skip // schedule.rows_apart(schema.axis)
        moments = schedule.moments_after(schema, ticks[some], earlier=lead + 1)
        early = table.at(schema.axis, groups[some], ticks[some], moments)
        shares = (np.isnan(early) & ~np.isnan(self.values[:, some])).mean(axis=1)
        shares[np.array(table.channels) < len(schema.channel_names) - schema.n_known] = 0
        if shares.max() > _LATE_SHARE:
            name = schema.channel_names[table.channels[shares.argmax()]]
            note(
                f"For {shares.max():.0%} of the history, {name!r} was published only after the "
                "forecast that needed it, so the model learns to trust it little. Give every run "
                "in covariates= (--covariates), and not only the last for each time."
            )

    def vintages(self, schema: Schema, schedule: Schedule, task: Task) -> Vintages | None:
        """On the axis of the task's models. None if no known covariate is ever revised."""
        table, lines, step = self.table, self.lines, schema.axis.step
        n_past = len(schema.channel_names) - schema.n_known
        revised = np.flatnonzero(np.array(table.channels) >= n_past)
        if not (table.has_publications and len(revised)):
            return None
        apart, last_step = schedule.rows_apart(schema.axis), task.horizon - task.spare - 1
        leads = np.minimum(np.arange(task.horizon), last_step) // apart
        layer_of_step = leads * min(MOST_LAYERS, leads[-1] + 1) // (leads[-1] + 1)
        leads = leads[np.diff(layer_of_step, append=-1) != 0]
        groups, ticks = lines.rows(step)
        fix = "Fit to fewer series or rows, or let series share their covariates."
        require_memory(16 * len(leads) * len(revised) * len(ticks), "The past publications", fix)
        layers, ages = [], (ticks - lines.first.repeat(lines.lengths)) // step
        final = self.values[revised]
        for lead in leads.tolist():
            moments = schedule.moments_after(schema, ticks, earlier=lead + 1)
            layer = table.at(schema.axis, groups, ticks, moments)[revised]
            # Where nothing was published so early, a forecast repeats the last season.
            back = -(-(lead + 1) * apart // task.season) * task.season
            earlier = np.where(ages >= back, np.roll(final, back, axis=1), np.nan)
            layers.append(np.where(np.isnan(layer) & ~np.isnan(final), earlier, layer))
        timeline = Panel(lines.groups, lines.first, lines.lengths, np.vstack(layers), 0, 0, step)
        if schema.axis.unit != task.calendar.axis.unit:
            timeline = on_wall_clock(timeline, schema.axis)[0]
        return Vintages(
            tuple(table.channels[at] - n_past for at in revised),
            layer_of_step,
            last_step,
            self.ids,
            (timeline.starts - timeline.first // step)[lines.of_series],
            timeline.values.reshape(len(leads), len(revised), -1),
            np.zeros(len(self.ids), np.int64),
        )


def read_history_to_fit(
    schema: Schema, schedule: Schedule, table: Table, keys: Keys, covariates: Table | None
) -> tuple[Schema, Rows, Panel, Archive | None]:
    """The schema, with what the table of covariates says of them; the history; and that table."""
    if covariates is None:
        if schema.available_at is not None:
            _note_unpublished(schema, dict.fromkeys(schema.covariate_names, 1.0))
        rows = read_rows(schema, table, keys)
        return schema, rows, build_panel(schema, rows), None
    now = schedule.now(schema, read_ticks(schema, keys).max())
    schema, learned = learn_covariates(schema, covariates, now)
    panel = build_panel(schema, rows := read_rows(schema, table, keys))
    archive = Archive.of(schema, schedule, panel, learned)
    shares = dict(
        zip(schema.channel_names, np.isnan(archive.joined(panel).values).mean(axis=1), strict=True)
    )
    if empty := [name for name in schema.apart if shares[name] == 1]:
        late = learned.has_publications * (
            " A value must be published by the first forecast that sees the target of its row, so "
            "a late one needs a longer delay."
        )
        raise ValueError(
            f"Column {empty[0]!r} of {covariates.where} has no value for any row of the "
            f"history. Check that the two tables have the same ids and overlap in time.{late}"
        )
    if learned.has_publications:
        names = (schema.channel_names[channel] for channel in learned.channels)
        _note_unpublished(schema, dict(zip(names, np.isnan(archive.values).mean(1), strict=True)))
    gappy = (name for name in schema.apart if shares[name] > GAPPY_SHARE)
    return replace(schema, incomplete=(*schema.incomplete, *gappy)), rows, panel, archive


def _note_unpublished(schema: Schema, shares: dict[Any, float]) -> None:
    """For each covariate, the share of the history for which nothing was published."""
    if names := [each.name for each in schema.known if shares.get(each.name, 0) > GAPPY_SHARE]:
        note(
            f"No value of {names[0]!r} was published in time for {shares[names[0]]:.0%} of the "
            "history. There the model learns from the history's own values, if it has any, and may "
            "trust them too much. Add past forecasts to covariates= (--covariates)."
        )


def with_vintages(panel: Panel, vintages: Vintages | None, cleaner: Cleaner | None) -> Panel:
    """For a panel on the models' axis. The older values are held in range, as a forecast's are."""
    if vintages is None:
        return panel
    ends, values = vintages.ends.copy(), vintages.values
    ends[match_ids(vintages.ids, panel.ids)] = panel.first + panel.lengths * panel.step
    if cleaner:
        low, high = cleaner.bounds()[:, panel.n_observed + np.array(vintages.known), None]
        values = np.where(values < low, low, np.where(values > high, high, values))
    return replace(panel, vintages=replace(vintages, ends=ends, values=values))
