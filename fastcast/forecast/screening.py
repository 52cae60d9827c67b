"""Leaving out the covariates that say nothing about the targets.

A flexible model finds patterns in any slow covariate, and pays for them later. So each must explain
more of what the targets' own past leaves over than it does when it is shifted in time.
"""

from collections.abc import Iterator

import numpy as np

from fastcast.forecast.evaluation.validation import seasonal_change
from fastcast.forecast.task import Task
from fastcast.series.panel import Panel
from fastcast.series.time.calendar import harmonics
from fastcast.support.indexing import at_most, concatenated_ranges

MOST_SAMPLES = 12_000
# With fewer samples the test could not see even a strong effect, so every covariate is kept.
FEWEST_SAMPLES = 60
# Each regression has at most one column for so many samples.
SAMPLES_PER_COLUMN = 10
# A covariate must beat its shifted copies by so many of their standard deviations. If it beats the
# first few by this factor, the rest are not tried.
SHIFTS, DEVIATIONS, FIRST_SHIFTS, CLEAR_FACTOR = 20, 3.5, 2, 8
# It must also explain this share more than they do. A real but smaller effect costs the members
# more to learn than it gains.
LEAST_SHARE = 0.005
# How far a known and an observed covariate may lead the target.
KNOWN_LAGS, OBSERVED_LAGS = 8, 48
# So few series and targets may each answer a covariate in a way of their own.
MOST_GROUPS = 16
# The shifts, as shares of a series. Steps of the golden ratio spread them, and none is near zero.
_SHIFT_SHARES = np.arange(1, SHIFTS + 1) * 0.382 % 0.8 + 0.1
# With fewer seasons, shifts by whole ones would be too alike.
_SHIFTED_SEASONS = 10


def useful_channels(panel: Panel, task: Task) -> tuple[int, ...]:
    """The targets, and the covariates that help either the first step or the last."""
    varies = np.fmax.reduce(panel.values, axis=1) > np.fmin.reduce(panel.values, axis=1)
    doubtful = {channel for channel in range(panel.n_targets, len(panel.values)) if varies[channel]}
    useful = set(range(panel.n_targets))
    for lead in dict.fromkeys([0, task.horizon - 1]):
        if doubtful - useful:
            test = _Test(panel, task, lead)
            useful |= set(filter(test.passes, doubtful - useful))
    return tuple(sorted(useful))


class _Test:
    """A linear forecast of the row `lead` steps after each origin, from the target's own past."""

    def __init__(self, panel: Panel, task: Task, lead: int) -> None:
        self.panel, self.task, self.lead, m = panel, task, lead, task.season
        rows = concatenated_ranges(panel.starts + lead + 1, np.maximum(panel.lengths - lead - 1, 0))
        target, at = np.nonzero(
            ~np.isnan(panel.targets[:, rows] + panel.targets[:, rows - lead - 1])
        )
        chosen = at_most(np.arange(len(at)), MOST_SAMPLES)
        self.rows, target = rows[at[chosen]], target[chosen]
        self.series, self.most_columns = (
            panel.series_of(self.rows),
            len(chosen) // SAMPLES_PER_COLUMN,
        )
        self.groups = self.series * panel.n_targets + target
        if len(chosen) < FEWEST_SAMPLES:
            return
        self.seasons = [-n * m for n in range(lead // m + 1, lead // m + 8)] * (m > 1)
        own = [-lead - 1 - n for n in (0, 1, 2, 3, 5, 8, 12, m, 7 * m)]
        offsets = np.array(
            list(
                dict.fromkeys(
                    [0, *own[:2], *self.seasons[:1], m * -1 - lead - 1, *self.seasons, *own[2:]]
                )
            )
        )
        at = self.rows[:, None] + offsets
        values = np.where(
            at >= panel.starts[self.series, None],
            panel.targets[target[:, None], np.maximum(at, 0)],
            np.nan,
        )
        unit = seasonal_change(panel, panel.targets, 1)[target, self.series, None]
        changes = np.nan_to_num((values - values[:, 1:2]) / np.where(unit > 0, unit, np.inf))
        limit = 5 * np.abs(changes).mean(axis=0)  # One spike must not decide.
        changes = np.clip(changes, -limit, limit)
        phases = task.calendar.phases(panel.ticks_of(self.rows)).values()
        base = np.vstack(
            [np.ones(len(unit)), changes[:, 2:].T, *(harmonics(phase, 3) for phase in phases)]
        )
        self.base = base[: self.most_columns].T
        self.inverse = np.linalg.pinv(self.base.T @ self.base, hermitian=True)
        self.residuals = changes[:, 0] - self.base @ (self.inverse @ (self.base.T @ changes[:, 0]))

    def passes(self, channel: int) -> bool:
        if len(self.rows) < FEWEST_SAMPLES:
            return self.lead == 0
        gains = self._gains(channel)
        actual, shifted = next(gains), [next(gains) for _ in range(FIRST_SHIFTS)]
        least = LEAST_SHARE * self.residuals @ self.residuals
        if actual <= min(shifted) + least:
            return False
        if actual > CLEAR_FACTOR * max(shifted) + 2 * least:
            return True
        for gain in gains:
            if gain >= actual:
                return False
            shifted.append(gain)
        # So few copies can agree by luck, so their deviation has a floor.
        deviation = max(np.std(shifted), np.mean(shifted) / 3)
        return actual > np.mean(shifted) + max(DEVIATIONS * deviation, least)

    def _gains(self, channel: int) -> Iterator[float]:
        """The sum of squares that the covariate explains: as it is, and then at each shift."""
        panel, lead, m = self.panel, self.lead, self.task.season
        x = panel.values[channel] - np.nanmedian(panel.values[channel])
        x = np.nan_to_num(x / np.nanstd(x))
        if channel < panel.n_past:
            offsets = -lead - 1 - np.arange(OBSERVED_LAGS)
        else:
            offsets = np.array([0, -lead - 1, *self.seasons[:1], *range(-1, -KNOWN_LAGS, -1), 1])
        offsets = offsets[: max(1, self.most_columns // 2)]
        starts, lengths = panel.starts[self.series, None], panel.lengths[self.series, None]
        count = len(panel.ids) * panel.n_targets
        groups = self.groups[:, None] == np.arange(count * (1 < count <= MOST_GROUPS))
        # Whole seasons keep a shifted copy in step with the calendar, as the real one is.
        whole = np.where(lengths >= _SHIFTED_SEASONS * m, m, 1) if self.task.calendar.cycles else 1
        for share in (0, *_SHIFT_SHARES):
            shift = (share * lengths).astype(np.int64) // whole * whole
            columns = x[starts + (self.rows[:, None] - starts + shift + offsets) % lengths]
            change = columns[:, :1] - columns[:, 1:2] if len(offsets) > 1 else columns
            columns = np.hstack([columns, np.abs(columns[:, :3]), change * groups])
            across, pull = self.base.T @ columns, columns.T @ self.residuals
            gram = columns.T @ columns - across.T @ self.inverse @ across
            yield float(
                pull @ np.linalg.solve(gram + 1e-6 * len(columns) * np.eye(len(gram)), pull)
            )
