"""Totals add up, follow the local clock, say when they are incomplete, and have honest bands."""

import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastcast as fc
from tests.forecast.paths.support import Forecaster, cube, fitted, weather_and_meters
from tests.support import load_table, panel

pytestmark = pytest.mark.filterwarnings("ignore:Of the totals")


@pytest.fixture(scope="module")
def table():
    return weather_and_meters(6, 2400)


@pytest.fixture(scope="module")
def model(table):
    return fitted(table, 48)


@pytest.mark.parametrize("level", [(), 80])
@pytest.mark.parametrize("by", [[], ["id"]])
def test_sums_and_means_are_those_of_predict(model, by, level):
    steps = model.predict().groupby([*by, "time"], as_index=False)["y"].sum()
    totals = model.aggregate(by=by, level=level)
    pd.testing.assert_frame_equal(totals[list(steps)], steps, rtol=1e-14)
    for how in ("sum", "mean"):
        days = steps.groupby([*by, steps["time"].dt.floor("D")])["y"].agg(how).reset_index()
        totals = model.aggregate(how, by=by, per="1D", level=level)
        pd.testing.assert_frame_equal(totals[list(days)], days, rtol=1e-14)
        assert (totals["status"] == "ok").all()


def test_a_series_alone_has_the_bands_of_predict(model):
    totals, forecast = (
        each(level=80, quantiles=0.5)
        for each in (lambda **k: model.aggregate(by="ID", **k), model.predict)
    )
    assert list(totals) == list(forecast)
    np.testing.assert_allclose(totals.iloc[:, 2:-1], forecast.iloc[:, 2:-1], atol=0.03)


@pytest.mark.filterwarnings("ignore:The values end early")
@pytest.mark.parametrize("how", ["sum", "max"])
@pytest.mark.parametrize("count", [6, 200])
def test_bands_and_peaks_are_those_of_whole_paths(model, how, count):
    """Of 200 series, most are added up before they are drawn. Every third is two rows late."""
    history = weather_and_meters(count, 700, seed=1).eval("y = y * (1 + id % 7)")
    is_late = np.arange(count) % 3 == 1
    history = history[~is_late[history["id"]] | (history.index % 700 < 698)]
    paths = cube(model, 2000, history=history)
    day = paths[:, ~is_late, :24].sum(axis=1) + paths[:, is_late, 2:26].sum(axis=1)
    values = getattr(day, how)(axis=1)
    found = model.aggregate(how, per=24, history=history, quantiles=(0.1, 0.5, 0.9))
    expected = [values.mean(), *np.quantile(values, (0.1, 0.5, 0.9))]
    np.testing.assert_allclose(
        found.iloc[0, 1:-1].astype(float), expected, atol=0.15 * values.std()
    )


def test_bands_cover_later_days():
    table = weather_and_meters(10, 24 * 300)
    days = table["y"].to_numpy().reshape(10, 300, 24)
    model = fitted(table[table.index % (24 * 300) < 24 * 150], lookback=48)
    hits = []
    for day in range(150, 300):
        history = panel(days[:, day - 14 : day].reshape(10, -1), "h")
        band = model.aggregate(per="1D", history=history, level=80).iloc[0]
        hits.append(band["y_lo_80"] <= days[:, day].sum() <= band["y_hi_80"])
    assert 0.74 <= np.mean(hits) <= 0.86


def test_independent_series_cancel_in_a_total():
    model = fitted(weather_and_meters(40, 1200, share=0))
    total = model.aggregate(per="1D", level=80).iloc[0]
    deviation = (total["y_hi_80"] - total["y_lo_80"]) / 2.563
    assert deviation == pytest.approx(np.sqrt(40 * 24), rel=0.3)


