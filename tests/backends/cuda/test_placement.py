"""Where work runs, and what it creates there, by the record that the stand-in for CuPy keeps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastcast as fc
from fastcast.backends import RowEvaluator, current_backend, reference
from fastcast.backends.protocol import Backend
from fastcast.backends.selection import cpu_backend
from tests.backends.cuda.plans import PLANS, WITHOUT_KERNELS, elm_score
from tests.backends.cuda.stand_in import simulated_tensor
from tests.support import assert_close, driven_plant, load_table, tiny_transformer


@pytest.fixture
def record(simulated):
    simulated.cuda.record.launches.clear()
    return simulated.cuda.record


def on_cuda(work):
    with fc.use_backend("cuda"):
        return work()


def test_the_stand_in_refuses_what_cupy_does(simulated):
    array = simulated.ones(3)
    for misuse in (np.asarray, np.mean, lambda each: each + np.ones(3)):
        with pytest.raises(TypeError):
            misuse(array)
    with simulated.cuda.Device(1), pytest.raises(ValueError, match="on device 0"):
        array + 1
    with simulated.cuda.Stream(non_blocking=True), pytest.raises(RuntimeError, match="race"):
        array + 1
    assert not simulated.may_share_memory(*map(simulated.from_dlpack, (array, array[1:])))


def test_each_device_gets_its_own_weights(simulated, record, rng):
    evaluator, X = RowEvaluator(PLANS["polynomial"]), rng.normal(size=(9, 5))
    for device in (1, 0):
        with simulated.cuda.Device(device):
            given = simulated.asarray(X)
        result = evaluator.run(given)
        assert result.device.id == device
        assert_close(result.get(), evaluator.run(X), 1e-13)
    with simulated.cuda.Device(1), pytest.raises(TypeError, match="same GPU"):
        evaluator.run(given, simulated.empty(result.shape))
    assert [device for _, device, _ in record.launches] == [1, 0]


@pytest.mark.parametrize("outputs", [0, 3])
def test_tensor_cores_give_the_same_digits(simulated, rng, outputs):
    evaluator, X = RowEvaluator(elm_score(9, 45, outputs, "tanh")), rng.normal(size=(70, 9))
    with simulated.cuda.Device(1):
        result = evaluator.run(simulated.asarray(X)).get()
    assert_close(result, reference.evaluate(evaluator.plan, X), 1e-13)
    np.testing.assert_array_equal(result, evaluator.run(simulated.asarray(X)).get())


def test_a_card_with_less_shared_memory_falls_back_on_cublas(simulated, record, monkeypatch, rng):
    monkeypatch.setattr(
        simulated.cuda.Device, "attributes", {"MaxSharedMemoryPerBlockOptin": 2**16}
    )
    plan, X = PLANS["deep elm"], rng.normal(size=(40, 301))
    result = RowEvaluator(plan).run(simulated.asarray(X)).get()
    assert_close(result, reference.evaluate(plan, X), 1e-13)
    assert "gemm" in [name for name, *_ in record.launches]


def test_a_tensor_is_used_on_its_device_and_stream(record, monkeypatch):
    evaluator = RowEvaluator(PLANS["polynomial"])
    for stream in (7, 8):
        evaluator.run(simulated_tensor(monkeypatch, stream)(np.ones((9, 5)), device=1))
    assert [launch[1:] for launch in record.launches] == [(1, 7), (1, 8)]


def test_a_fit_runs_on_the_device_of_its_input(simulated, record, small_work_too, rng):
    X = rng.normal(size=(50, 3))
    with simulated.cuda.Device(1):
        given = simulated.asarray(X)
    with simulated.cuda.Stream():  # of device 0
        fc.FeatureRidge(fc.PolynomialFeatures(), 0.1).fit(given, given).score(given, given)
    kernels = "polynomial_transform", "gemm", "polynomial_score"
    assert [launch[:2] for launch in record.launches] == [(name, 1) for name in kernels]


def test_streams_and_pinned_memory_are_kept(record, small_work_too, rng):
    X, plan = rng.normal(size=(90, 5)), PLANS["polynomial"]
    on_cuda(lambda: RowEvaluator(plan).run(X))
    before = record.streams, record.pinned
    for rows in (X, X[:7], X):
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(on_cuda, lambda rows=rows: RowEvaluator(plan).run(rows)).result()
        assert_close(result, reference.evaluate(plan, rows), 1e-13)
    assert len(record.launches) == 4
    assert (record.streams, record.pinned) == before


def test_threads_and_devices_share_no_buffers(simulated, record, small_work_too, rng):
    evaluator, blocks = RowEvaluator(PLANS["polynomial"]), rng.normal(size=(8, 50, 5))

    def run(at):
        with simulated.cuda.Device(at % 2):
            return on_cuda(lambda: evaluator.run(blocks[at]))

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, range(8))), list(map(evaluator.run, blocks)), 1e-13)
    assert sorted(device for _, device, _ in record.launches) == [0] * 4 + [1] * 4


def test_an_interrupted_call_leaves_nothing_for_the_next(simulated, small_work_too, monkeypatch):
    evaluator, X, out = RowEvaluator(PLANS["polynomial"]), np.ones((30, 5)), np.zeros((30, 56))
    launch, allowed = simulated.RawKernel.__call__, iter([True, False])

    def interrupted(*arguments, **options):
        if not next(allowed, True):
            raise KeyboardInterrupt
        launch(*arguments, **options)

    with fc.use_backend("cuda"):
        monkeypatch.setattr("fastcast.backends.cuda.staging._CHUNK_BYTES", 5000)
        monkeypatch.setattr(simulated.RawKernel, "__call__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            evaluator.run(X * np.nan, out)
        out[...] = 0
        assert_close(evaluator.run(X), reference.evaluate(evaluator.plan, X), 1e-13)
    assert not out.any()


def test_only_large_host_arrays_go_to_the_gpu(record, rng):
    X = rng.normal(size=(12_000, 44))
    model = fc.FeatureRidge(fc.ELMFeatures(33), 0.1)
    on_cuda(lambda: model.fit(X[:500], np.sin(X[:500, :16])).predict(X[:500]))
    assert not record.launches
    assert_close(on_cuda(lambda: model.predict(X)), model.predict(X), 1e-12)
    assert [name for name, *_ in record.launches] == ["elm"]


def test_a_gram_sum_takes_small_and_large_blocks(record, rng):
    gram, Z = on_cuda(current_backend).gram_sum(101), np.ones((4010, 101))
    Z[:, :100] = rng.normal(size=(4010, 100))
    for rows in np.split(Z, [10]):
        gram.add(rows[:, :98], rows[:, 98:100], np.zeros(100), None, 1)
    assert_close(gram.total(), Z.T @ Z, 1e-13)
    assert len(record.launches) == 1


@pytest.mark.parametrize("name", WITHOUT_KERNELS)
def test_a_plan_with_no_gpu_kernel_runs_on_the_cpu(record, small_work_too, rng, name):
    evaluator, X = RowEvaluator(WITHOUT_KERNELS[name]), rng.normal(size=(50, 3))
    np.testing.assert_array_equal(on_cuda(lambda: evaluator.run(X)), evaluator.run(X))
    assert not record.launches


def test_a_fit_calls_a_custom_activation_with_host_arrays(simulated, small_work_too, rng):
    X, features = rng.normal(size=(50, 3)), fc.ELMFeatures(5, activation=np.vectorize(abs))
    model = fc.FeatureRidge(features, 0.1)
    expected = model.fit(X, np.sin(X)).predict(X)
    assert_close(on_cuda(lambda: model.fit(X, np.sin(X))).predict(X), expected, 1e-10)


def test_every_other_method_is_the_cpus(simulated, monkeypatch):
    monkeypatch.setattr(cpu_backend(), "added_later", object(), raising=False)
    methods = {name for name in vars(Backend) if not name.startswith("_")}
    for name in methods - {"row_kernel", "gram_sum"} | {"added_later"}:
        assert getattr(on_cuda(current_backend), name) == getattr(cpu_backend(), name)


@pytest.mark.parametrize("options", [{}, {"terms": 6}])
def test_a_narx_creates_no_stream(record, options):
    (y, u), streams = driven_plant(400), record.streams

    def run():
        return fc.NARX(2, **options).fit(y, u).simulate(y[:9], u[9:], u_past=u[:9])

    np.testing.assert_array_equal(on_cuda(run), run())
    assert (record.streams, record.launches) == (streams, [])


def test_a_transformer_forecasts(simulated):
    def run():
        options = {"time": "time", "target": "load", "lookback": 24, "model": tiny_transformer()}
        return fc.Forecaster(4, **options).fit(load_table(400)[["time", "load"]]).predict()["load"]

    assert_close(on_cuda(run), run(), 1e-5)
