"""Compiles a kernel with the C++ compiler, and runs it on CPU threads."""

import ctypes
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from cupy._array import read
from cupy.cuda import Device, get_current_stream, record

_LAUNCH = """
alignas(16) Real shared[1 << 16];
extern "C" void launch(Index blocks, Index threads, Real* x, Index row, Index column, Real* out,
                       Index step, Index rows, Real* scaling, Real* w, int* table, int* failed) {
  auto kernel = [=] { NAME(x, row, column, out, step, rows, scaling, w, table, failed); };
  auto call = [](void* data) { (*static_cast<decltype(kernel)*>(data))(); };
  run_grid(blocks, threads, sizeof(Real) == 4, call, &kernel);
}
"""
# A kernel's shared memory is static, so one launch runs at a time.
_running = threading.Lock()
# Only the second device has tensor cores, which are slow to imitate.
_ARCHITECTURES = 750, 900
_HERE = Path(__file__).parents[1]


def _library(*arguments, source=None):
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        command = ["c++", "-std=c++20", "-shared", "-fPIC", "-pthread", "-o", library.name]
        subprocess.run([*command, *arguments], input=source, text=True, check=True)
        return ctypes.CDLL(library.name, ctypes.RTLD_LOCAL if source else ctypes.RTLD_GLOBAL)


@cache
def _load_threads():
    _library(_HERE / "cuda_on_cpu.cpp")


@cache
def _compiled(source, name, architecture):
    _load_threads()
    text = f"#define __CUDA_ARCH__ {architecture}\n" + source + _LAUNCH.replace("NAME", name)
    return _library("-include", _HERE / "cuda_on_cpu.hpp", "-xc++", "-", source=text)


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name = code, name
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def __call__(self, grid, block, arguments, shared_mem=0):
        most = Device.attributes["MaxSharedMemoryPerBlockOptin"]
        fits = shared_mem <= self.max_dynamic_shared_size_bytes <= most
        if not (fits and grid[0] > 0 and 0 < block[0] <= 1024):
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
        x, row, column, out, step, rows, scaling, weights, table, failed = arguments
        assert all(type(each) is np.int64 for each in (row, column, step, rows))
        assert x.dtype == out.dtype == scaling.dtype == weights.dtype
        assert table.dtype == failed.dtype == np.int32
        assert all(read(each).flags.c_contiguous for each in (scaling, weights, table))
        values = [
            ctypes.c_int64(each)
            if type(each) is np.int64
            else read(each, writes=each is out or each is failed).ctypes
            for each in arguments
        ]
        stream = get_current_stream()
        record.launches.append((self._name, stream.device_id, stream.ptr))
        # Two blocks at most, so that each must stride over several tiles.
        sizes = map(ctypes.c_int64, (min(grid[0], 2), block[0]))
        with _running:
            library = _compiled(self._code, self._name, _ARCHITECTURES[stream.device_id])
            shared = np.frombuffer((ctypes.c_char * 2**18).in_dll(library, "shared"), np.uint8)
            shared[:] = 255  # NaN, until the kernel writes there
            library.launch(*sizes, *values)
            assert shared[shared_mem:].min() == 255, "the kernel wrote past its shared memory"
