"""The streams of graph capture. torch's own `graph` chooses among stand-ins for them."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import torch

from tests.support import tiny_transformer
from tests.transformer.samples import windows


def test_each_fit_captures_on_a_stream_of_its_own(monkeypatch):
    from fastcast.transformer.step import Step

    used, start = [], Step.__init__

    def as_if_on_a_gpu(step, *arguments):
        start(step, *arguments)
        step.on_cuda = True

    @contextmanager
    def stream(chosen):
        used[-1].append(chosen)
        yield

    def new_stream(device=None):
        return SimpleNamespace(fit=len(used), wait_stream=Mock())

    monkeypatch.setattr(Step, "__init__", as_if_on_a_gpu)
    monkeypatch.setattr(torch.cuda.graph, "default_capture_stream", None)
    monkeypatch.setattr(torch._C, "_host_emptyCache", Mock(), raising=False)
    stand_ins = {"stream": stream, "Stream": new_stream, "current_stream": new_stream}
    for name, each in (stand_ins | {"CUDAGraph": Mock, "synchronize": Mock()}).items():
        monkeypatch.setattr(torch.cuda, name, each)
    for _ in range(2):
        used.append([])
        tiny_transformer(batch_size=32).fit(*windows())
    # Three steps warm up, and the fourth is captured.
    assert [[each.fit for each in fit] for fit in used] == [[1] * 4, [2] * 4]
    assert all(each is fit[0] for fit in used for each in fit)
