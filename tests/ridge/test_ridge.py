import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcast as fc
from fastcast.ridge import fitting
from tests.support import assert_close, lorenz

FEATURES = pytest.mark.parametrize("features", [None, fc.PolynomialFeatures(3), fc.ELMFeatures(40)])


def problem(rng, rows=500, inputs=4):
    X = rng.normal(size=(rows, inputs))
    y = np.column_stack([np.sin(X[:, 0]) + X[:, 1] * X[:, 2], X.sum(axis=1) + 50])
    return X * rng.uniform(0.5, 2, inputs) + 1, y + rng.normal(size=y.shape) / 5


def pipeline(features, alpha, standardize=True, **options):
    scaler = StandardScaler() if standardize else None
    return make_pipeline(scaler, copy.copy(features), Ridge(alpha, solver="svd", **options))


@FEATURES
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_equals_the_pipeline(backend, rng, features, standardize, fit_intercept):
    X, y = problem(rng)
    ours = fc.FeatureRidge(features, 0.7, fit_intercept=fit_intercept, standardize=standardize)
    theirs = pipeline(features, 0.7, standardize, fit_intercept=fit_intercept).fit(X, y)
    assert_close(ours.fit(X, y).predict(X + 0.1), theirs.predict(X + 0.1), 1e-9)
    assert_close(ours.coef_, theirs[-1].coef_, 1e-8)


def test_weights_and_one_output(rng, dtype):
    (X, y), weight = problem(rng, 70_000), rng.uniform(size=70_000)
    X, y, weight[:33_000] = X.astype(dtype), y[:, 0], 0
    ours = fc.FeatureRidge(fc.PolynomialFeatures(), 3.0).fit(X, y, weight)
    theirs = pipeline(fc.PolynomialFeatures(), 3.0).fit(
        X.astype(float), y, standardscaler__sample_weight=weight, ridge__sample_weight=weight
    )
    assert_close(ours.coef_, theirs[-1].coef_, 1e-10)
    out = np.empty(len(X), dtype)
    assert ours.predict(X, out=out) is out
    assert_close(out, theirs.predict(X.astype(float)), 1e-5)


@FEATURES
@pytest.mark.parametrize("alpha", [0.0, 0.1, "auto"])
def test_partial_fit_and_merge_equal_one_fit(rng, features, alpha):
    (X, y), weight = problem(rng), rng.uniform(0.5, 2, 500)
    scaled = StandardScaler().fit(X[:9], sample_weight=weight[:9]).transform(X)
    whole = fc.FeatureRidge(features, alpha, standardize=False).fit(scaled, y, weight)
    first = fc.FeatureRidge(features, alpha).partial_fit(X[:9], y[:9], weight[:9])
    rest = first.spawn()
    for part in (slice(9, 10), slice(10, 200), slice(200, None)):
        rest.partial_fit(X[part], y[part], weight[part])
    assert first.merge(rest) is first
    assert first.alpha_ == whole.alpha_
    assert_close(first.predict(X), whole.predict(scaled), 1e-8)


def test_partial_fit_continues_a_fit_and_survives_a_bad_block(rng):
    X, y = problem(rng)
    options = {"features": fc.PolynomialFeatures(), "alpha": 1.0, "standardize": False}
    model = fc.FeatureRidge(**options).fit(X[:300], y[:300])
    with pytest.raises(ValueError, match="y contains NaN"):
        model.partial_fit(X[300:], y[300:] * np.nan)
    model.partial_fit(X[300:], y[300:])
    assert_close(model.coef_, fc.FeatureRidge(**options).fit(X, y).coef_, 1e-10)


@pytest.mark.parametrize("rows", [25, 500])
def test_alpha_minimises_generalised_cross_validation(rng, rows):
    (X, y), alphas = problem(rng, rows), np.logspace(-4, 3, 22)
    F = fc.ELMFeatures(40).fit_transform(StandardScaler().fit_transform(X))
    F -= F.mean(axis=0)

    def error(alpha):
        hat = F @ np.linalg.solve(F.T @ F + alpha * np.eye(44), F.T) + 1 / rows
        return np.square(y - hat @ y).sum() / (rows - np.trace(hat)) ** 2

    assert fc.FeatureRidge(fc.ELMFeatures(40), alphas).fit(X, y).alpha_ == min(alphas, key=error)
    automatic = fc.FeatureRidge(fc.ELMFeatures(40)).fit(X, y).alpha_
    assert error(automatic) < 1.01 * min(map(error, alphas))


