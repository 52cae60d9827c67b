"""Paths and totals are for the rows that a schedule issues."""

import numpy as np
import pandas as pd
import pytest

from tests.forecast.paths.support import correlation, fitted, weather_and_meters
from tests.support import panel

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


@pytest.fixture(scope="module")
def desk():
    """Bids for tomorrow, from a published covariate that moves both meters."""
    table = weather_and_meters(2, 24 * 330, share=0.8)
    table["time"] = table["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    weather = pd.DataFrame({"time": table["time"].unique()})
    weather["heat"] = np.random.default_rng(1).normal(size=len(weather))
    weather["run"] = weather["time"] - pd.Timedelta("3D")
    table["y"] += 5 * np.tile(weather["heat"], 2)
    early = table["time"] < "2020-10-01"
    schedule = {"issue_time": "10:00", "delay": "10h", "known": "heat", "available_at": "run"}
    model = fitted(table[early], "1D", weather[weather["time"] < "2020-10-01"], **schedule)
    return model, table, weather


@pytest.mark.parametrize(
    ("day", "hours"), [("2020-10-10", 24), ("2020-10-24", 25), ("2020-10-25", 24)]
)
def test_tomorrow_is_one_whole_period(desk, day, hours):
    model, table, weather = desk
    asked = {"history": table, "covariates": weather, "at": f"{day} 10:00"}
    forecast, paths = model.predict(**asked), model.sample(2000, **asked)
    pd.testing.assert_frame_equal(paths.iloc[: 2 * hours, :2], forecast.iloc[:, :2])
    values = paths["y"].to_numpy().reshape(2000, 2, hours)
    assert np.abs(values.mean(axis=0).ravel() - forecast["y"]).max() < 0.12
    assert correlation(values[:, 0], values[:, 1]) == pytest.approx(0.8, abs=0.1)
    assert correlation(values[..., 1:], values[..., :-1]) == pytest.approx(0.64, abs=0.1)
    (total,) = model.aggregate(per="1D", level=80, **asked).itertuples()
    assert (total.time, total.status) == (forecast["time"][0], "ok")
    assert total.y == pytest.approx(forecast["y"].sum(), rel=1e-14)
    sums = values.sum(axis=(1, 2))
    band = np.quantile(sums, [0.1, 0.9])
    np.testing.assert_allclose([total.y_lo_80, total.y_hi_80], band, atol=0.2 * sums.std())


def test_at_brings_a_stale_series_into_the_total(desk):
    model, table, weather = desk
    history = table[(table["id"] == 0) | (table["time"] < "2020-10-08")]
    asked = {"history": history, "covariates": weather, "at": "2020-10-10 10:00"}
    (total,) = model.aggregate(per="1D", **asked).itertuples()
    assert total.status == "stale"
    assert total.y == pytest.approx(model.predict(**asked)["y"].sum(), rel=1e-14)


def test_series_with_horizons_of_different_lengths(rng):
    """One has February ahead, and the other March."""
    table = panel(10 + rng.random((2, 425)), start="2020-01-01")
    model = fitted(table.drop(range(397, 425)), "1M")
    forecast = model.predict()
    assert list(forecast.groupby("id").size()) == [28, 31]
    paths = model.sample(1)
    pd.testing.assert_frame_equal(paths.iloc[:, :2], forecast.iloc[:, :2])
    assert paths["y"].between(8, 13).all()
    totals = model.aggregate(by="id", per="1M", level=80)
    np.testing.assert_allclose(totals["y"], forecast.groupby("id")["y"].sum(), 1e-14)
    assert list(totals["status"]) == ["stale", "ok"]
    assert model.aggregate("max", by="id", per="W")["y"].between(10, 12).all()
