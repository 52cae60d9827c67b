import numpy as np
import pytest
from scipy.signal import butter, lfilter

import fastcast as fc
from fastcast.dynamics import state_space
from fastcast.dynamics.delays import dead_times
from fastcast.dynamics.trajectories import Trajectories
from tests.plants import percent_error

CURVES = {
    "square": np.square,
    "saturation": lambda u: np.tanh(3 * u),
    "dead zone": lambda u: u - u.clip(-0.4, 0.4),
}


def smooth(rng, rows=2500):
    return lfilter(*butter(2, 0.15), rng.normal(0, 1.2, rows))


def delayed(values, rows, poles=(0.8,)):
    return lfilter([0] * rows + [np.poly(poles).sum()], np.poly(poles), values)


def noisy(y, rng):
    return y + 0.02 * y.std(axis=0) * rng.normal(size=y.shape)


@pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)
def test_a_curve_on_an_input_does_not_shorten_its_dead_time(curve, rng):
    u, v = smooth(rng), rng.uniform(-1, 1, 2500)
    y = np.column_stack([delayed(curve(u), 23), delayed(curve(u), 23) + delayed(curve(v), 6)])
    assert dead_times(Trajectories.read(noisy(y[:, 0], rng), u)).tolist() == [23]
    assert dead_times(Trajectories.read(noisy(y, rng), np.column_stack([u, v]))).tolist() == [23, 6]


@pytest.mark.parametrize("nodes", ["auto", 3])
def test_a_plant_that_no_line_can_see(nodes, rng):
    u = rng.uniform(-1, 1, 250).repeat(10)
    y = delayed(u * u, 30, (0.8, 0.6))
    model = fc.StateSpace(nodes=nodes).fit(noisy(y[:2000], rng), u[:2000])
    assert model.states_ == 2
    assert model.input_lags_[0] in (29, 30)  # The same plant, without and with feedthrough.
    assert percent_error(model, y[2000:], u[2000:]) < 1


def test_the_search_lengthens_a_dead_time_that_was_found_too_short(monkeypatch, rng):
    monkeypatch.setattr(state_space, "dead_times", lambda data: np.array([17]))
    u = smooth(rng)
    model = fc.StateSpace().fit(noisy(delayed(np.tanh(u), 20), rng), u)
    assert model.states_ == 1
    assert model.input_lags_[0] in (19, 20)
