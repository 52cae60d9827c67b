"""The ridge's forecasts do not depend on how its sums are rounded."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastcast as fc
from fastcast.forecast.demo import demo_table
from fastcast.forecast.members.ridge import response_samples


def test_rounding_errors_are_no_input(rng):
    """The mean of a window's last day is its level, so only rounding is left of it."""
    hours = np.arange(400)
    values = rng.uniform(1, 9, (14, 1)) * rng.normal(
        3 + np.sin(2 * np.pi * hours / 24), 0.2, (14, 400)
    )
    times = pd.date_range("2024-01-01", periods=400, freq="h")
    table = pd.DataFrame(
        {"id": np.arange(14).repeat(400), "time": np.tile(times, 14), "y": values.ravel()}
    )
    model = fc.Forecaster(6, target="y", time="time", id="id", model="elm", lookback=48).fit(table)
    nudged = table.assign(y=table["y"] * (1 + rng.normal(0, 1e-14, len(table))))
    assert_allclose(model.predict(nudged)["y"], model.predict(table)["y"], rtol=1e-10)


def test_a_response_summed_in_float32_forecasts_as_one_in_float64(monkeypatch):
    table, forecasts = demo_table(days=70), []
    for most in (10**6, response_samples._MOST_IN_DOUBLE):
        monkeypatch.setattr(response_samples, "_MOST_IN_DOUBLE", most)
        model = fc.Forecaster(24, target="load", known="temperature", model="elm").fit(table[:-24])
        forecasts.append(model.predict(future=table[-24:].drop(columns="load"))["load"])
    assert (forecasts[0] != forecasts[1]).any()
    assert_allclose(*forecasts, rtol=1e-5)


def test_a_response_with_a_wild_covariate_is_summed_in_float64(monkeypatch):
    table, forecasts = demo_table(days=70), []
    table.loc[len(table) - 200, "temperature"] = 9999
    model = fc.Forecaster(24, target="load", known="temperature", model="elm", clean=False)
    model.fit(table[:-300])
    for most in (10**6, response_samples._MOST_IN_DOUBLE):
        monkeypatch.setattr(response_samples, "_MOST_IN_DOUBLE", most)
        updated = deepcopy(model).update(table[-300:-24])
        forecasts.append(updated.predict(future=table[-24:].drop(columns="load"))["load"])
    assert_allclose(*forecasts, rtol=1e-12)


def test_a_covariate_too_wild_to_learn_from_is_refused():
    table = demo_table(days=70)
    model = fc.Forecaster(24, target="load", known="temperature", model="elm", clean=False)
    table.loc[len(table) - 200, "temperature"] = 1e12
    with pytest.raises(ValueError, match="Empty that cell"):
        model.fit(table[:-300]).update(table[-300:])
