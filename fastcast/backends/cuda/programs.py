"""Builds the CUDA source and constants for a plan. This needs no GPU."""

import math
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import numpy as np

from fastcast.backends.operands import hidden_layer, readout_rows, scaling_rows
from fastcast.plans import monomials
from fastcast.plans.rows import ACTIVATIONS, ELM, Polynomial, RowPlan
from fastcast.support.checks import Array

_SHARED_BYTES, _WARP = 48 * 1024, 32
# Larger rows spill out of registers, so they go through cuBLAS instead.
_MOST_FUSED_INPUTS, _MOST_FUSED_OUTPUTS = 44, 16
_SCORING_THREADS, _FILLING_THREADS = 64, 256
# Past this, a block's product should take cuBLAS longer than Python takes to launch it.
_MOST_TILED_INPUTS = 512
# In an ELM's score, a thread's products fill 64 registers, and each value that it reads from shared
# memory serves at least four of them. With more bytes of totals in a row, it takes half the rows.
_LANE_ROWS, _WARP_NODE_BYTES, _TOTAL_BYTES = 4, 64, 32
# Fewer warps would be slow to fill a tile. With more, an H100's multiprocessor would have registers
# for only one block, and would idle while that block reads global memory.
_FEWEST_WARPS, _MOST_WARPS = 4, 6
# In a polynomial's score, a thread takes as many rows as these bounds on its registers and on the
# block's shared memory allow, up to _LANE_ROWS.
_POLYNOMIAL_TOTAL_BYTES, _POLYNOMIAL_TILE_BYTES = 128, 2**15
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
    expansion, is_narrow = plan.expansion, plan.n_inputs <= _MOST_FUSED_INPUTS
    if isinstance(expansion, Polynomial) and not plan.readout:
        return polynomial_transform(plan, expansion, dtype)
    if not expansion.has_kernel or (plan.readout and plan.n_outputs > _MOST_FUSED_OUTPUTS):
        return None
    if isinstance(expansion, Polynomial):
        return _polynomial_score(plan, expansion, dtype) if is_narrow else None
    elm = hidden_layer(expansion)
    if plan.readout:
        return _elm_score(plan, elm, dtype) if plan.n_inputs <= _MOST_TILED_INPUTS else None
    return _elm_transform(plan, elm, dtype) if is_narrow else None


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
    by_registers = _POLYNOMIAL_TOTAL_BYTES // plan.n_outputs
    by_tile = _POLYNOMIAL_TILE_BYTES // (_SCORING_THREADS * (plan.n_inputs + 2))
    tile = _SCORING_THREADS * min(_LANE_ROWS, min(by_registers, by_tile) // dtype.itemsize)
    return Program("polynomial_score", _SCORING_THREADS, tile, sizes, *constants)


def _elm_transform(plan: RowPlan, elm: ELM, dtype: np.dtype) -> Program:
    layer = np.vstack([elm.bias, elm.weights]).astype(dtype, order="C")
    threads = int(np.clip(-(-len(elm.bias) // _WARP) * _WARP, _WARP, _FILLING_THREADS))
    return Program("elm_transform", threads, 64, _elm_sizes(elm), scaling_rows(plan, dtype), layer)


def _elm_sizes(elm: ELM) -> dict[str, int]:
    activation = ACTIVATIONS.index(str(elm.activation))
    return {"INPUTS": elm.n_inputs, "NODES": len(elm.bias), "ACTIVATION": activation}


def _elm_score(plan: RowPlan, elm: ELM, dtype: np.dtype) -> Program:
    n, outputs, nodes = plan.n_inputs, plan.n_outputs, len(elm.bias) + plan.n_outputs
    warp_nodes = _WARP_NODE_BYTES // dtype.itemsize
    warps = max(_FEWEST_WARPS, _even_share(-(-nodes // warp_nodes), _MOST_WARPS))
    lane_rows = _LANE_ROWS if outputs * dtype.itemsize <= _TOTAL_BYTES else _LANE_ROWS // 2
    tile, width = _WARP * lane_rows, warps * warp_nodes
    # Shared memory holds `depth` inputs and a pad for each row, and for each node its weights of
    # those inputs, its bias and its readout.
    room = _SHARED_BYTES // dtype.itemsize - tile - (1 + outputs) * width
    depth = _even_share(n, min(_WARP, room // (tile + width)))
    intercept, linear, readout = np.split(plan.readout_rows(), [1, 1 + n])
    columns = np.block(
        [
            [elm.weights, linear],
            [np.zeros((-n % depth, nodes))],
            [elm.bias[None], intercept],
            [readout.T, np.eye(outputs)],
        ]
    )
    passes = np.pad(columns, [(0, 0), (0, -nodes % width)]).reshape(len(columns), -1, width)
    weights = passes.swapaxes(0, 1).astype(dtype, order="C")
    sizes = _elm_sizes(elm) | {"OUTPUTS": outputs, "DEPTH": depth, "WARP_NODES": warp_nodes}
    return Program("elm_score", _WARP * warps, tile, sizes, scaling_rows(plan, dtype), weights)


def _even_share(count: int, most: int) -> int:
    """The size of the fewest equal parts, none above `most`, that cover `count`."""
    return math.ceil(count / math.ceil(count / most))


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