@pytest.mark.parametrize("alpha", [1e-6, 0.0, "auto"])
def test_unscaled_lorenz_at_degree_three(alpha):
    run = lorenz(4000, dt=0.01, rtol=1e-11, atol=1e-11)
    X, y = np.hstack([run[1:-1], run[:-2]]), run[2:]
    model = fc.FeatureRidge(fc.PolynomialFeatures(3), alpha, standardize=False)
    error = model.fit(X[:3000], y[:3000]).predict(X[3000:]) - y[3000:]
    assert np.sqrt(np.mean(error**2)) < 1e-5


@pytest.mark.parametrize("rows", [2, 30, 44, 45, 46, 47])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_about_as_many_rows_as_features_or_fewer(backend, rng, rows, fit_intercept):
    (X, y), weight = problem(rng, 90), rng.uniform(0.5, 2, 90)
    weight[:: rows + 1] = rows % 2
    options = {"standardize": False, "fit_intercept": fit_intercept}
    ours = fc.FeatureRidge(fc.ELMFeatures(40), 0.1, **options)
    theirs = pipeline(fc.ELMFeatures(40), 0.1, **options)
    for learn, first, last in ((ours.fit, 0, rows), (ours.partial_fit, rows, 90)):
        learn(X[first:last], y[first:last], weight[first:last])
        theirs.fit(X[:last], y[:last], ridge__sample_weight=weight[:last])
        assert_close(ours.predict(X), theirs.predict(X), 1e-9)


@pytest.mark.parametrize("rows", [70, 200])
@pytest.mark.parametrize("flaw", ["huge column", "huge mean"])
def test_one_huge_direction_does_not_hide_the_others_from_alpha(rng, rows, flaw):
    X = rng.normal(size=(rows + 100, 80))
    y = X[:, 1] - X[:, 2]
    X = X * np.append(1e8, np.ones(79)) if flaw == "huge column" else X + 1e8
    model = fc.FeatureRidge(standardize=False, fit_intercept=flaw == "huge column")
    assert model.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) > 0.5


@pytest.mark.parametrize("rows", [29, 30, 31])
def test_least_squares_on_repeated_rows_has_the_least_norm(rng, rows):
    X, y = rng.normal(size=(rows, 30)), rng.normal(size=rows)
    X[1:4] = X[0]
    model = fc.FeatureRidge(alpha=0, fit_intercept=False, standardize=False)
    assert_close(model.fit(X, y).coef_, np.linalg.lstsq(X, y)[0], 1e-9)


def test_qr_runs_only_when_the_gram_matrix_will_not_do(rng, monkeypatch):
    calls, qr_factor = [], fitting.qr_factor
    monkeypatch.setattr(fitting, "qr_factor", lambda *a: calls.append(1) or qr_factor(*a))
    X, y = problem(rng)
    fc.FeatureRidge(fc.PolynomialFeatures()).fit(X, y)
    assert not calls
    fc.FeatureRidge(fc.PolynomialFeatures(), 1e-9, standardize=False).fit(X + 1e4, y)
    assert calls


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 1e-6, "auto"])
def test_inputs_near_a_million(rng, standardize, alpha):
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = fc.FeatureRidge(fc.PolynomialFeatures(), alpha, standardize=standardize)
    # Unscaled squares are near 1e12, where float64 itself resolves only 1e-4.
    tolerance = 1e-8 if standardize else 1e-4
    if standardize or alpha != 1e-6:
        assert_close(model.fit(X + 1e6, y).predict(X + 1e6), y, tolerance)
    assert_close(model.set_params(features=None).fit(X + 1e6, X).predict(X + 1e6), X, 1e-8)


@pytest.mark.parametrize("rows", [8, 400])
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_constant_and_duplicated_columns_and_few_rows(rng, rows, alpha):
    X, y = problem(rng, rows)
    X = np.column_stack([X, X[:, 0], np.full(rows, 0.1)])
    F = fc.PolynomialFeatures().fit_transform(X)
    padded = np.vstack([F - F.mean(axis=0), np.sqrt(alpha) * np.eye(28)])
    least_norm = np.linalg.lstsq(padded, np.vstack([y - y.mean(axis=0), np.zeros((28, 2))]))[0]
    model = fc.FeatureRidge(fc.PolynomialFeatures(), alpha, standardize=False).fit(X, y)
    assert_close(model.coef_.T, least_norm, 1e-8)
    assert model.set_params(standardize=True).fit(X, y).plan_.scaling.scale[-1] == 1


