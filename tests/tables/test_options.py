"""What a user can say when a guess fails, and the values that must never change silently."""

import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcast as fc
from fastcast.series.frames import open_table
from fastcast.tables import write_table
from tests.tables.samples import IDS, read, workbook

DAYS = pd.date_range("2025-01-06", periods=30, unit="ns")
ROWS = "".join(f"{day:%Y-%m-%d},{day.day}.5\n" for day in DAYS)


def numbers(tmp_path, cells):
    content = "day;x\n" + "".join(f"2025-01-06;{cell}\n" for cell in cells)
    return list(open_table(read(tmp_path, content)).numbers("x"))


@pytest.mark.parametrize(
    "negative, positive",
    [
        *((each, "5.5") for each in ("2.6-", "2.6 -", "2.6\u2212", "(2.6)", "\u20132.6", "- 2.6")),
        ("2,6-", "5,5"),
        ("2.6-", "5.5+"),
        ("2.6- kW", "5.5 kW"),
        ("(2.6 kW)", "5.5 kW"),
        ("$2.6-", "$5.5"),
        ("($2.60)", "$5.50"),
    ],
)
def test_a_negative_number_keeps_its_sign(tmp_path, negative, positive):
    assert numbers(tmp_path, [negative, positive]) == [-2.6, 5.5]
    assert numbers(tmp_path, [positive, negative]) == [5.5, -2.6]
    assert numbers(tmp_path, [negative, negative]) == [-2.6, -2.6]


def test_a_dash_for_no_cents_is_no_sign(tmp_path):
    assert numbers(tmp_path, ["5,-", "1.234,50-", "2,50"]) == [5, -1234.5, 2.5]


@pytest.mark.parametrize("cell", ["2.6 CR", "2.6DR", "2.6 kW-", "-2.6-", "2-way"])
def test_what_may_be_a_sign_is_not_dropped_as_a_unit(tmp_path, cell):
    with pytest.raises(ValueError, match="must hold numbers"):
        numbers(tmp_path, [cell, "5.5"])


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("ids", IDS, ids=lambda ids: ids[0])
def test_ids_are_read_back_as_they_were_written(tmp_path, ids, suffix):
    table = pd.DataFrame({"Meter": ids * 15, "day": DAYS, "=load": np.arange(30) + 0.5})
    write_table(table, path := tmp_path / f"t{suffix}")
    pd.testing.assert_frame_equal(fc.read_table(path, id="meter", missing=[7, "NA"]), table)


@pytest.mark.parametrize("ids", [["1.10", "1.20"], ["+49", "+50"], [10**17 + 1, 10**17 + 2]])
def test_labels_in_a_sheet_need_no_option(tmp_path, ids):
    write_table(pd.DataFrame({"id": ids * 3, "load": 1.5}), tmp_path / "t.xlsx")
    assert list(fc.read_table(tmp_path / "t.xlsx")["id"]) == list(map(str, ids)) * 3


def test_folders_views_and_uuids_give_text(tmp_path):
    keys = [uuid.UUID(int=each) for each in (1, 2)]
    columns = {
        "key": pa.array([each.bytes for each in keys], pa.binary(16)),
        "view": pa.array(["a", "b"], pa.string_view()),
    }
    for meter in ("007", "7"):
        (folder := tmp_path / "year=2025" / f"meter={meter}").mkdir(parents=True)
        pq.write_table(pa.table(columns), folder / "0.parquet")
    assert fc.read_table(tmp_path).to_dict("list") == {
        "key": list(map(str, keys)) * 2,
        "view": ["a", "b"] * 2,
        "year": [2025] * 4,
        "meter": ["007", "007", "7", "7"],
    }


@pytest.mark.parametrize(
    "encoding, name",
    [("shift_jis", "電力（万kW）"), ("gbk", "负荷"), ("utf-16-le", "load")],  # noqa: RUF001
)
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding, name):
    content = f"day,{name}\n{ROWS}".encode(encoding)
    with pytest.raises(ValueError, match=r"encoding= \(--encoding\)"):
        open_table(read(tmp_path, content)).numbers(name)
    assert read(tmp_path, content, encoding=encoding)[name][0] == 6.5


def test_a_stated_encoding_is_the_only_one_tried(tmp_path):
    with pytest.raises(ValueError, match="not text in utf-8"):
        read(tmp_path, f"day,°C\n{ROWS}".encode("cp1252"), encoding="utf-8")
    marked = f"\ufeffday,°C\n{ROWS}".encode("utf-16-be")
    assert list(read(tmp_path, marked, encoding="utf-16")) == ["day", "°C"]


@pytest.mark.parametrize(
    "top",
    [
        "Summary,,\nFirst day,2025-01-06,\nLast day,2025-02-04,\n,,\nsite,day,load\n",
        "Unit,Box 1,Box 1\nsite,day,load\n,Measured,Measured\n,DD.MM.YYYY,[W]\n",
    ],
)
def test_the_header_is_found_among_dated_facts_and_stacked_rows(tmp_path, top, recwarn):
    table = read(tmp_path, top + "".join(f"007,{line}\n" for line in ROWS.split()))
    assert (list(table), len(table), table["load"][0]) == (["site", "day", "load"], 30, 6.5)


def test_early_rows_with_few_values_stay_rows(tmp_path):
    header = "day,site,a,b,c\n"
    early = "2025-01-01,x,,,\n2025-01-02,x,,,\n"
    table = read(tmp_path, header + early + header + ROWS.replace(",", ",x,1,2,"))
    assert (len(table), table["day"][0].day) == (32, 1)


