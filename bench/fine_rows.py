"""A fit to rows of minutes or seconds. It needs a process of its own, for its peak memory."""

import time

import numpy as np
import pandas as pd
import psutil

import fastcast as fc
from bench.machine import peak_memory


def measure(step: str, days: int, horizon: int, backend: str, threads: int) -> dict[str, float]:
    """Fits a noisy daily wave, and forecasts its last `horizon` rows."""
    season = pd.Timedelta("1D") // pd.Timedelta(step)
    rows = np.arange(days * season + horizon)
    noise = np.random.default_rng(0).normal(size=len(rows))
    y = 100 + 20 * np.sin(2 * np.pi * rows / season) + noise
    table = pd.DataFrame({"time": pd.date_range("2024", periods=len(y), freq=step), "y": y})
    fc.set_num_threads(threads)
    model = fc.Forecaster(horizon, target="y")
    with fc.use_backend(backend), peak_memory(psutil.Process()) as memory:
        began = time.process_time()
        forecast = model.fit(table[:-horizon]).predict()["y"].to_numpy()
        seconds = time.process_time() - began
    return {
        "seconds": seconds,
        "bytes": memory.peak,
        "error": np.abs(forecast - y[-horizon:]).mean(),
        "naive error": np.abs(y[season:] - y[:-season]).mean(),
    }
