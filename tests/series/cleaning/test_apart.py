"""Faults that are too many, or too long, to stand out from the series' other jumps."""

import numpy as np
import pytest

import fastcast as fc
from tests.series.cleaning.samples import SHAPES, clean_table, fitted, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


def assert_repaired(freq, rows, factor):
    table, horizon = clean_table(freq), SHAPES[freq][2]
    history, future = table[:-horizon], table[-horizon:]
    dirty = history.copy()
    dirty.loc[dirty.index[rows], "y"] *= factor
    found = fitted(freq).check(dirty)
    covered = [
        dirty["time"].between(*each) for each in zip(found["first"], found["last"], strict=True)
    ]
    assert (np.any(covered, axis=0) == (dirty["y"] != history["y"])).all()
    clean, forecast = (fitted(freq).predict(each, future) for each in (history, dirty))
    assert np.abs(forecast["y"] / clean["y"] - 1).mean() < 0.01
    assert forecast["status"][0] == "repaired"


@pytest.mark.parametrize("freq", SHAPES)
@pytest.mark.parametrize("factor", [1e-4, 0.05, 10, 1000])
def test_a_stretch_in_another_unit_is_left_out(freq, factor):
    assert_repaired(freq, slice(-45, -15), factor)


@pytest.mark.parametrize(("freq", "factor"), [("15min", 0), ("h", 0), ("h", 1000), ("D", -1000)])
def test_scattered_faults_do_not_hide_one_another(freq, factor, rng):
    count = SHAPES[freq][1] - SHAPES[freq][2]
    assert_repaired(freq, rng.random(count) < 0.04, factor)


@pytest.mark.parametrize(("freq", "share"), [("D", 0.05), ("D", 0.15), ("MS", 0.08)])
def test_many_zeros_in_coarse_rows_are_lost_readings(freq, share, rng):
    assert_repaired(freq, rng.random(SHAPES[freq][1] - SHAPES[freq][2]) < share, 0)


def test_lost_readings_are_told_from_a_weekly_closure(rng):
    is_open, is_lost = np.arange(700) % 7 != 6, rng.random(700) < 0.05
    table = table_of(rng.normal(100, 3, 700) * is_open * ~is_lost, "D")
    found = fc.Forecaster(7, target="y").check(table)
    days = (found["last"] - found["first"]).dt.days + 1
    assert days.sum() == np.count_nonzero(is_open & is_lost)


def test_real_zeros_in_daily_rows_are_left_alone(rng):
    t = np.arange(1100)
    wave, is_open = 100 + 20 * np.sin(2 * np.pi * t / 7) + rng.normal(size=1100), t % 7 != 6
    series = {
        "slow sales": rng.poisson(2.5, len(t)),
        "lumpy sales": rng.gamma(2, 50, len(t)) * (rng.random(len(t)) < 0.9),
        "orders of one size": rng.normal(100, 3, len(t)) * (rng.random(len(t)) < 0.7),
        "weekends off": wave * (t % 7 < 5),
        "an off season": wave * np.where(abs(t % 365 - 200) < 30 + t // 365, 0.01, 1),
    }
    for name, values in series.items():
        assert "drop" not in set(
            fc.Forecaster(1, target="y").check(table_of(values, "D"))["kind"]
        ), name
    is_open &= rng.random(len(t)) > 0.05
    table = table_of(wave * is_open, "D", hours=is_open * rng.normal(10, 0.1, len(t)))
    assert fc.Forecaster(1, target="y", known="hours").check(table).empty


def test_a_few_readings_near_zero_are_no_new_level():
    assert_repaired("15min", slice(-8, None), 1e-5)


def test_a_new_unit_keeps_the_daily_shape():
    table = clean_table("15min")
    history, future = table[:-24].copy(), table[-24:]
    history.loc[: len(history) - 41, "y"] /= 1000
    forecast = fitted("15min").predict(history, future)
    assert np.abs(forecast["y"].to_numpy() / future["y"] - 1).mean() < 0.03


def test_real_values_far_from_the_rest_are_left_alone(rng):
    t = np.arange(24 * 60)
    is_on = np.repeat(rng.random(len(t) // 3) < 0.05, 3)
    wave = 40 + 10 * np.sin(2 * np.pi * t / 24) + rng.normal(size=len(t))
    series = {
        "a charger on standby": np.where(is_on, 7000, 5) + rng.normal(size=len(t)),
        "prices at their cap": wave + 1500 * is_on * rng.uniform(0.5, 1, len(t)),
        "a nightly job": wave + 9000 * (t % 24 == 3),
        "a nightly stop": wave * (t % 24 != 3),
    }
    for name, values in series.items():
        assert fc.Forecaster(1, target="y").check(table_of(values)).empty, name
    for values in (wave + 9000 * is_on, wave * ~is_on):
        table = table_of(values, on=is_on)
        assert fc.Forecaster(1, target="y", known="on").check(table).empty
        assert not fc.Forecaster(1, target="y").check(table).empty
