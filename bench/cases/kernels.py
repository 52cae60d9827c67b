"""K1 to K8: feature maps, fused scoring and ridge fits."""

import tracemalloc
from dataclasses import dataclass, replace
from functools import partial

import derrom.transformers
import numpy as np
import psutil
import scipy.special
from sklearn import preprocessing
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import fastcast as fc
import fastcast.derrom
from bench.case import Figure, Options, Race, register
from bench.machine import fill_rate, peak_memory, product_rate

UFUNCS = {
    "tanh": np.tanh,
    "sigmoid": scipy.special.expit,
    "relu": lambda z, out=None: np.maximum(z, 0, out=out),
    "sin": np.sin,
    "identity": np.positive,
}


@dataclass(frozen=True)
class Shape:
    """A workload. It is polynomial if it has a degree, and an ELM if it has nodes."""

    rows: int
    inputs: int
    degree: int = 0
    nodes: int = 0
    outputs: int = 4
    dtype: str = "float64"
    activation: str = "tanh"

    def __str__(self) -> str:
        size = f"degree-{self.degree}" if self.degree else f"{self.nodes}-nodes"
        return f"{self.rows}x{self.inputs}/{size}" + "/float32" * (self.dtype == "float32")

    @property
    def tolerance(self) -> float:
        return 1e-9 if self.dtype == "float64" else 1e-4

    def features(self):
        if self.degree:
            return fc.PolynomialFeatures(self.degree)
        return fc.ELMFeatures(self.nodes, activation=self.activation)

    def data(self, rows):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(rows, self.inputs))
        y = np.sin(X @ rng.normal(size=(self.inputs, self.outputs)) / self.inputs**0.5)
        return X.astype(self.dtype), y

    def peer_features(self):
        """(name, transformer) of the peer that computes these features."""
        if self.degree:
            return "scikit-learn", preprocessing.PolynomialFeatures(self.degree)
        peer = derrom.transformers.ELM_features(
            self.nodes, activation_function=UFUNCS[self.activation]
        )
        peer.setup(self.inputs)
        peer.projection_matrix = peer.projection_matrix.astype(self.dtype)
        peer.bias_vector = peer.bias_vector.astype(self.dtype)
        return "derrom", preprocessing.FunctionTransformer(peer.transform)

    def peer_transform(self, X):
        name, peer = self.peer_features()
        return name, peer.fit(X).transform if self.degree else peer.func


def transform_race(shape: Shape, target, options: Options, share=None, arrange=np.asarray) -> Race:
    X = arrange(shape.data(options.rows(shape.rows))[0])
    ours, (name, peer) = shape.features().fit(X), shape.peer_transform(X)
    ceiling = fill_rate((len(X), ours.n_output_features_), shape.dtype, share)
    peers = {name: lambda: peer(X)}
    return Race(lambda: ours.transform(X), peers, target, ceiling, shape.tolerance)


def score_race(shape: Shape, target, options: Options, share=None, arrange=np.asarray) -> Race:
    X = arrange(shape.data(options.rows(shape.rows))[0])
    model = fc.FeatureRidge(shape.features(), 1.0, standardize=False).fit(*shape.data(200))
    weights = np.ascontiguousarray(model.coef_.T, shape.dtype)
    intercept = model.intercept_.astype(shape.dtype)
    name, transform = shape.peer_transform(X)
    peers = {name: lambda: transform(X) @ weights + intercept}
    if shape.nodes:
        peers["blocked NumPy"] = _blocked_elm(shape, model, weights, intercept, X)
    flops = 2 * len(X) * (shape.inputs * shape.nodes + weights.size)
    ceiling = None if options.quick or flops < 1e7 else product_rate(flops, shape.dtype, share)
    return Race(lambda: model.predict(X), peers, target, ceiling, shape.tolerance)


def _blocked_elm(shape, model, weights, intercept, X):
    layer, activation = model.plan_.expansion, UFUNCS[shape.activation]
    W, b = layer.weights.astype(shape.dtype), layer.bias.astype(shape.dtype)
    linear, nonlinear = weights[: shape.inputs], weights[shape.inputs :]

    def score():
        rows = np.asarray(X)
        out = rows @ linear + intercept
        for start in range(0, len(rows), 512):
            hidden = rows[start : start + 512] @ W
            hidden += b
            out[start : start + 512] += activation(hidden, out=hidden) @ nonlinear
        return out

    return score


def fit_race(shape: Shape, target, options: Options) -> Race:
    X, y = shape.data(options.rows(shape.rows))
    ours = fc.FeatureRidge(shape.features(), 1.0)
    peer = make_pipeline(preprocessing.StandardScaler(), shape.peer_features()[1], Ridge(1.0))
    peers = {"scikit-learn": lambda: peer.fit(X, y).predict(X[:10])}
    return Race(lambda: ours.fit(X, y).predict(X[:10]), peers, target, tolerance=1e-7)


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
        module.polynomial_features(shape.degree) if shape.degree else module.ELM_features()
        for module in (fastcast.derrom, derrom.transformers)
    )
    ours.setup(shape.inputs)
    peer.setup(shape.inputs)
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


_register_all()
