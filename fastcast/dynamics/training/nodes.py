"""Random nodes, from which a latent model chooses its next ones. The data are standardised."""

import numpy as np

from fastcast.dynamics.training.structure import Structure
from fastcast.support.checks import Array

# These rows are enough to measure a signal's spread.
_SAMPLED_ROWS = 512
# This share of the nodes read a random mixture, in case no known signal is the right one.
_MIXED_SHARE = 0.4
# Most nodes bend over their signal's range: the mean and the deviation of their log steepness.
_LOG_STEEPNESS = 0.2, 0.8
# This share are so many times as steep, which makes them nearly steps, as friction is.
_STEP_SHARE, _STEP_GAIN = 0.15, 8
# A cube's steepness only scales it. This one keeps it near the size of a tanh.
_CUBE_STEEPNESS = 0.6
# The least spread of a signal, so that a node on a constant one has finite weights.
LEAST_SPREAD = 1e-3


def random_nodes(structure: Structure, rows: Array, count: int, rng: np.random.Generator) -> Array:
    """Physical nonlinearities mostly read one signal: an input, a state or its change, an output,
    or what another node reads. Each node is centred on one of the rows of [state, input]."""
    values, size = rows[rng.integers(len(rows), size=_SAMPLED_ROWS)], rows.shape[1]
    changes = structure.readout[1 : 1 + size].copy()
    changes[: structure.states, : structure.states] -= np.eye(structure.states)
    plain = [np.eye(size), changes / (np.abs(changes).max(axis=0) + 1e-300)]
    signals = np.hstack(plain + [structure.layer[1:]] * 2)
    weights = signals[:, rng.integers(signals.shape[1], size=count)]
    is_mixed = rng.random(count) < _MIXED_SHARE
    weights[:, is_mixed] = rng.normal(size=(size, is_mixed.sum()))
    weights[structure.plain : structure.states] = 0
    steepness = np.exp(rng.normal(*_LOG_STEEPNESS, count))
    steepness *= np.where(rng.random(count) < _STEP_SHARE, _STEP_GAIN, 1)
    if structure.activation == "cube":
        steepness[:] = _CUBE_STEEPNESS
    weights *= steepness / np.maximum((values @ weights).std(axis=0), LEAST_SPREAD)
    return np.vstack([-np.einsum("ji,ij->j", values[:count], weights), weights])
