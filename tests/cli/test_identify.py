"""The command that identifies a plant, and logs as engineers save them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastcast as fc
from fastcast.series.logs.runs import read_runs
from fastcast.tables.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

N = 300
STEPS = np.arange(N)
DROPPED = [40, 41, 170]
JITTER = np.random.default_rng(1).uniform(-0.12, 0.12, N)


def tank(seed=0):
    rng = np.random.default_rng(seed)
    pump = rng.uniform(0, 5, N // 5).repeat(5).round(2)
    level = lfilter([0, 0.2], [1, -0.8], pump) + 0.01 * rng.normal(size=N)
    return pd.DataFrame({"pump": pump, "level": level.round(4)})


def stamps(start, freq, form, tz=None):
    return pd.date_range(start, periods=N, freq=freq, tz=tz).strftime(form)


def read(table, tmp_path, time=None, id=None, tz=None, **csv):
    table.to_csv(tmp_path / "log.csv", index=False, **csv)
    return read_runs(tmp_path / "log.csv", ReadOptions(), ["level"], ["pump"], id, time, tz)


def assert_runs(runs, *expected):
    assert len(runs.y) == len(expected)
    for y, u, table in zip(runs.y, runs.u, expected, strict=True):
        np.testing.assert_allclose(np.hstack([u, y]), table[["pump", "level"]])


TIMES = {
    "seconds": ({"t": STEPS / 10}, "0.1 in 't'"),
    "rounded": ({"Time (s)": (STEPS / 128).round(3)}, "0.0078"),
    "jitter": ({"elapsed": (STEPS + JITTER) / 4.1}, "0.24"),
    "since midnight": ({"time_s": 43_200 + STEPS / 50}, "0.02 in"),
    "epoch": ({"timestamp": 1_700_000_000_000 + 250 * STEPS}, "250 in"),
    "iso": ({"when": stamps("2025-01-31 23:59", "500ms", "%Y-%m-%dT%H:%M:%S.%f")}, "0.5 s"),
    "german": ({"Zeit": stamps("2025-01-31 22:00", "min", "%d.%m.%Y %H:%M")}, "60 s"),
    "offsets": ({"at": stamps("2025-10-26", "min", "%Y-%m-%d %H:%M%z", "Europe/Berlin")}, "60 s"),
    "clock": ({"at": stamps("2025-01-31 23:58", "s", "%H:%M:%S")}, "1 s"),
    "date and clock": (
        {
            "day": stamps("2025-01-31 23:58", "s", "%Y-%m-%d"),
            "clock": stamps("2025-01-31 23:58", "s", "%H:%M:%S"),
        },
        "1 s",
    ),
}


@pytest.mark.parametrize("csv", [{}, {"sep": ";", "decimal": ","}], ids=["commas", "semicolons"])
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("name", TIMES)
def test_rows_find_their_places(tmp_path, name, order, csv):
    (columns, step), expected = TIMES[name], tank()
    expected.loc[100, "level"] = expected.loc[200, "pump"] = np.nan
    table = expected.assign(**columns).drop(DROPPED)
    expected.loc[DROPPED] = np.nan
    runs = read(pd.concat([table, table[-1:]])[::order], tmp_path, **csv)
    assert_runs(runs, expected)
    assert runs.time == list(columns) and runs.step.startswith(step)


def test_runs_are_told_apart_by_an_id_or_a_pause(tmp_path):
    first, second = tank(0), tank(1)
    both = pd.concat([first.assign(run="a", t=STEPS / 10), second.assign(run="b", t=STEPS / 10)])
    assert_runs(read(both.sort_values("t"), tmp_path, id="run"), first, second)
    assert_runs(read(both.sample(frac=1, random_state=0), tmp_path, ["t"], "run"), first, second)
    assert_runs(read(both.drop(columns="t"), tmp_path, id="run"), first, second)
    with pytest.raises(ValueError, match=r"share the time 0\.0 in 't'.*--id"):
        read(both, tmp_path)
    later = both.assign(t=both["t"] + 1000.03 * (both["run"] == "b"))
    with pytest.warns(fc.DataWarning, match="new run after each of 1 pause"):
        assert_runs(read(later, tmp_path), first, second)


def test_the_zone_places_a_repeated_hour(tmp_path):
    table = tank().assign(at=stamps("2025-10-26", "min", "%Y-%m-%d %H:%M", "Europe/Berlin"))
    with pytest.raises(ValueError, match="--tz"):
        read(table, tmp_path)
    assert_runs(read(table, tmp_path, tz="Europe/Berlin"), table)


def test_a_late_row_does_not_move_the_others(tmp_path):
    expected = tank()
    table = expected.assign(t=(STEPS + 0.7 * (STEPS == 50)) / 10)
    expected.loc[50] = np.nan
    with pytest.warns(fc.DataWarning, match="Left out 1 row"):
        assert_runs(read(table, tmp_path), expected)


@pytest.mark.parametrize("id", [None, "run"])
def test_without_a_time_an_empty_row_keeps_its_place(tmp_path, id):
    table = tank().assign(run="a")
    table.loc[DROPPED] = np.nan
    assert_runs(read(table, tmp_path, id=id), table)


def test_codes_and_inputs_that_are_logged_on_change_are_noted(tmp_path):
    table = tank().assign(t=STEPS)
    with pytest.warns(fc.DataWarning, match="'level' has -999 or the like in 3 row"):
        runs = read(table.assign(level=table["level"].drop(DROPPED)).fillna(-999), tmp_path)
    assert_runs(runs, table.assign(level=table["level"].drop(DROPPED)))
    with pytest.warns(fc.DataWarning, match="'pump' is empty in 80% .* fill each value forward"):
        read(table.assign(pump=table["pump"][::5]), tmp_path)


def test_without_a_time_the_order_is_taken_with_a_note(tmp_path):
    expected = tank()
    with pytest.warns(fc.DataWarning, match="taken as evenly spaced"):
        assert_runs(
            read(expected.assign(T=20 + np.sqrt(STEPS), run=STEPS // 100), tmp_path), expected
        )
    table = expected.assign(sample=STEPS).drop(DROPPED)
    expected.loc[DROPPED] = np.nan
    with pytest.warns(fc.DataWarning, match="'sample' is taken to count"):
        assert_runs(read(table, tmp_path), expected)


@pytest.mark.parametrize(
    "columns, message",
    [
        ({"t": np.random.default_rng(0).exponential(size=N).cumsum()}, "no one step"),
        ({"t": np.where(STEPS < 200, 0.1, 0.12).cumsum()}, "no one step"),
        ({"t": STEPS % 150 + 0.45 * (STEPS // 150)}, "starts again"),
        ({"t": STEPS // 10}, "too coarse"),
        ({"x": -STEPS / 10}, "newest first"),
        ({"t": np.where(STEPS == 7, np.nan, STEPS / 10)}, "Row 8 has no time"),
        ({"t": STEPS, "time": STEPS / 10}, "Several columns"),
        ({"level": np.nan}, "'level' has no values"),
        ({"pump": np.where(STEPS == 7, "Bad", "1.5")}, "--missing"),
    ],
)
def test_what_cannot_be_placed_is_refused(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        read(tank().assign(**columns), tmp_path)


@pytest.mark.parametrize("dropped", [[], DROPPED], ids=["whole", "with holes"])
def test_identify_matches_python_and_its_model_exports(run, dropped):
    table = tank()
    log = table.assign(t=STEPS / 10).drop(dropped)[::-1]
    log.to_csv("log.csv", index=False, sep=";", decimal=",")
    table.loc[dropped] = np.nan
    line = "identify log.csv --target Level --input pump -o plant --plot run.svg --random-state 3"
    facts = json.loads(run(f"{line} --json"))
    expected = fc.identify(table[["level"]], table[["pump"]], random_state=3)
    assert (facts["kind"], facts["rows"]) == (type(expected).__name__, N)
    errors = [each["model"] for each in facts["validation"]]
    assert errors == pytest.approx(list(expected.validation_["model"])) and max(errors) < 0.1
    fresh = tank(1)
    assert fc.load("plant").score(fresh[["level"]], fresh[["pump"]]) > 0.99
    assert "level" in Path("run.svg").read_text()
    lines = [" ".join(each.split()) for each in run("info plant").splitlines()]
    assert {"outputs level", "inputs pump", "validation steps model mean persistence"} <= {*lines}
    assert any(each.startswith("input_lags pump: ") for each in lines)
    run("export plant -o c")
    run("export plant -o c")
    assert Path("c/model_selftest.c").exists()


def test_info_names_the_lags_of_each_channel(run):
    table = tank()
    fc.NARX(2, [1, 3], alpha=1, loss="one_step").fit(table["level"], table["pump"]).save("narx")
    lines = [" ".join(each.split()) for each in run("info narx").splitlines()]
    assert {"kind NARX", "lags level: 1, 2", "input_lags pump: 1, 3"} <= {*lines}
    assert json.loads(run("info narx --json"))["input_lags_"] == [[1, 3]]


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--input level", "named twice"),
        ("--input pomp", "Did you mean 'pump'"),
        ("--input pump -o log.csv", "also an input"),
        ("--input pump --time none --tz UTC", "--tz needs it"),
    ],
)
def test_bad_options(run, flags, message):
    tank().to_csv("log.csv", index=False)
    assert message in run(f"identify log.csv --target level {flags}", 1)
