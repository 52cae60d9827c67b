"""The statistics of windows, compiled. Gathering them is the part that NumPy is slow at."""

import numpy as np

from fastcast.backends.numba.activations import compiled, inlined, reordering
from fastcast.plans.windows import MOST_SORTED, PanelWindows, Statistic
from fastcast.support.checks import Array

_, CHANGE, ZEROS, PRESENT, CONTRAST, MEDIAN, LOW, HIGH = map(int, Statistic)


def window_statistics(windows: PanelWindows, table: Array) -> Array:
    # Writable copies in C order, so that Numba compiles one version.
    indices = (np.array(each, np.int64, order="C") for each in (*windows[3:], table))
    values = np.require(windows.values, np.float64, ["C", "W"])
    return _statistics(values, windows.past_channels, windows.horizon, *indices)


@compiled
def _statistics(
    values: Array,
    past_channels: int,
    horizon: int,
    targets: Array,
    starts: Array,
    origins: Array,
    steps: Array,
    table: Array,
) -> Array:
    out, ordered = np.empty((steps.size, len(table))), np.empty(MOST_SORTED)
    for column in range(len(table)):
        statistic, named, period, offset, count, stride, lag = table[column]
        lag *= statistic == CHANGE
        for window, origin in enumerate(origins):
            channel = targets[window] if named < 0 else named
            start, end = starts[window], origin + horizon * (channel >= past_channels)
            for sample in range(steps.shape[1]):
                step = steps[window, sample]
                row = offset + origin + (period * step if period <= 1 else step % period - period)
                # Only the rows that the window may read are visited, oldest first.
                late = 0 if row < end else (row - end) // stride + 1
                row, rows = row - late * stride, count - late
                if row - (rows - 1) * stride < start + lag:
                    rows = (row - start - lag) // stride + 1
                first = row - (rows - 1) * stride
                if statistic >= MEDIAN:
                    result = _order_statistic(
                        values, channel, first, rows, stride, statistic, ordered
                    )
                else:
                    total, n = _sum(values, channel, first, rows, stride, statistic, lag)
                    result = n / count if statistic == PRESENT else total / n
                if statistic == CONTRAST:
                    is_known = start <= origin + step < end
                    result = values[channel, origin + step] - result if is_known else np.nan
                out[window * steps.shape[1] + sample, column] = result
    return out


@inlined
def _order_statistic(
    values: Array, channel: int, first: int, rows: int, stride: int, statistic: int, ordered: Array
) -> float:
    n = 0
    for i in range(rows):
        term, at = values[channel, first + i * stride], n
        if term == term:
            while at and ordered[at - 1] > term:
                ordered[at], at = ordered[at - 1], at - 1
            ordered[at], n = term, n + 1
    if not n:
        return np.nan
    if statistic == MEDIAN:
        return (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
    return ordered[0 if statistic == LOW else n - 1]


@reordering
def _sum(
    values: Array, channel: int, first: int, rows: int, stride: int, statistic: int, lag: int
) -> tuple[float, float]:
    """Of the terms that are present, and their count. Unsigned indices spare the loop its test for
    negative ones."""
    total, n, own = 0.0, 0.0, np.uint64(channel)
    for i in range(rows):
        term = values[own, np.uint64(first + i * stride)]
        if statistic == CHANGE:
            term = abs(term - values[own, np.uint64(first - lag + i * stride)])
        is_present = term == term
        if statistic == ZEROS:
            term = 1.0 if term == 0 else 0.0
        total += term if is_present else 0.0
        n += 1.0 if is_present else 0.0
    return total, n
