"""The GPU cases under the stand-in for CuPy, and the script that runs them."""

import json
import sys
import time

import pytest
import torch

from bench import gpu_session
from bench.case import CASES, Options
from bench.cases import gpu, select
from tests.backends.cuda.stand_in import simulated_cupy, simulated_tensor


class FewRows(Options):
    def rows(self, full):
        return 70


@pytest.fixture(scope="module")
def simulated():
    with simulated_cupy():
        yield


@pytest.fixture
def as_if_on_a_gpu(simulated, monkeypatch):
    monkeypatch.setattr(gpu, "to_gpu", simulated_tensor(monkeypatch))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "compile", lambda function, dynamic: function)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)


@pytest.mark.parametrize("name", select(["G[1-5]/*float32", "G4/float64"], quick=False))
def test_the_sides_of_a_race_agree(as_if_on_a_gpu, name):
    CASES[name].build(FewRows()).verify()


def test_a_wrong_first_row_is_noticed(as_if_on_a_gpu, monkeypatch):
    def spoiled(model, X, predict=gpu.fc.FeatureRidge.predict):
        result = predict(model, X)
        result[0] += 1
        return result

    monkeypatch.setattr(gpu.fc.FeatureRidge, "predict", spoiled)
    with pytest.raises(AssertionError, match="fails its check"):
        CASES["G2/float32"].build(FewRows()).verify()


def test_scratch_memory_tells_a_fused_score_from_a_stored_layer(as_if_on_a_gpu, monkeypatch):
    (fused,) = CASES["G5/memory"].build(FewRows())
    monkeypatch.setattr("fastcast.backends.cuda.programs._MOST_TOTAL_BYTES", 0)
    (stored,) = CASES["G5/memory"].build(FewRows())
    assert stored.value > fused.value + 1


def test_without_a_card_the_script_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="needs a CUDA GPU, and found none"):
        gpu_session.main(tmp_path / "gpu.json")
    assert json.loads((tmp_path / "gpu.json").read_text())["steps"][0]["status"] == "failed"


@pytest.mark.parametrize(
    "code, seconds, status",
    [
        ("", 60, "passed"),
        ("1 / 0", 60, "failed"),
        ("import time; time.sleep(99)", 0.2, "out of time"),
    ],
)
def test_the_status_of_a_step(code, seconds, status):
    step = gpu_session.run("step", [sys.executable, "-c", code], time.monotonic() + seconds)
    assert step["status"] == status
    assert ("ZeroDivisionError" in step["log"]) == (status == "failed")


def test_a_skipped_or_missed_case_does_not_pass():
    met = [{"met": True}, {"figures": [{"met": True}]}]
    assert gpu_session.verdict(met) == "passed"
    assert gpu_session.verdict([*met, {"figures": [{"met": False}]}]) == "missed"
    assert gpu_session.verdict([*met, {"skipped": "needs a GPU"}]) == "failed"
