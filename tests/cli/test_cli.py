import io
import json

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.cli.output import print_facts
from tests.support import driven_plant, load_table, run_python, tiny_transformer

COLUMNS = "--target Load --known temperature --horizon 6"
LINEAR = f"{COLUMNS} --model linear"


def test_fit_info_and_predict_match_python(run):
    chosen = json.loads(run(f"fit load.csv {COLUMNS} --lookback 48 -o model --json"))
    assert json.loads(run("info model --json"))["lookback"] == chosen["lookback"] == 48
    run("predict model --make-future -o future.csv")
    future = fc.read_table("future.csv").assign(temperature=20)
    future.to_csv("future.csv", sep=";", index=False)
    printed = run("predict model load.csv --future future.csv --level 80 --plot plot.svg")
    forecaster = fc.Forecaster(6, target="Load", known="temperature", lookback=48)
    expected = forecaster.fit(load_table(500)).predict(future=future, level=80)
    expected = expected.astype({"status": str})
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(printed), parse_dates=["time"]), expected, check_dtype=False
    )
    rows = json.loads(run("predict model --future future.csv --json"))
    assert rows[0] == {
        "time": "2023-01-22T20:00:00",
        "Load": pytest.approx(expected["Load"][0], 1e-12),
        "status": "ok",
    }


@pytest.mark.parametrize(
    "model, settings",
    [("elm", "n_nodes=40 --set alpha=.5"), ("classic", "epochs=1 --set d_model=8 --set n_heads=2")],
)
def test_backtest_with_settings(run, model, settings):
    line = f"backtest load.csv {COLUMNS} --model {model} --set {settings}"
    line += " --start 2023-01-20 -o out.parquet"
    metrics = json.loads(run(f"{line} --json"))["metrics"]
    rows = pd.read_parquet("out.parquet")
    assert [each["model"] for each in metrics] == [model, "seasonal_naive"]
    assert metrics[0]["mae"] == pytest.approx((rows["Load"] - rows["Load_actual"]).abs().mean())
    assert rows["time"][0] == pd.Timestamp("2023-01-20")


@pytest.mark.parametrize(
    "words, refit",
    [
        ("load.csv", False),
        ("--refit load.csv", True),
        ("load.csv --refit", True),
        ("load.csv --refit update", "update"),
    ],
)
def test_backtest_with_refit_and_quantiles(run, words, refit):
    printed = run(f"backtest {LINEAR} --start 482 --quantiles 0.1,0.9 --json {words}")
    forecaster = fc.Forecaster(6, target="Load", known="temperature", model="linear")
    expected = fc.backtest(forecaster, load_table(500), 482, refit=refit, quantiles=(0.1, 0.9))
    assert json.loads(printed)["metrics"][0]["pinball"] == pytest.approx(
        expected.metrics["pinball"][0], 1e-9
    )


def test_update_replaces_the_model_unless_there_is_an_output(run, tmp_path):
    run(f"fit load.csv {LINEAR} -o model")
    before, newer = (tmp_path / "model").read_bytes(), load_table(520)[500:]
    newer.to_csv("new.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y %H:%M")
    newer.drop(columns="load").to_csv("bad.csv", index=False)
    assert "no column 'Load'" in run("update model bad.csv", 1)
    assert "also an input" in run("update model new.csv -o new.csv", 1)
    facts = json.loads(run("update model new.csv -o copy --dayfirst --decimal , --json"))
    assert facts["fitted_to"] == str(newer["time"].max())
    assert (tmp_path / "model").read_bytes() == before
    run("update model new.csv")
    assert fc.load("model").info()["fitted_to"] == facts["fitted_to"]


def test_predict_and_score_give_quantiles(run):
    run("fit load.csv --target load --horizon 6 --model linear -o model")
    run("predict model --quantiles 0.05,0.5 -o a.parquet")
    run("score model load.csv --quantiles 0.05 --quantiles 0.5 -o b.parquet")
    expected = fc.load("model").predict(quantiles=(0.05, 0.5))
    for name in "ab":
        pd.testing.assert_frame_equal(pd.read_parquet(f"{name}.parquet"), expected)


def test_members_are_printed_as_a_table(capsys):
    members = [{"name": "theta", "weight": 2 / 3, "error": 1.5}, {"name": "elm", "weight": 0.0}]
    print_facts({"members": members, "known": []}, as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "members  name   weight  error",
        "         theta  0.6667  1.5",
        "         elm    0       -",
        "known    -",
    ]


def test_export_and_score(run, tmp_path, rng):
    fc.NARX(alpha=1).fit(*driven_plant(100)).save("narx")
    run("export narx -o c --name plant --dtype float")
    assert "typedef float plant_real" in (tmp_path / "c" / "plant.h").read_text()
    tiny_transformer().fit(rng.random((9, 4, 1)), rng.random((9, 2))).save("net")
    assert "Transformer" in run("info net")
    table = load_table(500)
    model = fc.FeatureRidge().fit(table[["temperature"]], table["load"])
    model.save("ridge")
    assert (
        json.loads(run("score ridge load.csv -o out.parquet --keep time --json"))["rows_written"]
        == 500
    )
    np.testing.assert_allclose(
        pd.read_parquet("out.parquet")["load"], model.predict(table[["temperature"]])
    )


