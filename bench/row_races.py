"""Races of a feature map or a FeatureRidge, at any shape."""

from dataclasses import dataclass

import derrom.transformers
import numpy as np
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline

import fastcast as fc
import fastcast.derrom
from bench import row_peers
from bench.case import Options, Race
from bench.machine import fill_rate, memory_rate, product_rate
from bench.row_peers import UFUNCS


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
        mixing = rng.normal(size=(self.inputs, self.outputs)) / self.inputs**0.5
        X = rng.normal(size=(rows, self.inputs))
        y = np.sin(X @ mixing)
        return X.astype(self.dtype), y

    def peer_features(self):
        """(name, transformer) of the peer that computes these features."""
        if self.degree:
            return "scikit-learn", preprocessing.PolynomialFeatures(self.degree)
        peer = self.derrom_features(derrom.transformers)
        return "derrom", preprocessing.FunctionTransformer(peer.transform)

    def peer_pipeline(self, ridge):
        return make_pipeline(preprocessing.StandardScaler(), self.peer_features()[1], ridge)

    def derrom_features(self, module):
        """From derrom's classes, or from fastcast's adaptors."""
        if self.degree:
            features = module.polynomial_features(self.degree)
            features.setup(self.inputs)
            return features
        activation = UFUNCS[self.activation] if module is derrom.transformers else self.activation
        features = module.ELM_features(self.nodes, activation_function=activation)
        features.setup(self.inputs)
        features.projection_matrix = features.projection_matrix.astype(self.dtype)
        features.bias_vector = features.bias_vector.astype(self.dtype)
        return features

    def peer_transform(self, X):
        name, peer = self.peer_features()
        return name, peer.fit(X).transform if self.degree else peer.func


def transform_race(
    shape: Shape, target, options: Options, share=None, arrange=np.asarray, strongest=False
) -> Race:
    """`strongest` adds the peers of `row_peers`, here and below. They need a process apart."""
    X = arrange(shape.data(options.rows(shape.rows))[0])
    ours, (name, peer) = shape.features().fit(X), shape.peer_transform(X)
    ceiling = _transform_ceiling(shape, (len(X), ours.n_output_features_), share)
    peers = {name: lambda: peer(X)}
    if strongest:
        peers["JAX"] = row_peers.jax_transform(ours.plan_.expansion, X, options.quick)
    return Race(lambda: ours.transform(X), peers, target, ceiling, shape.tolerance)


def _transform_ceiling(shape: Shape, size: tuple[int, int], share):
    """A core does some 80 operations in float64 in the time that it takes to write one value."""
    if 2 * shape.inputs * shape.nodes > 80 * size[1]:
        return product_rate(2 * size[0] * shape.inputs * shape.nodes, shape.dtype, share)
    return fill_rate(size, shape.dtype, share)


def score_race(
    shape: Shape, target, options: Options, share=None, arrange=np.asarray, strongest=False
) -> Race:
    X = arrange(shape.data(options.rows(shape.rows))[0])
    model = fc.FeatureRidge(shape.features(), 1.0, standardize=False).fit(*shape.data(200))
    weights = np.ascontiguousarray(model.coef_.T, shape.dtype)
    intercept = model.intercept_.astype(shape.dtype)
    name, transform = shape.peer_transform(X)
    peers = {name: lambda: transform(X) @ weights + intercept}
    if shape.nodes:
        peers["blocked NumPy"] = _blocked_elm(shape, model, weights, intercept, X)
    if strongest:
        given = model.plan_.expansion, weights, intercept, X, options.quick
        peers |= {"tuned NumPy": row_peers.numpy_score(*given), "JAX": row_peers.jax_score(*given)}
    flops = 2 * len(X) * (shape.inputs * shape.nodes + weights.size)
    ceiling = None if options.quick or flops < 1e7 else product_rate(flops, shape.dtype, share)
    # A core does some 16 operations in the time that it takes to read one value.
    if ceiling and flops < 16 * len(X) * (shape.inputs + shape.outputs):
        ceiling = memory_rate(np.asarray(X), (len(X), shape.outputs), share)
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


def fit_race(
    shape: Shape, target, options: Options, alphas=None, arrange=np.asarray, strongest=False
) -> Race:
    """Answers are compared with the peer's in float64, since in float32 it may be far off."""
    rows = options.rows(shape.rows)
    (X, unseen), (y, truth) = (np.split(each, [rows]) for each in shape.data(rows + 200))
    exact = shape.peer_pipeline(RidgeCV(alphas) if alphas else Ridge(1.0))
    peer, ours = clone(exact), fc.FeatureRidge(shape.features(), alphas or 1.0)
    expected = exact.fit(X.astype(float), y).predict(unseen.astype(float)).reshape(truth.shape)

    X, others = arrange(X), {}
    expansion = shape.features().fit(X[:1]).plan_.expansion
    if strongest and rows > expansion.n_features:
        given = expansion, X, y, 1.0, options.quick
        others = {"tuned NumPy": row_peers.numpy_fit(*given), "JAX": row_peers.jax_fit(*given)}

    def agrees(model) -> bool:
        for fit in others.values():
            weights = model.plan_.readout.weights
            np.testing.assert_allclose(fit(), weights, atol=1e-4 * np.abs(weights).max())
        answer = model.predict(arrange(unseen.astype(float)))
        if alphas:  # each side cross-validates in its own way
            error, peer_error = (np.square(each - truth).mean() for each in (answer, expected))
            return error < 1.1 * peer_error + 1e-6
        return np.abs(answer - expected).max() < max(1e-7, shape.tolerance) * np.abs(expected).max()

    peers = {"scikit-learn": lambda: peer.fit(X, y)} | others
    return Race(lambda: ours.fit(X, y), peers, target, tolerance=None, check=agrees)


def pipeline_race(shape: Shape, target, options: Options, fused: bool, arrange=np.asarray) -> Race:
    """Scoring through a scikit-learn Pipeline: of a FeatureRidge, or with only the map swapped."""
    X, (train, y) = arrange(shape.data(options.rows(shape.rows))[0]), shape.data(200)
    steps = [preprocessing.StandardScaler(), shape.features(), Ridge(1.0)]
    ours = make_pipeline(*([fc.FeatureRidge(shape.features(), 1.0)] if fused else steps))
    peer = shape.peer_pipeline(Ridge(1.0))
    for model in (ours, peer):
        model.fit(arrange(train), y)
    peers = {"scikit-learn": lambda: peer.predict(X)}
    return Race(lambda: ours.predict(X), peers, target, tolerance=max(1e-7, 100 * shape.tolerance))


def adaptor_race(shape: Shape, target, options: Options, share=None, arrange=np.asarray) -> Race:
    """Up to degree 2, where derrom has the same columns."""
    X = arrange(shape.data(options.rows(shape.rows))[0])
    ours, peer = (
        shape.derrom_features(module) for module in (fastcast.derrom, derrom.transformers)
    )
    ceiling = _transform_ceiling(shape, ours.transform(X).shape, share)
    peers = {"derrom": lambda: peer.transform(X)}
    return Race(lambda: ours.transform(X), peers, target, ceiling, shape.tolerance)
