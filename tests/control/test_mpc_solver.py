"""What one solve returns, against answers found in other ways."""

from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.decomposition import PCA

import fastcast as fc
from tests.control.plants import Plant, closed_loop, controller_for, logs, model_of
from tests.dynamics.small_models import latent, sparse
from tests.dynamics.variants import VARIANTS, U, Y, fitted
from tests.support import assert_close

MODELS = {name: lambda each=each: fitted(each) for name, each in VARIANTS.items()} | {
    "sparse": sparse,
    "latent": lambda: latent("tanh"),
    "delayed latent": lambda: latent("cube"),
}
EVERY_MODEL = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
BOUNDS = {"u_bounds": (-0.8, 0.7), "du_bounds": (-0.3, 0.2), "y_bounds": ([-0.3, None], 0.35)}


@pytest.mark.parametrize("kind", ["narx", "latent"])
@pytest.mark.parametrize("limit", [np.inf, 0.4])
def test_a_linear_model_gets_the_least_squares_solution(backend, rng, kind, limit):
    model, (y, u), horizon = model_of("square", kind), logs("square"), 13
    y_weight, du_weight, setpoint = (
        np.array([2, 0.5]),
        np.array([0.3, 0.05]),
        rng.normal(size=(13, 2)),
    )
    free, slopes = model.stepper(y, u).rollout(np.zeros((horizon, 2)), jacobian=True)
    by_y, by_du = (np.sqrt(np.tile(each, horizon)) for each in (y_weight, du_weight))
    moves = np.eye(26) - np.eye(26, k=-2)
    matrix = np.vstack([by_y[:, None] * slopes.reshape(26, 26), by_du[:, None] * moves])
    target = np.r_[by_y * (setpoint - free).ravel(), by_du * np.r_[u[-1], np.zeros(24)]]
    exact = lsq_linear(matrix, target, (-limit, limit), method="bvls", tol=1e-14).x.reshape(13, 2)
    assert (np.abs(exact) == limit).any() == np.isfinite(limit)

    weights = {"y_weight": y_weight, "du_weight": du_weight}
    controller = fc.MPC(model, y, u, horizon, u_bounds=(-limit, limit), **weights)
    np.testing.assert_array_equal(controller.solve(setpoint), controller.plan_[0])
    assert controller.converged_
    assert_close(controller.plan_, exact, 1e-9)


@EVERY_MODEL
def test_the_prediction_is_the_models_own_run(make):
    model = make()
    controller = fc.MPC(model, Y[:100], U[:100], 12, u_bounds=(-1, 1))
    controller.solve([0.2, 0.1])
    assert_close(
        controller.prediction_, model.simulate(Y[:100], controller.plan_, u_past=U[:100]), 1e-6
    )


@EVERY_MODEL
def test_the_observer_predicts_as_the_model_does(make):
    """With every measurement missing, it has nothing else to go by."""
    model = make()
    controller = fc.MPC(model, Y[:100], U[:100], 12, u_bounds=(-1, 1))
    for u in U[100:105]:
        controller.observe([np.nan, np.nan], u)
    controller.solve(0.1)
    run = model.simulate(Y[:100], np.vstack([U[100:105], controller.plan_]), u_past=U[:100])
    assert_close(controller.prediction_, run[5:], 1e-6)


@EVERY_MODEL
def test_the_back_ends_agree_tick_by_tick(compiled, make):
    controllers = [fc.MPC(make(), Y[:100], U[:100], 9, **BOUNDS)]
    with fc.use_backend("reference"):
        controllers.append(fc.MPC(make(), Y[:100], U[:100], 9, **BOUNDS))
    for t in range(100, 108):
        for each in controllers:
            each.solve(2 * Y[t + 50 : t + 59])
            for _ in range(1 + (t == 103)):
                each.observe(Y[t] * [1, np.nan if t == 105 else 1], U[t])
        ours, theirs = controllers
        assert_close(ours.plan_, theirs.plan_, 1e-6)
        assert_close(ours.prediction_, theirs.prediction_, 1e-6)
        assert (ours.status_, ours.iterations_) == (theirs.status_, theirs.iterations_)


@pytest.mark.parametrize("max_iterations", [1, 100])
def test_hard_bounds_hold_whether_or_not_it_converged(backend, rng, max_iterations):
    controller = fc.MPC(sparse(), Y[:50], U[:50] / 2, 8, max_iterations=max_iterations, **BOUNDS)
    last, converged = U[49] / 2, []
    for t in range(50, 65):
        u = controller.solve(rng.normal(size=2) * 10.0 ** rng.integers(-1, 4))
        moves = np.diff(controller.plan_, axis=0, prepend=[last])
        assert controller.plan_.min() >= -0.8 and controller.plan_.max() <= 0.7
        assert moves.min() >= -0.3 - 1e-15 and moves.max() <= 0.2 + 1e-15
        assert controller.iterations_ <= max_iterations
        converged.append(controller.converged_)
        controller.observe(Y[t], last := u)
    assert all(converged) == (max_iterations == 100)


