import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import fastcast as fc
from fastcast.tables import write_table
from tests.tables.samples import read

TABLE = pd.DataFrame(
    {
        "time": pd.date_range("2024-02-11 22:00", periods=60, freq="h", unit="ns"),
        "load": np.where(np.arange(60) == 7, np.nan, 1200.25 + np.arange(60)),
        "température (°C)": np.arange(60) / 8 - 2,
        "site": ["Zürich, Nord", "NA"] * 30,
    }
)
CLEAN = TABLE.to_csv(index=False)


def csv(**options):
    return TABLE.to_csv(index=False, **options)


FORMS = {
    "clean": CLEAN,
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "grouped": csv(float_format=lambda x: f"{x:,.4f}"),
    "grouped with points": csv(
        sep=";", float_format=lambda x: f"{x:,.4f}".translate({44: 46, 46: 44})
    ),
    "day first": csv(date_format="%d/%m/%Y %H:%M"),
    "dotted": csv(date_format="%d.%m.%y %H:%M:%S"),
    "month first": csv(date_format="%m/%d/%Y %I:%M %p"),
    "spelled": csv(date_format="%d %b %Y %H:%M"),
    "bare midnights": CLEAN.replace(" 00:00:00", ""),
    "24:00": CLEAN.replace("2024-02-13 00:00:00", "2024-02-12 24:00:00"),
    "question mark": csv(na_rep="?"),
    "n/a": csv(na_rep=" N/A"),
    "not expected": csv(na_rep="n/e"),
    "title": "Load report\nExported 2024-03-01, by the grid office\n\n" + CLEAN,
    "padded title": "Load report;;;\n;;;\n" + csv(sep=";", decimal=","),
    "sep line": "sep=;\n" + csv(sep=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN + CLEAN.partition("\n")[0] + "\n",
    "title with dates": "Period,2024-01-01,2024-01-30,all\n" + CLEAN,
    "table of facts": "latitude,longitude,height,zone,name,n\n52.5,13.4,38,GMT,x,1\n\n" + CLEAN,
    "list of facts": "Meter,12345\nFrom,2024-01-01\n" + CLEAN,
    "joined files": CLEAN + "\ufeff" + CLEAN.partition("\n")[0] + "\n",
    "trailing tabs": CLEAN.replace("\n", "\t\n"),
    "true minus": CLEAN.replace(",-", ",\u2212"),
    "narrow space": csv(date_format="%m/%d/%Y, %I:%M\u202f%p"),
    "compact": csv(date_format="%Y%m%dT%H%M%S"),
    "german": csv(date_format="%d.%m.%Y %H:%M Uhr"),
    "french": csv(date_format="%d/%m/%Y %Hh%M"),
    "slashed month": csv(date_format="%d/%b/%Y %H:%M"),
    "month in the middle": csv(date_format="%Y-%b-%d %H:%M"),
    "ranges": csv(date_format="%d.%m.%Y %H:%M - %d.%m.%Y %H:59"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "cp1252", "utf-16")},
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_reads_as_the_clean_table(tmp_path, content):
    pd.testing.assert_frame_equal(read(tmp_path, content), TABLE, check_exact=True)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
def test_what_is_written_reads_back(tmp_path, suffix, tz):
    table = TABLE.assign(
        time=pd.date_range("2024-03-30", periods=60, freq="h", tz=tz, unit="ns"), flag=True
    )
    write_table(table, tmp_path / f"table{suffix}")
    pd.testing.assert_frame_equal(fc.read_table(tmp_path / f"table{suffix}"), table)


@pytest.mark.parametrize(
    "ending, message",
    [
        ("2024-02-14 10:00:00,12", "cut short"),
        ("Total,5,5,\n", "closing row"),
        ("60 rows selected.\n", "closing row"),
    ],
)
def test_a_last_line_that_is_no_row_is_left_out_with_a_note(tmp_path, ending, message):
    with pytest.warns(fc.DataWarning, match=message):
        pd.testing.assert_frame_equal(read(tmp_path, CLEAN + ending), TABLE)


@pytest.mark.parametrize(
    "rows", ["UTC,MW,°C,-", ",-,-,", "----,----,----,----", "TS,kW,Deg C,\n,Avg,Smp,"]
)
def test_units_under_the_header_are_left_out_with_a_note(tmp_path, rows):
    with pytest.warns(fc.DataWarning, match="under the header"):
        table = read(tmp_path, CLEAN.replace("\n", f"\n{rows}\n", 1))
    pd.testing.assert_frame_equal(table, TABLE)


@pytest.mark.parametrize("first", ["2024-01-01,NaN,NaN", "2024-01-01,NA,?", "2024-01-01,,"])
def test_a_first_row_of_missing_values_is_a_row(tmp_path, first):
    table = read(tmp_path, f"time,load,t\n{first}\n2024-01-02,5,1\n2024-01-03,6,2\n")
    np.testing.assert_array_equal(table["load"], [np.nan, 5, 6])


@pytest.mark.parametrize("tag", ['"a;b"', "a|b", "Ås", '"two\nlines, of text"'])
def test_text_cells_do_not_sway_the_separator_or_the_encoding(tmp_path, tag):
    table = read(tmp_path, f"time,load,tag\n2024-01-01,1,{tag}\n2024-01-02,2,{tag}\n")
    assert table[["load", "tag"]].to_numpy().tolist() == [[1, tag.strip('"')], [2, tag.strip('"')]]


@pytest.mark.parametrize(
    "cells, first",
    [
        (["Dec-49", "Jan-50"], "1949-12-01"),
        (["13/12/68", "13/01/69"], "1968-12-13"),
        (["13-Dec-59", "14-Dec-59"], "1959-12-13"),
        (["12/2019", "1/2020"], "2019-12-01"),
        (["2024-03-31 01:00 CET", "2024-03-31 03:00 CEST"], "2024-03-31 00:00Z"),
        (["2024-03-31 01:00 UTC+1", "2024-03-31 02:00 UTC+1"], "2024-03-31 00:00Z"),
    ],
)
def test_short_years_and_named_zones(tmp_path, cells, first):
    table = read(tmp_path, "time,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert pd.Timestamp(first) == table["time"][0] < table["time"][1]


def test_a_sheet_s_hours_and_rounded_times(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["time", "hour", 1.5])
        forms = [book.add_format({"num_format": each}) for each in ("yyyy-mm-dd hh:mm", "[h]:mm")]
        for hour in range(1, 25):
            sheet.write(hour, 0, round(45292 + hour / 24, 6), forms[0])
            sheet.write(hour, 1, hour / 24, forms[1])
            sheet.write(hour, 2, 1.234)
    table = fc.read_table(tmp_path / "t.xlsx")
    assert list(table["time"]) == list(pd.date_range("2024-01-01 01:00", periods=24, freq="h"))
    assert table.iloc[-1, 1:].to_dict() == {"hour": "24:00:00", "1.5": 1.234}


def test_ambiguity_names_the_option_that_settles_it(tmp_path):
    dates = "day,load\n01/02/2024,1\n01/03/2024,2\n"
    with pytest.raises(ValueError, match=r"'01/02/2024'.*dayfirst=True \(--dayfirst\)"):
        read(tmp_path, dates)
    assert [read(tmp_path, dates, dayfirst=each)["day"][0].month for each in (True, False)] == [
        2,
        1,
    ]
    numbers = "n;load\n1;1,234\n2;2,500\n"
    with pytest.raises(ValueError, match=r"'1,234'.*--decimal"):
        read(tmp_path, numbers)
    assert [read(tmp_path, numbers, decimal=each)["load"][0] for each in ",."] == [1.234, 1234]
    assert read(tmp_path, "x;load\n0,5;1.234\n1,5;2.500\n")["load"][0] == 1234


@pytest.mark.parametrize("last", ["0x1F", "inf", "nan(1)", "1d3"])
def test_what_only_a_program_takes_for_a_number_stays_text(tmp_path, last):
    table = read(tmp_path, "a,b\n" + "+1,2\n" * 50 + f"3,{last}\n")
    assert table["a"].dtype == np.int64
    assert list(table["b"][-2:]) == ["2", last]


def test_codes_stay_text_and_one_column_keeps_its_holes(tmp_path):
    assert list(read(tmp_path, "id,load\n007,1\n7,2\n")["id"]) == ["007", "7"]
    assert set(read(tmp_path, "id,load\n" + "1.1,1\n1.10,2\n" * 9)["id"]) == {"1.1", "1.10"}
    np.testing.assert_array_equal(
        read(tmp_path, "load\n\n1,5\n\n2,25\n\n")["load"], [np.nan, 1.5, np.nan, 2.25]
    )


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "empty"),
        ("time,load\n", "no rows"),
        ("2024-01-01,5\n2024-01-02,6\n", "no header"),
        (bytes(range(256)) * 9, "not text"),
        (CLEAN.replace("2024-02-12 05", "2024-02-31 05"), "'2024-02-31 05:00:00' where a date"),
        (CLEAN.replace("1210.25", "1,210.25"), "more fields than the header"),
        ("day,load\n13/01/2024,1\n01/14/2024,2\n", "mixes day-first"),
        (CLEAN.replace("05:00:00", "05:00:00Z"), "with a UTC offset and times without"),
        ("day;load\n2024-01-01;1.103\n2024-01-02;1.207\n", "'1.103', whose point"),
        ("day\tload\n2024-01-01\t987\n2024-01-02\t1.200\n", "'1.200', whose point"),
        ("day,n\n" + "".join(f"24-01-{day:02},1\n" for day in range(1, 29)), "year could come"),
        ("day,n\n" + "".join(f"Jan {day},1\n" for day in range(10, 29)), "a day or a year"),
        ('n,load,note\n1,1,"\n2,2,ok\n3,3,"\n4,4,ok\n', "one cell of several rows.*2,2,ok"),
        ('n,load,note\n1,1,ok\n2,2,"so\n3,3,ok\n', "never closed.*2,2"),
        (CLEAN + CLEAN[CLEAN.index("\n") + 1 :] * 4 + "1,2,3,4,5,6,7\n", "more fields than"),
    ],
    ids=range(15),
)
def test_bad_files(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "{=2}", "@x", "-a", "plain"], "n": [-1] * 5})
    write_table(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == [
        "'=name,n",
        "'=1+1,-1",
        "{=2},-1",
        "'@x,-1",
        "'-a,-1",
        "plain,-1",
    ]
    write_table(table, tmp_path / "out.xlsx")
    pd.testing.assert_frame_equal(fc.read_table(tmp_path / "out.xlsx"), table)


def test_mutated_files_are_read_or_refused_clearly(tmp_path, rng, recwarn):
    outcomes = set()
    for _ in range(150):
        data = bytearray(CLEAN.encode())
        for at in rng.integers(0, rng.choice([80, len(data)]), rng.integers(1, 4)):
            data[at : at + rng.integers(0, 9)] = rng.choice(
                [b'"', b",", b"\n", b"\xff", b"9", b"-", b";"]
            )
        try:
            outcomes.add(type(read(tmp_path, bytes(data))))
        except ValueError as error:
            outcomes.add(ValueError)
            assert str(error).startswith(("Cannot read", "Column", "The dates")), error
    assert outcomes == {pd.DataFrame, ValueError}
