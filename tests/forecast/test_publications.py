import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastcast as fc
from fastcast.forecast.demo import demo_table, demo_weather
from tests.support import load_table, meters

AT = pd.Timestamp("2022-03-27 10:00", tz="Europe/Berlin")
UNSEEN = AT - pd.Timedelta("10h")

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


@pytest.fixture(scope="module")
def tables():
    table = demo_table(90)
    return table[["time", "load"]], demo_weather(table)


def desk(**options):
    usual = {"issue_time": "10:00", "delay": "10h", "available_at": "run", "model": "linear"}
    return fc.Forecaster("1D", target="load", known="temperature", **usual | options)


def plain(horizon=24, **options):
    return fc.Forecaster(horizon, target="load", model="linear", **options)


def known_ahead(model, **arguments):
    """The first known covariate, as a forecast of the first series reads it."""
    prepared = model.fitted_.prepare(**arguments)
    return prepared.panel.known[0, prepared.origins[0] : prepared.panel.ends[0]]


def with_later_runs_changed(weather):
    """They differ in their values, in their number, and in the times that they are for."""
    is_later = weather["run"] > AT
    later = weather[is_later].assign(temperature=lambda rows: 5 - rows["temperature"])
    revised = weather[~is_later].drop_duplicates("time").assign(run=AT + pd.Timedelta("1s"))
    finer = later.assign(time=later["time"] + pd.Timedelta("20min"))
    return pd.concat([weather[~is_later], later[::2], revised.assign(temperature=9), finer])


