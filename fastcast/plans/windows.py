"""Statistics of the rows around a forecast's origin, as a table that kernels walk."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect
from fastcast.support.checks import Array

OWN_TARGET = -1
MOST_SORTED = 8
# So many consecutive rows are summed as fast as this sample of them, which is enough for a mean.
_MOST_CONSECUTIVE, _SAMPLED = 3072, 384


class Statistic(IntEnum):
    """Each leaves missing values out. The numbers are part of the model file's format."""

    MEAN = 0
    CHANGE = 1  # the mean absolute change over `lag` rows
    ZEROS = 2  # the share of values that are zero
    PRESENT = 3  # the share of rows that have a value
    CONTRAST = 4  # the value at the row being forecast, less the mean
    MEDIAN = 5
    LOW = 6
    HIGH = 7


class Summary(NamedTuple):
    """A statistic of `count` rows, `stride` apart, the newest being `offset` from an anchor.

    Attributes:
        period: Sets the anchor. 0 is the origin, and 1 the row being forecast. A longer period is
            the newest row before the origin that lies whole periods before the row being forecast.
    """

    statistic: int
    channel: int = OWN_TARGET
    period: int = 0
    offset: int = -1
    count: int = 1  # type: ignore[assignment]
    stride: int = 1
    lag: int = 0


def spread_out(statistic: int, rows: int, season: int, **where: int) -> Summary:
    """Over the last `rows` rows, or an even sample of them that visits every slot of the season."""
    stride = 1 if rows <= _MOST_CONSECUTIVE else rows // _SAMPLED
    while math.gcd(stride, season) > 1:
        stride += 1
    return Summary(statistic, count=max(1, rows // stride), stride=stride, **where)


class PanelWindows(NamedTuple):
    """Windows of a panel's values. Each gives one sample for each of its `steps`.

    Rows before a window's start count as missing. So do those from its origin on, except for
    `horizon` rows of the channels from `past_channels` on, which are known ahead.

    Attributes:
        targets: The channel that OWN_TARGET stands for in each window.
        steps: (windows, samples): the rows being forecast, counted from the origin.
    """

    values: Array
    past_channels: int
    horizon: int
    targets: Array
    starts: Array
    origins: Array
    steps: Array


class OwnScaling(NamedTuple):
    """Measures each window from its own level, in its own scale, so that its size does not matter.

    A response covers the window and its horizon. It is measured from its own level too, and
    multiplied by the gain with which the window follows it. The window then keeps only what the
    response leaves unexplained, and its baseline is its level plus the response ahead.

    Attributes:
        level_rows: The last rows of a window, whose mean is its level.
        change_lag: Its scale is its mean absolute change over so many rows, plus shares `of_spread`
            and `of_level`, plus `least`. Its spread is its root mean square about the level.
        gain_prior: The response was learned at unit spread, so the window's spread is the prior of
            the gain. It is worth this share of the rows.
    """

    level_rows: int
    change_lag: int
    of_spread: float
    of_level: float
    least: float
    gain_prior: float


class WindowScaling(NamedTuple):
    """Statistics become (statistic - center) * gain, within the `limit`, and 0 where missing.

    The first summary is special: it gives each sample's *reference*, or where it is missing, the
    first center does. Its place is taken by that center. The first `relative` columns are measured
    from the reference instead of their centers.

    Attributes:
        center, gain: (windows, summaries).
    """

    center: Array
    gain: Array
    relative: int
    limit: float


def expect_summaries(table: Array) -> None:
    expect(table.dtype == np.int64 and table.shape[1:] == (7,), "the summaries are misshapen")
    s = Summary(*table.T)
    sortable = (s.statistic < Statistic.MEDIAN) | (s.count <= MOST_SORTED)
    sizes = (s.period >= 0) & (s.count > 0) & (s.stride > 0) & (s.lag >= 0)
    expect(np.all(sortable & sizes) and np.all(np.abs(table) < 2**31), "impossible summaries")


def rows_read(table: Array) -> int:
    """How far before the origin these summaries reach."""
    s = Summary(*table.T)
    reach = s.period - s.offset + (s.count - 1) * s.stride + s.lag
    return int(np.max(reach, initial=0))
