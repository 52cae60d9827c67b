"""The time at which a backtest starts."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from fastcast.series.time.axis import TimeAxis
from fastcast.support.checks import Array
from fastcast.tables.dates import parse_date


def start_tick(start: Any, ticks: Array, axis: TimeAxis) -> int:
    """`start` is a timestamp, a position among the distinct `ticks`, or a fraction of them."""
    distinct = np.sort(pd.unique(ticks))
    if isinstance(start, Integral):
        position = int(start) + len(distinct) * (int(start) < 0)
    elif isinstance(start, Real):
        position = int(float(start) * len(distinct)) if 0 < float(start) < 1 else 0
    else:
        times = axis.stamps(distinct)
        start = parse_date(start) if isinstance(start, str) else start
        try:
            stamp = pd.Timestamp(start)
        except (ValueError, TypeError):
            stamp = pd.NaT
        if stamp is pd.NaT or not axis.is_dated:
            raise ValueError(
                f"start={start!r} is not a time in the table, a position or a fraction."
            )
        if stamp.tz is None and times.tz is not None:
            stamp = stamp.tz_localize(axis.zone, ambiguous=True, nonexistent="shift_forward")
        elif stamp.tz is not None and times.tz is None:
            stamp = stamp.tz_convert(axis.zone or stamp.tz).tz_localize(None)
        position = int(np.argmax(times >= stamp))
    if not 0 < position < len(distinct):
        raise ValueError(
            f"start={start!r} leaves nothing to fit or nothing to forecast. Use a fraction between "
            f"0 and 1, a position below {len(distinct)}, or a time from {axis.stamp(distinct[0])} "
            f"to {axis.stamp(distinct[-1])}."
        )
    return int(distinct[position])