def test_the_range_wins_when_the_last_input_is_far_outside_it(backend):
    y, u = Plant("lag").at_rest()
    controller = fc.MPC(model_of("lag", "narx"), y, u + 3, u_bounds=(-1, 1), du_bounds=(-0.1, 0.1))
    controller.solve(-5.0)
    assert_close(controller.plan_[:3, 0], [1, 0.9, 0.8], 1e-12)


@pytest.mark.parametrize("bounds", [{"u_bounds": (0, 0)}, {"du_bounds": (0, 0)}])
def test_an_input_may_be_held_still(backend, bounds):
    bounds = {name: ([0, None], [0, None]) for name in bounds}
    controller = controller_for("wide", horizon=8, **bounds)
    y, u = closed_loop(controller, Plant("wide"), 0.5, 30)
    assert controller.converged_ and not u[:, 0].any()
    assert abs(y[-1, 0] - 0.5) < 1e-3


def test_moves_may_be_free(backend):
    controller = controller_for("inverse", horizon=12, du_weight=0, u_bounds=(-1, 1))
    assert abs(controller.solve(0.2)[0]) <= 1
    assert controller.converged_


def test_redundant_inputs_may_be_free_beside_a_penalty(backend):
    """The Hessian is then singular but for its damping, and large along the pressed outputs."""
    options = {"horizon": 15, "du_weight": 0, "du_bounds": (-0.2, 0.4), "y_bounds": (0, 0.1)}
    controller, plant = controller_for("wide", "latent", **options), Plant("wide")
    for setpoint in (0.05, 1.0, 0.02, -1.0):
        closed_loop(controller, plant, setpoint, 1, load=0.05)
        assert controller.converged_


@pytest.mark.parametrize("options", [{"features": fc.PolynomialFeatures(2)}, {"reducer": PCA(2)}])
def test_the_defaults_do_not_depend_on_units(options):
    plans = []
    for y_unit, u_unit in ((1, 1), (1e-7, 1e5), (1e8, 1e-3)):
        y, u = (Y + 50) * y_unit, (U - 20) * u_unit
        model = fc.NARX(alpha=1e-3, loss="one_step", **options).fit(y, u)
        controller = fc.MPC(model, y[:50], u[:50], y_bounds=(None, 50.25 * y_unit))
        for t in range(50, 55):
            controller.observe(y[t] + 0.1 * y_unit, u[t])
        controller.solve(50.3 * y_unit)
        plans.append(controller.plan_ / u_unit + 20)
    assert_close(plans[1], plans[0], 1e-4)
    assert_close(plans[2], plans[0], 1e-4)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_file_of_an_earlier_version_can_be_controlled(version):
    paths = Path(__file__).parent.parent.glob(f"saved/v{version}-narx*.safetensors")
    driven = [(path, model) for path in paths if (model := fc.load(path)).plan_.u_channels]
    assert driven
    for path, model in driven:
        y, u = model.example_
        plant, controller = model.stepper(y, u), fc.MPC.load(path, y, u, u_bounds=(-2, 2))
        setpoint = plant.rollout(np.tile(u.mean(axis=0), (200, 1)))[-1]
        for _ in range(200):
            applied = controller.solve(setpoint)
            controller.observe(measured := plant.step(applied + 0.1), applied)
        assert np.abs(measured - setpoint).max() < 1e-4


@pytest.mark.parametrize("seed", [4, 10, 13])
def test_bounds_that_imply_one_another_do_not_end_the_search(compiled, seed):
    """Equal bounds and rates of zero make far more constraints hold than there are controls."""
    rng, model, (y, u) = np.random.default_rng(seed), model_of("square", "narx"), logs("square")
    low, level, setpoint = rng.uniform(-1, 0.2, 2), rng.normal(size=2) / 3, rng.normal(size=2)
    bounds = {
        "u_bounds": (low, low + rng.choice([0, 1.5], 2)),
        "du_bounds": (0, rng.choice([0, 0.1, 0.5], 2)),
        "y_bounds": (level, level),
        "du_weight": 0,
    }
    controllers = [fc.MPC(model, y, u, 20, **bounds)]
    with fc.use_backend("reference"):
        controllers.append(fc.MPC(model, y, u, 20, **bounds))
    for each in controllers:
        each.solve(setpoint)
    assert_close(controllers[0].plan_, controllers[1].plan_, 1e-5)
