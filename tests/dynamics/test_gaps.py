"""Outputs that are missing for a long stretch."""

import numpy as np
import pytest
from scipy.signal import lfilter

import fastcast as fc
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from tests.plants import percent_error


def log(rng, rows=1200):
    u = rng.uniform(-1, 1, rows // 10).repeat(10)
    truth = lfilter([0] * 6 + [0.2], [1, -0.8], u)
    return truth + 0.05 * truth.std() * rng.normal(size=rows), u, truth


@pytest.mark.parametrize("gap", [np.s_[850:], np.s_[850:1190], np.s_[:700]], ids=str)
def test_validation_reports_the_noise_of_the_measured_rows(gap, rng):
    y, u, truth = log(rng)
    y[gap] = np.nan
    model = fc.StateSpace(nodes=0).fit(y, u)
    np.testing.assert_allclose(model.validation_["model"], 0.05, rtol=0.2)
    assert model.input_lags_[0] in (5, 6)
    assert percent_error(model, truth, u) < 1.5


def test_a_log_that_is_mostly_a_gap(rng):
    y, u, truth = log(rng)
    y[:60], y[270:] = np.nan, np.nan
    model = fc.identify(y, u)
    assert percent_error(model, truth, u) < 4
    assert model.score(y, u) > 0.99


def test_an_output_that_ends_early_stays_in_the_table(rng):
    y, u, _ = log(rng)
    both = np.column_stack([y, rng.normal(size=len(y))])
    both[850:, 1] = np.nan
    table = fc.StateSpace(1, 0, delay=6).fit(both, u).validation_
    np.testing.assert_allclose(table["model"], np.sqrt(1 / 2), rtol=0.1)


@pytest.mark.parametrize("lengths", [[1200], [400] * 3, [100] * 12], ids=len)
@pytest.mark.parametrize("gap", [np.s_[850:], np.s_[100:], np.s_[:950], np.s_[::3]], ids=str)
def test_each_output_is_both_trained_and_checked(gap, lengths, rng):
    y = rng.normal(size=(1200, 2))
    y[gap, 1] = np.nan
    data = Trajectories(y, y[:, :0], np.array(lengths))
    split = HeldBack(data, 2)
    early, held = split.early.rows(), split.held.rows()
    assert not np.intersect1d(early, held).size
    counts = [np.isfinite(y[rows]).sum(axis=0) for rows in (early, held, data.rows_after(2))]
    np.testing.assert_array_equal(counts[0] + counts[1], counts[2])
    assert (counts[1] >= counts[2] / 8).all()
    assert (counts[1] <= counts[2] / 3).all()


def test_too_few_measurements(rng):
    y, u, _ = log(rng)
    y[3:] = np.nan
    with pytest.raises(ValueError, match="only 3 measured"):
        fc.StateSpace(delay=0).fit(y, u)
