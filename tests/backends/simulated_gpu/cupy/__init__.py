"""A stand-in for CuPy 14 that runs fastcast's CUDA source on the CPU, and refuses what CuPy does.

Its arrays are not NumPy's, and each lies on one of two devices. Work is done at once, but memory
that one stream wrote cannot be used on another until the first is synchronised. It says nothing of
speed, or of the accuracy of CUDA's mathematical functions.
"""

from types import SimpleNamespace

import numpy as np

from cupy import cuda
from cupy._array import asarray, asnumpy, created, from_dlpack, may_share_memory, ndarray, read
from cupy._kernel import RawKernel

__all__ = ["RawKernel", "asarray", "asnumpy", "cuda", "from_dlpack", "may_share_memory", "ndarray"]


def empty(shape, dtype=float):
    """Every byte is 255, which is NaN in a float."""
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 255
    return created(values)


def zeros(shape, dtype=float):
    return created(np.zeros(shape, dtype))


def ones(shape, dtype=float):
    return created(np.ones(shape, dtype))


def isfinite(array):
    return created(np.isfinite(read(array)))


def argmin(array):
    return created(np.argmin(read(array)))


def get_default_memory_pool():
    """This pool reuses nothing, and frees nothing."""
    return SimpleNamespace(
        total_bytes=lambda: cuda.record.allocated_bytes, free_all_blocks=lambda: None
    )
