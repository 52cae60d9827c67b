"""What only a card can show, and that a broken installation is not taken for the lack of one."""

import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import fastcast as fc
from fastcast.backends import RowEvaluator, reference
from tests.backends.cuda.card import require_card
from tests.backends.cuda.plans import PLANS
from tests.support import assert_close, run_python, tiny_transformer
from tests.transformer.samples import windows


def test_without_cupy_it_is_an_error_and_not_a_cpu_run():
    code = """
        import pytest, fastcast as fc
        with pytest.raises(ImportError, match=r"fastcast\\[cuda12\\]"):
            fc.use_backend("cuda").__enter__()
        print("refused")
    """
    assert run_python(code, without=["cupy"]) == "refused"


@pytest.mark.parametrize("extra", ["cuda12", "cuda13"])
def test_the_extras_bring_cublas_and_nvrtc(extra):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
    assert f"cupy-{extra}x[ctk]" in project["project"]["optional-dependencies"][extra][0]


def test_with_a_card_the_tests_fail_and_do_not_skip(monkeypatch):
    def broken(name):
        raise ImportError("libcublas.so.12: cannot open shared object file")

    card = import_module("tests.backends.cuda.card")
    monkeypatch.setattr(card, "named_backend", broken)
    for present, outcome in [(False, pytest.skip.Exception), (True, ImportError)]:
        monkeypatch.setattr(card, "has_card", lambda present=present: present)
        with pytest.raises((pytest.skip.Exception, ImportError)) as raised:
            card.require_cuda_backend()
        assert raised.type is outcome


@pytest.mark.gpu
def test_tensors_are_used_in_stream_order():
    require_card()
    evaluator = RowEvaluator(PLANS["polynomial"])
    with torch.cuda.stream(torch.cuda.Stream()):
        X = torch.zeros(10_000, 5, device="cuda", dtype=torch.float64)
        evaluator.run(X)  # compiles, which would outlast the sleep
        torch.cuda._sleep(10**8)
        result = evaluator.run(X.add_(1))
        assert_close(result.cpu(), reference.evaluate(evaluator.plan, np.ones((10_000, 5))), 1e-13)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    require_card()
    X = import_module("cupy").random.default_rng(0).random((5_000_000, 28), np.float32)
    features = fc.PolynomialFeatures().fit(X[:1])
    assert_close(features.transform(X)[-99:].get(), features.transform(X[-99:].get()), 1e-6)


@pytest.mark.gpu
def test_training_from_a_graph_is_as_accurate_on_each_gpu():
    require_card()

    def loss(device):
        model = tiny_transformer(epochs=10, batch_size=32, dropout=0, device=device)
        return min(model.fit(*windows()).history_["validation"])

    expected = loss("cpu")
    for device in ("cuda:0", "cuda:1")[: max(1, torch.cuda.device_count())]:
        assert loss(device) == pytest.approx(expected, rel=0.05)
