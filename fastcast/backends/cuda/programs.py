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
from fastcast.support.indexing import concatenated_ranges

_WARP, _FILLING_THREADS, _PACK_BYTES, _QUAD, _SLICE = 32, 256, 16, 4, 16
# A polynomial's features come in groups of rows that fill whole cache lines, and a thread uses its
# factors for several groups. Their inputs take at most so many bytes.
_GROUP, _GROUPS, _STAGED_BYTES = 32, 4, 2**15
# In a polynomial's score, a thread keeps up to so many rows in so many bytes of registers. Wider
# rows would spill, and take seconds to compile. Larger weights would crowd other blocks out.
_MOST_OWN_ROWS, _ROW_BYTES, _MOST_POLYNOMIAL_INPUTS = 4, 450, 44
_SCORING_THREADS, _MOST_CACHED_BYTES = 64, 2**15
# An ELM's lane keeps 64 registers of products, or 32 if its row's totals take over so many bytes.
# Totals beyond the most would spill.
_ELM_WARPS, _SLICE_BYTES, _TOTAL_BYTES, _MOST_TOTAL_BYTES = 4, 16, 64, 128
# Two blocks should fit on a multiprocessor, so that one computes while the other reads. Each
# loses a little to the driver.
_ELM_SHARE = 2.02
_DEFAULTS = {"INPUTS": 1, "ACTIVATION": 0}


@dataclass(frozen=True)
class Program:
    """A kernel specialised to one plan. Each block of `threads` takes `tile` rows at a time,
    and has room for `shared` values."""

    name: str
    threads: int
    tile: int
    shared: int
    sizes: dict[str, int]
    scaling: Array
    weights: Array
    table: Array = field(default_factory=lambda: np.zeros(1, np.int32))

    @property
    def source(self) -> str:
        real = "float" if self.scaling.dtype == np.float32 else "double"
        macros = _DEFAULTS | self.sizes
        lines = {"REAL": real, "THREADS": self.threads, "TILE": self.tile, **macros}
        header = "".join(f"#define {name} {value}\n" for name, value in lines.items())
        return header + _read("common.cuh") + _read(f"{self.name}.cu")


def _read(name: str) -> str:
    installed = files(__package__).joinpath("sources", name)
    in_checkout = Path(__file__).parents[3] / "csrc" / "cuda" / name
    return (installed if installed.is_file() else in_checkout).read_text("ascii")


def fused(plan: RowPlan, dtype: np.dtype, shared_bytes: int) -> Program | None:
    """Returns the whole plan as one kernel, or None if it is too large and needs cuBLAS."""
    expansion = plan.expansion
    if isinstance(expansion, Polynomial) and not plan.readout:
        return polynomial_transform(plan, expansion, dtype)
    if not expansion.has_kernel:
        return None
    room = shared_bytes // dtype.itemsize
    if isinstance(expansion, Polynomial) and expansion.top_degree > 1:
        return _polynomial_score(plan, expansion, dtype, room)
    return _elm(plan, hidden_layer(expansion), dtype, room)


