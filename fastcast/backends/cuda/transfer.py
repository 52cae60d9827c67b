"""Passes GPU arrays to a kernel in place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from fastcast.backends.cuda.kernels import DeviceKernel
from fastcast.backends.evaluator import RowEvaluator
from fastcast.support import checks
from fastcast.support.checks import Array


def device_of(X: Any) -> Any:
    return cupy.cuda.Device(X.__dlpack_device__()[1])


@contextmanager
def _on_stream_of(X: Any) -> Iterator[None]:
    """Selects the device and stream of X, so that our work is ordered with the caller's."""
    with device_of(X):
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

    return like.new_empty(shape, dtype=getattr(torch, dtype.name))


def _checked_out(out: Any, x: Any, shape: tuple[int, int]) -> Any:
    if not checks.is_on_gpu(out) or out.__dlpack_device__()[1] != x.__dlpack_device__()[1]:
        raise TypeError("out must be an array on the same GPU as X.")
    target = _view(out)
    checks.require_shape(target, shape, x.dtype)
    if len(x) and np.shares_memory(_addresses(target), _addresses(x)):
        raise ValueError(checks.OVERLAP)
    return out


def _addresses(array: Any) -> Array:
    """An array at the same addresses, for NumPy to compare. Reading or printing it would crash.

    CuPy's own test takes any two DLPack imports that start at different addresses to be apart.
    """
    layout = {"shape": array.shape, "strides": array.strides, "typestr": array.dtype.str}
    interface = layout | {"data": (array.data.ptr, True), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
