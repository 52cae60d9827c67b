"""Arrays that lie on a GPU. These tests run under the stand-in for CuPy, and on a card."""

import numpy as np
import pytest

import fastcast as fc
from fastcast.backends import RowEvaluator, reference
from tests.backends.cuda.plans import ELM_SCORES, PLANS, WITHOUT_KERNELS, elm_score
from tests.backends.plans import TOLERANCE
from tests.support import assert_close


@pytest.mark.parametrize("name", PLANS | WITHOUT_KERNELS)
def test_gpu_arrays_match_the_reference(cupy, name, rng):
    plan = (PLANS | WITHOUT_KERNELS)[name]
    dtype = np.float32 if "score" in name and "widest" not in name else np.float64
    X = rng.normal(size=(9 if "wide " in name else 777, plan.n_inputs)).astype(dtype)
    evaluator, expected = RowEvaluator(plan), reference.evaluate(plan, X)
    for given in (cupy.asarray(X), cupy.asarray(np.asfortranarray(X[::-1]))[::-1]):
        result = evaluator.run(given)
        assert isinstance(result, cupy.ndarray)
        assert result.dtype == dtype
        assert_close(result.get(), expected, TOLERANCE[dtype])
    for order in "CF":
        canvas = cupy.asarray(np.zeros((len(X), plan.n_outputs + 2), dtype, order))
        evaluator.run(given, canvas[:, 1:-1])
        assert_close(canvas.get(), np.pad(expected, [(0, 0), (1, 1)]), TOLERANCE[dtype])
    assert evaluator.run(given[:0]).shape == (0, plan.n_outputs)
    given[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        evaluator.run(given)


@pytest.mark.parametrize("shape", ELM_SCORES, ids=str)
def test_elm_scores_match_the_reference(cupy, dtype, rng, shape):
    plan, X = elm_score(*shape), rng.normal(size=(263, shape[0])).astype(dtype)
    evaluator, given = RowEvaluator(plan), cupy.asarray(X)
    result = evaluator.run(given).get()
    assert_close(result, reference.evaluate(plan, X), TOLERANCE[dtype])
    np.testing.assert_array_equal(evaluator.run(given[-1:]).get(), result[-1:])
    given[-1, -1] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 262, column {shape[0] - 1}"):
        evaluator.run(given[:])


def test_subnormal_floats_count_as_zero_and_doubles_do_not(cupy):
    def first_powers(dtype):
        X = np.full((1, 1), np.finfo(dtype).smallest_normal / 2)
        return fc.PolynomialFeatures(1).fit_transform(cupy.asarray(X)).get()[0, 1] / X[0, 0]

    assert (first_powers(np.float32), first_powers(np.float64)) == (0, 1)


def test_bad_arguments_get_the_errors_of_the_cpu(cupy):
    evaluator, X = RowEvaluator(PLANS["polynomial"]), cupy.ones((4, 5))
    out = evaluator.run(X)
    for arguments, message in [
        ([X[:, :4]], "4 features.* expecting 5"),
        ([X * 1j], "Complex"),
        ([X, out[1:]], "result has shape"),
        ([X, np.empty(out.shape)], "same GPU"),
        ([out[:, :5], out], "overlaps"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            evaluator.run(*arguments)


def test_a_tensor_out_that_overlaps_x_is_refused(tensor, rng):
    evaluator, canvas = RowEvaluator(PLANS["polynomial"]), tensor(rng.normal(size=(40, 61)))
    with pytest.raises(ValueError, match="overlaps"):
        evaluator.run(canvas[:, 3:8], canvas[:, 5:])


def test_out_may_lie_between_the_rows_of_x(cupy, tensor, rng):
    evaluator, values = RowEvaluator(PLANS["polynomial"]), rng.normal(size=(40, 61))
    expected = np.hstack([values[:, :5], evaluator.run(values[:, :5])])
    for canvas in (cupy.asarray(values), tensor(values)):
        evaluator.run(canvas[:, :5], canvas[:, 5:])
        assert_close(cupy.from_dlpack(canvas).get(), expected, 1e-13)


def test_tensors_come_back_as_tensors(tensor, rng):
    evaluator, X = RowEvaluator(PLANS["polynomial"]), rng.integers(-9, 9, (40, 5))
    for given in (tensor(X), tensor(X * 1.0).requires_grad_()):
        result = evaluator.run(given)
        assert (type(result), result.device) == (type(given), given.device)
        assert_close(result.cpu(), evaluator.run(X), 1e-13)


@pytest.mark.parametrize("rows", [8, 500])
def test_a_fit_to_gpu_arrays_is_that_of_the_cpu(cupy, tensor, small_work_too, rng, rows):
    X, model = rng.normal(size=(rows, 3)), fc.FeatureRidge(fc.PolynomialFeatures(), 0.1)
    data = X, np.sin(X), rng.uniform(size=rows)
    expected = model.fit(*data).predict(X)
    for upload in (cupy.asarray, tensor):
        assert_close(model.fit(*map(upload, data)).predict(X), expected, 1e-10)


def test_score_takes_gpu_arrays(cupy, tensor, rng):
    X = rng.normal(size=(50, 3))
    data = X, np.sin(X[:, 0]), rng.uniform(size=50)
    model = fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(*data)
    for upload in (cupy.asarray, tensor):
        assert model.score(*map(upload, data)) == pytest.approx(model.score(*data), rel=1e-12)


def test_a_flat_out_is_checked_on_the_gpu(cupy, rng):
    X = rng.normal(size=(50, 3))
    model, out = fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(X, X[:, 0]), cupy.zeros(50)
    assert model.predict(cupy.asarray(X), out) is out
    assert_close(out.get(), model.predict(X), 1e-13)
    with pytest.raises(ValueError, match=r"the result has shape \(50,\)"):
        model.predict(cupy.asarray(X), out[1:])


def test_host_arrays_stream_through(cupy, small_work_too, rng, monkeypatch):
    X = rng.normal(size=(500, 3))
    model = fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(X, np.sin(X))
    expected = model.predict(X)
    with fc.use_backend("cuda"):
        monkeypatch.setattr("fastcast.backends.cuda.staging._CHUNK_BYTES", 5000)
        assert_close(model.predict(X), expected, 1e-10)
        X[499, 0] = np.inf
        with pytest.raises(ValueError, match="infinity at row 499"):
            model.predict(X)
        assert_close(model.predict(X[:499]), expected[:499], 1e-10)
