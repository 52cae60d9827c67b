"""How a Transformer is trained, and the parts of that which need no torch."""

import math
from dataclasses import dataclass

import numpy as np

from fastcast.plans.rows import Readout, RowPlan, Scaling, no_expansion
from fastcast.plans.transformer import Architecture
from fastcast.ridge.fitting import fit_ridge
from fastcast.ridge.rows import Rows
from fastcast.support.checks import Array, one_of, real_number, whole_number
from fastcast.support.indexing import Batches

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
        whole_number(self.random_state, "random_state", least=0)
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
    """Evenly spread windows. Where they overlap, they hold every row between them."""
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
    """Scaled before it is rounded to float32, which far from zero would lose the signal."""
    result = np.subtract(values, scaling.mean[channels], dtype=np.float64)
    return np.multiply(result, 1 / scaling.scale[channels], out=np.empty(values.shape, np.float32))


def linear_start(past: Array, y: Array) -> Readout:
    """The ridge map from a scaled target's past to its future, as a relative network sees them."""
    last = past[:, -1:]
    pair = np.hstack([past[:, :-1] - last, last]), y - last
    X, y = (each.swapaxes(1, 2).reshape(-1, each.shape[1]) for each in pair)
    readout = fit_ridge(RowPlan(no_expansion(X.shape[1])), Rows.of(X, y), None).plan.readout
    assert readout
    return readout
