"""The Transformer's training options, and the preparation that needs no torch."""

import math
from dataclasses import dataclass

import numpy as np

from fastcast.plans.rows import Linear, Readout, RowPlan, Scaling
from fastcast.plans.transformer import Architecture
from fastcast.ridge.fitting import fit_readout
from fastcast.ridge.rows import Rows
from fastcast.support.checks import Array, one_of, real_number, whole_number
from fastcast.transformer.batches import Batches

_SAMPLE_VALUES = 4_000_000


@dataclass(frozen=True)
class Recipe:
    """The `Transformer` parameters of these names, checked."""

    dropout: float
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    loss: str
    optimizer: str
    halve_every: int | None
    patience: int | None
    scaling: str
    precision: str
    device: str
    random_state: int

    def __post_init__(self) -> None:
        real_number(self.dropout, "dropout", 0, 0.99)
        real_number(self.learning_rate, "learning_rate", 0)
        real_number(self.weight_decay, "weight_decay", 0)
        whole_number(self.random_state, "random_state", least=0, most=2**64 - 1)
        for name in ("epochs", "batch_size", "halve_every", "patience"):
            if getattr(self, name) is not None or name in ("epochs", "batch_size"):
                whole_number(getattr(self, name), name)
        one_of(self.loss, "loss", ("mae", "mse", "huber"))
        one_of(self.optimizer, "optimizer", ("adamw", "adam"))
        one_of(self.scaling, "scaling", ("standard", "minmax"))
        one_of(self.precision, "precision", ("auto", "float32", "bfloat16"))

    def rate(self, epochs_done: float) -> float:
        if self.halve_every:
            return self.learning_rate * 0.5 ** (epochs_done // self.halve_every)
        done = epochs_done / self.epochs
        return self.learning_rate * min(1, 0.02 + 20 * done) * (1 + math.cos(math.pi * done)) / 2


def sample(windows: Batches, shape: Architecture) -> tuple[Array, Array, Array]:
    """Takes evenly spaced windows, from which the scaling and the linear start are fitted."""
    count = max(256, _SAMPLE_VALUES // ((shape.lookback + shape.horizon) * shape.n_channels))
    return windows.take(np.unique(np.linspace(0, windows.count - 1, count).astype(int)))


def learn_scaling(past: Array, kind: str) -> Scaling:
    rows = past.reshape(-1, past.shape[2]).astype(np.float64)
    if kind == "minmax":
        center, spread = rows.min(0), np.ptp(rows, 0)
    else:
        center, spread = rows.mean(0), rows.std(0)
    return Scaling(center, np.where(spread > 1e-12 * np.abs(center), spread, 1.0))


def scaled(values: Array, scaling: Scaling, channels: slice) -> Array:
    """Scales in float64 and then rounds to float32, so that a large mean costs no precision."""
    result = np.subtract(values, scaling.mean[channels], dtype=np.float64)
    return np.multiply(result, 1 / scaling.scale[channels], out=np.empty(values.shape, np.float32))


def linear_start(past: Array, y: Array) -> Readout:
    """Fits a ridge map from a target's past to its future, both relative to its last value."""
    last = past[:, -1:]
    pair = np.hstack([past[:, :-1] - last, last]), y - last
    X, y = (each.swapaxes(1, 2).reshape(-1, each.shape[1]) for each in pair)
    readout = fit_readout(RowPlan(Linear(X.shape[1])), Rows.of(X, y), None).plan.readout
    assert readout
    return readout
