"""Step tests and logs of a few hundred rows, of linear plants."""

import numpy as np
import pytest
from scipy.signal import lfilter

import fastcast as fc
from tests.plants import run_error

pytestmark = pytest.mark.filterwarnings("ignore:These look like step tests")


def moves(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, 1, rows).repeat(rng.integers(5, 60, rows))[:rows]


def identified(u, delay, poles, seed):
    """The model, and its error on other inputs in % of the spread."""

    def plant(u):
        return lfilter([0] * delay + [np.poly(poles).sum()], np.poly(poles), u)

    model = fc.identify(plant(u) + np.random.default_rng(seed).normal(0, 0.02, len(u)), u)
    truth = plant(other := moves(1500, 1))
    return model, 100 * run_error(model, truth, other, 100) / truth.std()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("u", [moves(150, 5), np.repeat([0.0, 1], [30, 270])], ids=len)
def test_a_long_dead_time_is_found(u, seed):
    model, error = identified(u, 40, [0.9], seed)
    assert abs(np.min(model.input_lags_) - 40) <= 1
    assert error < 4


@pytest.mark.parametrize("seed", range(3))
def test_a_step_test_gets_no_nodes_by_chance(seed):
    model, error = identified(np.repeat([0.0, 1, 0], [60, 200, 200]), 3, [0.9, 0.8], seed)
    assert model.nodes_ == 0
    assert error < 2


@pytest.mark.parametrize("seed", range(3))
def test_the_last_step_does_not_stand_in_for_a_curve(seed):
    u = np.repeat([0, 0.3, 1, 0.6, -0.3, -1, -0.6, 0], 40)
    y = lfilter([0] * 6 + [0.2], [1, -0.8], np.tanh(2 * u))
    model = fc.identify(y + np.random.default_rng(seed).normal(0, 0.05 * y.std(), len(u)), u)
    assert 3 <= np.min(model.input_lags_) <= 7
