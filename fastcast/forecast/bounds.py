"""Where a series cannot go: below zero, or above it in the slots where it is always idle."""

import numpy as np

from fastcast.forecast.members.windows import summarise
from fastcast.forecast.task import Task
from fastcast.modelfile.registry import expect, record
from fastcast.plans.windows import Statistic, Summary, spread_out
from fastcast.series.holes import count_in_spans
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.support.checks import Array


@record("zero_floor")
class ZeroFloor:
    """A series that was never negative is not forecast below zero, until it goes there.

    Attributes:
        usual: For each target, whether most series have the floor. Unseen ones do as those do.
        ids, own: The series that differ from that, and (targets, ids) whether each has it.
        window: A negative value among so many last rows lifts the floor.
    """

    usual: Array
    ids: Array
    own: Array
    window: int

    def __post_init__(self) -> None:
        expect(self.own.shape == (len(self.usual), len(self.ids)), "the floors do not fit")

    @classmethod
    def learn(cls, panel: Panel, window: int) -> "ZeroFloor":
        usual = _never_negative(panel).mean(axis=1) >= 0.5
        return cls(usual, panel.ids[:0], np.empty((len(usual), 0), bool), window).updated(
            panel, True
        )

    def updated(self, panel: Panel, is_whole: bool = False) -> "ZeroFloor":
        """`panel` has every series, and with `is_whole` all of their rows."""
        own = _never_negative(panel) & (is_whole or self._of_series(panel))
        differs = (own != self.usual[:, None]).any(axis=0)
        return ZeroFloor(self.usual, panel.ids[differs], own[:, differs], self.window)

    def of(self, panel: Panel, origins: Array) -> Array:
        """(targets, origins, 1): zero or minus infinity."""
        series = panel.series_of(origins)
        begin = np.maximum(origins - self.window, panel.starts[series])
        lately = np.array([count_in_spans(y < 0, begin, origins) for y in panel.targets])
        return np.where(self._of_series(panel)[:, series] & (lately == 0), 0, -np.inf)[..., None]

    def _of_series(self, panel: Panel) -> Array:
        which = match_ids(self.ids, panel.ids)
        return np.column_stack([self.own, self.usual])[:, which]


def _never_negative(panel: Panel) -> Array:
    return ~np.logical_or.reduceat(panel.targets < 0, panel.starts, axis=1)


@record("idle_slots")
class IdleSlots:
    """The slots of the season, such as a solar plant's nights, that are zero by nature.

    A slot is idle if it was zero in each of the last `seasons`, at least `fewest` of which have a
    value, and a series with as many zeros at random would do that with less than this `chance`.
    """

    seasons: int = 14
    fewest: int = 4
    chance: float = 0.01

    def of(self, panel: Panel, origins: Array, task: Task) -> Array:
        """(targets, origins, horizon): whether each step is idle."""
        m, idle = task.season, np.zeros((panel.n_targets, len(origins), task.horizon), bool)
        if not (panel.targets == 0).any():
            return idle
        (zeros,) = summarise(panel, origins, [spread_out(Statistic.ZEROS, self.seasons * m, m)])
        some = ((zeros > 0) & (zeros**self.seasons < self.chance)).any(axis=(0, 2))
        slots = [
            Summary(each, period=m, offset=0, count=self.seasons, stride=m)
            for each in (Statistic.ZEROS, Statistic.PRESENT)
        ]
        own, present = summarise(panel, origins[some], slots, task.horizon)
        count = np.rint(present * self.seasons)
        idle[:, some] = (
            (own == 1) & (count >= self.fewest) & (zeros[:, some] ** count < self.chance)
        )
        return idle
