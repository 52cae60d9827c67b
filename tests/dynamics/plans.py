"""Random stable transitions that between them use every field."""

import numpy as np
import pytest

from fastcast.plans.rows import ELM, Linear, Polynomial, Readout, RowPlan, Scaling, SparsePolynomial
from fastcast.plans.transition import Noise, Transition


def random_plan(expand, width, lags, input_lags, inputs, latent=0, difference=False, used=None):
    rng = np.random.default_rng(0)
    if latent:
        used = np.r_[np.arange(width) < latent, np.ones(len(input_lags) * inputs, bool)]
    n = len(lags) * width + len(input_lags) * inputs if used is None else int(np.sum(used))
    expansion = expand(n, rng)
    weights = rng.normal(size=(expansion.n_features, width)) * 0.3 / np.sqrt(expansion.n_features)
    if difference:
        weights[int(expansion.include_bias) :][:width] -= 0.8 * np.eye(width)
    scaling = Scaling(rng.normal(size=n) / 9, rng.uniform(1, 2, n))
    row = RowPlan(expansion, scaling, Readout(weights, rng.normal(size=width) / 9))
    noise = Noise(*(rng.uniform(0.01, 0.1, size) for size in (width, width - latent, width, width)))
    used = None if used is None else np.array(used, bool)
    return Transition(row, lags, input_lags, inputs, difference, 1e6, None, used, latent, noise)


def nodes(count, activation):
    return lambda n, rng: ELM(
        rng.normal(size=(n, count)) / n, rng.normal(size=count) / 2, activation
    )


PLANS = {
    "linear": random_plan(lambda n, _: Linear(n), 2, (1, 3), (0, 2), 2),
    "cubic": random_plan(lambda n, _: Polynomial(n, 3), 2, (1, 2), (1,), 1, difference=True),
    "wide": random_plan(lambda n, _: Polynomial(n, 2, True, False), 9, (1,), (), 0),
    "sparse": random_plan(
        lambda n, _: SparsePolynomial(n, np.array([[0, 0], [3, 2], [1, 2]])),
        1,
        (1, 4),
        (0, 5),
        1,
        used=[1, 1, 0, 1],
    ),
    "many nodes": random_plan(nodes(27, "sin"), 1, (2, 1), (0,), 1),
    "latent": random_plan(nodes(5, "tanh"), 5, (1,), (2,), 2, latent=3),
    "latent cubes": random_plan(nodes(3, "cube"), 3, (1,), (0,), 1, latent=2),
    "latent, wide": random_plan(nodes(9, "sigmoid"), 11, (1,), (), 0, latent=10),
    "latent, linear": random_plan(nodes(0, "relu"), 2, (1,), (1,), 1, latent=1),
}
EVERY_PLAN = pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
