"""Ids, reading options and wide tables, from the file to the output of each command."""

import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcast as fc
from fastcast.batch import text
from fastcast.series.ids import match_ids
from fastcast.tables import write_table
from tests.tables.samples import IDS

NAIVE = "--target load --horizon 2 --model seasonal_naive"
HOURS = pd.date_range("2025-01-06", periods=240, freq="h", unit="ns")


def two_meters(ids, rows=60):
    days = pd.date_range("2024-01-01", periods=rows, unit="ns")
    x = np.tile(np.arange(rows) % 3, 2)
    load = np.repeat([10.0, 50.0], rows) + x
    return pd.DataFrame(
        {"id": np.repeat(ids, rows), "time": days.append(days), "load": load, "x": x}
    )


def levels(path):
    """Each id's level, of the two that `two_meters` has."""
    table = pd.read_parquet(path)
    return table.groupby("id")["load"].mean().round(-1).to_dict()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("ids", IDS, ids=lambda ids: ids[0])
def test_ids_come_out_as_they_went_in(run, ids, suffix):
    write_table(two_meters(ids), data := f"t.{suffix}")
    run(f"fit {data} --target load --id id --known x --horizon 2 --model linear -o model")
    run(f"predict model --make-future -o f.{suffix}")
    write_table(fc.read_table(f"f.{suffix}", id="id").assign(x=1), f"f.{suffix}")
    for command in ("predict model", f"predict model {data}", f"score model {data}"):
        run(f"{command} --future f.{suffix} -o out.parquet")
        assert levels("out.parquet") == {ids[0]: 10, ids[1]: 50}


@pytest.mark.parametrize("kind", ["folders", "uuid", "view"])
def test_ids_in_parquet(run, tmp_path, kind):
    ids = [str(uuid.UUID(int=each)) for each in (1, 2)] if kind == "uuid" else ["007", "010"]
    whole = two_meters(ids, 62)
    for name, rows in {"t": whole.groupby("id").head(60), "f": whole.groupby("id").tail(2)}.items():
        table = pa.Table.from_pandas(rows, preserve_index=False)
        if kind == "folders":
            pq.write_to_dataset(table, f"{name}.parquet", partition_cols=["id"])
            continue
        labels = pa.array(rows["id"].tolist(), pa.string_view())
        if kind == "uuid":
            uuid_type = pa.uuid() if hasattr(pa, "uuid") else pa.binary(16)
            labels = pa.array([uuid.UUID(each).bytes for each in rows["id"]], uuid_type)
        pq.write_table(table.set_column(0, "id", labels), f"{name}.parquet")
    run("fit t.parquet --target load --id id --known x --horizon 2 --model linear -o model")
    for command in ("predict", "score"):
        run(f"{command} model t.parquet --future f.parquet -o {command}.parquet")
        assert levels(f"{command}.parquet") == {ids[0]: 10, ids[1]: 50}
        assert set(pd.read_parquet(f"{command}.parquet")["status"]) == {"ok"}


@pytest.mark.parametrize(
    "numbers, texts", [([1, 2], ["1", "2"]), ([1.1, 2e3], ["1.10", "2E3"]), ([4, 5], ["+4", "+5"])]
)
def test_a_model_with_numeric_ids_knows_them_as_text(run, numbers, texts):
    options = {"target": "load", "id": "id", "known": "x", "model": "linear"}
    fc.Forecaster(2, **options).fit(two_meters(numbers)).save("model")
    later = two_meters(texts, 64).groupby("id").tail(4)
    later.to_csv("f.csv", index=False)
    later.groupby("id").head(2).to_csv("new.csv", index=False)
    assert json.loads(run("update model new.csv --json"))["series"] == 2
    run("predict model --future f.csv -o out.parquet")
    assert levels("out.parquet") == {numbers[0]: 10, numbers[1]: 50}


def test_ids_that_differ_as_text_never_share_a_number():
    asked = np.array(["1.10", "1.1", "007", "2.0", "2.00"], object)
    assert list(match_ids(np.array([1.1, 7, 2]), asked)) == [-1, 0, -1, 2, -1]


