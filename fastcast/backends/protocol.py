"""The interface of a back end. Callers check all arguments first."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastcast.plans.network import InputTables, NetworkPlan, Schedule
from fastcast.plans.rows import RowPlan
from fastcast.plans.theta import ThetaPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.windows import PanelWindows, WindowScaling
from fastcast.support.checks import Array

RowKernel = Callable[[Array, Array, int], bool]
"""(X, out, threads) fills out, and returns whether X and out are finite.

Both are aligned and of the kernel's dtype. X has any strides; out's rows are contiguous.

An optional `try_run(X, threads)` returns the result for a small X that needs no conversion, and
None if X needs checking.
"""

TransformerKernel = Callable[[Array, Array, Array, int], bool]
"""(past, future, out, threads) fills out, and returns whether it is finite. out is float64."""

Simulator = Callable[[Array, Array, Array, Array, Array, int], None]
"""Takes (y_past, u_past, u, out, valid_steps, threads). Each array has one row per run.

It fills out, and writes to `valid_steps` the number of steps that each ran before diverging.
"""


class Engine(Protocol):
    """The state of a Stepper. If an argument needs converting or the result is not finite, a method
    changes nothing and returns None or False."""

    def predict(self, u: Any, out: Any, /) -> Array | None: ...

    def step(self, u: Any, out: Any, /) -> Array | None: ...

    def observe(self, y: Any, u: Any, /) -> bool: ...

    def learn(self, y: Any, u: Any, /) -> bool: ...

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        """Runs a Simulator with the current weights."""

    def history(self) -> tuple[Array, Array]: ...

    def reset(self, y_past: Array, u_past: Array, /) -> None: ...

    def learned(self) -> Array | None:
        """The (targets, 1 + features) weights of the centred terms, or None before `learn`."""

    def copy(self) -> "Engine": ...


class GramSum(Protocol):
    """The sum of Z.T @ Z over blocks Z = root_weight * [[left, right] - shift, 1], in float64."""

    def add(
        self, left: Array, right: Array, shift: Array, root_weight: Array | None, threads: int
    ) -> None: ...

    def total(self) -> Array: ...


class WindowKernels(Protocol):
    """The forecasting kernels. Each runs on the calling thread, without the GIL if it can."""

    def statistics(self, windows: PanelWindows, table: Array, /) -> Array:
        """(samples, summaries), with NaN where a statistic has no value to go by."""

    def scaled_statistics(
        self, windows: PanelWindows, table: Array, scaling: WindowScaling, /
    ) -> tuple[Array, Array]:
        """The same as float32 inputs, and each sample's reference."""

    def theta(self, plan: ThetaPlan, windows: PanelWindows, /) -> tuple[Array, Array]:
        """(windows, horizon) means and standard deviations."""

    def profiles(self, values: Array, bounds: Array, season: int, /) -> Array:
        """(series, fields of `Profiles`), for series that fill `values` between `bounds`."""

    def network_quantiles(self, plan: NetworkPlan, tables: InputTables, /) -> Array:
        """(samples, levels), sorted."""

    def train_network(
        self,
        plan: NetworkPlan,
        start: Array,
        tables: InputTables,
        answers: Array,
        schedule: Schedule,
        /,
    ) -> Array:
        """The state after the schedule's steps. The plan's own weights are not read."""


class Backend(Protocol):
    name: str

    @property
    def windows(self) -> WindowKernels: ...

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        """Compiles a plan whose expansion `has_kernel`."""

    def gram_sum(self, columns: int) -> GramSum:
        """`columns` includes the column of ones."""

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel: ...
