"""Paths of every series, as a table."""

from typing import Any

import numpy as np

from fastcast.forecast.paths.marginals import AT_KNOTS, TABLE_STEPS, positions, tables_of
from fastcast.forecast.paths.outlook import Outlook
from fastcast.support.checks import Array
from fastcast.support.indexing import slices
from fastcast.support.memory import require_memory

# So many values are drawn at a time.
_BLOCK_VALUES = 2**21
# Beside the targets, the keys and what it takes to make them are as large as so many columns.
_OTHER_COLUMNS = 5


def sample_paths(outlook: Outlook, n: int, seed: int) -> Any:
    """Path after path, each with the rows of a forecast."""
    writer, schema, horizon = outlook.writer, outlook.writer.schema, outlook.horizon
    count = len(outlook.ids)
    require_memory(
        8 * n * count * horizon * (outlook.n_targets + _OTHER_COLUMNS),
        f"{n:,} paths of {count:,} series",
        "Draw fewer, or call aggregate, which keeps no paths.",
    )
    values, counts = _drawn(outlook, n, np.random.default_rng(seed)), outlook.counts
    series, steps = np.nonzero(np.arange(horizon) < counts[:, None])
    if np.ptp(counts):
        values = values[:, :, series, steps]
    ticks = outlook.first[series] + steps * schema.axis.step
    keys = [(schema.time_name, writer.times(np.tile(ticks, n), np.zeros(1, np.int64)))]
    if schema.id is not None:
        keys.insert(0, (schema.id, writer.ids(outlook.ids, np.tile(series, n), 1)))
    targets = zip(schema.targets, values.reshape(len(values), -1), strict=True)
    return writer.write([*keys, ("path", np.arange(n).repeat(len(series))), *targets])


def _drawn(outlook: Outlook, n: int, rng: np.random.Generator) -> Array:
    """(targets, paths, series, steps)"""
    count, steps = len(outlook.ids), outlook.n_targets * outlook.horizon
    dependence = outlook.require_dependence(count > 1)
    factors, rows = dependence.factors(n, rng), dependence.rows_of(outlook.ids)
    _, lags = outlook.lags(np.zeros(count, np.int64))
    values = np.empty((outlook.n_targets, n, count, outlook.horizon))
    for lag in np.unique(lags):
        alike = np.flatnonzero(lags == lag)
        for part in slices(len(alike), 1 + min(TABLE_STEPS, _BLOCK_VALUES // n) // steps):
            series = alike[part]
            lowest, heights = tables_of(outlook.forecast(series, AT_KNOTS))
            scores = dependence.scores(rows[series], factors, outlook.steps, lag, rng).whole
            below, onward = positions(scores.transpose(3, 0, 2, 1))
            low, high = (np.take_along_axis(heights, at, 0) for at in (below, below + 1))
            values[:, :, series] = (lowest + low + onward * (high - low)).swapaxes(0, 1)
    return values
