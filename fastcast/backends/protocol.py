"""The interface of a back end. Callers check all arguments first."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastcast.plans.blend import Blend
from fastcast.plans.control import ControlPlan
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.network import InputTables, NetworkPlan, QuantileMix, Schedule
from fastcast.plans.rows import RowPlan
from fastcast.plans.theta import ThetaPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.transition import Transition
from fastcast.plans.windows import OwnScaling, PanelWindows, WindowScaling
from fastcast.support.checks import Array

RowKernel = Callable[[Array, Array, int], bool]
"""(X, out, threads) fills out, and returns whether X and out are finite.

Both are aligned and of the kernel's dtype. X has any strides; out's rows are contiguous.

An optional `try_run(X, threads)` returns the result for a small X that needs no conversion, and
None if X needs checking.
"""

TransformerKernel = Callable[[Array, Array, Array, int], bool]
"""(past, future, out, threads) fills out, and returns whether it is finite. out is float64."""


class Simulator(Protocol):
    """Runs a transition. Each array has one flat row for each run."""

    def simulate(
        self,
        y_past: Array,
        u_past: Array,
        u: Array,
        out: Array,
        valid_steps: Array,
        threads: int,
        /,
    ) -> None:
        """Fills out, and writes to `valid_steps` the steps that each ran before diverging."""

    def slopes(self, y: Array, u: Array, steps: int, /) -> Array:
        """(runs, steps, width, regressors) derivatives, without what `difference` adds. Each run
        in y and u is its history and then its steps."""


class TransitionKernels(Simulator, Protocol):
    def normal_equations(
        self, y: Array, u: Array, errors: Array, gain: Array, lengths: Array, trains_nodes: bool, /
    ) -> tuple[Array, Array]:
        """Sums Z.T @ Z over the first `lengths` steps of free runs, which are given as in `slopes`.

        Z has a row gain * [derivatives by `Transition.weights`, error, derivatives by the start]
        for each (runs, steps, measured) error that is not NaN. The first result is the block of
        the weights and the error. The second has the start's rows, for each run.
        """

    def gradients(
        self, y: Array, u: Array, errors: Array, gain: Array, lengths: Array, trains_nodes: bool, /
    ) -> tuple[Array, Array]:
        """The error's column of `normal_equations`, as (weights,) and (runs, starts), by a backward
        pass that takes time only in proportion to the weights."""


class Engine(Simulator, Protocol):
    """The state of a Stepper. If an argument needs converting or the result is not finite, a method
    changes nothing and returns None or False. It simulates with the current weights."""

    def predict(self, u: Any, out: Any, /) -> Array | None: ...

    def step(self, u: Any, out: Any, /) -> Array | None: ...

    def observe(self, y: Any, u: Any, /) -> bool: ...

    def learn(self, y: Any, u: Any, /) -> bool: ...

    def follow(self, y: Array, u: Array, out: Array, /) -> int:
        """Observes a latent model's rows, and writes the prediction of each. Returns the count of
        rows before one that it refused."""

    def history(self) -> tuple[Array, Array]: ...

    def reset(self, y_past: Array, u_past: Array, covariance: Array | None = None, /) -> None: ...

    def learned(self) -> Array | None:
        """As `Transition.weights`, or None before `learn`."""

    def covariances(self) -> tuple[Array, Array] | None:
        """A filter's, of the history and of the weights. The second is empty before `learn`."""

    def triangle(self) -> Array | None:
        """That of recursive least squares."""

    def copy(self) -> "Engine": ...


class Controller(Protocol):
    """The state of an MPC. If an argument needs converting, a method changes nothing and returns
    None or False. csrc/runtime/controller.hpp explains the attributes."""

    @property
    def observer(self) -> Engine: ...

    @property
    def last(self) -> Array: ...

    @property
    def residual(self) -> Array: ...

    @property
    def status(self) -> int: ...

    @property
    def converged(self) -> bool: ...

    @property
    def iterations(self) -> int: ...

    def solve(self, setpoint: Any, out: Any, measured: Any, /) -> Array | None: ...

    def observe(self, y: Any, u: Any, /) -> bool: ...

    def restart(self, last: Array, residual: Array, plan: Array, /) -> None:
        """Call this after resetting the observer. `plan` is the flat warm start of the controls."""

    def planned(self) -> Array:
        """(horizon, inputs), the measured ones included."""

    def predicted(self) -> Array:
        """The flat (steps, outputs)."""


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

    def mix_quantiles(self, quantiles: Array, mix: QuantileMix, out: Array, /) -> None:
        """Fills (outputs, windows, steps), each output contiguous, from (samples, levels)."""

    def blend(self, plan: Blend, out: Array, /) -> None:
        """Fills (quantiles, targets, origins, horizon), whose last two axes are contiguous."""

    def logarithms(self, values: Array, /) -> Array:
        """NaN where a value is not positive and finite."""

    def standardise(self, plan: OwnScaling, past: Array, response: Array, /) -> Array:
        """Changes both in place. Gives a row for each window: its scale, its spread, and then its
        baseline, which has a column for each step only if the response has columns."""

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

    def monomial_sum(self, plan: RowPlan, targets: int) -> GramSum | None:
        """For a `Polynomial` with every monomial: a faster sum, if the back end has one. Its `left`
        is the inputs, which stand for the features but the constant. Only `right` is shifted."""

    def transition(self, plan: Transition) -> TransitionKernels: ...

    def engine(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> Engine:
        """It learns by `rls` if that is given, and else by the filter."""

    def controller(self, plan: ControlPlan) -> Controller: ...

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel: ...
