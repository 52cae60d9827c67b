import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

import fastcast as fc
from tests.support import load_table, meters


def linear(horizon=5, **options):
    return fc.Forecaster(horizon, target="load", model="linear", **options)


def test_a_backtest_with_no_actual_value_says_so():
    table = load_table(400)
    with pytest.raises(ValueError, match="every row from the start on lacks its actual"):
        fc.backtest(linear(), table.assign(load=table["load"][:350]), start=0.9)


def test_layout_and_metrics_follow_their_definitions():
    table = meters(2, 403).sample(frac=1, random_state=0)
    result = fc.backtest(linear(id="meter"), table, start=0.9, stride=7, level=80)
    rows, times = result.forecasts, np.sort(table["time"].unique())
    assert list(rows) == [
        "meter",
        "time",
        "load",
        "load_lo_80",
        "load_hi_80",
        "cutoff",
        "step",
        "load_actual",
        "status",
    ]
    assert (rows["status"] == "ok").all()
    assert rows.equals(rows.sort_values(["meter", "cutoff", "step"]))
    assert list(rows["cutoff"].unique()) == list(times[361:398:7])
    assert (rows["time"] - rows["cutoff"] == pd.to_timedelta(rows["step"], "h")).all()

    wide = table.pivot(index="time", columns="meter", values="load")
    actual = wide.stack()[list(zip(rows["time"], rows["meter"], strict=True))].to_numpy()
    yesterday = (
        wide.shift(24).stack()[list(zip(rows["time"], rows["meter"], strict=True))].to_numpy()
    )
    scale = wide[:362].diff(24).abs().mean()[rows["meter"]].to_numpy()
    np.testing.assert_array_equal(rows["load_actual"], actual)
    for metrics, forecast in zip(
        result.metrics.itertuples(), (rows["load"], yesterday), strict=True
    ):
        error = np.abs(forecast - actual)
        assert metrics.mae == pytest.approx(error.mean())
        assert metrics.rmse == pytest.approx(np.sqrt((error**2).mean()))
        assert metrics.mape == pytest.approx(100 * (error / actual).mean())
        assert metrics.smape == pytest.approx(200 * (error / (actual + forecast)).mean())
        assert metrics.bias == pytest.approx((forecast - actual).mean())
        assert metrics.mase == pytest.approx((error / scale).mean())
    covered = rows["load_actual"].between(rows["load_lo_80"], rows["load_hi_80"])
    assert result.metrics["coverage_80"][0] == pytest.approx(100 * covered.mean())
    assert list(result.metrics["model"]) == ["linear", "seasonal_naive"]
    for by, column in (("step", "step"), ("series", "meter")):
        expected = (rows["load"] - actual).abs().groupby(rows[column]).mean()
        np.testing.assert_allclose(
            result.metrics_by(by).query("model == 'linear'")["mae"], expected
        )


@pytest.mark.parametrize(
    "start", [0.75, 300, -100, "2023-01-14 12:00", pd.Timestamp("2023-01-14 10:30Z")]
)
def test_ways_to_give_the_start(start):
    table = load_table(400, tz="Europe/Paris")
    assert fc.backtest(linear(), table, start).forecasts["time"][0] == table["time"][300]


@pytest.mark.parametrize(
    "start, message",
    [
        (1.5, "nothing to"),
        (0, "nothing to"),
        ("2030", "nothing to"),
        ("soon", "not a time"),
        ("01/02/2023", "ambiguous"),
        (398, "whole horizon"),
    ],
)
def test_bad_starts(start, message):
    with pytest.raises(ValueError, match=message):
        fc.backtest(linear(), load_table(400), start)


def test_refit_fits_on_everything_before_each_cutoff():
    table, forecaster = meters(2), linear(id="meter", lookback=24)
    rows = fc.backtest(forecaster, table, 380, 10, refit=True).forecasts
    assert not hasattr(forecaster, "fitted_")
    assert rows.equals(rows.sort_values(["meter", "cutoff", "step"]))
    for cutoff, group in rows.groupby("cutoff"):
        expected = forecaster.fit(table[table["time"] <= cutoff]).predict()
        np.testing.assert_allclose(group["load"], expected["load"])
    assert rows["cutoff"].nunique() == 2


def test_mape_is_said_to_be_undefined_at_zero():
    table = load_table(400)
    table.loc[390, "load"] = 0
    with pytest.warns(fc.DataWarning, match="MAPE is undefined for 'load': 1 actual"):
        metrics = fc.backtest(linear(), table).metrics
    assert metrics["mape"].isna().all()
    assert metrics[["mae", "smape", "mase"]].notna().all(axis=None)


