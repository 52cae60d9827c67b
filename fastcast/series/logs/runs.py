"""Cutting a log into runs with a row for each step, as `identify` takes them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.cleaning.faults import find_codes, looks_like_code
from fastcast.series.cleaning.rules import Rules
from fastcast.series.frames import Table, open_table
from fastcast.series.ids import Grouping
from fastcast.series.keys import read_ids
from fastcast.series.logs.sampling import LONGEST_GAP, count_steps
from fastcast.series.logs.times import MOST, LogTimes, find_log_time, read_log_times
from fastcast.support.checks import Array
from fastcast.support.notices import held_notes, note
from fastcast.tables.options import ReadOptions
from fastcast.tables.reading import read_file

# A shorter piece of a log could hardly start a free run.
_SHORTEST_RUN = 12
# A sensor seldom drops out for a larger share of a log that is still worth fitting.
_MOST_CODES = 0.1


class Runs(NamedTuple):
    """
    Attributes:
        y, u: A table for each run, with NaN for what is missing.
        time: The columns that gave the order of the rows.
        step: From one row to the next, in words.
    """

    y: list[pd.DataFrame]
    u: list[pd.DataFrame]
    time: list[Hashable]
    step: str


def read_runs(
    path: Path,
    reading: ReadOptions,
    outputs: Sequence[Hashable],
    inputs: Sequence[Hashable],
    id: str | None = None,
    time: Sequence[Any] | None = None,
    tz: str | None = None,
) -> Runs:
    """`time` is None to find it, or empty for the order of the rows."""
    if reading.wide:
        raise ValueError("A log has a row for each time. Leave out --wide.")
    reading = replace(reading, id=id, time=tuple(time or ()))
    table = open_table(read_file(path, reading), str(path))
    names = [table.label(name) for name in (*outputs, *inputs)]
    keys = [table.label(name) for name in (*(time or ()), id) if name is not None]
    taken = pd.Index(names + keys)
    if taken.has_duplicates:
        raise ValueError(
            f"Column {taken[taken.duplicated()][0]!r} is named twice. Give it one role."
        )
    grouping = read_ids(table, id)[0]
    time = find_log_time(table, list(taken), grouping) if time is None else tuple(time)
    if len(time) > 2 or (tz and not time):
        raise ValueError("--time must be one column, or a date and a clock; --tz needs it.")
    if time:
        times = read_log_times(table, time, id, grouping, tz)
        pieces, step = _placed(table, time, times, grouping, _channels(table, names))
    else:
        # A row of empty cells is then the only trace of a lost sample.
        with held_notes():
            frame = read_file(path, replace(reading, keep_empty=True))
        if id is not None:
            frame[keys[-1]] = frame[keys[-1]].ffill().bfill()
        table = open_table(frame, str(path))
        grouping, values = read_ids(table, id)[0], _channels(table, names)
        order = np.argsort(grouping.series, kind="stable")
        ends = np.cumsum(np.bincount(grouping.series))
        pieces, step = np.split(values[order], ends[:-1]), "1 row"
    tables = [pd.DataFrame(each, columns=names) for each in _usable(pieces, len(outputs))]
    y = [each.iloc[:, : len(outputs)] for each in tables]
    u = [each.iloc[:, len(outputs) :] for each in tables]
    if holes := sum(int(each.isna().to_numpy().sum()) for each in y):
        note(f"The outputs lack {holes:,} values, in empty cells or dropped rows. None is made up.")
    for name, share in pd.concat(u).isna().mean().items():
        if share > 0.5:
            note(
                f"The input {name!r} is empty in {share:.0%} of the rows, which are interpolated. "
                "If it is logged only when it changes, fill each value forward first."
            )
    return Runs(y, u, list(time), step)


def _channels(table: Table, names: list[Hashable]) -> Array:
    values = np.column_stack([table.numbers(name) for name in names])
    for name, column in zip(names, values.T, strict=True):
        if np.isnan(column).all():
            raise ValueError(f"Column {name!r} has no values. Leave it out.")
        if (is_endless := np.isinf(column)).any():
            raise ValueError(
                f"Column {name!r} is infinite in row {np.argmax(is_endless) + 1}. Correct it or "
                "leave it empty."
            )
        _blank_codes(name, column)
    return values


def _blank_codes(name: Hashable, column: Array) -> None:
    """A value that is common may be a real level of an input, so only the user can tell."""
    is_code = find_codes(column, Rules(), 1) & looks_like_code(column, Rules())
    if not is_code.any():
        return
    found = f"Column {name!r} has {column[is_code][0]:g} or the like in {is_code.sum():,} row(s)"
    if is_code.mean() > _MOST_CODES:
        note(f"{found}. If that is a code for no value, name it with --missing.")
    else:
        note(f"{found}, which is taken as a code for no value.")
        column[is_code] = np.nan


def _placed(
    table: Table, time: tuple[Hashable, ...], times: LogTimes, grouping: Grouping, values: Array
) -> tuple[list[Array], str]:
    """The rows in order, on an even grid, cut at each pause. And the step."""
    # A row with none of these channels was written for some other one.
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    rows = rows[np.lexsort((times.values[rows], grouping.series[rows]))]
    is_new = (np.diff(times.values[rows]) != 0) | (np.diff(grouping.series[rows]) != 0)
    heads = np.flatnonzero(np.append(True, is_new))
    low, high = (each.reduceat(values[rows], heads) for each in (np.fmin, np.fmax))
    rows = rows[heads]
    if (clashes := (low < high).any(axis=1)).any():
        stamp = " ".join(str(table.column(name).iloc[rows[np.argmax(clashes)]]) for name in time)
        raise ValueError(
            f"Rows with different values share the time {stamp} in {time[0]!r} ({clashes.sum():,} "
            "such times). If they are different runs, name their column with --id. If the clocks "
            "went back, pass --tz. If the stamps are too coarse, and the rows are in order and "
            "evenly spaced, pass --time none."
        )
    series, gaps = grouping.series[rows], np.diff(times.values[rows])
    if not (is_inside := np.diff(series) == 0).any():
        raise ValueError("No run has two different times. Check --id and --time.")
    _require_one_pass(time[0], times.values, grouping.series, rows)
    unit = " s" if times.is_clock else f" in {time[0]!r}"
    if (counted := count_steps(gaps[is_inside], series[1:][is_inside])) is None:
        least, most = np.quantile(gaps[is_inside], [0.02, 0.98])
        raise ValueError(
            f"The rows keep to no one step: most are {least:.4g} to {most:.4g}{unit} apart. "
            "Resample the log to one rate; or, if only its stamps are uneven, pass --time none."
        )
    counts = np.full(len(gaps), LONGEST_GAP + 1)
    step, counts[is_inside] = counted
    is_cut = counts > LONGEST_GAP
    if pauses := np.count_nonzero(is_cut & is_inside):
        note(f"Began a new run after each of {pauses:,} pause(s) of over {LONGEST_GAP} steps.")
    if crowded := np.count_nonzero(counts == 0):
        note(f"Left out {crowded:,} row(s) that the next one follows within half a step.")
    positions = np.append(0, np.cumsum(np.where(is_cut, 1, counts)))
    grid, is_kept = np.full((positions[-1] + 1, low.shape[1]), np.nan), np.append(counts > 0, True)
    grid[positions[is_kept]] = low[is_kept]
    return np.split(grid, positions[1:][is_cut]), f"{step:.4g}{unit}"


def _require_one_pass(name: Hashable, times: Array, series: Array, in_order: Array) -> None:
    """Two runs that restart the clock out of step would sort into one of twice the rate. Their
    stamps run one way in the file, as shuffled ones do not, yet sorting hops to and fro in it."""

    def is_one_way(values: Array, rows: Array) -> bool:
        changes = np.diff(values)[np.diff(series[rows]) == 0]
        return bool(max((changes > 0).sum(), (changes < 0).sum()) > MOST * len(changes))

    in_file = np.sort(in_order)
    if is_one_way(times[in_file], in_file) and not is_one_way(in_order, in_order):
        raise ValueError(
            f"The time in {name!r} starts again within the log. If it holds several runs, name "
            "their column with --id."
        )


def _usable(pieces: list[Array], n_outputs: int) -> list[Array]:
    """Without those that are very short, or in which a channel is empty throughout."""
    kept = [
        each
        for each in pieces
        if len(each) >= _SHORTEST_RUN and not np.isnan(each[:, n_outputs:]).all(axis=0).any()
        if not np.isnan(each[:, :n_outputs]).all()
    ]
    what = f"{_SHORTEST_RUN} rows, with an output and every input"
    if not kept:
        raise ValueError(f"No run has {what}. Check --id and --time, or pass a longer log.")
    if left_out := len(pieces) - len(kept):
        note(f"Left out {left_out:,} run(s) that do not have {what}.")
    return kept
