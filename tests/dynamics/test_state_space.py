import numpy as np
import pandas as pd
import pytest
from scipy.signal import butter, cheby1, cheby2, dlsim, lfilter

import fastcast as fc
from fastcast.dynamics import state_space
from tests import plants
from tests.dynamics.fits import SPRING, SPRING_TEST, latent_spring
from tests.plants import percent_error
from tests.support import assert_close

Y, U = SPRING


def linear_logs(rng, lags=(0,), rows=1200, noise=0.02):
    u = rng.normal(size=(rows, len(lags)))
    y = sum(
        lfilter([0] * lag + [1, 0.3], [1, -1.2, 0.5], each)
        for lag, each in zip(lags, u.T, strict=True)
    )
    return 50 + y + noise * rng.normal(size=rows), u


def test_sensor_noise_does_not_bias_it():
    model = latent_spring()
    assert percent_error(model, *SPRING_TEST) < 1.5
    assert model.score(*SPRING_TEST) > 0.9997
    errors = model.validation_
    assert list(errors) == ["model", "mean", "persistence"]
    assert errors.index[-1] > 900
    assert errors["model"].between(0.045, 0.065).all()
    assert (errors["mean"] > 0.8).all()


def test_ten_rows_start_it_and_fewer_are_refused():
    (y, u), model = SPRING_TEST, latent_spring()
    run = model.simulate(y[90:100], u[100:400], u_past=u[90:100])
    assert np.abs(run - y[100:400]).max() < 0.05
    with pytest.raises(ValueError, match="y_past has 9 row"):
        model.simulate(y[:9], u[9:], u_past=u[:9])


def test_predictions_see_only_earlier_rows_and_filter_the_noise():
    model, changed = latent_spring(), Y.copy()
    changed[500:] += 1
    predicted = model.predict(Y, U)
    np.testing.assert_array_equal(model.predict(changed, U)[:501], predicted[:501])
    assert np.std((predicted - plants.spring(U))[50:]) < 0.4 * np.std(Y - plants.spring(U))


def test_batches_match_single_runs(backend):
    model, starts = latent_spring(), (100, 700, 900)
    y_past, u = (
        np.stack([each[at : at + n, None] for at in starts]) for each, n in ((Y, 50), (U, 90))
    )
    runs = model.simulate(y_past, u[:, 50:], u_past=u[:, :50])
    with fc.use_backend("reference"):
        assert_close(runs[1, :, 0], model.simulate(Y[700:750], U[750:790], u_past=U[700:750]), 1e-9)


def test_it_finds_the_order_the_poles_and_each_dead_time(rng):
    y, u = linear_logs(rng, lags=(17, 0))
    model = fc.StateSpace(nodes=0).fit(y, u)
    assert (model.states_, model.nodes_, model.input_lags_) == (2, 0, (17, 0))
    A, B, C, D = model.linearize(y, u)
    assert A.shape == (19, 19)
    assert_close(
        np.sort_complex(np.linalg.eigvals(A[:2, :2])),
        np.sort_complex(np.roots([1, -1.2, 0.5])),
        5e-3,
    )
    pulse = np.eye(40, 2)
    expected = lfilter([0] * 17 + [1, 0.3], [1, -1.2, 0.5], pulse[:, 0])
    expected += lfilter([1, 0.3], [1, -1.2, 0.5], pulse[:, 1])
    assert_close(dlsim((A, B, C, D, 1), pulse)[1][:, 0], expected, 0.01)


@pytest.mark.parametrize(
    "options, lags",
    [
        ({"delay": 3}, (3,)),
        ({"delay": 2}, (3,)),
        ({"delay": [2], "feedthrough": False}, (3,)),
        ({"delay": 2, "feedthrough": True}, (2,)),
    ],
)
def test_a_given_delay_is_kept(rng, options, lags):
    assert fc.StateSpace(2, 0, **options).fit(*linear_logs(rng, (3,))).input_lags_ == lags


def test_quick_poles_are_not_left_as_dead_time(rng):
    """Two steep filters around a diode. Models of low order see a dead time, and miss by 6%."""
    u = lfilter(*butter(8, 0.35), rng.normal(0, 1.7, 9000))
    inner = lfilter(*cheby1(3, 0.5, 0.16), u)
    y = lfilter(*cheby2(3, 40, 0.2), inner - np.logaddexp(0, 4 * inner - 1.2) / 5)
    noisy = y + 1e-3 * y.std() * rng.normal(size=len(y))
    assert percent_error(fc.StateSpace().fit(noisy[:7000], u[:7000]), y[7000:], u[7000:]) < 1


def test_an_integrator_is_exact_and_may_start_anywhere():
    training, (y, u) = plants.logs(plants.integrator, 0.01)
    model = fc.StateSpace().fit(*training)
    assert model.integrators_ == 1
    assert percent_error(model, y, u) < 3
    assert percent_error(model, y + 30 * y.std(), u) < 3


