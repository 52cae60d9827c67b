"""A covariate that is switched off has no dead sensor."""

import numpy as np
import pytest

import fastcast as fc
from tests.series.cleaning.samples import clean_table, table_of

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

ROW = np.arange(24 * 60)


def plant(stops, effect, off_noise=0):
    """A measured pump, which is off between these days."""
    rng, is_on = np.random.default_rng(0), np.ones(len(ROW), bool)
    for first, end in stops:
        is_on[24 * first : 24 * end] = False
    y = 100 + 30 * np.sin(ROW * np.pi / 12) + effect * is_on + rng.normal(0, 2, len(ROW))
    flow = 250 + 20 * np.sin(ROW / 9) * bool(off_noise)
    return table_of(y, pump=rng.normal(flow * is_on, np.where(is_on, 2, off_noise)))


def faults_of(table, column, role="known"):
    found = fc.Forecaster(24, target="y", **{role: column}).check(table)
    return found["kind"][found["column"] == column].tolist()


@pytest.mark.parametrize("role", ["known", "observed"])
@pytest.mark.parametrize(
    ("stops", "effect"),
    [
        pytest.param([(0, 50)], 0, id="mostly off"),
        pytest.param([(5, 8), (20, 25), (40, 42)], 0, id="off again and again"),
        pytest.param([(20, 25)], 40, id="the target follows"),
        pytest.param([(20, 27), (57, 60)], -8, id="it follows slightly, the other way"),
        pytest.param([(58, 60)], 40, id="off for the first time"),
    ],
)
def test_a_switch_is_not_dead(stops, effect, role):
    assert faults_of(plant(stops, effect), "pump", role) == []


@pytest.mark.parametrize(("effect", "expected"), [(40, []), (0, ["drop"])])
def test_off_need_not_be_exactly_zero(effect, expected):
    assert faults_of(plant([(20, 25)], effect, off_noise=0.3), "pump") == expected


def test_the_forecast_follows_a_measured_switch():
    table = plant([(20, 25), (56, 60)], 40)
    forecaster = fc.Forecaster(24, target="y", known="pump").fit(table[:-24])
    forecast = forecaster.predict(future=table[-24:].drop(columns="y"))
    assert np.abs(forecast["y"] - table["y"][-24:].to_numpy()).mean() < 4
    assert set(forecast["status"]) == {"ok"}


def test_a_switch_still_has_other_faults():
    table = plant([(20, 25)], 40)
    table.loc[900:930, "pump"] = table["pump"][900]
    assert faults_of(table, "pump") == ["stuck"]


@pytest.mark.parametrize("firsts", [[700], [1460], [300, 700, 1100]])
def test_a_sensor_whose_zeros_the_target_ignores_is_dead(firsts):
    table = clean_table("h")
    for first in firsts:
        table.loc[first : first + 39, "x"] = 0
    assert faults_of(table, "x") == ["dead"] * len(firsts)


@pytest.mark.parametrize("reading", [0, -999, np.nan])
def test_a_target_that_fails_with_the_sensor_does_not_follow_it(reading):
    table = plant([(20, 22)], 0)
    table.loc[table["pump"] == 0, "y"] = reading
    assert faults_of(table, "pump") == ["dead"]
