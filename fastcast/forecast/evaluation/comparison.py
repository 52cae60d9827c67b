"""Scoring several backtests and baselines on the same rows."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from fastcast.forecast.evaluation import references
from fastcast.forecast.evaluation.layout import Layout
from fastcast.forecast.evaluation.metrics import Errors, mase_scales, point_errors
from fastcast.forecast.evaluation.results import Backtest, Score
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.output import Columns, write_frame
from fastcast.series.time.start import start_tick
from fastcast.support.checks import Array
from fastcast.support.notices import note


def require_distinct_models(forecasters: list[str], baselines: list[str]) -> None:
    if (names := pd.Index(forecasters + baselines)).has_duplicates:
        raise ValueError(f"Two models are named {names[names.duplicated()][0]!r}. Rename one.")


def compared(
    runs: dict[str, Backtest],
    table: Table,
    start: Any,
    baselines: dict[str, list[Any]],
    is_named: bool,
) -> Backtest:
    first = next(iter(runs.values()))
    if not is_named:
        runs = {first._scores[0].model: first}
        require_distinct_models(list(runs), list(baselines))
    fitted, shared = first.forecaster.fitted_, _shared_rows(runs)
    layout, targets = first._layout.take(next(iter(shared.values()))), fitted.schema.targets
    panel, ticks = references.read_like_targets(fitted, table, list(targets))
    outside = {
        name: references.values_at(references.read_like_targets(fitted, table, own)[0], layout)
        for name, own in baselines.items()
    }
    naive = {
        name: references.naive_forecasts(panel, layout, fitted.task.calendar, season)
        for name, season in references.naive_seasons(layout.axis, fitted.task.season).items()
        if name not in runs and name not in baselines
    }
    scales = mase_scales(panel, fitted.task.season, start_tick(start, ticks, layout.axis))
    scales = scales[:, match_ids(panel.ids, layout.ids)[layout.series]]
    actuals, scores = references.values_at(panel, layout), []
    added: Columns = []
    for at, target in enumerate(targets):
        errors = {}
        for name, run in runs.items():
            own = next(score.errors for score in run._scores if score.target == target)
            errors[name] = {measure: terms[shared[name]] for measure, terms in own.items()}
            # All share the first forecaster's scale, though each may have found its own season.
            errors[name]["mase"] = errors[name]["mae"] / np.where(
                scales[at] > 0, scales[at], np.nan
            )
        for name, values in (outside | naive).items():
            errors[name] = point_errors(actuals[at], values[at], scales[at])
            added.append((f"{target}_{name}", values[at]))
        _keep_rows_of_all(errors, actuals[at], target)
        scores += [Score(name, target, each) for name, each in errors.items()]
    return Backtest(
        _stacked(runs, shared, added, is_named),
        first.forecaster,
        scores,
        _named={name: run.forecaster for name, run in runs.items()},
        _baselines=tuple(baselines),
    )


def _shared_rows(runs: dict[str, Backtest]) -> dict[str, Array]:
    """For each run, its rows whose series, origin and time are in all runs."""
    layouts = [run._layout for run in runs.values()]
    ids, axis = layouts[0].ids, layouts[0].axis
    if any((each.axis.unit, each.axis.step) != (axis.unit, axis.step) for each in layouts):
        raise ValueError("The forecasters read different times. Give them the same time and freq.")

    def keys(layout: Layout) -> list[Array]:
        return [match_ids(ids, layout.ids)[layout.series], layout.origins, layout.ticks]

    ours = keys(layouts[0])
    found = np.tile(np.arange(len(ours[0])), (len(runs), 1))
    for rows, theirs in zip(found[1:], map(keys, layouts[1:]), strict=True):
        if not all(map(np.array_equal, ours, theirs)):
            known = np.flatnonzero(theirs[0] >= 0)
            index = pd.MultiIndex.from_arrays([each[known] for each in theirs])
            rows[:] = np.append(known, -1)[index.get_indexer(pd.MultiIndex.from_arrays(ours))]
    found = found[:, (found >= 0).all(axis=0)]
    if not found.size:
        raise ValueError("The forecasters have no forecast in common. Give them the same schedule.")
    if left_out := max(len(each.ticks) for each in layouts) - found.shape[1]:
        note(f"Left {left_out:,} rows out of the comparison: not every forecaster has them.")
    return dict(zip(runs, found, strict=True))


def _keep_rows_of_all(errors: dict[str, Errors], actual: Array, target: Hashable) -> None:
    """Blanks every model's errors wherever one model has none."""
    lacks = {name: np.isnan(each["mae"]) & ~np.isnan(actual) for name, each in errors.items()}
    is_out = np.any([np.isnan(actual), *lacks.values()], axis=0)
    counts = ", ".join(
        f"{name!r} lacks {rows.sum():,}" for name, rows in lacks.items() if rows.any()
    )
    if counts and is_out.all():
        raise ValueError(
            f"No value of {target!r} is forecast by every model: {counts}. Leave out the baseline "
            "that is empty there, or use another start."
        )
    if counts:
        left_out = is_out.sum() - np.isnan(actual).sum()
        note(f"Left {left_out:,} values of {target!r} out of every model's metrics. {counts}.")
    for each in errors.values():
        for terms in each.values():
            terms[is_out] = np.nan


def _stacked(
    runs: dict[str, Backtest], shared: dict[str, Array], added: Columns, is_named: bool
) -> Any:
    """Each forecaster's rows in turn, with the `added` columns before the status."""
    frames = []
    for name, run in runs.items():
        table, rows = run._table, shared[name]
        *columns, status = ((label, table.cells(label, rows)) for label in table.names)
        model: Columns = [("model", np.full(len(rows), name, object))] if is_named else []
        frames.append(write_frame(table.library, [*model, *columns, *added, status]))
    stacked = nw.concat(list(map(nw.from_native, frames)), how="diagonal").to_native()
    return stacked.reset_index(drop=True) if isinstance(stacked, pd.DataFrame) else stacked
