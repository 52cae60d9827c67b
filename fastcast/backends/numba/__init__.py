"""The fallback for machines without the native extension.

Kernels are serial and release the GIL, and Python threads share them out: Numba's own thread
pool does not survive a fork.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas

from fastcast import monomials
from fastcast.backends.numba import kernels
from fastcast.backends.operands import readout_rows, scaling_rows
from fastcast.backends.protocol import GramSum, RowKernel
from fastcast.backends.reference import ReferenceBackend
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.checks import Array
from fastcast.plans import ACTIVATIONS, Polynomial, RowPlan
from fastcast.windows import slices

_VALUES_PER_TASK = 2**21
# OpenBLAS starts no threads for a product with fewer multiplications than this.
_SERIAL_PRODUCT = 2**18


class NumbaBackend(ReferenceBackend):
    """A Transformer is matrix products, which Numba would hand to the same BLAS as NumPy."""

    name = "numba"

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        serial = _serial_kernel(plan, dtype)
        # Tasks do not depend on the thread count, so neither do the results.
        step = kernels.TILE * max(1, _VALUES_PER_TASK // plan.expansion.n_features // kernels.TILE)
        cost_per_row = plan.expansion.n_features * max(plan.n_inputs, plan.n_outputs)

        def task(X: Array, out: Array) -> bool:
            # One layout and one writeability, so that Numba compiles one version.
            X = np.ascontiguousarray(X).view()
            X.flags.writeable = False
            if out.flags.c_contiguous:
                return serial(X, out)
            result = np.empty_like(out, order="C")
            finite = serial(X, result)
            out[...] = result
            return finite

        def kernel(X: Array, out: Array, threads: int) -> bool:
            if len(X) * cost_per_row < _SERIAL_PRODUCT:
                return task(X, out)
            with blas_threads(1):
                return all(on_threads(lambda part: task(X[part], out[part]), slices(len(X), step)))

        return kernel

    def gram_sum(self, columns: int) -> GramSum:
        return _BlasGramSum(columns)


def _serial_kernel(plan: RowPlan, dtype: np.dtype) -> Callable[[Array, Array], bool]:
    expansion, scaling = plan.expansion, scaling_rows(plan, dtype)
    if isinstance(expansion, Polynomial):
        if plan.readout:
            stems, readout = monomials.stems(expansion), readout_rows(plan, dtype)
            return partial(kernels.score_polynomial, scaling, stems, readout)
        runs = monomials.runs(expansion).astype(np.uint64)
        return partial(kernels.expand_polynomial, scaling, runs, int(expansion.include_bias))
    layer = (
        np.array(expansion.weights, dtype, order="C"),
        np.array(expansion.bias, dtype),
        ACTIVATIONS.index(str(expansion.activation)),
    )
    readout = readout_rows(plan, dtype) if plan.readout else np.empty((0, 0), dtype)
    return partial(kernels.run_elm, scaling, *layer, readout)


class _BlasGramSum:
    def __init__(self, columns: int) -> None:
        self._upper = np.zeros((columns, columns), order="F")

    def add(
        self, left: Array, right: Array, shift: Array, root_weight: Array | None, threads: int
    ) -> None:
        weight = np.ones(len(left)) if root_weight is None else np.array(root_weight)
        Z = kernels.gram_block(left, np.array(right, order="C"), shift, weight)
        self._upper = blas.dsyrk(1.0, Z.T, 1.0, self._upper, overwrite_c=True)

    def total(self) -> Array:
        return self._upper + np.triu(self._upper, 1).T
