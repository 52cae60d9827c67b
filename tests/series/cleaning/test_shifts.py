"""Lasting changes of level are followed, and passing ones are not."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastcast as fc
from fastcast.forecast.demo import demo_table
from tests.support import history_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

# A Wednesday's first row.
MIDNIGHT = 24 * 58


def load(factor=1, begin=0, end=None, seed=0):
    """With 3% noise, so that a modest step's own jump does not stand out."""
    time = pd.date_range("2024-01-01", periods=24 * 66, freq="h")
    shape = 1 + 0.2 * np.sin(2 * np.pi * time.hour / 24) - 0.1 * (time.day_of_week > 4)
    y = 100 * shape.to_numpy() * np.random.default_rng(seed).normal(1, 0.03, len(time))
    y[begin:end] *= factor
    return pd.DataFrame({"time": time, "y": y})


@cache
def fitted():
    return fc.Forecaster(24, target="y").fit(load()[: 24 * 50])


def next_day(table, rows):
    """The forecast's total over the actual one, the share inside its 80% band, and its status."""
    forecast, actual = fitted().predict(table[:rows], level=80), table["y"][rows:][:24].to_numpy()
    inside = (forecast["y_lo_80"] < actual) & (actual < forecast["y_hi_80"])
    return forecast["y"].sum() / actual.sum(), inside.mean(), forecast["status"][0]


@pytest.mark.parametrize("factor", [0.85, 0.7, 1.2])
@pytest.mark.parametrize("rows", [6, 12, 48, 150])
def test_a_modest_step_is_followed_within_a_few_rows(factor, rows):
    ratio, covered, status = next_day(load(factor, MIDNIGHT + 13), MIDNIGHT + 13 + rows)
    assert (ratio, status) == (pytest.approx(1, abs=0.03), "repaired")
    assert covered > 0.6


@pytest.mark.parametrize("factor", [0.9, 1.15])
def test_a_step_no_larger_than_the_weather_is_told_by_its_suddenness(factor, rng):
    table, at = load(), MIDNIGHT + 13
    weather = lfilter([1], [1, -1.9, 0.9025], rng.normal(size=len(table)))
    table["y"] = (100 + 20 * np.sin(table.index * np.pi / 12)) * (1 + weather / weather.std() / 20)
    forecaster = fc.Forecaster(24, target="y").fit(table[: 24 * 50])
    assert forecaster.check(table).empty
    expected = factor * forecaster.predict(table[: at + 8])["y"]
    table.loc[at:, "y"] *= factor
    np.testing.assert_allclose(forecaster.predict(table[: at + 8])["y"], expected, rtol=0.03)
    table.loc[at + 20 :, "y"] /= factor
    assert forecaster.check(table[: at + 21])["kind"].tolist() == ["temporary_shift"]


@pytest.mark.parametrize("hours", [-1, 1])
@pytest.mark.parametrize("rows", [12, 20, 44, 60])
def test_a_change_of_the_clocks_that_the_times_do_not_show_is_no_step(hours, rows, rng):
    row = np.arange(MIDNIGHT + rows)
    hour = (row + hours * (row >= MIDNIGHT)) % 24
    y = np.interp(hour, [0, 5, 12, 16, 24], [17, 13, 26, 29, 17]) + rng.normal(0, 0.1, len(row))
    assert fitted().check(load()[: len(y)].assign(y=y)).empty


