"""Everything that cleaning finds in a table, as a table."""

from typing import Any

import numpy as np

from fastcast.series.assembly import build_panel
from fastcast.series.cleaning.cleaner import Cleaner
from fastcast.series.cleaning.findings import Findings
from fastcast.series.cleaning.rules import Kind
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.inference import SchemaOptions, infer_schema
from fastcast.series.output import FrameWriter
from fastcast.series.rows import find_strays, read_rows
from fastcast.series.schema import Schema
from fastcast.series.time.calendar import Calendar, find_season
from fastcast.series.time.holidays import HolidayCalendar
from fastcast.support.checks import one_of

_ACTIONS = dict.fromkeys(Kind, "treated as missing") | {
    Kind.out_of_range: "held near the range of the fit",
    Kind.level_shift: "earlier rows restated at the new level",
    Kind.temporary_shift: "restated at the usual level",
    Kind.flat: "kept",
    Kind.unprecedented: "kept",
    Kind.unseen_text: "taken as none of the known values",
}


def findings_before_fit(table: Table, options: SchemaOptions, holidays: str | None) -> Any:
    schema, _ = infer_schema(table, options.without_published(table))
    return list_findings(
        schema, table, None, one_of(options.clean, "clean", (True, False)), holidays
    )


def list_findings(
    schema: Schema,
    table: Table,
    cleaner: Cleaner | None,
    is_applied: bool,
    holidays: str | None = None,
) -> Any:
    """Without a `cleaner`, as a fit to this table, with these `holidays`, would find them."""
    keys, strays = schema.keys(table), find_strays(schema, table)
    panel = build_panel(schema, read_rows(schema, table, keys))
    calendar = Calendar(schema.axis, find_season(panel, schema.axis), ())
    days = None if holidays is None else HolidayCalendar.of(holidays, schema.axis, panel)
    cleaned = cleaner.clean(panel) if cleaner else Cleaner.learn(panel, calendar, days)[1]
    found, writer = Findings.of(schema, panel, cleaned.kinds), FrameWriter(schema, keys.frame_type)
    is_lacking = np.array([name in schema.lacking(table) for name in schema.channel_names])
    found = found.take(~is_lacking[found.channel])
    actions = (
        _ACTIONS
        if is_applied
        else dict.fromkeys(Kind, "kept") | {Kind.missing: _ACTIONS[Kind.missing]}
    )
    words = [
        (str(schema.channel_names[channel]), Kind(kind).name, actions[kind])
        for channel, kind in zip(found.channel, found.kind, strict=True)
    ] + [(str(schema.time_name), "stray_stamp", "row left out")] * len(strays.rows)
    column, kind, action = np.array(words, object).reshape(-1, 3).T
    series = np.append(panel.series_of(found.begin), match_ids(panel.ids, strays.ids))
    first, last = (
        schema.axis.stamps(panel.ticks_of(rows)) for rows in (found.begin, found.end - 1)
    )
    if len(times := strays.times):
        times = times.tz_convert(first.tz) if getattr(times, "tz", None) and first.tz else times
        first, last = first.append(times), last.append(times)
    ids = writer.ids(panel.ids, series, 1)
    return writer.write(
        [
            ("series", ids),
            ("column", column),
            ("first", first),
            ("last", last),
            ("kind", kind),
            ("action", action),
        ]
    )
