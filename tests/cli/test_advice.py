"""The errors and notes of common first mistakes say what to do, and say it once."""

import re

import pandas as pd
import pytest

import fastcast as fc
from fastcast.cli import main


def hourly(zone=None, rows=120):
    time = pd.date_range("2024-01-01", periods=rows, freq="h", tz=zone)
    return pd.DataFrame({"time": time, "load": 100.0 + time.hour, "temp": time.hour % 7})


def naive(**options):
    return fc.Forecaster(24, target="load", known="temp", model="seasonal_naive", **options)


def test_a_future_given_as_the_history(run):
    table = hourly()
    fitted, weather = naive().fit(table[:-24]), table[-24:].drop(columns="load")
    advice = r"no column 'load'.* first argument .* is a history.* future= \(--future\)\.$"
    with pytest.raises(ValueError, match=advice) as error:
        fitted.predict(weather)
    assert "header" not in str(error.value)
    with pytest.raises(ValueError, match="Did you mean 'loads'"):
        fitted.predict(table.rename(columns={"load": "loads"}))
    fitted.save("model")
    weather.to_csv("weather.csv", index=False)
    assert re.search(advice, run("predict model weather.csv", 1))


@pytest.mark.parametrize("zone, offset", [(None, ""), ("Europe/Berlin", "+01:00")])
@pytest.mark.parametrize("id", [None, "meter"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_future_of_the_wrong_day(zone, offset, id, is_shared):
    table = hourly(zone).assign(meter="a")
    fitted = naive(id=id).fit(table[:72])
    future = table.drop(columns="meter") if is_shared else table
    expected = (
        f"covers 2024-01-05 00:00:00{offset} to 2024-01-05 23:00:00{offset}, but the forecast "
        f"needs 2024-01-04 00:00:00{offset} to 2024-01-04 23:00:00{offset}."
    )
    with pytest.raises(ValueError, match=re.escape(expected)):
        fitted.predict(future=future[96:])
    with pytest.raises(ValueError, match=r"as are all others\. Fill in"):
        fitted.predict(future=future[72:96].assign(temp=float("nan")))


@pytest.mark.parametrize("cell, thousands, decimals", [("$9,566", ".", ","), ("9.566", ",", ".")])
def test_an_ambiguous_number_says_which_mark_is_which(tmp_path, cell, thousands, decimals):
    (path := tmp_path / "t.csv").write_text(
        "day;sales\n" + "".join(f"2024-01-{day};{cell}\n" for day in range(10, 30))
    )
    expected = (
        f"(--decimal {thousands}) if it marks thousands, or decimal='{decimals}' "
        f"(--decimal {decimals}) if it marks decimals"
    )
    with pytest.raises(ValueError, match=re.escape(expected)):
        fc.read_table(path)
    for mark, value in ((thousands, 9566), (decimals, 9.566)):
        model = fc.Forecaster(1, target="sales", model="seasonal_naive")
        forecast = model.fit(fc.read_table(path, decimal=mark)).predict()
        assert forecast["sales"][0] == pytest.approx(value)


def test_a_backtest_without_room_names_start(run):
    months = pd.date_range("2022-01-01", periods=36, freq="MS")
    pd.DataFrame({"month": months, "sales": 50 + months.month}).to_csv("month.csv", index=False)
    line = "backtest month.csv --target sales --horizon 12 --model seasonal_naive"
    assert "earlier start= (--start)" in run(line, 1)
    run(f"{line} --start 0.6")


def test_a_series_is_told_how_to_become_a_matrix():
    table = hourly()
    with pytest.raises(ValueError, match=r"a Series with X\.to_frame\(\)"):
        fc.FeatureRidge().fit(table["temp"], table["load"])
    fc.FeatureRidge().fit(table["temp"].to_frame(), table["load"])


def test_check_notes_another_offset_once(tmp_path, capsys):
    naive().fit(hourly("+01:00")).save(model := tmp_path / "model")
    hourly("+02:00").to_csv(newer := tmp_path / "newer.csv", index=False)
    with pytest.raises(SystemExit):
        main(["check", str(model), str(newer)])
    assert capsys.readouterr().err.count("another UTC offset") == 1
