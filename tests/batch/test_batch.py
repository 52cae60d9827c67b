import os
import re
import signal
import subprocess
import sys
import threading
import time

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import fastcast as fc
from fastcast.backends.threads import usable_cpus
from fastcast.batch import fit_ridge, parts, pipeline, row_scorer, sources, text
from fastcast.tables.splitting import Dialect
from tests.support import assert_close, meters

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(6000, 3)), columns=["a", "b", "c"])
TARGETS = pd.DataFrame({"p": ROWS["a"] * ROWS["b"], "q": np.sin(ROWS["c"])})
RIDGE = fc.FeatureRidge(fc.PolynomialFeatures()).fit(ROWS, TARGETS)
TABLE = ROWS.assign(key=np.arange(6000)).rename(columns={"a": " A"})[["c", "key", "b", " A"]]
METERS = meters(20, 206)
HISTORY, FUTURE = (METERS.groupby("meter").head(200), METERS.groupby("meter").tail(6))


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(sources, "BATCH_VALUES", 4 * 170)
    monkeypatch.setattr(text, "PIECE_SIZE", 20_000)
    monkeypatch.setattr(row_scorer, "_BLOCK_ROWS", 64)
    monkeypatch.setattr(parts, "PART_ROWS", 1500)
    monkeypatch.setattr(parts, "SHORT_INPUT_ROWS", 500)


@pytest.fixture(scope="module")
def forecaster():
    options = {"target": "load", "id": "meter", "known": "temperature", "lookback": 48}
    return fc.Forecaster(6, model="linear", **options).fit(HISTORY)


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        yield client


def write(table, path, files=6):
    if path.suffix == ".csv":
        path.write_text("A title\n" + table.to_csv(index=False, sep=";", decimal=","))
    elif path.suffix:
        table.to_parquet(path, row_group_size=333)
    else:
        path.mkdir(exist_ok=True)
        for i, rows in enumerate(np.array_split(np.arange(len(table)), files)):
            table.iloc[rows].to_parquet(path / f"{i:03d}.parquet", row_group_size=333)
    return path


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("part-*")}


def assert_rows_scored(output):
    scores = pd.read_parquet(output)
    assert list(scores) == ["key", "p", "q"]
    assert list(scores["key"]) == list(range(6000))
    assert_close(scores[["p", "q"]], RIDGE.predict(ROWS), 1e-12)


FORMATS = pytest.mark.parametrize("name", ["in.parquet", "in.csv", "folder"])


@FORMATS
def test_rows_are_matched_by_name(tmp_path, name):
    fc.score_files(RIDGE, write(TABLE, tmp_path / name), tmp_path / "out", keep="key")
    assert_rows_scored(tmp_path / "out")
    assert {path.name for path in tmp_path.iterdir()} == {name, "out"}


@FORMATS
@pytest.mark.parametrize("future", ["future.csv", "future.parquet"])
def test_series_across_files_forecast_as_in_memory(tmp_path, forecaster, name, future):
    source = write(HISTORY.assign(region=HISTORY["meter"].str[-1] + "r"), tmp_path / name)
    options = {"future": write(FUTURE, tmp_path / future), "level": 80, "keep": ["region"]}
    fc.score_files(forecaster, source, tmp_path / "out", **options)
    expected = forecaster.predict(HISTORY, FUTURE, level=80)
    expected["region"] = expected["meter"].str[-1] + "r"
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out"), expected, rtol=1e-10, check_dtype=False
    )


def test_a_partitioned_data_set(tmp_path, forecaster):
    HISTORY.to_parquet(tmp_path / "in", partition_cols=["meter"])
    fc.score_files(
        forecaster, tmp_path / "in", tmp_path / "out", future=write(FUTURE, tmp_path / "f.parquet")
    )
    assert_close(
        pd.read_parquet(tmp_path / "out")["load"],
        forecaster.predict(HISTORY, FUTURE)["load"],
        1e-10,
    )


def test_ungrouped_input_works_if_short_and_is_refused_by_name_if_not(tmp_path, forecaster):
    future, by_time = write(FUTURE, tmp_path / "future.parquet"), HISTORY.sort_values("time")
    with pytest.raises(ValueError, match=r"not grouped by 'meter'.* series 'm0\d\d'"):
        fc.score_files(forecaster, write(by_time, tmp_path / "in"), tmp_path / "out", future=future)
    two = by_time[by_time["meter"] < "m002"]
    fc.score_files(forecaster, write(two, tmp_path / "in"), tmp_path / "out", future=future)
    assert_close(
        pd.read_parquet(tmp_path / "out")["load"], forecaster.predict(two, FUTURE)["load"], 1e-10
    )


