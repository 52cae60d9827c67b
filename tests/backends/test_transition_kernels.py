import numpy as np
import pytest

from fastcast.backends import current_backend
from fastcast.backends.reference import ReferenceBackend
from fastcast.control.simulation import simulate_batch
from fastcast.plans.learning import FilterStart, WeightCovariance
from tests.dynamics.plans import EVERY_PLAN, PLANS
from tests.support import assert_close

STEPS, LENGTHS = 150, np.array([150, 3, 140])


def start_of(plan, rng, runs=3):
    sizes = plan.y_depth * plan.width, plan.u_depth * plan.u_channels
    return *(rng.normal(size=(runs, size)) / 3 for size in sizes), rng.uniform(
        -1, 1, (runs, STEPS, plan.u_channels)
    )


def run(plan, y_past, u_past, u, backend=None):
    kernels = (backend or current_backend()).transition(plan)
    rows, valid_steps = simulate_batch(kernels, plan.width, y_past, u_past, u)
    assert (valid_steps == STEPS).all()
    return rows


def flat(past, values):
    return np.hstack([past, values.reshape(len(past), -1)])


@EVERY_PLAN
def test_runs_slopes_and_normal_equations_match_the_reference(backend, plan, rng):
    y_past, u_past, u = start = start_of(plan, rng)
    rows = run(plan, *start, ReferenceBackend())
    assert_close(run(plan, *start), rows, 1e-12)
    errors = rng.normal(size=(3, STEPS, plan.y_channels))
    errors[rng.random(errors.shape) < 0.1] = np.nan
    runs, gain = (flat(y_past, rows), flat(u_past, u)), rng.uniform(1, 2, plan.y_channels)
    ours, reference = current_backend().transition(plan), ReferenceBackend().transition(plan)
    assert_close(ours.slopes(*runs, STEPS), reference.slopes(*runs, STEPS), 1e-12)
    for trains_nodes in (False, True):
        arguments = *runs, errors, gain, LENGTHS, trains_nodes
        pairs = ours.normal_equations(*arguments), reference.normal_equations(*arguments)
        for actual, expected in zip(*pairs, strict=True):
            assert_close(actual, expected, 1e-10)
        (gram, by_start), gradients = pairs[1], ours.gradients(*arguments)
        assert_close(gradients[0], gram[-1, :-1], 1e-10)
        assert_close(gradients[1], by_start[..., len(gram) - 1], 1e-10)


@EVERY_PLAN
def test_runs_in_lockstep_match_the_reference(compiled, plan, rng):
    start = start_of(plan, rng, runs=11)
    assert_close(run(plan, *start), run(plan, *start, ReferenceBackend()), 1e-12)


@EVERY_PLAN
def test_normal_equations_are_those_of_finite_differences(plan, rng):
    y_past, u_past, u = start_of(plan, rng, runs=1)
    weights, n = plan.weights(with_nodes=True), plan.n_starts

    def outputs(change):
        start = y_past + np.pad(change[len(weights) :], (0, y_past.size - n))
        moved = plan.with_weights(weights + change[: len(weights)])
        return run(moved, start, u_past, u)[..., plan.latent :].ravel()

    steps = 1e-6 * np.eye(len(weights) + n)
    jacobian = np.array([outputs(each) - outputs(-each) for each in steps]).T / 2e-6
    errors = rng.normal(size=(1, STEPS, plan.y_channels))
    columns = np.insert(jacobian, len(weights), errors.ravel(), axis=1)
    runs = flat(y_past, run(plan, y_past, u_past, u)), flat(u_past, u)
    gram, by_start = (
        current_backend()
        .transition(plan)
        .normal_equations(*runs, errors, np.ones(plan.y_channels), LENGTHS[:1], True)
    )
    expected = columns.T @ columns
    assert_close(gram, expected[:-n, :-n], 1e-7)
    assert_close(by_start[0], expected[-n:], 1e-6)


@pytest.mark.parametrize("name", [name for name in PLANS if name != "wide"])
def test_filters_match_the_reference(backend, name):
    plan, results = PLANS[name], []
    covariance = WeightCovariance(np.eye(len(plan.weights())) / 100, 50.0)
    for each in (current_backend(), ReferenceBackend()):
        rng = np.random.default_rng(1)
        engine = each.engine(plan, None, FilterStart.of(plan, covariance, 0.9))
        engine.reset(*start_of(plan, rng, runs=1)[:2])
        for t in range(40):
            y, u = rng.normal(size=plan.y_channels) / 3, rng.uniform(-1, 1, plan.u_channels)
            y[0] = np.nan if plan.latent and t % 7 == 0 else y[0]
            if t % 5 == 4:
                assert engine.step(u, None) is not None
            else:
                assert (engine.learn if t > 5 and t % 3 else engine.observe)(y, u)
        results.append((*engine.history(), engine.learned(), *engine.covariances()))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, 1e-10)


def test_a_linear_filter_gives_the_exact_conditional_mean(rng):
    plan, rows = PLANS["latent, linear"], 12
    noise, u, y = plan.noise, rng.normal(size=(rows + 1, 1)), rng.normal(size=(rows, 1))
    engine = current_backend().engine(plan, None, FilterStart.of(plan))
    engine.reset(noise.mean, u[:1])
    engine.follow(y, u[1:], np.empty((rows, 1)))

    def outcome(shocks):
        """The outputs and the last state, given the start's and each step's standard noise."""
        state, outputs = noise.mean[0] + shocks[0] * noise.variance[0] ** 0.5, []
        for t, pair in enumerate(shocks[1:].reshape(rows, 2)):
            x = (np.array([state, u[t, 0]]) - plan.row.scaling.mean) / plan.row.scaling.scale
            state, output = np.append(1, x) @ plan.row.readout_rows() + pair * noise.process**0.5
            outputs.append(output)
        return np.array([*outputs, state])

    mean = outcome(np.zeros(1 + 2 * rows))
    effects = np.array([outcome(each) - mean for each in np.eye(1 + 2 * rows)])
    joint = effects.T @ effects + np.diag(np.append(noise.measurement.repeat(rows), 0))
    expected = mean[-1] + joint[-1, :-1] @ np.linalg.solve(joint[:-1, :-1], y[:, 0] - mean[:-1])
    assert engine.history()[0][0] == pytest.approx(expected, abs=1e-12)
