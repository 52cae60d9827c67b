"""Paths keep the dependence of the errors, and the marginals of predict."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcast as fc
from fastcast.forecast.paths.dependence import StepCovariance
from fastcast.modelfile.file import ModelFile
from tests.examples_of_models import FOLDER
from tests.forecast.paths.support import (
    Forecaster,
    correlation,
    cube,
    fitted,
    hourly,
    lasting_noise,
    weather_and_meters,
)
from tests.support import panel


@pytest.fixture(scope="module")
def model():
    return fitted(weather_and_meters(6, 3000), model="auto")


def test_paths_have_the_rows_the_mean_and_the_quantiles_of_predict(model):
    levels = (0.02, 0.1, 0.5, 0.75, 0.95)
    forecast, paths = model.predict(quantiles=levels), model.sample(3)
    assert list(paths) == ["id", "time", "path", "y"]
    for _, path in paths.groupby("path"):
        keys = path[["id", "time"]].reset_index(drop=True)
        pd.testing.assert_frame_equal(keys, forecast[["id", "time"]])
    values = cube(model, 20_000).reshape(20_000, -1)
    assert np.abs(values.mean(axis=0) - forecast["y"]).max() < 0.04
    for level in levels:
        below = (values < forecast[f"y_q{100 * level:g}"].to_numpy()).mean(axis=0)
        assert np.abs(below - level).max() < 0.025


def test_the_seed_decides(model):
    pd.testing.assert_frame_equal(model.sample(5), model.sample(5, random_state=0))
    assert (model.sample(5)["y"] != model.sample(5, random_state=1)["y"]).all()


@pytest.mark.parametrize("horizon", [24, 200])
@pytest.mark.parametrize("persistence", [0, 0.8])
def test_steps_go_together_as_the_errors_do(horizon, persistence, rng):
    paths = cube(fitted(hourly(lasting_noise(rng, (1, 20_000), persistence)), horizon))[..., 8:]
    for lag in (1, 4):
        found = correlation(paths[..., lag:], paths[..., :-lag])
        assert found == pytest.approx(persistence**lag, abs=0.08)


@pytest.mark.parametrize("horizon", [12, 100])
def test_targets_go_together_as_their_errors_do(horizon, rng):
    noise = rng.normal(size=(3, 1, 5000))
    table = hourly(noise[0]).assign(
        opposite=hourly(0.6 * noise[1] - 0.8 * noise[0])["y"], apart=hourly(noise[2])["y"]
    )
    model = fitted(table, horizon, target=["y", "opposite", "apart"])
    y, opposite, apart = (cube(model, 1000, name) for name in model.target)
    assert correlation(y, opposite) == pytest.approx(-0.8, abs=0.08)
    assert correlation(y, apart) == pytest.approx(0, abs=0.08)


def test_each_pair_of_series_has_its_own_correlation(rng):
    north, south, *own = rng.normal(size=(8, 4000))
    noise = 0.9 * np.array([north, north, -north, south, south, 0 * south]) + 0.44 * np.array(own)
    paths = cube(fitted(hourly(noise)))
    found = [
        correlation(paths[:, a], paths[:, b]) for a, b in [(0, 1), (0, 2), (3, 4), (0, 3), (4, 5)]
    ]
    np.testing.assert_allclose(found, [0.8, -0.8, 0.8, 0, 0], atol=0.12)


def test_what_series_share_lasts_longer_than_their_own_noise(model):
    paths = cube(model)[..., 8:]
    total = paths.sum(axis=1)
    assert correlation(paths[..., 1:], paths[..., :-1]) == pytest.approx(0.4, abs=0.1)
    assert correlation(total[:, 1:], total[:, :-1]) == pytest.approx(0.69, abs=0.1)


def test_unseen_series_go_together_as_the_seen_ones_do(model):
    table = weather_and_meters(4, 1500, seed=1).replace({"id": {2: 100, 3: 101}})
    paths = cube(model, history=table)[..., 8:]
    for a, b in [(0, 1), (1, 2), (2, 3)]:
        assert correlation(paths[:, a], paths[:, b]) == pytest.approx(0.5, abs=0.1)


def test_a_model_of_one_series_says_that_it_assumes_the_rest():
    table = weather_and_meters(2, 600)
    with pytest.warns(fc.DataWarning, match="is assumed"):
        paths = cube(fitted(table[table["id"] == 0]), history=table)
    assert 0.1 < correlation(paths[:, 0], paths[:, 1]) < 0.4


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_a_stale_series_shares_the_errors_of_the_same_times(rng):
    table = hourly(0.9 * rng.normal(size=3000) + 0.44 * rng.normal(size=(2, 3000)))
    paths = cube(fitted(table), history=table[:-5])
    assert correlation(paths[:, 0, :-5], paths[:, 1, 5:]) > 0.7
    assert abs(correlation(paths[:, 0], paths[:, 1])) < 0.15


def test_nights_stay_zero_and_days_stay_above_it(rng):
    sun = np.maximum(0, np.sin(np.arange(2400) * np.pi / 12) - 0.1)
    model = fitted(panel(sun * rng.random((2, 100)).repeat(24, axis=1) ** 2, "h"), model="auto")
    paths = cube(model, 500)
    assert (paths[..., sun[:24] == 0] == 0).all()
    assert paths.min() == 0
    assert list(paths.max(axis=0).ravel() > 0) == list(model.predict()["y"] > 0)


def test_rare_sales_keep_their_mean(rng):
    sales = rng.poisson(rng.uniform(0.02, 1, (30, 1)), (30, 200)).astype(float)
    model = fitted(panel(sales), 7, model="auto")
    paths = cube(model, 5000)
    assert paths.min() == 0
    assert paths.sum(axis=(1, 2)).mean() == pytest.approx(model.predict()["y"].sum(), rel=0.01)


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("horizon", [1, 3, 100])
@pytest.mark.parametrize(
    "values",
    [
        np.ones((1, 2)),
        np.zeros((3, 40)),
        np.arange(120.0).reshape(3, 40),
        np.tile(np.arange(50.0) % 7, (2, 1)),
    ],
    ids=["short", "zeros", "lines", "twins"],
)
def test_degenerate_tables_have_finite_paths(values, horizon):
    model = fitted(panel(values), horizon, model="auto")
    assert np.isfinite(cube(model, 3)).all()
    assert model.aggregate("max", per="W", level=80).notna().all(axis=None)


def test_the_variance_of_the_waves_is_that_of_their_draws(rng):
    slow, fast = rng.normal(size=(2, 4, 8)), 3 * rng.random((2, 7))
    covariance = StepCovariance(slow / 3, fast, np.array([[1, 0], [0.6, 0.8]]))
    np.testing.assert_allclose(covariance.draw(100_000, rng).var(axis=2), covariance.variance, 0.02)


def test_a_saved_model_has_the_same_paths_from_a_small_record(tmp_path):
    model = fitted(weather_and_meters(3, 4000), 720, model="seasonal_naive")
    model.save(tmp_path / "model", trainable=False)
    arrays = ModelFile.read(tmp_path / "model").arrays
    assert 0 < sum(each.nbytes for name, each in arrays.items() if "dependence" in name) < 50_000
    loaded = Forecaster(720, target="y")
    loaded.fitted_ = fc.load(tmp_path / "model").fitted_
    pd.testing.assert_frame_equal(loaded.sample(2), model.sample(2), check_exact=True)


def test_an_older_file_has_plain_totals_and_asks_for_a_refit():
    model = Forecaster(1, target="y")
    model.fitted_ = fc.load(FOLDER / "v3-forecaster-naive.safetensors").fitted_
    future = model.make_future().assign(b=0.5, tariff="night", sale=True)
    totals = model.aggregate(future=future)
    np.testing.assert_array_equal(totals["load"], model.predict(future=future)["load"])
    for call in (partial(model.sample, 1), partial(model.aggregate, level=80)):
        with pytest.raises(ValueError, match="Fit it again"):
            call(future=future)


def test_paths_come_back_in_the_kind_of_table_that_went_in(model):
    table = weather_and_meters(2, 1500).astype({"id": str})
    paths = model.sample(2, pl.from_pandas(table))
    assert paths.schema["id"] == pl.String
    np.testing.assert_array_equal(paths["y"], model.sample(2, table)["y"])


def test_wrong_arguments(model):
    with pytest.raises(ValueError, match="n must be at least 1"):
        model.sample(0)
    with pytest.raises(TypeError, match="random_state must be a whole number"):
        model.sample(1, random_state=0.5)
    with pytest.raises(ValueError, match="Draw fewer"):
        model.sample(10**12)
    with pytest.raises(ValueError, match="two columns named 'path'"):
        fitted(weather_and_meters(1, 300).rename(columns={"y": "path"}), target="path").sample(1)
