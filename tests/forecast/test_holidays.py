"""Holidays by code: their days, their effects, and what the other stages make of them."""

from dataclasses import replace

import holidays as library
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastcast as fc
from fastcast.forecast.holidays.weeks import RowDays, contrasts, ordinary_weeks, slots_in_day
from fastcast.series.time.holidays import DayKind, HolidayCalendar
from tests.support import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def plant(start, end, freq="h", code="DE", on_holidays=None, rest=6, seed=0, tz=None):
    """It works by day: in full, at half on the day before its day of rest, and on that not at all.
    A holiday is like the day of rest, or else `on_holidays` times an ordinary day."""
    time = pd.date_range(start, end, freq=freq, inclusive="left", tz=tz)
    listed = library.country_holidays(code, years=set(time.year))
    is_holiday = pd.Index(time.date).isin(list(listed))
    work = np.select([time.dayofweek == rest, time.dayofweek == rest - 1], [0, 0.5], 1)
    hours = 1 if freq in ("D", "B") else (time.hour >= 7) & (time.hour < 19)
    load = 100 + 80 * hours * work
    load = np.where(is_holiday, 100 if on_holidays is None else on_holidays * load, load)
    noise = 1 + 0.01 * np.random.default_rng(seed).normal(size=len(time))
    return pd.DataFrame({"time": time, "load": load * noise})


def fitted(table, until, horizon="1D", **options):
    options = {"holidays": "DE", "model": "linear"} | options
    return fc.Forecaster(horizon, target="load", **options).fit(table[table["time"] < until])


def miss(forecast, table):
    both = forecast.merge(table, on=[key for key in ("id", "time") if key in table])
    return (both["load_x"] - both["load_y"]).abs().mean()


def test_the_kinds_of_day():
    calendar = fitted(plant("2024-01", "2024-03", "D"), "2025").fitted_.ensemble.holidays.calendar

    def kinds(first, count):
        days = np.datetime64(first, "D").astype(int) + np.arange(count)
        return " ".join(DayKind(each).name for each in calendar.on(days)[0])

    assert kinds("2024-05-07", 8) == "ordinary before holiday bridge weekend weekend after ordinary"
    assert kinds("2024-12-23", 5) == "before christmas_week holiday holiday christmas_week"
    assert kinds("2026-10-02", 4) == "ordinary holiday ordinary ordinary"  # It is a Saturday.


@pytest.mark.parametrize("model", ["auto", "linear", "network", "theta", "seasonal_naive"])
def test_a_holiday_that_was_never_seen_is_like_a_sunday(model):
    table = plant("2024-07-15", "2024-10-04", tz="Europe/Berlin")
    with_, without = (
        miss(fitted(table, "2024-10-03", model=model, holidays=code).predict(), table)
        for code in ("DE", None)
    )
    # Theta knows no week, and so misses any Thursday.
    assert with_ < without / (4 if model == "theta" else 10)


def test_days_are_local():
    table = plant("2024-07-15", "2024-10-04", "D").merge(pd.Series(range(24), name="h"), "cross")
    local = (table["time"] + pd.to_timedelta(table.pop("h"), "h")).dt.tz_localize("Asia/Tokyo")
    table["time"] = local.dt.tz_convert("UTC")
    model = fitted(table, "2024-10-02 15:00Z", tz="Asia/Tokyo")
    assert (model.explain()["holidays"] < -60).all()
    with pytest.warns(UserWarning, match="midnight UTC"):
        fitted(table, "2024-10-02 15:00Z")


@pytest.mark.parametrize(
    ("code", "rest", "day"), [("IL", 5, "2024-10-03"), ("EG", 4, "2024-07-23")]
)
def test_the_day_of_rest_is_the_countrys_own(code, rest, day):
    table = plant("2024-01", "2025", "D", code, rest=rest)
    model = fitted(table, day, holidays=code)
    assert model.fitted_.ensemble.holidays.rest_day == rest
    assert miss(model.predict(), table) < 6