def test_bad_series_are_named_and_can_be_skipped(tmp_path, forecaster):
    short = (HISTORY["meter"] == "m003") & (HISTORY.groupby("meter").cumcount() < 190)
    clash = HISTORY[HISTORY["meter"] == "m011"][-1:].assign(load=1.0)
    source = write(
        pd.concat([HISTORY[~short], clash]).sort_values("meter", kind="stable"), tmp_path / "in"
    )
    arguments, future = (
        (forecaster, source, tmp_path / "out"),
        write(FUTURE, tmp_path / "future.parquet"),
    )
    with pytest.raises(ValueError, match=r"series 'm011'.*conflicting duplicate.*--skip-bad"):
        fc.score_files(*arguments, future=future)
    assert not (tmp_path / "out").exists()
    with pytest.warns(fc.DataWarning, match="Skipped 1 series"):
        fc.score_files(*arguments, future=future, skip_bad=True)
    skipped = pd.read_csv(tmp_path / "out" / "_skipped.csv", index_col="id")["reason"]
    assert "conflicting duplicate" in skipped["m011"]
    expected = forecaster.predict(HISTORY[~short & (HISTORY["meter"] != "m011")], FUTURE)
    assert_close(pd.read_parquet(tmp_path / "out")["load"], expected["load"], 1e-10)


def test_a_rerun_scores_only_what_is_missing_or_changed(tmp_path):
    source, out = write(TABLE, tmp_path / "in"), tmp_path / "out"
    fc.score_files(RIDGE, source, out, keep="key")
    before = stamps(out)
    (out / "part-000002.parquet").unlink()
    os.utime(source / "004.parquet", ns=(1, 1))
    assert fc.score_files(RIDGE, source, out, keep="key").parts_resumed == 4
    assert sorted(name for name, _ in stamps(out).items() - before.items()) == [
        "part-000002.parquet",
        "part-000004.parquet",
    ]
    assert_rows_scored(out)
    (source / "005.parquet").unlink()
    other = fc.FeatureRidge().fit(ROWS, TARGETS)
    assert fc.score_files(other, source, out, keep="key").parts_resumed == 0
    assert_close(pd.read_parquet(out)[["p", "q"]], other.predict(ROWS[:5000]), 1e-12)


def test_a_bad_row_or_a_full_disk_leaves_earlier_output_intact(tmp_path, monkeypatch):
    source, out = write(TABLE, tmp_path / "in"), tmp_path / "out"
    fc.score_files(RIDGE, source, out, keep="key")
    write(TABLE.assign(b=TABLE["b"].mask(TABLE["key"] == 4321)), source)
    with pytest.raises(ValueError, match=r"Row 322 of .*004.parquet has nan in column 'b'"):
        fc.score_files(RIDGE, source, out, keep="key")
    assert_rows_scored(out)
    TABLE[4000:5000].to_parquet(source / "004.parquet")
    with monkeypatch.context() as patch:
        writer = pipeline.open_writer
        patch.setattr(pipeline, "open_writer", lambda path, schema: writer("/dev/full", schema))
        with pytest.raises(OSError, match="space"):
            fc.score_files(RIDGE, source, out, keep="key")
    assert_rows_scored(out)
    assert fc.score_files(RIDGE, source, out, keep="key").parts_resumed == 4


