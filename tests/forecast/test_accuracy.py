"""What a forecaster learns, and that it never sees its future."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.forecast.demo import demo_table
from tests.support import assert_close, load_table, meters, tiny_transformer

pytestmark = pytest.mark.filterwarnings("ignore:MAPE is undefined")

MODELS = {
    **{
        name: name
        for name in ("auto", "network", "theta", "elm", "polynomial", "linear", "seasonal_naive")
    },
    "transformer": tiny_transformer(),
    "classic": tiny_transformer(classic=True),
    "configured": fc.FeatureRidge(fc.ELMFeatures(30, activation="relu"), alpha=[1, 10]),
}
EVERY_MODEL = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def against_naive(table, horizon, **options):
    """The mean absolute error, as a share of seasonal naive's."""
    mae = fc.backtest(fc.Forecaster(horizon, **{"target": "y"} | options), table).metrics["mae"]
    return mae[0] / mae[1]


@EVERY_MODEL
@pytest.mark.parametrize("many", [False, True])
def test_nothing_after_the_cutoff_changes_a_forecast(model, many, rng):
    table = (meters(2, 500) if many else load_table(500)).assign(wind=lambda t: rng.random(len(t)))
    cutoff = table["time"][400]
    table.loc[table["time"].between(table["time"][397], table["time"][399]), ["load", "wind"]] = (
        np.nan
    )
    changed, later = table.copy(), table["time"] >= cutoff
    changed.loc[later, ["load", "wind"]] = rng.normal(0, 1e4, (later.sum(), 2))
    forecaster = fc.Forecaster(
        6,
        target="load",
        id="meter" if many else None,
        observed="wind",
        known="temperature",
        model=model,
    )
    with pytest.warns(fc.DataWarning, match="Filled"):
        results = [
            fc.backtest(forecaster, each, cutoff, 1000, level=80) for each in (table, changed)
        ]
    first, second = (result.forecasts.drop(columns="load_actual") for result in results)
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert len(first) == 6 * (1 + many)


@EVERY_MODEL
def test_a_backtest_forecast_is_what_predict_gives_from_that_history(model):
    table = load_table(900)
    result = fc.backtest(
        fc.Forecaster(5, target="load", known="temperature", model=model), table, level=90
    )
    forecaster = result.forecaster
    for origin, history in ((720, None), (800, table[:800])):
        predicted = forecaster.predict(history, table[origin:], level=90)
        backtested = result.forecasts[result.forecasts["cutoff"] == table["time"][origin - 1]]
        pd.testing.assert_frame_equal(
            predicted, backtested[list(predicted)].reset_index(drop=True), rtol=1e-6
        )
    assert list(predicted) == ["time", "load", "load_lo_90", "load_hi_90", "status"]


def test_the_demo_is_accurate_and_its_intervals_cover():
    forecaster = fc.Forecaster(24, target="load", known=["temperature", "holiday"])
    ours, naive = fc.backtest(
        forecaster, demo_table(), stride=5, level=(80, 95)
    ).metrics.itertuples()
    assert ours.mape < 1.6 < 4 < naive.mape
    assert abs(ours.coverage_80 - 80) < 5
    assert abs(ours.coverage_95 - 95) < 3


def test_back_ends_agree_on_a_fitted_default_model(backend):
    table = load_table(406)
    with fc.use_backend("native"):
        forecaster = fc.Forecaster(6, target="load", known="temperature").fit(table[:400])
        expected = forecaster.predict(future=table[400:], level=80).filter(like="load")
    assert_close(
        forecaster.predict(future=table[400:], level=80).filter(like="load"), expected, 1e-5
    )


def test_the_default_model_trains_without_the_extension():
    forecaster, results = fc.Forecaster(6, target="load", known="temperature"), {}
    for name in ("numba", "native"):
        with fc.use_backend(name):
            results[name] = fc.backtest(forecaster, load_table(700))
    # The network trains in float32, so the back ends' rounding grows with each step.
    assert_close(results["numba"].forecasts["load"], results["native"].forecasts["load"], 1e-3)
    ours, naive = results["numba"].metrics["mae"]
    assert ours == pytest.approx(results["native"].metrics["mae"][0], rel=5e-3)
    assert ours < 0.4 * naive


def test_back_ends_agree(backend):
    table = load_table(400)
    forecaster = fc.Forecaster(3, target="load", lookback=24, transform="log", model="elm+theta")
    forecast = forecaster.fit(table).predict()["load"]
    with fc.use_backend("native"):
        assert_close(forecast, forecaster.fit(table).predict()["load"], 1e-7)


