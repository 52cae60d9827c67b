"""Faults are found and do little harm, and real events are left alone."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.faults import find_faults
from fastcast.series.cleaning.rules import Rules
from fastcast.series.cleaning.suspects import suspects
from tests.series.cleaning.samples import SHAPES, clean_table, fitted, table_of
from tests.support import load_table

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

# Each gives a column, how many rows it spoils, their values from the one before, and its kind.
FAULTS = {
    "code": ("y", 2, lambda before: -999, "code"),
    "nines": ("y", 4, lambda before: 99999, "code"),
    "spike": ("y", 1, lambda before: 3 * before, "spike"),
    "zero": ("y", 1, lambda before: 0, "drop"),
    "stuck": ("y", 9, lambda before: before, "stuck"),
    "dead": ("y", 9, lambda before: 0, "dead"),
    "hole": ("y", 3, lambda before: np.nan, "missing"),
    "covariate code": ("x", 1, lambda before: 999.9, "code"),
    "covariate spike": ("x", 1, lambda before: 150, "spike"),
}


def spoiled(table, fault, back):
    column, rows, value, _ = FAULTS[fault]
    table, end = table.copy(), len(table) - back
    table.loc[end - rows : end - 1, column] = value(table[column][end - rows - 1])
    return table


@pytest.mark.parametrize("freq", SHAPES)
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("back", [0, 5])
def test_a_planted_fault_is_named_and_hardly_moves_the_forecast(freq, fault, back):
    table, horizon, forecaster = clean_table(freq), SHAPES[freq][2], fitted(freq)
    history, future = table[:-horizon], table[-horizon:]
    dirty, (column, rows, _, kind) = spoiled(history, fault, back), FAULTS[fault]
    expected = forecaster.predict(history, future)
    with pytest.warns(fc.DataWarning) as notes:
        forecast = forecaster.predict(dirty, future)
    assert len(notes) == 1
    assert (set(expected["status"]), set(forecast["status"])) == ({"ok"}, {"repaired"})
    assert np.abs(forecast["y"] - expected["y"]).mean() < 2  # That is the noise of one value.
    (finding,) = forecaster.check(dirty).itertuples()
    times = history["time"].iloc[[-back - rows, -back - 1]]
    assert (finding.column, finding.kind, finding.first, finding.last) == (column, kind, *times)


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_in_the_training_rows_do_little_harm(fault):
    table, forecaster = clean_table("h"), fc.Forecaster(24, target="y", known="x", model="linear")
    dirty = spoiled(spoiled(table, fault, 420), fault, 900)
    clean, broken = (fc.backtest(forecaster, each).metrics["mae"][0] for each in (table, dirty))
    assert broken < 1.05 * clean


def real_series(kind, rng):
    t, noise = np.arange(2400), rng.normal(size=2400)
    day = np.sin(2 * np.pi * t / 24)
    rain = np.where(rng.random(2400) < 0.01, rng.exponential(60, 2400), 0)
    closed = (t // 24 % 50 >= 45) * 1.0
    return {
        "prices": table_of(
            40 + 8 * day + 2 * noise + (rng.random(2400) < 0.01) * rng.pareto(2, 2400) * 200
        ),
        "floods": table_of(5 + np.convolve(rain, 0.9 ** np.arange(80))[:2400] + noise / 50),
        "solar": table_of(np.maximum(day, 0) * rng.uniform(0.2, 1, 100).repeat(24)),
        "intermittent": table_of(rng.poisson(0.08, 2400) * rng.integers(1, 9, 2400), "D"),
        "closed on Sundays": table_of((100 + 3 * noise) * (t % 7 != 6), "D"),
        "closed at Christmas": table_of(100 + 3 * noise, "D").eval(
            "y = y * (time.dt.strftime('%m%d') != '1225')", engine="python"
        ),
        "declared closure": table_of((100 + 9 * day + noise) * (1 - closed), closed=closed),
        "heating": table_of(np.maximum(0, 60 * np.cos(t / 300) + 20 + noise), "D"),
        "change of level": table_of(100 + 9 * day + noise + 80 * (t > 2000)),
        "one 999 among its like": table_of(np.where(t == 70, 999, (900 + 60 * noise).round())),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "prices",
        "floods",
        "solar",
        "intermittent",
        "closed on Sundays",
        "closed at Christmas",
        "declared closure",
        "heating",
        "change of level",
        "one 999 among its like",
    ],
)
def test_real_events_are_left_alone(kind, rng):
    table = real_series(kind, rng)
    forecaster = fc.Forecaster(7, target="y", known=[name for name in table if name == "closed"])
    assert forecaster.check(table)["kind"].tolist() == ["level_shift"] * (kind == "change of level")


def test_a_declared_closure_is_forecast(rng):
    time = pd.date_range("2015-01-01", "2020-08-14")
    closed = time.month == 8
    y = np.where(closed, 0, 100 + 30 * np.sin(np.arange(len(time))) + rng.normal(0, 3, len(time)))
    table = pd.DataFrame({"time": time, "y": y, "closed": closed})
    forecaster = fc.Forecaster(14, target="y", known="closed").fit(table[:-14])
    assert forecaster.predict(future=table[-14:])["y"].max() < 8


@pytest.mark.parametrize("change", [lambda y: 2.5 * y, lambda y: y + 150, lambda y: 0.3 * y])
def test_a_change_of_level_is_followed_within_a_few_rows(change):
    table, forecaster = clean_table("h"), fitted("h")
    table.loc[1400:, "y"] = change(table["y"][1400:])
    for rows, allowed in ((4, 0.06), (30, 0.025)):
        forecast = forecaster.predict(table[: 1400 + rows], table[1400 + rows :])
        assert (
            np.abs(forecast["y"] / table["y"][1400 + rows :][:24].to_numpy() - 1).mean() < allowed
        )
        assert set(forecast["status"]) == {"repaired"}


def test_a_backtest_judges_each_fault_from_the_rows_that_it_had():
    """Two high rows are a spike until the third shows them to be a new level."""
    table = clean_table("h")
    table.loc[1400:, "y"] *= 3
    table.loc[1450, "y"] = -999
    forecaster = fc.Forecaster(4, target="y", known="x")
    with pytest.warns(fc.DataWarning, match="Left 4 actual values out of the metrics"):
        result = fc.backtest(forecaster, table, start=1395, stride=1, level=80)
    rows = result.forecasts
    for end, status in ((1400, "ok"), (1402, "repaired"), (1403, "repaired"), (1451, "repaired")):
        expected = result.forecaster.predict(table[:end], table[end:], level=80)
        made = rows[rows["cutoff"] == table["time"][end - 1]].reset_index(drop=True)
        pd.testing.assert_frame_equal(made[list(expected)], expected, rtol=1e-6)
        assert set(made["status"]) == {status}
    assert rows["y_actual"].min() == -999
    scored = rows[rows["y_actual"] != -999]
    assert result.metrics["mae"][0] == pytest.approx(
        (scored["y"] - scored["y_actual"]).abs().mean()
    )


def test_a_covariate_beyond_its_range_is_bounded_and_flagged():
    table, forecaster = clean_table("h"), fitted("h")
    future = table[-24:]
    far, further = (forecaster.predict(future=future.assign(x=future["x"] + n)) for n in (40, 400))
    assert set(far["status"]) == {"out_of_range"}
    np.testing.assert_allclose(far["y"], further["y"], rtol=0.01)
    assert np.abs(far["y"] - forecaster.predict(future=future)["y"]).max() < 1.5 * 20


def test_a_covariate_that_never_varied_has_no_effect_and_is_noted():
    table = load_table(624).assign(holiday=0)
    forecaster = fc.Forecaster(12, target="load", known=["temperature", "holiday"]).fit(table[:600])
    forecaster.update(table[600:612].assign(holiday=1))
    with pytest.warns(fc.DataWarning, match="range that the fit saw.*'holiday'"):
        flagged = forecaster.predict(future=table[612:].assign(holiday=1))
    np.testing.assert_array_equal(flagged["load"], forecaster.predict(future=table[612:])["load"])


def test_without_cleaning_values_are_taken_as_they_are():
    table = spoiled(clean_table("h"), "nines", 0)
    forecaster = fc.Forecaster(24, target="y", model="seasonal_naive", clean=False).fit(table)
    assert forecaster.predict()["y"].max() == 99999
    assert list(forecaster.check(table)["action"]) == ["kept"]


def test_check_lists_stray_stamps_and_the_plot_marks_repairs():
    table = spoiled(clean_table("h"), "spike", 30)[:-24]
    table.loc[7, "time"] = pd.Timestamp("1970-01-01")
    findings = fitted("h").check(table)
    assert list(findings["kind"]) == ["missing", "missing", "spike", "stray_stamp"]
    assert findings["first"].iloc[-1] == pd.Timestamp("1970-01-01")
    figure = fitted("h").plot(fitted("h").predict(table, clean_table("h")[-24:]), table)
    (marks,) = [line for line in figure.axes[0].lines if line.get_label() == "repaired"]
    assert list(marks.get_xdata()) == [table["time"].iloc[-7]]


def test_the_quick_look_passes_over_no_fault(rng):
    """It may only save time, so whatever it clears must hold nothing to find."""
    rules, found = Rules(), 0
    for _ in range(1500):
        n, season = rng.integers(20, 200), rng.choice([1, 7, 24])
        y = (
            rng.uniform(0, 50)
            + rng.uniform(0, 20) * np.sin(2 * np.pi * np.arange(n) / season)
            + rng.normal(size=n)
        )
        at = rng.integers(0, n)
        y[at : at + rng.choice([1, 2, 8])] = rng.choice(
            [0, -1, 999, y[at], y[at] + rng.uniform(5, 60), np.nan]
        )
        y[rng.random(n) < rng.choice([0, 0, 0.1])] = rng.choice([0, np.nan])
        kinds, steps, flat = find_faults(y, context := Context(rules, (season,)))
        if kinds.any() or steps or flat.size:
            found += 1
            look = suspects(y, np.zeros(1, np.int64), context)
            assert look.faulty[0]
            assert (find_faults(y, context, look.erratic[0]).kinds == kinds).all()
    assert found > 500


def test_a_zero_at_noon_is_a_fault_and_the_nights_are_not(rng):
    time = pd.date_range("2024-03-01", periods=24 * 200, freq="h")
    sun = np.clip(np.sin((time.hour - 6) * np.pi / 12), 0, None).to_numpy().round(9)
    table = pd.DataFrame({"time": time, "y": sun * rng.uniform(0.2, 1, len(time))})
    table.loc[[24 * 90 + 12, *range(24 * 150 + 10, 24 * 150 + 14)], "y"] = 0
    found = fc.Forecaster(24, target="y").check(table)
    assert found["kind"].tolist() == ["drop", "dead"]
    assert found["first"].tolist() == [time[24 * 90 + 12], time[24 * 150 + 10]]


@pytest.mark.parametrize("holds", [False, True])
def test_only_a_covariate_that_holds_explains_a_run(holds, rng):
    table = clean_table("h").assign(cap=rng.normal(size=1500) / 100 * (not holds))
    table.loc[900:911, "y"] = table["y"][900]
    table.loc[900:911, "cap"] += 0.1
    found = fc.Forecaster(24, target="y", known="cap").check(table).query("column == 'y'")
    assert found["kind"].tolist() == ["stuck"] * (not holds)


@pytest.mark.parametrize("rows", [2500, 1500, 1100, 800])
def test_a_long_flag_that_seldom_switches_has_no_fault(rows):
    flag = np.arange(50_000) // rows % 2 * 1.0
    assert not find_faults(flag, Context(Rules(), (1,))).kinds.any()