def test_header_counts_lines_from_one(tmp_path):
    top = 'A "title; with; others\n\n2024-01-01,5\n2025,7\n'
    table = read(tmp_path, top + ROWS, header=4)
    assert (list(table), len(table)) == (["2025", "7"], 30)
    for line in (2, 99):
        with pytest.raises(ValueError, match=f"line {line} names no columns"):
            read(tmp_path, top + ROWS, header=line)


def test_a_sheet_is_chosen_by_name_or_number(tmp_path):
    rows = [[], ["x", "y"], ["day", "load"], *([day, 1.5] for day in DAYS)]
    path = workbook(tmp_path / "t.xlsx", First=[["a"], *[[1]] * 9], Load=rows)
    with pytest.warns(fc.DataWarning, match=r"'First'.*--sheet"):
        assert list(fc.read_table(path)) == ["a"]
    for sheet in ("load", 2, "2"):
        assert list(fc.read_table(path, sheet=sheet, header=3)["day"]) == list(DAYS)
    with pytest.raises(ValueError, match=r"no sheet 0.*'First', 'Load'"):
        fc.read_table(path, sheet=0)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}, {"date_format": "%m/%d/%Y"}])
def test_typed_cells_are_not_read_again_as_text(tmp_path, options):
    rows = [[day, 1.234, 1.234, 2e15] for day in DAYS]
    rows[-1] = ["02/04/2025" if "date_format" in options else "4 Feb 2025", "n/a", "1,5", 2e15]
    path = workbook(tmp_path / "t.xlsx", Load=[["day", "a", "b", "c"], *rows])
    table = fc.read_table(path, **options)
    assert list(table["day"]) == list(DAYS)
    np.testing.assert_array_equal(table.iloc[-2:, 1:], [[1.234, 1.234, 2e15], [np.nan, 1.5, 2e15]])


@pytest.mark.parametrize(
    "content, cause",
    [(ROWS, r"not a workbook.*\.csv"), ("<html><table>", "HTML"), ("PK\3\4", "damaged")],
    ids=range(3),
)
def test_a_file_that_is_no_workbook_says_what_it_is(tmp_path, content, cause):
    (tmp_path / "t.xls").write_text(content)
    with pytest.raises(ValueError, match=cause):
        fc.read_table(tmp_path / "t.xls")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("form", ["%d%m%Y", "%y-%m-%d", "%Y年%m月%d日", "%Y%m%d"])
def test_date_format_reads_the_columns_that_have_it(tmp_path, form, suffix):
    table = pd.DataFrame({"day": DAYS.strftime(form), "load": 202411, "made": "2025-03-01"})
    write_table(table, path := tmp_path / f"t{suffix}")
    table = fc.read_table(path, date_format=form)
    assert list(table["day"]) == list(DAYS)
    assert (table["load"][0], table["made"][0]) == (202411, pd.Timestamp("2025-03-01"))


def test_declared_codes_are_missing_however_they_are_spelled(tmp_path):
    content = "day;a;b;c;d\n2025-01-06;-999,0;BAD;-999 kW;bad\n2025-01-07;1,5;2;3 kW;ok\n"
    table = read(tmp_path, content, missing=[-999, "Bad"])
    assert table.iloc[0, 1:].isna().all()
    assert list(table.iloc[1, 1:]) == [1.5, 2, "3 kW", "ok"]
    stored = pd.DataFrame({"a": np.float32([-99.9, 1]), "b": [0, 2], "c": ["bad", "ok"]})
    stored.to_parquet(tmp_path / "t.parquet")
    table = fc.read_table(tmp_path / "t.parquet", missing=[-99.9, 0, "Bad"])
    assert table.isna().to_numpy().tolist() == [[True] * 3, [False] * 3]


def test_a_code_is_an_ordinary_hour(tmp_path):
    table = read(tmp_path, "day,hour,load\n2025-01-06,0,0\n", missing=0, time=["day", "hour"])
    np.testing.assert_array_equal(table[["hour", "load"]], [[0, np.nan]])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"encoding": "klingon"}, "no encoding 'klingon'"),
        ({"header": 0}, "from 1"),
        ({"sheet": 1}, "only a workbook"),
        ({"date_format": "DD.MM.YYYY"}, "No column has dates.*2025-01-06.*--date-format"),
        ({"wide": "days"}, "'times', 'series'"),
        ({"id": "meter"}, "no column 'meter'"),
        ({"skiprows": 1}, "no option 'skiprows'.*header"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(tmp_path, f"day,load\n{ROWS}", **options)


@pytest.mark.parametrize(
    "name, value",
    [("dayfirst", "no"), ("keep_empty", "no"), ("sheet", 1.5), ("date_format", 5), ("encoding", 5)],
)
def test_an_option_of_the_wrong_type_is_named(tmp_path, name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name}.* must be"):
        read(tmp_path, f"day,x\n{ROWS}", **{name: value})


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_last_row_may_end_in_a_cell_of_several_lines(tmp_path, end):
    rows = ["day,x,note", "2025-01-06,1", "2025-01-07,2,ok", '2025-01-08,3,"a', 'b"']
    table = read(tmp_path, end.join(rows))
    assert list(table["x"]) == [1, 2, 3] and table["note"][2].split() == ["a", "b"]


def test_columns_of_one_name_are_all_written(tmp_path):
    table = pd.DataFrame([[1, "-a", 10**17, 3]], columns=["a", "a", "b", "b"])
    write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == f"a,a,b,b\n1,'-a,{10**17},3\n"
    write_table(table, tmp_path / "t.xlsx")
    back = fc.read_table(tmp_path / "t.xlsx")
    assert list(back) == list(table) and list(back.iloc[0]) == [1, "-a", str(10**17), 3]
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        write_table(table, tmp_path / "t.parquet")