@pytest.mark.parametrize("options", [{"model": "auto"}, {"issue_time": None}])
def test_nothing_published_later_changes_a_fit_or_its_forecast(tables, options):
    load, weather = tables
    weather = weather[weather["time"].dt.tz_convert("UTC").dt.hour % 3 == 0]
    first, second = (
        desk(**options).fit(load[load["time"] < UNSEEN], each).predict(level=80, at=AT)
        for each in (weather, with_later_runs_changed(weather))
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert set(first["status"]) == {"ok"}


@pytest.mark.parametrize("refit", [False, "update", "2D"])
def test_nothing_published_later_changes_a_backtest(tables, refit):
    load, weather = tables
    # The history's own measurements of the covariate must not stand in for its forecasts.
    measured = demo_table(90).drop(columns="holiday")
    changed = measured.copy()
    changed.loc[load["time"] >= UNSEEN, ["load", "temperature"]] *= 1.1
    first, second = (
        fc.backtest(
            desk(model="linear+network"), rows, "2022-03-25", None, refit, 80, covariates=each
        ).forecasts.drop(columns="load_actual")
        for rows, each in ((measured, weather), (changed, with_later_runs_changed(weather)))
    )
    is_early = first["issued"] <= AT
    pd.testing.assert_frame_equal(first[is_early], second[is_early], check_exact=True)
    assert (first["load"] != second["load"])[~is_early].all() and 0 < is_early.mean() < 1


def test_a_forecast_reads_the_newest_run_that_has_a_value(tables):
    load, weather = tables
    weather = weather.assign(temperature=weather["temperature"].mask(weather.index % 7 == 0))
    model = desk().fit(load[load["time"] < UNSEEN], weather)
    newest = weather[weather["run"] <= AT].sort_values("run").groupby("time")["temperature"].last()
    np.testing.assert_array_equal(known_ahead(model)[:48], newest[UNSEEN:][:48])


def test_weather_may_arrive_before_the_load(tables):
    load, weather = tables
    history, is_new = load[load["time"] < UNSEEN], weather["run"] > AT - pd.Timedelta("2D")
    together, apart = (desk().fit(history[:-24], weather[~is_new]) for _ in range(2))
    together.update(history[-24:], weather[is_new])
    apart.update(covariates=weather[is_new]).update(history[-24:])
    pd.testing.assert_frame_equal(apart.predict(level=80), together.predict(level=80))
    with pytest.raises(ValueError, match="needs newer rows, or a table of covariates"):
        apart.update()


def test_updates_by_hand_through_files_equal_a_backtest(tables, tmp_path):
    load, weather = tables
    made = fc.backtest(desk(), load, "2022-03-25", refit="update", covariates=weather).forecasts
    last = None
    for at, rows in made.groupby("issued"):
        history, runs = load[load["time"] < at - pd.Timedelta("10h")], weather[weather["run"] <= at]
        if last is None:
            model = desk().fit(history, runs)
        else:
            model = fc.load(tmp_path / "model").update(history[-30:], runs[runs["run"] > last])
        model.save(tmp_path / "model")
        np.testing.assert_allclose(model.predict()["load"], rows["load"], rtol=1e-9)
        last = at
    model.save(tmp_path / "model", trainable=False)
    pd.testing.assert_frame_equal(fc.load(tmp_path / "model").predict(), model.predict())


@pytest.mark.parametrize("model", ["linear", "network"])
@pytest.mark.parametrize("issue_time", ["10:00", None])
def test_a_model_learns_how_far_to_trust_each_lead(model, issue_time, rng):
    """The wind is forecast well for two days, and beyond that the forecast is noise."""
    time = pd.date_range("2020-01-01", periods=4 * 1800, freq="6h")
    wind = rng.normal(size=len(time))
    load = pd.DataFrame({"time": time, "load": 100 + 10 * wind + rng.normal(size=len(time))})
    start, lead = np.divmod(np.arange((len(time) - 24) * 24), 24)
    forecasts = np.where(lead < 8, wind[start + lead], rng.normal(size=len(lead)))
    runs = pd.DataFrame({"time": time[start + lead], "run": time[start], "wind": forecasts})
    forecaster = fc.Forecaster(
        "4D", target="load", known="wind", model=model, issue_time=issue_time, available_at="run"
    )
    rows = fc.backtest(forecaster, load[:-30], stride="1D", level=80, covariates=runs).forecasts
    near, far = rows[rows["step"] <= 4], rows[rows["step"] > 8]
    # Trusting the noise would give 14, and ignoring the good forecasts 10.
    assert (near["load"] - near["load_actual"]).std() < 3.5
    assert (far["load"] - far["load_actual"]).std() < 11.5
    assert 0.7 < far["load_actual"].between(far["load_lo_80"], far["load_hi_80"]).mean() < 0.9


def test_a_table_of_the_same_rows_changes_nothing():
    table = meters(3).assign(tariff=lambda rows: np.where(rows["time"].dt.hour < 7, "low", "high"))
    options = {"id": "meter", "known": "temperature", "observed": "tariff"}
    apart = table.drop(columns="load").sample(frac=1, random_state=0)
    expected = fc.backtest(plain(**options), table, level=80).forecasts
    rows = fc.backtest(
        plain(**options), table[["meter", "time", "load"]], level=80, covariates=apart
    )
    pd.testing.assert_frame_equal(rows.forecasts, expected)


def test_series_share_a_table_without_their_id():
    table = meters(3).assign(temperature=np.tile(load_table(400)["temperature"], 3))
    history, weather = table[table["time"] < "2023-01-17"], load_table(400).drop(columns="load")
    model = plain(id="meter", known="temperature").fit(history)
    expected = model.predict(future=table)
    bare = history.drop(columns="temperature")
    for rows in (
        model.predict(future=weather),
        model.predict(covariates=weather),
        model.predict(bare, covariates=weather),
        plain(id="meter", known="temperature").fit(bare, weather).predict(),
    ):
        pd.testing.assert_frame_equal(rows, expected)


def test_other_resolutions():
    table = load_table(24 * 28, start="2023-10-03", tz="Europe/Berlin")
    history, hours = table[: 24 * 26].drop(columns="temperature"), np.arange(len(table))

    def read(times, values, role="covariates"):
        own = pd.DataFrame({"stamp": times, "x": values})
        model = plain(25, known="x", clean=False).fit(history, own[own["stamp"] < "2023-10-29"])
        return known_ahead(model, **{role: own.rename(columns={"stamp": "time"})})

    ahead = hours[24 * 26 :][:25]
    np.testing.assert_allclose(read(table["time"][::3], hours[::3] / 7), ahead / 7)
    np.testing.assert_allclose(read(table["time"][::3], hours[::3] / 7, "future"), ahead / 7)
    np.testing.assert_array_equal(read(table["time"][::3], hours[::3] % 2), ahead // 3 % 2)
    fine = pd.date_range(table["time"][0], periods=4 * len(table), freq="15min")
    np.testing.assert_allclose(read(fine, np.arange(len(fine)) / 4), ahead + 0.375)
    # The day of the forecast has 25 hours.
    days = pd.date_range("2023-10-03", periods=28)
    np.testing.assert_array_equal(read(days, np.arange(28.0)), np.full(25, 26))
    np.testing.assert_array_equal(read(table["time"].dt.tz_localize(None), hours), ahead)


def test_a_list_of_dates_marks_only_those_days():
    days = pd.DataFrame({"date": pd.to_datetime(["2023-01-06", "2023-01-15", "2023-01-28"])})
    model = plain(72, known="closed").fit(load_table(600), days.assign(closed=1))
    np.testing.assert_array_equal(known_ahead(model), np.repeat([0, 1, 0], 24))


def test_an_observed_covariate_is_not_drawn_toward_its_next_value():
    table, at = load_table(600), pd.Timestamp("2023-01-24 10:00")
    coarse = table[["time", "temperature"]][::6]
    changed = coarse.assign(temperature=coarse["temperature"].mask(coarse["time"] >= at, 12))
    history = table[["time", "load"]].query("time < @at")
    first, second = (
        plain(observed="temperature").fit(history, each).fitted_.prepare().panel.values
        for each in (coarse, changed)
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow(tables, convert):
    load, weather = tables
    expected = fc.backtest(desk(), load, 0.9, covariates=weather)
    result = fc.backtest(desk(), convert(load), 0.9, covariates=convert(weather))
    forecast = result.forecaster.predict(convert(load), covariates=weather, at=AT)
    assert type(result.forecasts) is type(forecast) is type(convert(load))
    for name in ("time", "issued", "cutoff", "load"):
        assert list(result.forecasts.to_pandas()[name]) == list(expected.forecasts[name])


def test_a_backtest_says_which_covariates_have_no_publication_times(tables):
    table, weather = demo_table(90), tables[1]
    model = desk().set_params(known=["temperature", "holiday"])
    assert not fc.backtest(model, table, covariates=weather).notes
    (said,) = fc.backtest(model.set_params(available_at=None), table).notes
    assert said.startswith("The known covariates ['temperature'] have no publication times")


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda rows: None, {}, "Pass that table as covariates="),
        (lambda rows: rows, {"available_at": None}, "conflicting rows.*available_at="),
        (lambda rows: rows.drop(columns="run"), {}, "no column 'run' in the covariates"),
        (lambda rows: rows.drop(columns="temperature"), {}, "None of the columns"),
        (lambda rows: rows[:0], {}, "no rows in the covariates"),
        (lambda rows: rows.assign(run=rows["run"].shift()), {}, "Row 1 of the covariates"),
        (lambda rows: rows.assign(temperature=np.inf), {}, "infinite value"),
        (lambda rows: rows.assign(run=rows["run"] + pd.Timedelta("999D")), {}, "past publications"),
        (lambda rows: rows.assign(time=rows["time"] + pd.Timedelta("999D")), {}, "overlap in time"),
    ],
)
def test_bad_tables(tables, change, options, message):
    with pytest.raises(ValueError, match=message):
        desk(**options).fit(tables[0], change(tables[1]))


