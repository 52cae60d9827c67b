"""Seasonal naive and Chronos-2 on a task."""

from functools import cache

import numpy as np
from scipy.stats import norm

import fastcast as fc
from bench.case import Unavailable
from bench.suite.runs import Run
from bench.suite.scores import QUANTILES, seasonal_changes
from bench.suite.tasks import Task, Window

# As for the figures that tasks.json marks as run on a CPU.
_CHRONOS_CONTEXT = 2048
_CHRONOS_BATCH = 64


@cache
def seasonal_naive(task: Task) -> list[np.ndarray]:
    """The last season again, within the normal bands of a seasonal random walk."""
    forecasts, (seasons, slots) = [], np.divmod(np.arange(task.horizon), task.season)
    for window in task.split():
        ids = window.history["id"]
        filled = window.history[task.targets].groupby(ids).ffill().fillna(0).to_numpy(float)
        lengths = ids.groupby(ids, sort=False).size().to_numpy()[:, None]
        rows = lengths.cumsum(axis=0) - np.minimum(task.season - slots, lengths)
        squares = (seasonal_changes(task, window) ** 2).groupby("id", sort=False).mean()
        spread = np.sqrt(squares.fillna(0).to_numpy(float)[..., None] * (seasons + 1))
        median = filled[rows].swapaxes(1, 2)
        forecasts.append(median[..., None] + spread[..., None] * norm.ppf(QUANTILES))
    return forecasts


@cache
def run_chronos(task: Task) -> Run:
    """Every window in one call, which is the fastest way. Loading the model is not timed."""
    pipeline, run = _chronos(), Run()
    import torch

    inputs = [_chronos_inputs(task, window) for window in task.split()]
    # Without AVX-512, bfloat16 is slower than float32.
    is_quicker = torch.backends.cpu.get_cpu_capability() == "AVX512"
    with run.timed(), torch.autocast("cpu", torch.bfloat16, enabled=is_quicker):
        quantiles, _ = pipeline.predict_quantiles(
            [series for window in inputs for series in window],
            prediction_length=task.horizon,
            quantile_levels=list(QUANTILES),
            batch_size=_CHRONOS_BATCH,
        )
    ends = np.cumsum([len(window) for window in inputs])
    run.forecasts = np.split(torch.stack(quantiles).double().numpy(), ends[:-1])
    return run


@cache
def _chronos():
    try:
        import torch
        from chronos import Chronos2Pipeline
    except ImportError:
        raise Unavailable("needs chronos-forecasting") from None
    torch.set_num_threads(fc.get_num_threads())
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def _chronos_inputs(task: Task, window: Window) -> list[dict]:
    def columns(table, names):
        return {name: table[name].to_numpy(float) for name in names}

    recent = window.history.groupby("id", sort=False).tail(_CHRONOS_CONTEXT)
    series = (table.groupby("id", sort=False) for table in (recent, window.ahead))
    return [
        {
            "target": past[task.targets].to_numpy(float).T,
            "past_covariates": columns(past, task.observed + task.known),
            "future_covariates": columns(ahead, task.known),
        }
        for (_, past), (_, ahead) in zip(*series, strict=True)
    ]
