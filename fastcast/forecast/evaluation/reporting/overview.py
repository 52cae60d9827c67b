"""A backtest as a whole page, and as a summary for notebooks."""

from collections.abc import Hashable
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fastcast.forecast.evaluation.layout import Layout, clock
from fastcast.forecast.evaluation.reporting import breakdowns
from fastcast.forecast.evaluation.reporting.standing import Standing
from fastcast.forecast.evaluation.reporting.timelines import timelines
from fastcast.report.content import Cell, Listing, Page, Section
from fastcast.series.frames import open_table
from fastcast.support.notices import held_notes
from fastcast.tables.names import find_column

if TYPE_CHECKING:
    from fastcast.forecast.evaluation.results import Backtest

# More would leave each target's charts too little of the file's size.
_MOST_TARGETS = 8
# Of the notes, and of the rows of each table of findings.
_MOST_LISTED = 20


def describe(backtest: "Backtest", title: str | None, metric: str, target: Hashable | None) -> Page:
    schema, layout = backtest.forecaster.fitted_.schema, backtest._layout
    targets, notes = list(schema.targets), list(backtest.notes[:_MOST_LISTED])
    if target is not None:
        targets = [find_column(targets, target, "the backtest's targets")]
    if len(backtest.notes) > _MOST_LISTED:
        notes.append(f"The backtest's notes hold {len(backtest.notes) - _MOST_LISTED:,} more.")
    facts = _facts(backtest)
    if len(targets) > _MOST_TARGETS:
        facts.append(f"the first {_MOST_TARGETS} of {len(targets):,} targets")
    standings = [Standing(backtest, each, metric) for each in targets[:_MOST_TARGETS]]
    if any(np.isnan(each.estimates.values).all() for each in standings) and metric != "mae":
        raise ValueError(
            f"The {metric} is undefined in this backtest, so it cannot rank. Use metric='mae'."
        )
    subject = targets[0] if len(targets) == 1 else f"{len(targets):,} targets"
    return Page(
        f"Backtest of {subject}" if title is None else str(title),
        facts,
        backtest._caveat,
        list(zip(standings[0].names, standings[0].kinds, strict=True)),
        [_section(each, layout, schema.id) for each in standings],
        notes,
        _findings(backtest),
    )


def notebook_summary(backtest: "Backtest", metrics: str) -> str:
    """`metrics` is their table in HTML."""
    targets = backtest.forecaster.fitted_.schema.targets
    lines = ["; ".join(_facts(backtest)) + "."]
    if len(targets) == 1:
        lines.append(Standing(backtest, targets[0], "mae").verdict())
    before, after = (
        "".join(f"<p>{escape(line)}</p>" for line in each)
        for each in (lines, backtest.notes[:_MOST_LISTED])
    )
    # MathJax would typeset what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{before}{metrics}{after}</div>'


def _facts(backtest: "Backtest") -> list[str]:
    layout = backtest._layout
    axis, (heads, lengths) = layout.axis, layout.forecasts()
    begin, end = map(
        _time, pd.Index(clock(axis, np.array([layout.ticks.min(), layout.ticks.max()])))
    )
    steps = " to ".join(f"{each:,}" for each in dict.fromkeys([lengths.min(), lengths.max()]))
    facts = [f"{begin} to {end}" + (f", {axis.zone}" if axis.zone else "")]
    facts.append(
        f"{len(heads):,} forecast{'s' * (len(heads) > 1)} of {steps} step{'s' * (steps != '1')}"
    )
    if axis.is_dated:
        facts[-1] += f" of {axis}"
    first, *others = (each.fitted_.timing.describe() for each in backtest.forecasters.values())
    for key, words in (("issue_time", "made daily at {}"), ("delay", "data delayed by {}")):
        if (value := first.get(key)) and all(each.get(key) == value for each in others):
            facts.append(words.format(value) + " rows" * isinstance(value, int))
    return facts + [f"{len(layout.ids):,} series"] * (len(layout.ids) > 1)


def _time(stamp: object) -> str:
    if not isinstance(stamp, pd.Timestamp):
        return str(stamp)
    return f"{stamp:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")


def _section(standing: Standing, layout: Layout, id: Hashable) -> Section:
    views, listings = timelines(standing, layout, id)
    return Section(
        str(standing.target),
        standing.verdict(),
        standing.tiles() + breakdowns.coverage_tiles(standing),
        standing.ranking(),
        [each for each in (standing.lead, standing.rival) if each is not None],
        views,
        [*breakdowns.error_plots(standing, layout), breakdowns.calibration_plot(standing)],
        listings,
    )


def _findings(backtest: "Backtest") -> list[Listing]:
    """What the first forecaster's `check` finds in the whole table."""
    if backtest._data is None:
        return []
    with held_notes():  # The backtest gave them already.
        table = open_table(backtest.forecaster.check(backtest._data))
    if not len(table):
        return [Listing("Data findings", "Cleaning found no missing or faulty values.", [], [])]
    found = pd.DataFrame({name: table.column(name) for name in table.names})
    found["kind"] = found["kind"].str.replace("_", " ")
    kinds = found.groupby(["column", "kind", "action"])["series"].agg(["size", "nunique"])
    counted = [
        [*map(Cell, names), Cell(f"{size:,}"), Cell(f"{series:,}")]
        for names, size, series in kinds.nlargest(_MOST_LISTED, "size").itertuples()
    ]
    has_id = backtest.forecaster.fitted_.schema.id is not None
    names = ["series"] * has_id + ["column", "kind", "first", "last"]
    newest = found.sort_values("last", ascending=False, kind="stable")[:_MOST_LISTED]
    listed = [[Cell(_time(each)) for each in row] for row in newest[names].itertuples(index=False)]
    return [
        Listing(
            "Data findings",
            "Stretches of missing or faulty values in the whole table, the commonest kinds first.",
            ["Column", "Kind", "What is done", "Stretches", "Series"],
            counted,
            3,
        ),
        Listing(
            "Newest findings",
            f"{len(listed)} of {len(found):,}. The forecaster's check lists them all.",
            [each.capitalize() for each in names],
            listed,
            len(names),
        ),
    ]
