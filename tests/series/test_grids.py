"""Jitter, finer rows, empty rows between the values, and closed hours."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.support import history_of, load_table

CUT = "rows that fill only a part of their step"


def model(horizon=6, **options):
    defaults = {"target": "load", "known": "temperature", "model": "seasonal_naive"}
    return fc.Forecaster(horizon, **defaults | options)


def as_read(fitted, table):
    panel = history_of(fitted, table)
    time = fitted.fitted_.schema.axis.stamps(panel.ticks_of(np.arange(panel.n_rows)))
    return pd.DataFrame({"time": time, "load": panel.values[0], "temperature": panel.values[1]})


def assert_read_as(fitted, table, expected):
    expected = expected.reset_index(drop=True)
    pd.testing.assert_frame_equal(as_read(fitted, table), expected, check_dtype=False, rtol=1e-12)


def jittered(table, seconds, seed=0):
    shifts = np.random.default_rng(seed).uniform(-seconds, seconds, len(table))
    return table.assign(time=table["time"] + pd.to_timedelta(shifts.round(3), "s"))


def local(table):
    return table.assign(time=table["time"].dt.tz_localize(None))


def by_pandas(table, freq, how="mean"):
    bins = table.resample(
        freq, on="time", **{"closed": "left", "label": "left"} if "W" in freq else {}
    )
    return bins.agg({"load": how, "temperature": "mean"}).reset_index()


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize(
    "freq, start, seconds",
    [
        ("h", "2023-01-02", 0.05),
        ("h", "2023-01-02", 600),
        ("h", "2023-01-02 00:30", 20),
        ("15min", "2023-01-02", 5),
        ("D", "2023-01-02", 900),
        ("D", "2023-01-02 15:00", 7200),
        ("B", "2023-01-02 17:00", 60),
    ],
)
@pytest.mark.filterwarnings("error::fastcast.DataWarning")
def test_jitter_is_snapped(freq, start, seconds, clean):
    table = load_table(200, freq, start=start)
    shaky = jittered(table, seconds)
    with pytest.raises(ValueError, match=r"freq= \(--freq\)"):
        model(clean=clean).fit(shaky)
    fitted = model(freq=freq, clean=clean).fit(shaky[:190])
    assert_read_as(fitted, shaky[::-1], table)
    for row in range(190, 194):
        fitted.update(shaky[row : row + 1])
    exact = model(clean=clean).fit(table[:194])
    pd.testing.assert_frame_equal(fitted.predict(future=shaky), exact.predict(future=table))


@pytest.mark.parametrize("start", ["2023-03-22", "2023-10-25"])
@pytest.mark.parametrize("has_zone", [True, False])
def test_jitter_across_a_clock_change(start, has_zone):
    table = load_table(200, start=start, tz="Europe/Berlin")
    table = table if has_zone else local(table)
    for seed in range(6):
        shaky = jittered(table, 2, seed)
        assert_read_as(model(freq="h", tz="Europe/Berlin").fit(shaky), shaky, table)


def test_a_fit_to_exact_stamps_snaps_and_resamples_later_ones():
    table, fine = load_table(200), load_table(24, "10min", start="2023-01-10 08:00")
    fitted = model(freq="h", clean=False).fit(table[:199])
    fitted.update(jittered(table[199:], 1)).update(fine)
    expected = [*table["load"][-2:], *by_pandas(fine, "h")["load"]]
    np.testing.assert_allclose(fitted.fitted_.history.targets[0, -6:], expected)


@pytest.mark.parametrize("how", ["mean", "sum"])
@pytest.mark.parametrize(
    "fine, freq, rows, tz",
    [
        ("10min", "h", 600, None),
        ("15min", "h", 960, "Europe/Berlin"),
        ("15min", "h", 960, "Asia/Kolkata"),
        ("h", "6h", 240, None),
        ("h", "D", 24 * 20 - 1, "Europe/Berlin"),
        ("h", "D", 24 * 230, "Europe/Berlin"),
        ("D", "W-MON", 140, None),
        ("D", "MS", 731, None),
        ("D", "ME", 731, None),
        ("MS", "QS", 36, None),
        ("MS", "YE", 120, None),
    ],
)
@pytest.mark.filterwarnings("ignore:The history is shorter")
def test_finer_rows_are_resampled(fine, freq, rows, tz, how):
    table = load_table(
        rows, fine, start="2023-03-20" if freq[0] not in "MQY" else "2023-01-01", tz=tz
    )
    expected, options = by_pandas(table, freq, how), {"freq": freq, "resample": how, "clean": False}
    assert_read_as(model(**options).fit(table), table, expected)
    if tz:
        table, expected = local(table), local(expected)
        assert_read_as(model(tz=tz, **options).fit(table), table, expected)


def test_finer_rows_with_jitter_and_copies_are_summed_once():
    table = load_table(600, "10min")
    shaky = jittered(table, 3)
    shaky = pd.concat([shaky, shaky[100:120]])
    assert_read_as(model(freq="h", resample="sum").fit(shaky), shaky, by_pandas(table, "h", "sum"))


def test_events_are_summed_where_they_fall(rng):
    table = load_table(4000)
    table["time"] = pd.Timestamp("2023-01-02") + pd.to_timedelta(rng.integers(0, 6000, 4000), "min")
    fitted = model(freq="h", resample="sum", clean=False).fit(table)
    assert_read_as(fitted, table, by_pandas(table, "h", "sum"))


@pytest.mark.parametrize("how", ["mean", "sum"])
def test_a_step_that_the_table_cuts_is_left_out(how):
    table = load_table(612, "10min")
    expected = by_pandas(table, "h", how)
    with pytest.warns(fc.DataWarning, match=f"Left out 7 {CUT}.*2023-01-02 00:00"):
        fitted = model(freq="h", resample=how).fit(table[2:603])
    assert fitted.info()["fitted_to"] == str(expected["time"][99])
    with pytest.warns(fc.DataWarning, match=f"Left out 3 {CUT}"):
        fitted.update(table[597:])
    np.testing.assert_allclose(fitted.fitted_.history.targets[0, -4:], expected["load"][-4:])
    with pytest.warns(fc.DataWarning, match=f"Left out 1 {CUT}"):
        fitted.update(load_table(613, "10min")[-1:])
    assert fitted.info()["fitted_to"] == str(expected["time"][101])


@pytest.mark.filterwarnings("ignore:Filled")
def test_values_that_would_misstate_their_step_are_missing():
    table = load_table(600, "10min").drop(100)
    table.loc[[200, 598, 599], "load"] = np.nan
    for how, missing in ("sum", [16, 33, 99]), ("mean", [99]):
        expected = by_pandas(table, "h", how)
        expected.loc[missing, "load"] = np.nan
        assert_read_as(model(freq="h", resample=how).fit(table), table, expected)


@pytest.mark.parametrize("freq", ["h", "D"])
@pytest.mark.filterwarnings("ignore:Left out .* only a part")
def test_steps_that_opening_hours_never_fill_are_summed(freq):
    table = load_table(48 * 19, "30min")
    table = table[open_rows(table, "exchange")]
    expected = by_pandas(table, freq, "sum").dropna()
    fitted = model(freq=freq if freq == "h" else "B", resample="sum").fit(table)
    # Nothing shows that the first hour of all began at the opening.
    assert_read_as(fitted, table, expected[int(freq == "h") :])


@pytest.mark.filterwarnings("ignore:Left out", "ignore:There is no value")
@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
def test_a_series_with_no_whole_step_has_no_data(tz):
    table = load_table(603, "10min", tz=tz)
    both = pd.concat([table.assign(id="old"), table[-3:].assign(id="young")])
    forecast = model(1, freq="h", id="id", known=()).fit(both).predict()
    assert list(forecast["status"]) == ["ok", "no_data"]
    assert set(forecast["time"]) == {table["time"][600]}
    with pytest.raises(ValueError, match="no values that fill a step of 1 h"):
        model(freq="h").fit(table[-3:])


def test_a_series_that_turns_finer():
    table = pd.concat([load_table(240), load_table(13, "10min", start="2023-01-12")])
    with pytest.warns(fc.DataWarning, match=f"Left out 1 {CUT}"):
        assert_read_as(model(freq="h").fit(table), table, by_pandas(table, "h")[:-1])


@pytest.mark.parametrize("refit", [False, True, "update"])
def test_a_backtest_of_bins_is_that_of_the_resampled_table(refit):
    table = load_table(6 * 200, "10min")
    binned, plain = (
        fc.backtest(model(model="linear", **options), each, 0.9, refit=refit).forecasts
        for each, options in [
            (table, {"freq": "h", "resample": "sum"}),
            (by_pandas(table, "h", "sum"), {}),
        ]
    )
    pd.testing.assert_frame_equal(binned, plain)


@pytest.mark.parametrize("options", [{}, {"freq": "30min"}, {"freq": "30min", "resample": "sum"}])
@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.filterwarnings("error::fastcast.DataWarning")
def test_targets_on_every_other_row(phase, options):
    table = load_table(800, "15min")
    halves = table[phase::2]
    table["load"] = halves["load"]
    fitted, plain = (
        model(model="linear", **options).fit(each[:600].loc[:599]) for each in (table, halves)
    )
    assert fitted.info()["step"] == "30 min"
    for row in range(600, 604):
        fitted.update(table[row : row + 1])
        if row % 2 == phase:
            plain.update(table[row : row + 1])
    pd.testing.assert_frame_equal(fitted.predict(future=table), plain.predict(future=halves))


def open_rows(rows, kind):
    day, hour = rows["time"].dt.dayofweek, rows["time"].dt.hour + rows["time"].dt.minute / 60
    return {
        "shop": hour.between(7, 16),
        "exchange": hour.between(9.5, 15.5) & (day < 5),
        "lunch": hour.between(8, 17) & (hour != 12) & (day < 6),
        "short saturday": hour.between(8, np.where(day == 5, 12, 17)) & (day < 6),
        "weekdays": day < 5,
        "nights": (hour >= 20) | (hour < 4),
    }[kind]


SEASONS = {
    "shop": 10,
    "exchange": 13,
    "lunch": 9,
    "short saturday": 55,
    "weekdays": 24,
    "nights": 8,
}


@pytest.mark.parametrize("kind", SEASONS)
@pytest.mark.parametrize("form", ["absent", "empty", "zoned"])
@pytest.mark.filterwarnings("error::fastcast.DataWarning")
def test_only_open_hours_are_forecast(kind, form):
    per_day, tz = 48 if kind == "exchange" else 24, "America/New_York" if form == "zoned" else None
    start = "2023-04-03" if kind == "nights" else "2023-02-06"  # The clocks change in March.
    whole = load_table(per_day * 56, f"{1440 // per_day}min", start=start, tz=tz)
    whole["load"] = 100 + 5.0 * whole["time"].dt.hour + whole["temperature"] / 10
    table = whole[open_rows(whole, kind)]
    given = whole.assign(load=table["load"]) if form == "empty" else table
    before = given.loc[: table.index[-91]]
    fitted = model(30, model="linear").fit(before)
    assert fitted.season_ == SEASONS[kind]
    forecast = fitted.update(given.loc[before.index[-1] : table.index[-31]]).predict(future=whole)
    assert list(forecast["time"]) == list(table["time"][-30:])
    assert set(forecast["status"]) == {"ok"}
    np.testing.assert_allclose(forecast["load"], table["load"][-30:], atol=1)


def test_the_default_model_learns_the_week_of_an_exchange(rng):
    table = load_table(24 * 7 * 12)
    time = table["time"].dt
    table["load"] = (
        100 + 3 * (time.hour - 12) ** 2 + 30 * (time.dayofweek == 0) + rng.normal(size=len(table))
    )
    table = table[time.hour.between(9, 16) & (time.dayofweek < 5)]
    result = fc.backtest(fc.Forecaster(8, target="load"), table, level=80)
    assert result.metrics["mae"].iloc[0] < 1.5
    assert set(result.forecasts["status"]) == {"ok"}


def test_a_row_at_a_closed_hour_is_noted():
    whole = load_table(24 * 30)
    fitted = model().fit(whole[open_rows(whole, "shop")][:-10])
    with pytest.warns(fc.DataWarning, match="Left out 14 rows at hours that the fit found closed"):
        fitted.update(whole[-24:])
    assert fitted.info()["fitted_to"] == "2023-01-31 16:00:00"


@pytest.mark.filterwarnings("ignore::fastcast.DataWarning")
@pytest.mark.parametrize("days", [2, 4, 15, 60])
@pytest.mark.parametrize("missing", [0.02, 0.2, 0.6])
def test_chance_holes_and_outages_are_no_closed_hours(days, missing):
    table = load_table(24 * days)
    for seed in range(5):
        holed = table.drop(range(20, 20 + 5 * days)).sample(frac=1 - missing, random_state=seed)
        assert model(freq="h").fit(holed).fitted_.schema.axis.unit == "wall"


@pytest.mark.parametrize("grid", ["open", "finer", "every other", "all"])
def test_a_saved_model_remembers_its_grid(grid, tmp_path):
    table, options = load_table(96 * 21, "15min"), {}
    if grid in ("open", "all"):
        table = table[table["time"].dt.hour.between(8, 15) & (table["time"].dt.dayofweek < 5)]
    if grid in ("every other", "all"):
        table = table.assign(load=table["load"][::2])
    if grid in ("finer", "all"):
        options = {"freq": "h", "resample": "sum"}
    table = pd.concat([table.assign(id=name) for name in "ab"])
    fitted = model(id="id", known=(), **options).fit(table)
    fitted.save(tmp_path / "m")
    expected = fitted.predict()
    assert set(expected["status"]) == {"ok"}
    pd.testing.assert_frame_equal(fc.load(tmp_path / "m").predict(table), expected)
    assert fitted.check(table).empty
    table.to_csv(tmp_path / "t.csv", index=False)
    fc.score_files(tmp_path / "m", tmp_path / "t.csv", tmp_path / "out")
    scored = pd.read_parquet(tmp_path / "out")
    assert (
        scored[["time", "load"]].to_numpy().tolist()
        == expected[["time", "load"]].to_numpy().tolist()
    )
