"""Faults that reach the newest row, where there is nothing after them to compare with."""

import numpy as np
import pytest

import fastcast as fc
from tests.series.cleaning.samples import clean_table, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

TABLE = clean_table("h")[["time", "y"]]


@pytest.fixture(scope="module")
def model():
    return fc.Forecaster(24, target="y", model="linear").fit(TABLE[:1200])


def ending_in(change, rows, end=1400):
    table = TABLE[:end].copy()
    table.loc[end - rows :, "y"] = change(table["y"].to_numpy()[-rows:])
    return table


def judged(model, table):
    forecast = model.predict(table)
    return set(model.check(table)["kind"]), forecast["status"][0], forecast["y"].mean()


@pytest.mark.parametrize(
    ("change", "rows", "kind", "level"),
    [
        (np.negative, 3, "drop", 215),
        (np.negative, 30, "level_shift", -215),
        (lambda y: y - 230, 30, "level_shift", -15),
    ],
)
def test_a_load_that_changes_its_sign_is_repaired_or_followed(model, change, rows, kind, level):
    assert judged(model, ending_in(change, rows)) == (
        {kind},
        "repaired",
        pytest.approx(level, abs=12),
    )


@pytest.mark.parametrize(
    "change", [np.cumsum, lambda y: np.random.default_rng(0).uniform(0, 20_000, len(y))]
)
def test_values_far_beyond_all_earlier_ones_are_not_ok(model, change):
    kinds, status, _ = judged(model, ending_in(change, 48))
    assert "unprecedented" in kinds
    assert status == "out_of_range"


@pytest.mark.parametrize("value", [0.0, 200.0])
def test_a_meter_that_stood_still_for_most_of_its_history_is_stale(model, value):
    kinds, status, _ = judged(model, ending_in(lambda y: value, 500, end=900))
    assert "flat" in kinds
    assert status == "stale"


@pytest.mark.parametrize("rows", [3, 4, 5])
def test_a_few_equal_readings_at_the_end_are_a_stuck_meter(model, rows):
    for end in range(1400, 1424, 3):
        table = ending_in(lambda y: y[0], rows, end)
        assert set(model.check(table)["kind"]) == {"stuck"}
        miss = model.predict(table)["y"] - model.predict(TABLE[:end])["y"]
        assert miss.abs().mean() < 3


def test_a_few_equal_readings_are_kept_where_readings_often_repeat(rng):
    values = np.append(rng.poisson(20, 500), [20, 20, 20])
    assert fc.Forecaster(24, target="y").check(table_of(values)).empty


@pytest.mark.parametrize("rows", [3, 6, 12, 24, 48, 96])
def test_a_reversed_solar_meter_is_never_ok_nor_shifted_below_its_nights(rows, rng):
    hours = np.arange(1210)
    sun = np.maximum(0, 100 * np.sin(np.pi * hours / 12) * rng.normal(1, 0.05, len(hours)))
    table = TABLE[: len(hours)].assign(y=np.where(hours < len(hours) - rows, sun, -sun))
    forecast = fc.Forecaster(24, target="y", model="linear").fit(table[:-100]).predict(table)
    assert forecast["status"][0] != "ok"
    assert forecast["y"].max() > -10
