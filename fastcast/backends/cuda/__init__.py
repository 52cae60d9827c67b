"""CUDA kernels, compiled at run time through CuPy."""

from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastcast.backends.evaluator import RowEvaluator
from fastcast.backends.protocol import (
    Engine,
    GramSum,
    RowKernel,
    TransformerKernel,
    TransitionKernels,
    WindowKernels,
)
from fastcast.backends.selection import cpu_backend
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import RowPlan, SparsePolynomial
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import import_extra


class CudaBackend:
    name = "cuda"

    def __init__(self) -> None:
        self._cupy = import_extra("cupy", "cuda12", "The CUDA back end")
        try:
            self._cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise RuntimeError(
                f"The CUDA back end finds no usable GPU ({error}). Check the driver with "
                "nvidia-smi, or use the native back end."
            ) from error
        from fastcast.backends.cuda import kernels, transfer

        self._kernels, self._transfer = kernels, transfer
        self._by_evaluator: WeakKeyDictionary[RowEvaluator, Any] = WeakKeyDictionary()

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        if isinstance(plan.expansion, SparsePolynomial):
            return cpu_backend().row_kernel(plan, dtype)
        kernel_for = self._uploaded(plan)
        return lambda X, out, threads: self._transfer.stream_through(kernel_for(dtype), X, out)

    @property
    def windows(self) -> WindowKernels:
        """These work on a few cache lines at a time, and stay on the CPU."""
        return cpu_backend().windows

    def gram_sum(self, columns: int) -> GramSum:
        return self._kernels.GramSum(columns)

    def transition(self, plan: Transition) -> TransitionKernels:
        """A step is too small for a GPU."""
        return cpu_backend().transition(plan)

    def engine(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> Engine:
        return cpu_backend().engine(plan, rls, filter)

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel:
        raise ValueError(
            "The CUDA back end does not score Transformers. Move the model's module_ to the GPU "
            "and pass engine='torch', or use the native back end."
        )

    def run_on_device(self, evaluator: RowEvaluator, X: Any, out: Any, first_row: int) -> Any:
        if evaluator not in self._by_evaluator:
            self._by_evaluator[evaluator] = self._uploaded(evaluator.plan)
        return self._transfer.run_on_device(
            evaluator, self._by_evaluator[evaluator], X, out, first_row
        )

    def to_device(self, values: Any) -> Any:
        return self._cupy.asarray(values)

    def _uploaded(self, plan: RowPlan) -> Callable[[np.dtype], Any]:
        """Uploads the weights once for each GPU and dtype."""
        on_device = cache(lambda dtype, device: self._kernels.device_kernel(plan, dtype))
        return lambda dtype: on_device(dtype, self._cupy.cuda.Device().id)
