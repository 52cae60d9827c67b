"""Spikes and drops that other faults, chance or a short history could hide."""

import numpy as np
import pytest

import fastcast as fc
from tests.series.cleaning.samples import clean_table, fitted, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


def rows_found(table, **options):
    found = fc.Forecaster(1, target="y", **options).check(table)
    spans = zip(found["first"], found["last"], strict=True)
    return sorted(row for span in spans for row in np.flatnonzero(table["time"].between(*span)))


def test_a_meter_that_often_spikes_has_no_such_nature(rng):
    table = clean_table("h")
    rows = [*sorted(5 * rng.choice(np.arange(1, 290), 14, replace=False)), len(table) - 1]
    table.loc[rows, "y"] *= 3
    assert rows_found(table) == rows


def test_a_machine_that_is_seldom_on_makes_no_spikes(rng):
    table = clean_table("h")
    for first in 9 * rng.choice(np.arange(1, 160), 10, replace=False):
        table.loc[first : first + 2, "y"] += 400
    assert "spike" not in set(fc.Forecaster(1, target="y").check(table)["kind"])


@pytest.mark.parametrize("later", [1, 24, 168])
def test_one_fault_does_not_hide_the_next(later):
    table = clean_table("h")
    rows = [len(table) - 1 - later, len(table) - 1]
    table.loc[rows, "y"] *= [3, 3 * (later > 1)]
    assert rows_found(table) == rows


@pytest.mark.parametrize("rows", [1, 2])
def test_the_newest_readings_near_zero_are_lost_in_a_noisy_series(rows, rng):
    table = table_of(np.r_[rng.normal(100, 10, 400), [2.5, 3.1][:rows]], "D")
    assert rows_found(table) == list(range(400, 400 + rows))


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("factor", [0.65, 1.35])
def test_a_jump_too_new_to_judge_is_not_passed_as_sound(rows, factor, rng):
    table = table_of(rng.normal(100, 3, 500), "D")
    table.loc[[200, *range(500 - rows, 500)], "y"] *= factor
    assert rows_found(table) == list(range(500 - rows, 500))


def test_the_first_season_of_a_growing_series_is_no_spike(rng):
    t = np.arange(36)
    values = (2000 + 40 * t) * np.tile([1, 1.2, 1.2, 1.5], 9) + rng.normal(0, 10, len(t))
    assert rows_found(table_of(values, "QS")) == []


def test_a_young_series_has_its_garbage_found():
    values = np.array([101, 98, 103, 99, 104, 100, 97, 102, 105, 99, 9000.0])
    assert rows_found(table_of(values, "D")) == [10]
    assert rows_found(table_of(np.r_[values[:-1], 130], "D")) == []


def test_a_meter_that_only_ever_sent_a_code_has_no_data():
    table = clean_table("D")
    history = table[:-7].assign(y=9999.0)
    assert set(fitted("D").predict(history, table[-7:])["status"]) == {"no_data"}


def test_a_weather_feed_that_fails_to_zero_is_not_believed():
    table = clean_table("h")
    table["x"] -= 3
    history, future = table[:-24], table[-24:]
    forecaster = fc.Forecaster(24, target="y", known="x", model="elm").fit(history)
    forecast = forecaster.predict(history, future.assign(x=0.0))
    assert forecast["status"][0] == "repaired"
    assert forecast["y"].mean() > forecaster.predict(history, future)["y"].mean() - 5


@pytest.mark.parametrize("weekday", range(7))
@pytest.mark.parametrize("age", [4, 6])
def test_a_step_in_daily_rows_is_followed_whichever_day_it_begins(weekday, age, rng):
    t = np.arange(700 + weekday + age + 7)
    values = 100 * np.where(t % 7 < 5, 1, 0.7) * rng.normal(1, 0.02, len(t))
    forecaster = fc.Forecaster(7, target="y").fit(table_of(values[:700], "D"))
    values[700 + weekday :] *= 1.4
    forecast = forecaster.predict(table_of(values[:-7], "D"), level=80)
    assert np.abs(forecast["y"] / values[-7:] - 1).mean() < 0.08
    assert (forecast.iloc[:, -2] / forecast.iloc[:, -3]).max() < 2
