import numpy as np
import pytest
from scipy.signal import butter, lfilter

import fastcast as fc
from fastcast.dynamics.feedback import Feedback, find_feedback
from fastcast.dynamics.trajectories import Trajectories
from tests import plants
from tests.support import driven_plant

STEP_RESPONSE = lfilter([0, 0.1], [1, -0.9], np.ones(6))


def closed_loop(
    gain=2, integral=0.1, moves=1, dither=0, upset=0.05, noise=0, late=0, sign=1, rows=4000, seed=0
):
    rng, (y, u), level, total = np.random.default_rng(seed), np.zeros((2, rows)), 0.0, 0.0
    for t, set_point in enumerate(moves * rng.uniform(-1, 1, 20).repeat(200)[:rows]):
        y[t] = level + noise * rng.normal()
        error = set_point - y[max(t - late, 0)]
        total += integral * error
        u[t] = sign * (gain * error + total) + dither * rng.normal()
        level += 0.1 * (sign * u[t] - level) + upset * rng.normal()
    return y, u


@pytest.mark.parametrize(
    "fit",
    [fc.NARX().fit, fc.identify, fc.StateSpace(1, 0).fit],
    ids=["NARX", "identify", "StateSpace"],
)
@pytest.mark.parametrize(
    "loop",
    [
        {},
        {"sign": -1},
        {"late": 1},
        {"moves": 0, "dither": 0.3},
        {"gain": 0.5, "integral": 0.02, "upset": 0.01, "noise": 0.01},
    ],
    ids=str,
)
def test_logs_under_feedback_give_the_plant(fit, loop):
    with pytest.warns(fc.DataWarning, match="under feedback"):
        model = fit(*closed_loop(**loop))
    rest, step = (
        model.simulate(np.zeros(50), np.full(6, at), u_past=np.zeros(50)) for at in (0, 0.5)
    )
    np.testing.assert_allclose(2 * (step - rest), loop.get("sign", 1) * STEP_RESPONSE, atol=0.06)


@pytest.mark.parametrize("integral", [0, 0.1])
def test_a_fixed_set_point_shows_no_plant(integral):
    with pytest.warns(fc.DataWarning, match="feedback with a fixed set point.*test signal"):
        fc.NARX().fit(*closed_loop(integral=integral, moves=0))


def test_a_short_log_is_judged_too():
    y, u = closed_loop(moves=0)
    with pytest.warns(fc.DataWarning, match="under feedback"):
        fc.NARX().fit(y[:150], u[:150])


def test_an_explicit_lag_of_zero_is_kept_with_a_note():
    with pytest.warns(fc.DataWarning, match="controller's inverse. Leave input lag 0 out"):
        assert fc.NARX(2, 3).fit(*closed_loop()).input_lags_ == [(0, 1, 2)]


def test_open_loop_logs_are_not_suspected(rng):
    u, noise = rng.normal(size=(2, 3000))
    sines = np.sin(np.arange(3000) / 20) + np.sin(np.arange(3000) / 77)
    square = np.arange(3000) // 40 % 2
    for logs in [
        *(plants.logs(plant, share)[0] for plant in plants.EXCITATIONS for share in (0, 0.05)),
        driven_plant(),
        driven_plant(noise=0.05),
        (lfilter([0.5, 0.2], [1, -0.9], u), u),
        (lfilter([-0.3, 0.6], [1, -0.9], u) + noise / 20, u),
        (lfilter([0, 0.1], [1, -0.9], sines) + noise / 100, sines),
        (np.tanh(sines) + noise / 50, sines),
        (lfilter([0, 0.02], [1, -1.7, 0.72], square) + noise / 50, square),
    ]:
        assert find_feedback(Trajectories.read(*logs)) == Feedback()


def test_a_plant_with_no_lag_keeps_its_direct_effect_with_a_note(rng):
    u, noise = rng.normal(size=(2, 3000))
    for y in noise / 10 - 2 * u, u**3 + u + noise / 20:
        assert find_feedback(Trajectories.read(y, u)) == Feedback(is_doubted=True)
    with pytest.warns(fc.DataWarning, match="do not show whether u.t. acts on y.t. at once"):
        model = fc.NARX().fit(noise / 10 - 2 * u, u)
    run = model.simulate(np.zeros(50), np.ones(3), u_past=np.zeros(50))
    np.testing.assert_allclose(run, -2, atol=0.02)


@pytest.mark.parametrize(
    ("hold", "size", "verdict"),
    [
        (1, 0.05, "is_instant"),
        (1, 0.3, "is_instant"),
        (10, 0.3, "is_instant"),
        (10, 0.05, "is_doubted"),
    ],
)
def test_a_test_signal_with_two_levels_does_not_hide_a_loop(hold, size, verdict):
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        signal, noise = size * rng.choice([-1, 1], 1000 // hold).repeat(hold), rng.normal(size=1000)
        y = lfilter([0, 1], [1, -0.7], 0.1 * signal + 0.05 * noise)
        found += getattr(find_feedback(Trajectories.read(y, signal - 2 * y)), verdict)
    assert found >= 9


@pytest.mark.parametrize(
    "loop", [{}, {"gain": 0.5, "integral": 0.02, "upset": 0.01, "noise": 0.01}]
)
def test_one_jump_of_the_set_point_does_not_hide_a_loop(loop):
    found = [
        find_feedback(Trajectories.read(*closed_loop(**loop, rows=300, seed=at)))
        for at in range(10)
    ]
    assert sum(each.is_instant for each in found) >= 8


def test_short_logs_of_curved_plants_are_seldom_suspected():
    alarms = 0
    for seed in range(40):
        u, v, *noise = np.random.default_rng(seed).uniform(-1, 1, (4, 300))
        relay = lfilter([0.2], [1, -0.8], np.sign(u)) + noise[0] / 100
        mixer = lfilter([0.1], [1, -0.9], [u + v, u * v + v]).T + np.transpose(noise) / 200
        for logs in (relay, u), (mixer, np.column_stack([u, v])):
            alarms += find_feedback(Trajectories.read(*logs)) != Feedback()
    assert alarms <= 1


@pytest.mark.parametrize("rows", [300, 1000])
def test_a_saturating_input_that_acts_only_at_once_is_not_suspected(rows):
    for seed in range(12):
        assert not find_feedback(
            Trajectories.read(*plants.disturbed_lag(rows, 3, 1, seed))
        ).is_instant


def test_a_stiffening_spring_under_a_smooth_input_is_not_suspected(rng):
    force = lfilter(*butter(6, 0.066), rng.normal(0, 0.2, 30_000))
    position, speed, run = 0.0, 0.0, []
    for each in force:
        speed += 0.072 * (each - position - position**3 - 0.1 * speed)
        run.append(position := position + 0.072 * speed)
    logs = (each[::10] + rng.normal(0, 5e-5, 3000) for each in (np.array(run), force))
    assert find_feedback(Trajectories.read(*logs)) == Feedback()
