"""Paths of every series, as a table."""

from typing import Any

import numpy as np

from fastcast.forecast.paths.marginals import AT_KNOTS, TABLE_STEPS, positions, tables_of
from fastcast.forecast.paths.outlook import Outlook
from fastcast.support.indexing import slices
from fastcast.support.memory import require_memory

# So many values are drawn at a time.
_BLOCK_VALUES = 2**21


def sample_paths(outlook: Outlook, n: int, seed: int) -> Any:
    """Path after path, each with the rows of a forecast."""
    writer, schema, horizon = outlook.writer, outlook.writer.schema, outlook.horizon
    count = len(outlook.ids)
    require_memory(
        8 * n * count * horizon * (outlook.n_targets + len(schema.key_names) + 1),
        f"{n:,} paths of {count:,} series",
        "Draw fewer, or call aggregate, which keeps no paths.",
    )
    values, series = _drawn(outlook, n, np.random.default_rng(seed)), np.tile(np.arange(count), n)
    times = writer.times(outlook.first[series], np.arange(horizon) * schema.axis.step)
    return writer.write(
        [
            *([] if schema.id is None else [(schema.id, writer.ids(outlook.ids, series, horizon))]),
            (schema.time_name, times),
            ("path", np.arange(n).repeat(count * horizon)),
            *zip(schema.targets, values.reshape(len(values), -1), strict=True),
        ]
    )


def _drawn(outlook: Outlook, n: int, rng: np.random.Generator) -> np.ndarray:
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