def test_a_forecast_with_no_run_for_its_day_is_refused(tables):
    load, weather = tables
    model = desk().fit(load[:1500], weather[weather["time"] < load["time"][1600]])
    with pytest.raises(ValueError, match="published by the time of the forecast"):
        model.predict(load, at=AT)
    with pytest.raises(ValueError, match="same keys"):
        model.update(load[1500:], weather.drop(columns="run").drop_duplicates("time"))


def test_a_fit_says_when_most_of_the_history_has_no_forecasts(tables):
    measured, weather = demo_table(90), tables[1]
    with pytest.warns(fc.DataWarning, match="published in time for 75% of the history"):
        model = desk().fit(measured, weather[weather["time"] >= measured["time"][1620]])
    assert not len(model.check(tables[0])) and not len(desk().check(tables[0]))


def test_a_model_of_measurements_can_be_given_runs_later(tables):
    measured, weather = demo_table(90), tables[1]
    history = measured[measured["time"] < UNSEEN]
    with pytest.warns(fc.DataWarning, match="published in time for 100% of the history"):
        model = desk().fit(history)
    expected = known_ahead(desk().fit(history, weather))
    np.testing.assert_array_equal(known_ahead(model, future=weather), expected)
    read = known_ahead(model, history=measured, covariates=weather, at=AT)
    np.testing.assert_array_equal(read, expected)


