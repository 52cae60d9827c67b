import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from numpy.lib.stride_tricks import sliding_window_view

import fastcast as fc
from fastcast.backends import reference
from fastcast.transformer.module import Dropout, TransformerModule, attend
from fastcast.transformer.step import Step
from tests.support import assert_close, load_table, run_python, tiny_transformer
from tests.transformer.samples import inputs_for, plans, run_kernel, windows

PRESETS = pytest.mark.parametrize("classic", [False, True], ids=["default", "classic"])


@settings(max_examples=15)
@given(plan=plans())
def test_large_logits_are_as_exact_as_in_torch(native, plan):
    past, future = inputs_for(plan.architecture, 3, size=100)
    exact = reference.forward(plan, past, future)
    in_torch = (
        TransformerModule.of(plan)(torch.tensor(past).float(), torch.tensor(future).float())
        .detach()
        .numpy()
    )
    allowed = 10 * np.abs(in_torch - exact).max() + 2e-5 * np.abs(exact).max()
    assert np.abs(run_kernel(plan, past, future) - exact).max() < allowed


@given(plan=plans())
def test_torch_matches_the_reference(plan):
    past, future = inputs_for(plan.architecture, 2)
    result = TransformerModule.of(plan).double()(torch.tensor(past), torch.tensor(future)).detach()
    assert_close(result, reference.forward(plan, past, future), 2e-6)


def test_classic_has_its_published_size(rng):
    past, y, future = (rng.random((6, *size)) for size in ((24, 7), (4, 1), (4, 2)))
    model = fc.Transformer.classic(epochs=1, device="cpu").fit(past, y, future)
    assert sum(each.numel() for each in model.module_.parameters()) == 1_716_676
    assert_close(model.predict(past, future), reference.forward(model.plan_, past, future), 1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropout = Dropout(0.1, seed=0)
    dropped = dropout(torch.ones(200_001))
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)
    q, k, v = torch.rand(3, 2, 2, 5, 4, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(attend(q, k, v, Dropout(1e-9, 0)), attend(q, k, v, dropout.eval()))


@PRESETS
@pytest.mark.parametrize("known", [True, False])
def test_every_engine_and_onnx_agree_on_trained_weights(classic, known, tmp_path):
    past, y, future = windows(lookback=29)
    future = future if known else None
    model = tiny_transformer(classic=classic, epochs=2).fit(past, y, future)
    expected = model.predict(past, future, engine="torch")
    assert expected.shape == y.shape
    for name in ("native", "numba", "reference"):
        with fc.use_backend(name):
            assert_close(model.predict(past, future), expected, 1e-5)
    model.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for count in (1, 37):
        given = {"past": past} | ({"future": future} if known else {})
        feed = {name: values[:count].astype(np.float32) for name, values in given.items()}
        assert_close(session.run(None, feed)[0], expected[:count], 1e-5)
    assert model.predict(*feed.values()).dtype == np.float32


@PRESETS
def test_no_skill_on_noise(classic, rng):
    spans = sliding_window_view(rng.normal(size=(2000, 3)), 12, axis=0).transpose(0, 2, 1)
    past, y, future = spans[:, :8], spans[:, 8:, 0], spans[:, 8:, 2:]
    model = tiny_transformer(classic=classic, epochs=8, learning_rate=0.01, batch_size=64)
    error = (
        model.fit(past[:1500], y[:1500], future[:1500]).predict(past[1520:], future[1520:])
        - y[1520:]
    )
    assert -0.2 < 1 - error.var() / y[1520:].var() < 0.02


@PRESETS
def test_it_learns_what_is_known_ahead(classic, rng):
    future = rng.normal(size=(1500, 2, 1))
    past, y = 1e6 + rng.normal(size=(1500, 4, 2)), 1e6 + np.abs(future[..., 0])
    past[..., 1] -= 1e6
    model = tiny_transformer(
        classic=classic,
        d_model=16,
        epochs=25,
        learning_rate=0.01,
        batch_size=64,
        dropout=0,
        scaling="standard",
    )
    assert np.abs(model.fit(past, y, future).predict(past, future) - y).mean() < 0.12


def test_the_seed_decides_and_global_state_is_untouched():
    data, before = windows(), (torch.get_rng_state(), np.random.get_state()[1].copy())  # noqa: NPY002
    models = [tiny_transformer(random_state=seed).fit(*data) for seed in (1, 1, 2)]
    same, again, other = (model.predict(data[0], data[2], engine="torch") for model in models)
    np.testing.assert_array_equal(same, again)
    assert not np.array_equal(same, other)
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002


def test_it_stops_early_and_restores_the_best_epoch(rng):
    past, y = rng.normal(size=(200, 6, 1)), rng.normal(size=(200, 1))
    model = tiny_transformer(d_model=32, epochs=200, patience=4, learning_rate=0.02, dropout=0).fit(
        past, y
    )
    losses = model.history_["validation"]
    assert len(losses) == np.argmin(losses) + 5
    held_back = np.abs(model.predict(past[-30:]) - y[-30:]).mean() / model.plan_.scaling.scale[0]
    assert held_back == pytest.approx(min(losses), rel=1e-4)
    assert list(model.plot_history().axes[0].lines[1].get_ydata()) == losses


def test_the_classic_rate_halves_every_ten_epochs():
    history = tiny_transformer(classic=True, epochs=21).fit(*windows(40)).history_
    assert history["learning_rate"] == [2e-4] * 10 + [1e-4] * 10 + [5e-5]


def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    data, calls, step = windows(), iter(range(99)), Step.__call__
    expected = (
        tiny_transformer(classic=True, epochs=2, batch_size=512)
        .fit(*data)
        .predict(data[0], data[2])
    )

    def interrupted(self, *batch):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return step(self, *batch)

    monkeypatch.setattr(Step, "__call__", interrupted)
    with pytest.warns(UserWarning, match="Interrupted after 2 epochs"):
        model = tiny_transformer(classic=True, epochs=9, batch_size=512).fit(*data)
    np.testing.assert_array_equal(model.predict(data[0], data[2]), expected)


def test_bfloat16_trains_as_well():
    losses = [
        min(tiny_transformer(epochs=5, precision=precision).fit(*windows()).history_["validation"])
        for precision in ("float32", "bfloat16")
    ]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)


