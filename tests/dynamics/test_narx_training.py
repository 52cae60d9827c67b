import numpy as np
import pytest
from scipy.signal import lfilter

import fastcast as fc
from fastcast.plans.rows import SparsePolynomial
from tests import chaos, plants
from tests.dynamics.fits import SPRING, SPRING_TEST, lagged_spring
from tests.dynamics.variants import U, Y
from tests.plants import percent_error
from tests.support import assert_close, driven_plant


@pytest.mark.parametrize("noise, limit", [(0.01, 3), (0.05, 5)])
def test_sensor_noise_is_no_longer_learned(noise, limit):
    model = lagged_spring(noise)
    assert model.loss_ == "simulation"
    assert percent_error(model, *SPRING_TEST) < limit


def test_one_step_is_the_biased_closed_form():
    model = fc.NARX(features=fc.PolynomialFeatures(3), alpha=1, loss="one_step").fit(*SPRING)
    assert percent_error(model, *SPRING_TEST) > 50
    assert model.validation_ is None


def test_an_exact_model_is_left_alone_unless_asked():
    options = {"features": fc.PolynomialFeatures()}
    assert fc.NARX(**options).fit(Y, U).loss_ == "one_step"
    forced = fc.NARX(**options, loss="simulation").fit(Y, U)
    assert forced.loss_ == "simulation"
    assert forced.score(Y, U) > 1 - 1e-9


def test_a_count_of_terms_is_chosen_greedily():
    y, u = plants.logs(plants.spring, 0.01)[0]
    lagged = np.column_stack([y[1:-1], y[:-2], u[2:], u[1:-1]])
    columns, chosen = fc.PolynomialFeatures(3).fit_transform(lagged), [0]

    def fit_of(terms):
        return columns[:, terms] @ np.linalg.lstsq(columns[:, terms], y[2:])[0]

    for _ in range(6):
        chosen.append(min(range(35), key=lambda at: np.std(y[2:] - fit_of([*chosen, at]))))
    options = {"standardize": False, "terms": 6, "loss": "one_step", "alpha": 0}
    model = fc.NARX(2, 2, features=fc.PolynomialFeatures(3), **options).fit(y, u)
    assert_close(model.predict(y, u)[2:], fit_of(chosen), 1e-10)


def test_automatic_terms_are_the_plants_own(backend):
    options = {"standardize": False, "terms": "auto", "loss": "one_step", "alpha": 0}
    model = fc.NARX(3, features=fc.PolynomialFeatures(3), **options).fit(Y[:600], U[:600])
    assert isinstance(model.plan_.row.expansion, SparsePolynomial)
    assert model.plan_.terms.sum() == 7
    assert (model.lags_, model.input_lags_) == ([(1,), (1, 2)], [(0, 1, 2)])
    assert_close(model.simulate(Y[:600], U[600:700], u_past=U[:600]), Y[600:700], 1e-9)
    assert_close(model.predict(Y, U)[3:], Y[3:], 1e-9)


@pytest.mark.parametrize("features", [None, fc.ELMFeatures(30), fc.PolynomialFeatures(3)])
@pytest.mark.parametrize("loss", ["one_step", "simulation"])
def test_a_sparse_model_stays_sparse_as_it_learns(features, loss):
    y, u = driven_plant(400, noise=0.05)
    model = fc.NARX(features=features, terms=4, loss=loss).fit(y[:300], u[:300])
    stepper = model.stepper(y[:300], u[:300], forgetting=0.99)
    for t in range(300, 400):
        stepper.learn(y[t], u[t])
    for weights in (model.plan_.weights(), stepper._engine.learned()):
        assert (np.abs(weights.reshape(2, -1)[:, 1:]) > 1e-50).sum(axis=1).tolist() == [4, 4]


def test_automatic_lags_find_each_dead_time_and_drop_an_idle_input(rng):
    u = rng.normal(size=(2000, 3))
    y = lfilter([1], [1, -1.2, 0.5], np.roll(u[:, 0], 20) + np.roll(u[:, 2], 3))
    y += 0.01 * rng.normal(size=2000)
    with pytest.warns(fc.DataWarning, match="does not read u1"):
        model = fc.NARX("auto").fit(y[:1500], u[:1500])
    first, idle, third = model.input_lags_
    assert 20 in first and min(first) >= 18 and 3 in third and not idle
    assert model.score(y[1500:], u[1500:]) > 0.999
    assert np.isfinite(model.simulate(y[:10], u[10:50], u_past=u[:10])).all()


def test_a_high_degree_on_few_rows_does_no_worse_than_a_low_one(rng):
    u, y, mixing = rng.uniform(-1, 1, (500, 1)), np.zeros((500, 10)), rng.normal(size=(11, 10)) / 5
    for t in range(1, 500):
        y[t] = np.tanh(np.append(y[t - 1], 3 * u[t]) @ mixing)
    low, high = (
        fc.NARX(1, [0], features=fc.PolynomialFeatures(degree)).fit(y[:150], u[:150])
        for degree in (2, 4)
    )
    assert 1 - high.score(y[150:], u[150:]) < 1.5 * (1 - low.score(y[150:], u[150:]))


def test_long_run_safety_does_not_cost_all_skill():
    y = chaos.kuramoto_sivashinsky(2600, seed=0, points=16)
    model = fc.NARX(1, features=fc.PolynomialFeatures(2), difference=True).fit(y[:2500])
    assert np.std(model.simulate(y[:2500], steps=10) - y[2500:2510]) < 0.2 * y.std()


def test_a_useless_model_says_so(rng):
    y, u = plants.logs(plants.dead_time, 0.05)[0]
    with pytest.warns(fc.DataWarning, match="no better than the mean.*held-back"):
        fc.NARX().fit(y, rng.permutation(u))
    with pytest.warns(fc.DataWarning, match="no better than the mean.*training rows"):
        fc.NARX(alpha=1, loss="one_step").fit(y, rng.permutation(u))


def test_a_run_beyond_the_training_range_says_so(recwarn):
    (y, u), model = SPRING_TEST, lagged_spring(0.01)
    model.simulate(y[:50], u[50:], u_past=u[:50])
    assert not recwarn
    with pytest.warns(fc.DataWarning, match="takes u0 beyond the training range, -1.[45]"):
        model.simulate(y[:50], [0, 0, 2.5, 0], u_past=u[:50])


def test_options_of_the_wrong_type():
    for options, message in [
        ({"standardize": "no"}, "standardize must be one of True, False"),
        ({"difference": [1]}, "difference must be"),
        ({"lags": "2"}, "lags takes no word but 'auto'"),
        ({"lags": 2.0}, "lags must be a whole number"),
        ({"lags": None}, "lags must be a whole number"),
        ({"loss": "mse"}, "loss must be"),
        ({"terms": 0}, "terms must be at least 1"),
        ({"terms": 99}, "features have only 7"),
        ({"loss": "simulation", "features": fc.ELMFeatures(600)}, "at most 1,024 weights"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            fc.NARX(**options).fit(Y[:300], U[:300])