@pytest.mark.parametrize(
    "line, code, message",
    [
        (f"backtest none.csv {COLUMNS}", 1, "no file at none.csv"),
        ("backtest load.csv --target lode --horizon 3", 1, "Did you mean 'load'"),
        (f"backtest load.csv {LINEAR} --set depth=3", 1, "no setting 'depth'"),
        (f"backtest load.csv {COLUMNS} -o load.csv", 1, "also an input"),
        (f"fit load.csv {COLUMNS} -o load.csv", 1, "also an input"),
        (f"fit load.csv {COLUMNS} -o no/model", 1, "create the folder"),
        (f"backtest load.csv {LINEAR} --stride {10**30}", 1, "stride must be at most"),
        (f"backtest load.csv {LINEAR} --freq 99999999999999D", 1, "error: "),
        (f"backtest load.csv {COLUMNS} --lookback {10**9}", 1, "Shorten the lookback"),
        (f"backtest load.csv {COLUMNS} --model classic --set patch={10**12}", 1, "A patch of"),
        (f"backtest load.csv {COLUMNS} --model classic --set batch_size=-1", 1, "batch_size"),
        (f"fit load.csv --target load --horizon {10**6} -o model", 1, "Shorten the horizon"),
        ("predict load.csv", 1, "not a fastcast model"),
        (f"backtest load.csv {COLUMNS} --set depth", 2, "NAME=VALUE"),
        (f"backtest load.csv {LINEAR} --quantiles 5,95", 1, "between 0 and 1"),
        (f"backtest load.csv {LINEAR} --quantiles median", 2, "--quantiles"),
        (f"backtest load.csv {LINEAR} --refit=sometimes", 2, "--refit"),
        ("update load.csv load.csv", 1, "not a fastcast model"),
        ("backtest load.csv --target load", 2, "horizon"),
        ("info", 2, "Missing argument"),
    ],
)
def test_errors_are_one_message_and_an_exit_code(run, line, code, message):
    assert message in run(line, code)
    assert len(pd.read_csv("load.csv")) == 500


def test_help_needs_no_heavy_import():
    code = """
        from fastcast.cli import main
        main(["backtest", "--help"])
    """
    assert "--horizon" in run_python(code, without=["pandas", "sklearn"], env={"COLUMNS": "120"})


def test_scoring_rows_of_parquet_needs_no_pandas(run):
    table = load_table(50).assign(count=np.arange(50, dtype=np.int16))
    inputs = table[["temperature", "count"]]
    table.to_parquet("rows.parquet", row_group_size=20)
    (model := fc.FeatureRidge().fit(inputs, table["load"])).save("ridge")
    code = """
        import atexit, sys
        from fastcast.cli import main
        atexit.register(lambda: print({"pandas", "pyarrow.compute"} & set(sys.modules)))
        main()
    """
    line = "score ridge rows.parquet --keep time -o out"
    assert run_python(code, *line.split()).endswith("set()")
    np.testing.assert_allclose(pd.read_parquet("out")["load"], model.predict(inputs))


def test_scoring_a_saved_model_needs_no_slow_import(run):
    run(f"fit load.csv {COLUMNS} -o model")
    table = load_table(506)
    table[500:].to_csv("future.csv", index=False)
    fc.FeatureRidge().fit(table[["temperature"]], table["load"]).save("ridge")
    for line in (
        "predict model --future future.csv -o a.parquet",
        "score model load.csv --future future.csv -o b.parquet",
        "score ridge load.csv -o c.parquet",
        "check load.csv --target Load",
    ):
        run_python(
            "from fastcast.cli import main; main()", *line.split(), without=["sklearn", "scipy"]
        )
    expected = fc.load("model").predict(future=table[500:])["Load"]
    for name in "ab":
        np.testing.assert_allclose(pd.read_parquet(f"{name}.parquet")["Load"], expected)
    assert len(pd.read_parquet("c.parquet")) == 500


def test_check_takes_a_target_or_a_saved_model(run):
    run(f"fit load.csv {LINEAR} -o model")
    table = load_table(500)
    table.loc[300, "load"] = -999
    table.loc[400:, "temperature"] += np.arange(100) / 2
    table.to_csv("new.csv", index=False)
    header, line = run("check new.csv --target load").splitlines()
    assert (header.split()[0], line.split()[0]) == ("column", "load")
    found = json.loads(run("check model new.csv --json"))
    assert {each["kind"] for each in found} == {"code", "out_of_range"}
    for line in ("check new.csv", "check model new.csv --target load"):
        assert "either a saved model" in run(line, code=2)


def test_check_refuses_mistaken_options_of_the_model(run):
    line = "check load.csv --target Load"
    assert "no setting 'depth'" in run(f"{line} --set depth=1", code=1)
    assert "takes one model" in run(f"{line} --model elm --model theta", code=2)
    assert run(f"{line} --model elm") == run(line)