def wait_for_parts(staging, count=3):
    deadline = time.monotonic() + 120
    while len(list(staging.glob("part-*"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_it_resumes_after_kill_9(tmp_path):
    source, out = write(TABLE, tmp_path / "in", files=300), tmp_path / "out"
    RIDGE.save(tmp_path / "model")
    line = ["score", tmp_path / "model", source, "-o", out, "--keep", "key"]
    with subprocess.Popen([sys.executable, "-m", "fastcast", *line]) as child:
        wait_for_parts(tmp_path / "_out.partial")
        child.kill()
    assert not out.exists()
    assert 3 <= fc.score_files(tmp_path / "model", source, out, keep="key").parts_resumed < 300
    assert_rows_scored(out)


def test_inputs_and_other_files_are_never_replaced(tmp_path):
    source, single = write(TABLE, tmp_path / "in"), write(TABLE, tmp_path / "one.parquet")
    (tmp_path / "link").symlink_to(single)
    write(TABLE, tmp_path / "mine")
    for given, output in [
        (source, source),
        (source, source / "out"),
        (single, tmp_path),
        (single, tmp_path / "link"),
    ]:
        with pytest.raises(ValueError, match="overlaps the input"):
            fc.score_files(RIDGE, given, output)
    with pytest.raises(ValueError, match="did not write"):
        fc.score_files(RIDGE, source, tmp_path / "mine")
    with pytest.raises(ValueError, match="no column 'b'"):
        fc.score_files(RIDGE, write(TABLE.drop(columns="b"), single), tmp_path / "out")


def test_a_local_cluster(tmp_path):
    fc.score_files(RIDGE, write(TABLE, tmp_path / "in"), tmp_path / "out", keep="key", workers=2)
    assert_rows_scored(tmp_path / "out")


def test_a_worker_killed_mid_job(tmp_path, cluster):
    source, victim = write(TABLE, tmp_path / "in", files=200), min(cluster.run(os.getpid).values())

    def kill():
        wait_for_parts(tmp_path / "_out.partial", 20)
        os.kill(victim, signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    fc.score_files(RIDGE, source, tmp_path / "out", keep="key", scheduler=cluster.scheduler.address)
    killer.join()
    assert victim not in cluster.run(os.getpid).values()
    assert_rows_scored(tmp_path / "out")


def test_a_fit_on_dask_data_equals_one_machine(cluster):
    expected = fc.FeatureRidge(fc.ELMFeatures(30)).fit(ROWS, TARGETS)
    frames = [dask.dataframe.from_pandas(each, npartitions=7) for each in (ROWS, TARGETS)]
    arrays = (
        dask.array.from_array(ROWS.values, (900, 2)),
        dask.array.from_array(TARGETS.values, 2500),
    )
    for X, y in (arrays, frames):
        model = fit_ridge(fc.FeatureRidge(fc.ELMFeatures(30)), X, y)
        assert model.alpha_ == expected.alpha_
        assert_close(model.coef_, expected.coef_, 1e-8)
    assert (list(model.feature_names_in_), model.target_names_) == (["a", "b", "c"], ["p", "q"])
    assert set(cluster.run(fc.get_num_threads).values()) == {max(1, usable_cpus() // 2)}


@pytest.mark.parametrize("rows", [40, 6000])
@pytest.mark.parametrize("late", ["007", "A7", "line\nbreak"])
def test_keys_in_a_text_file_stay_as_written(tmp_path, rows, late):
    keys = [*map(str, range(rows - 1)), late]
    ROWS[:rows].assign(**{'the "key"': keys}).to_csv(tmp_path / "in.csv", index=False)
    fc.score_files(RIDGE, tmp_path / "in.csv", tmp_path / "out", keep='the "key"')
    assert list(pd.read_parquet(tmp_path / "out")['the "key"']) == keys


def test_linked_empty_and_differently_typed_files(tmp_path):
    source, other = tmp_path / "run=1", tmp_path / "elsewhere"
    write(TABLE[:10].astype({"key": np.int8, "b": np.float32}), source, files=1)
    pd.DataFrame().to_parquet(source / "001.parquet")
    (source / "linked").symlink_to(write(TABLE[10:], other))
    fc.score_files(RIDGE, source, tmp_path / "out", keep="key")
    assert list(pd.read_parquet(tmp_path / "out")["key"]) == list(range(6000))
    with pytest.raises(ValueError, match="overlaps the input"):
        fc.score_files(RIDGE, source, other / "000.parquet")
    with pytest.raises(ValueError, match="no column 'run'"):
        fc.score_files(RIDGE, source, tmp_path / "out", keep="run")
    TABLE.astype({"key": str}).to_parquet(source / "002.parquet")
    with pytest.raises(ValueError, match=r"002\.parquet differs"):
        fc.score_files(RIDGE, source, tmp_path / "out", keep="key")


LONG_CSV = ROWS.assign(name=[f"n{i}\nsecond line" for i in range(6000)]).to_csv(index=False)
LONG_FORMS = {
    "utf-16": LONG_CSV.encode("utf-16"),
    "trailing commas": LONG_CSV.replace('"\n', '",\n').encode(),
    "units and an empty row": (LONG_CSV.replace("\n", "\nkW,V,A,\n", 1) + ",,,\n").encode(),
}


@pytest.mark.parametrize("content", LONG_FORMS.values(), ids=LONG_FORMS)
def test_a_long_text_file_is_repaired_as_a_short_one_is(tmp_path, content, recwarn):
    (tmp_path / "in.csv").write_bytes(content)
    model = fc.FeatureRidge().fit(ROWS, ROWS.sum(axis=1))
    fc.score_files(model, tmp_path / "in.csv", tmp_path / "out", keep="name")
    scores = pd.read_parquet(tmp_path / "out")
    np.testing.assert_allclose(scores["prediction"], model.predict(ROWS))
    assert scores["name"].iloc[-1] == "n5999\nsecond line"


@pytest.mark.parametrize("repeats", [1, 3000])
def test_the_decimal_mark_comes_from_any_column_or_the_option(tmp_path, repeats):
    model = fc.FeatureRidge(alpha=0).fit(pd.DataFrame({"load": [1.0, 2.0]}), [1, 2])

    def first_score(price, **options):
        (tmp_path / "in.csv").write_text("load;price\n" + f"1.234;{price}\n2.345;1\n" * repeats)
        fc.score_files(model, tmp_path / "in.csv", tmp_path / "out", **options)
        return round(pd.read_parquet(tmp_path / "out")["prediction"][0], 6)

    assert [first_score("0,5"), first_score("0.5")] == [1234, 1.234]
    assert [first_score("5", decimal=mark) for mark in ",."] == [1234, 1.234]
    with pytest.raises(ValueError, match="--decimal"):
        first_score("5")


@pytest.mark.parametrize("count", [1, 20])
def test_dayfirst_reaches_the_history_and_the_future(tmp_path, forecaster, count):
    tables = {"in.csv": HISTORY[: 200 * count], "future.csv": FUTURE}
    for name, table in tables.items():
        table.to_csv(tmp_path / name, index=False, date_format="%d/%m/%Y %H:%M")
    options = {"future": tmp_path / "future.csv", "dayfirst": True}
    fc.score_files(forecaster, tmp_path / "in.csv", tmp_path / "out", **options)
    expected = forecaster.predict(*tables.values())
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "out")["load"], expected["load"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_first_piece_of_a_text_file_is_split_once(tmp_path, monkeypatch, encoding):
    table, texts, split = TABLE.assign(city="Zürich"), [], Dialect.split
    table.to_csv(tmp_path / "in.csv", index=False, encoding=encoding)
    monkeypatch.setattr(Dialect, "split", lambda self, s: texts.append(s) or split(self, s))
    fc.score_files(RIDGE, tmp_path / "in.csv", tmp_path / "out", keep=["key", "city"])
    assert len(texts) > 10
    assert texts.count(texts[0]) == 1
    scores = pd.read_parquet(tmp_path / "out")
    assert scores[["key", "city"]].values.tolist() == table[["key", "city"]].values.tolist()


def test_a_late_character_in_another_encoding_asks_for_it(tmp_path):
    table = TABLE.assign(city=["Bern"] * 5999 + ["Zürich"])
    table.to_csv(source := tmp_path / "in.csv", index=False, encoding="cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        fc.score_files(RIDGE, source, tmp_path / "out", keep="city")
    fc.score_files(RIDGE, source, tmp_path / "out", keep="city", encoding="cp1252")
    assert pd.read_parquet(tmp_path / "out")["city"].iloc[-1] == "Zürich"


def test_a_text_file_is_scored_on_a_cluster(tmp_path, cluster):
    TABLE.to_csv(tmp_path / "in.csv", index=False)
    address = cluster.scheduler.address
    fc.score_files(RIDGE, tmp_path / "in.csv", tmp_path / "out", keep="key", scheduler=address)
    assert_rows_scored(tmp_path / "out")


def test_a_bad_cell_in_a_later_piece_is_located(tmp_path):
    ROWS.assign(b=[*ROWS["b"][:-1], "oops"]).to_csv(tmp_path / "in.csv", index=False)
    with pytest.raises(ValueError, match="counting from row") as raised:
        fc.score_files(RIDGE, tmp_path / "in.csv", tmp_path / "out")
    first, offset = map(int, re.findall(r"row (\d+)", str(raised.value)))
    assert first > 1
    assert first + offset - 1 == len(ROWS)
