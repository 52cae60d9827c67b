"""Adds constant disturbances to a model, so that a Kalman filter on it removes steady offsets.

With one disturbance for each measured column, the filter's errors can only settle at zero
(Pannocchia and Rawlings, 2003). The prediction then starts from what the plant really does.
"""

import numpy as np

from fastcast.control.mpc.operating_point import OperatingPoint
from fastcast.plans import monomials
from fastcast.plans.rows import (
    ELM,
    MONOMIALS,
    Expansion,
    Linear,
    Readout,
    RowPlan,
    Scaling,
    SparsePolynomial,
)
from fastcast.plans.transition import Noise, Transition
from fastcast.support.checks import Array

# No sensor is taken to be better than this share of the spread. Finer ratios are lost to rounding.
_LEAST_NOISE = 1e-3
# A model fitted one step ahead has no noise model. Each step is given this multiple of the sensor's
# variance, which keeps the estimate near the measurements that the model was fitted to read.
_PROCESS_NOISE = 1.0
# A disturbance at an output is thought this likely beside one at an input, each in spreads.
_OUTPUT_SHARE = 0.1
# Steady gains are taken with this leak in each step, which keeps an integrator's finite.
_LEAK = 1e-3
# The standard deviation of a disturbance's step, as a share of the model's limit. It only sets
# their unit, so that they stay far below the limit whatever the user's units are.
_WALK = 1e-9


def with_disturbances(
    plan: Transition, point: OperatingPoint, settling: int
) -> tuple[Transition, Array]:
    """Returns the observer, and the affine map from its disturbances to a row's offset. Its
    estimate of a disturbance has a time constant of about `settling` steps."""
    process, measurement = _variances(plan, point)
    directions = _directions(plan, point)
    information = _information(plan, point, directions, process, measurement, settling)
    # A filter follows a random walk with the time constant over which the walk's variance equals
    # the variance of what the measurements of that time can tell.
    values, vectors = np.linalg.eigh(settling * information)
    walk = _WALK * plan.limit
    effects = (directions @ vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1])) / walk).T

    count, width, kept = len(effects), plan.width, plan.n_starts
    none, walks = np.zeros(count), np.full(count, walk**2)
    if plan.latent:
        assert plan.noise
        mean, variance = point.row[:kept], plan.noise.variance[:kept]
        process = process[:kept]
    else:
        # The noise of a lagged model's step reaches the newest row and the output alike, so it is
        # a state of its own.
        mean = np.r_[np.tile(point.row, plan.y_depth), np.zeros(width)]
        variance = np.r_[np.tile(point.row_spread**2, plan.y_depth), process]
        process = np.r_[np.zeros(kept), process]
    noise = Noise(
        np.r_[process, walks, none],
        measurement,
        np.r_[mean, none, point.row[plan.latent :]],
        np.r_[variance, settling * walks, none],
    )
    return _latent_form(plan, effects, noise), np.vstack([np.zeros(width), effects])


def starting_state(
    plan: Transition, observer: Transition, history: Array, covariance: Array | None
) -> tuple[Array, Array]:
    """The observer's row and covariance, from the model's own and with no disturbance."""
    assert observer.noise
    row, whole, n = observer.noise.mean.copy(), np.diag(observer.noise.variance), plan.n_starts
    row[:n] = history[:n]
    if covariance is None:
        covariance = np.diag(np.resize(observer.noise.measurement, n))
    whole[:n, :n] = covariance[:n, :n]
    return row, whole


def _variances(plan: Transition, point: OperatingPoint) -> tuple[Array, Array]:
    least = (_LEAST_NOISE * point.row_spread[plan.latent :]) ** 2
    if plan.noise is None:
        return _PROCESS_NOISE * least, least
    return plan.noise.process, np.maximum(plan.noise.measurement, least)


def _directions(plan: Transition, point: OperatingPoint) -> Array:
    """(width, measured): a basis of the offsets that the disturbances may add to a row.

    For a latent model these are the likeliest causes of each steady error: loads at the inputs
    where those can explain it. An offset at the output could not explain an integrator's drift.
    """
    n, spread = plan.latent, point.row_spread[:, None]
    if not n:
        return np.diag(point.row_spread)
    by_row, by_input = plan.by_history(point.slopes)
    loads = by_input.reshape(plan.width, -1, plan.u_channels).sum(axis=1) * point.u_spread / spread
    prior = loads @ loads.T + np.diag(_OUTPUT_SHARE**2 * (np.arange(plan.width) >= n))
    A, C = by_row[:n, :n], by_row[n:, :n] / spread[n:]
    gains = np.vstack([np.linalg.solve((1 + _LEAK) * np.eye(n) - A.T, C.T), np.eye(len(C))])
    return np.linalg.qr(prior @ gains)[0] * spread