def series(kind, rng):
    """(values, freq, horizon, the largest error allowed as a share of seasonal naive's)."""
    t, noise = np.arange(3000), rng.normal(size=3000)
    day = np.sin(2 * np.pi * t / 24)
    sun = np.maximum(day, 0) * np.repeat(rng.uniform(0.2, 1, 125), 24)
    return {
        "solar": (sun, "h", 24, 0.9),
        "net load": (1 - 3 * sun + noise / 10, "h", 24, 0.9),
        "trend": (t / 2 + 10 * day + noise, "h", 24, 0.15),
        "falling trend": (900 - t / 2 + 10 * day + noise, "h", 24, 0.15),
        "growth": (np.exp(t / 600) * (5 + day + noise / 20), "h", 24, 0.5),
        "ten minutes": (5 + np.sin(2 * np.pi * t / 144) + noise / 5, "10min", 36, 0.8),
        "daily": ((50 + 9 * (t % 7 < 5) + 8 * np.sin(t / 58.1) + noise)[:1200], "D", 14, 0.65),
        "short daily": ((50 + 9 * (t % 7 < 5) + noise)[:70], "D", 7, 0.9),
        "monthly": ((100 + t + 9 * np.sin(t * np.pi / 6) + noise)[:72], "MS", 6, 0.4),
        "random walk": (np.cumsum(noise)[:900], "D", 5, 0.75),
        "level shift": (10 + day + noise / 5 + 30 * (t > 2600), "h", 12, 0.4),
        "spikes": (10 + day + noise / 5 + 300 * np.isin(t, [500, 1200, 1900]), "h", 24, 0.8),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "solar",
        "net load",
        "trend",
        "falling trend",
        "growth",
        "ten minutes",
        "daily",
        "short daily",
        "monthly",
        "random walk",
        "level shift",
        "spikes",
    ],
)
def test_defaults_beat_seasonal_naive(kind, rng):
    values, freq, horizon, allowed = series(kind, rng)
    table = pd.DataFrame({"y": values}, pd.date_range("2015-01-01", periods=len(values), freq=freq))
    assert against_naive(table, horizon) < allowed


def test_intermittent_sales_come_near_the_least_squared_error(rng):
    """The absolute error would favour a forecast of zero."""
    table = pd.DataFrame({"y": rng.poisson(0.1, 900)}, pd.date_range("2015-01-01", periods=900))
    result = fc.backtest(fc.Forecaster(7, target="y"), table)
    least = np.sqrt(np.square(result.forecasts["y_actual"] - 0.1).mean())
    assert result.metrics["rmse"][0] < 1.03 * least


@pytest.mark.parametrize("values", [np.zeros(200), np.full(200, 7.5), np.tile([1.0, 5, 2, 9], 50)])
def test_constant_and_exactly_periodic_series(values):
    forecast = fc.Forecaster(8, target="y").fit(pd.DataFrame({"y": values})).predict(level=80)
    for name in ("y", "y_lo_80", "y_hi_80"):
        np.testing.assert_allclose(forecast[name], values[:8], atol=1e-4)


@pytest.mark.parametrize("period", [5, 24, 60])
def test_a_season_is_found_without_dates(rng, period):
    values = np.sin(2 * np.pi * np.arange(1500) / period) + rng.normal(size=1500) / 10
    assert (
        fc.Forecaster(4, target="y", model="seasonal_naive")
        .fit(pd.DataFrame({"y": values}))
        .season_
        == period
    )


def test_nonlinear_dynamics_are_learned():
    values = [0.3]
    for _ in range(1500):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    assert against_naive(pd.DataFrame({"y": values}), 1) < 0.05


@pytest.mark.parametrize("drop", [100, 130, 1000])
@pytest.mark.parametrize("model", ["auto", "elm"])
def test_fitted_on_positive_load_it_forecasts_from_zero_and_below(drop, model):
    table = load_table()
    forecaster = fc.Forecaster(24, target="load", transform="log", model=model).fit(table[:1000])
    lower = table.assign(load=table["load"] - drop)
    actual, yesterday = (lower["load"].to_numpy()[at : at + 24] for at in (1400, 1376))
    error = np.abs(forecaster.predict(lower[:1400])["load"] - actual).mean()
    assert error < 0.5 * np.abs(yesterday - actual).mean()


def test_covariates_of_every_type_are_used(rng):
    n = 1500
    table = pd.DataFrame({"lead": rng.normal(size=n), "promo": rng.random(n) < 0.2})
    table["tariff"] = rng.choice(["peak", "Off ", "shoulder"], n)
    table["event"] = np.where(rng.random(n) < 0.1, "match", None)
    effects = (
        table["tariff"].map({"peak": 0, "Off ": 6, "shoulder": 2}) + 4 * table["event"].notna()
    )
    table["y"] = (
        3 * table["lead"].shift(3, fill_value=0)
        + 5 * table["promo"]
        + effects
        + rng.normal(size=n) / 10
    )
    assert against_naive(table, 3, observed="lead", known=["promo", "tariff", "event"]) < 0.05


