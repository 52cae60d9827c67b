"""The statistics of windows, in plain NumPy."""

import numpy as np

from fastcast.plans.windows import OwnScaling, PanelWindows, Statistic, Summary, WindowScaling
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

_BLOCK_VALUES = 2**20


def read(windows: PanelWindows, channel: int, rows: Array) -> Array:
    """The values at (windows, ...) rows, with NaN where a window may not look."""
    each = (slice(None), *[None] * (rows.ndim - 1))
    channels = windows.targets if channel < 0 else np.full(len(rows), channel)
    ends = windows.origins + windows.horizon * (channels >= windows.past_channels)
    allowed = (windows.starts[each] <= rows) & (rows < ends[each])
    return np.where(allowed, windows.values[channels[each], np.where(allowed, rows, 0)], np.nan)


def window_statistics(windows: PanelWindows, table: Array) -> Array:
    out = np.empty((*windows.steps.shape, len(table)))
    for column, row in enumerate(table.tolist()):
        summary = Summary(*row)
        for part in slices(len(out), 1 + _BLOCK_VALUES // (summary.count * out.shape[1])):
            some = PanelWindows(*windows[:3], *(each[part] for each in windows[3:]))
            with np.errstate(invalid="ignore"):
                out[part, :, column] = _statistic(some, summary)
    return out.reshape(-1, len(table))


def _statistic(windows: PanelWindows, s: Summary) -> Array:
    origins, steps = windows.origins[:, None], windows.steps
    anchor = origins + s.period * steps if s.period <= 1 else origins - s.period + steps % s.period
    rows = anchor[..., None] + s.offset - s.stride * np.arange(s.count)
    terms = read(windows, s.channel, rows)
    if s.statistic == Statistic.CHANGE:
        terms = np.abs(terms - read(windows, s.channel, rows - s.lag))
    count = (~np.isnan(terms)).sum(axis=2)
    if s.statistic == Statistic.PRESENT:
        return count / s.count
    if s.statistic == Statistic.ZEROS:
        return (terms == 0).sum(axis=2) / count
    if s.statistic >= Statistic.MEDIAN:
        share = {Statistic.MEDIAN: 0.5, Statistic.LOW: 0, Statistic.HIGH: 1}[Statistic(s.statistic)]
        rank = np.maximum(count - 1, 0) * share
        ranks = np.stack([np.floor(rank), np.ceil(rank)], axis=2).astype(np.int64)
        return np.take_along_axis(np.sort(terms), ranks, 2).mean(axis=2)
    mean = np.nansum(terms, axis=2) / count
    return (
        read(windows, s.channel, origins + steps) - mean
        if s.statistic == Statistic.CONTRAST
        else mean
    )


def logarithms(values: Array) -> Array:
    return np.log(np.where((values > 0) & (values < np.inf), values, np.nan))


def standardise(plan: OwnScaling, past: Array, response: Array) -> Array:
    lookback, lag = past.shape[1], plan.change_lag
    recent = slice(lookback - plan.level_rows, lookback)
    baseline = past[:, recent].mean(axis=1, keepdims=True)
    past -= baseline
    spread = np.sqrt(np.vecdot(past, past) / lookback)[:, None]
    changes = past[:, lag:] - past[:, :-lag]
    scale = np.abs(changes, out=changes).sum(axis=1, keepdims=True) / max(1, lookback - lag)
    scale += plan.of_spread * spread + plan.of_level * np.abs(baseline) + plan.least
    if response.shape[1]:
        response -= response[:, recent].mean(axis=1, keepdims=True)
        prior, behind = plan.gain_prior * lookback, response[:, :lookback]
        followed = np.vecdot(past, behind)[:, None] + prior * spread
        response *= followed / (np.vecdot(behind, behind)[:, None] + prior)
        past -= behind
        baseline = baseline + response[:, lookback:]
        response /= scale
    past /= scale
    return np.hstack([scale, spread, baseline])


def scaled(statistics: Array, scaling: WindowScaling) -> tuple[Array, Array]:
    """Of (samples, summaries) statistics, which it overwrites: the inputs, and the references."""
    values = statistics.reshape(len(scaling.center), -1, statistics.shape[1])
    center, relative = scaling.center[:, None], scaling.relative
    references = np.where(np.isnan(values[..., :1]), center[..., :1], values[..., :1])
    values[..., :1] = center[..., :1]
    values[..., :relative] -= references
    values[..., relative:] -= center[..., relative:]
    values *= scaling.gain[:, None]
    inputs = values.clip(-scaling.limit, scaling.limit, out=values).astype(np.float32)
    inputs[np.isnan(inputs)] = 0
    return inputs.reshape(statistics.shape), references.ravel()