@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
@pytest.mark.parametrize(("start", "hours"), [("2023-02-25", 23), ("2023-09-30", 25)])
def test_days_are_local(start, hours, zone):
    table = load_table(24 * 28, start=start, tz="Europe/Berlin")
    table["time"] = table["time"].dt.tz_localize(None) if zone is None else table["time"]
    model = Forecaster(24 + hours + 5, target="load", model="linear", tz="Europe/Berlin").fit(table)
    forecast, days = model.predict(), model.aggregate(per="D")
    expected = forecast.groupby(forecast["time"].dt.normalize())["load"].agg(["sum", "size"])
    assert list(expected["size"]) == [24, hours, 5]
    assert list(days["time"]) == list(expected.index)
    np.testing.assert_allclose(days["load"], expected["sum"], 1e-14)
    assert list(days["status"]) == ["ok", "ok", "partial_period"]
    pd.testing.assert_frame_equal(model.aggregate(per="h").iloc[:, :2], forecast.iloc[:, :2])


@pytest.mark.parametrize(
    ("freq", "horizon", "per", "starts", "whole"),
    [
        ("D", 14, "W", ["2020-04-13", "2020-04-20", "2020-04-27"], [0, 1, 0]),
        ("D", 14, "W-TUE", ["2020-04-15", "2020-04-22"], [1, 1]),
        ("D", 14, "7D", ["2020-04-15", "2020-04-22"], [1, 1]),
        ("D", 47, "1M", ["2020-04-01", "2020-05-01"], [0, 1]),
        ("D", 47, "ME", ["2020-04-01", "2020-05-01"], [0, 1]),
        ("B", 5, "W", ["2020-05-25"], [1]),
        ("MS", 5, "QS", ["2028-04-01", "2028-07-01", "2028-10-01"], [0, 1, 0]),
        ("ME", 14, "YS-JUL", ["2027-07-01", "2028-07-01"], [0, 1]),
        ("15min", 6, pd.Timedelta("1h"), ["2020-01-07 01:00", "2020-01-07 02:00"], [1, 0]),
        ("D", 5, 2, ["2020-04-15", "2020-04-17", "2020-04-19"], [1, 1, 0]),
    ],
)
def test_periods(freq, horizon, per, starts, whole, rng):
    model = fitted(panel(rng.random((1, 100)), freq), horizon, model="seasonal_naive")
    totals = model.aggregate(per=per)
    assert list(totals["time"]) == list(pd.to_datetime(starts))
    assert list(totals["status"]) == [["partial_period", "ok"][each] for each in whole]
    assert totals["y"].sum() == pytest.approx(model.predict()["y"].sum(), rel=1e-14)


def test_a_total_says_where_it_lacks_a_stale_series(model, table):
    with pytest.warns(fc.DataWarning) as notes:
        forecast, totals = model.predict(table[:-5]), model.aggregate(history=table[:-5], level=80)
    assert any("5 leave out series" in str(each.message) for each in notes)
    assert list(totals["status"]) == ["stale"] * 43 + ["missing_series"] * 5
    np.testing.assert_allclose(totals["y"], forecast.groupby("time")["y"].sum()[5:], 1e-14)
    assert totals["y"].between(totals["y_lo_80"], totals["y_hi_80"]).all()


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
def test_series_that_ended_long_ago_or_have_no_data(model, table):
    history = table[:-480].assign(y=table["y"].where(table["id"] != 0))
    asked = {"per": "1D", "history": history, "level": 80}
    totals, own = model.aggregate("max", **asked), model.aggregate("max", by="id", **asked)
    assert list(totals["status"]) == ["missing_series"] * 2
    rest = model.aggregate("max", **asked | {"history": history[history["id"].between(1, 4)]})
    np.testing.assert_allclose(totals.iloc[:, 1:-1], rest.iloc[:, 1:-1], 1e-6)
    assert list(own["status"]) == ["no_data"] * 2 + ["ok"] * 8 + ["stale"] * 2
    assert list(own["y_hi_80"].isna()) == list(own["status"] == "no_data")
    assert own["time"].iloc[-1] == own["time"].iloc[1] - pd.Timedelta("20D")


