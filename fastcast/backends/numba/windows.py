"""The statistics of windows, compiled. Gathering them is the part that NumPy is slow at."""

import numpy as np

from fastcast.backends.numba.activations import compiled, inlined
from fastcast.plans.windows import MOST_SORTED, PanelWindows, Statistic
from fastcast.support.checks import Array

_, CHANGE, ZEROS, PRESENT, CONTRAST, MEDIAN, LOW, HIGH = map(int, Statistic)


def window_statistics(windows: PanelWindows, table: Array) -> Array:
    # Writable copies in C order, so that Numba compiles one version.
    indices = (np.array(each, np.int64, order="C") for each in (*windows[3:], table))
    values = np.require(windows.values, np.float64, ["C", "W"])
    return _statistics(values, windows.past_channels, windows.horizon, *indices)


@inlined
def _at(values: Array, start: int, end: int, row: int) -> float:
    return values[row] if start <= row < end else np.nan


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
    for window, origin in enumerate(origins):
        for column in range(len(table)):
            statistic, channel, period, offset, count, stride, lag = table[column]
            channel = targets[window] if channel < 0 else channel
            own, start, end = (
                values[channel],
                starts[window],
                origin + horizon * (channel >= past_channels),
            )
            for sample, step in enumerate(steps[window]):
                row = offset + origin + (period * step if period <= 1 else step % period - period)
                total, n = 0.0, 0
                for _ in range(min(count, max(0, row - start) // stride + 1)):
                    term = _at(own, start, end, row)
                    if statistic == CHANGE:
                        term = abs(term - _at(own, start, end, row - lag))
                    row -= stride
                    if term != term:
                        continue
                    total += (term == 0) * 1.0 if statistic == ZEROS else term
                    if statistic >= MEDIAN:
                        at = n
                        while at and ordered[at - 1] > term:
                            ordered[at], at = ordered[at - 1], at - 1
                        ordered[at] = term
                    n += 1
                result = total / n
                if statistic == PRESENT:
                    result = n / count
                elif statistic == CONTRAST:
                    result = _at(own, start, end, origin + step) - result
                elif n and statistic == MEDIAN:
                    result = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
                elif n and statistic > MEDIAN:
                    result = ordered[0 if statistic == LOW else n - 1]
                out[window * steps.shape[1] + sample, column] = result
    return out