@pytest.mark.parametrize("plant", [plants.dead_time, plants.integrator])
def test_a_committee_teaches_a_sound_model(plant, monkeypatch):
    (y, u), test = plants.logs(plant, 0.001)
    monkeypatch.setattr(state_space, "needs_committee", lambda *given: True)
    assert percent_error(fc.StateSpace(2).fit(y[:600], u[:600]), *test) < 3


def test_only_a_log_that_leaves_much_open_gets_a_committee(monkeypatch, rng):
    calls = []
    monkeypatch.setattr(
        state_space, "taught_by_committee", lambda *given: calls.append(1) or given[2].final
    )
    for late_gain, expected in ((1, []), (4, [1])):
        u = rng.uniform(-0.4, 0.4, 80).repeat(10) * np.repeat([1, late_gain], [600, 200])
        fc.StateSpace(2).fit(plants.spring(u) + 0.002 * rng.normal(size=800), u)
        assert calls == expected


def test_holes_and_several_trajectories(rng):
    y = np.where(rng.random(len(Y)) < 0.3, np.nan, Y)
    y[1000:1200] = np.nan
    cuts = [700, 703, 2500]
    model = fc.StateSpace(2, 6, activation="tanh").fit(np.split(y, cuts), np.split(U, cuts))
    assert percent_error(model, *SPRING_TEST) < 2
    assert np.isfinite(model.predict(y, U)[2:]).all()


def test_an_oscillator_needs_no_inputs(rng):
    t = np.arange(1500)
    y = np.sin(t / 5) + 0.5 * np.sin(t / 13)
    model = fc.StateSpace(4, 0).fit((y + 0.05 * rng.normal(size=len(t)))[:1300])
    assert np.abs(model.simulate(y[:1300], steps=200) - y[1300:]).max() < 0.1


def test_units_and_threads_do_not_change_the_model():
    runs = []
    for threads, gain in ((1, 1.0), (3, 2.0**20)):
        fc.set_num_threads(threads)
        model = fc.StateSpace(2, 4).fit(Y[:1500] * gain, U[:1500] / gain)
        runs.append(model.simulate(Y[:50] * gain, U[50:500] / gain, u_past=U[:50] / gain) / gain)
    assert_close(*runs, 1e-9)


def test_it_trains_without_a_compiler(rng):
    y, u = linear_logs(rng, rows=400)
    with fc.use_backend("numba"):
        assert fc.StateSpace(2, 0).fit(y, u).score(y, u) > 0.999


@pytest.mark.parametrize("y", [np.ones(200), np.arange(200.0), np.arange(200) % 2])
def test_degenerate_logs_give_a_model(y):
    for u in (None, np.zeros(200)):
        model = fc.StateSpace().fit(y, u)
        run = model.simulate(y[:150], None if u is None else u[150:], u_past=u, steps=5)
        np.testing.assert_allclose(run, y[150:155], atol=0.05)


def test_bad_input():
    frame = pd.DataFrame({"a": Y, "b": -Y})
    for call, message in [
        (lambda: fc.StateSpace().fit(Y[:20], U[:20]), "needs 40 rows"),
        (lambda: fc.StateSpace("many").fit(Y, U), "no word but 'auto'"),
        (lambda: fc.StateSpace(10**6).fit(Y, U), "at most 32"),
        (lambda: fc.StateSpace(2.5).fit(Y, U), "whole number"),
        (lambda: fc.StateSpace(delay=[1, 2]).fit(Y, U), "2 values, but u has 1"),
        (lambda: fc.StateSpace(activation="cubic").fit(Y, U), "'cube'"),
        (lambda: fc.StateSpace(feedthrough="no").fit(Y, U), "feedthrough must be"),
        (lambda: fc.StateSpace().fit(frame.assign(b=np.nan), U), "Channel 1 of y has no values"),
        (lambda: fc.StateSpace().fit(Y * np.inf, U), "infinity"),
        (lambda: latent_spring().simulate(Y, U), "Pass u_past"),
        (lambda: latent_spring().simulate(Y * np.nan, U, u_past=U), "all NaN"),
        (lambda: latent_spring().simulate(Y * 1e30, U, u_past=U), "far beyond"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.filterwarnings("ignore:The run takes")
def test_spare_states_seldom_make_a_model_run_away(tmp_path):
    errors = []
    for seed in range(8):
        y, u = plants.disturbed_lag(2000, 2, 2, seed)
        model = fc.StateSpace(4, 8, activation="tanh", delay=0).fit(y[:300], u[:300])
        model.save(tmp_path / "model")
        assert model.states_ == 4
        errors.append(plants.run_error(fc.load(tmp_path / "model"), y[300:], u[300:]))
    assert np.count_nonzero(np.array(errors) > 0.15) <= 1  # The noise alone gives 0.058.