def test_one_row_or_nothing_but_constants_gives_the_mean():
    assert fc.FeatureRidge().fit([[1, 2]], [3]).predict([[5, 6]]).tolist() == [3]
    assert fc.FeatureRidge().fit(np.ones((4, 2)), [1, 2, 3, 6]).predict([[5, 6]]).tolist() == [3]


def test_memory_does_not_grow_with_rows(rng):
    peaks = []
    for rows in (100_000, 400_000):
        X = rng.normal(size=(rows, 10)).astype(np.float32)
        tracemalloc.start()
        fc.FeatureRidge(fc.PolynomialFeatures()).fit(X, X[:, 0])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2e5 < 4e7


def test_bad_input(rng):
    X, y = problem(rng, 70_000)
    holed, model = X.copy(), fc.FeatureRidge(fc.PolynomialFeatures())
    holed[69_000, 2] = np.nan
    for call, message in [
        (lambda: model.predict(X), "Call fit first"),
        (lambda: model.fit(holed, y), "X contains NaN at row 69000, column 2"),
        (lambda: fc.FeatureRidge(standardize=False).fit(holed, y), "NaN at row 69000, column 2"),
        (lambda: model.fit(X, holed), "y contains NaN at row 69000, column 2"),
        (lambda: model.fit(X, y * 1e200), "overflow"),
        (lambda: model.fit(X, y[1:]), "X has 70000 rows"),
        (lambda: model.fit(X, y, -y[:, 1]), "negative"),
        (lambda: fc.FeatureRidge(alpha=-1).fit(X, y), "at least 0"),
        (lambda: fc.FeatureRidge(alpha="best").fit(X, y), "'auto'"),
        (lambda: fc.FeatureRidge(StandardScaler()).fit(X, y), "Pipeline"),
        (lambda: fc.FeatureRidge(fc.PolynomialFeatures(80)).fit(X, y), "Gram matrix.* GB"),
        (lambda: model.fit(X, y).partial_fit(X, y[:, 0]), "1 outputs"),
        (lambda: model.merge(fc.FeatureRidge().fit(X, y)), "expansion"),
        (lambda: model.merge(copy.copy(model).fit(X + 1, y)), "scaling.*spawn"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def test_columns_in_another_order_are_refused(rng):
    X, y = problem(rng)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = fc.FeatureRidge().fit(frame, y)
    for each in (model.predict, lambda X: model.spawn().partial_fit(X, y)):
        with pytest.raises(ValueError, match="same order"):
            each(frame[list("bacd")])


@pytest.mark.parametrize("alpha", [0.0, 1e-6, "auto"])
@pytest.mark.parametrize("degree", [1, 4, 5])
def test_small_columns_count_beside_huge_ones(rng, alpha, degree):
    size = 1e15 if degree == 1 else 1e3
    X = np.column_stack(
        [size * (10 + rng.normal(size=200)), rng.normal(size=200), rng.random(200) < 0.5]
    )
    y = X[:, 1] + 2 * X[:, 2]
    model = fc.FeatureRidge(fc.PolynomialFeatures(degree), alpha, standardize=False)
    assert_close(model.fit(X, y).predict(X), y, 1e-4)


def test_targets_in_another_order_are_refused_and_an_empty_shard_is_not(rng):
    X, y = problem(rng)
    y = pd.DataFrame(y, columns=["p", "q"])
    model = fc.FeatureRidge().fit(X, y)
    assert model.merge(model.spawn()).factor_.count == 500
    with pytest.raises(ValueError, match="another order"):
        model.partial_fit(X, y[["q", "p"]])


def test_a_pickled_fit_goes_on_learning_from_collinear_columns(rng):
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 5))
    y = X @ rng.normal(size=(5, 2)) + rng.normal(size=(300, 2))
    model = pickle.loads(
        pickle.dumps(fc.FeatureRidge(alpha=1.0, standardize=False).fit(X[:200], y[:200]))
    )
    assert_close(
        model.partial_fit(X[200:], y[200:]).predict(X), Ridge(1.0).fit(X, y).predict(X), 1e-9
    )
