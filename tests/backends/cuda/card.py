"""Whether there is a card, asked of its driver, so that a broken CuPy cannot pass for none."""

import ctypes
from functools import cache

import pytest

from fastcast.backends.selection import named_backend


@cache
def has_card():
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )


def require_card():
    if not has_card():
        pytest.skip("needs a CUDA GPU")


def require_cuda_backend():
    """With a card, a back end that does not start is a failure."""
    try:
        named_backend("cuda")
    except (ImportError, RuntimeError):
        require_card()
        raise


def send_small_work_to_the_gpu(patch):
    """Tests are small, and would otherwise check the CPU's kernels under the name of CUDA."""
    patch.setattr("fastcast.backends.cuda.placement.LEAST_WORK", 0)
