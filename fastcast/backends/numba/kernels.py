"""Single-threaded row kernels. Each returns whether its whole output is finite."""

import numpy as np

from fastcast.backends.numba.activations import activate, compiled, fma, inlined
from fastcast.backends.operands import hidden_layer
from fastcast.plans import monomials
from fastcast.plans.rows import MONOMIALS, NODE_ACTIVATIONS, Expansion
from fastcast.support.checks import Array

TILE = 128
_TILE_VALUES = 2**19
# A tile of so many nodes stays in cache, and with few rows BLAS multiplies it without repacking.
_PANEL_NODES = 256
# What a first-level cache holds with room to spare.
_CACHED_BYTES = 24_000
# BLAS repacks the weights for each product, which takes longer than so few rows do.
_MOST_UNPACKED_ROWS = 8
# With no more features than these, a row is too short for the loops to run along it.
_MOST_NARROW_FEATURES = 64


def expansion_operands(expansion: Expansion, dtype: np.dtype) -> tuple[Array, Array, Array, int]:
    """Returns (segments, stems, layer, activation). Only a polynomial has stems."""
    if isinstance(expansion, MONOMIALS):
        segments = monomials.segments(expansion).astype(np.uint64)
        return segments, monomials.stems(expansion), np.empty(0, dtype), 0
    elm, no_table = hidden_layer(expansion), np.empty((0, 0), np.int64)
    layer = _in_panels(np.vstack([elm.bias, elm.weights]), dtype)
    return no_table, no_table, layer, NODE_ACTIVATIONS.index(str(elm.activation))


def _in_panels(layer: Array, dtype: np.dtype) -> Array:
    """Lays the (1 + inputs, nodes) matrix out flat, one panel of nodes after another."""
    panels = np.hsplit(layer, range(_PANEL_NODES, layer.shape[1], _PANEL_NODES))
    return np.concatenate(panels, axis=None, dtype=dtype)


@compiled
def all_finite(values: Array) -> bool:
    flat, finite = values.ravel(), True
    for i in range(len(flat)):
        finite &= abs(flat[i]) < np.inf
    return finite


@inlined
def _scaled(scaling: Array, j: int, x: float) -> float:
    return fma(x - scaling[0, j], scaling[1, j], scaling[2, j])


@compiled
def _multiply(a: Array, b: Array, out: Array) -> None:
    """Uses a matrix-vector product where possible, since BLAS does not pack the matrix for it."""
    if len(a) == 1:
        np.dot(a[0], b, out[0])
    elif b.shape[1] == 1:
        np.dot(a, b.ravel(), out.ravel())
    elif len(a) <= _MOST_UNPACKED_ROWS and b.shape[1] >= _PANEL_NODES // 2:
        _multiply_few(a, b, out)
    else:
        np.dot(a, b, out)


@compiled
def _multiply_few(a: Array, b: Array, out: Array) -> None:
    """Four rows of b at a time share each load and store of the sum."""
    out[:] = 0
    for k in range(len(b) % 4):
        for i in range(len(a)):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] = fma(factor, b[k, j], out[i, j])
    for k in range(len(b) % 4, len(b), 4):
        for i in range(len(a)):
            p, q, r, s = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            for j in range(b.shape[1]):
                two = fma(q, b[k + 1, j], fma(p, b[k, j], out[i, j]))
                out[i, j] = fma(s, b[k + 3, j], fma(r, b[k + 2, j], two))


