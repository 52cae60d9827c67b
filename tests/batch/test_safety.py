"""Runs that overlap or die, and what reaches the threads and workers of a run."""

import os
import shutil

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastcast as fc
from fastcast.backends import current_backend
from fastcast.batch import cluster, fit_ridge, scoring
from fastcast.batch.row_scorer import RowScorer
from tests.support import assert_close

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(4000, 2)), columns=["a", "b"])
ONE, TWO = (fc.FeatureRidge().fit(ROWS, np.full(4000, value)) for value in (1.0, 2.0))


@pytest.fixture
def source(tmp_path):
    dd.from_pandas(ROWS, npartitions=3).to_parquet(tmp_path / "in")
    return tmp_path / "in"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local, Client(local, set_as_default=False) as own:
        yield own


def after_scoring(patch, action):
    """Runs the action once, when all parts are staged and none is published."""
    run = scoring._run

    def run_then_act(*arguments):
        patch.setattr(scoring, "_run", run)
        run(*arguments)
        action()

    patch.setattr(scoring, "_run", run_then_act)


def test_a_second_run_on_one_output_is_refused(tmp_path, source, monkeypatch):
    def second():
        with pytest.raises(RuntimeError, match="Another run is writing"):
            fc.score_files(TWO, source, tmp_path / "out")
        fc.score_files(TWO, source, tmp_path / "other")

    after_scoring(monkeypatch, second)
    fc.score_files(ONE, source, tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["prediction"].tolist() == [1] * 4000
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out", "other"}


def test_a_part_of_another_model_is_never_published(tmp_path, source, monkeypatch):
    fc.score_files(TWO, source, tmp_path / "other")
    foreign = tmp_path / "other" / "part-000001.parquet"
    after_scoring(monkeypatch, lambda: shutil.copy(foreign, tmp_path / "_out.partial"))
    with pytest.raises(RuntimeError, match=r"part-000001.* another run"):
        fc.score_files(ONE, source, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert fc.score_files(ONE, source, tmp_path / "out").parts_resumed == 2
    assert pd.read_parquet(tmp_path / "out")["prediction"].tolist() == [1] * 4000


def test_the_back_end_reaches_the_scoring_thread(tmp_path, source, monkeypatch):
    seen, score = set(), RowScorer.score
    monkeypatch.setattr(RowScorer, "score", lambda *a: seen.add(fc.get_backend()) or score(*a))
    with fc.use_backend("reference"):
        fc.score_files(ONE, source, tmp_path / "out")
    assert seen == {"reference"}


def test_the_back_end_and_the_thread_limit_reach_workers(client):
    def settings(_):
        backend = current_backend()
        return backend.name, getattr(backend, "isa", None), fc.get_num_threads()

    def on_a_worker():
        return next(cluster.run_all(client, settings, None, [()]))

    client.run(lambda: setattr(cluster, "usable_cpus", lambda: 16))
    assert on_a_worker() == (*settings(None)[:2], 8)
    fc.set_num_threads(3)
    for choice in (fc.use_backend("reference"), fc.use_backend("native", isa="baseline")):
        with choice:
            assert on_a_worker() == settings(None)


def test_a_worker_that_keeps_dying_is_one_error(capfd):
    with (
        pytest.raises(RuntimeError, match=r"^A worker died on the same task 3 times.*memory.*$"),
        cluster.connect(1, None) as own,
    ):
        list(cluster.run_all(own, os._exit, 1, [()]))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("workers", [0, -1, 10**6, 10**30])
def test_an_absurd_count_of_workers(tmp_path, source, workers):
    with pytest.raises(ValueError, match="workers"):
        fc.score_files(ONE, source, tmp_path / "out", workers=workers)


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
@pytest.mark.parametrize("name", ["in.parquet", "in.csv"])
def test_keep_takes_each_series_newest_row(tmp_path, order, name):
    days = pd.DataFrame({"time": pd.date_range("2024", periods=100), "y": 10.0, "day": range(100)})
    table = pd.concat([days.assign(id="b"), days[:90].assign(id="a")], ignore_index=True)
    table["alarm"] = np.where(table["day"] % 89 == 0, "fault", None)
    model = fc.Forecaster(2, target="y", id="id", model="seasonal_naive").fit(table)
    stray = table[:1].assign(time=pd.Timestamp("2124"), day=-1)
    table = pd.concat([table, stray], ignore_index=True)
    rows = {"oldest first": table, "newest first": table[::-1]}.get(order)
    rows = table.sample(frac=1, random_state=0) if rows is None else rows
    (rows.to_csv if name == "in.csv" else rows.to_parquet)(tmp_path / name, index=False)
    fc.score_files(model, tmp_path / name, tmp_path / "out", keep=["day", "alarm"])
    kept = pd.read_parquet(tmp_path / "out")[["id", "day", "alarm"]].fillna("")
    assert kept.values.tolist() == [["a", 89, "fault"]] * 2 + [["b", 99, ""]] * 2


def keyed_frame():
    table = ROWS.assign(y=2 * ROWS["a"] + 3 * ROWS["b"], k=np.arange(4000) * 7 % 50)
    return dd.from_pandas(table, npartitions=6)


def through_parquet(frame, folder):
    frame.to_parquet(folder)
    return dd.read_parquet(folder)


SIDE = dd.from_pandas(pd.DataFrame({"k": range(50), "z": 0.0}), npartitions=6)
REORDERINGS = {
    "parquet": through_parquet,
    "merge": lambda frame, _: frame.merge(SIDE, on="k"),
    "shuffle": lambda frame, _: frame.shuffle("k"),
    "sort": lambda frame, _: frame.sort_values("k"),
    "index and filter": lambda frame, _: frame.set_index("k").query("a > 0"),
}


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_a_dask_fit_keeps_x_with_its_y(tmp_path, client, reorder, on_cluster):
    with dask.config.set(scheduler=client if on_cluster else "threads"):
        frame = reorder(keyed_frame(), tmp_path)
        array = frame[["a", "b", "y"]].to_dask_array()
        for X, y in ((frame[["a", "b"]], frame["y"]), (array[:, :2], array[:, 2])):
            model = fit_ridge(fc.FeatureRidge(None, 0.0, standardize=False), X, y)
            assert_close(model.coef_, [2, 3], 1e-12)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("name", ["merge", "shuffle", "sort"])
def test_x_and_y_from_separate_shuffles_are_refused(client, name, on_cluster):
    with dask.config.set(scheduler=client if on_cluster else "threads"):
        frame = REORDERINGS[name](keyed_frame(), None)
        arrays = frame[["a", "b"]].to_dask_array(), frame["y"].to_dask_array()
        for X, y in (arrays, (frame[["a", "b"]], keyed_frame()["y"])):
            with pytest.raises(ValueError, match="separate shuffles"):
                fit_ridge(fc.FeatureRidge(), X, y)


def test_frames_with_the_same_labels_in_another_order_are_refused():
    X = keyed_frame()[["a", "b"]]
    y = keyed_frame()["y"].map_partitions(lambda part: part[::-1]).persist()
    with pytest.raises(ValueError, match="different orders"):
        fit_ridge(fc.FeatureRidge(), X, y)