def test_windows_are_never_materialised():
    past, y, future = windows(12_000, lookback=1500)
    tiny_transformer().fit(*windows(40))
    tracemalloc.start()
    tiny_transformer(classic=True, patch=500).fit(past, y, future).predict(past, future)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < past.size * 8 / 3


def test_scoring_from_several_threads_and_after_pickling():
    past, y, future = windows()
    model = tiny_transformer().fit(past, y, future)
    expected = model.predict(past, future)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict, [past] * 8, [future] * 8):
            np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(past, future), expected)


@pytest.mark.parametrize("missing", [["torch"], ["torch", "fastcast._core"]])
def test_without_torch_it_forecasts_and_names_the_extra_for_training(missing, tmp_path):
    forecaster = fc.Forecaster(4, target="load", model=tiny_transformer()).fit(load_table(300))
    forecaster.save(tmp_path / "model")
    code = """
        import numpy as np, pytest, fastcast as fc
        print(*fc.load(sys.argv[1]).predict()["load"])
        with pytest.raises(ImportError, match=r"fastcast\\[torch\\]"):
            fc.Transformer().fit(np.ones((9, 4, 1)), np.ones((9, 2)))
    """
    printed = np.array(run_python(code, tmp_path / "model", without=missing).split(), float)
    assert_close(printed, forecaster.predict()["load"], 1e-5)


def test_bad_input():
    past, y, future = windows(100)
    model, holed = tiny_transformer().fit(past, y, future), past.copy()
    holed[70, 3, 1] = np.nan
    for call, message in [
        (lambda: tiny_transformer().predict(past), "Call fit first"),
        (
            lambda: tiny_transformer(learning_rate=1e4, epochs=3).fit(past, y),
            "diverged.*learning_rate",
        ),
        (lambda: tiny_transformer(n_heads=3).fit(past, y), "multiple of n_heads"),
        (lambda: tiny_transformer(loss="l3").fit(past, y), "'mae', 'mse'"),
        (lambda: tiny_transformer(d_model=2**20).fit(past, y), "GB"),
        (lambda: tiny_transformer(device="tpu").fit(past, y), "'cpu'"),
        (lambda: tiny_transformer().fit(past, y[1:]), "same windows"),
        (lambda: tiny_transformer().fit(past, y, past[:, :4]), "cannot be known ahead"),
        (lambda: tiny_transformer().fit(holed, y), r"past contains NaN at index \[70, 3, 1\]"),
        (lambda: model.predict(holed, future), r"past contains NaN at index \[70, 3, 1\]"),
        (lambda: model.predict(holed, future, engine="torch"), "past contains NaN"),
        (lambda: model.predict(past * 1e60, future), "overflow"),
        (lambda: model.predict(past), r"future of shape \(73, 4, 1\)"),
        (lambda: model.predict(past[0], future), "3-D"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
