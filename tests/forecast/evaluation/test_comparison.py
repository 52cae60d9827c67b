"""Several forecasters, outside forecasts and naive ones in one backtest."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcast as fc
from tests.support import load_table, meters


def model(name="linear", horizon=24, **options):
    return fc.Forecaster(horizon, **{"target": "load", "model": name} | options)


def with_incumbent(table):
    return table.assign(incumbent=table["load"] + np.random.default_rng(1).normal(size=len(table)))


def test_each_model_scores_as_it_does_alone():
    table = with_incumbent(meters(2, 700)).sample(frac=1, random_state=0)
    models = {"ridge": model(id="meter"), "theta": model("theta", id="meter")}
    result = fc.backtest(models, table, stride=7, level=80, baselines=["incumbent"])
    metrics, rows = result.metrics.set_index("model"), result.forecasts
    assert list(metrics.index) == ["ridge", "theta", "incumbent", "seasonal_naive", "weekly_naive"]
    assert list(result.forecasters) == ["ridge", "theta"]
    assert result.forecaster is result.forecasters["ridge"]
    for name, each in models.items():
        alone = fc.backtest(each, table, stride=7, level=80)
        np.testing.assert_allclose(
            metrics.loc[[name, "seasonal_naive"], "mae":], alone.metrics.loc[:, "mae":]
        )
        own = rows[rows["model"] == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(own[list(alone.forecasts)], alone.forecasts)
    joined = own.merge(table, on=["meter", "time"])
    np.testing.assert_array_equal(joined["load_incumbent"], joined["incumbent"])
    error = (joined["incumbent"] - joined["load_actual"]).abs().mean()
    assert metrics["mae"]["incumbent"] == pytest.approx(error)
    assert [line.get_label() for line in result.plot().axes[-1].lines][:2] == ["ridge", "theta"]


def test_one_forecaster_with_a_baseline_keeps_its_name_and_its_rows():
    result = fc.backtest(model(), with_incumbent(load_table(500)), baselines="incumbent")
    assert list(result.metrics["model"])[:2] == ["linear", "incumbent"]
    assert "model" not in result.forecasts
    assert list(result.forecasts)[-1] == "status"


@pytest.mark.parametrize(
    "freq, lags",
    [
        ("30min", {"seasonal_naive": 48, "weekly_naive": 336}),
        ("D", {"seasonal_naive": 7, "daily_naive": 1}),
        ("B", {"seasonal_naive": 5, "daily_naive": 1}),
        ("bh", {"seasonal_naive": 8, "weekly_naive": 40}),
        ("W", {"seasonal_naive": 52, "weekly_naive": 1}),
        ("MS", {"seasonal_naive": 12}),
    ],
)
def test_naive_forecasts_repeat_the_newest_cycle_before_the_cutoff(freq, lags):
    table = load_table(600, freq, start="1990-01-01")
    result = fc.backtest({"f": model("theta", 10)}, table, stride=3)
    assert list(result.metrics["model"]) == ["f", *lags]
    rows = result.forecasts
    at = pd.Index(table["time"]).get_indexer(rows["time"])
    for name, lag in lags.items():
        back = lag * -(-rows["step"] // lag)
        np.testing.assert_array_equal(rows[f"load_{name}"], table["load"][at - back])


@pytest.mark.parametrize("horizon, stride", [(1, 1), (2, 1), (24, 5)])
@pytest.mark.parametrize("has_zone", [True, False])
@pytest.mark.parametrize("first", ["2023-03-06", "2023-10-09"])
def test_rows_keep_their_place_when_the_clocks_change(first, has_zone, horizon, stride):
    table = load_table(600, start=first, tz="Europe/Berlin")
    table["load"] = 100.0 + table["time"].dt.hour + 24 * table["time"].dt.weekday
    table["load"] += np.arange(600) * 1e-5
    table["twin"] = table["load"]
    if not has_zone:
        table["time"] = table["time"].dt.tz_localize(None)
    forecaster = model("theta", horizon, tz="Europe/Berlin", clean=False)
    result = fc.backtest({"f": forecaster}, table, 440, stride, baselines="twin")
    errors = result.metrics.set_index("model")["mae"]
    assert errors["twin"] == 0
    assert errors["weekly_naive"] == pytest.approx(168e-5, rel=0.01)


def test_naive_forecasts_see_nothing_after_their_cutoff(rng):
    table = load_table(700).assign(load=lambda rows: rows["load"].mask(rng.random(700) < 0.2))
    cutoff = table["time"][599]
    changed = table.assign(load=table["load"].mask(table["time"] > cutoff, 50 + rng.random(700)))
    with pytest.warns(fc.DataWarning):
        first, second = (
            fc.backtest({"f": model("theta", 50)}, each, 590, 5)
            .forecasts.loc[lambda rows: rows["cutoff"] <= cutoff]
            .filter(like="naive")
            for each in (table, changed)
        )
    assert first.shape == (150, 2)
    assert first.notna().all(axis=None)
    pd.testing.assert_frame_equal(first, second)


def test_a_row_that_a_baseline_lacks_counts_for_no_model():
    table = with_incumbent(load_table(500))
    table.loc[410:439, "incumbent"] = np.nan
    table.loc[450, "incumbent"] = -9999
    with pytest.warns(fc.DataWarning, match="Left 31 values of 'load' out.*'incumbent' lacks 31"):
        result = fc.backtest(model(), table, level=80, baselines=["incumbent"])
    rows = result.forecasts.dropna()
    columns = ["load", "load_incumbent", "load_seasonal_naive", "load_weekly_naive"]
    expected = rows[columns].sub(rows["load_actual"], axis=0).abs().mean()
    np.testing.assert_allclose(result.metrics["mae"], expected)
    covered = rows["load_actual"].between(rows["load_lo_80"], rows["load_hi_80"])
    assert result.metrics["coverage_80"][0] == pytest.approx(100 * covered.mean())
    assert "Left 31" in result.notes[-1]


def test_baselines_are_resampled_like_their_targets():
    table = load_table(1600, "15min").assign(heat=lambda rows: 2 * rows["temperature"])
    table = table.assign(a=table["load"] + 1, b=table["heat"] - 2)
    forecaster = model("theta", target=["load", "heat"], freq="h", resample="sum")
    metrics = fc.backtest(forecaster, table, baselines={"old": ["a", "b"]}).metrics
    np.testing.assert_allclose(metrics.query("model == 'old'")["bias"], [4, -8])
    with pytest.raises(ValueError, match="needs a column for each of the targets"):
        fc.backtest(forecaster, table, baselines=["a"])


def test_metrics_by_the_local_calendar():
    table = load_table(1500, start="2023-02-06", tz="UTC")
    result = fc.backtest({"f": model(tz="America/New_York")}, table, 0.4)
    rows = result.forecasts
    local, error = (
        rows["time"].dt.tz_convert("America/New_York").dt,
        rows["load"] - rows["load_actual"],
    )
    for by in (["hour"], ["weekday"], ["month"], ["month", "step", "hour"], ["cutoff"]):
        keys = [rows[name] if name in rows else getattr(local, name).rename(name) for name in by]
        found = result.metrics_by(*by).query("model == 'f'").set_index(by)["bias"]
        pd.testing.assert_series_equal(
            found, error.groupby(keys).mean(), check_names=False, check_index_type=False
        )
    assert list(result.metrics_by("series")["mae"]) == list(result.metrics["mae"])
    with pytest.raises(ValueError, match="need a time column of dates"):
        fc.backtest(model(), table[["load"]]).metrics_by("hour")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_kind_of_table_gives_the_same_comparison(convert):
    table = with_incumbent(meters(2))

    def results(table):
        models = {"a": model(id="meter"), "b": model("theta", id="meter")}
        result = fc.backtest(models, table, baselines=["incumbent"])
        forecasts = result.forecasts
        return forecasts, result.metrics_by("series", "hour"), result.differences()

    for actual, expected in zip(results(convert(table)), results(table), strict=True):
        assert type(actual) is type(convert(table))
        pd.testing.assert_frame_equal(
            actual.to_pandas().drop(columns="status", errors="ignore"),
            expected.drop(columns="status", errors="ignore"),
            check_dtype=False,
        )


@pytest.mark.parametrize(
    "forecaster, baselines, message",
    [
        ({}, (), "no forecaster"),
        ([model()], (), "dict of them by name, not list"),
        ({"a": model(), "b": model(horizon=12)}, (), "'a' has horizon=24, but 'b' has horizon=12"),
        ({"incumbent": model()}, ["incumbent"], "Two models are named 'incumbent'"),
        (model(), ["incumbant"], "Did you mean 'incumbent'"),
        (model(), ["Load"], "is the target itself"),
        (model(), ["empty"], "No value of 'load' is forecast by every model: 'empty' lacks 72"),
        (model(), ["words"], "'words'"),
    ],
)
def test_bad_comparisons(forecaster, baselines, message):
    table = with_incumbent(load_table(400)).assign(empty=np.nan, words="high")
    with pytest.raises((ValueError, TypeError), match=message):
        fc.backtest(forecaster, table, baselines=baselines)


def test_late_december_is_labelled_as_december():
    table = load_table(24 * 40, start="2023-11-22")
    figure = fc.backtest(model(), table).plot()
    figure.draw_without_rendering()
    axis = figure.axes[0].xaxis
    labels = [each.get_text() for each in axis.get_ticklabels()]
    assert labels[0] == "25 Dec\n2023"
    assert labels[-1] == "01 Jan\n2024"
    assert axis.get_offset_text().get_text() == ""


def bidder(**options):
    schedule = {"tz": "Europe/Berlin", "issue_time": "10:00", "delay": "10h"}
    return model(horizon="1D", **schedule | options)


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("has_zone", [True, False])
@pytest.mark.parametrize("first, hours", [("2023-02-13", 23), ("2023-09-18", 25)])
def test_daily_bids_over_a_clock_change(first, hours, has_zone, tmp_path):
    table = with_incumbent(load_table(1200, start=first, tz="Europe/Berlin"))
    weather, local = table[["time", "temperature"]], table["time"].dt.tz_localize(None)
    table = table.drop(columns="temperature").assign(time=table["time"] if has_zone else local)
    models = {"weather": bidder(known="temperature"), "late": bidder(delay="34h")}
    result = fc.backtest(models, table, 0.71, covariates=weather, baselines=["incumbent"])
    alone = fc.backtest(models["weather"], table, 0.71, covariates=weather)
    np.testing.assert_allclose(result.metrics.loc[[0, 3], "mae":], alone.metrics.loc[:, "mae":])

    rows = result.forecasts.query("model == 'weather'")
    assert set(rows.groupby("issued").size()) == {hours, 24}
    begin = np.flatnonzero(table["time"] == rows["time"][0])[0]
    np.testing.assert_array_equal(rows["load_incumbent"], table["incumbent"][begin:][: len(rows)])
    times, by_clock = local[begin:][: len(rows)].to_numpy(), table["load"].groupby(local).first()
    leads = times - rows["cutoff"].dt.tz_localize(None)
    assert leads.min() >= pd.Timedelta(hours=24)
    for name, cycle in (
        ("seasonal_naive", pd.Timedelta("1D")),
        ("weekly_naive", pd.Timedelta("7D")),
    ):
        expected = by_clock.reindex(times + cycle * (-leads // cycle)).to_numpy()
        is_known = ~np.isnan(expected)
        np.testing.assert_array_equal(rows[f"load_{name}"][is_known], expected[is_known])
    assert result.metrics_by("step")["step"].max() == max(hours, 24)
    assert len(result.plot().axes[-1].lines[0].get_xdata()) == max(hours, 24)
    assert result.differences()["low"].notna().all()
    assert "made daily at 10:00" in result._repr_html_()
    result.report(tmp_path / "desk.html")
    for text in (repr(result), (tmp_path / "desk.html").read_text("utf-8")):
        assert "assume perfect forecasts of temperature" in text
    assert "perfect" not in repr(fc.backtest(models["late"], table))


def test_forecasters_on_different_schedules_are_scored_on_the_forecasts_that_they_share():
    table = load_table(700, tz="Europe/Berlin")
    models = {"at once": model(), "bid": model(issue_time="10:00")}
    with pytest.raises(ValueError, match="no forecast in common"):
        fc.backtest(models, table, 24 * 20 + 1)
    young = table[24 * 22 - 6 :].assign(meter="b")
    both = pd.concat([table.assign(meter="a"), young])
    models = {"at once": model(id="meter"), "late": model(delay=30, id="meter")}
    with pytest.warns(fc.DataWarning) as notes:
        rows = fc.backtest(models, both, 24 * 20).forecasts
    assert any("Left 48 rows out of the comparison" in str(each.message) for each in notes)
    ours, theirs = (
        own[["meter", "time", "load_actual"]].values for _, own in rows.groupby("model")
    )
    np.testing.assert_array_equal(ours, theirs)
