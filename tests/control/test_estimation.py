"""The stepper's filter, what it saves, and its derivatives over a run."""

import numpy as np
import pytest

import fastcast as fc
from tests import plants
from tests.dynamics.fits import SPRING, SPRING_TEST, lagged_spring, latent_spring
from tests.dynamics.small_models import latent
from tests.dynamics.variants import EVERY_VARIANT, U, Y, fitted
from tests.support import assert_close, lorenz

MODELS = pytest.mark.parametrize(
    "make", [latent_spring, lambda: lagged_spring(0)], ids=["latent", "lagged"]
)


def percent_error(stepper, gain=1.0):
    y, u = SPRING_TEST
    stepper.reset(gain * y[:50], u[:50])
    return 100 * np.std(stepper.rollout(u[50:])[:, 0] / gain - y[50:]) / y.std()


def test_a_latent_stepper_follows_the_models_filter(backend):
    (y, u), model = SPRING, latent_spring()
    stepper, ahead = model.stepper(y[:50], u[:50]), []
    assert_close(
        stepper.rollout(u[50:99])[:, 0], model.simulate(y[:50], u[50:99], u_past=u[:50]), 1e-12
    )
    holed = np.where(np.arange(len(y)) % 9 == 0, np.nan, y)
    holed[:50] = y[:50]
    for t in range(50, 120):
        ahead.append(stepper.predict(u[t])[0])
        stepper.observe(holed[t], u[t])
    assert_close(ahead, model.predict(holed[:120], u[:120])[50:], 1e-12)


def test_a_latent_stepper_refuses_a_wild_measurement_or_input(backend):
    y, u = SPRING
    model = fc.StateSpace(2, 0, delay=0, feedthrough=True).fit(y[:600], u[:600])
    stepper = model.stepper(y[:50], u[:50])
    before = stepper.rollout(u[:9])
    for call in (lambda: stepper.observe(1e200, 0.0), lambda: stepper.learn(0.0, 1e200)):
        with pytest.raises(ValueError, match="unchanged"):
            call()
        np.testing.assert_array_equal(stepper.rollout(u[:9]), before)


@MODELS
@pytest.mark.parametrize("forgetting", [1, 0.999])
def test_learning_from_noise_keeps_a_good_model(make, forgetting):
    y, u = plants.logs(plants.spring, 0.05, seed=2)[0]
    stepper = make().stepper(y[:50], u[:50], forgetting=forgetting)
    for t in range(50, len(y)):
        (stepper.observe if t % 50 < 5 else stepper.learn)(y[t], u[t])
    assert percent_error(stepper) < 4


@MODELS
def test_learning_follows_a_changed_plant(make):
    y, u = plants.logs(plants.spring, 0.01, seed=2)[0]
    stepper = make().stepper(0.8 * y[:50], u[:50], forgetting=0.995)
    assert percent_error(stepper.copy(), 0.8) > 20
    for t in range(50, len(y)):
        stepper.learn(0.8 * y[t], u[t])
    assert percent_error(stepper, 0.8) < 6


@MODELS
def test_a_long_noisy_rest_does_not_wind_it_up(make, rng):
    stepper = make().stepper(np.zeros(50), np.zeros(50), forgetting=0.999)
    for measured in rng.normal(0, 0.01, 200_000).tolist():
        stepper.learn(measured, 0.0)
    assert percent_error(stepper) < 10


def test_fast_forgetting_at_rest_keeps_the_model_and_follows_a_drift(rng):
    model = latent_spring()
    level, noise = plants.spring(np.full(3000, 0.9))[-1], 0.05 * SPRING_TEST[0].std()
    stepper = model.stepper(np.full(50, level), np.full(50, 0.9), forgetting=0.99)
    for measured in rng.normal(level, noise, 100_000).tolist():
        stepper.learn(measured, 0.9)
    assert percent_error(stepper.copy()) < 2
    for measured in rng.normal(level + np.linspace(0, 10 * noise, 10_000), noise).tolist():
        stepper.learn(measured, 0.9)
    assert abs(stepper.rollout(np.full(1000, 0.9))[-1, 0] - level - 10 * noise) < 1.5 * noise


