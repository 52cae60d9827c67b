from importlib import import_module

import pytest

from tests.backends.cuda.card import require_card, send_small_work_to_the_gpu
from tests.backends.cuda.stand_in import simulated_cupy, simulated_tensor


@pytest.fixture(scope="module")
def simulated():
    """The stand-in for CuPy, which has two devices and keeps a record of its work."""
    with simulated_cupy() as module:
        yield module


@pytest.fixture(scope="module", params=["simulated", pytest.param("card", marks=pytest.mark.gpu)])
def cupy(request):
    if request.param == "card":
        require_card()
        yield import_module("cupy")
    else:
        with simulated_cupy() as module:
            yield module


@pytest.fixture
def tensor(cupy, monkeypatch):
    """Makes a CUDA tensor of an array."""
    torch = import_module("torch")
    if not hasattr(cupy.cuda, "record"):
        return lambda values: torch.tensor(values, device="cuda")
    return simulated_tensor(monkeypatch)


@pytest.fixture
def small_work_too(monkeypatch):
    send_small_work_to_the_gpu(monkeypatch)
