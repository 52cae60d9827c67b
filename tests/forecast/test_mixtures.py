"""Weights from held-back losses."""

import numpy as np
import pytest

from fastcast.forecast.mixtures import leaned, posterior, pruned


def test_more_evidence_moves_the_weights_from_the_plain_mean_to_the_best_mixture():
    def loss(mixture):
        return 1 + abs(mixture[0] - 0.9) / 4

    little, much = (posterior(np.zeros(2), loss, horizons)[0] for horizons in (0.1, 400))
    assert (little, much) == (pytest.approx(0.5, abs=0.04), pytest.approx(0.9, abs=0.02))


def test_a_lean_multiplies_the_odds_and_leaves_outsiders_their_share():
    weights, favoured = np.array([0.25, 0.25, 0.5]), np.array([True, False, False])
    result = leaned(weights, favoured, np.array([True, True, False]), 3)
    np.testing.assert_allclose(result, [0.375, 0.125, 0.5])


@pytest.mark.parametrize("among", [[True, True], [True, False], [False, False]])
def test_a_lean_revives_no_member_that_was_pruned(among):
    weights = pruned(np.array([0.03, 0.97]), 0.04)
    assert leaned(weights, np.array([True, False]), np.array(among), 3).tolist() == [0, 1]