@pytest.mark.parametrize("code", [-9999, -99, 9999.9])
def test_a_code_in_a_coarser_table_is_an_empty_cell(tables, code):
    load, weather = tables
    weather = weather[weather["time"].dt.tz_convert("UTC").dt.hour % 3 == 0]
    history, is_bad = load[load["time"] < UNSEEN], weather["run"] > AT - pd.Timedelta("1D")
    coded, empty = (
        weather.assign(temperature=weather["temperature"].mask(is_bad, each))
        for each in (code, np.nan)
    )
    with pytest.warns(fc.DataWarning, match="a code for no value"):
        forecast = desk().fit(history, coded).predict(at=AT)
    pd.testing.assert_frame_equal(forecast, desk().fit(history, empty).predict(at=AT))
    kept = known_ahead(desk(clean=False).fit(history, weather), covariates=coded, at=AT)
    assert (kept == code).any()


def test_a_real_value_that_looks_like_a_code_stays(tables):
    load, weather = tables
    pressure = weather.assign(temperature=1010 + weather["temperature"])
    model = desk().fit(load[load["time"] < UNSEEN], pressure)
    newest = pressure[pressure["time"] >= UNSEEN].drop_duplicates("time").assign(run=AT)
    newest["temperature"] = np.where(np.arange(len(newest)) == 5, 999, 1003 + newest.index % 2)
    assert known_ahead(model, covariates=newest, at=AT)[5] == 999


def test_a_table_of_only_the_last_runs_is_noted(tables, recwarn):
    load, weather = tables
    desk().fit(load, weather)
    assert not any("only the last" in str(each.message) for each in recwarn)
    with pytest.warns(fc.DataWarning, match="only the last for each time"):
        desk().fit(load, weather.sort_values("run").drop_duplicates("time", keep="last"))


def test_runs_with_one_time_of_publication_are_told_to_differ(tables):
    load, weather = tables
    with pytest.raises(ValueError, match="its own time in the column 'run'"):
        desk().fit(load, weather.assign(run=weather["run"].dt.normalize()))


@pytest.mark.parametrize(("hours", "by_update"), [(12, False), (24, False), (24, True)])
def test_later_covariates_may_be_coarser_than_those_of_the_fit(hours, by_update):
    table = load_table(600)
    model = plain(72, known="temperature").fit(table[["time", "load"]], table.drop(columns="load"))
    times = pd.date_range(table["time"].iloc[-1].ceil("D"), periods=7, freq=f"{hours}h")
    later = pd.DataFrame({"time": times, "temperature": 10.0 + np.arange(7)})
    given = {} if by_update else {"covariates": later}
    model = model.update(covariates=later) if by_update else model
    steps = np.arange(72) / hours
    expected = 10 + (np.floor(steps) if hours == 24 else steps)
    np.testing.assert_allclose(known_ahead(model, **given), expected)
    assert set(model.predict(**given)["status"]) <= {"ok", "out_of_range"}
