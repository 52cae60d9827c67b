"""Ids of every type come back from a model file as they went in."""

from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fastcast as fc


def fitted(ids, dtype=None):
    days = pd.date_range("2025-01-06", periods=30)
    labels = pd.Series([each for each in ids for _ in days], dtype=dtype)
    table = pd.DataFrame({"id": labels, "day": [*days, *days], "y": np.arange(60.0)})
    model = fc.Forecaster(1, target="y", id="id", time="day", model="seasonal_naive")
    return model.fit(table), table


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize(
    "ids",
    [
        [(1, "a"), (2, "b")],
        [("a", date(2020, 1, 1)), ("b",)],
        [date(2020, 1, 1), date(2020, 1, 2)],
        list(pd.to_datetime(["2020-01-01", "2020-07-01"]).tz_localize("Europe/Berlin")),
        [time(1), time(2, 30)],
        [Decimal("1.10"), Decimal(2)],
        [b"\x00", b"\xff"],
    ],
    ids=str,
)
def test_ids_keep_their_values(tmp_path, ids, dtype):
    model, table = fitted(ids, dtype)
    model.save(tmp_path / "model")
    for history in (None, table):
        forecast = fc.load(tmp_path / "model").predict(history)
        assert list(forecast["id"]) == ids
        pd.testing.assert_frame_equal(forecast, model.predict(history))


def test_ids_that_a_file_cannot_hold_are_named(tmp_path):
    model, _ = fitted(pd.period_range("2020", periods=2, freq="M"))
    with pytest.raises(ValueError, match=r"ids or labels of type Period.*astype\(str\)"):
        model.save(tmp_path / "model")
