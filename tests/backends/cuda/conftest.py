import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from fastcast.backends.selection import named_backend
from tests.backends.cuda.card import require_card, send_small_work_to_the_gpu

STAND_IN = Path(__file__).parents[1] / "simulated_gpu"
USERS_OF_CUPY = [f"fastcast.backends.cuda.{name}" for name in ("kernels", "staging", "transfer")]


@contextmanager
def _simulated():
    if "cupy" in sys.modules:
        pytest.skip("another CuPy is in use")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(STAND_IN)
        yield import_module("cupy")
    for name in list(sys.modules):
        if name.partition(".")[0] in ("cupy", "cupyx", "simulated_tensors"):
            del sys.modules[name]
        elif name in USERS_OF_CUPY:
            del sys.modules[name]
            delattr(sys.modules["fastcast.backends.cuda"], name.rpartition(".")[2])
    named_backend.cache_clear()


@pytest.fixture(scope="module")
def simulated():
    """The stand-in for CuPy, which has two devices and keeps a record of its work."""
    with _simulated() as module:
        yield module


@pytest.fixture(scope="module", params=["simulated", pytest.param("card", marks=pytest.mark.gpu)])
def cupy(request):
    if request.param == "card":
        require_card()
        yield import_module("cupy")
    else:
        with _simulated() as module:
            yield module


@pytest.fixture
def tensor(cupy, monkeypatch):
    """Makes a CUDA tensor of an array."""
    torch = import_module("torch")
    if not hasattr(cupy.cuda, "record"):
        return lambda values: torch.tensor(values, device="cuda")
    return simulated_tensor(monkeypatch)


def simulated_tensor(patch, stream=0):
    current = type("Stream", (), {"cuda_stream": stream})
    patch.setattr("torch.cuda.current_stream", lambda device: current)
    return import_module("simulated_tensors").tensor


@pytest.fixture
def small_work_too(monkeypatch):
    send_small_work_to_the_gpu(monkeypatch)
