"""How far the held-back errors of different series go together."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastcast.support.checks import Array

# With more series than this, each has too few held-back errors for loadings of its own.
MOST_SERIES, MOST_FACTORS = 256, 8
# Before any evidence, series have this correlation. It counts as so many pairs of errors.
PRIOR_CORRELATION, PRIOR_PAIRS = 0.2, 20
# No part of an error has a smaller share of its variance, so that every part can be standardised.
LEAST_SHARE = 1e-5
# A series whose errors have under this share of the usual variance tells little: two that never
# sold would otherwise seem to move as one.
LEAST_POWER = 0.25


class Loadings(NamedTuple):
    """
    Attributes:
        rows: (series + 1, factors), or only the last row, which is for all other series.
        doubt: The standard error of the usual correlation. None if that is only the prior.
    """

    rows: Array
    doubt: float | None


def find_loadings(
    scores: Array, series: Array, times: Array, sizes: Array, memory: float
) -> Loadings:
    """Windows seldom share an origin, so errors are paired by the time that they are for.

    Args:
        scores: (targets, windows, steps), with the windows' `series` and their steps' `times`.
        sizes: How much each series counts in the usual correlation.
        memory: About how many neighbouring errors tell as much as one.
    """
    target, window, step = np.nonzero(~np.isnan(scores))
    distinct, column = np.unique(times, return_inverse=True)
    cells = series[window], column.reshape(times.shape)[window, step] + len(distinct) * target
    shape = len(sizes), len(distinct) * len(scores)
    seen = csr_array((np.ones(len(window)), cells), shape)
    if seen.nnz == len(np.unique(seen.indices)):
        return Loadings(np.sqrt([[PRIOR_CORRELATION]]), None)
    errors = csr_array((scores[target, window, step], cells), shape)
    errors.data /= seen.data
    errors.data /= np.sqrt(np.mean(errors.data**2)) or 1
    seen.data[:] = 1
    products, pairs = (
        ((sizes @ each) ** 2).sum() - sizes**2 @ each.power(2).sum(axis=1)
        for each in (errors, seen)
    )
    usual = min(1, (products + PRIOR_PAIRS * PRIOR_CORRELATION) / (pairs + PRIOR_PAIRS))
    # Each pair was counted both ways round.
    length, doubt = np.sqrt(max(usual, LEAST_SHARE)), np.sqrt(2 * memory / (pairs + PRIOR_PAIRS))
    if len(sizes) > MOST_SERIES:
        return Loadings(np.array([[length]]), doubt)
    own = _factored(_correlation(errors, seen, usual, memory))
    centre = own.mean(axis=0) + LEAST_SHARE
    return Loadings(np.vstack([own, centre * length / np.linalg.norm(centre)]), doubt)


def _correlation(errors: csr_array, seen: csr_array, usual: float, memory: float) -> Array:
    """Empirical Bayes: a pair differs from the usual as far as luck cannot explain it."""
    counts, squares = (seen @ seen.T).toarray(), (errors.power(2) @ seen.T).toarray()
    squares = np.maximum(squares, LEAST_POWER * counts)
    apart = (errors @ errors.T).toarray() / np.sqrt(squares * squares.T + LEAST_SHARE) - usual
    np.fill_diagonal(counts, 0)
    signal = max(0, ((counts * apart**2).sum() - memory * (counts > 0).sum()) / counts.sum())
    correlation = usual + apart * signal * counts / (signal * counts + memory)
    np.fill_diagonal(correlation, 1)
    return correlation


def _factored(correlation: Array) -> Array:
    """Probabilistic PCA: the factors get what their eigenvalues have above the mean of the rest."""
    values, vectors = (each[..., ::-1] for each in np.linalg.eigh(correlation))
    kept = min(MOST_FACTORS, len(values) - 1)
    rows = vectors[:, :kept] * np.sqrt(np.maximum(values[:kept] - values[kept:].mean(), 0))
    rows[(rows**2).sum(axis=1) < LEAST_SHARE, 0] = np.sqrt(LEAST_SHARE)
    return rows
