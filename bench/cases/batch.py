"""B1 and B2: many series in memory, and files larger than it."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

import fastcast as fc
from bench.case import Figure, Options, Race, register
from bench.machine import compile_package, peak_memory
from bench.meters import as_accurate, direct_ridge, forecaster, meters, split_off

COLUMNS = [f"x{i}" for i in range(8)]


def many_series_race(model, target: float, options: Options, text_ids=False, **outputs) -> Race:
    """`outputs` are further arguments of fastcast's `predict`."""
    train = meters(20, 600, text_ids)
    history, actual = split_off(meters(options.rows(20_000), 224, text_ids), 24)
    ours = partial(model.fit(train).predict, history, **outputs)
    peer = partial(direct_ridge().fit(train, max_horizon=24).predict, 24, new_df=history)
    check = as_accurate(peer(), actual, slack=0.02)
    return Race(ours, {"mlforecast": peer}, target, tolerance=None, check=check)


def linear_race(text_ids: bool, options: Options) -> Race:
    return many_series_race(forecaster(24, "linear"), 30, options, text_ids)


def write_rows(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with pq.ParquetWriter(
        path, pa.schema(dict.fromkeys(COLUMNS, pa.float64())), use_dictionary=False
    ) as writer:
        for start in range(0, rows, 2**20):
            writer.write_table(pa.table(list(rng.random((8, min(2**20, rows - start)))), COLUMNS))


def copy_one_column(source: Path, target: Path) -> float:
    """The floor: reading every column and writing one, as durably as fastcast does."""
    from fastcast.batch.pipeline import open_writer
    from fastcast.support.atomic import replacing

    began, file = time.perf_counter(), pq.ParquetFile(source, pre_buffer=False)
    with replacing(target) as draft, open_writer(draft, pa.schema({"x0": pa.float64()})) as writer:
        for batch in file.iter_batches(2**18):
            writer.write_batch(batch.select([0]))
    return time.perf_counter() - began


def run_command(folder: Path, source: Path, *options: str) -> tuple[float, float]:
    """Seconds, start-up included, and peak MB of the main process."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = ["score", folder / "model", source, "--output", Path(scratch, "out"), *options]
        began = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-m", "fastcast", *command], stdout=subprocess.DEVNULL
        )
        with peak_memory(psutil.Process(child.pid)) as memory:
            assert child.wait() == 0
        seconds = time.perf_counter() - began
        first = next(pq.ParquetFile(source).iter_batches(100)).to_pandas()
        scores = pyarrow.dataset.dataset(Path(scratch, "out"))
        assert scores.count_rows() == pq.read_metadata(source).num_rows
        np.testing.assert_allclose(scores.head(100)[0], fc.load(folder / "model").predict(first))
    return seconds, memory.peak / 1e6


def file_figures(options: Options) -> list[Figure]:
    compile_package()
    rows = options.rows(100_000_000)
    X = pd.DataFrame(np.random.default_rng(1).random((500, 8)), columns=COLUMNS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, small = folder / "large.parquet", folder / "small.parquet"
        model = fc.FeatureRidge(fc.PolynomialFeatures(2)).fit(X, np.sin(X.sum(axis=1)))
        model.save(folder / "model")
        write_rows(large, rows)
        write_rows(small, rows // 10)
        rounds = [
            (
                copy_one_column(large, folder / "copy"),
                *run_command(folder, large),
                *run_command(folder, small),
            )
            for _ in range(3)
        ]
        floor, seconds, memory, tenth_seconds, tenth_memory = np.median(rounds, axis=0)
        began = time.perf_counter()
        fc.score_files(folder / "model", large, folder / "scores")
        in_process = time.perf_counter() - began
        on_workers = [run_command(folder, large, "--workers", n)[0] for n in "12"]
    return [
        Figure("seconds, start-up included", seconds),
        Figure("times reading and writing alone", seconds / floor, at_most=1.5),
        Figure("the same from Python, with no start-up", in_process / floor),
        Figure("peak MB", memory, at_most=1000),
        Figure("seconds at a tenth of the rows", tenth_seconds),
        Figure("peak MB at a tenth of the rows", tenth_memory),
        Figure("seconds on one worker", on_workers[0]),
        Figure("seconds on two workers", on_workers[1]),
    ]


register("B1/number-ids", partial(linear_race, False))
register("B1/text-ids", partial(linear_race, True), "full")
register("B2", file_figures, "full")
