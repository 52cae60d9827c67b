import numpy as np
from cupy.cuda import record


def empty_pinned(shape, dtype=float):
    record.pinned += 1
    return np.empty(shape, dtype)
