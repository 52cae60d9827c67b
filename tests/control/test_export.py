import ctypes
import subprocess
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.control.export.program import Program
from fastcast.control.export.source import filled
from tests.control.compiling import CC, compiled, library_of, self_test
from tests.dynamics.small_models import RAMP, RAMP_INPUT, latent, sparse
from tests.dynamics.variants import EVERY_VARIANT, U, Y, fitted
from tests.support import lorenz

SAVED = Path(__file__).parent.parent / "saved"
BOTH_TYPES = pytest.mark.parametrize("real, tolerance", [(np.float64, 1e-11), (np.float32, 1e-4)])

pytestmark = pytest.mark.filterwarnings("error:.*too few digits")


def free_run_steps(path):
    return int(path.read_text().split("#define STEPS ")[1].split()[0])


class Exported:
    """A model's C functions, on a state of their own. Its self-test has passed."""

    def __init__(self, model, folder, real):
        self.source = fc.export_c(model, folder / "c", "plant", dtype=real)[1]
        assert self_test(folder / "c") == 0
        self.library, self.state = library_of(self.source), np.zeros(10_000)
        self.plan, self.real = model.plan_, real
        self.out = np.empty(self.plan.y_channels, real)

    def __call__(self, name, *arguments):
        arrays = (
            ctypes.c_long(each)
            if type(each) is int
            else np.ascontiguousarray(each, self.real).ctypes
            for each in arguments
        )
        return getattr(self.library, f"plant_{name}")(self.state.ctypes, *arrays)

    def start(self, y, u):
        if self.plan.latent:
            return self("init", y, u, len(y))
        return self("init", y[len(y) - self.plan.y_depth :], u[len(u) - self.plan.u_depth :])

    def step(self, u):
        assert self("step", u, self.out) == 0
        return self.out.copy()


def assert_follows_stepper(model, c, y, u, tolerance, rows=99):
    stepper = model.stepper(y[:rows], u[:rows])
    assert c.start(y[:rows], u[:rows]) == 0
    for t in range(rows, rows + 100):
        assert c("observe", [np.inf, 0], u[t]) == c("step", u[t] * np.nan, c.out) == 1
        assert c("observe", y[t], u[t] * np.nan) == 1
        if t % 5 > 1:
            np.testing.assert_allclose(c.step(u[t]), stepper.step(u[t]), atol=tolerance, rtol=0)
        else:
            assert c("observe", y[t], u[t]) == 0
            stepper.observe(y[t], u[t])


@EVERY_VARIANT
@BOTH_TYPES
def test_c_matches_python(tmp_path, options, real, tolerance):
    c = Exported(model := fitted(options), tmp_path, real)
    assert_follows_stepper(model, c, Y, U, tolerance)
    assert c("observe", Y[0] * np.nan, U[0]) == 1


def test_sparse_terms_and_chosen_lags(tmp_path):
    assert_follows_stepper(sparse(), Exported(sparse(), tmp_path, np.float64), Y, U, 1e-11)


@pytest.mark.parametrize("name", ["tanh", "delayed cubes"])
@BOTH_TYPES
def test_the_filter_matches_python(tmp_path, name, real, tolerance):
    c, y = Exported(model := latent(name), tmp_path, real), Y.copy()
    y[::3, 0] = y[::4, 1] = np.nan
    for rows in (10, 12, 99):
        assert_follows_stepper(model, c, y, U, tolerance, rows)
    kept = c.state.copy()
    expected = c.step(U[0])
    c.state[:] = kept
    wild = np.vstack([Y[:30], Y[:1] + 1e30])
    assert c.start(Y[:9], U[:9]) == c.start(Y[:30] * np.nan, U[:30]) == c.start(wild, U[:31]) == 1
    np.testing.assert_array_equal(c.step(U[0]), expected)


