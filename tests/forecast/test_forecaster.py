"""The Forecaster's calls: what they take, what they give, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastcast as fc
from tests.support import load_table, meters


def linear(horizon=4, **options):
    return fc.Forecaster(horizon, **{"target": "load", "model": "linear"} | options)


def messages(notes):
    return [str(each.message) for each in notes]


def test_make_future_and_names_as_the_caller_wrote_them():
    table = meters(2).rename(columns={"load": " LOAD ", "meter": "Meter"})
    forecaster = fc.Forecaster(3, target="load", id="METER", known="Temperature", model="linear")
    future = clone(forecaster).fit(table).make_future()
    assert list(future) == ["METER", "time", "Temperature"]
    assert list(future["time"] - table["time"].max()) == list(pd.to_timedelta([1, 2, 3] * 2, "h"))
    with pytest.raises(
        ValueError, match="'Temperature' in series 'm000' at 2023-01-18 16:00:00 is missing"
    ):
        forecaster.fit(table).predict(future=future)
    filled = future.assign(Temperature=np.arange(6.0) + 10)
    forecast = forecaster.predict(future=filled)
    assert list(forecast) == ["METER", "time", "load", "status"]
    assert (forecast["status"] == "ok").all()
    pd.testing.assert_frame_equal(forecaster.predict(table[::-1], filled[::-1]), forecast)
    with pytest.warns(fc.DataWarning, match="Filled 1 missing.*'m001' at 2023-01-18 18:00:00"):
        partial = forecaster.predict(future=filled[:-1])
    assert list(partial["status"]) == ["ok"] * 3 + ["repaired"] * 3
    assert partial["load"].notna().all()
    pd.testing.assert_frame_equal(partial[:3], forecast[:3])
    with pytest.raises(ValueError, match="'Temperature' in series 'm000' has conflicting"):
        forecaster.predict(future=pd.concat([filled, filled[:1].assign(Temperature=0.0)]))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "lood"}, "no column 'lood'.* Did you mean 'load'"),
        ({"known": "LOAD"}, "named twice"),
        ({"horizon": 0}, "at least 1"),
        ({"horizon": 10**12}, "GB"),
        ({"lookback": 299, "model": "linear"}, "too short.* 300 rows of .*'load' up to 2023-01-14"),
        ({"model": "arima"}, "model.*'elm'.*not 'arima'"),
        ({"tz": "Mars/Olympus"}, "not a time zone"),
        ({"freq": "99999999999999D"}, "too long a step"),
        ({"freq": "0h"}, "not a positive step"),
        ({"freq": "2h", "resample": "max"}, "resample must be one of 'mean', 'sum'"),
        ({"resample": "sum"}, "needs freq="),
        (
            {"target": "zero", "transform": "log"},
            "cannot take the 0 in column 'zero' at 2023-01-02",
        ),
        ({"target": "word"}, "must hold numbers, but has 'a'"),
        ({"observed": "empty"}, "'empty' has no values"),
        ({"observed": "endless"}, "infinite value in column 'endless'"),
    ],
)
def test_bad_settings(options, message):
    table = load_table(300).assign(zero=0, word="a", empty=np.nan, endless=np.inf)
    with pytest.raises((ValueError, TypeError), match=message):
        fc.Forecaster(**{"horizon": 4, "target": "load"} | options).fit(table)


def test_bad_calls():
    forecaster = fc.Forecaster(4, target="load", id="meter", lookback=48, model="linear")
    with pytest.raises(ValueError, match="Call fit first"):
        forecaster.predict()
    table = meters(2)
    forecaster.fit(table)
    with pytest.raises(ValueError, match="no rows in the history"):
        forecaster.predict(table[:0])
    with pytest.raises(ValueError, match="percentage"):
        forecaster.predict(level=0.8)
    with pytest.raises(TypeError, match="DataFrame"):
        forecaster.predict(table.to_numpy())


def test_quantile_columns_follow_the_bands_of_each_target():
    forecaster = linear(target=["load", "temperature"]).fit(load_table(400))
    forecast = forecaster.predict(level=80, quantiles=(0.025, 0.1, 0.5, 0.9))
    suffixes = ["", "_lo_80", "_hi_80", "_q2.5", "_q10", "_q50", "_q90"]
    names = [target + suffix for target in ("load", "temperature") for suffix in suffixes]
    assert list(forecast) == ["time", *names, "status"]
    assert forecast["load_lo_80"].equals(forecast["load_q10"])
    assert forecast["load_hi_80"].equals(forecast["load_q90"])
    assert (np.diff(forecast.filter(like="load_q")) >= 0).all()
    forecast.loc[0, "load_q10"] = -1.0
    assert forecast["load_lo_80"][0] > 0
    assert list(forecaster.predict(quantiles=np.float32(0.1)))[2] == "load_q10"


@pytest.mark.parametrize("quantiles", [0, 1, (0.5, 95), -0.1, np.nan, "0.5", True])
def test_bad_quantiles(quantiles):
    forecaster = linear(model="seasonal_naive").fit(load_table(200))
    with pytest.raises((ValueError, TypeError), match="quantile"):
        forecaster.predict(quantiles=quantiles)


def test_a_clash_of_column_names_is_refused():
    forecaster = linear(target=["load", "load_q50"]).fit(load_table(300).eval("load_q50 = -load"))
    with pytest.raises(ValueError, match="two columns named 'load_q50'"):
        forecaster.predict(quantiles=0.5)


def test_short_series_and_holes_get_a_forecast_and_one_note_of_each_kind():
    forecaster = linear(id="meter", lookback=48).fit(table := meters(4))
    table.loc[np.r_[390:395, 770:799], "load"] = np.nan
    with pytest.warns(fc.DataWarning) as notes:
        forecast = forecaster.predict(table.drop(np.r_[800:1190, 1200:1599]), level=80)
    filled, short = messages(notes)
    assert filled.startswith("Filled 34 missing values")
    assert "lookback, or than the horizon, in 2 series" in short
    assert "The first is column 'load' in series 'm002'" in short
    assert list(forecast["status"]) == ["repaired"] * 8 + ["short_history"] * 8
    assert forecast.notna().all(axis=None)


def test_a_series_with_no_recent_value_is_stale_and_named():
    forecaster = linear(id="meter", lookback=24).fit(meters(2))
    table = meters(3, 3000)
    table.loc[np.r_[3010:6000, 6010:9000], "load"] = np.nan
    with pytest.warns(fc.DataWarning) as notes:
        forecast = forecaster.predict(table)
    filled, stale = messages(notes)
    assert filled.startswith("Filled 5,980 missing values")
    assert stale.startswith("The values end early in 2 series")
    assert "The first is column 'load' in series 'm001'" in stale
    assert list(forecast["status"]) == ["ok"] * 4 + ["stale"] * 8
    assert list(forecast["time"] - table["time"].max()) == list(
        pd.to_timedelta([1, 2, 3, 4] * 3, "h")
    )
    seen = table.groupby("meter")["load"].agg(["min", "max"]).loc[forecast["meter"]]
    assert forecast["load"].between(*seen.to_numpy().T).all()


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_a_forecast_does_not_depend_on_the_other_series_of_its_batch():
    forecaster = linear(id="meter", lookback=24).fit(meters(2))
    table = meters(4, 2000).drop(np.r_[2000:3900, 4000:5990])
    for batch in (
        table,
        table.drop(7990),
        table.sort_values("meter", ascending=False, kind="stable"),
    ):
        alone = [forecaster.predict(rows) for _, rows in batch.groupby("meter")]
        pd.testing.assert_frame_equal(
            forecaster.predict(batch), pd.concat(alone, ignore_index=True), rtol=1e-6
        )


def test_an_empty_future_cell_is_a_repair_unless_the_fit_had_some(recwarn):
    table = load_table(404).assign(rain=lambda t: np.where(t.index % 3, np.nan, t.index % 7))
    forecaster, future = linear(known=["temperature", "rain"]), table[400:]
    with pytest.warns(fc.DataWarning, match="Filled 266 missing"):
        forecaster.fit(table[:400])
    forecast = forecaster.predict(future=future)
    assert forecast["load"].notna().all()
    assert (forecast["status"] == "ok").all()
    assert not messages(recwarn)
    holed = future.assign(temperature=future["temperature"].mask(future.index == 401))
    with pytest.warns(fc.DataWarning, match="Filled 1 missing.*'temperature' at 2023-01-18 17:00"):
        assert (forecaster.predict(future=holed)["status"] == "repaired").all()
    with pytest.raises(ValueError, match=r"'temperature'.* is missing, as are all others"):
        forecaster.predict(future=future.assign(temperature=np.nan))


@pytest.mark.parametrize("value", [20.0, 0.0])
def test_a_flat_future_is_taken_as_given_unless_the_meter_was_already_stuck(value):
    table = load_table(412).eval("temperature = temperature - 5")
    table.loc[400:, "temperature"] = value
    cleaning, raw = (
        linear(12, known="temperature", clean=each).fit(table[:400]) for each in (True, False)
    )
    forecast = cleaning.predict(future=table[400:])
    assert (forecast["status"] == "ok").all()
    pd.testing.assert_frame_equal(forecast, raw.predict(future=table[400:]))
    table.loc[390:, "temperature"] = value
    with pytest.warns(fc.DataWarning, match="Treated 2[12] .* (stuck|dead) meter"):
        assert (cleaning.predict(table[:400], table[400:])["status"] == "repaired").all()


def test_an_absent_future_row_is_a_repair_even_where_empty_cells_are_usual():
    table = meters(2, 404).assign(rain=lambda t: np.where(t.index % 3, np.nan, t.index % 7))
    is_past = table["time"] < table["time"][400]
    with pytest.warns(fc.DataWarning, match="Filled"):
        forecaster = linear(id="meter", known="rain").fit(table[is_past])
    with pytest.warns(fc.DataWarning, match="lacks rows for 1 series.*'m001' at 2023-01-18 19:00"):
        forecast = forecaster.predict(future=table[~is_past][:-1])
    assert list(forecast["status"]) == ["ok"] * 4 + ["repaired"] * 4
    assert forecast["load"].notna().all()


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_a_fit_takes_any_number_of_rows():
    table = load_table(8, "YS")
    forecast = fc.Forecaster(6, target="load").fit(table).predict()
    assert list(forecast["time"].dt.year) == list(range(2032, 2038))
    for rows in (1, 2, 8):
        forecast = fc.Forecaster(12, target="load", freq="YS").fit(table[:rows]).predict(level=80)
        assert (forecast["load"] / table["load"][:rows].mean()).between(0.7, 1.3).all()
        assert (forecast["load_hi_80"] > forecast["load_lo_80"]).all()


def test_a_target_is_no_covariate_under_another_spelling():
    table = load_table(100).rename(columns={"load": "net load"})
    with pytest.raises(ValueError, match="named twice"):
        fc.Forecaster(4, target="net load", known="net_load").fit(table)


def test_an_hour_column_is_found_under_another_spelling():
    table = load_table(96)
    table = table.assign(day=table["time"].dt.normalize(), hour_of_day=table["time"].dt.hour)
    forecaster = fc.Forecaster(4, target="load", time=["day", "hour of day"], model="linear")
    assert forecaster.fit(table.drop(columns="time")).season_ == 24


@pytest.mark.parametrize(
    "options",
    [
        {"freq": pd.Timedelta("1h")},
        {"freq": pd.offsets.Hour()},
        {"time": pd.Index(["time"])},
        {"known": {"temperature"}},
        {"calendar": {"day"}},
    ],
)
def test_whatever_a_fit_accepts_can_be_saved(options, tmp_path):
    table = load_table(120)
    forecaster = fc.Forecaster(4, target="load", model="linear", **options).fit(table[:-4])
    forecaster.save(tmp_path / "model")
    again = fc.load(tmp_path / "model").fit(table[:-4])
    pd.testing.assert_frame_equal(*(x.predict(future=table[-4:]) for x in (forecaster, again)))
