import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.tables import write_table
from tests.tables.samples import read

DAYS = pd.date_range("2025-01-06", periods=3, unit="ns")
HOURS = [f"{hour:02}:00" for hour in range(24)]


def by_days(names):
    values = np.arange(3.0 * len(names)).reshape(3, -1) + 0.5
    table = pd.DataFrame(values, columns=names).assign(Total=1)
    return pd.concat([pd.DataFrame({"Zone 1": "x", "day": DAYS}), table], axis=1)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    "names, first, step",
    [
        (HOURS, "00:00", "h"),
        ([*HOURS[1:], "24:00"], "01:00", "h"),
        ([f"{half // 2 % 24}:{half % 2 * 30:02}" for half in range(1, 49)], "00:30", "30min"),
        ([f"{hour:02}:00-{hour + 1:02}:00" for hour in range(24)], "00:00", "h"),
        ([f"kWh {hour:02}00" for hour in range(24)], "00:00", "h"),
        ([f"{hour % 12 or 12} {'AP'[hour // 12]}M" for hour in range(24)], "00:00", "h"),
    ],
    ids=range(6),
)
def test_columns_of_clock_times_become_stamps(tmp_path, names, first, step, suffix):
    write_table(by_days(names), path := tmp_path / f"t{suffix}")
    table = fc.read_table(path, wide="times", target="load")
    assert list(table) == ["Zone 1", "Total", "day", "load"]
    expected = pd.date_range(f"2025-01-06 {first}", periods=3 * len(names), freq=step)
    assert list(table["day"]) == list(expected)
    np.testing.assert_array_equal(table["load"], np.arange(len(expected)) + 0.5)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("form, count", [("H{}", 24), ("HE{:02}", 24), ("{}", 24), ("{}", 48)])
def test_numbered_columns_become_periods(tmp_path, form, count, suffix):
    names = [form.format(each + 1) for each in range(count)]
    write_table(by_days(names), path := tmp_path / f"t{suffix}")
    table = fc.read_table(path, wide="times")
    assert list(table["day"]) == list(DAYS.repeat(count))
    assert list(table["period"]) == list(range(1, count + 1)) * 3
    np.testing.assert_array_equal(table["value"], np.arange(3 * count) + 0.5)


def test_the_order_of_the_columns_does_not_matter(tmp_path):
    table = read(tmp_path, by_days(HOURS).iloc[:, ::-1].to_csv(index=False), wide="times")
    assert list(table["day"]) == list(pd.date_range(DAYS[0], periods=72, freq="h"))
    np.testing.assert_array_equal(table["value"], np.arange(72) + 0.5)


@pytest.mark.parametrize("extra", ["02:00", "02:00 DST", "2B:00"])
def test_an_extra_column_follows_the_hour_that_it_repeats(tmp_path, extra):
    content = f"day,{','.join(HOURS[:5])},{extra}\n2024-03-31,0,1,,3,4,\n2024-10-27,0,1,2,3,4,2.5\n"
    table = read(tmp_path, content, wide="times")
    assert list(table["day"].dt.hour) == [0, 1, 3, 4, 0, 1, 2, 2, 3, 4]
    assert list(table["value"]) == [0, 1, 3, 4, 0, 1, 2, 2.5, 3, 4]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_column_for_each_series(tmp_path, suffix):
    wide = pd.DataFrame({"day": DAYS, "007": [1, 2, 3], "Temp": 9, "1.10": [np.nan, 5, 6]})
    write_table(wide, path := tmp_path / f"t{suffix}")
    table = fc.read_table(path, wide="series", id="meter", target="load", shared="temp")
    expected = {
        "day": DAYS.append(DAYS),
        "Temp": 9,
        "meter": ["007"] * 3 + ["1.10"] * 3,
        "load": [1, 2, 3, np.nan, 5, 6],
    }
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected))


@pytest.mark.parametrize(
    "content, wide, message",
    [
        ("day,a,b\n2025-01-06,1,2\n", "times", "named for times of day"),
        ("day,H1,H2,H3,H4\n06012025,1,2,3,4\n", "times", "--date-format"),
        ("day,a,value\n2025-01-06,1,x\n", "series", "two columns named 'value'"),
        ("day,a,b\n" + "2025-01-06,1,2\n" * 3 + "2025-01-07,1,oops\n", "series", "'b'.*--missing"),
    ],
    ids=range(4),
)
def test_a_table_of_another_shape_is_refused(tmp_path, content, wide, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content, wide=wide)


def test_one_of_several_columns_for_each_time_is_chosen_by_the_target(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("day,Q1,V1,Q2,V2,Q3,V3,Q4,V4\n2024-01-13,0,11,0,12,1,13,0,14\n")
    with pytest.raises(ValueError, match=r"Choose with target= .* \['q', 'v'\]"):
        fc.read_table(path, wide="times", target="load")
    assert fc.read_table(path, wide="times", target="v")["v"].tolist() == [11, 12, 13, 14]
    path.write_text("day,Q1,V1,Q2,V2,Q3,V3,Q4,V4\n2024-01-13,A,11,A,12,E,13,A,14\n")
    assert fc.read_table(path, wide="times")["value"].tolist() == [11, 12, 13, 14]


def test_a_time_in_numbers_is_no_series(tmp_path):
    rows = (f"{20240120 - n},{n % 3},5\n" for n in range(6))
    (tmp_path / "t.csv").write_text("day,a,b\n" + "".join(rows))
    with pytest.warns(fc.DataWarning, match="'day' for no series"):
        table = fc.read_table(tmp_path / "t.csv", wide="series")
    assert table["series"].unique().tolist() == ["a", "b"]
    assert table["day"].tolist() == [20240120 - n for n in range(6)] * 2


def test_dates_are_no_series(tmp_path):
    (tmp_path / "t.csv").write_text("meter,2024-01-13,2024-01-14,2024-01-15\n1,2,3,4\n2,2,3,4\n")
    with pytest.raises(ValueError, match="Transpose"):
        fc.read_table(tmp_path / "t.csv", wide="series")
