import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastcast as fc
from tests import chaos, plants
from tests.dynamics.variants import U, Y
from tests.plants import percent_error
from tests.support import assert_close


def test_a_noisy_plant_with_dead_time(tmp_path):
    (y, u), test = plants.logs(plants.dead_time, 0.05, seed=3)
    model = fc.identify(pd.Series(y, name="level"), pd.Series(u, name="valve"))
    assert isinstance(model, fc.StateSpace)
    assert (model.output_names_, model.input_names_) == (["level"], ["valve"])
    assert percent_error(model, *test) < 1
    assert np.isfinite(model.simulate(y[:10], u[10:99], u_past=u[:10])).all()
    model.save(tmp_path / "model")
    assert percent_error(fc.load(tmp_path / "model"), *test) == percent_error(model, *test)


def test_a_polynomial_plant_is_recovered_from_short_trajectories():
    model = fc.identify(np.split(Y[:600], 10), np.split(U[:600], 10))
    assert isinstance(model, fc.NARX)
    assert_close(model.simulate(Y[:600], U[600:], u_past=U[:600]), Y[600:], 1e-6)


def test_it_finds_a_lag_far_back():
    y = chaos.mackey_glass(1700, seed=0)
    model = fc.identify(y[:1500])
    assert max(model.lags_[0]) >= 16
    assert np.abs(model.simulate(y[:1500], steps=200) - y[1500:]).max() < 0.02
    assert np.isfinite(model.simulate(y[:10], steps=5, on_divergence="nan")[0])


def test_a_periodic_input_is_not_learned_by_heart(rng):
    square, new = np.arange(1500) // 30 % 2 - 0.5, rng.uniform(-0.5, 0.5, 40).repeat(10)
    y, truth = (lfilter([0, 0.04], [1, -1.6, 0.64], u) for u in (square, new))
    model = fc.identify(y + 0.01 * rng.normal(size=1500), square)
    assert percent_error(model, truth, new) < 3


def test_too_few_rows():
    with pytest.raises(ValueError, match="too few"):
        fc.identify(Y[:4], U[:4])
    assert fc.identify(Y[:30], U[:30]).score(Y[:30], U[:30]) > 0.5
