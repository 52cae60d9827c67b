"""Runs a plan on the current CUDA stream, as one fused kernel or through cuBLAS in blocks."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupy import cublas

from fastcast.backends import protocol
from fastcast.backends.cuda import programs
from fastcast.backends.cuda.placement import is_worth_sending, runs_on_gpu
from fastcast.backends.operands import hidden_layer
from fastcast.backends.selection import cpu_backend
from fastcast.backends.threads import get_num_threads
from fastcast.plans.rows import ELM, Polynomial, RowPlan
from fastcast.support.indexing import slices

DeviceKernel = Callable[[Any, Any, Any], None]
"""(X, out, failed) fills out, and sets failed[0] if any of it is not finite."""

_MOST_BLOCKS = 2**16
# The kernels of a block of features should outlast their launches from Python.
_BLOCK_BYTES = 2**28


def device_kernel(plan: RowPlan, dtype: np.dtype) -> DeviceKernel:
    if not runs_on_gpu(plan):
        return _through_host(plan, dtype)
    shared_bytes = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
    program = programs.fused(plan, dtype, shared_bytes)
    kernel = _launcher(program) if program else _in_blocks(plan, dtype)
    cupy.cuda.get_current_stream().synchronize()  # the weights may next be read on another stream
    return kernel


def _launcher(program: programs.Program) -> DeviceKernel:
    compiled = cupy.RawKernel(program.source, program.name, options=("--std=c++17",))
    shared_bytes = program.shared * program.scaling.itemsize
    compiled.max_dynamic_shared_size_bytes = shared_bytes
    constants = [cupy.asarray(each) for each in (program.scaling, program.weights, program.table)]

    def launch(X: Any, out: Any, failed: Any) -> None:
        x_row, x_column, out_row = (
            np.int64(each // X.itemsize) for each in (*X.strides, out.strides[0])
        )
        blocks = min(-(-len(X) // program.tile), _MOST_BLOCKS)
        arguments = X, x_row, x_column, out, out_row, np.int64(len(X)), *constants, failed
        compiled((blocks,), (program.threads,), arguments, shared_mem=shared_bytes)

    return launch


def _product(a: Any, b: Any, out: Any = None) -> Any:
    """Returns a @ b, added to `out` if given. Unlike matmul, gemm never rounds to TF32."""
    if out is None:
        return cublas.gemm("N", "N", a, b, cupy.empty((len(a), b.shape[1]), a.dtype))
    return cublas.gemm("N", "N", a, b, out, beta=1.0)


def _in_blocks(plan: RowPlan, dtype: np.dtype) -> DeviceKernel:
    expansion, n = plan.expansion, plan.n_inputs
    # Other expansions begin with the scaled inputs, which are a polynomial of degree 1.
    first = expansion if isinstance(expansion, Polynomial) else Polynomial(n, 1, include_bias=False)
    expand = _launcher(programs.polynomial_transform(plan, first, dtype))
    layer = hidden_layer(expansion)
    hidden = _hidden_kernel(layer, dtype) if len(layer.bias) else None
    step = max(256, _BLOCK_BYTES // (dtype.itemsize * (expansion.n_features + plan.n_outputs)))
    if plan.readout:
        parts = np.split(plan.readout.weights.astype(dtype, order="C"), [first.n_features])
        head, tail = map(cupy.asarray, parts)
        finish = _launcher(programs.bias_activate(plan.readout.intercept, "identity", dtype))

    def kernel(X: Any, out: Any, failed: Any) -> None:
        for part in slices(len(X), step):
            x, result = cupy.empty((part.stop - part.start, first.n_features), dtype), out[part]
            expand(X[part], x, failed)
            if not plan.readout:
                result[:, :n] = x
                if hidden:
                    hidden(x, result[:, n:], failed)
                continue
            total = _product(x, head)
            if hidden:
                nodes = cupy.empty((len(x), len(tail)), dtype)
                hidden(x, nodes, failed)
                total = _product(nodes, tail, total)
            finish(total, result, failed)

    return kernel


def _hidden_kernel(elm: ELM, dtype: np.dtype) -> DeviceKernel:
    weights, custom = cupy.asarray(elm.weights.astype(dtype, order="C")), elm.activation
    named = "identity" if callable(custom) else custom
    activate = _launcher(programs.bias_activate(elm.bias, named, dtype))

    def layer(x: Any, out: Any, failed: Any) -> None:
        activate(_product(x, weights), out, failed)
        if callable(custom):
            out[...] = custom(out)
            failed |= ~cupy.isfinite(out).all()

    return layer


def _through_host(plan: RowPlan, dtype: np.dtype) -> DeviceKernel:
    on_cpu = cpu_backend().row_kernel(plan, dtype)

    def kernel(X: Any, out: Any, failed: Any) -> None:
        result = np.empty(out.shape, dtype)
        if not on_cpu(X.get(), result, get_num_threads()):
            failed[0] = 1
        out[...] = cupy.asarray(result)

    return kernel


class GramSum:
    """Sums large blocks, and those that are there already, on the GPU, and the rest `on_cpu`."""

    def __init__(self, columns: int, on_cpu: protocol.GramSum) -> None:
        self._columns, self._on_cpu = columns, on_cpu
        self._sum: Any = None

    def add(self, left: Any, right: Any, shift: Any, root_weight: Any, threads: int) -> None:
        if isinstance(left, np.ndarray) and not is_worth_sending(len(left) * self._columns**2):
            self._on_cpu.add(left, right, shift, root_weight, threads)
            return
        if self._sum is None:
            self._sum = cupy.zeros((self._columns, self._columns))
        Z = cupy.ones((len(left), self._columns))
        Z[:, : left.shape[1]], Z[:, left.shape[1] : -1] = cupy.asarray(left), cupy.asarray(right)
        Z[:, :-1] -= cupy.asarray(shift)
        if root_weight is not None:
            Z *= cupy.asarray(root_weight)[:, None]
        cublas.gemm("T", "N", Z, Z, self._sum, beta=1.0)

    def total(self) -> Any:
        total = self._on_cpu.total()
        return total if self._sum is None else total + self._sum.get()
