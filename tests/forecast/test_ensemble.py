"""The default model: its distributions, any history, its covariates and its updates."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.forecast.demo import demo_table
from tests.support import assert_close, load_table, meters, panel

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

BUILT_IN = pytest.mark.parametrize("model", ["auto", "network", "theta", "elm", "seasonal_naive"])


def solar(rng, days=200):
    sun = np.clip(np.sin((np.arange(24 * days) % 24 - 6) * np.pi / 12), 0, None).round(9)
    return panel((sun * rng.uniform(0.2, 1, days).repeat(24))[None], "h")


@BUILT_IN
def test_quantiles_never_cross_and_do_not_depend_on_which_are_asked(model):
    forecaster = fc.Forecaster(12, target="load", id="meter", model=model).fit(meters(3))
    levels = (0.0001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.9999)
    forecast = forecaster.predict(quantiles=levels)
    quantiles = forecast.filter(like="_q").to_numpy()
    assert (np.diff(quantiles) >= 0).all()
    assert (quantiles[:, 2] < forecast["load"]).all()
    assert (forecast["load"] < quantiles[:, 6]).all()
    band = forecaster.predict(level=80)
    assert_close(
        band[["load", "load_lo_80", "load_hi_80"]],
        forecast[["load", "load_q10", "load_q90"]],
        1e-12,
    )
    assert_close(forecaster.predict()["load"], forecast["load"], 1e-12)


@BUILT_IN
def test_a_solar_band_has_no_width_at_night_and_covers_by_day(model, rng):
    """A day's hours share one cloud cover, so it takes years to measure coverage."""
    forecaster = fc.Forecaster(24, target="y", model=model)
    rows = fc.backtest(forecaster, solar(rng, 2400), start=1400 * 24, level=80).forecasts
    hour = rows["time"].dt.hour
    assert (rows.loc[~hour.between(6, 18), ["y", "y_lo_80", "y_hi_80"]] == 0).all(axis=None)
    covered = rows["y_actual"].between(rows["y_lo_80"], rows["y_hi_80"]).groupby(hour).mean()
    assert covered[9:16].between(0.68, 0.92).all()


def test_a_band_follows_the_step_and_the_series(rng):
    noise = np.array([1.0, 10.0] * 20)[:, None]
    table = panel(1000 + noise * rng.normal(size=(40, 200)).cumsum(axis=1))
    rows = fc.backtest(fc.Forecaster(9, target="y", id="id"), table, level=80).forecasts
    width = (rows["y_hi_80"] - rows["y_lo_80"]).groupby([rows["id"] % 2, rows["step"]]).mean()
    assert width[1, 9] / width[0, 9] == pytest.approx(10, rel=0.15)
    assert width[0, 9] / width[0, 1] == pytest.approx(3, rel=0.3)
    assert 0.75 < rows["y_actual"].between(rows["y_lo_80"], rows["y_hi_80"]).mean() < 0.86


@pytest.mark.parametrize("model", ["auto", "network", "theta", "elm"])
def test_forecasts_of_small_counts_add_up(model, rng):
    table = panel(rng.poisson(rng.uniform(0.05, 1.5, (150, 1)), (150, 300)) * 1.0)
    rows = fc.backtest(fc.Forecaster(14, target="y", id="id", model=model), table).forecasts
    assert rows["y"].sum() == pytest.approx(rows["y_actual"].sum(), rel=0.05)


def test_each_series_has_its_own_zero_floor(rng):
    values = rng.gamma(0.5, 1, (6, 700))
    values[0, 3] = -0.01
    forecaster = fc.Forecaster(7, target="y", id="id", model="theta").fit(panel(values))
    lowest = forecaster.predict(level=99).groupby("id")["y_lo_99"].min()
    assert lowest[0] < 0
    assert (lowest[1:] == 0).all()


def test_eight_yearly_rows_continue_their_trend():
    table = panel(np.array([[10, 12.2, 13.9, 16.1, 18, 20.2, 21.8, 24]]), "YS")
    forecast = fc.Forecaster(3, target="y").fit(table).predict(level=80)
    assert (np.diff([24, *forecast["y"]]) > 0.3).all()
    assert (forecast["y_hi_80"] > forecast["y"] + 0.5).all()