def test_a_young_step_that_changes_the_shape_too_is_an_odd_day():
    table = load(0.7, MIDNIGHT + 6)
    table.loc[MIDNIGHT + 6 :, "y"] *= 1 + 0.13 * (-1) ** (table.index[MIDNIGHT + 6 :] // 2)
    assert fitted().check(table[: MIDNIGHT + 24]).empty


@pytest.mark.parametrize(("factor", "is_clear"), [(0.6, True), (0.85, False)])
def test_a_step_that_begins_in_the_lull_of_the_night_must_be_clear_or_outlast_a_day(
    factor, is_clear
):
    table = load(factor, MIDNIGHT + 6)
    table["y"] *= np.where(table.index % 24 < 6, 0.1, 1)
    # The day before was a rough one, so that only a large step stands clear of it.
    table.loc[MIDNIGHT - 12 : MIDNIGHT - 7, "y"] *= 1 + 0.07 * (-1) ** np.arange(6)
    forecaster = fc.Forecaster(24, target="y")
    assert forecaster.check(table[: MIDNIGHT + 24])["kind"].tolist() == ["level_shift"] * is_clear
    assert forecaster.check(table[: MIDNIGHT + 36])["kind"].tolist() == ["level_shift"]


@pytest.mark.parametrize("factor", [1.25, 0.75])
@pytest.mark.parametrize("season", [24, 48, 96])
def test_a_clear_step_is_followed_at_any_hour_and_stays_followed(season, factor):
    time = pd.date_range("2023-01-02", periods=61 * season, freq=pd.Timedelta(days=1) / season)
    hour = (time.hour + time.minute / 60).to_numpy()
    y = 50 + 50 * np.exp(-(((hour - 9) / 2.5) ** 2)) + 70 * np.exp(-(((hour - 18) / 3) ** 2))
    y *= np.where(time.day_of_week > 4, 0.85, 1) * np.random.default_rng(0).normal(1, 0.02, len(y))
    forecaster = fc.Forecaster(24, target="y", id="id")
    for hours in (12, 18, 30, 72):
        tables = []
        for at in range(57 * season, 58 * season, season // 24):
            table = pd.DataFrame({"id": at, "time": time, "y": y})
            table.loc[at:, "y"] *= factor
            tables.append(table[: at + hours * season // 24])
        found = forecaster.check(pd.concat(tables))
        assert found["series"][found["kind"] == "level_shift"].nunique() == 24


@pytest.mark.parametrize(("factor", "day"), [(1.15, 4), (1.15, 5), (0.8, 0), (0.8, 6)])
def test_a_step_that_makes_up_for_the_weekend_is_found_all_the_same(factor, day):
    assert fitted().check(load(factor, 24 * (49 + day)))["kind"].tolist() == ["level_shift"]


def test_a_hot_afternoon_is_no_step():
    assert fc.Forecaster(24, target="load", known="holiday").check(demo_table(days=200)).empty


def test_a_covariate_that_the_fit_left_out_explains_no_step():
    table, rng = load(1.2, MIDNIGHT + 13), np.random.default_rng(1)
    table["noise"] = rng.normal(size=len(table)) + 3 * (table.index >= MIDNIGHT + 13)
    forecaster = fc.Forecaster(24, target="y", known="noise").fit(table[: 24 * 50])
    assert forecaster.info()["covariates_used"] == []
    assert "level_shift" in forecaster.check(table)["kind"].tolist()


def test_noise_is_no_step():
    table = pd.concat([load(seed=seed).assign(id=seed) for seed in range(100)])
    assert fc.Forecaster(24, target="y", id="id").check(table).empty


def test_a_step_that_a_known_covariate_explains_is_left_to_it(rng):
    table = load(1.2, MIDNIGHT + 13)
    table["heat"] = rng.normal(size=len(table)) + 3 * (table.index >= MIDNIGHT + 13)
    assert fc.Forecaster(24, target="y").check(table)["kind"].tolist() == ["level_shift"]
    assert fc.Forecaster(24, target="y", known="heat").check(table).empty


@pytest.mark.parametrize("factor", [0.3, 0.5, 0.8, 1.5])
@pytest.mark.parametrize("rows_since", [1, 2, 3, 12])
def test_the_first_row_after_a_holiday_brings_back_the_usual_level(factor, rows_since):
    table = load(factor, MIDNIGHT, MIDNIGHT + 24)
    ratio, covered, status = next_day(table, MIDNIGHT + 24 + rows_since)
    assert (ratio, status) == (pytest.approx(1, abs=0.03 if rows_since > 1 else 0.09), "repaired")
    assert covered > 0.6


@pytest.mark.parametrize("factor", [0.5, 1.3])
@pytest.mark.parametrize("rows", [6, 12, 24, 26])
def test_a_step_at_midnight_is_followed_like_any_other(factor, rows):
    assert next_day(load(factor, MIDNIGHT), MIDNIGHT + rows)[0] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("days_since", [1, 2, 3])
def test_a_shift_of_daily_rows_is_undone_by_the_first_row_back(days_since, rng):
    table = pd.DataFrame({"time": pd.date_range("2023-06-01", periods=200 + days_since)})
    table["y"] = rng.normal(100, 2, len(table))
    table.loc[191:199, "y"] *= 0.3
    forecaster = fc.Forecaster(7, target="y").fit(table[:190])
    assert forecaster.check(table[:200])["kind"].tolist() == ["level_shift"]
    assert forecaster.check(table)["kind"].tolist() == ["temporary_shift"]
    assert forecaster.predict(table)["y"].mean() == pytest.approx(100, rel=0.03)


def test_check_lists_a_holiday_that_has_ended():
    table = load(0.5, MIDNIGHT, MIDNIGHT + 24)
    (found,) = fitted().check(table).itertuples()
    times = table["time"][[MIDNIGHT, MIDNIGHT + 23]]
    assert (found.kind, found.first, found.last) == ("temporary_shift", *times)


def test_a_backtest_across_a_holiday_is_what_predict_gives():
    table = load(0.6, MIDNIGHT, MIDNIGHT + 24)[: MIDNIGHT + 60]
    result = fc.backtest(fitted(), table, start=MIDNIGHT - 6, stride=6, level=80)
    for cutoff, made in result.forecasts.groupby("cutoff"):
        expected = result.forecaster.predict(table[table["time"] <= cutoff], level=80)
        made = made[list(expected)].reset_index(drop=True)
        pd.testing.assert_frame_equal(made, expected, rtol=1e-6)


def office(change, rng):
    first, last = (pd.Timestamp(change) + pd.Timedelta(days=n) for n in (-30, 3))
    time = pd.date_range(first, last, freq="15min", tz="Europe/Berlin")
    y = 100 + 50 * ((time.hour >= 8) & (time.hour < 17)) + rng.normal(0, 0.5, len(time))
    return pd.DataFrame({"time": time, "y": y})


@pytest.mark.parametrize("change", ["2025-03-30", "2025-10-26"])
def test_a_change_of_the_clocks_is_no_change_of_level(change, rng):
    table, forecaster = office(change, rng), fc.Forecaster(48, target="y", model="seasonal_naive")
    assert forecaster.check(table).empty
    assert forecaster.check(table.assign(y=1000.0 + table.index)).empty
    result = fc.backtest(forecaster, table, start=30 * 96, stride=12)
    assert np.abs(result.forecasts["y"] - result.forecasts["y_actual"]).max() < 4


def smooth_load(rng):
    time = pd.date_range("2025-09-25", "2025-11-12", freq="30min", tz="Europe/Berlin")
    weather = lfilter([1], [1, -1.9, 0.9025], rng.normal(size=len(time)))
    return pd.DataFrame({"time": time, "y": 100 + 3 * weather / weather.std()})


def test_a_timer_that_ignores_the_clocks_is_no_change_of_level(rng):
    table = smooth_load(rng)
    utc = table["time"].dt.tz_convert("UTC")
    table["y"] += (
        8 * np.clip(1 - (utc.dt.hour + utc.dt.minute / 60) / 10, 0, 1) * (utc.dt.day_of_week == 1)
    )
    # The weather turns just as the timer first comes on at another local time.
    table["y"] += np.clip(
        (utc - pd.Timestamp("2025-10-28", tz="UTC")) / pd.Timedelta("30min"), 0, 12
    )
    table.loc[len(table) - 30 :, "y"] *= 1.3
    found = fc.Forecaster(48, target="y").check(table)
    assert found["first"].tolist() == [table["time"].iloc[-30]]


def test_the_week_after_a_holiday_is_no_change_of_level():
    table = smooth_load(np.random.default_rng(0))[: 48 * 30]
    hours, holiday = table.index % 48 / 2, table.index // 48 == 18
    is_working = (hours >= 7) & (table["time"].dt.day_of_week < 5) & ~holiday
    table["y"] += 15 * (23 - hours) / 16 * is_working
    found = fc.Forecaster(48, target="y").check(table)
    assert (found["first"] < table["time"][48 * 20]).all()


@pytest.mark.parametrize("change", ["2025-03-30", "2025-10-26"])
def test_a_level_is_restated_across_a_change_of_the_clocks(change, rng):
    table, forecaster = office(change, rng), fc.Forecaster(48, target="y", model="seasonal_naive")
    moved = table.assign(y=table["y"] * np.where(table.index < len(table) - 100, 1, 2))
    found = forecaster.fit(table).check(moved)
    assert found[["first", "kind"]].to_numpy().tolist() == [
        [table["time"].iloc[-100], "level_shift"]
    ]
    restated = forecaster.fitted_.cleaner.clean(history_of(forecaster, moved)).panel.targets[0]
    np.testing.assert_allclose(restated, 2 * table["y"], rtol=0.02)
