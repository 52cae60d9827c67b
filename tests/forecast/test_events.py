"""Known events that are too rare to validate."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.support import panel

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

DAYS = np.arange(300)
IS_EVENT = np.isin(DAYS, [60, 120, 180, 295])


def last_week(factors, covariate, rng):
    """(series, 7): the forecasts, over the level of 100 that `factors` multiply."""
    factors = np.atleast_2d(factors)
    table = panel(factors * rng.normal(100, 2, factors.shape)).assign(x=np.ravel(covariate))
    is_past = table["time"] < table["time"][293]
    forecaster = fc.Forecaster(7, target="y", id="id", known="x").fit(table[is_past])
    return forecaster.predict(future=table[~is_past])["y"].to_numpy().reshape(-1, 7) / 100


@pytest.mark.parametrize("factor", [0, 3])
@pytest.mark.parametrize("days", [[140], [50, 100, 150, 200], [250, 270], [100, 270]])
def test_a_rare_event_keeps_its_effect_wherever_it_was_seen(days, factor, rng):
    event = np.isin(np.arange(300), [*days, 295])
    table = panel((np.where(event, factor, 1) * rng.normal(100, 4, 300))[None]).assign(event=event)
    forecaster = fc.Forecaster(7, target="y", known="event").fit(table[:-7])
    forecast = forecaster.predict(future=table[-7:])["y"]
    assert forecast[2] == pytest.approx(100 * factor, rel=0.15, abs=6)
    assert np.abs(forecast.drop(2) - 100).max() < 6
    assert forecaster.info()["covariates_used"] == ["event"]


def test_each_series_has_its_own_usual_price_and_its_own_answer(rng):
    factors = np.where(IS_EVENT, [[2], [2], [1]], 1)
    prices = np.array([[5], [6], [7]]) - 1.0 * IS_EVENT
    np.testing.assert_allclose(last_week(factors, prices, rng), factors[:, -7:], atol=0.08)


def test_each_size_of_an_event_has_its_own_effect(rng):
    code = IS_EVENT + 2 * np.roll(IS_EVENT, 2)
    factors = np.array([1, 0, 1.6])[code]
    np.testing.assert_allclose(last_week(factors, code, rng)[0], factors[-7:], atol=0.08)


def test_a_flag_may_be_blank_on_the_other_days(rng):
    forecast = last_week(1 - IS_EVENT, np.where(IS_EVENT, 1, np.nan), rng)
    np.testing.assert_allclose(forecast[0], 1 - IS_EVENT[-7:], atol=0.08)


def test_long_closures_are_events_too(rng):
    is_closed = (DAYS % 100 > 70) & (DAYS < 200) | (DAYS > 295)
    forecast = last_week(1 - is_closed, is_closed, rng)
    np.testing.assert_allclose(forecast[0], 1 - is_closed[-7:], atol=0.08)


def test_a_price_step_is_not_extrapolated_to_a_later_one(rng):
    price = np.select([DAYS < 200, DAYS < 250], [10, 12], 15)
    sales = np.select([DAYS < 200, DAYS < 250], [1, 0.6], 0.42) * rng.normal(100, 2, (1, 300))
    table = panel(sales).assign(price=price)
    forecaster = fc.Forecaster(7, target="y", known="price").fit(table[:230]).update(table[230:-7])
    np.testing.assert_allclose(forecaster.predict(future=table[-7:])["y"], 42, rtol=0.08)


def test_events_seen_only_together_share_their_effect_and_are_flagged_apart(rng):
    table = panel(np.where(IS_EVENT, 4, 1) * rng.normal(100, 2, (1, 300)))
    table = table.assign(fair=IS_EVENT, sale=IS_EVENT)
    forecaster = fc.Forecaster(7, target="y", known=["fair", "sale"]).fit(table[:-7])
    both = forecaster.predict(future=table[-7:]).iloc[2]
    assert (both["y"], both["status"]) == (pytest.approx(400, rel=0.05), "ok")
    for absent in ("fair", "sale"):
        with pytest.warns(fc.DataWarning, match="only together with another"):
            one = forecaster.predict(future=table[-7:].assign(**{absent: False})).iloc[2]
        assert (one["y"], one["status"]) == (pytest.approx(200, rel=0.05), "out_of_range")


@pytest.mark.parametrize("states", [(0.0, 1.0), ("open", "closed")])
def test_blank_cells_do_not_continue_a_closure(states, rng):
    table = panel((1 - IS_EVENT) * rng.normal(100, 2, (1, 300)))
    table["x"] = pd.Series(np.array(states)[1 * IS_EVENT]).where(DAYS <= 295)
    forecaster = fc.Forecaster(7, target="y", known="x").fit(table[:-7])
    forecast = forecaster.predict(future=table[-7:])
    np.testing.assert_allclose(forecast["y"], 100 - 100 * IS_EVENT[-7:], atol=6)
    assert set(forecast["status"]) == {"repaired"}


def test_a_blank_cell_inside_a_closure_is_closed(rng):
    is_closed = IS_EVENT | (DAYS > 294) & (DAYS < 298)
    forecast = last_week(1 - is_closed, np.where(DAYS == 296, np.nan, is_closed), rng)
    np.testing.assert_allclose(forecast[0], 1 - is_closed[-7:], atol=0.08)


def test_a_holiday_that_was_often_seen_keeps_its_course_through_the_day(rng):
    """None falls in the held-back rows, and nights are the same as ever."""
    hours = np.arange(24 * 201)
    holiday = np.isin(hours // 24, [*range(10, 150, 13), 200])
    work = np.clip(np.sin((hours % 24 - 6) * np.pi / 12), 0, None)
    y = 100 + 60 * work * ~holiday + rng.normal(size=len(hours))
    time = pd.date_range("2024-01-01", periods=len(hours), freq="h")
    table = pd.DataFrame({"time": time, "y": y, "holiday": holiday})
    forecaster = fc.Forecaster(24, target="y", known="holiday", model="elm").fit(table[:-24])
    forecast = forecaster.predict(future=table[-24:].drop(columns="y"))
    np.testing.assert_allclose(forecast["y"], 100, atol=5)