def test_many_short_monthly_series_beat_seasonal_naive(rng):
    season = 1 + 0.2 * np.sin(np.arange(48) * np.pi / 6)
    table = panel(rng.poisson(rng.uniform(10, 200, (300, 1)) * season) * 1.0, "MS")
    mae = fc.backtest(fc.Forecaster(12, target="y", id="id"), table, start=36).metrics["mae"]
    assert mae[0] < 0.85 * mae[1]


def test_young_series_and_holes_leave_the_others_as_they_were(rng):
    table = meters(12, 900)
    young = load_table(900, seed=50).assign(meter="young")[700:]
    holed = load_table(900, seed=51).assign(meter="holed")
    holed.loc[rng.random(900) < 0.3, "load"] = np.nan
    forecaster = fc.Forecaster(12, target="load", id="meter", known="temperature")
    errors = [
        fc.backtest(forecaster, each)
        .metrics_by("series")
        .query("model == 'auto'")
        .set_index("meter")["mape"]
        for each in (table, pd.concat([table, young, holed]))
    ]
    assert errors[1][errors[0].index].mean() < 1.05 * errors[0].mean()
    assert errors[1]["holed"] < 2 * errors[0].mean()
    naive = fc.backtest(fc.Forecaster(12, target="load", model="seasonal_naive"), young, start=20)
    assert errors[1]["young"] < 0.9 * naive.metrics["mape"][0]


def test_a_covariate_that_is_mostly_missing_is_used(rng):
    markdown = np.where(rng.random(1500) < 0.11, rng.uniform(1, 5, 1500), np.nan)
    table = panel(50 + rng.normal(size=(1, 1500)) + 6 * np.nan_to_num(markdown)).assign(
        markdown=markdown
    )
    mae = fc.backtest(fc.Forecaster(7, target="y", known="markdown"), table).metrics["mae"]
    assert mae[0] < 0.3 * mae[1]


@pytest.mark.parametrize("seed", range(3))
def test_an_irrelevant_covariate_changes_nothing(seed):
    table = demo_table(120, seed).assign(other=demo_table(120, seed + 50)["temperature"], flag=0)
    plain, padded = (
        fc.Forecaster(24, target="load", known=known).fit(table[:-24])
        for known in (["temperature"], ["temperature", "other", "flag"])
    )
    assert padded.info()["covariates_used"] == ["temperature"]
    np.testing.assert_array_equal(
        *(each.predict(future=table[-24:])["load"] for each in (plain, padded))
    )


@pytest.mark.parametrize("model", ["auto", "elm"])
@pytest.mark.parametrize("factor", [1e-3, 3, 1e6])
def test_a_history_in_another_unit_rescales_the_forecast(model, factor):
    table = demo_table(60)
    history, future = table[:-24], table[-24:]
    forecaster = fc.Forecaster(24, target="load", known="temperature", model=model).fit(history)
    scaled = forecaster.predict(history.assign(load=factor * history["load"]), future, level=80)
    expected = forecaster.predict(history, future, level=80)
    assert_close(scaled.filter(like="load") / factor, expected.filter(like="load"), 1e-5)


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_a_level_that_drifts_is_followed(model):
    """After a whole year, so that no new weather has a bias of its own."""
    table = demo_table(450)
    table["load"] *= np.interp(np.arange(len(table)), [370 * 24, 400 * 24], [1, 1.6])
    forecaster = fc.Forecaster(24, target="load", known=["temperature", "holiday"], model=model)
    rows = fc.backtest(forecaster, table, start=370 * 24).forecasts[30 * 24 :]
    error = rows["load"] / rows["load_actual"] - 1
    assert abs(error.mean()) < 0.015
    assert error.abs().mean() < 0.7 * rows["load_actual"].pct_change(24).abs().mean()


