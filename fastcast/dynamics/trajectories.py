"""Concatenated trajectories, which produce their lagged regressors a block at a time."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastcast.control.stamps import require_aligned, require_even, require_one_rate
from fastcast.plans.rows import Scaling
from fastcast.ridge.rows import Rows, standard_scaling
from fastcast.support.checks import Array, as_finite
from fastcast.support.indexing import concatenated_ranges
from fastcast.support.notices import note

# Across a gap of more rows than these, a straight line says nothing of the plant. An output that is
# seldom sampled is still bridged, over twice its usual gap.
_LONGEST_BRIDGE = 20
# Outputs that are measured at different times may leave fewer rows than these. All are then used.
_FEWEST_KEPT = 40
# A log with more channels than this for each row is taken to be transposed.
_WIDEST = 20


def is_several(values: Any) -> bool:
    """Whether this is a 3-D array or a list of trajectories, rather than a list of equal rows."""
    if not isinstance(values, (list, tuple)):
        return getattr(values, "ndim", 0) == 3
    if not len(values) or np.ndim(values[0]) == 0:
        return False
    is_rows = isinstance(values[0], list | tuple) and np.ndim(values[0]) == 1
    return not (is_rows and len(set(map(len, values))) == 1)


def _matrix(values: Any, name: str, allows_nan: bool) -> Array:
    require_even(values, name)
    array = as_finite(values, name, allows_nan)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} has shape {array.shape}. Pass (time,) or (time, channels).")
    return array[:, None] if array.ndim == 1 else array


def _concatenated(values: Any, name: str, allows_nan: bool) -> tuple[Array, list[int]]:
    """Returns the concatenated trajectories and the length of each."""
    if not is_several(values):
        matrix = np.ascontiguousarray(_matrix(values, name, allows_nan))
        return matrix, [len(matrix)]
    require_one_rate(values, name)
    parts = [_matrix(each, f"{name}[{i}]", allows_nan) for i, each in enumerate(values)]
    if not parts:
        raise ValueError(f"{name} holds no trajectories.")
    for i, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{name}[{i}] has {part.shape[1]} channels, but {name}[0] has {parts[0].shape[1]}."
            )
    return np.concatenate(parts), [len(part) for part in parts]


def _scaling_of(values: Array) -> Scaling:
    if not values.shape[1]:
        return Scaling(np.empty(0), np.empty(0))
    return standard_scaling(Rows.of(values, values), values.shape[1])


@dataclass
class Trajectories:
    y: Array
    u: Array
    lengths: Array

    @classmethod
    def read(cls, y: Any, u: Any, allows_nan: bool = False) -> "Trajectories":
        """With `allows_nan`, a missing output stays NaN and a missing input is interpolated."""
        given = [each if is_several(each) else [each] for each in (y, u)]
        y, lengths = _concatenated(y, "y", allows_nan)
        u, input_lengths = (y[:, :0], lengths) if u is None else _concatenated(u, "u", allows_nan)
        if lengths != input_lengths:
            raise ValueError(
                f"y has {lengths[:10]} rows but u has {input_lengths[:10]}. Give u a row for each "
                "row of y, in each trajectory."
            )
        for pair in zip(*given, strict=False):
            require_aligned(*pair)
        data = cls(y, u, np.array(lengths))
        if allows_nan and (missing := np.isnan(u).sum()):
            note(f"u lacks {missing:,} value(s), which were interpolated.")
            data.u = data._interpolated(u, "u")
        return data

    @property
    def channels(self) -> tuple[int, int]:
        return self.y.shape[1], self.u.shape[1]

    def require_time_first(self) -> None:
        """A fit to a transposed log would take hours, and mean nothing."""
        if (rows := int(self.lengths.max())) * _WIDEST < max(self.channels):
            raise ValueError(
                f"The logs have {max(self.channels):,} channels but only {rows:,} row(s). Time "
                "runs down the rows: transpose them with .T. For a real field, give NARX a reducer."
            )

    @cached_property
    def is_missing(self) -> Array:
        """For each value of y."""
        return np.isnan(self.y)

    def outside_gaps(self, rows: Array) -> Array:
        """Those of the rows in which a regression can trust `filled_y`."""
        if not self.is_missing.any():
            return rows
        is_kept = np.ones(len(rows), bool)
        for holes in self.is_missing.T:
            lengths = np.bincount(gap := np.cumsum(~holes), holes)
            longest = max(_LONGEST_BRIDGE, 2 * float(np.median(lengths)))
            is_kept &= ~holes[rows] | (lengths[gap[rows]] <= longest)
        return rows[is_kept] if is_kept.sum() >= _FEWEST_KEPT else rows

    @cached_property
    def filled_y(self) -> Array:
        return self._interpolated(self.y, "y")

    @cached_property
    def scalings(self) -> tuple[Scaling, Scaling]:
        y = self.filled_y
        if not self.is_missing.any():
            return _scaling_of(y), _scaling_of(self.u)
        own = [_scaling_of(y[~holes, at, None]) for at, holes in enumerate(self.is_missing.T)]
        mean, scale = np.hstack([(each.mean, each.scale) for each in own])
        return Scaling(mean, scale), _scaling_of(self.u)

    @property
    def spread(self) -> Array:
        """The standard deviation of each output, or 1 for a constant one."""
        return self.scalings[0].scale

    def standardised(self) -> "Trajectories":
        y, u = self.scalings
        return Trajectories((self.y - y.mean) / y.scale, (self.u - u.mean) / u.scale, self.lengths)

    def complete_stretches(self) -> "Trajectories":
        """Cuts the trajectories where an output is missing."""
        return self._stretches(np.logical_not(self.is_missing.any(axis=1)))

    def bridged(self) -> "Trajectories":
        """With short gaps in the outputs filled, and cut at long ones."""
        if not self.is_missing.any():
            return self
        is_kept = np.zeros(len(self.y), bool)
        is_kept[self.outside_gaps(np.arange(len(self.y)))] = True
        return Trajectories(self.filled_y, self.u, self.lengths)._stretches(is_kept)

    def _stretches(self, is_whole: Array) -> "Trajectories":
        if is_whole.all():
            return self
        cuts = np.union1d(self.starts, np.flatnonzero(~is_whole))
        lengths = np.add.reduceat(is_whole, cuts[cuts < len(self.y)], dtype=np.int64)
        return Trajectories(self.y[is_whole], self.u[is_whole], lengths[lengths > 0])

    def with_inputs_delayed(self, lags: tuple[int, ...]) -> "Trajectories":
        """The first rows of each trajectory are then not valid."""
        if not any(lags):
            return self
        delayed = copy(self)
        delayed.u = np.column_stack(list(map(np.roll, self.u.T, lags)))
        return delayed

    @cached_property
    def limits(self) -> Array:
        """The least and the greatest value of each output, and then of each input."""
        columns = *self.filled_y.T, *self.u.T
        return np.array([[each.min() for each in columns], [each.max() for each in columns]])

    def _interpolated(self, values: Array, name: str) -> Array:
        is_missing = np.isnan(values)
        if not is_missing.any():
            return values
        # Trajectories lie far apart on this axis, so that each fills its ends from its own rows.
        at = np.arange(len(values)) + 2.0**30 * np.arange(len(self.lengths)).repeat(self.lengths)
        filled = values.copy()
        for channel, holes in enumerate(is_missing.T):
            if holes.all():
                raise ValueError(f"Channel {channel} of {name} has no values. Leave it out.")
            filled[holes, channel] = np.interp(at[holes], at[~holes], values[~holes, channel])
        return filled

    @cached_property
    def ends(self) -> Array:
        return np.cumsum(self.lengths)

    @property
    def starts(self) -> Array:
        return self.ends - self.lengths

    def rows_after(self, depth: int | Array) -> Array:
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
        self,
        rows: Array | slice,
        lags: tuple[int, ...],
        input_lags: tuple[int, ...],
        used: Array | None = None,
    ) -> Array:
        if used is not None:
            return self.delayed(rows, lags, input_lags)[:, used]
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


def _lagged(values: Array, rows: Array, lags: Any) -> Array:
    taken = values.take(rows[:, None] - np.array(lags, np.int64), axis=0)
    return taken.reshape(len(rows), len(lags) * values.shape[1])
