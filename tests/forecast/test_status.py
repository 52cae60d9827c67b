"""Every series gets an answer, and a word on how it was made."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcast as fc
from fastcast.batch import parts
from tests.support import load_table, meters

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

EXPECTED = {
    "empty": "no_data",
    "ended": "stale",
    "silent": "stale",
    "single": "short_history",
    "young": "short_history",
    "hot": "out_of_range",
    "holed": "repaired",
    "no future": "repaired",
    "sound": "ok",
}


@pytest.fixture(scope="module")
def forecaster():
    return fc.Forecaster(6, target="load", id="meter", known="temperature").fit(meters(4, 700))


def troubled():
    """A history and a future in which each series has the trouble that it is named for."""
    whole = load_table(3006)
    past, ahead = whole[:3000], whole[3000:]
    histories = dict.fromkeys(EXPECTED, past) | {
        "empty": past.assign(load=np.nan),
        "ended": past[:2900],
        "silent": past.assign(load=past["load"][:200]),
        "single": past[-1:],
        "young": past[-10:],
        "holed": past.drop(range(2920, 2928)),
    }
    futures = dict.fromkeys(EXPECTED, ahead) | {
        "hot": ahead.eval("temperature = temperature + 30"),
        "no future": ahead[:0],
    }
    return [
        pd.concat([table.assign(meter=name) for name, table in each.items()])
        for each in (histories, futures)
    ]


@pytest.mark.parametrize("readings", [1, 2, 30])
def test_readings_that_resume_after_a_long_outage_get_a_forecast(readings):
    table = load_table(800 + readings)[["time", "load"]].drop(range(600, 800))
    forecast = fc.Forecaster(24, target="load").fit(table).predict()
    assert forecast["load"].between(table["load"].min() / 2, 2 * table["load"].max()).all()


def test_a_long_outage_keeps_the_shape_of_the_day():
    whole = load_table(2724)[["time", "load"]]
    table = whole[:2700].assign(load=whole["load"][:2000])
    forecast = fc.Forecaster(24, target="load").fit(table).predict()
    assert np.corrcoef(forecast["load"], whole["load"][2700:])[0, 1] > 0.8


def test_each_trouble_has_its_status_and_stops_no_other_series(forecaster):
    history, future = troubled()
    with pytest.warns(fc.DataWarning) as notes:
        forecast = forecaster.predict(history, future, level=80)
    assert len(notes) == 5
    assert list(forecast["status"].cat.categories) == [
        "no_data",
        "stale",
        "short_history",
        "out_of_range",
        "repaired",
        "ok",
    ]
    by_meter = forecast.assign(width=forecast["load_hi_80"] - forecast["load_lo_80"]).groupby(
        "meter"
    )
    assert by_meter["status"].first().to_dict() == EXPECTED
    assert (
        forecast.filter(like="load").isna().any(axis=1) == (forecast["status"] == "no_data")
    ).all()
    width, mean = by_meter["width"].mean(), by_meter["load"].mean()
    assert (width[["silent", "single", "young"]] > 1.5 * width["sound"]).all()
    assert np.abs(mean.drop("empty") / mean["sound"] - 1).max() < 0.4
    alone = forecaster.predict(history[history["meter"] == "sound"], future, level=80)
    np.testing.assert_allclose(
        by_meter.get_group("sound").filter(like="load"), alone.filter(like="load"), rtol=1e-9
    )
    in_polars = forecaster.predict(pl.from_pandas(history), pl.from_pandas(future))
    assert in_polars["status"].to_list() == list(forecast["status"])


@pytest.mark.parametrize("batch_rows", [2**20, 2000])
def test_files_give_the_same_statuses_and_notes_in_any_batches(
    forecaster, tmp_path, monkeypatch, batch_rows
):
    monkeypatch.setattr(parts, "SHORT_INPUT_ROWS", batch_rows)
    monkeypatch.setattr(parts, "PART_ROWS", batch_rows)
    history, future = troubled()
    history.to_parquet(tmp_path / "in.parquet", index=False)
    future.to_parquet(tmp_path / "future.parquet", index=False)
    with pytest.warns(fc.DataWarning) as expected_notes:
        expected = forecaster.predict(history, future)
    with pytest.warns(fc.DataWarning) as notes:
        fc.score_files(
            forecaster,
            tmp_path / "in.parquet",
            tmp_path / "out",
            future=tmp_path / "future.parquet",
        )
    scored = pd.read_parquet(tmp_path / "out").sort_values(["meter", "time"])
    assert list(scored["status"]) == list(expected["status"])
    np.testing.assert_allclose(scored["load"], expected["load"], rtol=1e-9)
    sentences = (
        {str(each.message).partition(". ")[0] for each in given}
        for given in (notes, expected_notes)
    )
    assert next(sentences) == next(sentences)
    assert len(notes) == 5


@pytest.mark.parametrize("batch_rows", [2**20, 2000])
def test_a_future_of_no_series_is_an_error_in_any_batches(
    forecaster, tmp_path, monkeypatch, batch_rows
):
    monkeypatch.setattr(parts, "SHORT_INPUT_ROWS", batch_rows)
    monkeypatch.setattr(parts, "PART_ROWS", batch_rows)
    (history, future), source, ahead = troubled(), tmp_path / "h.parquet", tmp_path / "f.parquet"
    history.to_parquet(source, index=False)
    future.assign(time=future["time"] + pd.Timedelta("9D")).to_parquet(ahead, index=False)
    with pytest.raises(ValueError, match="is missing, as are all others"):
        fc.score_files(forecaster, source, tmp_path / "none", future=ahead)
    future.query("meter == 'sound'").to_parquet(ahead, index=False)
    fc.score_files(forecaster, source, tmp_path / "last", future=ahead)
    status = pd.read_parquet(tmp_path / "last").groupby("meter")["status"].first()
    assert status.to_dict() == EXPECTED | {"hot": "repaired"}


@pytest.mark.parametrize("usual", ["open", None])
def test_text_that_the_fit_never_saw_is_out_of_range(usual):
    table = load_table(606).assign(day=np.where(np.arange(606) % 50 < 5, "sale", usual))
    forecaster = fc.Forecaster(6, target="load", known="day", model="linear").fit(table[:600])
    assert set(forecaster.predict(future=table[600:])["status"]) == {"ok"}
    table.loc[[20, 603], "day"] = "strike"
    assert set(forecaster.predict(future=table[600:])["status"]) == {"out_of_range"}
    assert set(forecaster.predict(table[:500], table[500:])["status"]) == {"ok"}
    assert forecaster.check(table)["kind"].tolist() == ["unseen_text"] * 2


def test_no_value_is_said_to_be_filled_in_an_empty_series(forecaster):
    history, future = troubled()
    with pytest.warns(fc.DataWarning) as notes:
        forecaster.predict(history.query("meter in ['empty', 'sound']"), future)
    assert [str(each.message)[:29] for each in notes] == ["There is no value in 1 series"]


@pytest.mark.parametrize("model", ["auto", "network", "theta", "elm", "seasonal_naive"])
@pytest.mark.parametrize("change", ["2025-03-30", "2025-10-26"])
def test_a_morning_peak_keeps_its_local_time_when_the_clocks_change(model, change, rng):
    time = pd.date_range(
        pd.Timestamp(change) - pd.Timedelta("40D"), periods=44 * 24, freq="h", tz="Europe/Berlin"
    )
    table = pd.DataFrame(
        {
            "time": time,
            "y": 100
            + 50 * (time.hour == 8)
            + 9 * (time.hour == 0)
            + rng.normal(size=len(time)) / 2,
        }
    )
    result = fc.backtest(fc.Forecaster(24, target="y", model=model), table, start=38 * 24, stride=1)
    assert (result.forecasts["y"] - result.forecasts["y_actual"]).abs().max() < 5
    assert (result.metrics["mae"] < 0.7).all()
    assert set(result.forecasts["status"]) == {"ok"}


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_a_history_shorter_than_the_horizon_is_short(rng):
    table = pd.DataFrame({"time": pd.date_range("2024", periods=12), "y": rng.normal(50, 3, 12)})
    forecaster = fc.Forecaster(30, target="y").fit(table)
    assert forecaster.lookback_ <= len(table)
    assert set(forecaster.predict()["status"]) == {"short_history"}
