"""Sums of Z.T @ Z, for blocks as `GramSum` describes them."""

import numpy as np
from scipy.linalg import blas

from fastcast.backends.numba.activations import compiled, reordering
from fastcast.backends.threads import blas_threads, on_threads
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# BLAS spends most of its time repacking a block of no more columns than these.
_MOST_NARROW = 24
_LANES = 256
# With more columns, adding up each thread's own sum would cost more than BLAS's threads lose.
_MOST_SHARED = 1000
# A thread takes about so many products at a time, which repay starting it, and at least these rows.
_TASK_PRODUCTS, _FEWEST_TASK_ROWS = 2**24, 512


class NumbaGramSum:
    def __init__(self, columns: int) -> None:
        self._upper = np.zeros((columns, columns), order="F")

    def add(
        self, left: Array, right: Array, shift: Array, root_weight: Array | None, threads: int
    ) -> None:
        weight = np.ones(len(left)) if root_weight is None else np.array(root_weight)
        right, columns = np.array(right, order="C"), len(self._upper)
        if columns > _MOST_SHARED:
            Z = _block(left, right, shift, weight)
            self._upper = blas.dsyrk(1.0, Z.T, 1.0, self._upper, overwrite_c=True)
            return

        def summed(part: slice) -> Array:
            if columns <= _MOST_NARROW:
                return _narrow_sum(left[part], right[part], shift, weight[part])
            Z = _block(left[part], right[part], shift, weight[part])
            return Z.T @ Z

        rows = max(_FEWEST_TASK_ROWS, _TASK_PRODUCTS // columns**2)
        with blas_threads(1):
            for each in on_threads(summed, slices(len(left), rows)):
                self._upper += each.T

    def total(self) -> Array:
        upper = np.triu(self._upper)
        return upper + np.triu(upper, 1).T


@compiled
def _block(left: Array, right: Array, shift: Array, root_weight: Array) -> Array:
    split = left.shape[1]
    block = np.empty((len(left), len(shift) + 1))
    for i in range(len(left)):
        row, weight = block[i], root_weight[i]
        for j in range(split):
            row[j] = (left[i, j] - shift[j]) * weight
        for j in range(right.shape[1]):
            row[split + j] = (right[i, j] - shift[split + j]) * weight
        row[-1] = weight
    return block


@reordering
def _narrow_sum(left: Array, right: Array, shift: Array, root_weight: Array) -> Array:
    """Fills the lower triangle. Tiles are transposed, and summed two columns by two."""
    split, columns = left.shape[1], len(shift) + 1
    even = columns + columns % 2
    tile, total = np.zeros((even, _LANES)), np.zeros((even, even))
    for start in range(0, len(left), _LANES):
        rows, at = min(_LANES, len(left) - start), np.uint64(start)
        for j in range(columns):
            for i in range(rows):
                row = at + np.uint64(i)
                if j < split:
                    tile[j, i] = (left[row, j] - shift[j]) * root_weight[row]
                elif j < columns - 1:
                    tile[j, i] = (right[row, j - split] - shift[j]) * root_weight[row]
                else:
                    tile[j, i] = root_weight[row]
        for j in range(0, even, 2):
            for k in range(0, j + 1, 2):
                a = b = c = d = 0.0
                for i in range(rows):
                    a, b = a + tile[j, i] * tile[k, i], b + tile[j, i] * tile[k + 1, i]
                    c, d = c + tile[j + 1, i] * tile[k, i], d + tile[j + 1, i] * tile[k + 1, i]
                total[j, k], total[j, k + 1] = total[j, k] + a, total[j, k + 1] + b
                total[j + 1, k], total[j + 1, k + 1] = total[j + 1, k] + c, total[j + 1, k + 1] + d
    return total[:columns, :columns]
