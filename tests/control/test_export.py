import ctypes
import subprocess

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.dynamics.variants import EVERY_VARIANT, U, Y, fitted
from tests.support import lorenz

CC = ["cc", "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def self_test(folder):
    subprocess.run([*CC, *folder.glob("*.c"), "-lm", "-o", folder.parent / "selftest"], check=True)
    return subprocess.run([folder.parent / "selftest"], capture_output=True).returncode


@EVERY_VARIANT
@pytest.mark.parametrize("real, tolerance", [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_c_matches_python(tmp_path, options, real, tolerance):
    model = fitted(options)
    source = fc.export_c(model, tmp_path / "c", "plant", dtype=real)[1]
    assert self_test(tmp_path / "c") == 0
    subprocess.run(
        [*CC, "-shared", "-fPIC", source, "-lm", "-o", tmp_path / "plant.so"], check=True
    )
    library, state = ctypes.CDLL(str(tmp_path / "plant.so")), np.zeros(10_000)

    def call(name, *arrays):
        return getattr(library, f"plant_{name}")(*(each.ctypes for each in (state, *arrays)))

    y, u, plan = Y.astype(real), U.astype(real), model.plan_
    stepper, out = model.stepper(Y[:99], U[:99]), np.empty(2, real)
    assert call("init", y[99 - plan.y_depth :], u[99 - plan.u_depth :]) == 0
    for t in range(99, 200):
        assert call("observe", y[t] * np.nan, u[t]) == call("step", u[t] * np.nan, out) == 1
        if t % 5:
            assert call("step", u[t], out) == 0
            np.testing.assert_allclose(out, stepper.step(U[t]), atol=tolerance)
        else:
            assert call("observe", y[t], u[t]) == 0
            stepper.observe(Y[t], U[t])


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "identity"])
def test_other_activations_without_inputs(tmp_path, activation):
    model = fc.NARX(features=fc.ELMFeatures(9, activation=activation), alpha=1).fit(lorenz(300))
    fc.export_c(model, tmp_path / "c")
    assert self_test(tmp_path / "c") == 0


@pytest.mark.parametrize("real", ["double", "float"])
def test_the_self_test_can_fail(tmp_path, real):
    source = fc.export_c(fitted({}), tmp_path / "c", dtype=real)[1]
    source.write_text(source.read_text().replace("state->terms[0] = 1;", "state->terms[0] = 2;"))
    assert self_test(tmp_path / "c") == 1


def test_only_libm_is_needed_and_no_global_changes(tmp_path):
    source = fc.export_c(fitted({"features": fc.ELMFeatures(9)}), tmp_path)[1]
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
