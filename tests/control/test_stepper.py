import numpy as np
import pytest

import fastcast as fc
from fastcast.backends import current_backend
from tests.control.allocations import assert_allocates_nothing
from tests.dynamics.variants import EVERY_VARIANT, VARIANTS, U, Y, fitted
from tests.support import assert_close, driven_plant, run_python


@EVERY_VARIANT
def test_steps_rollouts_and_observations_match_the_model(backend, options):
    model = fitted(options)
    stepper, u = model.stepper(Y[:1000], U[:1000]), U[1000:1090]
    expected, twin = model.simulate(Y[:1000], u, u_past=U[:1000]), stepper.copy()
    assert_close(stepper.rollout(np.stack([-u, u, 0 * u]))[1], expected, 1e-11)
    assert_close(stepper.predict(u[0]), expected[0], 1e-11)
    assert_close([stepper.step(row) for row in u], expected, 1e-11)
    ahead = []
    for t in range(1000, 1090):
        ahead.append(twin.predict(float(U[t, 0])))
        twin.observe(list(Y[t]), U[t])
    assert_close(ahead, model.predict(Y, U)[1000:1090], 1e-11)
    twin.reset(Y[:1000], U[:1000])
    out = np.empty(4)[::2]
    assert twin.step(u[0].astype(np.float32), out=out) is out
    assert_close(out, expected[0], 1e-6)


@pytest.mark.parametrize("name", ["linear", "polynomial", "elm", "sensor"])
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_learning_without_forgetting_equals_the_batch_fit(backend, name, alpha):
    options, (y, u) = (
        VARIANTS[name] | {"standardize": False, "alpha": alpha, "loss": "one_step"},
        driven_plant(400, noise=0.05),
    )
    model = fc.NARX(**options).fit(y[:250], u[:250])
    stepper, before = model.stepper(y[:250], u[:250]), model.predict(y, u)
    for t in range(250, 390):
        stepper.learn(y[t], u[t])
    whole = fc.NARX(**options).fit(y[:390], u[:390])
    assert_close(stepper.rollout(u[390:]), whole.simulate(y[:390], u[390:], u_past=u[:390]), 1e-8)
    assert_close(
        stepper.jacobian(u[390])[1], whole.stepper(y[:390], u[:390]).jacobian(u[390])[1], 1e-7
    )
    np.testing.assert_array_equal(model.predict(y, u), before)


def test_forgetting_follows_a_changed_plant_alike_on_every_back_end(backend):
    model, predictions = fitted({"features": fc.PolynomialFeatures(), "alpha": 1e-6}), []
    with fc.use_backend("reference"):
        check = model.stepper(2 * Y[:2], U[:2], forgetting=0.98)
    for stepper in (model.stepper(2 * Y[:2], U[:2], forgetting=0.98), check):
        for t in range(2, 1200):
            stepper.learn(2 * Y[t], U[t])
        predictions.append(stepper.rollout(U[1200:1220]))
    assert_close(*predictions, 1e-7)
    assert_close(predictions[0], 2 * Y[1200:1220], 1e-3)


def test_a_million_poorly_excited_steps_leave_the_model_sound(rng):
    y, u = driven_plant(noise=1e-3)
    model = fc.NARX(features=fc.PolynomialFeatures(), alpha=1e-9, loss="one_step").fit(y, u)
    stepper = model.stepper(np.zeros((2, 2)), np.zeros((2, 1)), forgetting=0.98)
    for measured in rng.normal(0, 1e-3, (1_000_000, 2)):
        stepper.learn(measured, 0.0)
    # The input never moved, so its effect must not have been forgotten.
    assert_close(stepper.jacobian(0.0)[1][0, 0], [0.5], 0.2)
    stepper.reset(Y[:100], U[:100])
    for t in range(100, 1400):
        assert np.abs(stepper.predict(U[t]) - Y[t]).max() < 0.1
        stepper.learn(Y[t], U[t])
    assert_close(stepper.rollout(U[1400:]), Y[1400:], 1e-3)


