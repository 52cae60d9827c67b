"""What a model is asked, and the shape of its answer."""

from typing import NamedTuple

from fastcast.modelfile.registry import expect, record
from fastcast.series.time.calendar import Calendar
from fastcast.support.checks import Array


@record("task")
class Task:
    """
    Attributes:
        horizon: Rows to forecast from each origin.
        calendar: The season, and the calendar's cycles that a model may use.
        quantiles: The probabilities to forecast, in rising order.
        skip, spare: So many first and last steps are seldom or never issued.
        origin_time: Where in the local day the origins lie, in nanoseconds. None is anywhere.
    """

    horizon: int
    calendar: Calendar
    quantiles: tuple[float, ...] = ()
    skip: int = 0
    spare: int = 0
    origin_time: int | None = None

    def __post_init__(self) -> None:
        expect(type(self.horizon) is int and self.horizon > 0, "the horizon must be positive")
        expect(0 <= self.skip < self.horizon - self.spare <= self.horizon, "no step is issued")

    @property
    def season(self) -> int:
        return self.calendar.season


class Forecast(NamedTuple):
    """NaN marks the origins that a model has no answer for.

    Attributes:
        mean: (targets, origins, horizon): the expected values.
        quantiles: (quantiles, targets, origins, horizon). None from a model that has only means.
    """

    mean: Array
    quantiles: Array | None = None
