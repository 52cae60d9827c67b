"""Numbers with a unit stay text, and must still be read with their file's decimal mark."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.batch import text
from fastcast.series.frames import open_table
from tests.tables.samples import read, workbook


@pytest.mark.parametrize("form", ["{} kW", "{}%", "€ {}"])
@pytest.mark.parametrize(
    "cells, decimal, expected",
    [
        (["1.234", "-2.500"], ",", [1234, -2500]),
        (["1,234", "2,500"], ",", [1.234, 2.5]),
        (["1,234", "2,500"], ".", [1234, 2500]),
        (["1.200", "987"], ".", [1.2, 987]),
        (["1.234", "1.234,5", "n/a"], None, [1234, 1234.5, np.nan]),
    ],
)
def test_each_row_keeps_its_value_and_unit(tmp_path, form, cells, decimal, expected):
    cells = [cell if cell == "n/a" else form.format(cell) for cell in cells]
    rows = "".join(f"2025-01-06;{cell}\n" for cell in cells)
    table = read(tmp_path, f"day;x\n{rows}", decimal=decimal)
    np.testing.assert_array_equal(open_table(table).numbers("x"), expected)
    assert open_table(table[:1]).numbers("x") == expected[0]
    assert open_table(table).unit("x") == form.format("").strip()


@pytest.mark.parametrize("row", ["1.234 kW;2,5", "1.234 kW;2,5 °C", "1.234;2,5 °C"])
def test_another_column_settles_the_mark(tmp_path, row):
    assert open_table(read(tmp_path, f"day;x;y\n2025-01-06;{row}\n")).numbers("x") == 1234


def test_an_unsettled_mark_is_asked_for(tmp_path):
    with pytest.raises(ValueError, match="could mark decimals or thousands"):
        read(tmp_path, "day;x\n2025-01-06;1.234 kW\n")


def test_ids_and_words_stay_as_written(tmp_path):
    table = read(tmp_path, "id;room;x\n1.234 A;Room 1.234;5\n", decimal=",", id="id")
    assert list(table.iloc[0]) == ["1.234 A", "Room 1.234", 5]


def test_a_sheet_with_stored_numbers_among_the_text(tmp_path):
    rows = [["day", "x"], *(["2025-01-06", x] for x in ("1.234 kW", "1,234 kW", 1.234))]
    table = fc.read_table(workbook(tmp_path / "t.xlsx", a=rows), decimal=",")
    assert list(open_table(table).numbers("x")) == [1234, 1.234, 1.234]


@pytest.mark.filterwarnings("ignore:.*had no unit in the fit")
@pytest.mark.parametrize("name, piece", [("t.csv", 2**24), ("t.csv", 200), ("t.parquet", 2**24)])
@pytest.mark.parametrize("unit", [" kW", ""])
def test_scoring_a_file(tmp_path, monkeypatch, name, piece, unit):
    monkeypatch.setattr(text, "PIECE_SIZE", piece)
    path, days = tmp_path / name, pd.date_range("2025-01-06", periods=60)
    table = pd.DataFrame({"day": days, "x": 1200.0 + np.arange(60)})
    spelled = table.assign(x=[f"{x / 1000:.3f}{unit}" for x in table["x"]])
    spelled.to_csv(path, sep=";", index=False) if name == "t.csv" else spelled.to_parquet(path)
    assert list(open_table(fc.read_table(path, decimal=",")).numbers("x")) == list(table["x"])

    ridge = fc.FeatureRidge().fit(table[["x"]], table["x"].rename("y"))
    fc.score_files(ridge, path, tmp_path / "rows", decimal=",")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "rows")["y"], ridge.predict(table[["x"]]))

    model = fc.Forecaster(2, target="x", model="seasonal_naive").fit(table)
    fc.score_files(model, path, tmp_path / "series", decimal=",")
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "series")["x"], model.predict()["x"])