def test_totals_of_nights_are_zero_and_none_is_negative(rng):
    sun = np.maximum(0, np.sin(np.arange(960) * np.pi / 12) - 0.1)
    sky = rng.random((1, 40)) ** 4 * rng.random((300, 40))
    model = fitted(panel(sun * sky.repeat(24, axis=1), "h"))
    totals = model.aggregate("max", per="12h", quantiles=(0.001, 0.999)).iloc[:, 1:-1].to_numpy()
    assert totals[0].min() >= 0
    assert (totals[1] == 0).all()


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_units_do_not_matter(table, scale):
    model = fitted(table, 48, model="seasonal_naive", clean=False)
    plain, scaled = (
        model.aggregate("max", per="1D", history=each, level=80).iloc[:, 1:-1]
        for each in (table, table.assign(y=table["y"] * scale))
    )
    np.testing.assert_allclose(scaled / scale, plain, 1e-5)


@pytest.mark.parametrize("by", [(), "id"])
def test_memory_does_not_grow_with_the_paths_of_many_series(by, rng):
    model = fitted(panel(rng.random((5, 100))), 7, model="seasonal_naive")
    history = panel(rng.random((20_000, 14)))
    tracemalloc.start()
    try:
        model.aggregate("max", by=by, per=7, history=history, level=80)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # In single precision, all paths would take 560 MB.
    assert peak < 200e6


def test_tables_of_arrow_and_without_times(model, table):
    totals = model.aggregate(by="id", per="1D", history=pa.Table.from_pandas(table), quantiles=0.9)
    assert totals.column_names == ["id", "time", "y", "y_q90", "status"]
    plain = Forecaster(6, target="y", model="linear").fit(table.loc[:499, ["y"]])
    assert list(plain.aggregate(per=3)["time"]) == [500, 503]
    with pytest.raises(ValueError, match="needs dates"):
        plain.aggregate(per="1D")
    with pytest.raises(ValueError, match="no id column"):
        plain.aggregate(by="id")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"how": "median"}, "how must be one of"),
        ({"by": "region"}, r"cannot be grouped by 'region'. Use one of \['id'\]"),
        ({"per": "15min"}, "shorter than a row of 1 h"),
        ({"per": 0}, "at least 1"),
        ({"level": 0.8}, "A level is a percentage"),
        *(
            ({"per": each}, "per must be")
            for each in ("daily", "", "-1D", "0h", "B", "99999W", [1])
        ),
    ],
)
def test_wrong_arguments(model, asked, message):
    with pytest.raises(ValueError, match=message):
        model.aggregate(**asked)


def test_a_peak_without_a_period_is_noted(model):
    with pytest.warns(fc.DataWarning, match="pass per="):
        pd.testing.assert_frame_equal(model.aggregate("max"), model.aggregate())


def test_the_note_on_a_missing_series_advises_at_where_that_helps(model, table):
    def note_of(history, **options):
        with pytest.warns(fc.DataWarning) as notes:
            model.aggregate(history=history, **options)
        return "".join(text for each in notes if "Of the totals" in (text := str(each.message)))

    assert note_of(table[:-1]) == (
        "Of the totals, 1 leaves out series that have no forecast for its times. Its status is "
        "missing_series. Pass at= (--at) to forecast all series for the same times."
    )
    assert note_of(table[:-1], at=model.predict()["time"].min()) == ""
    without_data = table.assign(y=table["y"].where(table["id"] != 0))
    assert note_of(without_data).endswith("Their status is missing_series.")


def test_nearly_idle_meters_do_not_widen_the_band_of_a_total(rng):
    live = 50 + 5 * rng.normal(size=(20, 1400))
    idle = 1.0 * (rng.random((10, 1400)) < 0.01)
    model = fitted(panel(np.vstack([live, idle]), "h"), model="auto")
    total = model.aggregate(per=24, level=80).iloc[0]
    width = 2.563 * 5 * np.sqrt(20 * 24)
    assert 0.8 * width < total["y_hi_80"] - total["y_lo_80"] < 1.5 * width
