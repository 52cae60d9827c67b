"""Sums over groups."""

import numpy as np
from scipy.sparse import csr_array

from fastcast.support.checks import Array


def sum_by(groups: Array, values: Array, count: int) -> Array:
    """Over the first axis, for `count` groups. It is many times faster than `np.add.at`."""
    n = len(groups)
    members = csr_array((np.ones(n), (groups, np.arange(n))), (count, n))
    sums = members @ values.reshape(n, np.prod(values.shape[1:], dtype=int))
    return sums.reshape(count, *values.shape[1:])