def test_one_target_can_lead_another(rng):
    table = pd.DataFrame({"a": rng.normal(size=1200)})
    table["b"] = 1000 * table["a"].shift(2, fill_value=0) + rng.normal(size=1200)
    result = fc.backtest(fc.Forecaster(2, target=["a", "b"]), table)
    assert result.metrics.set_index(["model", "target"])["mae"]["auto", "b"] < 20
    assert result.forecaster.info()["sharing"] == "separate"


@pytest.mark.parametrize("count", [3, 14])
@pytest.mark.parametrize("size", [1e-4, 1, 1e5])
def test_unseen_series_of_any_size(count, size):
    forecaster = fc.Forecaster(12, target="load", id="meter", known="temperature").fit(
        meters(count)
    )
    new = load_table(412, seed=99).assign(meter="new").eval(f"load = load * {size}")
    forecast = forecaster.predict(new[:400], new[400:])
    assert set(forecast["meter"]) == {"new"}
    assert np.abs(forecast["load"] / new["load"][400:].values - 1).mean() < 0.03


def test_series_that_answer_a_covariate_differently(rng):
    x = rng.normal(size=(2, 800))
    tables = [
        pd.DataFrame({"id": i, "x": x[i], "y": f(x[i])})
        for i, f in enumerate([np.abs, np.negative])
    ]
    assert against_naive(pd.concat(tables), 4, id="id", known="x") < 0.1


def weekly(change, rows=400):
    t, noise = np.arange(rows), np.random.default_rng(0).normal(size=rows)
    values = change(100 + 10 * np.sin(2 * np.pi * t / 7) + noise, t)
    return pd.DataFrame({"y": values}, pd.date_range("2022-01-03", periods=rows))


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda y, t: y * (t > 200),
        lambda y, t: y + 1e3 * (t == 300),
        lambda y, t: y + 1e5 * (t == 300),
        lambda y, t: y + 1e3 * (t == 200),
        lambda y, t: y * ((t < 260) | (t > 300)),
    ],
    ids=[
        "older meter",
        "late spike",
        "huge spike",
        "early spike",
        "zeros for an outage",
    ],
)
def test_glitches_in_the_history_do_little_harm(change):
    # Seasonal naive has the noise twice, so no forecast can expect a share below 0.71.
    assert against_naive(weekly(change), 7) < 0.8


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_a_new_meter_is_learned_once_it_has_a_history():
    young, older = (weekly(lambda y, t: y * (t > 300), rows) for rows in (400, 500))
    # The first fit has 19 rows after the zeros, and the second 99.
    assert against_naive(young, 7) <= 1
    assert against_naive(older, 7) < 0.85


def test_a_spike_does_not_shrink_the_intervals():
    table = weekly(lambda y, t: y + 1e3 * (t == 200))
    metrics = fc.backtest(fc.Forecaster(7, target="y"), table, stride=1, level=80).metrics
    assert 72 < metrics["coverage_80"][0] < 88
    assert metrics["mae"][0] < 0.8 * metrics["mae"][1]


def test_scattered_holes_cost_only_their_own_steps(rng):
    # A week's errors move together, so it takes many weeks to size a band and to judge it.
    table = load_table(15_000).eval("load = load + 0.05 * index")
    holed = table.assign(load=table["load"].mask(rng.random(len(table)) < 0.05))
    forecaster = fc.Forecaster(168, target="load", known="temperature", model="linear")
    with pytest.warns(fc.DataWarning, match="Filled"):
        clean, broken = (
            fc.backtest(forecaster, each, stride=11, level=80).metrics for each in (table, holed)
        )
    assert broken["mae"][0] < 1.15 * clean["mae"][0]
    assert broken["mae"][0] < 0.3 * broken["mae"][1]
    assert 72 < broken["coverage_80"][0] < 88


def test_a_drizzle_counts_beside_rare_downpours(rng):
    """Any rain at all halves the rentals."""
    time = pd.date_range("2024-01-01", periods=3000, freq="h")
    is_wet = (rng.random(750) < 0.15).repeat(4)
    rain = is_wet * rng.lognormal(0, 2.5, 3000)
    usual = 100 + 60 * np.sin(2 * np.pi * time.hour.to_numpy() / 24)
    rentals = usual * np.where(is_wet, 0.5, 1) + rng.normal(0, 3, 3000)
    table = pd.DataFrame({"time": time, "rain": rain, "y": rentals})
    assert against_naive(table, 24, known="rain") < 0.35
