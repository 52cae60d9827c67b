"""Applies a RowPlan to users' arrays on the current back end."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends.protocol import Backend, RowKernel
from fastcast.backends.selection import chosen_backend, current_backend, named_backend
from fastcast.backends.threads import get_num_threads
from fastcast.plans.rows import ELM, Linear, RowPlan
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.memory import require_memory

# A block of this many features stays in cache while a custom activation runs on it.
_CALLBACK_BLOCK_VALUES = 2**17


class RowEvaluator:
    """Checks the arguments, keeps a kernel for each back end and dtype, and explains failures."""

    def __init__(self, plan: RowPlan, owner: str = "the model") -> None:
        self.plan, self.owner = plan, owner
        self._n_inputs, self._n_outputs = plan.n_inputs, plan.n_outputs
        self._rows_worth_checking = 2**25 // self._n_outputs
        self._kernels: dict[tuple[Backend | None, np.dtype], RowKernel] = {}
        self._fast_paths: dict[Backend | None, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RowEvaluator, (self.plan, self.owner)

    def run(self, X: Any, out: Array | None = None, first_row: int = 0) -> Array:
        """`first_row` is where X starts in the caller's data, for error messages."""
        # One row takes under a microsecond, so the kernel gets a chance before any Python check.
        if out is None and (try_run := self._fast_paths.get(chosen_backend.get())):
            result = try_run(X, get_num_threads())
            if result is not None:
                return result
        if checks.is_on_gpu(X):
            gpu: Any = named_backend("cuda")
            return gpu.run_on_device(self, X, out, first_row)
        X = checks.as_floats(X, "X")
        checks.require_matrix(X, self.owner, self._n_inputs)
        kernel, rows = self._kernel(X.dtype), len(X)
        self._fast_paths[chosen_backend.get()] = getattr(kernel, "try_run", None)
        if out is None:
            if rows > self._rows_worth_checking:
                self.require_room(rows, X.itemsize)
            out = np.empty((rows, self._n_outputs), X.dtype)
        else:
            checks.require_out(out, (rows, self._n_outputs), X.dtype)
            checks.require_apart(out, X)
            if not out.flags.aligned or (out.strides[1] != out.itemsize and out.size > rows):
                out[...] = self.run(X, None, first_row)
                return out
        if not kernel(X, out, get_num_threads()):
            self.explain_failure(X, out, first_row)
        return out

    def _kernel(self, dtype: np.dtype) -> RowKernel:
        key = chosen_backend.get(), dtype
        if key not in self._kernels:
            self._kernels[key] = compile_plan(current_backend(), self.plan, dtype)
        return self._kernels[key]

    def require_room(self, rows: int, itemsize: int) -> None:
        require_memory(
            rows * self._n_outputs * itemsize,
            f"The result, {rows:,} rows of {self._n_outputs:,} columns,",
            "Work on fewer rows at a time, or use FeatureRidge, which never forms the features.",
        )

    @staticmethod
    def explain_failure(X: Array, out: Array, first_row: int) -> None:
        checks.require_finite(X, "X", first_row)
        row = int(np.argmin(np.isfinite(out).all(axis=1)))
        raise ValueError(
            f"Row {first_row + row} of X, with values up to {np.abs(X[row]).max():.3g}, gives NaN "
            f"or infinity: the features overflow {X.dtype}, or the activation is undefined there. "
            "Scale the inputs down, or pass float64."
        )


def compile_plan(backend: Backend, plan: RowPlan, dtype: np.dtype) -> RowKernel:
    """The back end's kernel or, for a custom activation or degree 0, one that uses Python."""
    if plan.expansion.has_kernel:
        return backend.row_kernel(plan, dtype)
    if isinstance(plan.expansion, ELM):
        return _callback_kernel(backend, plan, plan.expansion, dtype)
    return _constant_kernel(plan)


def _constant_kernel(plan: RowPlan) -> RowKernel:
    value = plan.readout.weights[0] + plan.readout.intercept if plan.readout else 1

    def kernel(X: Array, out: Array, threads: int) -> bool:
        out[...] = value
        return bool(np.isfinite(X).all())

    return kernel


def _callback_kernel(backend: Backend, plan: RowPlan, elm: ELM, dtype: np.dtype) -> RowKernel:
    """Runs the projection and the readout on the back end, and the activation in Python."""
    activation: Any = elm.activation
    project = backend.row_kernel(RowPlan(replace(elm, activation="identity"), plan.scaling), dtype)
    linear = RowPlan(Linear(elm.n_features), readout=plan.readout)
    read_out = backend.row_kernel(linear, dtype) if plan.readout else None
    step = max(48, _CALLBACK_BLOCK_VALUES // elm.n_features)

    def kernel(X: Array, out: Array, threads: int) -> bool:
        finite = True
        for start in range(0, len(X), step):
            x, result = X[start : start + step], out[start : start + step]
            features = np.empty((len(x), elm.n_features), dtype) if read_out else result
            finite &= project(x, features, 1)
            hidden = features[:, elm.n_inputs :]
            activated = np.asarray(activation(hidden))
            if activated.shape != hidden.shape:
                raise ValueError(
                    f"The activation must act element-wise, but turned shape {hidden.shape} into "
                    f"{activated.shape}."
                )
            hidden[...] = activated
            finite &= read_out(features, result, 1) if read_out else bool(np.isfinite(hidden).all())
        return finite

    return kernel
