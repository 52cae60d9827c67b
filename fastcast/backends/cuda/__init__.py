"""CUDA kernels, compiled at run time through CuPy."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastcast.backends.cuda.placement import is_worth_sending, runs_on_gpu, work_of_a_row
from fastcast.backends.evaluator import RowEvaluator
from fastcast.backends.protocol import GramSum, RowKernel
from fastcast.backends.selection import cpu_backend
from fastcast.plans.rows import RowPlan
from fastcast.support.checks import Array, import_extra


class CudaBackend:
    """Runs row plans and Gram sums on the GPU, and hands all else to the CPU's back end."""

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
        from fastcast.backends.cuda import kernels, staging, transfer

        self._kernels, self._transfer, self._staging = kernels, transfer, staging.Staging()
        self._by_evaluator: WeakKeyDictionary[RowEvaluator, Any] = WeakKeyDictionary()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(cpu_backend(), name)

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        on_cpu = cpu_backend().row_kernel(plan, dtype)
        if not runs_on_gpu(plan):
            return on_cpu
        kernel_for, work = self._uploaded(plan), work_of_a_row(plan)

        def kernel(X: Array, out: Array, threads: int) -> bool:
            if len(X) and is_worth_sending(len(X) * work):
                return self._staging.run(kernel_for(dtype), X, out)
            return on_cpu(X, out, threads)

        return kernel

    def gram_sum(self, columns: int) -> GramSum:
        return self._kernels.GramSum(columns, cpu_backend().gram_sum(columns))

    def uploader(self, plan: RowPlan, rows: int) -> Callable[[Array], Any] | None:
        """What takes a fit's rows to the GPU, if their features should be made and summed there."""
        work = rows * (work_of_a_row(plan) + plan.n_outputs**2)
        fits = plan.expansion.has_kernel and runs_on_gpu(plan)
        return self._cupy.asarray if fits and is_worth_sending(work) else None

    def device_of(self, X: Any) -> AbstractContextManager[Any]:
        return self._transfer.device_of(X)

    def run_on_device(self, evaluator: RowEvaluator, X: Any, out: Any, first_row: int) -> Any:
        if evaluator not in self._by_evaluator:
            self._by_evaluator[evaluator] = self._uploaded(evaluator.plan)
        return self._transfer.run_on_device(
            evaluator, self._by_evaluator[evaluator], X, out, first_row
        )

    def _uploaded(self, plan: RowPlan) -> Callable[[np.dtype], Any]:
        """Uploads the weights once for each GPU and dtype."""
        on_device = cache(lambda dtype, device: self._kernels.device_kernel(plan, dtype))
        return lambda dtype: on_device(dtype, self._cupy.cuda.Device().id)
