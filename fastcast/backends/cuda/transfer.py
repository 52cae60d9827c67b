"""Passes GPU arrays to a kernel in place, and host arrays in chunks of pinned memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cupy
import cupyx
import numpy as np

from fastcast.backends.cuda.kernels import DeviceKernel
from fastcast.backends.evaluator import RowEvaluator
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

_CHUNK_BYTES = 2**26


@contextmanager
def _on_stream_of(X: Any) -> Iterator[None]:
    """Selects the device and stream of X, so that our work is ordered with the caller's."""
    with cupy.cuda.Device(X.__dlpack_device__()[1]):
        if not hasattr(X, "detach"):
            yield
            return
        import torch

        pointer = torch.cuda.current_stream(X.device).cuda_stream
        with cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, pointer))):
            yield


def _view(array: Any) -> Any:
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)


def run_on_device(
    evaluator: RowEvaluator,
    kernel_for: Callable[[np.dtype], DeviceKernel],
    X: Any,
    out: Any,
    first_row: int,
) -> Any:
    checks.require_matrix(X, evaluator.owner, evaluator.plan.n_inputs)
    with _on_stream_of(X):
        x = _view(X)
        checks.as_numbers(np.empty(0, x.dtype), "X")
        x = x.astype(checks.float_type(x.dtype), copy=False)
        shape = len(x), evaluator.plan.n_outputs
        out = _allocate(X, shape, x.dtype) if out is None else _checked_out(out, x, shape)
        target = _view(out)
        direct = target.strides[1] == x.itemsize or shape[1] == 1
        result, failed = target if direct else cupy.empty(shape, x.dtype), cupy.zeros(1, np.int32)
        if len(x):
            kernel_for(x.dtype)(x, result, failed)
        # A polynomial of degree 0 never reads X, so its output would not reveal a NaN there.
        unchecked = not evaluator.plan.expansion.has_kernel
        if failed[0] or (unchecked and not cupy.isfinite(x).all()):
            row = int(cupy.argmin(cupy.isfinite(x).all(axis=1) & cupy.isfinite(result).all(axis=1)))
            bad_x, bad_result = (cupy.asnumpy(each[row : row + 1]) for each in (x, result))
            evaluator.explain_failure(bad_x, bad_result, first_row + row)
        if not direct:
            target[...] = result
    return out


def _allocate(like: Any, shape: tuple[int, int], dtype: np.dtype) -> Any:
    size = shape[0] * shape[1] * dtype.itemsize
    if size > 2**30 and size > (total := cupy.cuda.Device().mem_info[1]):
        raise ValueError(
            f"The result, {shape[0]:,} rows of {shape[1]:,} columns, would take {size / 1e9:,.1f} "
            f"GB of memory, and this GPU has {total / 1e9:.1f} GB. Work on fewer rows at a time."
        )
    if not hasattr(like, "detach"):
        return cupy.empty(shape, dtype)
    import torch

    return torch.empty(shape, dtype=getattr(torch, dtype.name), device=like.device)


def _checked_out(out: Any, x: Any, shape: tuple[int, int]) -> Any:
    if not checks.is_on_gpu(out) or out.__dlpack_device__()[1] != x.__dlpack_device__()[1]:
        raise TypeError("out must be an array on the same GPU as X.")
    target = _view(out)
    checks.require_shape(target, shape, x.dtype)
    if cupy.may_share_memory(target, x):
        raise ValueError(checks.OVERLAP)
    return out


def stream_through(kernel: DeviceKernel, X: Array, out: Array) -> bool:
    """Two streams take turns, so that one chunk is copied while the other is computed."""
    step = max(1, _CHUNK_BYTES // (X.itemsize * (X.shape[1] + out.shape[1])))
    parts = list(slices(len(X), step))
    buffers = [_StreamBuffers(min(step, len(X)), X, out) for _ in parts[:2]]
    for turn, part in enumerate(parts):
        buffers[turn % 2].collect()
        buffers[turn % 2].start(kernel, X[part], out[part])
    for each in buffers:
        each.collect()
    return not any(each.failed[0] for each in buffers)


class _StreamBuffers:
    def __init__(self, rows: int, X: Array, out: Array) -> None:
        self._stream, self._pending = cupy.cuda.Stream(non_blocking=True), out[:0]
        shapes = [(rows, each.shape[1]) for each in (X, out)]
        self._pinned = [cupyx.empty_pinned(shape, X.dtype) for shape in shapes]
        with self._stream:
            self._device = [cupy.empty(shape, X.dtype) for shape in shapes]
            self.failed = cupy.zeros(1, np.int32)

    def start(self, kernel: DeviceKernel, X: Array, out: Array) -> None:
        x_pinned, out_pinned = (each[: len(X)] for each in self._pinned)
        x, result = (each[: len(X)] for each in self._device)
        x_pinned[...], self._pending = X, out
        with self._stream:
            x.set(x_pinned, self._stream)
            kernel(x, result, self.failed)
            result.get(self._stream, out=out_pinned, blocking=False)

    def collect(self) -> None:
        self._stream.synchronize()
        self._pending[...] = self._pinned[1][: len(self._pending)]
        self._pending = self._pending[:0]
