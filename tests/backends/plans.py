"""Random row plans, and how closely a back end must match the reference on them."""

import numpy as np

from fastcast.plans.rows import ELM, Readout, RowPlan, Scaling

TOLERANCE = {np.float64: 1e-13, np.float32: 2e-5}


def random_elm(rng, n_inputs, n_nodes, activation="tanh"):
    weights = rng.normal(size=(n_inputs, n_nodes)) / np.sqrt(n_inputs)
    return ELM(weights, rng.uniform(-1, 1, n_nodes), activation)


def random_plan(rng, expansion, n_outputs=0):
    n = expansion.n_inputs
    scaling = Scaling(rng.normal(size=n) / 4, rng.uniform(1, 2, n))
    if not n_outputs:
        return RowPlan(expansion, scaling)
    weights = rng.normal(size=(expansion.n_features, n_outputs))
    return RowPlan(expansion, scaling, Readout(weights, rng.normal(size=n_outputs) + 5))
