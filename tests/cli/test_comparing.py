"""Comparisons, the report and the demo; and the other commands that look ahead."""

import io
import json
import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastcast as fc
from fastcast.forecast import demo
from fastcast.forecast.options import with_settings
from tests.support import load_table, meters

COLUMNS = "--target load --horizon 6"
MANUAL = Path(__file__).parents[2] / "docs" / "desk.md"


def linear(**options):
    return fc.Forecaster(6, **{"target": "load", "model": "linear"} | options)


def assert_printed(printed, expected):
    rows = pd.read_csv(io.StringIO(printed))
    assert list(rows) == list(expected)
    numbers = expected.select_dtypes("number")
    pd.testing.assert_frame_equal(rows[list(numbers)], numbers, check_dtype=False)


@pytest.fixture
def rivals(run):
    table = load_table(500)
    table["old"] = table["load"].shift(48)
    table.to_csv("load.csv", index=False)
    return table


@pytest.fixture
def no_fit(monkeypatch):
    monkeypatch.setattr(fc.Forecaster, "_fit", lambda *_, **__: pytest.fail("It began to fit."))


def test_the_commands_of_the_manual_run(run):
    load, weather = demo.demo_desk(60)
    for name, rows in {"load": load, "weather": weather}.items():
        rows.to_csv(f"{name}.csv", index=False)
    load[-24:].to_csv("yesterday.csv", index=False)
    weather[-200:].to_csv("new-runs.csv", index=False)
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL))
    script = re.sub(r"\$now|2022-07-\S+", "2022-03-02T10:00", re.sub(r"now=.*\n", "", script))
    lines = script.replace("\\\n", " ").splitlines()
    printed = [run(" ".join(shlex.split(line)[1:])) for line in lines]
    assert printed[0].startswith("12 forecasts of 1D by each model")
    assert "incumbent" in Path("desk.html").read_text("utf-8")
    # The history ends on 1 March, so the bid of the next morning is for the 3rd.
    bid = pd.read_csv("bid.csv")
    assert [each[:13] for each in bid["time"]] == [f"2022-03-03 {hour:02}" for hour in range(24)]
    assert (bid["load_q5"] < bid["load_q95"]).all()


def test_repeated_models_are_compared(run, rivals):
    line = f"backtest load.csv {COLUMNS} --model linear --model theta --baseline old --metric rmse"
    models = {"linear": linear(), "theta": linear(model="theta")}
    expected = fc.backtest(models, rivals, baselines="old")
    document = json.loads(run(f"{line} --json"))
    assert [each["model"] for each in document["metrics"]] == list(expected.metrics["model"])
    assert list(document["chosen_by_model"]) == list(models)
    differences = expected.differences("rmse").query("model in ['linear', 'theta']")
    pd.testing.assert_frame_equal(pd.DataFrame(document["differences"]), differences)
    out = run(line)
    assert out.startswith("16 forecasts of 6 steps by each model")
    rows = [each.split() for each in out.partition("95% interval:")[2].strip().splitlines()[1:]]
    for row, own in zip(rows, differences.itertuples(), strict=True):
        assert row[:2] == [own.model, own.against]
        assert list(map(float, row[3:6])) == pytest.approx([*own[4:7]], 1e-3)
        assert (row[6] == "better", row[6] == "worse") == (own.high < 0, own.low > 0)


def test_a_setting_binds_the_models_that_have_it(run):
    line = f"backtest load.csv {COLUMNS} --model theta --model elm --json --set"
    expected = fc.backtest(linear(model=with_settings("elm", {"n_nodes": 7}, 0)), load_table(500))
    metrics = json.loads(run(f"{line} n_nodes=7"))["metrics"]
    assert metrics[1]["mae"] == pytest.approx(expected.metrics["mae"][0])
    assert "no setting 'depth'" in run(f"{line} depth=7", 1)


def test_a_baseline_of_two_targets(run, rivals):
    rivals.assign(guess=15).to_csv("load.csv", index=False)
    line = f"backtest load.csv {COLUMNS} --target temperature --model linear -o rows.csv --baseline"
    run(f"{line} ours=old,guess")
    assert set(pd.read_csv("rows.csv")["temperature_ours"]) == {15}
    assert "NAME=COLUMN,COLUMN" in run(f"{line} old", 2)


