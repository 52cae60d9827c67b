"""Builds the CUDA source and constants for a plan. This needs no GPU."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np

from fastcast.backends.operands import hidden_layer, readout_rows, scaling_rows
from fastcast.plans import monomials
from fastcast.plans.rows import ACTIVATIONS, ELM, Polynomial, RowPlan
from fastcast.support.checks import Array

_SHARED_BYTES = 48 * 1024
# Larger rows spill out of registers, so they go through cuBLAS instead.
_MOST_FUSED_INPUTS, _MOST_FUSED_OUTPUTS = 44, 16
_SCORING_THREADS, _FILLING_THREADS = 128, 256
_SIZES = "INPUTS", "FEATURES", "DEGREE", "STEMS", "NODES", "OUTPUTS", "ACTIVATION"


@dataclass(frozen=True)
class Program:
    """A kernel specialised to one plan. Each block of `threads` takes `tile` rows at a time."""

    name: str
    threads: int
    tile: int
    sizes: dict[str, int]
    scaling: Array
    weights: Array
    table: Array = field(default_factory=lambda: np.zeros(1, np.int32))

    @property
    def source(self) -> str:
        real = "float" if self.scaling.dtype == np.float32 else "double"
        macros = dict.fromkeys(_SIZES, 1) | self.sizes
        lines = {"REAL": real, "THREADS": self.threads, "TILE": self.tile, **macros}
        header = "".join(f"#define {name} {value}\n" for name, value in lines.items())
        return header + _read("common.cuh") + _read(f"{self.name}.cu")


def _read(name: str) -> str:
    installed = files(__package__).joinpath("sources", name)
    in_checkout = Path(__file__).parents[3] / "csrc" / "cuda" / name
    return (installed if installed.is_file() else in_checkout).read_text("ascii")


def fused(plan: RowPlan, dtype: np.dtype) -> Program | None:
    """Returns the whole plan as one kernel, or None if cuBLAS should be faster."""
    expansion, many_outputs = plan.expansion, plan.readout and plan.n_outputs > _MOST_FUSED_OUTPUTS
    fusable = expansion.has_kernel and plan.n_inputs <= _MOST_FUSED_INPUTS and not many_outputs
    if not isinstance(expansion, Polynomial):
        return _elm(plan, hidden_layer(expansion), dtype) if fusable else None
    if not plan.readout:
        return polynomial_transform(plan, expansion, dtype)
    return _polynomial_score(plan, expansion, dtype) if fusable else None


def polynomial_transform(plan: RowPlan, polynomial: Polynomial, dtype: np.dtype) -> Program:
    n, width = polynomial.n_inputs, polynomial.n_features
    tile = min(_SHARED_BYTES // 2 // (dtype.itemsize * (n + 1)), max(2, 2**14 // width))
    sizes = {"INPUTS": n, "FEATURES": width, "DEGREE": polynomial.top_degree}
    table = _factors(polynomial).T.copy() if polynomial.degree else np.zeros(1, np.int32)
    scaling = scaling_rows(plan, dtype)
    return Program(
        "polynomial_transform", _FILLING_THREADS, max(tile, 1), sizes, scaling, scaling, table
    )


def bias_activate(bias: Array, activation: str, dtype: np.dtype) -> Program:
    sizes = {"NODES": len(bias), "ACTIVATION": ACTIVATIONS.index(activation)}
    bias = bias.astype(dtype)
    return Program("bias_activate", _FILLING_THREADS, max(1, 2**12 // len(bias)), sizes, bias, bias)


def _polynomial_score(plan: RowPlan, polynomial: Polynomial, dtype: np.dtype) -> Program:
    stems, degree = monomials.stems(polynomial), polynomial.top_degree
    factors = _factors(Polynomial(polynomial.n_inputs, degree - 1, polynomial.interaction_only))
    table = np.column_stack([stems[:, 2], factors]).astype(np.int32, order="C")
    sizes = {
        "INPUTS": plan.n_inputs,
        "DEGREE": degree,
        "STEMS": len(stems),
        "OUTPUTS": plan.n_outputs,
    }
    constants = scaling_rows(plan, dtype), readout_rows(plan, dtype), table
    return Program("polynomial_score", _SCORING_THREADS, _SCORING_THREADS, sizes, *constants)


def _elm(plan: RowPlan, elm: ELM, dtype: np.dtype) -> Program:
    layer, scaling = np.vstack([elm.bias, elm.weights]), scaling_rows(plan, dtype)
    activation = ACTIVATIONS.index(str(elm.activation))
    sizes = {"INPUTS": plan.n_inputs, "NODES": len(elm.bias), "ACTIVATION": activation}
    if not plan.readout:
        threads = int(np.clip(-(-len(elm.bias) // 32) * 32, 32, _FILLING_THREADS))
        return Program("elm_transform", threads, 64, sizes, scaling, layer.astype(dtype, order="C"))
    linear, nonlinear = np.split(readout_rows(plan, dtype), [1 + plan.n_inputs])
    weights = np.append(linear, np.hstack([layer.T, nonlinear])).astype(dtype)
    sizes["OUTPUTS"] = plan.n_outputs
    return Program("elm_score", _SCORING_THREADS, _SCORING_THREADS, sizes, scaling, weights)


def _factors(polynomial: Polynomial) -> Array:
    """The (features, degree) table of each column's factors. Index `n_inputs` stands for 1."""
    n = polynomial.n_inputs
    table = np.full((polynomial.n_features, polynomial.top_degree), n, np.int32)
    if polynomial.degree:
        columns = table[int(polynomial.include_bias) :]
        columns[:n, 0] = np.arange(n)
        for factor, source, target, length in monomials.segments(polynomial):
            columns[target : target + length, 0] = factor
            columns[target : target + length, 1:] = columns[source : source + length, :-1]
    return table
