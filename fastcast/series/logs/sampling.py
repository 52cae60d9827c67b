"""Finding the step of a log, whose stamps may jitter, be rounded or drift."""

import numpy as np

from fastcast.support.checks import Array

# A gap is a whole number of steps if it misses one by no more than this part of a step.
_JITTER = 1 / 3
# So large a share of the gaps may miss it, as the rows that a logger wrote late do.
_LATE_SHARE = 0.05
# Over a block of so many gaps, jitter cancels, and a rate that differs by this share shows.
_BLOCK_GAPS, _OTHER_RATE = 200, 0.02
# A longer gap is a pause, after which a logger need not keep to its earlier rhythm.
LONGEST_GAP = 10


def count_steps(gaps: Array, series: Array) -> tuple[float, Array] | None:
    """The step, and the steps in each of these positive gaps. None if they keep to no one step.

    Each gap is rounded on its own, so that a clock that drifts opens no holes.
    """
    step = float(np.quantile(gaps, 0.5, method="lower"))
    # Stamps in milliseconds of 128 Hz are 7 or 8 apart, and only their mean is the step.
    for _ in range(2):
        step = float(gaps[np.rint(gaps / step) == 1].mean())
    counts = np.rint(np.minimum(gaps / step, LONGEST_GAP + 1))
    misses = np.where(counts > LONGEST_GAP, 0, gaps / step - counts)
    if np.mean((np.abs(misses) > _JITTER) | (counts == 0)) > _LATE_SHARE:
        return None
    is_head = (np.diff(series, prepend=-1) != 0) | (np.arange(len(gaps)) % _BLOCK_GAPS == 0)
    drifts, sizes = (np.add.reduceat(each, np.flatnonzero(is_head)) for each in (misses, counts))
    if (np.abs(drifts) > 1 + _OTHER_RATE * sizes).any():
        return None
    return step, counts.astype(np.int64)