@pytest.mark.parametrize(
    "line, code, message",
    [
        (f"fit load.csv {COLUMNS} --model theta --model linear -o model", 2, "theta+linear"),
        (f"predict load.csv {COLUMNS} --model theta --model linear", 2, "theta+linear"),
        (f"backtest load.csv {COLUMNS} --model theta --model theta", 2, "twice"),
        (f"backtest load.csv {COLUMNS} --model theta --model arima", 1, "not 'arima'"),
        (f"backtest load.csv {COLUMNS} --report load.csv", 1, "end its name in .html"),
        (f"backtest load.csv {COLUMNS} --report no/desk.html", 1, "create the folder"),
        (f"backtest load.csv {COLUMNS} --baseline nobody", 1, "no column 'nobody'"),
        (f"backtest load.csv {COLUMNS} --metric r2", 1, "--metric must be one of"),
        (f"backtest load.csv --target load --horizon {10**9}", 1, "smaller horizon"),
        ("predict load.csv --target load", 2, "--horizon"),
        ("predict model --holidays DE", 2, "--holidays"),
        ("aggregate model --no-clean", 2, "--no-clean"),
        ("check model load.csv --tz UTC", 2, "--tz"),
    ],
)
def test_slips_are_refused_before_any_fit(run, no_fit, line, code, message):
    assert message in run(line, code)


def test_a_report_replaces_only_a_report(run):
    line = f"backtest load.csv {COLUMNS} --model linear --report desk.html"
    Path("desk.html").write_text("<!DOCTYPE html><p>Mine.")
    assert "--force" in run(line, 1)
    assert Path("desk.html").read_text().endswith("Mine.")
    run(f"{line} --force")
    run(f"{line} --title Again")
    assert "<title>Again</title>" in Path("desk.html").read_text("utf-8")


def test_a_missing_extra_is_named_before_any_fit(run, no_fit, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert "fastcast[report]" in run(f"backtest load.csv {COLUMNS} --report desk.html", 1)


@pytest.mark.parametrize("has_extra", [True, False])
def test_demo(run, monkeypatch, has_extra):
    if not has_extra:
        monkeypatch.setitem(sys.modules, "plotly", None)
    short = demo.demo_desk(100)
    monkeypatch.setattr(demo, "demo_desk", lambda: short)
    printed = run("demo")
    assert re.search(r"auto +incumbent +load +-\d", printed)
    assert Path("fastcast-demo.png").read_bytes().startswith(b"\x89PNG")
    assert Path("fastcast-demo.html").exists() == ("Saved the report" in printed) == has_extra


def test_totals_and_paths_match_python(run):
    table = meters(4, 200)
    table["region"] = pd.factorize(table["meter"])[0] % 2
    table["region"] = table["region"].map({0: "north", 1: "south"})
    table.to_csv("meters.csv", index=False)
    fit = f"meters.csv {COLUMNS} --id meter --static region --model linear"
    run(f"fit {fit} -o model")
    model = linear(id="meter", static="region").fit(table)
    for source in ("model", "model meters.csv", fit):
        assert_printed(run(f"predict {source} --level 80"), model.predict(level=80))
        assert_printed(
            run(f"aggregate {source} --how max --by region --per 3 --quantiles 0.9"),
            model.aggregate("max", by="region", per=3, quantiles=0.9),
        )
    assert_printed(run("sample model --paths 5 --random-state 2"), model.sample(5, random_state=2))


def test_a_comparison_with_static_columns_and_weather_by_region(run):
    table = meters(4, 200)
    table["region"] = "r" + pd.Series(pd.factorize(table["meter"])[0] % 2, table.index).astype(str)
    weather = table.groupby(["region", "time"], as_index=False)["temperature"].mean()
    table = table.drop(columns="temperature").assign(old=table["load"] + 1)
    table.to_csv("meters.csv", index=False)
    weather.to_csv("weather.csv", index=False)
    line = f"backtest meters.csv {COLUMNS} --id meter --static region --known temperature --json"
    document = json.loads(
        run(f"{line} --covariates weather.csv --model linear --model theta --baseline old")
    )
    errors = {each["model"]: each["mae"] for each in document["metrics"]}
    model = linear(id="meter", static="region", known="temperature")
    expected = fc.backtest(model, table, covariates=weather).metrics["mae"][0]
    assert (errors["linear"], errors["old"]) == pytest.approx((expected, 1))


def test_explain_adds_up_to_predict_and_plots(run):
    load_table(506)[500:].drop(columns="load").to_csv("future.csv", index=False)
    run(f"fit load.csv {COLUMNS} --known temperature --holidays DE --model linear -o model")
    parts = pd.read_csv(io.StringIO(run("explain model --future future.csv --plot reasons.svg")))
    forecast = pd.read_csv(io.StringIO(run("predict model --future future.csv")))
    total = parts[["baseline", "calendar", "holidays", "temperature"]].sum(axis=1)
    assert list(total) == pytest.approx(list(forecast["load"]))
    assert "temperature" in Path("reasons.svg").read_text("utf-8")
