"""Concatenated trajectories, which produce their lagged regressors a block at a time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.ridge.rows import RowBlock, Rows
from fastcast.support.checks import Array, as_finite
from fastcast.support.indexing import concatenated_ranges


def is_several(values: Any) -> bool:
    """Whether this is a 3-D array or a list of trajectories, rather than a list of equal rows."""
    if not isinstance(values, (list, tuple)):
        return getattr(values, "ndim", 0) == 3
    if not len(values) or np.ndim(values[0]) == 0:
        return False
    is_rows = isinstance(values[0], list | tuple) and np.ndim(values[0]) == 1
    return not (is_rows and len(set(map(len, values))) == 1)


def _matrix(values: Any, name: str) -> Array:
    array = as_finite(values, name)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} has shape {array.shape}. Pass (time,) or (time, channels).")
    return array[:, None] if array.ndim == 1 else array


def _concatenated(values: Any, name: str) -> tuple[Array, list[int]]:
    """Returns the concatenated trajectories and the length of each."""
    if not is_several(values):
        matrix = np.ascontiguousarray(_matrix(values, name))
        return matrix, [len(matrix)]
    parts = [_matrix(each, f"{name}[{i}]") for i, each in enumerate(values)]
    if not parts:
        raise ValueError(f"{name} holds no trajectories.")
    for i, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{name}[{i}] has {part.shape[1]} channels, but {name}[0] has {parts[0].shape[1]}."
            )
    return np.concatenate(parts), [len(part) for part in parts]


@dataclass
class Trajectories:
    y: Array
    u: Array
    lengths: Array

    @classmethod
    def read(cls, y: Any, u: Any) -> "Trajectories":
        y, lengths = _concatenated(y, "y")
        u, input_lengths = (y[:, :0], lengths) if u is None else _concatenated(u, "u")
        if lengths != input_lengths:
            raise ValueError(
                f"y has {lengths[:10]} rows but u has {input_lengths[:10]}. Give u a row for each "
                "row of y, in each trajectory."
            )
        return cls(y, u, np.array(lengths))

    @cached_property
    def ends(self) -> Array:
        return np.cumsum(self.lengths)

    @property
    def starts(self) -> Array:
        return self.ends - self.lengths

    def rows_after(self, depth: int) -> Array:
        """The indices of the rows that have `depth` earlier rows in their own trajectory."""
        return concatenated_ranges(self.starts + depth, np.maximum(self.lengths - depth, 0))

    def blocks_after(self, depth: int, size: int) -> list[tuple[int, Any]]:
        """Splits `rows_after` into (first row, indices) blocks. A single trajectory uses slices."""
        if len(self.lengths) == 1:
            count = len(self.y)
            return [(at, slice(at, min(at + size, count))) for at in range(depth, count, size)]
        rows = self.rows_after(depth)
        return [(rows[at], rows[at : at + size]) for at in range(0, len(rows), size)]

    def delayed(
        self, rows: Array | slice, lags: tuple[int, ...], input_lags: tuple[int, ...]
    ) -> Array:
        if not isinstance(rows, slice):
            return np.hstack([_lagged(self.y, rows, lags), _lagged(self.u, rows, input_lags)])
        first, last = rows.start, rows.stop
        columns = [self.y[first - lag : last - lag] for lag in lags]
        columns += [self.u[first - lag : last - lag] for lag in input_lags]
        return np.concatenate(columns, axis=1)

    def pasts(self, rows: Array, y_depth: int, u_depth: int) -> tuple[Array, Array]:
        """The histories that start a run at each row."""
        y_past = _lagged(self.y, rows, range(y_depth, 0, -1))
        return y_past, _lagged(self.u, rows, range(u_depth, 0, -1))

    def training_rows(
        self, rows: Array, lags: tuple[int, ...], input_lags: tuple[int, ...], difference: bool
    ) -> Rows:
        def read(part: slice) -> RowBlock:
            at = rows[part]
            target = self.y[at] - self.y[at - 1] if difference else self.y[at]
            return RowBlock(self.delayed(at, lags, input_lags), target)

        return Rows(len(rows), self.y.shape[1], read)


def _lagged(values: Array, rows: Array, lags: Any) -> Array:
    taken = values.take(rows[:, None] - np.array(lags, np.int64), axis=0)
    return taken.reshape(len(rows), len(lags) * values.shape[1])
