"""The back end that runs the C++ kernels."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcast.backends.operands import (
    folded_cross_attention,
    hidden_layer,
    readout_rows,
    scaling_rows,
    should_fold,
)
from fastcast.backends.protocol import (
    Controller,
    Engine,
    GramSum,
    RowKernel,
    TransformerKernel,
    TransitionKernels,
    WindowKernels,
)
from fastcast.backends.reference.engine import PythonEngine
from fastcast.backends.reference.transition import ReferenceTransition
from fastcast.plans import monomials
from fastcast.plans.control import ControlPlan
from fastcast.plans.factor import RlsStart
from fastcast.plans.learning import FilterStart
from fastcast.plans.rows import MONOMIALS, Polynomial, RowPlan
from fastcast.plans.transformer import TransformerPlan
from fastcast.plans.transition import Transition
from fastcast.support.checks import DOUBLE, one_of

if TYPE_CHECKING:
    from fastcast import _core
else:
    try:
        _core = import_module("fastcast._core")
    except ImportError as error:
        raise ImportError(
            f"fastcast's native extension is missing ({error}). Reinstall with a C++20 compiler "
            "on the PATH; to run from inside a clone, install with pip install -e ."
        ) from error

_RANKS = {"baseline": 0, "sse2": 0, "neon": 0, "avx2": 1, "avx512": 2}


class NativeBackend:
    name = "native"

    def __init__(self, isa: str | None = None) -> None:
        cap = (isa or os.environ.get("FASTCAST_ISA") or "avx512").strip().lower()
        rank = _RANKS[one_of(cap, "isa" if isa else "FASTCAST_ISA", _RANKS)]
        self.isa = [name for name in _core.instruction_sets() if _RANKS[name] <= rank][-1]
        self.windows: WindowKernels = _core.WindowKernels(self.isa)

    def row_kernel(self, plan: RowPlan, dtype: np.dtype) -> RowKernel:
        return self._program(plan, dtype)

    def gram_sum(self, columns: int) -> GramSum:
        return _core.GramSum(self.isa, columns)

    def monomial_sum(self, plan: RowPlan, targets: int) -> GramSum | None:
        assert isinstance(plan.expansion, Polynomial)
        degree = plan.expansion.degree
        return _core.MonomialSum(self.isa, scaling_rows(plan, DOUBLE), degree, targets)

    def transition(self, plan: Transition) -> TransitionKernels:
        return self._simulator(plan) if plan.row.expansion.has_kernel else ReferenceTransition(plan)

    def engine(self, plan: Transition, rls: RlsStart | None, filter: FilterStart | None) -> Engine:
        if not plan.row.expansion.has_kernel:
            return PythonEngine(plan, rls, filter)
        reduction = plan.reduction
        encoder = self._program(reduction.encoder, DOUBLE) if reduction else None
        decoder = self._program(reduction.decoder, DOUBLE) if reduction else None
        return _core.Stepper(self._simulator(plan), encoder, decoder, rls, filter)

    def controller(self, plan: ControlPlan) -> Controller:
        start = FilterStart.of(plan.observer)
        observer = _core.Stepper(self._simulator(plan.observer), None, None, None, start)
        return _core.Controller(self._simulator(plan.model), observer, plan)

    def _simulator(self, plan: Transition) -> _core.Simulator:
        program = self._program(plan.row, DOUBLE)
        sizes = plan.u_channels, plan.y_depth, plan.u_depth, plan.latent
        y_taps, u_taps = (each.tolist() for each in plan.taps)
        return _core.Simulator(program, y_taps, u_taps, *sizes, plan.difference, plan.limit)

    def transformer_kernel(self, plan: TransformerPlan) -> TransformerKernel:
        shape, folded = plan.architecture, should_fold(plan.architecture)
        layers = []
        for name, _ in shape.layers():
            layer = plan.weights[f"{name}.weight"].T, plan.weights[f"{name}.bias"]
            is_folded = folded and name.endswith("cross.kv")
            layers += folded_cross_attention(*layer, shape.n_heads) if is_folded else [layer]
        constants = plan.scaling.mean, plan.scaling.scale, shape.positions()
        return _core.TransformerProgram(self.isa, shape, *constants, layers, folded).run

    def _program(self, plan: RowPlan, dtype: np.dtype) -> Any:
        kind = _core.RowProgram32 if dtype == np.float32 else _core.RowProgram64
        expansion, scaling = plan.expansion, scaling_rows(plan, dtype)
        readout = readout_rows(plan, dtype) if plan.readout else None
        if isinstance(expansion, MONOMIALS):
            tables = monomials.segments(expansion), monomials.stems(expansion)
            return kind.polynomial(self.isa, scaling, *tables, expansion.include_bias, readout)
        layer = hidden_layer(expansion)
        activation = getattr(_core.Activation, str(layer.activation))
        return kind.elm(self.isa, scaling, layer.weights, layer.bias, activation, readout)