@pytest.mark.parametrize("piece", [2**24, 900])
@pytest.mark.parametrize("is_future_alike", [False, True])
def test_every_command_takes_the_options(run, tmp_path, monkeypatch, piece, is_future_alike):
    def export(table, name):
        table = table.rename(columns={"x": "气温"})
        rows = table.to_csv(index=False, date_format="%d%m%y", na_rep="坏")
        (tmp_path / name).write_text(f"a,b,c,d\n1,010124,1,1\n{rows}", "gbk")

    monkeypatch.setattr(text, "PIECE_SIZE", piece)
    table = two_meters(["a", "b"], 62)
    table.loc[[5, 70], "load"] = np.nan
    export(table.groupby("id").head(60), "t.csv")
    options = "--encoding gbk --header 3 --date-format %d%m%y --missing 坏"
    model = "--target load --id id --known 气温 --horizon 2 --model linear"
    run(f"backtest t.csv {model} {options}")
    run(f"fit t.csv {model} {options} -o model")
    run(f"update model t.csv {options}")
    for line in (f"check t.csv {model}", "check model t.csv"):
        found = json.loads(run(f"{line} {options} --json"))
        assert [each["first"][:10] for each in found] == ["2024-01-06", "2024-01-09"]
    future = table.groupby("id").tail(2)
    export(future, "f.csv")
    if not is_future_alike:
        write_table(future.rename(columns={"x": "气温"}), "f.csv")
    for command in ("predict", "score"):
        run(f"{command} model t.csv --future f.csv {options} -o out.parquet")
        assert levels("out.parquet") == {"a": 10, "b": 50}


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_declared_codes_are_neither_learned_nor_scored(run, name):
    load = np.where(np.isin(np.arange(240), [220, 239]), -999, 5.0 + HOURS.hour)
    write_table(pd.DataFrame({"time": HOURS, "load": load}), name)
    line = f"backtest {name} {NAIVE} --no-clean --missing -999 --json"
    assert json.loads(run(line))["metrics"][0]["mae"] == 0
    run(f"fit {name} --target load --horizon 24 --model seasonal_naive --no-clean -o model")
    run(f"score model {name} --missing -999 -o out.parquet")
    assert pd.read_parquet("out.parquet")["load"].min() == 5


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("shape", ["clocks", "periods", "series"])
def test_every_command_takes_a_wide_table(run, monkeypatch, shape, name):
    monkeypatch.setattr(text, "PIECE_SIZE", 600)
    if shape == "series":
        table = pd.DataFrame({"time": HOURS, "01": 5.0 + HOURS.hour, "02": 7.0})
    else:
        form = "{:02}:00" if shape == "clocks" else "HE{:02}"
        hours = {form.format(hour + 1): 5.0 + hour for hour in range(24)}
        table = pd.DataFrame({"day": HOURS[::24].date} | hours)
    write_table(table, name)
    wide = "--wide series" if shape == "series" else "--wide times"
    assert shape == "series" or "--wide" in run(f"backtest {name} {NAIVE}", 1)
    assert json.loads(run(f"backtest {name} {NAIVE} {wide} --json"))["metrics"][0]["mae"] == 0
    run(f"fit {name} {NAIVE} {wide} -o model")
    run(f"update model {name} {wide}")
    assert "No findings" in run(f"check model {name} {wide}")
    for command in ("predict", "score"):
        run(f"{command} model {name} {wide} -o out.parquet")
        forecast = pd.read_parquet("out.parquet")
        assert list(forecast["load"]) == ([5, 6, 7, 7] if shape == "series" else [5, 6])
        assert shape != "series" or list(forecast["series"]) == ["01", "01", "02", "02"]


def test_a_kept_id_stays_text(run):
    table = two_meters(["1.10", "1.20"])
    table.to_csv("t.csv", index=False)
    fc.FeatureRidge().fit(table[["x"]], table["load"]).save("ridge")
    run("score ridge t.csv --keep id --id id -o out.parquet")
    assert list(pd.read_parquet("out.parquet")["id"]) == list(table["id"])