def test_a_filter_recovers_from_a_wild_input_as_a_stepper_does(tmp_path):
    model, u = latent("cube"), np.where(np.arange(70)[:, None] == 55, 3e38, U[3:73].reshape(70, 1))
    c, stepper = Exported(model, tmp_path, np.float64), model.stepper(Y[:50], u[:50])
    assert c.start(Y[:50], u[:50]) == 0
    with pytest.warns(fc.DataWarning, match="wild value"):
        for t in range(50, 69):
            stepper.observe(Y[t], u[t])
            assert c("observe", Y[t], u[t]) == 0
    np.testing.assert_allclose(c.step(u[69]).ravel(), stepper.step(u[69]), 1e-9)


def test_a_float_filter_is_sound_with_a_wide_prior_and_an_exact_sensor(tmp_path):
    model = copy(latent("integrator"))
    noise = model.plan_.noise
    assert noise.variance.max() >= 1e4
    sharp = replace(noise, measurement=np.array([1e-10]), process=1e-12 * noise.variance**0)
    model.plan_ = replace(model.plan_, noise=sharp)
    c, u = Exported(model, tmp_path, np.float32), RAMP_INPUT[:1000]
    y = model.simulate(RAMP[:50] + 3, u, u_past=u[:50])
    assert c("reset", u[:1]) == 0
    for t in range(1000):
        assert c("predict", u[t], c.out) == c("observe", y[t], u[t]) == 0
        assert t < 20 or abs(c.out[0] - y[t]) < 1e-5 * np.ptp(y)


@pytest.mark.parametrize("kind", ["collinear lags", "offset", "state space"])
def test_an_integrator_does_not_drift_in_float(tmp_path, kind):
    y, u = RAMP + 300 * (kind == "offset"), RAMP_INPUT
    narx = fc.NARX(2, features=fc.PolynomialFeatures(2), alpha=1e-9, loss="one_step")
    model = latent("integrator") if kind == "state space" else narx.fit(y, u)
    c, y = Exported(model, tmp_path, np.float32), y.astype(np.float32).astype(float)
    assert c.start(y[:50], u[:50]) == 0
    run = np.concatenate([c.step(each) for each in u[50:]])
    assert np.abs(run - model.simulate(y[:50], u[50:], u_past=u[:50])).max() < 1e-5 * np.ptp(y)


def test_a_trial_run_that_ends_early_still_reveals_a_drift(tmp_path):
    model = fc.NARX(1, 1, alpha=1e-9, loss="one_step").fit(np.cumsum(U[:9] + 2), U[:9])
    header, _, test = fc.export_c(model, tmp_path, dtype="float")
    assert free_run_steps(test) < 500
    assert "float high, low" in header.read_text()
    assert "float high, low" not in fc.export_c(fitted({}), tmp_path, dtype="float")[0].read_text()


def test_the_free_run_finds_a_drift(tmp_path):
    model = fc.NARX(2, alpha=1e-9, loss="one_step").fit(RAMP, RAMP_INPUT)
    source = fc.export_c(model, tmp_path / "c", dtype="float")[1]
    source.write_text(
        source.read_text().replace("= y[WIDTH + i];", "= widen(narrow(y[WIDTH + i]));")
    )
    done = subprocess.run([compiled(tmp_path / "c")], capture_output=True, text=True)
    assert done.returncode == 1
    assert "free-run step" in done.stdout


@pytest.mark.parametrize("offsets", [(1e7, 0), (0, 1e7)])
def test_what_float_cannot_hold_is_said_and_fails(tmp_path, offsets):
    model = fc.NARX(alpha=0.1, loss="one_step").fit(Y + offsets[0], U + offsets[1])
    with pytest.warns(fc.DataWarning, match=f"too few digits.*{'y' if offsets[0] else 'u'}[01]"):
        fc.export_c(model, tmp_path / "c", dtype="float")
    assert self_test(tmp_path / "c") == 1
    fc.export_c(model, tmp_path / "c")
    assert self_test(tmp_path / "c") == 0


