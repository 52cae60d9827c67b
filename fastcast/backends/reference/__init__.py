"""The formulas in plain NumPy, which the other back ends are tested against. They also fall back on
it for whatever they have no kernel for."""

from functools import partial

import numpy as np

from fastcast.backends.protocol import (
    Controller,
    Engine,
    GramSum,
    RowKernel,
    TransformerKernel,
    TransitionKernels,
    WindowKernels,
)
from fastcast.backends.reference.blend import blend
from fastcast.backends.reference.controller import PythonController
from fastcast.backends.reference.engine import PythonEngine
from fastcast.backends.reference.gauss_newton import Problem
from fastcast.backends.reference.network import mix_quantiles, network_quantiles, train_network
from fastcast.backends.reference.profile import profiles
from fastcast.backends.reference.rows import ReferenceGramSum, evaluate
from fastcast.backends.reference.theta import forecast_rows, theta
from fastcast.backends.reference.transformer import forward
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.backends.reference.windows import logarithms, scaled, standardise, window_statistics
from fastcast.plans.control import ControlPlan
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import RowPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.transition import Transition
from fastcast.plans.windows import PanelWindows, WindowScaling
from fastcast.support.checks import Array

__all__ = ["ReferenceBackend", "evaluate", "forward"]


class ReferenceWindowKernels:
    statistics = staticmethod(window_statistics)
    theta = staticmethod(partial(theta, forecast=forecast_rows))
    profiles = staticmethod(profiles)
    network_quantiles = staticmethod(network_quantiles)
    mix_quantiles = staticmethod(mix_quantiles)
    blend = staticmethod(blend)
    logarithms = staticmethod(logarithms)
    standardise = staticmethod(standardise)
    train_network = staticmethod(train_network)

    def scaled_statistics(
        self, windows: PanelWindows, table: Array, scaling: WindowScaling
    ) -> tuple[Array, Array]:
        return scaled(self.statistics(windows, table), scaling)


class ReferenceBackend:
    name = "reference"
    windows: WindowKernels = ReferenceWindowKernels()

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        def kernel(X: Array, out: Array, threads: int) -> bool:
            with np.errstate(over="ignore", invalid="ignore"):
                out[...] = evaluate(plan, X)
            return bool(np.isfinite(out).all())

        return kernel

    def gram_sum(self, columns: int) -> GramSum:
        return ReferenceGramSum(columns)

    def monomial_sum(self, plan: RowPlan, targets: int) -> GramSum | None:
        return None

    def transition(self, plan: Transition) -> TransitionKernels:
        return ReferenceTransition(plan)

    def engine(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> Engine:
        return PythonEngine(plan, rls, filter)

    def controller(self, plan: ControlPlan) -> Controller:
        observer = self.engine(plan.observer, None, FilterStart.of(plan.observer))
        return PythonController(self._problem(plan), observer)

    def _problem(self, plan: ControlPlan) -> Problem:
        return Problem(plan)

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel:
        def kernel(past: Array, future: Array, out: Array, threads: int) -> bool:
            with np.errstate(over="ignore", invalid="ignore"):
                out[...] = forward(plan, past, future)
            return bool(np.isfinite(out).all())

        return kernel
