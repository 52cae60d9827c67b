import gc

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import fastcast as fc

# Not guarded: without the extension the whole suite must fail, not shrink.
from fastcast import _core
from tests.backends.cuda.card import require_cuda_backend, send_small_work_to_the_gpu

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

NATIVE = [f"native-{isa}" for isa in _core.instruction_sets()]


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a CUDA GPU, and skips only if there is none")


def pytest_collection_finish():
    # Searching the imported libraries for garbage, again and again, slows the tests by a tenth.
    gc.freeze()
    gc.set_threshold(50_000)


def _using(spec):
    name, _, isa = spec.partition("-")
    with fc.use_backend(name, isa=isa or None):
        yield name


@pytest.fixture(params=[*NATIVE, "numba", pytest.param("cuda", marks=pytest.mark.gpu), "reference"])
def backend(request, monkeypatch):
    if request.param == "cuda":
        require_cuda_backend()
        send_small_work_to_the_gpu(monkeypatch)
    yield from _using(request.param)


@pytest.fixture(params=NATIVE)
def native(request):
    yield from _using(request.param)


@pytest.fixture(params=[*NATIVE, "numba"])
def compiled(request):
    yield from _using(request.param)


@pytest.fixture(params=[np.float64, np.float32])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    fc.set_num_threads(None)