@pytest.mark.parametrize("real", ["double", "float"])
def test_a_chaotic_run_is_checked_as_far_as_it_can_be_predicted(tmp_path, real):
    features = fc.PolynomialFeatures(2)
    model = fc.NARX(features=features, alpha=1e-5, difference=True, loss="one_step")
    test = fc.export_c(model.fit(lorenz(2000)), tmp_path / "c", dtype=real)[2]
    assert 100 < free_run_steps(test) < 5000
    assert self_test(tmp_path / "c") == 0


@pytest.mark.parametrize("version, real", [(1, "double"), (2, "float"), (3, "float")])
def test_old_model_files(tmp_path, version, real):
    fc.export_c(fc.load(SAVED / f"v{version}-narx.safetensors"), tmp_path / "c", dtype=real)
    assert self_test(tmp_path / "c") == 0


@pytest.mark.parametrize("model", [sparse, lambda: fitted({"features": fc.ELMFeatures(5)})])
def test_the_slopes_of_a_lagged_model(tmp_path, model):
    plan, source = (model := model()).plan_, fc.export_c(model, tmp_path / "c", "plant")[1]
    program = Program(plan, np.dtype(float))
    text = filled([*program.sources(), "slopes.c"], program.fields("plant"))
    source.write_text(
        text + "void slopes(plant_state *s, real *y, real *u, real *out) { real work[TERMS];"
        "plant_init(s, y, u); plant_predict(s, u + U_NOW, work);"
        "find_slopes((real(*)[TAPS])out, s->terms, work); }"
    )
    y, u = Y[: plan.y_depth + 1].ravel(), U[: plan.u_depth + 1].ravel()
    state, slopes = np.zeros(1000), np.empty((plan.width, plan.row.n_inputs))
    library_of(source).slopes(state.ctypes, y.ctypes, u.ctypes, slopes.ctypes)
    expected = model._kernels().slopes(y[None], u[None], 1)[0, 0]
    np.testing.assert_allclose(slopes, expected, atol=1e-12)


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "identity"])
def test_other_activations_without_inputs(tmp_path, activation):
    model = fc.NARX(features=fc.ELMFeatures(9, activation=activation), alpha=1).fit(lorenz(300))
    fc.export_c(model, tmp_path / "c")
    assert self_test(tmp_path / "c") == 0


@pytest.mark.parametrize("real", ["double", "float"])
def test_the_self_test_can_fail(tmp_path, real):
    for model, old, new in (
        (fitted({}), "terms[0] = widen(1);", "terms[0] = widen(2);"),
        (latent("tanh"), "factor * errors[k][s];", "factor * errors[k][s] / 2;"),
    ):
        source = fc.export_c(model, tmp_path / "c", dtype=real)[1]
        source.write_text(source.read_text().replace(old, new))
        assert self_test(tmp_path / "c") == 1


def test_only_libm_is_needed_and_no_global_changes(tmp_path):
    source = fc.export_c(latent("tanh"), tmp_path)[1]
    subprocess.run(
        [*CC, "-O0", "-fno-stack-protector", "-c", source, "-o", tmp_path / "model.o"], check=True
    )
    listing = subprocess.run(["nm", tmp_path / "model.o"], capture_output=True, text=True).stdout
    symbols = [line.split()[-2:] for line in listing.splitlines()]
    assert [name for kind, name in symbols if kind not in "tTr"] == ["tanh"]


def test_names_cannot_become_code(tmp_path):
    frame = pd.DataFrame(Y, columns=["*/ #error a ??/\n", "temp \u00b0C /* ${name} \\"])
    model = fc.NARX(alpha=1).fit(frame)
    assert "temp _C" in fc.export_c(model, tmp_path / "c")[0].read_text()
    assert self_test(tmp_path / "c") == 0
    for name in ("my model", "1st", "../up", "int", "math", "a\n", "é", ""):
        with pytest.raises(ValueError, match="C identifier"):
            fc.export_c(model, tmp_path / "bad", name)
    with pytest.raises(ValueError, match="activations"):
        fc.export_c(fitted({"features": fc.ELMFeatures(3, activation=np.cos)}), tmp_path / "bad")
    assert not (tmp_path / "bad").exists()