def test_back_ends_forget_on_the_same_rows(backend, rng):
    (y, u), model = SPRING, latent_spring()
    with fc.use_backend("reference"):
        check = model.stepper(y[:50], u[:50], forgetting=0.99)
    stepper = model.stepper(y[:50], u[:50], forgetting=0.99)
    rest = np.where(rng.random(900) < 0.1, np.nan, rng.normal(0, 0.01, 900))
    for each in (stepper, check):
        for row in zip(np.r_[y[50:150], rest], np.r_[u[50:150], np.zeros(900)], strict=True):
            each.learn(*row)
    assert_close(stepper.rollout(u[:99]), check.rollout(u[:99]), 1e-7)


@MODELS
def test_one_wild_measurement_does_little_harm(make):
    y, u = plants.logs(plants.spring, 0.01, seed=2)[0]
    stepper = make().stepper(y[:50], u[:50], forgetting=0.999)
    for t in range(50, 1500):
        stepper.learn(-999.0 if t == 1200 else y[t], u[t])
    assert percent_error(stepper) < 4


def test_fast_forgetting_does_not_undo_a_large_model():
    y, u = plants.logs(plants.spring, 0.01, seed=2)[0]
    model = fc.NARX(4, features=fc.PolynomialFeatures(3)).fit(y[:2000], u[:2000])
    stepper = model.stepper(y[:2000], u[:2000], forgetting=0.99)
    before = percent_error(stepper.copy())
    for t in range(2000, 4000):
        stepper.learn(y[t], u[t])
    assert percent_error(stepper) < before + 1


def test_learning_keeps_track_of_chaos(rng):
    run = lorenz(4000, rtol=1e-9)
    model = fc.NARX(features=fc.PolynomialFeatures(2), difference=True).fit(run[:1000])
    stepper = model.stepper(run[:1000], forgetting=0.999)
    for row in run[1000:3900] + 0.1 * rng.normal(size=(2900, 3)):
        stepper.learn(row)
    stepper.reset(run[:3900])
    assert np.abs(stepper.rollout(steps=20) - run[3900:3920]).max() < 0.5


@pytest.mark.parametrize(
    "make",
    [latent_spring, lambda: lagged_spring(0), lambda: fc.NARX(loss="one_step").fit(*SPRING)],
    ids=["latent", "lagged", "least squares"],
)
def test_a_saved_stepper_goes_on_where_it_was(backend, make, tmp_path):
    with fc.use_backend("native"):
        (y, u), model, path = SPRING, make(), tmp_path / "model"
    stepper, weights = model.stepper(y[:50], u[:50]), model.plan_.weights()
    for t in range(50, 150):
        stepper.learn(0.9 * y[t], u[t])
    stepper.save(path)
    resumed = fc.Stepper.load(path)
    assert_close(resumed.rollout(u[:30]), stepper.rollout(u[:30]), 1e-12)
    for each in (stepper, resumed):
        each.reset(y[:50], u[:50])
    assert_close(
        fc.load(path).simulate(y[:50], u[:30], u_past=u[:50]), stepper.rollout(u[:30])[:, 0], 1e-9
    )
    for t in range(50, 80):
        stepper.learn(y[t], u[t])
        resumed.learn(y[t], u[t])
    assert_close(resumed.rollout(u[:30]), stepper.rollout(u[:30]), 1e-3)
    np.testing.assert_array_equal(model.plan_.weights(), weights)
    stepper.save(path, trainable=False)
    with pytest.raises(ValueError, match="trainable=False"):
        fc.Stepper.load(path).learn(0.0, 0.0)


def assert_jacobian_of_runs(stepper, u):
    run, jacobian = stepper.rollout(u, jacobian=True)
    np.testing.assert_array_equal(run, stepper.rollout(u))
    nudges = 1e-6 * np.eye(u.size).reshape(-1, *u.shape)
    slopes = (stepper.rollout(u + nudges) - stepper.rollout(u - nudges)) / 2e-6
    assert_close(jacobian, np.moveaxis(slopes, 0, -1).reshape(*run.shape, *u.shape), 1e-6)
    assert_close(stepper.rollout(np.stack([-u, u]), jacobian=True)[1][1], jacobian, 1e-12)


