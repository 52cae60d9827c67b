"""A daily series that stands out on a day of the month is forecast to do so again."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.support import panel

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

# The last 14 days hold the end of a February.
DAYS = pd.date_range(end="2023-03-05", periods=600)


def forecaster(model="theta", **options):
    return fc.Forecaster(14, target="y", id="id", model=model, **options)


def table_of(expected, rng, time=DAYS):
    return panel(expected + rng.normal(0, 2, expected.shape), time.freq, time[0])


def worst_miss(forecast, expected):
    return np.abs(forecast["y"].to_numpy() - expected[:, -14:].ravel()).max()


@pytest.mark.parametrize("model", ["auto", "theta"])
def test_each_series_keeps_its_own_days(model, rng, tmp_path):
    peaks = [DAYS.is_month_end, DAYS.day <= 2, -0.5 * (DAYS.day == 25), 0 * DAYS.day]
    expected = (1 + np.array(peaks)) * np.where(DAYS.dayofweek < 5, 100, 80)
    table = table_of(expected, rng)
    forecaster(model).fit(table[table["time"] < DAYS[-50]]).save(tmp_path / "m")
    fitted = fc.load(tmp_path / "m").update(table[table["time"].isin(DAYS[-50:-14])])
    assert worst_miss(fitted.predict(), expected) < 6
    assert np.abs(fitted.explain()["baseline"] - 94).max() < 4


def test_the_last_business_day_of_a_series_around_zero(rng):
    time = pd.bdate_range(end="2023-05-05", periods=400)
    expected = 30.0 * time.isin(pd.date_range(time[0], time[-1], freq="BME"))[None]
    assert worst_miss(forecaster().fit(table_of(expected, rng, time)[:-14]).predict(), expected) < 3


def test_an_unseen_series_does_as_most_do(rng):
    expected = np.tile(100.0 + 100 * DAYS.is_month_end, (4, 1))
    table = table_of(expected, rng).query("time < @DAYS[-14]")
    fitted = forecaster().fit(table[table["id"] < 3])
    assert worst_miss(fitted.predict(table[-60:]), expected[3:]) < 5


def test_a_known_covariate_keeps_its_effect_when_it_moves(rng):
    is_on = np.where(DAYS[-14] > DAYS, DAYS.day == 1, DAYS.day == 23)
    expected = 100.0 + 50 * is_on[None]
    table = table_of(expected, rng).assign(offer=1.0 * is_on)
    fitted = forecaster("linear", known="offer").fit(table[:-14])
    assert worst_miss(fitted.predict(future=table[-14:].drop(columns="y")), expected) < 8


def test_chance_and_a_smooth_wave_make_no_such_day(rng):
    shape = 30, 600
    noise = [rng.lognormal(0, 1, shape), rng.poisson(0.1, shape), rng.normal(size=shape).cumsum(1)]
    noise.append(100 + 20 * np.sin(2 * np.pi * np.arange(600) / 30.44) + rng.normal(size=shape))
    assert forecaster().fit(panel(np.vstack(noise))).fitted_.ensemble.month_days is None
