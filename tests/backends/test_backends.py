"""Choosing a back end, and calling it from threads and forks."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastcast as fc
from fastcast.backends import blas_threads
from tests.support import assert_close, run_python


def test_native_is_the_default():
    assert fc.get_backend() == "native"
    with fc.use_backend("reference"):
        assert fc.get_backend() == "reference"
    assert fc.get_backend() == "native"


def test_importing_is_lazy():
    code = """
        import fastcast
        print({"torch", "pandas", "numba", "sklearn", "matplotlib"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


def test_the_environment_sets_the_defaults():
    code = """
        import fastcast as fc
        from fastcast.backends import current_backend
        print(fc.get_backend(), fc.get_num_threads())
        with fc.use_backend("native"):
            print(current_backend().isa in ("sse2", "neon"))
    """
    settings = {"BACKEND": "reference", "NUM_THREADS": "3", "ISA": "baseline"}
    env = os.environ | {f"FASTCAST_{name}": value for name, value in settings.items()}
    assert run_python(code, env=env).split() == ["reference", "3", "True"]


def test_without_the_extension_numba_runs_and_says_so_once():
    code = """
        import warnings, numpy as np, pytest, fastcast as fc
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            for _ in range(2):
                result = fc.PolynomialFeatures().fit_transform(np.array([[3.0]]))
        print(fc.get_backend(), sum("Numba" in str(w.message) for w in said), result.tolist())
        with pytest.raises(ImportError, match="native extension is missing"):
            fc.use_backend("native").__enter__()
    """
    assert run_python(code, without=["fastcast._core"]) == "numba 1 [[1.0, 3.0, 9.0]]"


def test_bad_settings():
    with pytest.raises(ValueError, match="'native', 'numba'"):
        fc.use_backend("fortran").__enter__()
    with pytest.raises(ValueError, match="avx2"):
        fc.use_backend("native", isa="mmx").__enter__()
    with pytest.raises(ValueError, match="at least 1"):
        fc.set_num_threads(0)


def fit_and_score(name, model=None):
    X = np.random.default_rng(0).normal(size=(20_000, 8))
    with fc.use_backend(name):
        return (model or fc.FeatureRidge(fc.ELMFeatures(90), 1.0).fit(X, np.sin(X))).predict(X)


@pytest.mark.parametrize("name", ["native", "numba"])
def test_calls_from_several_threads(name, rng):
    shared = fc.FeatureRidge(fc.PolynomialFeatures(3)).fit(*rng.normal(size=(2, 400, 8)))
    models = [None, shared] * 4
    expected = [fit_and_score(name, model) for model in models[:2]] * 4
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit_and_score, [name] * 8, models))
    assert_close(results, expected, 1e-10)
    assert threadpool_info() == before


@pytest.mark.parametrize("name", ["native", "numba"])
def test_calls_after_a_fork(name):
    expected = fit_and_score(name)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_close(pool.apply_async(fit_and_score, [name]).get(60), expected, 1e-10)


def test_helper_threads_end_when_the_work_does():
    output = run_python("""
        import time, numpy as np, psutil, fastcast as fc
        fc.set_num_threads(3)
        X, count = np.ones((20_000, 30)), psutil.Process().num_threads
        features = fc.ELMFeatures(100).fit(X)
        before, seen = count(), set()
        for _ in range(50):
            features.transform(X)
            seen.add(count() - before)
        time.sleep(1)
        print(max(seen) > 0, count() - before)
    """)
    assert output == "True 0"


def test_blas_gets_its_threads_back_even_after_a_failure():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = counts()
        with pytest.raises(KeyError), blas_threads(1):
            inside = counts()
            raise KeyError
        assert inside <= {1}
        assert counts() == before