@EVERY_VARIANT
def test_derivatives_over_a_run_and_the_linearisation(options):
    model = fitted(options)
    stepper = model.stepper(Y[:99], U[:99])
    assert_jacobian_of_runs(stepper, U[99:144])
    # At rest, the run's derivatives are the impulse response of the linearisation.
    u = np.full((400, 1), 0.2)
    y = model.simulate(Y[:99], u, u_past=U[:99])
    if np.abs(y[-1] - y[-2]).max() < 1e-10:
        A, B, C, D = model.linearize(y, u)
        response = [D] + [C @ np.linalg.matrix_power(A, k) @ B for k in range(44)]
        expected = model.stepper(y, u).rollout(u[:45], jacobian=True)[1][:, :, 0]
        assert_close(response, expected, 1e-7)
    else:
        assert options["difference"]


def test_derivatives_of_a_latent_model():
    (y, u), model = SPRING, latent_spring()
    stepper = model.stepper(y[:99], u[:99])
    assert_jacobian_of_runs(stepper, u[99:120, None])
    by_state, by_input = stepper.jacobian(u[98])
    _, _, C, D = model.linearize(y[:99], u[:99])
    assert_close(by_state[:, 0], C[:, :2], 1e-12)
    assert_close(by_input[:, 0], np.hstack([C[:, 2:], D])[:, :1], 1e-12)


def test_a_saved_stepper_keeps_its_forgetting(tmp_path):
    (y, u), path = SPRING, tmp_path / "model"
    stepper = fc.NARX(loss="one_step").fit(y, u).stepper(y[:50], u[:50], forgetting=0.95)
    stepper.save(path)
    steppers = stepper, fc.Stepper.load(path), fc.Stepper.load(path, forgetting=1)
    for each in steppers:
        for t in range(50, 150):
            each.learn(0.5 * y[t], u[t])
    first, resumed, other = (each.rollout(u[:30]) for each in steppers)
    assert_close(resumed, first, 1e-9)
    assert np.abs(other - first).max() > 0.1 * np.abs(first).max()


@MODELS
def test_reloading_does_not_make_a_filter_forget_faster(make, tmp_path):
    y, u = plants.logs(plants.spring, 0.05, seed=2)[0]
    live = make().stepper(y[:50], u[:50], forgetting=0.995)
    resumed = live.copy()
    for t in range(50, len(y)):
        live.learn(y[t], u[t])
        resumed.learn(y[t], u[t])
        if t % 400 == 0:
            resumed.save(tmp_path / "model")
            resumed = fc.Stepper.load(tmp_path / "model")
    assert percent_error(resumed) == pytest.approx(percent_error(live), rel=0.2)


@pytest.mark.parametrize("call", ["observe", "learn"])
def test_a_wild_input_in_the_dead_time_does_not_refuse_every_later_row(backend, call):
    with fc.use_backend("native"):
        model = latent("cube")
    sound, stepper = (model.stepper(Y[:50], U[3:53]) for _ in range(2))
    with pytest.warns(fc.DataWarning, match="its state starts again"):
        for t in range(50, 120):
            getattr(sound, call)(Y[t], U[t + 3])
            getattr(stepper, call)(Y[t], 3e38 if t == 55 else U[t + 3])
    assert_close(stepper.predict(U[123]), sound.predict(U[123]), 0.05)


def test_learning_passes_over_the_rows_that_read_a_wild_input(backend):
    model = fitted({"features": fc.PolynomialFeatures(3), "input_lags": [1, 2]})
    sound, stepper = (model.stepper(Y[:50], U[:50]) for _ in range(2))
    with pytest.warns(fc.DataWarning, match="learns nothing from this row"):
        for t in range(50, 60):
            (sound.observe if t in (56, 57) else sound.learn)(Y[t], U[t])
            stepper.learn(Y[t], 3e38 if t == 55 else U[t])
    assert_close(stepper.predict(U[60]), sound.predict(U[60]), 1e-12)