@EVERY_VARIANT
def test_jacobians_match_finite_differences(options):
    model, y, u = fitted(options), Y[:50].copy(), U[:51].copy()
    plan = model.plan_
    y_lags = plan.lags + (1,) * (plan.difference and 1 not in plan.lags)
    jacobians = model.stepper(y, u[:50]).jacobian(u[50])
    for jacobian, values, lags in zip(jacobians, (y, u), (y_lags, plan.input_lags), strict=True):
        assert jacobian.shape == (2, len(lags), values.shape[1])
        for at, channel in np.ndindex(jacobian.shape[1:]):
            ends = []
            for nudge in (1e-5, -2e-5, 1e-5):
                values[50 - lags[at], channel] += nudge
                ends.append(model.stepper(y, u[:50]).predict(u[50]))
            np.testing.assert_allclose(
                jacobian[:, at, channel], (ends[0] - ends[1]) / 2e-5, atol=1e-8
            )


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "identity"])
def test_jacobians_of_the_other_activations(activation):
    stepper = fitted({"features": fc.ELMFeatures(20, activation=activation)}).stepper(Y[:9], U[:9])
    slope = (stepper.predict(0.3 + 1e-6) - stepper.predict(0.3 - 1e-6)) / 2e-6
    np.testing.assert_allclose(stepper.jacobian(0.3)[1][:, 0, 0], slope, atol=1e-8)


def test_a_refused_call_changes_nothing(backend):
    stepper = fitted({"features": fc.PolynomialFeatures(3)}).stepper(Y[:9], U[:9])
    expected = stepper.rollout(U[:5])
    for call, message in [
        (lambda: stepper.observe([1.0, np.nan], 0.0), "y contains NaN"),
        (lambda: stepper.learn(np.array([np.nan, 1]), 0.0), "y contains NaN"),
        (lambda: stepper.learn([1.0, 1.0], np.inf), "u contains infinity"),
        (lambda: stepper.learn([1.0, 1.0], 1e90), "overflow"),
        (lambda: stepper.observe(np.ma.masked_equal([9.0, 1], 9), 0.0), "y contains NaN"),
        (lambda: stepper.observe(1.0, 0.0), "one row of 2"),
        (lambda: stepper.step(), "Pass u"),
        (lambda: stepper.step(1e200), "diverged"),
        (lambda: stepper.step(0.0, out=np.empty(3)), r"shape \(2,\)"),
        (lambda: stepper.step(0.0, out=np.broadcast_to(0.0, 2)), "read-only"),
        (lambda: stepper.reset(Y[:9], U[:1]), "u_past has 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        np.testing.assert_array_equal(stepper.rollout(U[:5]), expected)


def test_a_custom_activation_steps_too():
    model = fitted({"features": fc.ELMFeatures(9, activation=np.arctan)})
    assert_close(model.stepper(Y[:9], U[:9]).step(U[9]), model.predict(Y, U)[9], 1e-12)


def test_loading_imports_nothing_heavy(tmp_path):
    model = fitted(VARIANTS["reduced"])
    model.save(tmp_path / "model")
    code = """
        import fastcast as fc
        stepper = fc.Stepper.load(sys.argv[1], [[0.1, 0.2], [0.3, 0.4]])
        stepper.learn([0.2, 0.2], 0.1)
        stepper.jacobian(0.5)
        print(*stepper.step(0.5))
    """
    printed = run_python(
        code, tmp_path / "model", without=["torch", "pandas", "sklearn", "numba", "scipy"]
    )
    stepper = model.stepper([[0.1, 0.2], [0.3, 0.4]])
    stepper.learn([0.2, 0.2], 0.1)
    assert_close(np.array(printed.split(), float), stepper.step(0.5), 1e-12)


@pytest.mark.parametrize("name", ["elm", "reduced", "filtered", "latent"])
def test_the_loop_allocates_nothing_locks_nothing_and_starts_no_thread(tmp_path, name):
    options = VARIANTS.get(name, {"loss": "auto"})
    model = fc.StateSpace(2, 2).fit(Y[:300], U[:300]) if name == "latent" else fitted(options)
    code = """
        import numpy as np, fastcast as fc
        stepper = fc.Stepper.load(sys.argv[1], np.zeros((10, 2)), np.zeros(10), forgetting=0.99)
        y, u, out = np.full(2, 0.1), np.full(1, 0.1), np.empty(2)
        def loop():
            stepper.step(u, out=out)
            stepper.observe(y, 0.1)
            stepper.learn(y, u)
        def allocating():
            stepper.step(u)
    """
    assert_allocates_nothing(model, code, tmp_path)


def test_a_stepper_keeps_its_back_end_after_learning(monkeypatch):
    with fc.use_backend("reference"):
        stepper = fitted(VARIANTS["reduced"]).stepper(Y[:1000], U[:1000])
        twin = stepper.copy()
        twin.learn(Y[1000], U[1000])
        expected = twin.predict(U[1001])
    monkeypatch.delattr(type(current_backend()), "_program")
    stepper.learn(Y[1000], U[1000])
    np.testing.assert_array_equal(stepper.predict(U[1001]), expected)
