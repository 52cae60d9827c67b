"""The Transformer in float32. BLAS does the products, and compiled loops what lies between them."""

import numpy as np

from fastcast.backends.numba.activations import reordering
from fastcast.backends.protocol import TransformerKernel
from fastcast.backends.reference.transformer import Layers, forward
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.plans.transformer import TransformerPlan
from fastcast.support.checks import Array
from fastcast.support.indexing import even_slices

# A block of windows has about this many values in a layer, and so stays in cache.
_BLOCK_VALUES = 2**16
# With so many multiplications, two half blocks on two threads are faster than one whole.
_FEWEST_SHARED_PRODUCTS = 2**27


def transformer_kernel(plan: TransformerPlan) -> TransformerKernel:
    shape, layers = plan.architecture, _CompiledLayers(plan)
    size = max(1, _BLOCK_VALUES // (shape.past_tokens * shape.d_model))
    products = shape.past_tokens * sum(weight.size for weight in layers.weights.values())

    def kernel(past: Array, future: Array, out: Array, threads: int) -> bool:
        def run(part: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                out[part] = forward(plan, past[part], future[part], layers)

        is_large = len(out) * products > _FEWEST_SHARED_PRODUCTS
        with blas_threads(1):
            on_threads(run, even_slices(len(out), min(size, -(-len(out) // (1 + is_large)))))
        return bool(np.isfinite(out).all())

    return kernel


class _CompiledLayers(Layers):
    dtype = np.float32

    def __init__(self, plan: TransformerPlan) -> None:
        super().__init__(plan)
        self._layers = {
            name: [
                np.array(self.weights[f"{name}.{part}"].T, self.dtype, order="C")
                for part in ("weight", "bias")
            ]
            for name, _ in self.shape.layers()
        }

    def linear(self, name: str, x: Array) -> Array:
        weight, bias = self._layers[name]
        y = np.dot(x.reshape(-1, len(weight)), weight)
        _add_to_rows(y, bias)
        return y.reshape(*x.shape[:-1], -1)

    def norm(self, name: str, x: Array) -> Array:
        rows, (gain, bias) = x.reshape(-1, x.shape[-1]), self._layers[name]
        return _normalised(rows, gain, bias, self.shape.norm_epsilon).reshape(x.shape)

    def attend(self, q: Array, k: Array, v: Array) -> Array:
        out, heads = np.empty(q.shape, self.dtype), self.shape.n_heads
        q, k, v, by_head = (
            each.reshape(*each.shape[:2], heads, -1).swapaxes(1, 2) for each in (q, k, v, out)
        )
        scores = np.matmul(q, k.swapaxes(2, 3), order="C")
        rows = scores.reshape(-1, scores.shape[-1])
        _below_greatest(rows, self.dtype(q.shape[-1] ** -0.5))
        _to_shares(np.exp(rows, out=rows))
        np.matmul(scores, v, out=by_head)
        return out


@reordering
def _add_to_rows(rows: Array, bias: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(bias)):
            rows[i, j] += bias[j]


@reordering
def _normalised(rows: Array, gain: Array, bias: Array, epsilon: float) -> Array:
    out, width = np.empty_like(rows), rows.shape[1]
    for i in range(len(rows)):
        total = squares = np.float32(0)
        for j in range(width):
            total += rows[i, j]
        mean = np.float32(total / width)
        for j in range(width):
            out[i, j] = rows[i, j] - mean
            squares += out[i, j] * out[i, j]
        # Where the squares overflow, a scale of 0 would hide it.
        scale = np.float32(1 / np.sqrt(squares / width + epsilon) if squares < np.inf else np.nan)
        for j in range(width):
            out[i, j] = out[i, j] * scale * gain[j] + bias[j]
    return out


@reordering
def _below_greatest(rows: Array, scale: np.floating) -> None:
    for i in range(len(rows)):
        greatest = rows[i, 0]
        for j in range(rows.shape[1]):
            greatest = max(greatest, rows[i, j])
        for j in range(rows.shape[1]):
            rows[i, j] = (rows[i, j] - greatest) * scale


@reordering
def _to_shares(rows: Array) -> None:
    for i in range(len(rows)):
        total = np.float32(0)
        for j in range(rows.shape[1]):
            total += rows[i, j]
        scale = np.float32(1) / total
        for j in range(rows.shape[1]):
            rows[i, j] *= scale