@pytest.mark.parametrize(("freq", "factor"), [("D", 1.6), ("D", 0), ("B", 0.3), ("h", 0)])
def test_holidays_that_were_seen_outweigh_the_sunday(freq, factor):
    table = plant("2023-03", "2024-10-09", freq, on_holidays=factor)
    model = fitted(table, "2024-10-03")
    assert miss(model.predict(), table) < 10
    assert miss(model.predict(table[table["time"] < "2024-10-04"]), table) < 6


def test_a_series_with_both_signs():
    table = plant("2024-01", "2024-10-04").eval("load = load - 130")
    assert miss(fitted(table, "2024-10-03").predict(), table) < 3


def test_the_weather_of_a_holiday_is_not_its_effect():
    table = plant("2023-01", "2024-10-04", "D")
    heat = np.random.default_rng(1).normal(size=len(table))
    heat += 2 * ((table["load"] < 110) & (table["time"].dt.dayofweek < 5))
    heat.iloc[-1] = 0
    table = table.assign(heat=heat, load=table["load"] * (1 + 0.1 * heat))
    assert miss(fitted(table, "2024-10-03", known="heat").predict(future=table), table) < 6


def test_each_series_follows_holidays_in_its_own_way():
    kinds = {"a": None, "b": None, "c": None, "open": 1, "new": None}
    table = pd.concat(
        plant("2023-03", "2024-10-04", "D", on_holidays=factor, seed=seed).assign(id=name)
        for seed, (name, factor) in enumerate(kinds.items())
    )
    forecast = fitted(table[table["id"] != "new"], "2024-10-03", id="id").predict(
        table[table["time"] < "2024-10-03"]
    )
    load = forecast.set_index("id")["load"]
    assert load["open"] == pytest.approx(180, abs=10)
    assert load["a"] == pytest.approx(100, abs=10)
    assert load["new"] < 130


@pytest.mark.parametrize("factor", [0, 0.5])
def test_cleaning_leaves_a_holiday_alone(factor):
    table = plant("2024-07-15", "2024-10-05", on_holidays=factor)
    assert len(fc.Forecaster(24, target="load").check(table))
    assert not len(fc.Forecaster(24, target="load", holidays="DE").check(table))
    assert set(fitted(table, "2024-10-04").predict()["status"]) == {"ok"}


def test_an_unforeseen_closure_does_not_pull_on_the_next_day():
    table = plant("2024-07-15", "2024-10-09", on_holidays=0)
    forecast = fitted(table, "2024-10-03").predict(table[table["time"] < "2024-10-04"])
    assert forecast["load"].min() > 90


def test_cleaning_still_finds_faults_on_a_holiday():
    table = plant("2024-07-15", "2024-10-20").set_index("time")
    coded, dead = table.copy(), table.copy()
    coded.loc["2024-10-03 10:00"], coded.loc["2024-10-03 20:00"] = -9999, 1e6
    dead.loc["2024-09-26":"2024-10-10"] = 0
    model = fc.Forecaster(24, target="load", holidays="DE")
    assert len(model.check(coded)) == 2
    assert model.check(dead)["kind"].tolist() == ["dead"]


def test_a_saved_model_needs_no_library_and_serves_later_years(tmp_path):
    table, later = plant("2024-07-15", "2024-10"), plant("2086-07-15", "2086-10-04")
    model, history = fitted(table, "2025"), later[:-24]
    model.save(tmp_path / "model")
    history.to_parquet(tmp_path / "history")
    code = """
        import sys, pandas as pd, fastcast as fc
        fc.load(sys.argv[1]).predict(pd.read_parquet(sys.argv[2])).to_parquet(sys.argv[2])
    """
    run_python(code, tmp_path / "model", tmp_path / "history", without=["holidays"])
    forecast = pd.read_parquet(tmp_path / "history")
    np.testing.assert_array_equal(forecast["load"], model.predict(history)["load"])
    assert miss(forecast, later) < 4
    with pytest.warns(UserWarning, match="holidays of DE from"):
        model.predict(history.assign(time=history["time"] + pd.Timedelta(weeks=1000)))


