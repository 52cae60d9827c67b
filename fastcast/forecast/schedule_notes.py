"""Notes on a daily schedule that may not cover, or see, the rows that the user means."""

import numpy as np

from fastcast.forecast.schedule import Schedule, midnights, spelled_moment
from fastcast.series.schema import Schema
from fastcast.series.time.axis import DAY
from fastcast.series.time.moments import moments_of_ticks
from fastcast.support.checks import Array
from fastcast.support.notices import note


def note_misfits(schema: Schema, schedule: Schedule, ticks: Array) -> None:
    """For the ticks of a whole table."""
    if not schedule.is_daily:
        return
    axis, ends = schema.axis, np.array([ticks.min(), ticks.max()])
    if schema.is_zone_inferred and axis.zone == "UTC":
        note(
            "The times are in UTC, so the issue time and the day that it covers are in UTC too. "
            "Give the local zone with tz= (--tz)."
        )
    step = axis.row_span
    if step == DAY:
        issue = schedule.issues(schema, schedule.moments_after(schema, ends[1:]), ends[1])
        if moments_of_ticks(axis, issue.unseen - axis.step) == midnights(axis, issue.moments, 0):
            note(
                "Each forecast sees the row of the day on which it is made, since that row is "
                "stamped at midnight. If it is complete only when the day is over, set "
                "delay='1D' (--delay 1D), or a backtest will look better than it should."
            )
    elif axis.label_shift or (axis.local(ends) % DAY).tolist() == [step, 0]:
        note(
            "The stamps seem to mark the ends of their rows, but a schedule takes them for the "
            "starts. A forecast's day then begins with 24:00 of the day before. Move the stamps "
            f"back by {axis}."
        )


def note_skipped_day(schema: Schema, schedule: Schedule, last: int, now: int) -> None:
    """For the forecast at `now` that follows the tick `last`. A few rows that come early move it by
    a whole day."""
    moments = np.append(schedule.moments_after(schema, np.array([last]), 1), now)
    before, own = schedule.issues(schema, moments, last).unseen
    if 2 * (last + schema.axis.step - before) <= own - before:
        earlier, later = (spelled_moment(schema.axis, each) for each in moments)
        note(
            f"This is the forecast of {later}, because the one of {earlier} cannot see the "
            f"history's last row, {schema.axis.stamp(last)}. For that one, pass at='{earlier}' "
            "(--at)."
        )
