"""One bad series does not decide how the others are modelled."""

import numpy as np
import pandas as pd

import fastcast as fc


def test_a_series_that_goes_negative_leaves_the_others_their_transform(rng):
    t = np.arange(400)
    levels = np.exp(np.cumsum(rng.normal(0, 0.05, (5, 400)), axis=1))
    values = levels * np.exp(np.sin(2 * np.pi * t / 7) + rng.normal(0, 0.02, (5, 400)))
    values[-1] = rng.normal(size=400)
    time = np.tile(pd.date_range("2022-01-01", periods=400), 5)
    table = pd.DataFrame({"id": np.arange(5).repeat(400), "time": time, "y": values.ravel()})
    forecaster = fc.Forecaster(7, target="y", id="id", model="linear", clean=False).fit(table)
    assert "log" in forecaster.info()["transform"]
    assert forecaster.predict()["y"][-7:].abs().max() < 3