def test_updates_teach_the_ridge_what_new_weather_does(rng, tmp_path):
    """Cooling starts at a temperature that the fit never saw."""
    hours = np.arange(24 * 120)
    weather = rng.uniform(-2, 2, 121) * np.where(np.arange(121) < 30, 1, 6)
    temperature = 15 + np.interp(hours / 24, np.arange(121), weather)
    y = 100 + 10 * np.sin(hours * np.pi / 12) - temperature + 8 * np.maximum(temperature - 19, 0)
    table = panel((y + rng.normal(size=len(y)))[None], "h").assign(temperature=temperature)
    forecaster = fc.Forecaster(24, target="y", known="temperature", model="elm", clean=False)
    forecaster.fit(table[: 24 * 30]).save(tmp_path / "model")
    updated = fc.load(tmp_path / "model")
    for day in range(30, 100, 5):
        updated.update(table[24 * day :][:120])
    days = [(table[: 24 * day], table[24 * day :][:24]) for day in range(100, 120)]
    frozen_error, error = (
        np.mean([np.abs(each.predict(*day)["y"] - day[1]["y"].to_numpy()) for day in days])
        for each in (forecaster, updated)
    )
    assert error < min(0.25 * frozen_error, 2.5)


def test_updates_bring_the_bands_back_to_their_coverage(rng):
    """Later noise keeps its changes from day to day, but loses what made it easy to forecast."""
    easy = np.sin(np.arange(24 * 200) * 2 * np.pi / 61) + 0.1 * rng.normal(size=24 * 200)
    y = np.where(np.arange(24 * 200) < 24 * 100, easy, 0.3 * rng.normal(size=24 * 200) + easy)
    table, forecaster = panel(50 + y[None], "h"), fc.Forecaster(24, target="y", model="linear")
    covered = {}
    for refit in False, "update":
        rows = fc.backtest(forecaster, table, start=2400, level=80, refit=refit).forecasts[-1200:]
        covered[refit] = rows["y_actual"].between(rows["y_lo_80"], rows["y_hi_80"]).mean()
    assert covered[False] < 0.6
    assert covered["update"] == pytest.approx(0.8, abs=0.05)


def test_the_ridge_learns_that_a_surprise_lasts_only_at_night(rng):
    y = rng.normal(size=24 * 300)
    for row in range(1, len(y)):
        y[row] += (0.95 if row % 24 < 12 else -0.95) * y[row - 1]
    forecaster = fc.Forecaster(1, target="y", model="elm", clean=False)
    mae = fc.backtest(forecaster, panel(y[None], "h")).metrics["mae"][0]
    assert mae < 1.5 * np.sqrt(2 / np.pi)


def test_info_and_the_label_say_what_forecasts():
    table = load_table(600)
    info = fc.Forecaster(6, target="load", known="temperature").fit(table).info()
    members = pd.DataFrame(info["members"]).set_index("name")
    assert set(members.index) == {"elm", "network", "theta", "seasonal_naive"}
    assert members["weight"].sum() == pytest.approx(1)
    assert members["weight"].idxmax() == members["error"].idxmin()
    for model, rows, label in [
        ("auto", 600, "auto"),
        (["theta", "linear"], 600, "theta+linear"),
        ("elm", 20, "seasonal_naive"),
    ]:
        forecaster = fc.Forecaster(3, target="load", known="temperature", model=model)
        assert fc.backtest(forecaster, table[:rows], start=-4).metrics["model"][0] == label


def test_a_member_that_blows_up_is_held_near_the_others():
    forecaster = fc.Forecaster(6, target="load").fit(load_table(900))
    ensemble, expected = forecaster.fitted_.ensemble, forecaster.predict()["load"]
    (at,) = [i for i, each in enumerate(ensemble.members) if each.name == "network"]
    member = ensemble.members[at]
    assert member.weight > 0
    wild = replace(
        member.model, plan=replace(member.model.plan, weights=3 * member.model.plan.weights)
    )
    ensemble.members[at] = replace(member, model=replace(wild, squash=0.2))
    assert np.abs(forecaster.predict()["load"] - expected).max() < 0.3 * expected.mean()


@pytest.mark.parametrize("model", ["auto", "network", "linear"])
def test_updates_learn_a_new_pattern_and_survive_saving(model, tmp_path, rng):
    """After the fit, a covariate comes to act the other way."""
    x, t = rng.normal(size=1600), np.arange(1600)
    table = panel((50 + x * np.where(t < 400, 3, -3) + rng.normal(size=1600) / 3)[None]).assign(x=x)
    forecaster = fc.Forecaster(4, target="y", known="x", model=model).fit(table[:400])

    def error(each):
        forecasts = [each.predict(table[:at], table[at:])["y"] for at in range(1500, 1600, 4)]
        return np.abs(np.concatenate(forecasts) - table["y"][1500:]).mean()

    before = error(forecaster)
    forecaster.save(tmp_path / "model")
    for at in range(400, 1500, 100):
        fc.load(tmp_path / "model").update(table[at : at + 100]).save(tmp_path / "model")
        forecaster.update(table[at : at + 100])
    assert error(forecaster) < 0.4 * before
    assert error(fc.load(tmp_path / "model")) == error(forecaster)


