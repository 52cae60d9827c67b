"""The column order of a polynomial, as the index tables that kernels walk.

Monomials are sorted by degree, then by their sorted input indices, as in scikit-learn.
"""

from functools import lru_cache

import numpy as np

from fastcast.plans.rows import Polynomial, SparsePolynomial
from fastcast.support.checks import Array


def segments(polynomial: Polynomial | SparsePolynomial) -> Array:
    """Returns a row (factor, source, target, length) for each segment of consecutive monomials.
    Columns count from the first monomial of degree 1, and each segment is computed as:

        columns[target : target + length] = columns[factor] * columns[source : source + length]

    The monomials of one degree that start with input i are input i times those of the degree
    before that start with input i or a later one.
    """
    if isinstance(polynomial, SparsePolynomial):
        source, factor = polynomial.products.T
        target = polynomial.n_inputs + np.arange(len(source))
        return np.column_stack([factor, source, target, np.ones_like(target)])
    return _segments(polynomial.n_inputs, polynomial.top_degree, int(polynomial.interaction_only))


@lru_cache(8)  # building a table takes longer than a small fit
def _segments(n: int, degree: int, skip: int) -> Array:
    starts = np.arange(n + 1)
    table = [np.empty((0, 4), np.int64)]
    for _ in range(1, degree):
        sources = starts[skip : skip + n]
        lengths = starts[-1] - sources
        starts = starts[-1] + np.append(0, np.cumsum(lengths))
        table.append(np.column_stack([np.arange(n), sources, starts[:-1], lengths])[lengths > 0])
    return np.concatenate(table, dtype=np.int64)


def stems(polynomial: Polynomial | SparsePolynomial) -> Array:
    """Returns (parent, factor, first) for each stem: 1, and every monomial below the top degree.

    A stem is its parent times input `factor`. The monomials of the top degree are, in order, each
    stem times each input from `first` on; `first` is past the inputs for a stem of lower degree.
    In a sparse polynomial, every monomial is a stem.
    """
    if isinstance(polynomial, SparsePolynomial):
        n, (source, factor) = polynomial.n_inputs, polynomial.products.T
        parents, factors = np.r_[np.zeros(1 + n, np.int64), source + 1], np.r_[0, :n, factor]
        return np.column_stack([parents, factors, np.full_like(parents, n)])
    return _stems(polynomial.n_inputs, polynomial.top_degree, int(polynomial.interaction_only))


@lru_cache(8)
def _stems(n: int, degree: int, skip: int) -> Array:
    level = np.zeros((1, 3), np.int64)
    table, count = [level], 0
    for _ in range(1, degree):
        children = n - level[:, 2]
        parent = np.repeat(np.arange(len(level)), children)
        factor = np.arange(len(parent)) - (np.cumsum(children) - n)[parent]
        level[:, 2] = n
        table.append(np.column_stack([count + parent, factor, factor + skip]))
        count += len(level)
        level = table[-1]
    return np.concatenate(table, dtype=np.int64)


def powers(polynomial: Polynomial | SparsePolynomial) -> Array:
    """Returns the (features, inputs) exponents of each input in each column."""
    n, bias = polynomial.n_inputs, int(polynomial.include_bias)
    table = np.zeros((polynomial.n_features, n), np.int64)
    monomials = table[bias:]
    np.fill_diagonal(monomials, 1)
    for factor, source, target, length in segments(polynomial):
        monomials[target : target + length] = monomials[source : source + length]
        monomials[target : target + length, factor] += 1
    return table
