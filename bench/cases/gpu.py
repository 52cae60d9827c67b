"""G1 to G6, on a CUDA GPU, beside torch."""

from dataclasses import replace
from functools import partial

import numpy as np

import fastcast as fc
from bench.case import Ceiling, Figure, Options, Race, Unavailable, register
from bench.cases.transformer import training_race
from bench.row_races import Shape

# Enough to warm up, capture the graph and replay it once.
_UNTIMED_STEPS = 5


def torch_on_gpu():
    try:
        with fc.use_backend("cuda"):
            import cupy
    except (ImportError, RuntimeError) as error:
        raise Unavailable(f"needs CuPy and a CUDA GPU ({error})") from None
    import torch

    if not torch.cuda.is_available():
        raise Unavailable("needs a CUDA build of torch")
    # Each library keeps the last case's memory from the other.
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    return torch


def to_gpu(values):
    import torch

    return torch.tensor(values, device="cuda")


def fitted(shape: Shape):
    return fc.FeatureRidge(shape.features(), 1.0, standardize=False).fit(*shape.data(2000))


def in_torch(model, shape: Shape, scores: bool):
    """The model's features or scores, as a function of a tensor."""
    import torch

    def upload(values):
        return to_gpu(np.ascontiguousarray(values, shape.dtype))

    weights, intercept = upload(model.coef_.T), upload(model.intercept_)
    if shape.degree:
        left, right = map(to_gpu, np.triu_indices(shape.inputs))
    else:
        W, b = upload(model.plan_.expansion.weights), upload(model.plan_.expansion.bias)

    def run(x):
        if shape.degree:
            parts = torch.ones_like(x[:, :1]), x, x[:, left] * x[:, right]
        else:
            parts = x, torch.tanh(torch.addmm(b, x, W))
        if scores and shape.nodes:
            linear = torch.addmm(intercept, x, weights[: shape.inputs])
            return linear + parts[1] @ weights[shape.inputs :]
        expanded = torch.cat(parts, 1)
        return torch.addmm(intercept, expanded, weights) if scores else expanded

    return run


def gpu_race(shape: Shape, scores: bool, target: float | None, options: Options) -> Race:
    """With no target, the race is against the rate at which the GPU fills memory."""
    torch, model = torch_on_gpu(), fitted(shape)
    X, eager = to_gpu(shape.data(options.rows(shape.rows))[0]), in_torch(model, shape, scores)
    ours = model.predict if scores else shape.features().fit(X[:1]).transform

    def finished(run):
        """Waits for the GPU, and hands back a few rows to compare."""
        return lambda: run(X)[-4:].cpu()

    def agrees_on_every_row(_):
        expected = eager(X)
        return bool(ours(X).sub_(expected).abs_().max() <= shape.tolerance * expected.abs().max())

    peers = {"torch": finished(eager)}
    if target:
        # After a few shapes, torch would compile for any shape, and then run eagerly.
        torch.compiler.reset()
        peers["torch.compile"] = finished(torch.compile(eager, dynamic=False))
    size = len(X), model.coef_.shape[1]
    fill = Ceiling("fill", finished(lambda x: x.new_ones(size)), None if target else 0.85)
    ceiling = None if scores else fill
    return Race(finished(ours), peers, target, ceiling, shape.tolerance, agrees_on_every_row)


def scratch_memory(shape: Shape, options: Options) -> list[Figure]:
    """fastcast allocates all but the result from CuPy's pool, which keeps what is freed."""
    torch_on_gpu()
    import cupy

    X, pool = to_gpu(shape.data(options.rows(shape.rows))[0]), cupy.get_default_memory_pool()
    before = pool.total_bytes()
    fitted(shape).predict(X)
    hidden = len(X) * shape.nodes * np.dtype(shape.dtype).itemsize
    share = (pool.total_bytes() - before) / hidden
    return [Figure("scratch over the hidden matrix", share, None if options.quick else 0.01)]


def training(options: Options) -> Race:
    torch_on_gpu()
    race = training_race("bfloat16", 5, options, device="cuda")
    for _ in range(_UNTIMED_STEPS):
        race.ours()
    return race


_POLYNOMIAL, _ELM = Shape(2_000_000, 28, 2), Shape(2_000_000, 28, nodes=200)
_WIDE = Shape(500_000, 168, nodes=1000)
for _name, _shape, _scores, _targets in (
    ("G1/fill", _POLYNOMIAL, False, (None, None)),
    ("G1", _POLYNOMIAL, False, (1, 1)),
    ("G2", _POLYNOMIAL, True, (10, 10)),
    ("G3", _ELM, False, (2, 2)),
    ("G4", _ELM, True, (3, 2)),
    ("G5", _WIDE, True, (1, 1)),
):
    for _dtype, _target in zip(("float32", "float64"), _targets, strict=True):
        register(
            f"{_name}/{_dtype}",
            partial(gpu_race, replace(_shape, dtype=_dtype), _scores, _target),
            "full",
        )
register("G5/memory", partial(scratch_memory, _WIDE), "full")
register("G6", training, "full")
