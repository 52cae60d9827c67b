"""Puts the stand-in in the place of CuPy."""

import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pytest

from fastcast.backends.selection import named_backend

STAND_IN = Path(__file__).parents[1] / "simulated_gpu"
USERS_OF_CUPY = [f"fastcast.backends.cuda.{name}" for name in ("kernels", "staging", "transfer")]


@contextmanager
def simulated_cupy():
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


def simulated_tensor(patch, stream=0):
    current = type("Stream", (), {"cuda_stream": stream})
    patch.setattr("torch.cuda.current_stream", lambda device: current)
    return import_module("simulated_tensors").tensor