def test_plots_draw_the_forecast_its_bands_and_the_error_by_step(tmp_path):
    table = meters(2).replace({"m000": "$a_$"})
    result = fc.backtest(linear(id="meter"), table, stride=2, level=(80, 95))
    forecast = result.forecaster.predict(level=80)
    backtest, single = result.plot(), result.forecaster.plot(forecast)
    assert [len(axes.collections) for axes in backtest.axes] == [2, 2, 0]
    assert list(backtest.axes[2].lines[0].get_ydata()) == list(
        result.metrics_by("step")["mase"][:5]
    )
    assert list(single.axes[0].lines[1].get_ydata()) == list(forecast["load"][:5])
    for figure in (backtest, single):
        figure.savefig(tmp_path / "plot.png")


def test_pinball_is_the_mean_loss_over_the_quantiles_that_were_asked():
    table = load_table(400)
    result = fc.backtest(linear(), table, level=50, quantiles=(0.1, 0.8))
    rows = result.forecasts
    losses = [
        mean_pinball_loss(rows["load_actual"], rows[f"load_q{p}"], alpha=p / 100) for p in (10, 80)
    ]
    assert result.metrics["pinball"][0] == pytest.approx(np.mean(losses))
    assert list(result.metrics)[-3:] == ["bias", "pinball", "coverage_50"]
    assert "pinball" not in fc.backtest(linear(), table, level=50).metrics
    assert "pinball" in repr(result)


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_refit_by_update_equals_update_and_predict_by_hand():
    # One series has absent rows, and another starts after the fit.
    table = meters(3).drop(np.r_[745:748, 800:1155]).sample(frac=1, random_state=0)
    forecaster = linear(id="meter", known="temperature", lookback=24)
    rows = fc.backtest(forecaster, table, 340, 10, "update", quantiles=0.9).forecasts
    times = np.sort(table["time"].unique())
    forecaster.fit(table[table["time"] < times[340]])
    for origin in range(340, 400, 10):
        if origin > 340:
            forecaster.update(table[table["time"].between(times[origin - 10], times[origin - 1])])
        expected = forecaster.predict(future=table, quantiles=0.9)
        made = rows[rows["cutoff"] == times[origin - 1]].reset_index(drop=True)
        pd.testing.assert_frame_equal(made[list(expected)], expected, rtol=1e-6)
    assert rows.equals(rows.sort_values(["meter", "cutoff", "step"]))


@pytest.mark.parametrize("refit", [False, True, "update"])
def test_nothing_from_a_cutoff_on_changes_its_forecasts(refit, rng):
    table = meters(2).assign(tariff=rng.choice(["day", "night"], 800))
    is_later = table["time"] >= table["time"][380]
    changed = table.assign(
        load=table["load"].mask(is_later, -1e4), tariff=table["tariff"].mask(is_later, "day")
    )
    first, second = (
        fc.backtest(linear(id="meter", observed="tariff"), each, 370, 10, refit, 80)
        .forecasts.drop(columns="load_actual")
        .loc[lambda rows: rows["cutoff"] < table["time"][380]]
        for each in (table, changed)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert len(first) == 20


@pytest.mark.parametrize("refit", ["yes", 0, 1.5, None])
def test_bad_refit(refit):
    with pytest.raises(ValueError, match="refit must be one of False, True, 'update'"):
        fc.backtest(linear(), load_table(400), refit=refit)


def test_holes_give_a_status_and_leave_no_forecast_out():
    table = load_table(2000)
    table.loc[1700:1715, "load"] = np.nan
    table.loc[1805, "temperature"] = np.nan
    with pytest.warns(fc.DataWarning) as notes:
        result = fc.backtest(linear(10, known="temperature", lookback=48), table.drop(1905))
    filled, stale, hindsight = (str(each.message) for each in notes)
    assert filled.startswith("Filled 19 missing values")
    assert stale.startswith("The values end early in 1 series")
    assert hindsight.startswith("The known covariates ['temperature'] have no publication times")
    rows = result.forecasts
    # The forecast from row 1710 is the one that starts inside the hole.
    assert list(rows["status"][::10]) == ["ok"] * 11 + ["stale"] + ["repaired"] * 28
    assert rows["load"].notna().all()
    assert rows["load_actual"].isna().sum() == 17
    error = (rows["load"] - rows["load_actual"]).abs()
    assert result.metrics["mae"][0] == pytest.approx(error.mean())
    assert result.metrics["mae"].notna().all()


def test_columns_named_as_those_of_the_results():
    table = meters(2)
    with pytest.raises(ValueError, match="two columns named 'step'"):
        fc.backtest(linear(id="step"), table.rename(columns={"meter": "step"}))
    result = fc.backtest(linear(id="model"), table.rename(columns={"meter": "model"}))
    assert list(result.metrics_by("series")["by_model"]) == ["m000", "m001"] * 2


def test_plots_draw_quantiles_as_bands():
    result = fc.backtest(linear(), load_table(400), quantiles=(0.05, 0.25, 0.5, 0.75, 0.95))
    labels = result.plot().axes[0].get_legend_handles_labels()[1]
    assert labels == ["actual", "5% to 95%", "25% to 75%", "forecast", "50% quantile"]
