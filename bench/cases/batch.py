"""B1 and B2: many series in memory, and files larger than it."""

import subprocess
import sys
import tempfile
import time
import warnings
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
from bench.machine import peak_memory
from fastcast.atomic import replacing
from fastcast.batch.pipeline import open_writer

COLUMNS = [f"x{i}" for i in range(8)]


def meters(count: int, length: int, text_ids: bool) -> pd.DataFrame:
    rng, hours = np.random.default_rng(0), np.arange(length)
    daily = np.sin(2 * np.pi * (hours / 24 + rng.random((count, 1))))
    values = rng.uniform(1, 50, (count, 1)) * (3 + daily + rng.normal(0, 0.2, (count, length)))
    ids = (
        np.array([f"meter-{i:06d}" for i in range(count)], object) if text_ids else np.arange(count)
    )
    times = pd.date_range("2024-01-01", periods=length, freq="h")
    return pd.DataFrame(
        {"unique_id": ids.repeat(length), "ds": np.tile(times, count), "y": values.ravel()}
    )


def many_series_race(text_ids: bool, options: Options) -> Race:
    from mlforecast import MLForecast
    from sklearn.linear_model import Ridge

    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)  # raised inside mlforecast
    train, whole = meters(20, 600, text_ids), meters(options.rows(20_000), 224, text_ids)
    seen = whole["ds"] < whole["ds"].iloc[200]
    history, actual = whole[seen].reset_index(drop=True), whole["y"][~seen].to_numpy()
    ours = fc.Forecaster(
        24, target="y", time="ds", id="unique_id", lookback=168, model="linear"
    ).fit(train)
    peer = MLForecast(Ridge(), "h", lags=range(1, 169), num_threads=fc.get_num_threads())
    peer.fit(train, max_horizon=24)
    peer_error = np.abs(peer.predict(24, new_df=history)["Ridge"].to_numpy() - actual).mean()
    # The two fit differently, so fastcast must be as accurate rather than equal.
    return Race(
        lambda: ours.predict(history),
        {"mlforecast": lambda: peer.predict(24, new_df=history)},
        30,
        tolerance=None,
        check=lambda table: np.abs(table["y"].to_numpy() - actual).mean() < 1.02 * peer_error,
    )


def write_rows(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    with pq.ParquetWriter(
        path, pa.schema(dict.fromkeys(COLUMNS, pa.float64())), use_dictionary=False
    ) as writer:
        for start in range(0, rows, 2**20):
            writer.write_table(pa.table(list(rng.random((8, min(2**20, rows - start)))), COLUMNS))


def copy_one_column(source: Path, target: Path) -> float:
    """The floor: reading every column and writing one, as durably as fastcast does."""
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
    rows, X = (
        options.rows(100_000_000),
        pd.DataFrame(np.random.default_rng(1).random((500, 8)), columns=COLUMNS),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        large, small = folder / "large.parquet", folder / "small.parquet"
        fc.FeatureRidge(fc.PolynomialFeatures(2)).fit(X, np.sin(X.sum(axis=1))).save(
            folder / "model"
        )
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


register("B1/number-ids", partial(many_series_race, False))
register("B1/text-ids", partial(many_series_race, True), "full")
register("B2", file_figures, "full")