@pytest.mark.parametrize("refit", [False, "update"])
def test_a_backtest_sees_no_future(refit):
    """The second series begins after the fit, and so has no stored week."""
    old, new = plant("2024-01", "2024-11", "D"), plant("2024-09-10", "2024-11", "D", seed=1)
    table = pd.concat([old.assign(id="old"), new.assign(id="new")])
    changed = table.assign(load=table["load"].mask(table["time"] > "2024-10-04", 150))
    model = fc.Forecaster(1, target="load", id="id", holidays="DE", model="linear")
    first, second = (
        fc.backtest(model, each, "2024-09-01", refit=refit).forecasts.query("time <= '2024-10-04'")
        for each in (table, changed)
    )
    np.testing.assert_array_equal(first["load"], second["load"])
    assert first.query("time == '2024-10-03'")["load"].max() < 115


@pytest.mark.parametrize("rows", [2, 30, 200])
def test_a_short_history(rows):
    table = plant("2024-09-01", "2024-10-03")[-rows:]
    forecast = fitted(table, "2025", model="auto").predict(level=80)
    assert forecast.filter(like="load").notna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "code", "message"),
    [
        (lambda table: table, "XX", "ISO code"),
        (lambda table: table, "AU-XYZ", "no region 'XYZ'.*VIC"),
        (lambda table: table, ["DE"], "one code"),
        (lambda table: table[::7], "DE", "at most a day apart"),
        (lambda table: table[["load"]], "DE", "time column of dates"),
    ],
)
def test_what_is_refused(change, code, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fc.Forecaster(2, target="load", holidays=code).fit(change(plant("2024", "2025", "D")))


def test_a_series_that_has_shown_no_sunday_follows_the_others():
    table = plant("2024-07-15", "2024-10-04", "D")
    model = fitted(table.assign(id="old"), "2024-10-03", id="id")
    new = table[-3:-1].assign(id="new", load=2 * table["load"])
    assert model.predict(new)["load"].item() == pytest.approx(200, rel=0.05)


def test_the_day_after_a_break_goes_half_of_the_way_to_a_monday():
    table = plant("2023-08", "2023-10-04", "D")
    table.loc[table["time"].dt.dayofweek == 0, "load"] -= 40
    assert fitted(table, "2024").explain()["holidays"].item() == pytest.approx(-20, abs=4)


def test_a_week_starts_after_the_whole_weekend():
    weeks = np.arange(7.0).reshape(1, 1, 7, 1)
    of_monday = contrasts(weeks, np.ones_like(weeks), 4, (4, 5))[0, 0, :, 0, 0]
    assert of_monday.tolist() == [4, 6]


def test_a_spell_of_weather_is_not_the_effect_of_the_holidays_in_it():
    """The level drifts, and happens to be 15% low from three days before each holiday to three
    days after it. A holiday's night is like any other."""
    table = plant("2023-01", "2024-10-03")
    drift = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(0, 0.012, len(table)))
    is_holiday = pd.Series(table["time"].dt.date.isin(library.DE(years=[2023, 2024])))
    is_mild = is_holiday.rolling(6 * 24, 1, center=True).max()
    table["load"] *= np.exp(drift) * (1 - 0.15 * is_mild)
    night = fitted(table, "2025", model="theta").explain()["holidays"][:6]
    assert abs(night.mean()) < 5


@pytest.mark.parametrize("freq", ["B", "5min"])
def test_noise_is_no_weekly_pattern_on_any_axis(freq, rng):
    time = pd.date_range("2023-02-06", periods=20 if freq == "B" else 288 * 28, freq=freq)
    table = pd.DataFrame({"time": time, "y": rng.normal(100, 10, len(time))})
    fitted = fc.Forecaster(1, target="y", model="seasonal_naive", clean=False).fit(table).fitted_
    axis, panel = fitted.schema.axis, fitted.history
    panel = replace(panel, values=table["y"].to_numpy()[None], lengths=np.array([len(table)]))
    rows = RowDays.of(panel, axis, HolidayCalendar.of("DE", axis, panel))
    weeks = ordinary_weeks(panel.targets, rows, 1, slots_in_day(axis))[0, 0, :5]
    raw = table["y"].groupby([rows.days % 7, rows.slots]).mean().unstack().std().mean()
    assert weeks.std(axis=0, ddof=1).mean() < 0.7 * raw
