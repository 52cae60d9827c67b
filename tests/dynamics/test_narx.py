import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA, KernelPCA, TruncatedSVD

import fastcast as fc
from fastcast.backends import reference
from tests.dynamics.variants import EVERY_VARIANT, VARIANTS, U, Y, fitted
from tests.support import assert_close, driven_plant, lorenz


def by_the_formula(model, y_past, u, steps):
    """u covers the past and the run."""
    plan, reduction = model.plan_, model.plan_.reduction
    y = list(reference.evaluate(reduction.encoder, y_past) if reduction else y_past)
    for t in range(len(y), len(y) + steps):
        x = np.concatenate(
            [*(y[t - lag] for lag in plan.lags), *(u[t - k] for k in plan.input_lags)]
        )
        y.append(reference.evaluate(plan.row, x[None])[0] + plan.difference * y[t - 1])
    run = np.array(y[len(y_past) :])
    return reference.evaluate(reduction.decoder, run) if reduction else run


@EVERY_VARIANT
@pytest.mark.parametrize("runs", [1, 5, 26])
def test_free_runs_follow_the_formula(backend, options, runs):
    model, starts = fitted(options), 1000 + 7 * np.arange(runs)
    y_past, u = (np.stack([each[at : at + n] for at in starts]) for each, n in ((Y, 45), (U, 115)))
    result = model.simulate(y_past, u[:, 45:], u_past=u[:, :45])
    for run in {0, runs // 2, runs - 1}:
        assert_close(result[run], by_the_formula(model, y_past[run], u[run], 70), 1e-11)
    assert_close(model.predict(Y[1000:1046], U[1000:1046])[-1], result[0, 0], 1e-11)


def test_the_fit_is_ridge_on_windows_that_never_cross_trajectories():
    parts = [slice(0, 300), slice(900, 902), slice(500, 650)]
    model = fc.NARX(2, 2, features=fc.ELMFeatures(20), alpha=0.5, difference=True, loss="one_step")
    model.fit([Y[part] for part in parts], [U[part] for part in parts])
    t = np.r_[2:300, 502:650]
    X = np.hstack([Y[t - 1], Y[t - 2], U[t], U[t - 1]])
    expected = (
        fc.FeatureRidge(fc.ELMFeatures(20), 0.5).fit(X, Y[t] - Y[t - 1]).predict(X) + Y[t - 1]
    )
    predicted = model.predict([Y[part] for part in parts], [U[part] for part in parts])
    assert [np.isnan(each).any(axis=1).sum() for each in predicted] == [2, 2, 2]
    assert_close(np.vstack([each[2:] for each in predicted]), expected, 1e-10)


def test_it_recovers_a_polynomial_plant_by_default():
    model = fc.NARX(features=fc.PolynomialFeatures()).fit(Y[:1000], U[:1000])
    assert_close(model.simulate(Y[:1000], U[1000:], u_past=U[:1000]), Y[1000:], 1e-8)
    both, difference = model.plot(Y[1000:], U[1000:]).axes[:2]
    assert_close(both.lines[1].get_ydata(), Y[1002:, 0], 1e-8)
    assert np.abs(difference.lines[0].get_ydata()).max() < 1e-8


@pytest.mark.parametrize(
    "features", [fc.PolynomialFeatures(2), fc.PolynomialFeatures(3), fc.ELMFeatures(150)]
)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_automatic_alpha_survives_long_runs_on_the_attractor(features, noise, rng):
    run = lorenz(2500, rtol=1e-9)
    model = fc.NARX(features=features, difference=True).fit(
        run[:2000] + noise * rng.normal(size=(2000, 3))
    )
    long = model.simulate(np.stack([run[at : at + 2] for at in (2000, 2200, 2400)]), steps=50_000)
    assert np.abs(long).max() < 70
    np.testing.assert_allclose(long.std(axis=1) / run.std(axis=0), 1, atol=0.2)
    assert np.abs(long[0, :10] - run[2002:2012]).max() < 1


def test_shapes_and_dtypes_follow_the_data():
    model = fc.NARX(alpha=1).fit(Y[:, 0], U[:, 0])
    assert model.predict(Y[:9, 0], U[:9, 0]).shape == (9,)
    assert model.simulate(Y[:2, 0], U[2:7, 0], u_past=U[:2, 0]).shape == (5,)
    assert model.simulate(Y[:2, 0], np.zeros((4, 5, 1)), u_past=U[:2, 0], steps=3).shape == (
        4,
        3,
        1,
    )
    assert model.simulate(Y[:2, 0], U[:0], u_past=U[:2]).shape == (0,)
    assert model.simulate(Y[:2, 0].astype(np.float32), U[:3], u_past=U[:2]).dtype == np.float32


@pytest.mark.parametrize("reducer", [PCA(4, whiten=True), TruncatedSVD(5)])
def test_a_field_is_forecast_in_its_full_space(reducer):
    x, t = np.linspace(0, 6, 300), np.arange(600)[:, None]
    field = 3 + np.sin(x - t / 9) + np.cos(2 * x + t / 5) / 2
    model = fc.NARX(1, reducer=reducer).fit(field[:500])
    assert_close(model.simulate(field[499], steps=100), field[500:], 1e-6)
    assert not hasattr(reducer, "components_")


def test_divergence_names_the_run_and_step(backend):
    model = fc.NARX(1, alpha=0, loss="one_step").fit(2.0 ** np.arange(10))
    starts = np.full((9, 1, 1), 2.0**-20)
    starts[6] = 1
    with pytest.raises(ValueError, match="diverged in run 6 at step 28"):
        model.simulate(starts, steps=35)
    lost = np.isnan(model.simulate(starts, steps=35, on_divergence="nan"))
    assert np.argwhere(lost)[:, :2].tolist() == [[6, step] for step in range(28, 35)]
    with pytest.raises(ValueError, match="run 0 at step 28"):
        model.simulate([1], steps=5000)


def test_threads_change_no_bit(rng):
    model, u, results = fitted(VARIANTS["elm"]), rng.uniform(-1, 1, (242, 300, 1)), []
    for threads in (1, 3):
        fc.set_num_threads(threads)
        results.append(model.simulate(Y[:2], u, u_past=U[:2]))
    np.testing.assert_array_equal(*results)


def test_the_delay_matrix_is_never_built(rng):
    y = rng.normal(size=200_000)
    tracemalloc.start()
    fc.NARX(100, alpha=1).fit(y).predict(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes * 100 / 3


def test_bad_input():
    model, frame = fitted({}), pd.DataFrame(Y, columns=["a", "b"])
    for call, message in [
        (lambda: fc.NARX().simulate(Y, steps=1), "Call fit first"),
        (lambda: fc.NARX().fit(Y, U[1:]), "a row for each"),
        (lambda: fc.NARX().fit([Y, Y[:, :1]]), r"y\[1\] has 1 channels"),
        (lambda: fc.NARX().fit([Y, Y * np.nan]), r"y\[1\] contains NaN"),
        (lambda: fc.NARX(5).fit(Y[:5]), "at least 6"),
        (lambda: fc.NARX([0, 1]).fit(Y), "at least 1"),
        (lambda: fc.NARX(0).fit(Y), "nothing to read"),
        (
            lambda: fc.NARX(reducer=KernelPCA(1, kernel="rbf", fit_inverse_transform=True)).fit(
                Y[:99]
            ),
            "not linear",
        ),
        (lambda: fc.NARX().fit(Y).simulate(Y), "steps="),
        (lambda: fc.NARX().fit(Y).simulate(Y, U), "without inputs"),
        (lambda: fc.NARX().fit(frame).simulate(frame[["b", "a"]], steps=1), "another order"),
        (lambda: model.simulate(Y, steps=3), "Pass u"),
        (lambda: model.simulate(Y, U), "u_past has 0"),
        (lambda: model.simulate(Y[:1], U, u_past=U), "y_past has 1"),
        (lambda: model.simulate(U, U, u_past=U), "2 such channel"),
        (lambda: model.simulate(np.ones((2, 2, 2)), np.ones((3, 4, 1)), u_past=U), "same number"),
        (lambda: model.simulate(Y, U[:3], u_past=U, steps=4), "only 3 rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_columns_in_another_order_are_refused_everywhere():
    y, u = pd.DataFrame(Y, columns=["a", "b"]), pd.DataFrame({"c": U[:, 0], "d": Y[::-1, 0]})
    model, wrong_y, wrong_u = fc.NARX(alpha=1).fit(y, u), y[["b", "a"]], u[["d", "c"]]
    stepper = model.stepper(y, u)
    for call in [
        lambda: fc.NARX().fit([y, wrong_y], [u, u]),
        lambda: model.predict([y], [wrong_u]),
        lambda: model.simulate(y, u, u_past=wrong_u),
        lambda: stepper.reset(wrong_y, u),
        lambda: stepper.predict(wrong_u.iloc[0]),
    ]:
        with pytest.raises(ValueError, match="another order"):
            call()


def test_one_trajectory_never_feeds_the_next():
    y, u = driven_plant(300)
    model, wild = fc.NARX(features=fc.PolynomialFeatures()).fit(y, u), y[:10].copy()
    wild[-1] = 1e200
    for part in model.predict([wild, y[:10]], [u[:10], u[:10]]):
        np.testing.assert_allclose(part, model.predict(y[:10], u[:10]), atol=1e-12)


def test_only_the_rows_that_a_run_reads_must_be_there():
    y, u = driven_plant(300)
    model, holed = fc.NARX().fit(y, u), y.copy()
    holed[:-2] = np.nan
    np.testing.assert_array_equal(
        model.simulate(holed, u, u_past=u), model.simulate(y, u, u_past=u)
    )
    with pytest.raises(ValueError, match="The end of y_past contains NaN"):
        model.simulate(holed[:-1], u, u_past=u)
