"""Chooses alpha by the error of free-run simulations on held-out rows.

The best one-step model, and the best over short runs, is often unstable over long ones.
"""

from collections.abc import Callable

import numpy as np

from fastcast.backends import current_backend
from fastcast.control.engines import make_simulator
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.trajectories import Trajectories
from fastcast.plans.dynamics import DynamicsPlan
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges

# Each candidate simulates at most this many steps for each length of run.
_STEPS_PER_LENGTH = 12_000
_LONG_RUN = 20_000
# Scores are log errors. An unstable model wins only if it is 100 times more accurate, as it is when
# the system itself grows without bound.
_ESCAPE_PENALTY = np.log(100)
# Collapsing to a smaller orbit or a fixed point costs less, since the system may be damped.
_COLLAPSE_PENALTY = np.log(5)


class FreeRunValidator:
    """Holds out the last quarter of each trajectory or, given many, a quarter of them."""

    def __init__(self, data: Trajectories, depth: int) -> None:
        self._data, self._depth = data, depth
        usable = data.lengths > depth
        first, self._ends = data.starts[usable] + depth, data.ends[usable]
        self._cuts = self._ends - (self._ends - first) // 4
        if len(first) >= 8:
            self._cuts = np.where(np.arange(len(first)) < 0.75 * len(first), self._ends, first)
        self.early_rows = concatenated_ranges(first, self._cuts - first)
        self.held_rows = concatenated_ranges(self._cuts, self._ends - self._cuts)
        spread = data.y.std(axis=0)
        self._unit = np.where(spread > 0, spread, 1.0)

    def choose(
        self,
        alphas: Array,
        trial: Callable[[float], DynamicsPlan],
        refit: Callable[[float], DynamicsPlan],
    ) -> tuple[float, DynamicsPlan]:
        """Returns the alpha and refitted plan that score best on error and long-run stability."""
        segments = self._segments()
        # Search coarsely first, on every third candidate, and then around the best.
        scores = np.full(len(alphas), np.nan)
        for at in range(len(alphas) - 1, -1, -3 if len(alphas) > 20 else -1):
            scores[at] = self._score(trial(alphas[at]), segments)
        best = int(np.nanargmin(scores))
        for at in range(max(0, best - 2), min(best + 3, len(alphas))):
            if np.isnan(scores[at]):
                scores[at] = self._score(trial(alphas[at]), segments)
        # Ties go to the larger penalty, which is more likely to be stable.
        order = np.lexsort((-alphas, np.round(scores, 3)))
        best_score, choice = np.inf, None
        for at in order:
            if not scores[at] < best_score:
                break
            plan = refit(alphas[at])
            if (score := scores[at] + self._long_run_penalty(plan)) < best_score:
                best_score, choice = score, (float(alphas[at]), plan)
        assert choice
        return choice

    def _segments(self) -> list[Array]:
        """Returns (runs, length) row indices for several lengths of run. On a chaotic system only
        short runs tell models apart, while slow drift shows only in long ones."""
        held = self._ends - self._cuts
        length = min(int(np.median(held[held > 0])), _STEPS_PER_LENGTH // 2)
        segments: list[Array] = []
        while not segments or length >= 8:
            stride = max(1, length // 2)
            counts = np.maximum((held - length) // stride + 1, 0)
            starts = np.repeat(self._cuts, counts) + stride * concatenated_ranges(
                0 * counts, counts
            )
            chosen = at_most(starts, _STEPS_PER_LENGTH // length)
            segments.append(chosen[:, None] + np.arange(length))
            length //= 4
        return segments

    def _score(self, plan: DynamicsPlan, segments: list[Array]) -> float:
        data, simulator, logs = self._data, make_simulator(current_backend(), plan), []
        for rows in segments:
            start = data.pasts(rows[:, 0], plan.y_depth, plan.u_depth)
            runs, valid_steps = simulate_batch(simulator, plan.y_channels, *start, data.u[rows])
            runs[valid_steps < rows.shape[1]] = plan.limit
            errors = np.square((runs - data.y[rows]) / self._unit).mean(axis=(1, 2))
            logs.append(np.log(np.minimum(errors, 100).mean() + 1e-28) / 2)
        return float(np.mean(logs))

    def _long_run_penalty(self, plan: DynamicsPlan) -> float:
        """Penalises a model whose very long runs leave the range of the data, or stop oscillating
        when the data do not. The inputs are replayed forward and backward, so they never jump."""
        data = self._data
        rows = at_most(data.rows_after(self._depth), 8)
        which = np.searchsorted(data.ends, rows, "right")
        first, length = data.starts[which, None], data.lengths[which, None]
        position = (rows[:, None] - first + np.arange(_LONG_RUN)) % (2 * length)
        u = data.u[first + np.minimum(position, 2 * length - 1 - position)]
        start = data.pasts(rows, plan.y_depth, plan.u_depth)
        runs, valid_steps = simulate_batch(
            make_simulator(current_backend(), plan), plan.y_channels, *start, u
        )
        low, high = data.y.min(axis=0), data.y.max(axis=0)
        slack = 2 * (high - low) + 1e-6 * (np.abs(data.y).max() + 1e-300)
        if (
            valid_steps.min() < _LONG_RUN
            or not ((runs >= low - slack) & (runs <= high + slack)).all()
        ):
            return _ESCAPE_PENALTY
        lately = data.y[self.held_rows].std(axis=0)
        keeps_moving = (lately > 0.8 * data.y.std(axis=0)) & (not plan.u_channels)
        rests = runs[:, -_LONG_RUN // 4 :].std(axis=1) < 0.7 * data.y.std(axis=0)
        return _COLLAPSE_PENALTY if (rests & keeps_moving).any() else 0.0
