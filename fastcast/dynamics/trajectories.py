"""Trajectories end to end, read as rows of delayed values without building their matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.checks import Array, as_finite
from fastcast.ridge.rows import Block, Rows
from fastcast.windows import concatenated_ranges


def is_several(values: Any) -> bool:
    """A 3-D array, or a list of trajectories. Nested lists of equal rows are one trajectory."""
    if not isinstance(values, list | tuple):
        return np.ndim(values) == 3
    if not len(values) or np.ndim(values[0]) == 0:
        return False
    is_rows = isinstance(values[0], list | tuple) and np.ndim(values[0]) == 1
    return not (is_rows and len(set(map(len, values))) == 1)


def _matrices(values: Any, name: str) -> list[Array]:
    several = is_several(values)
    labelled = (
        [(f"{name}[{i}]", each) for i, each in enumerate(values)] if several else [(name, values)]
    )
    parts: list[Array] = []
    for label, each in labelled:
        array = as_finite(each, label)
        if array.ndim not in (1, 2) or 0 in array.shape[1:]:
            raise ValueError(f"{label} has shape {array.shape}. Pass (time,) or (time, channels).")
        parts.append(array[:, None] if array.ndim == 1 else array)
        if parts[-1].shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{label} has {parts[-1].shape[1]} channels, but {name}[0] has {parts[0].shape[1]}."
            )
    if not parts:
        raise ValueError(f"{name} holds no trajectories.")
    return parts


@dataclass(frozen=True)
class Trajectories:
    y: Array
    u: Array
    lengths: Array

    @classmethod
    def read(cls, y: Any, u: Any) -> "Trajectories":
        ys = _matrices(y, "y")
        us = [each[:, :0] for each in ys] if u is None else _matrices(u, "u")
        lengths, input_lengths = [len(each) for each in ys], [len(each) for each in us]
        if lengths != input_lengths:
            raise ValueError(
                f"y has {lengths[:10]} rows but u has {input_lengths[:10]}. Give u a row for each "
                "row of y, in each trajectory."
            )
        joined = (
            np.concatenate(parts) if len(parts) > 1 else np.ascontiguousarray(parts[0])
            for parts in (ys, us)
        )
        return cls(next(joined), next(joined), np.array(lengths))

    @cached_property
    def ends(self) -> Array:
        return np.cumsum(self.lengths)

    @property
    def starts(self) -> Array:
        return self.ends - self.lengths

    def rows_after(self, depth: int) -> Array:
        """Those with `depth` earlier rows in their own trajectory."""
        return concatenated_ranges(self.starts + depth, np.maximum(self.lengths - depth, 0))

    def delayed(self, rows: Array, lags: tuple[int, ...], input_lags: tuple[int, ...]) -> Array:
        return np.hstack([_behind(self.y, rows, lags), _behind(self.u, rows, input_lags)])

    def pasts(self, rows: Array, y_depth: int, u_depth: int) -> tuple[Array, Array]:
        """The histories that start a run at each row."""
        return _behind(self.y, rows, range(y_depth, 0, -1)), _behind(
            self.u, rows, range(u_depth, 0, -1)
        )

    def training_rows(
        self, rows: Array, lags: tuple[int, ...], input_lags: tuple[int, ...], difference: bool
    ) -> Rows:
        def read(part: slice) -> Block:
            at = rows[part]
            target = self.y[at] - self.y[at - 1] if difference else self.y[at]
            return Block(self.delayed(at, lags, input_lags), target)

        return Rows(len(rows), self.y.shape[1], read)


def _behind(values: Array, rows: Array, lags: Any) -> Array:
    taken = values.take(rows[:, None] - np.array(lags, np.int64), axis=0)
    return taken.reshape(len(rows), len(lags) * values.shape[1])
