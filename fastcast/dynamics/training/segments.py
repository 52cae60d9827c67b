"""Trajectories cut into the free runs that training simulates side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.backends.protocol import Simulator
from fastcast.dynamics.trajectories import Trajectories
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


class Spans(NamedTuple):
    """Ranges of rows, each within one trajectory."""

    first: Array
    lengths: Array

    @classmethod
    def after(cls, data: Trajectories, depth: int) -> "Spans":
        return cls(data.starts + depth, data.lengths - depth).nonempty()

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.lengths.sum())

    def rows(self) -> Array:
        return concatenated_ranges(self.first, self.lengths)

    def padded_rows(self, before: int = 0) -> Array:
        """(spans, steps), from `before` rows ahead of each. A short span repeats its last row."""
        steps = np.arange(-before, self.lengths.max())
        return self.first[:, None] + np.minimum(steps, self.lengths[:, None] - 1)

    def nonempty(self) -> "Spans":
        return Spans(self.first[self.lengths > 0], self.lengths[self.lengths > 0])

    def cut(self, longest: int) -> "Spans":
        """Cuts each span into pieces of nearly equal length."""
        pieces = -(-self.lengths // longest)
        index, length = concatenated_ranges(0 * pieces, pieces), self.lengths.repeat(pieces)
        begin, end = (each * length // pieces.repeat(pieces) for each in (index, index + 1))
        return Spans(self.first.repeat(pieces) + begin, end - begin)

    def spread(self, most_rows: int) -> "Spans":
        """Evenly spaced spans, with about this many rows in all."""
        wanted = max(1, round(len(self.first) * most_rows / self.count))
        if wanted >= len(self.first):
            return self
        chosen = ((np.arange(wanted) + 0.5) * len(self.first) / wanted).astype(np.int64)
        return Spans(self.first[chosen], self.lengths[chosen])


class Runs(NamedTuple):
    """Simulated segments.

    Attributes:
        rows: For each, the flat history and then the rows that the model gave.
        errors: (segments, steps, measured), with NaN where nothing was measured.
        squares: Each segment's sum of squared errors, in the units of `Segments.gain`. It is
            infinite if the run diverged.
    """

    rows: Array
    errors: Array
    squares: Array


@dataclass(frozen=True)
class Segments:
    """Spans padded to one length. `u` is flat, and begins with the inputs before each span."""

    spans: Spans
    y: Array
    u: Array
    gain: Array

    @classmethod
    def of(cls, data: Trajectories, spans: Spans, u_depth: int = 0) -> "Segments":
        rows = spans.padded_rows(u_depth)
        y = data.y[rows[:, u_depth:]]
        y[np.arange(y.shape[1]) >= spans.lengths[:, None]] = np.nan
        return cls(spans, y, data.u[rows].reshape(len(rows), -1), 1 / data.spread)

    @cached_property
    def count(self) -> int:
        """The measured values."""
        return max(1, int(self._is_measured.sum()))

    @cached_property
    def is_inside(self) -> Array:
        """(segments, steps): whether each step is more than padding."""
        return np.arange(self.y.shape[1]) < self.spans.lengths[:, None]

    def simulate(self, plan: Transition, simulator: Simulator, starts: Array) -> Runs:
        count, steps = self.y.shape[:2]
        past, before = plan.y_depth * plan.width, plan.u_depth * plan.u_channels
        rows, valid_steps = np.zeros((count, past + steps * plan.width)), np.empty(count, np.int64)
        rows[:, : starts.shape[1]] = starts
        out = np.empty((count, steps * plan.width))
        simulator.simulate(
            rows[:, :past], self.u[:, :before], self.u[:, before:], out, valid_steps, 1
        )
        rows[:, past:] = out
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self.y - out.reshape(count, steps, plan.width)[..., plan.latent :]
            scaled = np.where(self._is_measured, errors * self.gain, 0).reshape(count, -1)
            squares = np.einsum("ij,ij->i", scaled, scaled)
        squares[valid_steps < self.spans.lengths] = np.inf
        return Runs(rows, errors, squares)

    def beginnings(self, steps: int, plan: Transition) -> "Segments":
        steps = min(steps, self.y.shape[1])
        spans = Spans(self.spans.first, np.minimum(self.spans.lengths, steps))
        u = self.u[:, : (plan.u_depth + steps) * plan.u_channels]
        return Segments(spans, self.y[:, :steps], np.ascontiguousarray(u), self.gain)

    @cached_property
    def _is_measured(self) -> Array:
        return ~np.isnan(self.y)
