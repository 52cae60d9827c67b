"""The habits of clocks and meters that make honest stamps look wrong."""

import numpy as np
import pandas as pd

from fastcast.series.time.axis import DAY, TimeAxis, nanoseconds
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.zones import some_clock_repeats


def with_midnights_moved(times: pd.Index, series: Array) -> pd.Index:
    """Some meters close each day with 00:00 of that same day, meaning 24:00."""
    if not isinstance(times, pd.DatetimeIndex) or times.tz or not _closes_days(times[:5000]).any():
        return times
    order = np.argsort(series, kind="stable")
    closing = np.empty(len(times), bool)
    closing[order] = _closes_days(times[order])
    ticks = nanoseconds(times)
    midnight = ticks % DAY == 0
    # In shuffled rows a few midnights fall there by chance; in reversed ones, all of them do.
    if closing.sum() < 0.9 * midnight.sum() or np.mean(np.diff(ticks[order]) > 0) < 0.6:
        return times
    note(
        f"Read {midnight.sum()} rows stamped 00:00 as 24:00, since they follow the last reading "
        f"of the same day. The first is {times[np.argmax(midnight)]}."
    )
    return times + pd.to_timedelta(midnight.astype(np.int64), "D").as_unit(times.unit)


def _closes_days(times: pd.DatetimeIndex) -> Array:
    ticks = nanoseconds(times)
    back = ticks[:-1] - ticks[1:]
    return np.append(False, (ticks[1:] % DAY == 0) & (back >= DAY * 3 // 4) & (back < DAY))


def second_showings(times: pd.Index, series: Array, axis: TimeAxis) -> Array | bool:
    """Marks the later of two rows with the same local stamp, going by the order of the table."""
    if axis.unit != "instant" or getattr(times, "tz", True):
        return False
    keep = "first" if times[0] <= times[-1] else "last"
    return pd.DataFrame({"series": series, "time": times}).duplicated(keep=keep).to_numpy()


def is_clock_change(ticks: Array, axis: TimeAxis) -> bool:
    """Whether stamps that appear twice, in no stated zone, are hours that clocks repeated."""
    if axis.unit != "wall" or axis.step > DAY // 24 or len(ticks := np.unique(ticks)) > 5000:
        return False
    readings = (pd.DatetimeIndex((ticks - shift).view("M8[ns]")) for shift in (0, axis.step))
    return any(some_clock_repeats(list(each.floor("us").to_pydatetime())) for each in readings)
