"""The expected value of series that are often zero adds up to what they really give."""

import numpy as np
import pytest

import fastcast as fc
from tests.support import assert_close, panel

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


def fitted(values, model="elm"):
    return fc.Forecaster(14, target="y", id="id", model=model).fit(panel(values * 1.0))


def means(forecaster, *history):
    return forecaster.predict(*history)["y"].to_numpy().reshape(-1, 14)


@pytest.mark.parametrize(
    "model, rate",
    [("auto", 0.03), ("network", 0.005), ("theta", 0.03), ("linear", 0.03), ("elm", 0.005)],
)
def test_rare_counts_add_up(model, rate, rng):
    sales = rng.poisson(rate, (300, 300))
    assert means(fitted(sales, model)).mean() == pytest.approx(sales.mean(), rel=0.1)


def test_slow_and_quick_sellers_add_up_apart_whatever_their_sizes(rng):
    rates, sizes = np.repeat([0.02, 0.3, 5], 100)[:, None], rng.uniform(1, 50, (300, 1))
    sales = rng.poisson(rates, (300, 300)) * rng.gamma(2, 0.5, (300, 300))
    ratios = means(fitted(sales * sizes)) / sizes / rates
    assert ratios.reshape(3, -1).mean(axis=1) == pytest.approx(1, rel=0.1)


def test_one_series_is_forecast_at_its_rate(rng):
    sales = rng.poisson(0.05, (1, 3000))
    assert means(fitted(sales, "auto")).mean() == pytest.approx(0.05, rel=0.25)


def test_fading_sales_are_not_forecast_at_their_old_rate(rng):
    rates = 0.5 * np.exp(-np.arange(314) / 150)
    forecast = means(fitted(rng.poisson(rates[:300], (400, 300))))
    assert forecast.mean() == pytest.approx(rates[300:].mean(), rel=0.15)


def test_a_product_that_has_ended_and_one_that_never_sold_get_next_to_nothing(rng, tmp_path):
    sales = rng.poisson(0.5, (60, 300)) * 1.0
    sales[0, -60:] = sales[1] = 0
    forecaster = fitted(sales)
    forecaster.save(tmp_path / "m")
    forecast = means(fc.load(tmp_path / "m"))
    assert forecast[0].max() < 0.05
    assert forecast[1].max() == 0
    assert_close(means(forecaster, panel(1000 * sales[:5])), 1000 * forecast[:5], 1e-6)


def test_zeros_that_the_members_foresee_are_left_to_them(rng):
    sales = rng.poisson(50, (5, 300)) * (np.arange(300) % 7 < 4)
    assert fitted(sales).fitted_.ensemble.rates is None


def test_a_known_closure_stays_low_among_rare_sales(rng):
    is_closed = (rng.random(414) < 0.1) | (np.arange(414) == 409)
    table = panel(1.0 * rng.poisson(0.1 * ~is_closed, (100, 414)))
    table["closed"], is_past = np.tile(1.0 * is_closed, 100), table.index % 414 < 400
    forecaster = fc.Forecaster(14, target="y", id="id", known="closed").fit(table[is_past])
    forecast = forecaster.predict(future=table[~is_past].drop(columns="y"))
    steps = forecast["y"].to_numpy().reshape(-1, 14).mean(axis=0)
    assert steps[is_closed[400:]].mean() < 0.025
    assert steps[~is_closed[400:]].mean() == pytest.approx(0.1, rel=0.1)
