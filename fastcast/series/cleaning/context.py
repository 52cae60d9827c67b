"""What tells a channel's real events from its faults."""

from typing import Any, NamedTuple

import numpy as np

from fastcast.series.cleaning.rules import Rules
from fastcast.support.checks import Array


class Context(NamedTuple):
    """
    Attributes:
        periods: The season, then the longer cycles, in rows.
        tail: The measure of this channel's jumps in the fit, over its usual jump.
        known: (channels, rows): the known covariates of one series, for a target.
        ahead: So many last rows are the future.
        normal: A spike within these bounds is left alone.
        is_known: Whether the channel is a known covariate.
    """

    rules: Rules
    periods: tuple[int, ...]
    tail: float = 0.0
    known: Array = np.empty((0, 0))
    ahead: int = 0
    normal: tuple[float, float] = (np.inf, -np.inf)
    is_known: bool = False

    @property
    def season(self) -> int:
        return self.periods[0]

    @property
    def longest_spike(self) -> int:
        return max(self.rules.longest_spike, self.season // 4)

    @property
    def has_days(self) -> bool:
        """Whether the season is a day."""
        return self.season > 1 and 7 * self.season in self.periods

    @property
    def has_short_season(self) -> bool:
        """Whether it is a day, or a week of days. Forecasts then lean on many past seasons."""
        return self.has_days or self.season == 7

    def cycle(self, rows: Any) -> Any:
        """The week, if the season is a day and so many rows hold a few weeks; else the season."""
        return self.season * (1 + 6 * (self.has_days & (rows >= 3 * 7 * self.season)))

    def is_in_range(self, value: float) -> bool:
        """Whether a covariate may take this value without being bounded."""
        low, high = self.normal
        margin = self.rules.range_margin * (high - low)
        return bool(low - margin <= value <= high + margin)

    def has_event(self, row: int, reach: int = 1) -> bool:
        """Whether a known covariate, such as a closure, makes a rare move so near a row."""
        if not len(self.known):
            return False
        changes = np.fmax(np.abs(self.known[:, 1:] - self.known[:, :-1]), 0)
        near = changes[:, max(0, row - 1 - reach) : row + reach].max(axis=1, initial=0)
        return bool((near * changes.shape[1] > self.rules.event_factor * changes.sum(axis=1)).any())
