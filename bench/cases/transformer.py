"""T1 and T2: training and scoring the Transformer."""

import tempfile
from copy import deepcopy
from dataclasses import fields
from functools import cache, partial
from pathlib import Path

import numpy as np

import fastcast as fc
from bench.case import Figure, Options, Race, Unavailable, register
from bench.machine import product_rate
from bench.timing import latencies


def windows(count):
    """24 steps of 7 variables in, 4 steps of one out; two variables are known ahead."""
    rng = np.random.default_rng(0)
    return [rng.random((count, *shape), np.float32) for shape in ((24, 7), (4, 1), (4, 2))]


@cache
def trained(preset: str, quick: bool = False):
    model = fc.Transformer.classic() if preset == "classic" else fc.Transformer()
    if quick:
        model.set_params(encoder_layers=1, decoder_layers=1)
    return model.set_params(epochs=1, device="cpu").fit(*windows(64))


def training_race(precision: str, target: float, options: Options, device: str = "cpu") -> Race:
    import torch

    from bench.torch_peer import TorchClassic
    from fastcast.transformer.recipe import Recipe
    from fastcast.transformer.step import Step, uses_bfloat16

    torch.set_num_threads(fc.get_num_threads())
    if precision == "bfloat16" and not uses_bfloat16("auto", torch.device(device), 128):
        raise Unavailable("needs bfloat16 in hardware")
    model, size = trained("classic", options.quick), 8 if options.quick else 256
    settings = model.get_params() | {"precision": precision, "batch_size": size}
    network = deepcopy(model.module_)
    past, y, future = (torch.from_numpy(each).to(device) for each in windows(size))
    peer = TorchClassic(network).to(device)
    with torch.no_grad():
        expected = peer.eval()(past, future)
        torch.testing.assert_close(
            network.to(device).forward_scaled(past, future), expected, atol=1e-4, rtol=0
        )
    network.dropout.rate = model.dropout
    step = Step(
        network.train(), Recipe(**{each.name: settings[each.name] for each in fields(Recipe)})
    )

    def peer_step(fused: bool | None, autocast: bool):
        own = deepcopy(peer).train()
        optimizer = torch.optim.Adam(own.parameters(), 2e-4, weight_decay=1e-9, fused=fused)

        def run():
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                loss = torch.nn.functional.mse_loss(own(past, future), y)
            loss.backward()
            optimizer.step()
            return loss.item()

        return run

    # Dropout differs between the two, so the answers were compared above, without it.
    return Race(
        lambda: step(past, future, y).item(),
        {"torch.nn in float32": peer_step(fused=None, autocast=False)},
        target,
        tolerance=None,
        check=np.isfinite,
        beside={f"torch.nn in {precision}, fused Adam": peer_step(True, precision == "bfloat16")},
    )


@cache
def onnx_graphs(preset: str, quick: bool) -> list[bytes]:
    """fastcast's export and, for the classic preset, that of its twin in torch.nn layers."""
    from bench.torch_peer import export_torch_classic

    model, graphs = trained(preset, quick), []
    exports = [model.export_onnx]
    if preset == "classic" and not quick:
        exports.append(partial(export_torch_classic, model.module_))
    with tempfile.TemporaryDirectory() as folder:
        for export in exports:
            export(Path(folder) / "model.onnx")
            graphs.append((Path(folder) / "model.onnx").read_bytes())
    return graphs


def onnx_runtime(graph: bytes):
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = fc.get_num_threads()
    return onnxruntime.InferenceSession(graph, settings)


def scorers(preset: str, batch: int, options: Options):
    """The peer is whichever graph ONNX Runtime runs faster at this batch size."""
    model = trained(preset, options.quick)
    past, _, future = windows(min(batch, 64) if options.quick else batch)

    def peer_on(graph: bytes):
        session = onnx_runtime(graph)
        return lambda: session.run(None, {"past": past, "future": future})[0]

    fastest = min(
        onnx_graphs(preset, options.quick), key=lambda graph: min(latencies(peer_on(graph), 5))
    )
    return lambda: model.predict(past, future), {"ONNX Runtime": peer_on(fastest)}


def window_flops(shape) -> int:
    def rows(name):
        on_past = name.startswith("encoder") or name.endswith("cross.kv")
        once = name == "skip" or (name == "head" and shape.flat_head)
        return 1 if once else shape.past_tokens if on_past else shape.future_tokens

    dense = sum(rows(name) * np.prod(size) for name, size in shape.layers() if len(size) == 2)
    pairs = shape.encoder_layers * shape.past_tokens**2
    pairs += shape.decoder_layers * shape.future_tokens * (shape.past_tokens + shape.future_tokens)
    return 2 * (dense + 2 * pairs * shape.d_model)


def scoring_race(preset: str, batch: int, target: float, options: Options) -> Race:
    ours, peers = scorers(preset, batch, options)
    flops = batch * window_flops(trained(preset, options.quick).plan_.architecture)
    ceiling = None if options.quick else product_rate(flops, np.float32)
    return Race(ours, peers, target, ceiling, tolerance=1e-4)


def scoring_latency(preset: str, options: Options) -> list[Figure]:
    ours, peers = scorers(preset, 1, options)
    return [
        Figure(f"{name} 99th percentile, µs", np.percentile(latencies(run, 3000), 99) * 1e6)
        for name, run in ({"fastcast": ours} | peers).items()
    ]


register("T1/float32", partial(training_race, "float32", 1.5))
register("T1/bfloat16", partial(training_race, "bfloat16", 2))
for _preset, _targets in {"classic": {1: 2, 256: 3}, "default": {1: 2, 32: 2, 4096: 2}}.items():
    for _batch, _target in _targets.items():
        register(f"T2/{_preset}/{_batch}", partial(scoring_race, _preset, _batch, _target))
    register(f"T2/{_preset}/latency", partial(scoring_latency, _preset), "full")
