"""How the controller behaves in a closed loop, and when things go wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.decomposition import PCA

import fastcast as fc
from tests.control.allocations import assert_allocates_nothing
from tests.control.plants import Plant, closed_loop, controller_for, logs, model_of
from tests.dynamics.variants import U, Y, fitted
from tests.support import assert_close, run_python

BOTH_KINDS = pytest.mark.parametrize("kind", ["narx", "latent"])
SETPOINTS = {"square": [0.3, -0.2], "tall": [0.3, -0.6, 0.45]}


@BOTH_KINDS
@pytest.mark.parametrize("gain", [0.6, 1.5])
@pytest.mark.parametrize("name", ["lag", "integrator", "dead time", "inverse", "square", "tall"])
def test_a_load_and_a_wrong_gain_leave_no_offset(name, kind, gain):
    controller, setpoint = controller_for(name, kind, u_bounds=(-1, 1)), SETPOINTS.get(name, 0.3)
    y, _ = closed_loop(controller, Plant(name), setpoint, 800, load=0.2, gain=gain)
    assert np.abs(y[-50:] - setpoint).max() < 1e-5
    assert controller.status_ == "ok"


@pytest.mark.parametrize("horizon", [3, 20])
@pytest.mark.parametrize(
    ("name", "kind", "setpoint"),
    [
        ("long inverse", "narx", 0.3),
        ("long inverse", "latent", 0.3),
        ("crossed", "narx", [0.1, 0]),
    ],
)
def test_a_short_horizon_leaves_no_offset_on_an_inverse_response(name, kind, setpoint, horizon):
    controller = controller_for(name, kind, horizon=horizon, u_bounds=(-1, 1))
    y, _ = closed_loop(controller, Plant(name), setpoint, 1500, load=0.15)
    assert np.abs(y[-50:] - setpoint).max() < 1e-4
    assert len(controller.plan_) == horizon


def test_a_prediction_that_is_long_enough_is_not_lengthened():
    controller = controller_for("long inverse", horizon=50, measured=None)
    assert controller.prediction_.shape == (50, 1)


def test_an_unstable_plant_is_held():
    y, _ = closed_loop(controller_for("unstable"), Plant("unstable"), 0.5, 300, load=0.1)
    assert np.abs(y[-50:] - 0.5).max() < 1e-5


@BOTH_KINDS
@pytest.mark.parametrize("name", ["lag", "integrator"])
def test_noise_leaves_no_offset_and_is_not_amplified(name, kind):
    noise = 0.03 * logs(name)[0].std()
    controller = controller_for(name, kind, 0.03, u_bounds=(-1, 1))
    y, _ = closed_loop(controller, Plant(name), 0.3, 2000, load=0.2, noise=noise)
    assert abs(y[200:].mean() - 0.3) < noise / 10
    assert y[200:].std() < noise


@pytest.mark.parametrize("seed", range(3))
def test_a_model_from_logs_with_slow_noise_leaves_no_offset(seed):
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (100, 1)).repeat(10, axis=0)
    drift = lfilter([1], [1, -0.9], rng.normal(size=u.shape), axis=0)
    model = fc.StateSpace().fit(Plant("lag").run(u) + 0.01 * drift / drift.std(), u)
    controller = fc.MPC(model, *Plant("lag").at_rest(), u_bounds=(-1, 1))
    y, _ = closed_loop(controller, Plant("lag"), 0.3, 300, load=0.2)
    assert np.abs(y[-50:] - 0.3).max() < 1e-4


@BOTH_KINDS
def test_outputs_with_no_weight_leave_the_others_no_offset(kind):
    controller = controller_for("tall", kind, y_weight=[0, 1, 0])
    y, _ = closed_loop(controller, Plant("tall"), [9, 0.4, 9], 200, load=0.2)
    assert abs(y[-1, 1] - 0.4) < 1e-6
    assert controller.status_ == "ok"


def test_what_a_reducer_cannot_represent_leaves_no_offset(backend):
    model = fc.NARX(reducer=PCA(1), loss="one_step").fit(*logs("tall"))
    controller, plant = (
        fc.MPC(model, *Plant("tall").at_rest(), 8, y_weight=[9, 0, 0]),
        Plant("tall"),
    )
    for _ in range(80):
        u = controller.solve(0.3)
        controller.observe(y := plant.run(u[None])[0] + [0.2, 0, 0], u)
    assert abs(y[0] - 0.3) < 1e-5


@BOTH_KINDS
def test_the_prediction_outlasts_a_dead_time_beyond_the_horizon(kind):
    controller = controller_for("dead time", kind, horizon=10)
    y, _ = closed_loop(controller, Plant("dead time"), np.full(10, 0.5), 60)
    assert (controller.plan_.shape, controller.prediction_.shape) == ((10, 1), (35, 1))
    assert np.abs(y[45:] - 0.5).max() < 0.02


@BOTH_KINDS
def test_saturation_winds_nothing_up(kind):
    runs = []
    for ticks in (60, 1000):
        controller, plant = controller_for("lag", kind, u_bounds=(-1, 1)), Plant("lag")
        _, u = closed_loop(controller, plant, 50.0, ticks, gain=0.8)
        assert (u == 1).all() and controller.status_ == "out_of_reach"
        runs.append(closed_loop(controller, plant, 0.0, 30, gain=0.8))
    assert runs[1][1][0] < 0.5
    assert_close(runs[1][0], runs[0][0], 1e-4)


def test_an_input_that_was_overridden_is_not_taken_for_a_disturbance():
    controller, plant = controller_for("lag"), Plant("lag")
    for _ in range(50):
        controller.solve(0.5)
        controller.observe(plant.run(np.array([[-0.4]]))[0], -0.4)
    controller.solve(0.5)
    assert_close(controller.prediction_, plant.run(controller.plan_), 1e-6)


@pytest.mark.parametrize("setpoint", [0.8, 1e300])
def test_a_soft_bound_is_hardly_passed(setpoint):
    controller = controller_for("lag", y_bounds=(None, 0.5))
    y, _ = closed_loop(controller, Plant("lag"), setpoint, 60)
    assert y[-1, 0] > 0.5 and y.max() < 0.5 + 0.01 * logs("lag")[0].std()
    assert controller.status_ == "out_of_reach"


def test_a_soft_bound_that_cannot_hold_is_approached():
    controller = controller_for("lag", u_bounds=(-0.2, 0.2), y_bounds=(1, 2))
    assert (closed_loop(controller, Plant("lag"), 0.0, 20)[1] == 0.2).all()
    assert controller.converged_


def test_a_measured_disturbance_feeds_forward(backend):
    y, u = logs("wide")
    model = fc.NARX(1, 2, alpha=1e-9, loss="one_step").fit(
        y, pd.DataFrame(u, columns=["v", "wind"])
    )
    wind, costs = np.repeat([0, 0.5], [12, 30]), {}
    for ahead in (None, 0, 8):
        options = {"measured": ["wind"], "du_weight": 0.1, "u_bounds": (-2, 2)}
        controller, plant = fc.MPC(model, *Plant("wide").at_rest(), 8, **options), Plant("wide")
        last = costs[ahead] = 0.0
        for t in range(25):
            known = {None: None, 0: wind[t], 8: wind[t : t + 8]}[ahead]
            applied = controller.solve(0.0, measured=known)
            assert applied[1] == wind[t - (ahead is None and t > 0)]
            applied[1] = wind[t]
            controller.observe(measured := plant.run(applied[None])[0], applied)
            costs[ahead] += measured[0] ** 2 + 0.1 * (applied[0] - last) ** 2
            last = applied[0]
    idle = np.square(Plant("wide").run(np.outer(wind[:25], [0, 1]))).sum()
    assert costs[8] < costs[0] < costs[None] < idle / 20


def test_a_set_point_that_is_known_ahead_is_met_early():
    controller = controller_for("lag")
    controller.solve(np.repeat([0.0, 1.0], 10))
    assert abs(controller.plan_[0, 0]) < 0.05 < 0.3 < controller.prediction_[9, 0]


@BOTH_KINDS
@pytest.mark.parametrize("missing", [np.nan, np.inf, 1e200])
def test_a_missing_measurement_is_bridged(backend, kind, missing):
    controller, plant = controller_for("square", kind, horizon=8), Plant("square")
    y, _ = closed_loop(controller, plant, [0.3, 0.1], 3)
    for t in range(25):
        u = controller.solve([0.3, 0.1])
        assert (controller.status_ == "no_measurement") == (t > 0)
        y = plant.run(u[None])[0]
        controller.observe([missing, y[1] if t % 2 else missing], u if t % 3 else [np.nan, u[1]])
    assert np.abs(y - [0.3, 0.1]).max() < 1e-3
    closed_loop(controller, plant, [0.3, 0.1], 2)
    assert controller.status_ == "ok"


@pytest.mark.parametrize("y, u", [(3e3, 0.0), (0.0, 1e200)])
def test_a_wild_value_gives_safe_inputs_and_is_outlived(backend, y, u):
    model = fitted({"features": fc.PolynomialFeatures(2), "input_lags": 3, "alpha": 1e-9})
    bounds = {"u_bounds": (-1, 1), "du_bounds": (-0.5, 0.5), "y_weight": [1, 0], "du_weight": 1}
    plant, controller = model.stepper(Y[:9], U[:9]), fc.MPC(model, Y[:9], U[:9], 8, **bounds)
    controller.observe([y, y], u)
    statuses = set()
    for _ in range(70):
        applied = controller.solve(0.3)
        assert np.abs(controller.plan_).max() <= 1
        statuses.add(controller.status_)
        controller.observe(measured := plant.step(applied), applied)
    assert ("diverged" if u else "out_of_reach") in statuses and controller.status_ == "ok"
    assert abs(measured[0] - 0.3) < 1e-3


def test_a_prediction_that_must_diverge_holds_the_input(backend):
    y, u = Plant("unstable").at_rest()
    controller = fc.MPC(model_of("unstable", "narx"), y + 1e3, u + 0.3, 400, u_bounds=(-1, 1))
    assert controller.solve(0.0) == 0.3
    assert (controller.status_, controller.converged_) == ("diverged", False)
    assert np.isnan(controller.prediction_).all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"u_bounds": (1, -1)}, "No value lies within u_bounds"),
        ({"y_bounds": ([0, 2], 1)}, "No value lies within y_bounds"),
        ({"u_bounds": (np.nan, 1)}, "No value lies within u_bounds"),
        ({"du_bounds": (0.1, 0.2)}, "stand still"),
        ({"du_bounds": 0.1}, "must be a pair"),
        ({"u_bounds": (0, [1, 2, 3])}, "one for each of 2"),
        ({"y_weight": -1}, "at least 0"),
        ({"y_weight": 0, "du_weight": 0}, "Every weight is zero"),
        ({"measured": [0, 1]}, "no input that the controller could move"),
        ({"measured": "wind"}, "inputs are"),
        ({"measured": [2]}, "at most 1"),
        ({"horizon": 0}, "at least 1"),
        ({"horizon": 10**9}, "2,000 variables"),
        ({"max_iterations": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        controller_for("square", **options)


def test_bad_calls_are_refused_and_change_nothing(backend):
    controller = controller_for("square", horizon=5)
    for call, message in [
        (lambda: controller.solve([0.1, np.nan]), "setpoint contains NaN"),
        (lambda: controller.solve(np.zeros((4, 2))), r"or \(5, 2\)"),
        (lambda: controller.solve(np.zeros(5)), "a row of 2"),
        (lambda: controller.solve(0.1, np.empty(3)), r"shape \(2,\)"),
        (lambda: controller.solve(0.1, measured=1.0), "no measured inputs"),
        (lambda: controller.observe(1.0, [0.0, 0.0]), "y must be one row of 2"),
        (lambda: controller.reset(Y[:9], None), "u_past needs a row"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    out = np.empty(2)
    assert controller.solve(1, out) is out
    np.testing.assert_array_equal(out, controller_for("square", horizon=5).solve(1.0))


def test_it_takes_only_a_model_with_inputs_and_is_not_pickled():
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(controller_for("lag"))
    with pytest.raises(TypeError, match=r"use MPC\.load"):
        fc.MPC("plant.safetensors", Y, U)
    with pytest.raises(ValueError, match="no inputs"):
        fc.MPC(fc.NARX(loss="one_step").fit(Y), Y, None)


@BOTH_KINDS
def test_loading_imports_nothing_heavy(tmp_path, kind):
    model_of("lag", kind).save(tmp_path / "model", trainable=False)
    code = """
        import fastcast as fc
        controller = fc.MPC.load(sys.argv[1], [0.0] * 40, [0.0] * 40, 10, u_bounds=(-1, 1))
        controller.observe(0.1, 0.2)
        print(*controller.solve(0.5))
    """
    heavy = ["torch", "pandas", "sklearn", "numba", "scipy"]
    controller = controller_for("lag", kind, horizon=10, u_bounds=(-1, 1))
    controller.observe(0.1, 0.2)
    assert float(run_python(code, tmp_path / "model", without=heavy)) == controller.solve(0.5)[0]


@BOTH_KINDS
def test_the_loop_allocates_nothing_locks_nothing_and_starts_no_thread(tmp_path, kind):
    code = """
        import numpy as np, fastcast as fc
        rest = np.zeros((40, 2))
        bounds = dict(u_bounds=(-1, 1), du_bounds=(-0.2, 0.2), y_bounds=(-0.3, 0.3))
        controller = fc.MPC.load(sys.argv[1], rest, rest, measured=[1], **bounds)
        y, lost, ramp, out = np.full(2, 0.1), np.full(2, np.nan), np.eye(20, 2), np.empty(2)
        def loop():
            controller.solve(ramp, out=out, measured=0.2)
            controller.observe(y, out)
            controller.solve(-0.9, out)
            controller.observe(lost, out)
        def allocating():
            controller.solve(y)
    """
    assert_allocates_nothing(model_of("square", kind), code, tmp_path)


def test_numba_compiles_nothing_once_the_loop_has_begun():
    from fastcast.backends.numba import engine, gauss_newton

    (y, u), model = logs("square"), model_of("square", "latent")
    with fc.use_backend("numba"):
        controller, stepper = fc.MPC(model, y, u, 5), model.stepper(y, u)
    kernels = engine._act, gauss_newton._descend
    assert [len(each.signatures) for each in kernels] == [1, 1]
    for row in ([0, 1], np.zeros(4)[::2], np.broadcast_to(0.5, 2), np.ones(2, np.float32)):
        controller.observe(row, controller.solve(row))
        stepper.learn(stepper.step(row), row)
    assert [len(each.signatures) for each in kernels] == [1, 1]