def test_memory_does_not_grow_with_the_square_of_the_season(rng):
    import tracemalloc

    t = np.arange(200_000)
    table = panel((100 + 20 * np.sin(t * np.pi / 43_200) + rng.normal(size=len(t)))[None], "s")
    tracemalloc.start()
    forecaster = fc.Forecaster(60, target="y").fit(table[:-60])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6
    assert np.abs(forecaster.predict()["y"] - table["y"][-60:].to_numpy()).mean() < 1


@pytest.mark.parametrize(("length", "after"), [(12, 0), (12, 6), (72, 0)])
def test_a_recent_hole_costs_little(length, after):
    table = load_table(1800)
    forecaster = fc.Forecaster(24, target="load", known="temperature").fit(table[:1200])
    errors = np.zeros(2)
    for at in range(1300, 1770, 47):
        holed = table[:at].copy()
        holed.loc[at - after - length : at - after - 1, "load"] = np.nan
        for i, history in enumerate([table[:at], holed]):
            forecast = forecaster.predict(history, table[at:])["load"].to_numpy()
            errors[i] += np.abs(forecast - table["load"][at : at + 24]).mean()
    assert errors[1] < 1.15 * errors[0]


@pytest.mark.parametrize("factor", [0.8, 1.3, 10, 1000])
def test_a_lasting_change_of_level_is_followed_and_reported(factor):
    table = load_table(1500)
    forecaster = fc.Forecaster(24, target="load", known="temperature").fit(table[:1400])
    table.loc[1428:, "load"] *= factor
    forecast = forecaster.predict(table[:-24], table[-24:])
    assert np.abs(forecast["load"] / table["load"][-24:].to_numpy() - 1).mean() < 0.05
    assert set(forecast["status"]) == {"repaired"}
    assert forecaster.check(table)["kind"].tolist() == ["level_shift"]


def test_three_equal_readings_are_no_new_level():
    table = load_table(1000)
    forecaster = fc.Forecaster(24, target="load").fit(table)
    expected = forecaster.predict(table)["load"]
    table.loc[997:, "load"] = 500
    assert np.abs(forecaster.predict(table)["load"] / expected - 1).max() < 0.05


def test_a_series_of_zeros_is_forecast_as_exactly_zero(rng):
    values = rng.normal(10, 1, (20, 48)) + 2 * np.sin(np.arange(48) * np.pi / 6)
    values[0] = 0
    forecast = fc.Forecaster(6, target="y", id="id").fit(panel(values, "MS")).predict(level=80)
    assert (forecast[:6].filter(like="y") == 0).all(axis=None)


def test_a_history_shorter_than_the_horizon_gets_a_forecast():
    table = load_table(20)
    forecast = fc.Forecaster(24, target="load").fit(table).predict(level=80)
    assert forecast["load"].between(0.8 * table["load"].min(), 1.2 * table["load"].max()).all()
    assert (forecast["load_hi_80"] > forecast["load_lo_80"]).all()


def test_a_member_without_weight_may_read_further_back_than_the_ensemble(tmp_path):
    model = fc.Forecaster(3, target="load", model="linear", lookback=72).fit(load_table(600))
    ridge, naive = (ensemble := model.fitted_.ensemble).members
    members = [replace(naive, weight=1.0), replace(ridge, weight=0.0)]
    model.fitted_ = replace(model.fitted_, ensemble=replace(ensemble, members=members, lookback=24))
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(fc.load(tmp_path / "model").predict(), model.predict())


@pytest.mark.parametrize("rows", [2, 3, 6, 10])
def test_a_young_series_does_not_take_its_week_for_a_trend(rng, rows):
    week = 10 + 3 * np.sin(2 * np.pi * np.arange(200) / 7 + np.arange(14)[:, None])
    table = panel(rng.normal(week, 0.5), "D")
    model = fc.Forecaster(37, target="y", id="id").fit(table)
    assert model.predict(table.groupby("id").tail(rows))["y"].between(5, 15).all()
