"""The fallback for machines without the native extension.

Kernels are serial and release the GIL, and Python threads share them out: Numba's own thread
pool does not survive a fork.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcast.backends.numba import kernels
from fastcast.backends.numba.engine import NumbaEngine
from fastcast.backends.numba.gauss_newton import NumbaProblem
from fastcast.backends.numba.gram import NumbaGramSum
from fastcast.backends.numba.network import train_network
from fastcast.backends.numba.theta import forecast_rows
from fastcast.backends.numba.transformer import transformer_kernel
from fastcast.backends.numba.transition import NumbaTransition
from fastcast.backends.numba.windows import window_statistics
from fastcast.backends.operands import hidden_layer, readout_rows, scaling_rows
from fastcast.backends.protocol import (
    Engine,
    GramSum,
    RowKernel,
    TransformerKernel,
    TransitionKernels,
)
from fastcast.backends.reference import ReferenceBackend, ReferenceWindowKernels
from fastcast.backends.reference.gauss_newton import Problem
from fastcast.backends.reference.theta import theta
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.plans.control import ControlPlan
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import MONOMIALS, RowPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array
from fastcast.support.indexing import even_slices

_COST_PER_TASK = 2**25
# BLAS repacks the weights for each task, which fewer rows would not repay.
_FEWEST_TASK_ROWS = 256
# OpenBLAS starts no threads for a product with fewer multiplications than this.
_SERIAL_PRODUCT = 2**18
# With more outputs or fewer rows, forming a polynomial's features for BLAS beats Horner's rule.
_MOST_HORNER_OUTPUTS, _FEWEST_HORNER_ROWS = 6, 16


class _NumbaWindowKernels(ReferenceWindowKernels):
    """NumPy does the others well enough, since they work across windows."""

    statistics = staticmethod(window_statistics)
    theta = staticmethod(partial(theta, forecast=forecast_rows))
    train_network = staticmethod(train_network)


class NumbaBackend(ReferenceBackend):
    name = "numba"
    windows = _NumbaWindowKernels()

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        return _ThreadedKernel(plan, dtype)

    def gram_sum(self, columns: int) -> GramSum:
        return NumbaGramSum(columns)

    def transition(self, plan: Transition) -> TransitionKernels:
        return NumbaTransition(plan) if plan.row.expansion.has_kernel else super().transition(plan)

    def engine(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> Engine:
        has_kernel = plan.row.expansion.has_kernel
        return NumbaEngine(plan, rls, filter) if has_kernel else super().engine(plan, rls, filter)

    def _problem(self, plan: ControlPlan) -> Problem:
        return NumbaProblem(plan)

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel:
        return transformer_kernel(plan)


class _ThreadedKernel:
    def __init__(self, plan: RowPlan, dtype: np.dtype) -> None:
        self._serial, self._dtype = _serial_kernel(plan, dtype), dtype
        self._by_columns = _uses_horner(plan)
        self._n_inputs, self._n_outputs = plan.n_inputs, plan.n_outputs
        width = plan.expansion.n_features
        nodes = len(hidden_layer(plan.expansion).bias)
        products = nodes * plan.n_inputs + width * (plan.n_outputs if plan.readout else 1)
        self._few_rows = _SERIAL_PRODUCT // products
        # The split into tasks ignores the thread count, so the results do not depend on it.
        rows = _COST_PER_TASK // (products + 20 * (width + plan.n_outputs))
        self._task_rows = max(_FEWEST_TASK_ROWS, rows)

    def __call__(self, X: Array, out: Array, threads: int) -> bool:
        if len(X) <= self._few_rows:
            return self._task(X, out)
        with blas_threads(1):
            parts = even_slices(len(X), self._task_rows)
            return all(on_threads(lambda part: self._task(X[part], out[part]), parts))

    def try_run(self, X: Any, threads: int) -> Array | None:
        if type(X) is not np.ndarray or X.dtype is not self._dtype or X.ndim != 2:
            return None
        if X.shape[1] != self._n_inputs or len(X) > self._few_rows:
            return None
        out = np.empty((len(X), self._n_outputs), self._dtype)
        return out if self._serial(X if X.flags.carray else X.copy(), out) else None

    def _task(self, X: Array, out: Array) -> bool:
        is_readable = self._by_columns and X.flags.behaved and len(X) >= _FEWEST_HORNER_ROWS
        if not (X.flags.carray or is_readable):
            X = kernels.in_c_order(X) if abs(X.strides[0]) < abs(X.strides[1]) else X.copy()
        if out.flags.c_contiguous:
            return self._serial(X, out)
        result = np.empty_like(out, order="C")
        finite = self._serial(X, result)
        out[...] = result
        return finite


def _uses_horner(plan: RowPlan) -> bool:
    is_scored = isinstance(plan.expansion, MONOMIALS) and plan.readout is not None
    return is_scored and plan.n_outputs <= _MOST_HORNER_OUTPUTS


def _serial_kernel(plan: RowPlan, dtype: np.dtype) -> Callable[[Array, Array], bool]:
    """The kernel takes only writable arrays in C order, so that Numba compiles it once. Horner's
    rule reads columns, and so is also compiled for other orders."""
    expansion, scaling = plan.expansion, scaling_rows(plan, dtype)
    readout = readout_rows(plan, dtype) if plan.readout else np.empty((0, 0), dtype)
    segments, stems, layer, activation = kernels.expansion_operands(expansion, dtype)
    if not len(stems):
        return partial(kernels.run_elm, scaling, layer, activation, readout)
    if not plan.readout:
        return partial(kernels.expand_polynomial, scaling, segments, int(expansion.include_bias))
    by_product = partial(kernels.expand_and_score, scaling, segments, readout)
    if not _uses_horner(plan):
        return by_product
    by_horner = partial(kernels.score_polynomial, scaling, stems, readout)
    return lambda X, out: (by_product if len(X) < _FEWEST_HORNER_ROWS else by_horner)(X, out)
