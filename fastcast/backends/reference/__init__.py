"""The formulas in plain NumPy. The other back ends are tested against this one, so it shares no
code with them, and computes in float64 whatever the input."""

import numpy as np

from fastcast.backends.protocol import GramSum, RowKernel, TransformerKernel
from fastcast.backends.reference.rows import ReferenceGramSum, evaluate
from fastcast.backends.reference.transformer import forward
from fastcast.plans.rows import RowPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.support.checks import Array

__all__ = ["ReferenceBackend", "evaluate", "forward"]


class ReferenceBackend:
    name = "reference"

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        def kernel(X: Array, out: Array, threads: int) -> bool:
            with np.errstate(over="ignore", invalid="ignore"):
                out[...] = evaluate(plan, X)
            return bool(np.isfinite(out).all())

        return kernel

    def gram_sum(self, columns: int) -> GramSum:
        return ReferenceGramSum(columns)

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel:
        def kernel(past: Array, future: Array, out: Array, threads: int) -> bool:
            with np.errstate(over="ignore", invalid="ignore"):
                out[...] = forward(plan, past, future)
            return bool(np.isfinite(out).all())

        return kernel
