"""Which series and which time each row of a table belongs to."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.columns import column, time_values
from fastcast.series.time.clock import with_midnights_moved
from fastcast.support.checks import Array


class Keys(NamedTuple):
    """For each row its series, as an index into the sorted `ids`, and its time."""

    ids: Array
    series: Array
    times: pd.Index


def read_keys(
    table: pd.DataFrame, id: Any, time: tuple[Hashable, ...], where: str, unpack: bool = True
) -> Keys:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"Expected a pandas DataFrame for {where}, not {type(table).__name__}.")
    if not len(table):
        raise ValueError(f"There are no rows in {where}.")
    ids, series = np.zeros(1, np.int64), np.zeros(len(table), np.int32)
    if id is not None:
        ids, series = _number_series(column(table, id, where))
    if not time:
        return Keys(ids, series, pd.Index(pd.Series(series).groupby(series).cumcount()))
    return Keys(ids, series, with_midnights_moved(time_values(table, time, where, unpack), series))


def _number_series(labels: pd.Series) -> tuple[Array, Array]:
    """Hashes only the first row of each run of equal labels."""
    values = labels.to_numpy() if isinstance(labels.dtype, np.dtype) else labels.array
    comparable = values
    if labels.dtype == object:
        # Equal labels are mostly one object; a run that this splits is joined again by hashing.
        comparable = np.frombuffer(values.tobytes(), np.uintp)
    differs = comparable[1:] != comparable[:-1]
    if not isinstance(differs, np.ndarray):
        differs = differs.to_numpy(bool, na_value=True)
    heads = np.flatnonzero(np.append(True, differs))
    codes, ids = pd.factorize(np.asarray(values[heads]), sort=True)
    if codes.min() < 0:
        row = heads[np.argmin(codes)] + 1
        raise ValueError(f"Row {row} has no {labels.name!r}. Fill it in, or remove the row.")
    return ids, np.repeat(codes.astype(np.int32), np.diff(heads, append=len(values)))


def match_ids(known: Array, asked: Array) -> Array:
    """Where each asked id is among the known ones, or -1. Files blur 7 and "7"."""
    if known.dtype != asked.dtype:
        known, asked = known.astype(str), asked.astype(str)
    return pd.Index(known).get_indexer(asked)
