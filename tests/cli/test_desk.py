import io
import json

import pandas as pd
import pytest

import fastcast as fc
from fastcast.batch import parts
from fastcast.forecast.demo import demo_table, demo_weather

ZONE = "Europe/Berlin"
DESK = (
    f"--target load --tz {ZONE} --horizon 1D --issue-time 10:00 --delay 10h --model linear "
    "--known temperature --available-at run --covariates weather.csv"
)


@pytest.fixture
def files(run):
    """Stamps on the local clock with no zone, up to the eve of a day of 23 hours."""
    table = demo_table(87)
    load, weather = table[["time", "load"]][: 24 * 83], demo_weather(table)
    for name, rows in {"meter": load, "early": load[:-48], "weather": weather}.items():
        times = {key: rows[key].dt.tz_localize(None) for key in ("time", "run") if key in rows}
        rows.assign(**times).to_csv(f"{name}.csv", index=False)
    return load, weather


def desk(**options):
    schedule = {"issue_time": "10:00", "delay": "10h", "available_at": "run"}
    return fc.Forecaster(
        "1D", target="load", known="temperature", model="linear", **schedule, **options
    )


@pytest.mark.parametrize("refit", ["7D", "4", "update"])
def test_backtest(run, files, refit):
    line = f"backtest meter.csv {DESK} --start 0.9 --stride 1D --refit {refit} -o bids.csv"
    out, rows = run(line), pd.read_csv("bids.csv")
    learning = int(refit) if refit.isdigit() else refit
    expected = fc.backtest(desk(), files[0], 0.9, refit=learning, covariates=files[1]).forecasts
    assert out.startswith("8 forecasts of 1D") and "publication" not in out
    assert list(rows["load"]) == pytest.approx(list(expected["load"]))
    assert rows["issued"][0].startswith("2022-03-16 10:00")


def test_fit_update_and_predict(run, files):
    load, weather = files
    facts = json.loads(run(f"fit early.csv {DESK} -o model --json"))
    assert [facts[key] for key in ("horizon", "issue_time", "delay")] == ["1D", "10:00", "10h"]
    run("update model --covariates weather.csv")
    run("update model meter.csv")
    assert "needs newer rows" in run("update model", 1)
    model = desk().fit(load[:-48], weather).update(load, weather)
    for flags, at in (
        ("", None),
        ("--at 2022-03-26T10:00 --covariates weather.csv", "2022-03-26 10:00"),
    ):
        rows = pd.read_csv(io.StringIO(run(f"predict model {flags}")))
        assert list(rows["load"]) == pytest.approx(list(model.predict(at=at)["load"]))
    assert len(rows) == 23 and set(rows["status"]) == {"stale"}
    assert "must be a time" in run("predict model --at noon", 1)


def test_a_backtest_on_measured_weather_says_so(run):
    line = "backtest load.csv --target load --known temperature --horizon 6h --model linear"
    assert "perfect forecasts of temperature." in run(line)
    assert json.loads(run(f"{line} --json"))["without_publication_times"] == ["temperature"]


@pytest.mark.parametrize("at", [None, "2022-03-24T10:00"])
@pytest.mark.parametrize("is_shared", [True, False])
def test_score_gives_every_batch_the_same_day(run, files, monkeypatch, at, is_shared):
    monkeypatch.setattr(parts, "SHORT_INPUT_ROWS", 1000)
    load, weather = files
    meters = pd.concat([load[: len(load) - 30 * n].assign(meter=f"m{n}") for n in range(3)])
    if not is_shared:
        weather = pd.concat(
            [
                weather.assign(meter=f"m{n}").eval(f"temperature = temperature + {n}")
                for n in range(3)
            ]
        )
    meters.to_parquet("meters.parquet", index=False, row_group_size=500)
    weather.to_parquet("weather.parquet", index=False)
    model = desk(id="meter").fit(
        meters[meters["time"] < "2022-03-20"], weather[weather["run"] < "2022-03-20"]
    )
    model.save("model")
    run(f"score model meters.parquet -o out --covariates weather.parquet {f'--at {at}' * bool(at)}")
    rows, expected = pd.read_parquet("out"), model.predict(meters, covariates=weather, at=at)
    assert list(rows["time"]) == list(expected["time"]) and rows["time"].nunique() == 24
    assert list(rows["status"]) == list(expected["status"])
    assert list(rows["load"]) == pytest.approx(list(expected["load"]))
