import numpy as np
import pytest

from fastcast.ridge.moments import Moments, Ring
from fastcast.ridge.rows import RowBlock


@pytest.mark.parametrize("targets", [2, 40])
def test_a_ring_gives_the_weighted_ridge_of_each_group_and_its_neighbours(rng, targets):
    X, y = rng.normal(size=(4, 30, 5)), rng.normal(size=(4, 30, targets))
    shared, new = rng.normal(size=(6, targets)), rng.normal(size=(7, 5))
    groups = [Moments.of([RowBlock(*each, None)], 5, targets) for each in zip(X, y, strict=True)]
    ring, weight = Ring(groups, shared, 1.0), np.repeat([1, 1 / np.e, 0, 1 / np.e], 30)[:, None]
    Z = np.column_stack([X.reshape(-1, 5), np.ones(120)])
    missed = y.reshape(120, -1) - Z @ shared
    gram = Z.T @ (weight * Z) + 0.3 * weight.sum() * np.eye(6)
    expected = shared + np.linalg.solve(gram, Z.T @ (weight * missed))
    np.testing.assert_allclose(ring.readouts(0.3)[0], expected, atol=1e-12)
    (forecasts,) = ring.forecasts(0, new, [0.3])
    np.testing.assert_allclose(forecasts, new @ expected[:-1] + expected[-1], atol=1e-12)
