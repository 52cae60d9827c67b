import numpy as np
import pytest

from fastcast.ridge.cholesky import solve_penalised
from tests.support import assert_close


@pytest.mark.parametrize("penalty", [0.5, np.arange(5.0)])
def test_it_solves_the_penalised_system_and_changes_no_argument(rng, penalty):
    X, right = rng.normal(size=(20, 5)), np.asfortranarray(rng.normal(size=(5, 2)))
    gram = X.T @ X
    solution = solve_penalised(gram, right, penalty)
    assert_close((gram + penalty * np.eye(5)) @ solution, right, 1e-13)


def test_a_penalty_lost_in_rounding_is_raised():
    gram, right = np.full((2, 2), 2.0**70), np.full((2, 1), 2.0**70)
    assert_close(solve_penalised(gram, right, 1e-6), [[0.5], [0.5]], 1e-3)


def test_a_zero_matrix_is_an_error_unless_it_has_a_penalty():
    assert_close(solve_penalised(np.zeros((3, 3)), np.ones((3, 1)), 4.0), [[0.25]] * 3, 1e-15)
    with pytest.raises(ValueError, match="singular"):
        solve_penalised(np.zeros((3, 3)), np.ones((3, 1)), 0.0)