@compiled
def expand_polynomial(scaling: Array, segments: Array, bias: int, X: Array, out: Array) -> bool:
    """`segments` is unsigned, which spares the inner loop its test for negative indices."""
    if out.shape[1] <= _MOST_NARROW_FEATURES and len(X) >= TILE:
        return _expand_narrow(scaling, segments, bias, X, out)
    finite, step, first = True, max(8, 1024 // out.shape[1]), np.uint64(bias)
    for start in range(0, len(X), step):
        x, block = X[start : start + step], out[start : start + step]
        block[:, 0] = 1
        for i in range(len(x)):
            for j in range(x.shape[1]):
                block[i, first + np.uint64(j)] = _scaled(scaling, j, x[i, j])
        for r in range(len(segments)):
            factor, source, target = (
                first + segments[r, 0],
                first + segments[r, 1],
                first + segments[r, 2],
            )
            for i in range(len(x)):
                value = block[i, factor]
                for j in range(segments[r, 3]):
                    block[i, target + j] = value * block[i, source + j]
        finite &= all_finite(block)
    return finite


@compiled
def _expand_narrow(scaling: Array, segments: Array, bias: int, X: Array, out: Array) -> bool:
    """Tiles are transposed so that SIMD spans rows."""
    # The padding keeps a tile's columns out of each other's places in the cache.
    tile, finite, first = np.ones((out.shape[1], TILE + 8), X.dtype), True, np.uint64(bias)
    for start in range(0, len(X), TILE):
        x, block = X[start : start + TILE], out[start : start + TILE]
        for j in range(x.shape[1]):
            center, gain, offset = scaling[0, j], scaling[1, j], scaling[2, j]
            for i in range(len(x)):
                tile[bias + j, i] = fma(x[i, j] - center, gain, offset)
        for r in range(len(segments)):
            factor, source, target = first + segments[r, 0], segments[r, 1], segments[r, 2]
            for j in range(first, first + segments[r, 3]):
                for i in range(len(x)):
                    tile[target + j, i] = tile[factor, i] * tile[source + j, i]
        for j in range(len(tile)):
            for i in range(len(x)):
                block[i, j] = tile[j, i]
        finite &= all_finite(block)
    return finite


@compiled
def score_polynomial(scaling: Array, stems: Array, readout: Array, X: Array, out: Array) -> bool:
    """Applies Horner's rule to the last factor. Tiles are transposed so that SIMD spans rows."""
    n_inputs, n_outputs, finite = X.shape[1], out.shape[1], True
    # Each loop has a fixed cost, so a small model gets longer ones.
    tile = TILE * max(1, min(8, _CACHED_BYTES // (X.itemsize * TILE * (n_inputs + len(stems)))))
    lanes = min(tile, len(X))
    x, values = np.empty((n_inputs, lanes), X.dtype), np.empty((len(stems), lanes), X.dtype)
    y, inner = np.empty((n_outputs, lanes), X.dtype), np.empty(lanes, X.dtype)
    values[0] = 1
    for start in range(0, len(X), tile):
        # Unsigned indices spare the inner loops their test for negative ones.
        rows, at = min(tile, len(X) - start), np.uint64(start)
        for j in range(n_inputs):
            center, gain, offset = scaling[0, j], scaling[1, j], scaling[2, j]
            for i in range(rows):
                x[j, i] = fma(X[at + np.uint64(i), j] - center, gain, offset)
        y[:] = 0
        top = len(stems)
        for s in range(len(stems)):
            parent, factor, first = stems[s, 0], stems[s, 1], stems[s, 2]
            for i in range(rows if s else 0):
                values[s, i] = values[parent, i] * x[factor, i]
            for k in range(n_outputs):
                inner[:] = readout[s, k]
                # Four inputs at a time share each load and store of the sum.
                fours = first + (n_inputs - first) % 4
                for j in range(first, fours):
                    a = readout[top + j - first, k]
                    for i in range(rows):
                        inner[i] = fma(a, x[j, i], inner[i])
                for j in range(fours, n_inputs, 4):
                    t = top + j - first
                    a, b, c, d = (
                        readout[t, k],
                        readout[t + 1, k],
                        readout[t + 2, k],
                        readout[t + 3, k],
                    )
                    for i in range(rows):
                        two = fma(b, x[j + 1, i], fma(a, x[j, i], inner[i]))
                        inner[i] = fma(d, x[j + 3, i], fma(c, x[j + 2, i], two))
                for i in range(rows):
                    y[k, i] = fma(values[s, i], inner[i], y[k, i])
            top += n_inputs - first
        for k in range(n_outputs):
            for i in range(rows):
                out[at + np.uint64(i), k] = y[k, i]
        finite &= all_finite(out[start : start + rows])
    return finite


@compiled
def expand_and_score(scaling: Array, segments: Array, readout: Array, X: Array, out: Array) -> bool:
    tile = max(16, min(4 * TILE, _TILE_VALUES // len(readout)))
    terms = np.empty((min(tile, len(X)), len(readout)), X.dtype)
    for start in range(0, len(X), tile):
        x = X[start : start + tile]
        expand_polynomial(scaling, segments, 1, x, terms[: len(x)])
        _multiply(terms[: len(x)], readout, out[start : start + tile])
        if not all_finite(out[start : start + tile]):
            return False
    return True


@compiled
def run_elm(
    scaling: Array, layer: Array, activation: int, readout: Array, X: Array, out: Array
) -> bool:
    """Scores X, or expands it if `readout` is empty. `layer` is as `_in_panels` makes it."""
    n_inputs, depth, finite = X.shape[1], X.shape[1] + 1, True
    n_nodes = len(layer) // depth
    # BLAS repacks the weights for each product, so large ones get more rows per call.
    tile = max(1, min(len(X), TILE if layer.size + readout.size < _TILE_VALUES // 8 else 4 * TILE))
    x_tile, from_nodes = (
        np.empty((tile, depth), X.dtype),
        np.empty((tile, readout.shape[1]), X.dtype),
    )
    hidden_tile = np.empty(tile * min(n_nodes, _PANEL_NODES), X.dtype)
    # This column meets the biases and the intercepts.
    x_tile[:, 0] = 1
    for start in range(0, len(X), tile):
        rows = min(tile, len(X) - start)
        x, given, result = x_tile[:rows], X[start : start + rows], out[start : start + rows]
        for i in range(rows):
            for j in range(n_inputs):
                x[i, 1 + j] = _scaled(scaling, j, given[i, j])
        if len(readout):
            _multiply(x, readout[:depth], result)
        else:
            for i in range(rows):
                for j in range(n_inputs):
                    result[i, j] = x[i, 1 + j]
        for first in range(0, n_nodes, _PANEL_NODES):
            last = min(first + _PANEL_NODES, n_nodes)
            width = last - first
            hidden = hidden_tile[: rows * width].reshape(rows, width)
            _multiply(x, layer[first * depth : last * depth].reshape(depth, width), hidden)
            activate(hidden.ravel(), activation)
            if len(readout):
                _multiply(hidden, readout[depth + first : depth + last], from_nodes[:rows])
                total, part = result.ravel(), from_nodes.ravel()
                for i in range(len(total)):
                    total[i] += part[i]
            else:
                for i in range(rows):
                    nodes = result[i, n_inputs + first :]
                    for j in range(width):
                        nodes[j] = hidden[i, j]
                finite &= all_finite(hidden)
        finite &= all_finite(result if len(readout) else x)
    return finite


@compiled
def in_c_order(X: Array) -> Array:
    """Copies a column-major array to C order, in strips that stay in cache."""
    copy = np.empty(X.shape, X.dtype)
    for start in range(0, len(X), 64):
        rows = range(np.uint64(start), np.uint64(min(start + 64, len(X))))
        for j in range(X.shape[1]):
            for i in rows:
                copy[i, j] = X[i, j]
    return copy
