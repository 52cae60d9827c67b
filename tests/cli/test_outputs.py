"""What the commands may replace, and how they fail to write."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastcast as fc
from tests.support import driven_plant, load_table, tiny_transformer

OPTIONS = "--target load --horizon 6 --model linear"


@pytest.fixture
def models(run):
    run(f"fit load.csv {OPTIONS} -o model")
    fc.NARX(alpha=1).fit(*driven_plant(100)).save("narx")


@pytest.mark.parametrize(
    "line, output, holding",
    [
        (f"fit load.csv {OPTIONS} -o", "other.csv", "load.csv"),
        ("update model load.csv -o", "other.csv", "load.csv"),
        ("predict model -o", "out.csv", "model"),
        ("predict model -o", "out.xlsx", "load.csv"),
        ("predict model --plot", "out.svg", "load.csv"),
        ("check load.csv --target load -o", "out.parquet", "model"),
        (f"backtest load.csv {OPTIONS} -o", "out.csv", "model"),
        (f"backtest load.csv {OPTIONS} --plot", "out.png", "model"),
        ("score model load.csv -o", "out", "narx"),
    ],
)
def test_a_file_of_another_kind_is_replaced_only_by_force(run, models, line, output, holding):
    shutil.copy(holding, output)
    assert "--force" in run(f"{line} {output}", 1)
    assert Path(output).read_bytes() == Path(holding).read_bytes()
    run(f"{line} {output} --force")
    assert Path(output).read_bytes() != Path(holding).read_bytes()
    run(f"{line} {output}")


@pytest.mark.parametrize("command", ["predict", "score"])
def test_an_input_is_replaced_only_by_force(run, models, command):
    load_table(500).to_parquet("in.parquet")
    line = f"{command} model in.parquet -o in.parquet"
    assert "--force" in run(line, 1)
    assert len(pd.read_parquet("in.parquet")) == 500
    run(f"{line} --force")
    assert len(pd.read_parquet("in.parquet")) == 6


def test_force_never_replaces_a_folder_of_other_files(run, models):
    Path("in").mkdir()
    load_table(500).to_parquet("in/a.parquet")
    for line in ("in -o in", "in -o in/a.parquet", "load.csv -o in", "load.csv -o ."):
        run(f"score model {line} --force", 1)
    assert len(pd.read_parquet("in")) == 500


def test_exports_replace_only_earlier_exports(run, models, rng):
    tiny_transformer().fit(rng.random((9, 4, 1)), rng.random((9, 2))).save("net")
    Path("c").mkdir()
    for line, taken in (("export narx -o c", "c/model.c"), ("export net -o graph", "graph")):
        Path(taken).write_text("/* Mine. */")
        assert "--force" in run(line, 1)
        assert Path(taken).read_text() == "/* Mine. */"
        run(f"{line} --force")
        run(line)
    assert "Name a folder" in run("export narx -o narx --force", 1)


def test_no_trainable(run, models):
    run(f"fit load.csv {OPTIONS} -o fitted --no-trainable")
    run("update model load.csv -o updated --no-trainable")
    assert run("predict fitted") == run("predict model")
    for name in ("fitted", "updated"):
        assert Path(name).stat().st_size < Path("model").stat().st_size
        assert "--no-trainable" in run(f"update {name} load.csv", 1)


@pytest.mark.parametrize(
    "line",
    [
        "predict model -o out.xlsx",
        "predict model -o out.parquet",
        "predict model --plot out.png",
        "update model load.csv",
        "score model load.csv -o out",
        "score model load.csv -o out --workers 1",
    ],
)
def test_a_full_disk_is_one_line_and_leaves_nothing(models, line):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = subprocess.run(
        [sys.executable, "-B", "-m", "fastcast", *line.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)),
    )
    (error,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "Cannot write" in error and "Free some space" in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
