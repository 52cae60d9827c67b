"""A forecast's parts add up to it, and are the effects that the data were made with."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcast as fc
from tests.support import load_table, tiny_transformer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Echo:
    """A member of the user's own, which forecasts the first known covariate."""

    def fit(self, panel, task):
        return self

    def forecast(self, panel, origins, task):
        return panel.known[0, origins[:, None] + np.arange(task.horizon)][None]


def shop():
    """The table, and the true parts of its sales. It ends on 3 October, a holiday."""
    rng, time = (
        np.random.default_rng(0),
        pd.date_range(end="2024-10-03 23:00", periods=2400, freq="h"),
    )
    table = pd.DataFrame(
        {"time": time, "heat": rng.normal(size=2400), "idle": rng.normal(size=2400)}
    )
    table["offer"] = rng.choice(["none", "coupon"], 2400, p=[0.8, 0.2])
    parts = pd.DataFrame({"baseline": 200.0, "heat": 6 * table["heat"]})
    parts["offer"] = 15.0 * (table["offer"] == "coupon")
    parts["calendar"] = 20 * np.sin(time.hour / 24 * 2 * np.pi) + np.where(
        time.dayofweek == 6, -30, 5
    )
    parts["holidays"] = -35.0 * (time >= "2024-10-03")
    return table.assign(sales=parts.sum(axis=1) + rng.normal(size=2400)), parts


def total(parts):
    return parts.loc[:, "baseline":].sum(axis=1, skipna=False)


@pytest.mark.parametrize("model", ["auto", "linear"])
def test_known_effects_are_recovered(model):
    (table, truth), known = shop(), ["heat", "offer", "idle"]
    fitted = fc.Forecaster(48, target="sales", known=known, holidays="DE", model=model)
    parts = fitted.fit(table[:-48]).explain(future=table)
    assert list(parts) == ["time", "target", "baseline", "calendar", "holidays", *known]
    assert (parts["idle"] == 0).all()
    for name in truth:
        assert np.abs(parts[name] - truth[name][-48:].to_numpy()).mean() < 2.5, name


def test_a_sunday_belongs_to_the_calendar():
    table = shop()[0].query("time < '2024-09-29'")
    parts = fc.Forecaster(24, target="sales", model="linear").fit(table).explain()
    assert parts["calendar"].mean() == pytest.approx(-30, abs=3)


def test_a_trend_belongs_to_the_baseline():
    steps = np.arange(126)
    table = pd.DataFrame({"time": pd.date_range("2010", periods=126, freq="MS")})
    table["y"] = 100 + 2 * steps + 10 * np.sin(steps * np.pi / 6)
    parts = fc.Forecaster(6, target="y").fit(table[:-6]).explain()
    np.testing.assert_allclose(parts["baseline"], 100 + 2 * steps[-6:], atol=2)


def test_an_observed_covariate_acts_through_its_past():
    lead = np.random.default_rng(0).normal(size=603)
    table = pd.DataFrame({"lead": lead[3:], "y": 50 + 4 * lead[:-3]})
    parts = (
        fc.Forecaster(3, target="y", observed="lead", model="linear", transform="none")
        .fit(table)
        .explain()
    )
    np.testing.assert_allclose(np.diff(parts["lead"]), 4 * np.diff(lead[-3:]), atol=0.3)


@pytest.mark.parametrize("model", ["auto", "theta", "seasonal_naive", "transformer", Echo()])
def test_the_parts_add_up_through_a_change_of_the_clocks(model):
    if model == "transformer":
        pytest.importorskip("torch")
        model = tiny_transformer()
    table = load_table(700, start="2024-03-04", tz="Europe/Berlin")
    history = table[table["time"] < "2024-03-30 12:00"]
    fitted = fc.Forecaster(48, target="load", known="temperature", holidays="DE", model=model)
    parts, forecast = fitted.fit(history).explain(future=table), fitted.predict(future=table)
    assert parts["time"].equals(forecast["time"])
    np.testing.assert_allclose(total(parts), forecast["load"], rtol=1e-12)


@pytest.mark.parametrize("kind_of_frame", [pd.DataFrame, pl.from_pandas, pa.table])
def test_several_series_and_targets_on_a_schedule(kind_of_frame):
    weather = load_table(500)
    table = pd.concat(
        weather[:400].assign(id=name, other=1.0 * at) for at, name in enumerate("abc")
    )
    table = (
        table.eval("other = other + load / 2").drop(columns="temperature").reset_index(drop=True)
    )
    table.loc[table["id"] == "c", ["load", "other"]] = np.nan
    options = {"id": "id", "known": "temperature", "issue_time": "10:00", "model": "linear"}
    fitted = fc.Forecaster("1D", target=["load", "other"], **options)
    history = kind_of_frame(table)
    fitted.fit(history, weather[:400])
    given = {"history": history, "covariates": weather, "at": "2023-01-18 10:00"}
    parts, forecast = fitted.explain(**given), fitted.predict(**given)
    assert type(parts) is type(history)
    assert len(fitted.plot(parts).axes) == 4
    parts, forecast = (pa.table(each).to_pandas() for each in (parts, forecast))
    expected = forecast.drop(columns="status").melt(["id", "time"], var_name="target")
    pd.testing.assert_frame_equal(parts.iloc[:, :3], expected.iloc[:, :3], check_dtype=False)
    np.testing.assert_allclose(total(parts), expected["value"], rtol=1e-12)


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_plot_shows_the_forecast_and_names_the_effects(horizon):
    table = load_table(300).drop(columns="time")
    fitted = fc.Forecaster(horizon, target="load", observed="temperature", model="linear").fit(
        table
    )
    above, below = fitted.plot(fitted.explain()).axes
    np.testing.assert_allclose(above.lines[1].get_ydata(), fitted.predict()["load"])
    assert below.get_legend_handles_labels()[1] == ["calendar", "temperature"]


def test_a_covariate_named_as_a_part_is_refused():
    table = load_table(100).rename(columns={"temperature": "baseline"})
    fitted = fc.Forecaster(2, target="load", observed="baseline", model="theta").fit(table)
    with pytest.raises(ValueError, match="two columns named 'baseline'"):
        fitted.explain()
