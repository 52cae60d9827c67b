"""NumPy functions for one short series at a time, where the checks of the general ones take ten
times as long as their work."""

import numpy as np

from fastcast.support.checks import Array


def median(values: Array) -> float:
    """Of values of which none is missing."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def pick(values: Array, columns: Array) -> Array:
    """These columns of each row, or of the one series."""
    return values[columns] if values.ndim == 1 else values[np.arange(len(values))[:, None], columns]
