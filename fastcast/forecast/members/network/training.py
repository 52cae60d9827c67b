"""Training a network from scratch, for as long as its held-back error falls."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastcast.forecast.evaluation.losses import pinball
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.network.design import choose_inputs
from fastcast.forecast.members.network.inputs import NetworkInputs
from fastcast.forecast.members.network.member import Network
from fastcast.forecast.members.network.optimizer import BATCH, SQUASH, TrainingSet, draw_samples
from fastcast.forecast.members.protocol import Fit, Settings, TooFewRows
from fastcast.plans.network import NetworkPlan, weight_shapes

# The deciles, and tails that reach further up than down, as demand's do.
LEVELS = (0.005, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.99, 0.998)
# A wider or a deeper network gains nothing.
WIDTH, DEPTH = 64, 2
# Training ends after so many passes over the values, within these numbers of steps.
EPOCHS, FEWEST_STEPS, MOST_STEPS = 30, 100, 2000
# It is judged at so many points, and stops after so many without a gain. Within the noise, the
# longer run is preferred, since the held-back rows are still to be learned.
CHECKPOINTS, PATIENCE, NOISE = 6, 2, 0.002
JUDGED_SAMPLES = 12_000
# With fewer values than this, the network can only learn noise.
FEWEST_VALUES = 24
# An input that seldom varies must not be blown up to unit variance.
LEAST_DEVIATION = 0.3


def fit_network(validator: Validator, settings: Settings) -> Fit:
    panel, task, rng = (
        validator.training,
        validator.task,
        np.random.default_rng(settings.random_state),
    )
    values = np.count_nonzero(~np.isnan(panel.targets))
    most = int(np.clip(EPOCHS * values / BATCH, FEWEST_STEPS, MOST_STEPS))
    inputs = choose_inputs(validator.history, task, settings.lookback)
    data = draw_samples(inputs, panel, task, most * BATCH, rng, SQUASH)
    if values < FEWEST_VALUES or not (len(data.usable) and len(validator.origins)):
        raise TooFewRows(validator.rows_needed(FEWEST_VALUES))
    plan = _untrained(data, rng)
    lookback = settings.lookback or min(task.season, inputs.span)
    optimizer = np.array([plan.weights, 0 * plan.weights, 0 * plan.weights])
    best = network = Network(inputs, plan, SQUASH, lookback, optimizer, 0, 0, panel.n_rows)
    loss_of, least, misses = _held_back_loss(inputs, validator, rng), np.inf, 0
    for total in np.geomspace(most / 8, most, CHECKPOINTS).astype(int).tolist():
        network = network.trained(data, total - network.steps, rng)
        if (loss := loss_of(network)) <= least * (1 + NOISE):
            best, least, misses = network, min(loss, least), 0
        elif (misses := misses + 1) > PATIENCE:
            break
    return validator.run(replace(best, fit_steps=max(best.steps, FEWEST_STEPS)))


def _untrained(data: TrainingSet, rng: np.random.Generator) -> NetworkPlan:
    """It starts from the answers' own quantiles, whatever its inputs."""
    some = rng.choice(data.usable, 4000)
    sample = np.hstack([table[index[some]] for table, index in data.tables])
    rows = [*data.input_range(), sample.mean(0), 1 / np.maximum(sample.std(0), LEAST_DEVIATION)]
    layers = [np.zeros(shape) for shape in weight_shapes(sample.shape[1], WIDTH, DEPTH)]
    for matrix in layers[: 2 * DEPTH : 2]:
        matrix[:] = rng.normal(size=matrix.shape) / np.sqrt(len(matrix))
    layers[-2] = np.quantile(data.answers[some], LEVELS)
    weights = np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)
    return NetworkPlan(
        WIDTH, DEPTH, np.array(LEVELS, np.float32), np.array(rows, np.float32), weights
    )


def _held_back_loss(
    inputs: NetworkInputs, validator: Validator, rng: np.random.Generator
) -> Callable[[Network], float]:
    """On a sample of the held-back steps, whose inputs are gathered once."""
    task, (n_targets, n, horizon) = validator.task, validator.actual.shape
    steps = rng.integers(
        0, horizon, (n_targets * n, np.clip(JUDGED_SAMPLES // (n_targets * n), 1, horizon))
    )
    targets, origins = np.arange(n_targets).repeat(n), np.tile(validator.origins, n_targets)
    samples = inputs.of(validator.panel, targets, origins, task, steps)
    actual, weights = (
        np.take_along_axis(each.reshape(-1, horizon), steps, 1)
        for each in (validator.actual, validator.weights)
    )
    out = np.empty((1 + len(task.quantiles), *steps.shape))

    def loss_of(network: Network) -> float:
        network.distribution(samples, task.quantiles, out)
        return float(np.nansum(pinball(actual, out[1:], task.quantiles) * weights))

    return loss_of
