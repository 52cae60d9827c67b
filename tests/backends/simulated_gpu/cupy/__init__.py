"""A stand-in for CuPy that runs fastcast's CUDA source on the CPU.

It checks indexing, barriers and the Python around the kernels. It says nothing of streams, of
speed, or of how the real CuPy behaves.
"""

import ctypes
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
from numpy import argmin, isfinite, may_share_memory  # noqa: F401


class ndarray(np.ndarray):
    def __dlpack_device__(self):
        return 2, 0

    def set(self, host, stream):
        self[...] = host

    def get(self, stream=None, out=None, blocking=True):
        if out is None:
            return np.array(self)
        out[...] = self
        return out


def asarray(values):
    return np.array(values).view(ndarray)


def empty(shape, dtype):
    return asarray(np.full(shape, np.nan, dtype))


def zeros(shape, dtype=float):
    return asarray(np.zeros(shape, dtype))


def ones(shape):
    return asarray(np.ones(shape))


asnumpy = np.array


class _Handle(nullcontext):
    id = 0

    def __init__(self, *arguments, **options):
        super().__init__()

    def synchronize(self):
        pass


cuda = SimpleNamespace(
    Device=_Handle,
    Stream=_Handle,
    get_current_stream=_Handle,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
)

_LAUNCH = """
extern "C" void launch(Index blocks, Index threads, Real* x, Index row, Index column, Real* out,
                       Index step, Index rows, Real* scaling, Real* w, int* table, int* failed) {
  run_grid(blocks, threads,
           [=] { NAME(x, row, column, out, step, rows, scaling, w, table, failed); });
}
"""


class RawKernel:
    _libraries: ClassVar = {}

    def __init__(self, source, name, options):
        if source not in self._libraries:
            shim = Path(__file__).parents[1] / "cuda_on_cpu.hpp"
            with tempfile.NamedTemporaryFile(suffix=".so") as library:
                command = ["c++", "-std=c++20", "-shared", "-fPIC", "-pthread", "-include", shim]
                text = source + _LAUNCH.replace("NAME", name)
                subprocess.run(
                    [*command, "-xc++", "-", "-o", library.name], input=text, text=True, check=True
                )
                self._libraries[source] = ctypes.CDLL(library.name)
        self._launch = self._libraries[source].launch

    def __call__(self, grid, block, arguments):
        # Two blocks at most, so that each must stride over several tiles.
        values = min(grid[0], 2), block[0], *arguments
        assert all(isinstance(each, ndarray | int | np.int64) for each in values)
        self._launch(*(each.ctypes if np.ndim(each) else ctypes.c_int64(each) for each in values))