def polynomial_transform(plan: RowPlan, polynomial: Polynomial, dtype: np.dtype) -> Program:
    n, width = polynomial.n_inputs, polynomial.n_features
    most_rows = max(1, _STAGED_BYTES // (dtype.itemsize * (n + 1)))
    # Narrow rows need a larger group to keep every thread busy, and wide ones a smaller tile.
    group = _GROUP * math.ceil(8 * _FILLING_THREADS / (_GROUP * width))
    group = max(1, min(group, most_rows // _GROUPS, 2**16 // width))
    tile, degree = group * min(_GROUPS, most_rows // group), max(1, polynomial.top_degree)
    sizes = {"INPUTS": n, "FEATURES": width, "DEGREE": degree, "GROUP": group}
    table = _factors(polynomial).T.copy() if polynomial.degree else np.full(1, n, np.int32)
    scaling, shared = scaling_rows(plan, dtype), tile * (n + 1) * (tile > 1)
    return Program(
        "polynomial_transform", _FILLING_THREADS, tile, shared, sizes, scaling, scaling, table
    )


def bias_activate(bias: Array, activation: str, dtype: np.dtype) -> Program:
    sizes = {"NODES": len(bias), "ACTIVATION": ACTIVATIONS.index(activation)}
    bias, tile = bias.astype(dtype), max(1, 2**12 // len(bias))
    return Program("bias_activate", _FILLING_THREADS, tile, 0, sizes, bias, bias)


def _polynomial_score(
    plan: RowPlan, polynomial: Polynomial, dtype: np.dtype, room: int
) -> Program | None:
    n, degree, distinct = plan.n_inputs, polynomial.top_degree, polynomial.interaction_only
    if n > _MOST_POLYNOMIAL_INPUTS:
        return None
    firsts = monomials.stems(Polynomial(n, degree - 1, distinct))[:, 2]
    table = np.column_stack([firsts, _factors(Polynomial(n, degree - 2, distinct))])
    weights = _forms(readout_rows(plan, dtype), firsts, n, int(distinct))
    own_rows = int(np.clip(_ROW_BYTES // (n * dtype.itemsize), 1, _MOST_OWN_ROWS))
    tile = _SCORING_THREADS * own_rows
    shared = tile * ((n + 1) | 1)
    cached = weights.nbytes <= _MOST_CACHED_BYTES and shared + weights.size <= room
    sizes = {
        "INPUTS": n,
        "DEGREE": degree,
        "SKIP": int(distinct),
        "STEMS": len(firsts),
        "OUTPUTS": plan.n_outputs,
        "WEIGHTS": weights.size,
        "CACHED": int(cached),
    }
    constants = scaling_rows(plan, dtype), weights, table.astype(np.int32, order="C")
    shared += cached * weights.size
    return Program("polynomial_score", _SCORING_THREADS, tile, shared, sizes, *constants)


def _forms(terms: Array, firsts: Array, n: int, skip: int) -> Array:
    """Moves the (terms, outputs) weights to where polynomial_score.cu reads them."""

    def size(lines: Array) -> Array:
        return 1 + lines * (lines + 3 - 2 * skip) // 2

    pack, lines = _PACK_BYTES // terms.itemsize, n - firsts
    lengths = -(-size(lines) // pack) * pack
    constants = np.cumsum(lengths) - lengths
    line = -concatenated_ranges(1 - lines, lines)  # The terms have each form's last line first.
    starts = np.repeat(constants, lines) + size(line)
    products = concatenated_ranges(starts + 1, line + 1 - skip)
    forms = np.zeros((terms.shape[1], lengths.sum()), terms.dtype)
    forms[:, np.concatenate([constants, starts, products])] = terms.T
    return forms


def _elm(plan: RowPlan, elm: ELM, dtype: np.dtype, room: int) -> Program | None:
    n, nodes, outputs = plan.n_inputs, len(elm.bias), plan.n_outputs if plan.readout else 0
    step = _QUAD * (math.ceil(n / _QUAD) | 1)
    scratch = _ELM_WARPS * _WARP * max(_SLICE + _PACK_BYTES // dtype.itemsize, outputs | 1)
    tiles = [_WARP * warps for warps in range(_ELM_WARPS, 0, -1) if _ELM_WARPS % warps == 0]
    tile = next((each for each in tiles if _ELM_SHARE * (each * step + scratch) <= room), _WARP)
    if outputs * dtype.itemsize > _MOST_TOTAL_BYTES or tile * step + scratch > room:
        return None
    layer = np.pad(elm.weights, [(0, -n % _QUAD), (0, -nodes % _SLICE)])
    layer = layer.reshape(len(layer) // _QUAD, _QUAD, -1, _SLICE).transpose(2, 0, 3, 1)
    parts = [layer, np.pad(elm.bias, (0, -nodes % _SLICE))]
    if outputs:
        intercept, *readouts = np.split(plan.readout_rows(), [1, 1 + n])
        for readout, multiple in zip(readouts, (_QUAD, _SLICE), strict=True):
            padded = np.pad(readout, [(0, -len(readout) % multiple), (0, 0)])
            parts.append(padded.reshape(-1, _QUAD, outputs).swapaxes(1, 2))
        parts.append(intercept)
    sizes = {
        "INPUTS": n,
        "NODES": nodes,
        "OUTPUTS": outputs,
        "ACTIVATION": ACTIVATIONS.index(str(elm.activation)),
        "SLICES": _SLICE_BYTES // dtype.itemsize // (1 + (outputs * dtype.itemsize > _TOTAL_BYTES)),
    }
    constants = scaling_rows(plan, dtype), np.concatenate(parts, axis=None, dtype=dtype)
    return Program("elm", _WARP * _ELM_WARPS, tile, tile * step + scratch, sizes, *constants)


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
