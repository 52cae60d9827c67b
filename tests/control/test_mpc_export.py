"""The controller in C, which its own closed-loop self-test holds to Python's."""

import ctypes
import re

import numpy as np
import pytest
from sklearn.decomposition import PCA

import fastcast as fc
from tests.control.compiling import library_of, self_test
from tests.control.plants import Plant, closed_loop, controller_for, logs
from tests.dynamics.small_models import latent, sparse
from tests.dynamics.variants import VARIANTS, U, Y, fitted

BOUNDS = {"u_bounds": (-0.6, 0.3), "du_bounds": (-0.1, 0.15), "y_bounds": ([-0.3, None], 0.2)}
CONTROLLERS = {
    "polynomial": lambda: fc.MPC(fitted(VARIANTS["polynomial"]), Y, U, 12, **BOUNDS),
    "elm": lambda: fc.MPC(fitted(VARIANTS["elm"]), Y, U, 1, u_bounds=(-1, 1)),
    "no lags": lambda: fc.MPC(fitted(VARIANTS["sensor"]), Y, U, 5, u_bounds=(-1, 1)),
    "sparse": lambda: fc.MPC(sparse(), Y, U, 10, max_iterations=2, **BOUNDS),
    "latent": lambda: fc.MPC(latent("tanh"), Y, U, 10, **BOUNDS),
    "reduced": lambda: fc.MPC(
        fc.NARX(reducer=PCA(2), loss="one_step").fit(*logs("tall")), *Plant("tall").at_rest()
    ),
    "two inputs": lambda: controller_for("square", "latent", du_weight=0.01, **BOUNDS),
    "measured": lambda: controller_for("wide", measured=[0], u_bounds=(-1, 1)),
    "dead time": lambda: controller_for("dead time", horizon=10),
    "integrator": lambda: controller_for("integrator", "latent", du_bounds=(-0.05, 0.05)),
    "runaway": lambda: controller_for("unstable", u_bounds=(0.5, 1)),
}
BOTH_TYPES = pytest.mark.parametrize("real", [np.float64, np.float32])

pytestmark = pytest.mark.filterwarnings("error:.*too few digits")


@BOTH_TYPES
@pytest.mark.parametrize("make", CONTROLLERS.values(), ids=CONTROLLERS)
def test_the_self_test_passes(tmp_path, make, real):
    source = fc.export_c(make(), tmp_path / "c", dtype=real)[1].read_text()
    assert self_test(tmp_path / "c") == 0
    assert not re.search(r"alloc|double" if real is np.float32 else "alloc", source)


@pytest.mark.parametrize("y_unit, u_unit, offset", [(1e-6, 1e4, 0), (1e8, 1e-5, 0), (1, 1, 300)])
def test_a_float_holds_any_units(tmp_path, y_unit, u_unit, offset):
    y, u = Y * y_unit + offset, U * u_unit + offset
    model = fc.NARX([1, 3], features=fc.PolynomialFeatures(2), loss="one_step").fit(y, u)
    fc.export_c(fc.MPC(model, y, u, u_bounds=(u.min(), u.max())), tmp_path / "c", dtype="float")
    assert self_test(tmp_path / "c") == 0


def test_signals_that_a_float_cannot_resolve_are_noted_and_fail(tmp_path):
    controller = fc.MPC(fc.NARX(loss="one_step").fit(Y + 1e6, U), Y + 1e6, U)
    with pytest.warns(fc.DataWarning, match="too few digits"):
        fc.export_c(controller, tmp_path / "c", dtype="float")
    assert self_test(tmp_path / "c") != 0


@pytest.mark.parametrize("table", ["DU_WEIGHT", "PENALTY", "READOUT"])
def test_the_self_test_fails_on_a_wrong_table(tmp_path, table):
    source = fc.export_c(CONTROLLERS["two inputs"](), tmp_path / "c", dtype="float")[1]
    second_value = rf"(const \w+ {table}\[[^,]*,)[^,}}]+"
    spoilt = re.sub(second_value, r"\g<1>0.3f", source.read_text())
    source.write_text(spoilt)
    assert self_test(tmp_path / "c") != 0


class Exported:
    """The C controller, called as the Python one is."""

    def __init__(self, controller, plant, folder, real):
        self.library = library_of(fc.export_c(controller, folder / "c", "loop", dtype=real)[1])
        self.state, self.real, self.u = np.zeros(100_000), real, np.zeros(plant.inputs, real)
        assert self.call("init", *plant.at_rest(), 0) == 1
        assert self.call("init", *plant.at_rest(), 40) == 0

    def call(self, name, *arguments):
        arrays = (
            ctypes.c_long(each) if type(each) is int else np.asarray(each, self.real).ctypes
            for each in arguments
        )
        return getattr(self.library, f"loop_{name}")(self.state.ctypes, *arrays)

    def solve(self, setpoint, measured=()):
        self.status = self.call(
            "solve", setpoint, np.size(setpoint), measured, len(measured), self.u
        )
        return self.u.astype(float)

    def observe(self, y, u):
        self.call("observe", y, u)


@BOTH_TYPES
def test_the_c_controller_leaves_no_offset_and_outlives_bad_values(tmp_path, real):
    plant = Plant("integrator")
    python = controller_for("integrator", "latent", u_bounds=(-0.7, 0.7))
    controller = Exported(python, plant, tmp_path, real)
    for y, u, setpoint, status in [
        (0.0, 0.0, 1e30, 1),
        (np.nan, 0.0, 0.0, 3),
        (0.0, np.inf, 0.0, 3),
        (0.0, 0.0, np.nan, 3),
        (0.0, 1e30, 0.0, 4),
    ]:
        controller.observe(y, u)
        assert abs(controller.solve(setpoint)[0]) <= 0.7
        assert controller.status == status
    y, _ = closed_loop(controller, plant, 0.3, 600, load=0.2, gain=1.3)
    assert np.abs(y[-50:] - 0.3).max() < 1e-4 and controller.status == 0


def test_the_c_controller_looks_ahead_as_python_does(tmp_path, rng):
    python = controller_for("wide", horizon=8, measured=[1], u_bounds=(-1, 1))
    controller = Exported(python, Plant("wide"), tmp_path, np.float64)
    setpoint, wind = rng.uniform(-0.5, 0.5, (2, 8))
    expected = python.solve(setpoint, measured=wind)
    np.testing.assert_allclose(controller.solve(setpoint, wind), expected, atol=1e-6)
