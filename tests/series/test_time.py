"""Time axes, clock changes, holes and duplicates."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.cli import main
from fastcast.support.indexing import tabulated
from tests.support import load_table, meters


def fitted(table, horizon=30, **options):
    return fc.Forecaster(horizon, **{"target": "load", "model": "linear"} | options).fit(table)


@pytest.mark.parametrize("tz", [None, "America/New_York"])
@pytest.mark.parametrize(
    "freq", ["10s", "15min", "h", "D", "2D", "B", "W", "MS", "ME", "BME", "BMS", "QS", "QE", "YS"]
)
def test_forecast_times_continue_the_table(freq, tz):
    table = load_table(130, freq, start="1921-03-01" if freq == "YS" else "2023-03-08", tz=tz)
    for stated in (None, freq):
        forecast = fitted(table[:100], model="seasonal_naive", freq=stated).predict()
        assert list(forecast["time"]) == list(table["time"][100:])
        assert forecast["time"].dtype == table["time"].dtype


@pytest.mark.parametrize(
    "arrange, options, expected",
    [
        (lambda t: t.set_index("time"), {}, pd.Timestamp("2023-01-14 12:00")),
        (lambda t: t.set_index("time").rename_axis(None), {}, pd.Timestamp("2023-01-14 12:00")),
        (lambda t: t.set_index("time").to_period(), {}, pd.Timestamp("2023-01-14 12:00")),
        (lambda t: t.astype({"time": str}), {}, pd.Timestamp("2023-01-14 12:00")),
        (lambda t: t.astype({"time": "M8[s]"}), {}, pd.Timestamp("2023-01-14 12:00")),
        (
            lambda t: t.assign(time=t["time"].dt.date, hour=t["time"].dt.hour),
            {"time": ["time", "hour"]},
            pd.Timestamp("2023-01-14 12:00"),
        ),
        (lambda t: t.assign(time=5 * t.index + 2), {"time": "time"}, 1502),
        (lambda t: t.drop(columns="time"), {}, 300),
    ],
)
def test_ways_to_give_the_time(arrange, options, expected):
    table = load_table(300)
    forecaster = fitted(arrange(table), 3, known="temperature", calendar=False, **options)
    forecast = forecaster.predict(future=forecaster.make_future().assign(temperature=15))
    plain = fitted(table, 3, known="temperature", calendar=False)
    assert forecast["time"][0] == expected
    np.testing.assert_allclose(
        forecast["load"], plain.predict(future=plain.make_future().assign(temperature=15))["load"]
    )


def local_load(start, rows):
    table = load_table(rows, start=start, tz="Europe/Berlin")
    return table.assign(load=table["temperature"] / 100 + 10 + 5 * (table["time"].dt.hour == 8))


@pytest.mark.parametrize("start", ["2023-02-10", "2023-09-15"])
def test_naive_local_stamps_equal_aware_ones(start):
    aware = local_load(start, 1400)
    naive = aware.assign(time=aware["time"].dt.tz_localize(None))
    utc = aware.assign(time=aware["time"].dt.tz_convert("UTC"))
    forecaster = fc.Forecaster(
        24, target="load", known="temperature", tz="Europe/Berlin", model="linear"
    )
    expected = fc.backtest(forecaster, aware, 900).forecasts
    for table in (naive, naive[::-1], utc):
        forecasts = fc.backtest(forecaster, table, 900).forecasts
        np.testing.assert_array_equal(forecasts["load"], expected["load"])
        assert list(forecasts["time"]) == list(table["time"].sort_index()[900:1380])


@pytest.mark.parametrize("start", ["2023-02-10", "2023-09-15"])
def test_the_calendar_is_local(start):
    forecaster = fc.Forecaster(24, target="load", known="temperature", model="elm")
    rows = fc.backtest(forecaster, local_load(start, 1400), 900).forecasts
    assert (rows["load"] - rows["load_actual"]).abs().max() < 0.5


@pytest.mark.parametrize("cutoff", [1050, 1059, 1060])
def test_a_future_table_may_cross_a_clock_change(cutoff):
    aware = local_load("2023-09-15", 1090)
    naive = aware.assign(time=aware["time"].dt.tz_localize(None))
    first, second = (
        fitted(table[:cutoff], known="temperature", tz="Europe/Berlin").predict(
            future=table[cutoff:]
        )
        for table in (aware, naive)
    )
    np.testing.assert_array_equal(first["load"], second["load"])


def test_hour_ending_stamps_with_and_without_a_zone():
    aware = load_table(6500, start="2023-03-01", tz="America/New_York")
    ending = aware.assign(time=aware["time"].dt.tz_localize(None) + pd.Timedelta("1h"))
    exact = fitted(ending, tz="America/New_York", calendar=False).predict()
    np.testing.assert_array_equal(exact["load"], fitted(aware, calendar=False).predict()["load"])
    with pytest.warns(fc.DataWarning) as notes:
        assert list(fitted(ending).predict()["time"]) == list(exact["time"])
    assert "Averaged 1 times" in str(notes[0].message)
    assert "Filled 1 missing" in str(notes[1].message)


def test_midnight_that_closes_its_day():
    table = load_table(96 * 12, "15min", start="2023-01-02 00:15")
    time = table["time"]
    closing = table.assign(time=time.mask(time == time.dt.normalize(), time - pd.Timedelta("1D")))
    with pytest.warns(fc.DataWarning, match="Read 12 rows stamped 00:00 as 24:00"):
        pd.testing.assert_frame_equal(fitted(closing).predict(), fitted(table).predict())


def test_order_and_exact_duplicates_change_nothing():
    table = meters(3)
    messy = pd.concat([table, table[100:130]]).sample(frac=1, random_state=0)
    expected = fitted(table, id="meter").predict()
    for each in (
        messy,
        table[::-1].sort_values("time", kind="stable"),
        table.sort_values(["meter", "time"], ascending=[False, True]),
    ):
        pd.testing.assert_frame_equal(fitted(each, id="meter").predict(), expected)


@pytest.mark.parametrize(
    "row, message",
    [
        (
            {"load": 1.0},
            "'load' in series 'm001' has conflicting duplicate rows at 2023-01-06 04:00",
        ),
        (
            {"time": pd.Timestamp("2023-01-06 04:10")},
            "04:10:00 in series 'm001' does not fit rows that are 1 h",
        ),
        ({"time": pd.Timestamp("2203-01-06")}, "jump from 2023-01-18 15:00:00 to 2203-01-06"),
        ({"time": pd.NaT}, "Row 801 .* has no time"),
        ({"meter": None}, "Row 801 has no 'meter'"),
    ],
)
def test_a_wrong_row_is_named(row, message):
    table = meters(2)
    extra = table[500:501].assign(**row).astype(table.dtypes)
    with pytest.raises(ValueError, match=message):
        fitted(pd.concat([table, extra]), id="meter", clean=False)


def test_missing_rows_are_missing_values():
    table = load_table(600)
    holes = np.r_[100:103, 560, 588:594]
    blank = table.assign(load=table["load"].mask(table.index.isin([*holes, *range(595, 600)])))
    with pytest.warns(fc.DataWarning, match="Filled 15 missing values"):
        forecasters = fitted(blank), fitted(blank.drop(holes))
    with pytest.warns(fc.DataWarning, match=r"Filled 1\d missing values"):
        first, second = (each.predict() for each in forecasters)
    pd.testing.assert_frame_equal(first, second)
    assert first["time"][0] == table["time"].iloc[-1] + pd.Timedelta("1h")


def test_short_holes_hardly_move_a_forecast():
    table = load_table(600)
    holed = table.assign(load=table["load"].mask(table.index.isin(np.r_[560, 588:594, 595:600])))
    with pytest.warns(fc.DataWarning, match="Filled"):
        forecast = fitted(holed).predict()
    assert np.abs(forecast["load"] - fitted(table).predict()["load"]).mean() < 4


def test_times_in_an_unknown_form_are_not_passed_over():
    table = load_table(200)[::-1]
    table["Zeit"] = table.pop("time").dt.strftime("am %d.%m.%Y um %H")
    with pytest.raises(ValueError, match=r"'Zeit' seems to hold times.*Write times like"):
        fc.Forecaster(3, target="load").fit(table)
    assert (
        fc.Forecaster(3, target="load", time=(), model="linear").fit(table).info()["step"]
        == "1 row"
    )


@pytest.mark.parametrize("form, freq", [("%Y%m%d%H", "h"), ("%Y%m%d%H%M", "15min"), ("%Y%m", "MS")])
def test_times_packed_into_whole_numbers(form, freq):
    table = load_table(101, freq)
    packed = table[:100].assign(time=table["time"][:100].dt.strftime(form).astype(int))
    forecaster = fc.Forecaster(1, target="load", time="time", model="seasonal_naive").fit(packed)
    assert forecaster.predict(packed)["time"][0] == table["time"][100]
    assert forecaster.update(packed[-1:]).predict()["time"][0] == table["time"][100]


def test_a_model_of_numbered_rows_never_takes_them_for_dates():
    table = load_table(100).assign(time=np.arange(100))
    forecaster = fc.Forecaster(1, target="load", time="time", lookback=5, model="linear").fit(table)
    assert forecaster.predict(table[:9].assign(time=20240101 + np.arange(9)))["time"][0] == 20240110


@pytest.mark.parametrize("kind", [int, float, str])
@pytest.mark.parametrize(
    "form, freq, rows",
    [("%Y%m%d", "D", 60), ("%Y%m%d%H", "h", 60), ("%Y%m%d%H%M", "15min", 60), ("%Y%m", "MS", 11)],
)
def test_packed_times_are_found_in_a_newest_first_table(form, freq, rows, kind):
    table = load_table(rows, freq, start="2023-01-01")
    packed = table.assign(time=table["time"].dt.strftime(form).astype(kind), batch=20240131)
    packed = packed.rename(columns={"time": "YMD"})[::-1]
    forecast, expected = (
        fitted(each, model="seasonal_naive").predict() for each in (packed, table)
    )
    pd.testing.assert_frame_equal(forecast.rename(columns={"YMD": "time"}), expected)


@pytest.mark.parametrize("cell", [20230231, 2023011, "Total"])
@pytest.mark.parametrize("row", [0, 59])
def test_a_wrong_cell_does_not_hide_packed_times(cell, row):
    table = load_table(60, "D")
    days = list(table.pop("time").dt.strftime("%Y%m%d").astype(type(cell)))
    days[row] = cell
    with pytest.raises(ValueError, match=f"'YMD' seems to hold dates, but has {cell!r}"):
        fitted(table.assign(YMD=days))


def test_a_packed_hour_may_be_24():
    stamps = [2024013000 + 100 * day + hour for day in (0, 1) for hour in range(1, 25)]
    forecast = fitted(load_table(48).assign(time=stamps), model="seasonal_naive").predict()
    assert forecast["time"][0] == pd.Timestamp("2024-02-01 01:00")


def test_measurements_are_not_taken_for_packed_times():
    table = load_table(100).drop(columns="time").assign(reading=20240101 + np.arange(100))
    assert fitted(table, model="seasonal_naive").info()["step"] == "1 row"


def test_the_commands_can_go_by_the_order_of_the_rows(tmp_path, capsys):
    table = load_table(100)
    table["time"] = table["time"].dt.strftime("am %d.%m.%Y um %H")
    table.to_csv(tmp_path / "t.csv", index=False)
    line = ["backtest", str(tmp_path / "t.csv"), "--target", "load", "--horizon", "3"]
    line += ["--model", "seasonal_naive"]
    for extra, code, said in [
        ([], 1, "(--time none)"),
        (["--time", "none"], 0, "6 forecasts of 3 steps, 80 to 97"),
        (["--time", "none", "--stride", str(10**30)], 1, "error: stride"),
    ]:
        with pytest.raises(SystemExit, match=f"^{code}$"):
            main(line + extra)
        assert said in "".join(capsys.readouterr())


@pytest.mark.parametrize("numbers", [[], [7], [-3, 5], [2, -1, 2, 0, -1, 1], [-(2**63), 2**62]])
def test_a_tabulated_function_gives_its_own_values(numbers):
    numbers = np.array(numbers, np.int64)
    assert (tabulated(np.sin, numbers) == np.sin(numbers)).all()
