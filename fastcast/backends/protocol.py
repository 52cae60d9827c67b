"""What a back end provides. Its arguments are already checked."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastcast.plans.rows import RowPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.support.checks import Array

RowKernel = Callable[[Array, Array, int], bool]
"""(X, out, threads) fills out, and says whether X and out are finite.

Both are aligned and of the kernel's dtype. X has any strides; out's rows are contiguous.

It may also have `try_run(X, threads)`, which gives the result for a short, sound X, and else None.
"""

WindowKernel = Callable[[Array, Array, Array, int], bool]
"""(past, future, out, threads) fills out, and says whether it is finite. out is float64."""

Simulator = Callable[[Array, Array, Array, Array, Array, int], None]
"""(y_past, u_past, u, out, lasted, threads), each with a row for each run, its steps end to end.

Fills out, and in `lasted` the number of steps before the run left the plan's limit.
"""


class Engine(Protocol):
    """The state of a Stepper. A call that it cannot take as it stands, or whose result is not
    finite, changes nothing and returns None or False."""

    def predict(self, u: Any, out: Any, /) -> Array | None: ...

    def step(self, u: Any, out: Any, /) -> Array | None: ...

    def observe(self, y: Any, u: Any, /) -> bool: ...

    def learn(self, y: Any, u: Any, /) -> bool: ...

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, lasted: Array, threads: int
    ) -> None:
        """A Simulator with the current weights."""

    def history(self) -> tuple[Array, Array]: ...

    def reset(self, y_past: Array, u_past: Array, /) -> None: ...

    def learned(self) -> Array | None:
        """(targets, 1 + features) weights on centred terms, once `learn` has changed them."""

    def copy(self) -> "Engine": ...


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
