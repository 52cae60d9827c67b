"""What an ensemble needs of a member, and what a family of members needs to be fitted."""

from typing import Any, NamedTuple, Protocol

from fastcast.forecast.task import Forecast, Task
from fastcast.series.panel import Panel
from fastcast.support.checks import Array


class Member(Protocol):
    """A fitted model. To be saved, it must be a record."""

    @property
    def lookback(self) -> int:
        """The rows before an origin that it needs, to do its best."""

    @property
    def span(self) -> int:
        """The most rows before an origin that it reads."""

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        """From an origin on, it may read only the known covariates."""

    def update(self, panel: Panel, fresh: Array, task: Task) -> "Member":
        """A member that has also learned from the last `fresh` rows of each series."""

    def describe(self) -> dict[str, Any]:
        """What the fit chose."""


class Fit(NamedTuple):
    """A member that has learned from all rows, and how it forecast from the validator's origins
    before it had seen the held-back ones."""

    member: Member
    held_back: Forecast


class Settings(NamedTuple):
    """What the user fixed for every member that has such a setting. None leaves it to the fit."""

    lookback: int | None = None
    transform: str | None = None
    random_state: int = 0


class TooFewRows(Exception):
    """The history is shorter than a setting that the user fixed needs."""

    def __init__(self, needed: int) -> None:
        super().__init__(needed)
        self.needed = needed
