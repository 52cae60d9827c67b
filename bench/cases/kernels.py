"""K1 to K11: feature maps, fused scoring and ridge fits."""

import tracemalloc
from dataclasses import replace
from functools import partial

import derrom.transformers
import numpy as np
import psutil

import fastcast as fc
import fastcast.derrom
from bench.case import Figure, Options, Race, register
from bench.machine import peak_memory
from bench.row_races import Shape, fit_race, score_race, transform_race


def fit_memory(shape: Shape, options: Options) -> list[Figure]:
    """The larger of two views: NumPy's allocations, and the growth of the resident set."""
    X, y = shape.data(options.rows(shape.rows))
    model, process = fc.FeatureRidge(shape.features(), 1.0), psutil.Process()
    tracemalloc.start()
    with peak_memory(process) as resident:
        model.fit(X, y)
    traced = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [Figure("MB beyond the input", max(traced, resident.growth) / 1e6, at_most=100)]


def one_row_race(shape: Shape, interface: str, options: Options) -> Race:
    X, y = shape.data(500)
    row, features = X[:1].copy(), shape.features()
    if shape.degree:
        features.set_params(include_bias=False)
    ours, peer = (
        shape.derrom_features(module) for module in (fastcast.derrom, derrom.transformers)
    )
    if interface == "predict":
        model = fc.FeatureRidge(features, 1.0, fit_intercept=False, standardize=False).fit(X, y)
        weights = np.ascontiguousarray(model.coef_.T)
        return Race(
            lambda: model.predict(row), {"derrom": lambda: peer.transform(row) @ weights}, 2
        )
    ours = ours if interface == "adaptor" else features.fit(X)
    return Race(lambda: ours.transform(row), {"derrom": lambda: peer.transform(row)}, 2)


def on_numba(build, target, options: Options) -> Race:
    race = build(options)
    return replace(race, target=target, ceiling=None, context=partial(fc.use_backend, "numba"))


def against_the_strongest(build, named: str | None, options: Options) -> Race:
    """The target is against the `named` peer, or else the fastest. The others are shown beside."""
    race = build(options, strongest=True)
    if named is None:
        # K2 and K4 time the peers that form the whole feature matrix.
        peers = {
            name: peer for name, peer in race.peers.items() if "NumPy" in name or name == "JAX"
        }
        return replace(race, peers=peers)
    beside = {name: peer for name, peer in race.peers.items() if name != named}
    return replace(race, peers={named: race.peers[named]}, beside=beside)


def _register_all() -> None:
    polynomials = Shape(100_000, 28, 2), Shape(50_000, 12, 3), Shape(1_000_000, 6, 2)
    small, large = Shape(100_000, 28, nodes=200), Shape(50_000, 168, nodes=1000)
    small32, large32 = replace(small, dtype="float32"), replace(large, dtype="float32")
    fits = polynomials[0], replace(small, nodes=400)
    races = {f"K1/{s}": partial(transform_race, s, 8, share=1 / 1.2) for s in polynomials}
    for shape, target in zip(polynomials, (70, 45, 35), strict=True):
        races[f"K2/{shape}"] = partial(score_race, shape, target)
    races |= {f"K3/{s}": partial(transform_race, s, 4) for s in (small, small32)}
    races |= {f"K4/{s}": partial(score_race, s, t) for s, t in ((small, 3), (small32, 2.5))}
    races |= {f"K5/{s}": partial(score_race, s, None, share=0.8) for s in (large, large32)}
    races |= {f"K6/{s}": partial(fit_race, s, 3) for s in fits}
    for name, build in races.items():
        register(name, build)
    for shape in fits:
        many = replace(shape, rows=10_000_000)
        register(f"K6/{many}", partial(fit_memory, many), "full")
    for kind, shape in (("polynomial", polynomials[0]), ("elm", small)):
        for interface in ("transform", "predict", "adaptor"):
            register(f"K7/{kind}/{interface}", partial(one_row_race, shape, interface))
    for name, build in races.items():
        target = 3 if name.startswith(("K1", "K2")) else 1
        register(f"K8/{name}", partial(on_numba, build, target), "full")

    def strongest(name, build, named=None, when="always"):
        register(name, partial(against_the_strongest, build, named), when, apart=True)

    for rows, inputs in ((100_000, 28), (1_000_000, 6), (5000, 100), (1000, 12)):
        for outputs, dtype in ((4, "float64"), (1, "float64"), (4, "float32"), (24, "float64")):
            shape = Shape(rows, inputs, 2, outputs=outputs, dtype=dtype)
            when = "always" if inputs == 28 else "full"
            strongest(f"K9/{shape}/{outputs}-outputs", partial(score_race, shape, 2.5), when=when)
    for shape in (small, small32):
        strongest(f"K10/{shape}", partial(score_race, shape, 2.3, share=0.9))
    strongest(f"K11/{fits[0]}", partial(fit_race, fits[0], 10), "scikit-learn")


_register_all()