def _information(
    plan: Transition,
    point: OperatingPoint,
    directions: Array,
    process: Array,
    measurement: Array,
    steps: int,
) -> Array:
    """The Fisher information on disturbances that began `steps` ago. The filter has run for as long
    before, since a state that is known exactly would show them far better than it goes on to."""
    n = plan.n_starts
    extend = np.vstack([np.eye(n), plan.by_history(point.slopes)[0][:, :n]])
    kept = slice(n, 2 * n) if plan.latent else slice(plan.width, None)
    seen = slice(n + plan.latent, None)
    covariance, errors = np.zeros((n, n)), np.zeros((n, len(measurement)))
    information = np.zeros((len(measurement), len(measurement)))
    for step in range(-steps, steps):
        covariance = extend @ covariance @ extend.T + np.diag(np.r_[np.zeros(n), process])
        errors = extend @ errors
        errors[n:] += directions * (step >= 0)
        precision = np.linalg.inv(covariance[seen, seen] + np.diag(measurement))
        information += errors[seen].T @ precision @ errors[seen]
        gain = covariance[kept, seen] @ precision
        errors = errors[kept] - gain @ errors[seen]
        covariance = covariance[kept, kept] - gain @ covariance[seen, kept]
    return information


def _latent_form(plan: Transition, effects: Array, noise: Noise) -> Transition:
    """The same model with the state [its own state, a lagged model's noise, disturbances]."""
    (y_taps, u_taps), width, kept, count = plan.taps, plan.width, plan.n_starts, len(effects)
    states = len(noise.mean) - count
    size = states + len(u_taps)
    places = np.r_[plan.y_depth * width + y_taps, states:size]
    mean, scale = np.r_[noise.mean[:states], np.zeros(len(u_taps))], np.ones(size)
    mean[places] = 0
    if plan.row.scaling:
        mean[places], scale[places] = plan.row.scaling.mean, plan.row.scaling.scale
    expansion = _widened(plan.row.expansion, places, size)

    # Each quantity is a column of weights: the intercept, and then the features.
    state = np.zeros((1 + expansion.n_features, states))
    state[0], state[1 : 1 + states] = mean[:states], np.diag(scale[:states])
    row = np.zeros((len(state), width))
    row[np.r_[0, 1 + places, 1 + size : len(row)]] = plan.row.readout_rows()
    disturbances = state[:, -count:]
    row += disturbances @ effects
    if plan.latent:
        columns = [row[:, :kept], disturbances, row[:, kept:]]
    else:
        row += state[:, kept : kept + width]
        row += state[:, kept - width : kept] if plan.difference else 0
        history = np.hstack([state[:, :kept], row])[:, width:]
        columns = [history, np.zeros_like(row), disturbances, row]
    weights = np.hstack(columns)

    inputs = len(plan.input_lags) * plan.u_channels
    used = np.ones(inputs, bool) if plan.used is None else plan.used[len(plan.used) - inputs :]
    return Transition(
        RowPlan(expansion, Scaling(mean, scale), Readout(weights[1:], weights[0])),
        (1,),
        plan.input_lags,
        plan.u_channels,
        False,
        plan.limit,
        used=np.r_[np.arange(states + count) < states, used],
        latent=states,
        noise=noise,
        fewest_rows=plan.fewest_rows or plan.y_depth or None,
    )


def _widened(expansion: Expansion, places: Array, size: int) -> Expansion:
    """The same products or nodes, of inputs that now lie at these places among `size`."""
    if isinstance(expansion, ELM):
        weights = np.zeros((size, len(expansion.bias)))
        weights[places] = expansion.weights
        return ELM(weights, expansion.bias, expansion.activation)
    if not isinstance(expansion, MONOMIALS):
        return Linear(size)
    factor, source, target, length = monomials.segments(expansion).T
    moved = np.r_[places, size : size + length.sum()]
    earlier = np.arange(len(places), len(moved)) + (source - target).repeat(length)
    return SparsePolynomial(size, moved[np.column_stack([earlier, factor.repeat(length)])])
