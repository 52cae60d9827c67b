"""A fitted scikit-learn reducer, as two affine maps."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from fastcast.backends import RowEvaluator
from fastcast.plans.rows import Linear, Readout, RowPlan
from fastcast.plans.transition import Reduction
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, slices


def fit_reduction(reducer: Any, y: Array) -> Reduction:
    if not (hasattr(reducer, "transform") and hasattr(reducer, "inverse_transform")):
        raise TypeError(
            f"reducer must be linear and invertible, like PCA or TruncatedSVD, not {reducer!r}."
        )
    reducer = clone(reducer)
    if reducer.get_params().get("random_state", 0) is None:
        reducer.set_params(random_state=0)
    sample = at_most(y, 200)
    reduced = np.asarray(reducer.fit(y).transform(sample))
    encoder = _affine(reducer.transform, sample)
    return Reduction(encoder, _affine(reducer.inverse_transform, reduced))


def _affine(function: Callable[[Array], Any], sample: Array) -> RowPlan:
    """Recovers an affine map by probing it with unit vectors, which works for any reducer."""
    n, size = sample.shape[1], float(np.abs(sample).max()) or 1.0
    intercept = np.asarray(function(np.zeros((1, n))), np.float64)[0]
    probes = (size * np.eye(part.stop - part.start, n, part.start) for part in slices(n, 256))
    weights = (np.vstack([function(probe) for probe in probes]) - intercept) / size
    plan = RowPlan(Linear(n), readout=Readout(weights, intercept))
    expected = np.asarray(function(sample))
    if np.abs(RowEvaluator(plan).run(sample) - expected).max() > 1e-6 * np.abs(expected).max():
        raise ValueError("The reducer is not linear. Use one such as PCA or TruncatedSVD.")
    return plan
