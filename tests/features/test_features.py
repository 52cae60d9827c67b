import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import sklearn
from sklearn import preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastcast as fc
from tests.support import assert_close


@parametrize_with_checks(
    [
        fc.PolynomialFeatures(),
        fc.ELMFeatures(9),
        fc.FeatureRidge(),
        fc.FeatureRidge(fc.PolynomialFeatures(), 1.0),
        fc.FeatureRidge(fc.ELMFeatures(9)),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_inputs, degree", [(1, 9), (2, 0), (3, 1), (3, 5), (12, 4), (20, 2)])
@pytest.mark.parametrize("interaction_only", [False, True])
def test_polynomial_is_scikit_learns(rng, n_inputs, degree, interaction_only):
    X = pd.DataFrame(rng.normal(size=(9, n_inputs))).add_prefix("v")
    options = {"interaction_only": interaction_only, "include_bias": degree != 5}
    ours = fc.PolynomialFeatures(degree, **options).fit(X)
    theirs = preprocessing.PolynomialFeatures(degree, **options).fit(X)
    np.testing.assert_array_equal(ours.transform(X), theirs.transform(X))
    np.testing.assert_array_equal(ours.powers_, theirs.powers_)
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_elm_draws_the_documented_weights_at_every_fit(rng):
    X, seeded = rng.normal(size=(20, 4)), np.random.default_rng(5)
    weights, bias = seeded.normal(0.1, 2 / np.sqrt(4), (4, 7)), seeded.uniform(-3, 2, 7)
    for seed in (5, np.random.default_rng(5)):
        elm = fc.ELMFeatures(
            7, weights_mean=0.1, weights_std=2, bias_low=-3, bias_high=2, random_state=seed
        )
        for _ in range(2):
            assert_close(elm.fit_transform(X), np.hstack([X, np.tanh(X @ weights + bias)]), 1e-15)


def test_assigned_weights_are_used_and_edits_in_place_refused(rng):
    X = rng.normal(size=(5, 2))
    elm = fc.ELMFeatures(2, activation="identity").fit(X)
    elm.weights_, elm.bias_ = np.eye(2), [0, 0]
    np.testing.assert_array_equal(elm.transform(X), np.hstack([X, X]))
    with pytest.raises(ValueError, match="read-only"):
        elm.weights_[0] = 3


@pytest.mark.parametrize(
    "ufunc, name", [(np.tanh, "tanh"), (np.sin, "sin"), (scipy.special.expit, "sigmoid")]
)
def test_ufuncs_run_fused(ufunc, name):
    assert fc.ELMFeatures(activation=ufunc).expansion(3).activation == name


def test_any_callable_works_in_blocks(rng):
    X, sizes = rng.normal(size=(5000, 3)), []
    elm = fc.ELMFeatures(activation=lambda z: sizes.append(len(z)) or z / (1 + abs(z))).fit(X)
    z = X @ elm.weights_ + elm.bias_
    assert_close(elm.transform(X)[:, 3:], z / (1 + abs(z)), 1e-14)
    assert max(sizes) < 1000
    with pytest.raises(ValueError, match="element-wise"):
        fc.ELMFeatures(activation=np.sum).fit_transform(X)
    with pytest.raises(ValueError, match="activation is undefined"):
        fc.ELMFeatures(activation=lambda z: np.where(z > 0, z, np.nan)).fit_transform(X)


def test_delay_embedding(dtype):
    X = np.array([[1, 10], [2, 20], [3, 30]], dtype)
    result = fc.DelayEmbedding(2).fit_transform(X)
    assert result.dtype == dtype
    assert result.tolist() == [[1, 10, 1, 10], [2, 20, 1, 10], [3, 30, 2, 20]]
    listed, out = fc.DelayEmbedding([5, 0]).fit(X), np.empty((3, 4), dtype, order="F")
    assert listed.transform(X, out=out) is out
    assert out.tolist() == [[1, 10, 1, 10], [1, 10, 2, 20], [1, 10, 3, 30]]
    assert list(listed.get_feature_names_out()) == ["x0_lag5", "x1_lag5", "x0_lag0", "x1_lag0"]


@pytest.mark.parametrize("rows, inputs", [(21, 3), (5000, 1), (5000, 7)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("lags", [[3, 0, 300], [*range(2, 30, 3)], [*range(8, 0, -1)]])
def test_a_long_delay_embedding(rng, dtype, rows, inputs, order, lags):
    X = np.asarray(rng.normal(size=(rows, inputs)), dtype, order)
    expected = np.hstack([X[np.maximum(np.arange(rows) - lag, 0)] for lag in lags])
    embedding = fc.DelayEmbedding(lags).fit(X)
    np.testing.assert_array_equal(embedding.transform(X), expected)
    out = np.empty((rows, len(lags) * inputs + 1), dtype, order)[:, 1:]
    embedding.transform(X, out=out)
    np.testing.assert_array_equal(out, expected)


MAPS = pytest.mark.parametrize(
    "make", [fc.PolynomialFeatures, lambda: fc.ELMFeatures(3), lambda: fc.DelayEmbedding(3)]
)


@MAPS
def test_data_frames_out(make, rng):
    X = rng.normal(size=(4, 2))
    features = make().fit(X)
    with sklearn.config_context(transform_output="pandas"):
        assert isinstance(features.transform(X), pd.DataFrame)
    frame = features.set_output(transform="pandas").transform(X)
    assert list(frame) == list(features.get_feature_names_out())


@MAPS
def test_other_dtypes_compute_in_float64_and_pickle(make):
    frame = pd.DataFrame({"a": pd.array([1, 2], "Int64"), "b": [True, False]})
    features = pickle.loads(pickle.dumps(make().fit(frame)))
    expected = features.transform(np.array([[1.0, 1], [2, 0]]))
    for X in (frame, [[1, 1], [2, 0]], np.array([[1, 1], [2, 0]], np.float16)):
        np.testing.assert_array_equal(features.transform(X), expected, strict=True)


@MAPS
def test_bad_input(make):
    X = np.ones((4, 2))
    with pytest.raises(ValueError, match="Call fit first"):
        make().transform(X)
    features = make().fit(pd.DataFrame(X, columns=["a", "b"]))
    out = features.transform(X)
    for arguments, message in [
        ([np.ones((4, 3))], "3 features.* expecting 2"),
        ([np.ones(2)], "Reshape"),
        ([[[1, 2], [3]]], "rectangular"),
        ([[["a", "b"]]], "only numbers"),
        ([X * 1j], "Complex"),
        ([scipy.sparse.csr_array(X)], "toarray"),
        ([np.ma.masked_equal(X, 1)], "NaN"),
        ([pd.DataFrame({"a": pd.array([None], "Int64"), "b": [1.0]})], "NaN at row 0, column 0"),
        ([pd.DataFrame(X, columns=["b", "a"])], "same order"),
        ([X, out[1:]], r"result has shape \(4, "),
        ([X, out.astype(np.float32)], "dtype float64"),
        ([X, out.tolist()], "NumPy array"),
        ([X, np.broadcast_to(out, out.shape)], "read-only"),
        ([out[:, :2], out], "overlaps"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            features.transform(*arguments)


@pytest.mark.parametrize(
    "features, message",
    [
        (fc.PolynomialFeatures(2.5), "whole number"),
        (fc.PolynomialFeatures(-1), "at least 0"),
        (fc.PolynomialFeatures(9), r"[\d,]+ features.* GB"),
        (fc.PolynomialFeatures(10**9), "GB"),
        (fc.ELMFeatures(0), "at least 1"),
        (fc.ELMFeatures(10**12), "GB"),
        (fc.ELMFeatures(activation="swish"), "'tanh', 'sigmoid'"),
        (fc.ELMFeatures(bias_low=2), "bias_high"),
        (fc.DelayEmbedding([0, -1]), "at least 0"),
        (fc.DelayEmbedding(0), "at least one"),
    ],
)
def test_bad_parameters(features, message):
    with pytest.raises((ValueError, TypeError), match=message):
        features.fit(np.ones((2, 300)))


def test_a_result_too_large_is_refused_with_its_size():
    X = np.broadcast_to(np.ones(300), (10**9, 300))
    with pytest.raises(ValueError, match=r"1,000,000,000 rows of 45,451 columns.* 363,608\.0 GB"):
        fc.PolynomialFeatures().fit_transform(X)
