"""The CUDA back end. With a card, test_kernels.py and the others run on it too. Without one, its
kernels are compiled with NVRTC, and run on CPU threads under a stand-in for CuPy."""

import ctypes
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import fastcast as fc
from fastcast.backends import RowEvaluator, reference
from fastcast.backends.cuda import programs
from fastcast.backends.selection import named_backend
from fastcast.plans.rows import ACTIVATIONS, Linear, Polynomial
from tests.backends.plans import TOLERANCE, random_elm, random_plan
from tests.support import assert_close, require_gpu, run_python, tiny_transformer
from tests.transformer.samples import windows

RNG = np.random.default_rng(0)
PLANS = {
    "polynomial": random_plan(RNG, Polynomial(5, 3)),
    "wide polynomial": random_plan(RNG, Polynomial(3100, 1)),
    "polynomial score": random_plan(RNG, Polynomial(6, 3, True, False), 3),
    "widest polynomial score": random_plan(RNG, Polynomial(44, 2), 16),
    "polynomial score by cuBLAS": random_plan(RNG, Polynomial(4, 2), 17),
    "elm": random_plan(RNG, random_elm(RNG, 7, 300, "sigmoid")),
    "elm by cuBLAS": random_plan(RNG, random_elm(RNG, 45, 9, "sin")),
    "elm score": random_plan(RNG, random_elm(RNG, 44, 33), 16),
    "elm score by cuBLAS": random_plan(RNG, random_elm(RNG, 45, 9, "relu"), 2),
    "custom elm score": random_plan(RNG, random_elm(RNG, 45, 9, np.arctan), 2),
    "linear": random_plan(RNG, Linear(7)),
    "linear score": random_plan(RNG, Linear(7), 2),
    "linear score by cuBLAS": random_plan(RNG, Linear(45), 2),
}


def compile_with_nvrtc(source):
    if not (find_spec("nvidia") and (package := find_spec("nvidia.cuda_nvrtc"))):
        assert sys.platform != "linux", "the dev extra installs NVRTC"
        pytest.skip("NVRTC is packaged for Linux only")
    nvrtc = ctypes.CDLL(str(Path(package.submodule_search_locations[0], "lib", "libnvrtc.so.12")))
    program, log = ctypes.c_void_p(), ctypes.create_string_buffer(2**20)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = (ctypes.c_char_p * 2)(b"--std=c++17", b"--gpu-architecture=sm_90")
    status = nvrtc.nvrtcCompileProgram(program, 2, options)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status, log.value.decode()


def test_every_kernel_compiles(dtype):
    kernels = [programs.fused(plan, np.dtype(dtype)) for plan in PLANS.values()]
    kernels += [programs.bias_activate(np.ones(5), name, np.dtype(dtype)) for name in ACTIVATIONS]
    sources = Path(__file__).parents[2].glob("csrc/cuda/*.cu")
    assert {each.name for each in kernels if each} == {path.stem for path in sources}
    for kernel in filter(None, kernels):
        status, log = compile_with_nvrtc(kernel.source)
        assert status == 0, log
    assert compile_with_nvrtc(kernel.source + "oops")[0] != 0


@pytest.fixture(scope="module", params=["simulated", "card"])
def cupy(request):
    if request.param == "card":
        require_gpu()
        yield import_module("cupy")
        return

    def forget():
        for name in [name for name in sys.modules if name.startswith("fastcast.backends.cuda.")]:
            if not name.endswith("programs"):
                del sys.modules[name]
                delattr(sys.modules["fastcast.backends.cuda"], name.rpartition(".")[2])
        named_backend.cache_clear()

    if "cupy" in sys.modules:
        pytest.skip("the real CuPy is in use")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).with_name("simulated_gpu"))
        yield import_module("cupy")
    for name in ("cupy", "cupy.cublas", "cupyx"):
        sys.modules.pop(name, None)
    forget()


@pytest.mark.parametrize("name", PLANS)
def test_gpu_arrays_match_the_reference(cupy, name, rng):
    plan, dtype = (
        PLANS[name],
        np.float32 if "score" in name and "widest" not in name else np.float64,
    )
    evaluator, X = (
        RowEvaluator(plan),
        rng.normal(size=(9 if "wide " in name else 777, plan.n_inputs)).astype(dtype),
    )
    expected = reference.evaluate(plan, X)
    for given in (cupy.asarray(X), cupy.asarray(np.asfortranarray(X[::-1]))[::-1]):
        result = evaluator.run(given)
        assert isinstance(result, cupy.ndarray)
        assert result.dtype == dtype
        assert_close(result.get(), expected, TOLERANCE[dtype])
    canvas = cupy.zeros((len(X), plan.n_outputs + 2), dtype)
    evaluator.run(given, canvas[:, 1:-1])
    assert_close(canvas.get(), np.pad(expected, [(0, 0), (1, 1)]), TOLERANCE[dtype])
    assert evaluator.run(given[:0]).shape == (0, plan.n_outputs)
    given[7, 2] = np.nan
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="NaN at row 7, column 2"):
        evaluator.run(given)


def test_host_arrays_stream_through_and_fit(cupy, rng, monkeypatch):
    named_backend("cuda")
    monkeypatch.setattr("fastcast.backends.cuda.transfer._CHUNK_BYTES", 5000)
    X, weight = rng.normal(size=(500, 3)), rng.uniform(size=500)
    expected = fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(X, np.sin(X), weight).predict(X)
    model = fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(
        cupy.asarray(X), cupy.asarray(np.sin(X)), weight
    )
    with fc.use_backend("cuda"):
        assert_close(model.predict(X), expected, 1e-10)
        X[499, 0] = np.inf
        with pytest.raises(ValueError, match="infinity at row 499"):
            model.predict(X)


def test_a_fit_to_fewer_rows_than_features(cupy, rng):
    X, model = rng.normal(size=(8, 3)), fc.FeatureRidge(fc.PolynomialFeatures(), 0.1)
    expected = model.fit(X, np.sin(X)).predict(X)
    assert_close(model.fit(cupy.asarray(X), np.sin(X)).predict(X), expected, 1e-10)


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


def test_without_cupy_it_is_an_error_and_not_a_cpu_run():
    code = """
        import pytest, fastcast as fc
        with pytest.raises(ImportError, match=r"fastcast\\[cuda12\\]"):
            fc.use_backend("cuda").__enter__()
        print("refused")
    """
    assert run_python(code, without=["cupy"]) == "refused"


def test_tensors_come_back_as_tensors_in_stream_order():
    require_gpu()
    import torch

    evaluator = RowEvaluator(PLANS["polynomial"])
    with torch.cuda.stream(torch.cuda.Stream()):
        X = torch.zeros(10_000, 5, device="cuda", dtype=torch.float64)
        torch.cuda._sleep(10**8)
        result = evaluator.run(X.add_(1))
        assert_close(result.cpu(), reference.evaluate(evaluator.plan, np.ones((10_000, 5))), 1e-13)


def test_more_than_2_to_the_31_elements():
    require_gpu()
    cupy = import_module("cupy")
    X = cupy.random.default_rng(0).random((5_000_000, 28), np.float32)
    features = fc.PolynomialFeatures().fit(X[:1])
    assert_close(features.transform(X)[-99:].get(), features.transform(X[-99:].get()), 1e-6)


def test_training_from_a_graph_is_as_accurate(rng):
    require_gpu()
    losses = [
        min(
            tiny_transformer(epochs=10, batch_size=32, dropout=0, device=device)
            .fit(*windows())
            .history_["validation"]
        )
        for device in ("cpu", "cuda")
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)
