"""Finding and filling the missing values of a panel."""

from dataclasses import replace

import numpy as np

from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import run_edges

# A flag's usual state is the one that it had in most of so many seasons.
_FLAG_SEASONS = 14


def count_in_spans(is_set: Array, begin: Array, end: Array) -> Array:
    """How many rows of each span are set. It goes by runs, since holes come in few long ones."""
    if not is_set.any():
        return np.zeros(len(end))
    edges = run_edges(is_set)
    before = np.concatenate([[0], ((edges[1:] - edges[:-1]) * is_set[edges[:-1]]).cumsum()])
    return np.interp(end, edges, before) - np.interp(begin, edges, before)


def filled(panel: Panel, season: int, limit: int) -> Panel:
    """With the first `limit` rows of each hole filled in, from earlier rows alone: the last value,
    moved as the series moved one season before."""
    values = panel.values.copy()
    for channel in values:
        holes = np.flatnonzero(np.isnan(channel))
        start = panel.starts[panel.series_of(holes)]
        opens = (np.diff(holes, prepend=-2) > 1) | (holes == start)
        last = np.maximum.accumulate(np.where(opens, holes, 0)) - 1
        near = (holes - last <= limit) & (last >= start)
        holes, last, start = holes[near], last[near], start[near]
        then, before, latest = channel[np.maximum([holes - season, last - season, last], 0)]
        moved = np.clip(latest + then - before, np.minimum(latest, then), np.maximum(latest, then))
        channel[holes] = np.where((last - season >= start) & np.isfinite(moved), moved, latest)
    return replace(panel, values=values)


def fill_by_season(windows: Array, season: int) -> None:
    """Fills each window's holes, in place, with the mean of its values at that point of the
    season, or else of all its values. A window with no value becomes zeros."""
    holed = np.flatnonzero(np.isnan(windows.sum(axis=1)))
    if not len(holed):
        return
    rows, length = windows[holed], windows.shape[1]
    for period in (min(season, length), 1):
        padded = np.pad(rows, [(0, 0), (0, -length % period)], constant_values=np.nan)
        seasons = padded.reshape(len(rows), -1, period)
        with np.errstate(invalid="ignore"):
            means = np.nansum(seasons, axis=1) / (seasons == seasons).sum(axis=1)
        rows = np.where(np.isnan(rows), np.tile(means, seasons.shape[1])[:, :length], rows)
    windows[holed] = np.nan_to_num(rows)


def has_holes_before(panel: Panel, origins: Array, rows: int) -> bool:
    """Whether a known covariate has any hole, or another channel has one in these windows."""
    begin = np.maximum(origins - rows, panel.starts[panel.series_of(origins)])
    holes = np.isnan(panel.values[: panel.n_past])
    in_windows = any(count_in_spans(each, begin, origins).any() for each in holes)
    return in_windows or bool(np.isnan(panel.known).any())


def gaps_before(panel: Panel, origins: Array) -> Array:
    """(targets, origins): the missing rows just before each origin; or -1 if all rows are."""
    starts, gaps = (
        panel.starts[panel.series_of(origins)],
        np.zeros((panel.n_targets, len(origins)), np.int64),
    )
    for values, own in zip(panel.targets, gaps, strict=True):
        if len(open_ := np.flatnonzero(np.isnan(values[origins - 1]) | (origins == starts))):
            present = np.append(-1, np.flatnonzero(~np.isnan(values)))
            last = present[np.searchsorted(present, origins[open_]) - 1]
            own[open_] = np.where(last >= starts[open_], origins[open_] - 1 - last, -1)
    return gaps


def window_starts(panel: Panel, origins: Array, span: int) -> Array:
    """The first of the `span` rows that end with the last value before each origin."""
    gaps = gaps_before(panel, origins).max(axis=0, initial=0)
    return np.maximum(origins - gaps - span, panel.starts[panel.series_of(origins)])


def cut_windows(panel: Panel, origins: Array, span: int, horizon: int) -> Panel:
    """Each origin as a series of its own, which ends in a horizon of only the known covariates."""
    series = panel.series_of(origins)
    starts = panel.starts[series]
    windows = panel.cut(
        series, window_starts(panel, origins, span) - starts, origins + horizon - starts
    )
    ahead = (windows.ends[:, None] + np.arange(-horizon, 0)).ravel()
    windows.values[: panel.n_past, ahead] = np.nan
    if panel.vintages is None:
        return windows
    windows.known[:, ahead] = panel.vintages.ahead(panel, origins).reshape(panel.n_known, -1)
    return replace(windows, vintages=None)


def with_covariates_filled(panel: Panel, columns: list[list[int]], season: int) -> Panel:
    """A short hole goes on from the last value, and a longer one repeats the last seasons. One in
    a flag takes its usual state. `columns` lists the channels of each covariate."""
    columns = [each for each in columns if np.isnan(panel.values[each]).any()]
    channels = [channel for each in columns for channel in each]
    if not channels:
        return panel
    part, values = (
        replace(panel, values=panel.values[channels], n_targets=0, n_known=0),
        panel.values.copy(),
    )
    for channel, own in zip(
        channels, filled(part, season, longest_fill(season)).values, strict=True
    ):
        holes = np.flatnonzero(np.isnan(own))
        opened = np.maximum.accumulate(np.where(np.diff(holes, prepend=-2) > 1, holes, 0))
        rows = holes - season * ((holes - opened) // season + np.arange(1, 4)[:, None])
        earlier = np.where(
            rows >= panel.starts[panel.series_of(holes)], own[np.maximum(rows, 0)], np.nan
        )
        middle = np.median(earlier, axis=0)
        own[holes] = np.where(np.isnan(middle), earlier[0], middle)
        values[channel] = own
    for each in columns:
        holes, states = _usual_states(panel, panel.values[each], season)
        values[np.array(each)[:, None], holes] = states
    return replace(panel, values=values)


def _usual_states(panel: Panel, flags: Array, season: int) -> tuple[Array, Array]:
    """The holes of a column of zeros and ones that are to take the state that their point of the
    season mostly has, and (channels, holes) that state. A closure does not go on by itself, so
    only a short hole with one state on both sides keeps it."""
    holes = np.flatnonzero(np.isnan(flags[0]))
    series = panel.series_of(holes)
    start, end = panel.starts[series], panel.ends[series]
    opens = (np.diff(holes, prepend=-2) > 1) | (holes == start)
    run = np.cumsum(opens) - 1
    before, length = holes[opens][run] - 1, np.bincount(run)[run]

    def at(rows: Array) -> Array:
        return np.where(
            (start <= rows) & (rows < end), flags.take(rows, axis=1, mode="clip"), np.nan
        )

    back = (holes - before - 1) // season + np.arange(1, _FLAG_SEASONS + 1)[:, None]
    earlier, last = at(holes - season * back), at(before)
    on, off = ((earlier == state).sum(axis=1) for state in (1, 0))
    is_flag = (on + off == (earlier == earlier).sum(axis=1)) & (on != off) & (last * last == last)
    is_bridged = (length <= longest_fill(season)) & (last == at(before + length + 1)).all(axis=0)
    # Text with no commonest value has no usual state.
    has_state = (on > off).any(axis=0) | (len(flags) == 1)
    chosen = is_flag.all(axis=0) & has_state & ~is_bridged
    return holes[chosen], (on > off)[:, chosen]


def longest_fill(season: int) -> int:
    """Further into a hole, the last value says less than the season does."""
    return max(6, season // 4)
