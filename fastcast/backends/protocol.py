"""What a back end provides. Its arguments are already checked."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastcast.checks import Array
from fastcast.plans import RowPlan
from fastcast.transformer_plan import TransformerPlan

RowKernel = Callable[[Array, Array, int], bool]
"""(X, out, threads) fills out, and says whether X and out are finite.

Both are aligned and of the kernel's dtype. X has any strides; out's rows are contiguous.
"""

WindowKernel = Callable[[Array, Array, Array, int], bool]
"""(past, future, out, threads) fills out, and says whether it is finite. out is contiguous float64."""


class GramSum(Protocol):
    """The sum of Z.T @ Z over blocks Z = root_weight * [[left, right] - shift, 1], in float64."""

    def add(
        self, left: Array, right: Array, shift: Array, root_weight: Array | None, threads: int
    ) -> None: ...

    def total(self) -> Array: ...


class Backend(Protocol):
    name: str

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        """For a plan of degree 1 or more, or with a named activation."""

    def gram_sum(self, columns: int) -> GramSum:
        """`columns` counts the column of ones."""

    def transformer_kernel(self, plan: TransformerPlan) -> WindowKernel: ...
