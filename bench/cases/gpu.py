"""G1 to G6, on a CUDA GPU, beside torch."""

from dataclasses import replace
from functools import partial

import numpy as np

import fastcast as fc
from bench.case import Ceiling, Options, Race, Unavailable, register
from bench.cases.transformer import training_race
from bench.row_races import Shape


def torch_on_gpu():
    try:
        with fc.use_backend("cuda"):
            pass
    except (ImportError, RuntimeError):
        raise Unavailable("needs CuPy and a CUDA GPU") from None
    import torch

    return torch


def gpu_race(shape: Shape, scores: bool, target: float, options: Options) -> Race:
    torch = torch_on_gpu()
    model = fc.FeatureRidge(shape.features(), 1.0, standardize=False).fit(*shape.data(2000))

    def upload(values):
        return torch.tensor(np.asarray(values, shape.dtype), device="cuda")

    X = upload(shape.data(options.rows(shape.rows))[0])
    weights, intercept = upload(model.coef_.T), upload(model.intercept_)
    if shape.degree:
        left, right = torch.triu_indices(shape.inputs, shape.inputs, device="cuda")
    else:
        W, b = upload(model.plan_.expansion.weights), upload(model.plan_.expansion.bias)

    def in_torch(x):
        if shape.degree:
            parts = torch.ones_like(x[:, :1]), x, x[:, left] * x[:, right]
        else:
            parts = x, torch.tanh(torch.addmm(b, x, W))
        if scores and shape.nodes:
            linear = torch.addmm(intercept, x, weights[: shape.inputs])
            return linear + parts[1] @ weights[shape.inputs :]
        expanded = torch.cat(parts, 1)
        return torch.addmm(intercept, expanded, weights) if scores else expanded

    def finished(run):
        """Waits for the GPU, and hands back a few rows to compare."""
        return lambda: run(X)[-4:].cpu()

    ours = model.predict if scores else shape.features().fit(X[:1]).transform
    peers = {"torch": finished(in_torch), "torch.compile": finished(torch.compile(in_torch))}
    size = len(X), len(weights)
    fill = Ceiling("fill", finished(lambda x: x.new_ones(size)), 0.85 if shape.degree else None)
    ceiling = None if scores else fill
    return Race(finished(ours), peers, target, ceiling, shape.tolerance)


def training(options: Options) -> Race:
    torch_on_gpu()
    return training_race("bfloat16", 5, options, device="cuda")


_POLYNOMIAL, _ELM = Shape(2_000_000, 28, 2), Shape(2_000_000, 28, nodes=200)
for _name, _shape, _scores, _targets in (
    ("G1", _POLYNOMIAL, False, (None, None)),
    ("G2", _POLYNOMIAL, True, (10, 10)),
    ("G3", _ELM, False, (2, 2)),
    ("G4", _ELM, True, (3, 2)),
    ("G5", Shape(500_000, 168, nodes=1000), True, (1, 1)),
):
    for _dtype, _target in zip(("float32", "float64"), _targets, strict=True):
        register(
            f"{_name}/{_dtype}",
            partial(gpu_race, replace(_shape, dtype=_dtype), _scores, _target),
            "full",
        )
register("G6", training, "full")
