import numpy as np
import pytest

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
