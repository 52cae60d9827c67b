"""Scoring Transformers of other shapes."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fastcast as fc
from bench.case import Options, Race
from bench.cases.sweep.draws import register_draws
from bench.cases.transformer import onnx_runtime, window_flops
from bench.machine import product_rate


def scoring_race(
    batch: int, steps: tuple[int, int], channels: int, width: int, options: Options
) -> Race:
    rng, (lookback, horizon) = np.random.default_rng(0), steps
    past = rng.random((max(batch, 16), lookback, channels), np.float32)
    model = fc.Transformer(d_model=width, d_feedforward=2 * width, epochs=1, device="cpu")
    model.fit(past[:16], rng.random((16, horizon, 1)))
    with tempfile.TemporaryDirectory() as folder:
        model.export_onnx(Path(folder, "model.onnx"))
        session = onnx_runtime(Path(folder, "model.onnx").read_bytes())
    past = past[: options.rows(batch)]
    ceiling = product_rate(len(past) * window_flops(model.plan_.architecture), np.float32, 0.7)
    peers = {"ONNX Runtime": lambda: session.run(None, {"past": past})[0]}
    return Race(lambda: model.predict(past), peers, 2, ceiling, tolerance=1e-4)


def draw_network(pick):
    batch, steps = pick(1, 7, 300), pick((12, 1), (96, 24), (336, 96))
    channels, width = pick(1, 3, 20), pick(16, 40, 192)
    name = f"transformer/{batch}x{steps[0]}x{channels}/horizon-{steps[1]}/width-{width}"
    return name, partial(scoring_race, batch, steps, channels, width)


register_draws(draw_network, 3)
