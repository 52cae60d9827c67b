"""Times that are written as numbers, and tables with no time that may be newest first."""

import shlex

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.cli import main
from tests.support import history_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

HOURS = pd.date_range("2024-01-01", periods=200, freq="h")
MONTHS = pd.date_range("2020-01-01", periods=36, freq="MS")


def serial(times):
    return ((times - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")).to_numpy()


def newest_first(**columns):
    table = pd.DataFrame(columns)
    return table.assign(load=30000.0 + np.arange(len(table)))[::-1]


def assert_read_as(times, table, **options):
    forecaster = fc.Forecaster(1, target="load", model="seasonal_naive", **options).fit(table)
    assert (history_of(forecaster, table).targets[0] == np.sort(table["load"])).all()
    assert forecaster.predict().iloc[0, 0] == times[-1] + times.freq


@pytest.mark.parametrize(
    ("freq", "decimals"), [("h", 2), ("h", 12), ("15min", 3), ("min", 4), ("10s", 5), ("s", 6)]
)
@pytest.mark.parametrize("cut", [np.round, np.floor])
def test_serial_dates_are_found_however_short_their_fraction(freq, decimals, cut):
    times = pd.date_range("2024-01-01", periods=200, freq=freq)
    days = cut(serial(times) * 10**decimals) / 10**decimals
    with pytest.warns(fc.DataWarning, match="serial dates"):
        assert_read_as(times, newest_first(Zeit=days))


@pytest.mark.parametrize("decimals", [1, 2, 6])
def test_megawatts_are_no_serial_dates(decimals, rng):
    table = pd.DataFrame({"other": rng.normal(30000, 20, 3000).round(decimals), "load": 1.0})
    forecast = fc.Forecaster(1, target="load", model="seasonal_naive").fit(table).predict()
    assert forecast.iloc[0, 0] == 3000


def test_whole_serial_dates_take_an_hour_beside_them():
    table = newest_first(day=serial(HOURS).astype(int), hour=HOURS.hour)
    assert_read_as(HOURS, table, time=["day", "hour"])


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_serial_dates_can_be_stated(tmp_path, name):
    table = newest_first(month=serial(MONTHS))
    write = {"t.csv": table.to_csv, "t.xlsx": table.to_excel, "t.parquet": table.to_parquet}
    write[name](tmp_path / name, index=False)
    read = fc.read_table(tmp_path / name, date_format="serial", time="month")
    assert list(read["month"]) == list(MONTHS[::-1])
    assert_read_as(MONTHS, read)


def test_stated_serial_dates_need_their_column_named(tmp_path):
    newest_first(month=serial(MONTHS)).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ValueError, match="serial dates with time="):
        fc.read_table(tmp_path / "t.csv", date_format="serial")


def test_fractions_of_a_day_are_not_taken_for_hours():
    table = newest_first(day=HOURS.normalize(), clock=HOURS.hour / 24)
    with pytest.raises(ValueError, match="fractions of a day"):
        assert_read_as(HOURS, table, time=["day", "clock"])
    assert_read_as(HOURS, table.assign(clock=24 * table["clock"]), time=["day", "clock"])


@pytest.mark.parametrize(
    "columns",
    [
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
        {"Day": HOURS.day, "Hour": HOURS.hour},
        {"Clock": HOURS.strftime("%H:%M")},
    ],
)
def test_parts_of_a_time_show_that_rows_are_newest_first(columns):
    table, forecaster = newest_first(**columns), fc.Forecaster(1, target="load", model="linear")
    with pytest.raises(ValueError, match=r"newest first\. If they are, add a column"):
        forecaster.fit(table)
    assert forecaster.fit(table[::-1]).predict().iloc[0, 0] == len(table)
    assert forecaster.set_params(time=()).fit(table).predict().iloc[0, 0] == len(table)


def test_the_advice_for_a_falling_counter_works(tmp_path, capsys):
    newest_first(**{"unix time": 3600 * np.arange(50)}).to_csv(tmp_path / "t.csv", index=False)
    model = str(tmp_path / "m.safetensors")
    fit = ["fit", str(tmp_path / "t.csv"), "--target", "load", "--horizon", "1", "-o", model]
    with pytest.raises(SystemExit, match="1"):
        main(fit)
    advice = capsys.readouterr().err.split("(")[1].split(")")[0]
    with pytest.raises(SystemExit, match="0"):
        main([*fit, "--model", "seasonal_naive", *shlex.split(advice)])
    assert list(fc.load(model).predict().iloc[0])[:2] == [3600 * 50, 30049]


@pytest.mark.parametrize("freq", [None, "MS"])
def test_whole_serial_dates_are_pointed_to_their_option(freq):
    table = pd.DataFrame({"d": serial(MONTHS).astype(int), "load": np.arange(36.0)})
    forecaster = fc.Forecaster(1, target="load", time="d", freq=freq)
    with pytest.raises(ValueError, match="--date-format serial"):
        forecaster.fit(table)
    with pytest.raises(ValueError, match=r"(?:whole number|between the times)\.$"):
        forecaster.fit(table.assign(d=table["d"] - 43_000))


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize(
    ("freq", "step"), [("Y", 12), ("Q", 3), ("M", 1), ("2M", 2), ("Y-JUN", 12)]
)
def test_the_short_names_of_months_quarters_and_years(freq, step):
    table = pd.DataFrame({"d": pd.date_range("2000-01", periods=120, freq="MS"), "load": 1.0})
    forecaster = fc.Forecaster(1, target="load", model="seasonal_naive", freq=freq).fit(table)
    assert forecaster.info()["step"] == f"{step} month"
