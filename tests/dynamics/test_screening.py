import numpy as np
import pytest
from scipy.signal import lfilter

import fastcast as fc
from tests import plants
from tests.dynamics.fits import SPRING, SPRING_TEST
from tests.plants import percent_error

Y, U = SPRING


@pytest.mark.parametrize(
    "fit, limit",
    [
        (fc.identify, 1.5),
        (fc.StateSpace(2, 6, activation="tanh").fit, 1.5),
        (fc.NARX(features=fc.PolynomialFeatures(3)).fit, 5),
    ],
    ids=["identify", "StateSpace", "NARX"],
)
def test_wild_outputs_are_left_out(fit, limit):
    y = Y.copy()
    y[[0, 500, 501, 2000]] = 99, -999, -999, 8
    with pytest.warns(fc.DataWarning, match="Left out 4 isolated value.*99 in row 0 of y0"):
        model = fit(y, U)
    assert percent_error(model, *SPRING_TEST) < limit


def test_a_rare_lasting_excursion_is_kept(recwarn):
    u = np.zeros(4000)
    u[1000:1030], u[3200:] = 1, 0.02 * plants.logs(plants.spring, 0)[0][1][:800]
    fc.NARX().fit(plants.spring(u), u)
    assert not [each for each in recwarn if "Left out" in str(each.message)]


def test_inputs_that_tell_nothing_are_named():
    with pytest.warns(fc.DataWarning, match="u1 never changed"):
        fc.NARX().fit(Y, np.column_stack([U, 0 * U]))
    with pytest.warns(fc.DataWarning, match="u1 only repeats other inputs"):
        fc.NARX().fit(Y, np.column_stack([U, 3 - 2 * U]))


@pytest.mark.parametrize("before", [1, 4])
def test_step_tests_show_their_response(before, rng):
    def plant(u):
        return lfilter([0, 0.04], [1, -1.6, 0.64], np.tanh(2 * u))

    u = [
        np.r_[np.zeros(before), np.full(60, each)]
        for each in np.linspace(-1, 1, 20)[rng.permutation(20)]
    ]
    with pytest.warns(fc.DataWarning, match="step tests"):
        model = fc.identify([plant(each) + 0.01 * rng.normal(size=len(each)) for each in u], u)
    step = model.simulate(np.zeros(50), np.full(40, 0.5), u_past=np.zeros(50))
    np.testing.assert_allclose(step, plant(np.full(40, 0.5)), atol=0.03)
