"""The one word that says how far to trust each forecast."""

from enum import IntEnum

import numpy as np

from fastcast.series.cleaning.findings import Findings
from fastcast.series.cleaning.rules import Kind
from fastcast.series.holes import gaps_before, longest_fill
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.series.strays import StrayTicks
from fastcast.support.checks import Array
from fastcast.support.notices import note

# A repair counts for so many seasons, or rows. After that it hardly moves a forecast.
_RECENT_SEASONS, _RECENT_ROWS = 28, 100
# A meter that has been stuck or dead for so many seasons has as good as ended.
_DEAD_SEASONS = 4
_UNSEEN = (Kind.out_of_range, Kind.unseen_text, Kind.unseen_combination, Kind.unprecedented)


class Status(IntEnum):
    """A forecast has the first that applies."""

    no_data = 0
    stale = 1
    short_history = 2
    out_of_range = 3
    repaired = 4
    ok = 5


_NOTES = {
    Status.no_data: "There is no value in {:,} series, whose forecasts are therefore missing.",
    Status.stale: "The values end early in {:,} series. Each is forecast from its own last row.",
    Status.short_history: (
        "The history is shorter than the model's lookback, or than the horizon, in {:,} series. "
        "Their forecasts come from fewer members, with wider bands."
    ),
}
_TIMED_NOTES = {
    Status.stale: (
        "The values end before those that should have arrived in {:,} series. Each is forecast "
        "across its gap, with wider bands."
    )
}


def recent_findings(
    findings: Findings, schema: Schema, panel: Panel, origins: Array, lookback: int, season: int
) -> Findings:
    """Those that bear on the forecast, for a panel with one origin in each series."""
    reach = np.where(np.isin(findings.kind, _UNSEEN), season, _recent_rows(lookback, season))
    is_gappy = np.array([name in schema.incomplete for name in schema.channel_names])
    is_usual = (findings.kind == Kind.missing) & is_gappy[findings.channel]
    return findings.take(
        (findings.end > origins[panel.series_of(findings.begin)] - reach) & ~is_usual
    )


def statuses(
    raw: Panel, cleaned: Panel, origins: Array, findings: Findings, needed: int, season: int
) -> Array:
    """For a panel with one origin in each series, and its `recent_findings`. A history of fewer
    rows than `needed` is short."""
    status, gaps = np.full(len(origins), Status.ok, np.int8), gaps_before(raw, origins)
    status[raw.series_of(findings.begin)] = Status.repaired
    status[raw.series_of(findings.begin[np.isin(findings.kind, _UNSEEN)])] = Status.out_of_range
    ages = origins - raw.starts
    for series in np.flatnonzero(np.isnan(cleaned.targets[:, raw.starts]).any(axis=0)):
        ages[series] -= (
            np.isnan(cleaned.targets[:, raw.starts[series] : origins[series]]).argmin(axis=1).max()
        )
    status[ages < needed] = Status.short_history
    unusable = gaps_before(cleaned, origins)
    status[gaps.max(axis=0) > longest_fill(season)] = Status.stale
    status[unusable.max(axis=0) > _DEAD_SEASONS * max(season, longest_fill(season))] = Status.stale
    status[raw.series_of(findings.begin[findings.kind == Kind.flat])] = Status.stale
    status[unusable.min(axis=0) < 0] = Status.no_data
    return status


def mark_strays(
    strays: StrayTicks, panel: Panel, origins: Array, status: Array, lookback: int, season: int
) -> None:
    """A row that was left out is a repair for as long as any other is."""
    series = match_ids(panel.ids, strays.ids)
    oldest = panel.ticks_of(origins[series]) - _recent_rows(lookback, season) * panel.step
    series = series[(series >= 0) & (strays.ticks >= oldest)]
    status[series] = np.minimum(status[series], Status.repaired)


def _recent_rows(lookback: int, season: int) -> int:
    return max(lookback, _RECENT_SEASONS * season, _RECENT_ROWS)


def mark_absent_future(
    schema: Schema, panel: Panel, origins: Array, is_present: Array, status: Array
) -> None:
    """An empty cell of a gappy covariate is no finding, but an absent row is still a repair. Any
    other known covariate has a finding that says so. `is_present` is (series, horizon)."""
    only_gappy = schema.known and all(each.name in schema.incomplete for each in schema.known)
    if only_gappy and len(series := np.flatnonzero(~is_present.all(axis=1))):
        status[series] = np.minimum(status[series], Status.repaired)
        row = origins[series[0]] + np.argmin(is_present[series[0]])
        note(
            f"The future table lacks rows for {len(series):,} series, which are taken as empty. "
            f"The first is {schema.place(panel, panel.n_past, row)}."
        )


def note_statuses(
    schema: Schema, panel: Panel, origins: Array, status: Array, is_timed: bool = False
) -> None:
    """One note for each status that no finding speaks for. `is_timed` forecasts are all for the
    same times."""
    for kind, text in (_NOTES | (_TIMED_NOTES if is_timed else {})).items():
        if len(own := origins[status == kind]):
            count = len(np.unique(panel.series_of(own)))
            gap = max(0, gaps_before(panel, own[:1]).max()) * is_timed
            place = schema.place(panel, 0, own[0] - gap - 1, "up to")
            note(f"{text.format(count)} The first is {place}.")
