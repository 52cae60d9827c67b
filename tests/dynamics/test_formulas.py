import ast
import re
import sys

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.dynamics.small_models import RAMP, RAMP_INPUT, latent, sparse
from tests.dynamics.variants import VARIANTS, U, Y, fitted
from tests.support import lorenz

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")

FUNCTIONS = {
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "relu": lambda z: max(z, 0),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
}
MODELS = (
    {name: lambda options=options: fitted(options) for name, options in VARIANTS.items()}
    | {
        name: lambda name=name: fitted({"features": fc.ELMFeatures(3, activation=name)})
        for name in ("sigmoid", "relu", "identity")
    }
    | {"sparse": sparse, "tanh": lambda: latent("tanh"), "cubes": lambda: latent("delayed cubes")}
)
EVERY_MODEL = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def run_text(text, model, y, u, start=60):
    """The free run that the equations make, from the rows before `start`."""
    y, u = y.reshape(len(y), -1).copy(), u.reshape(len(u), -1)
    names = dict(zip(model.output_names_ + model.input_names_, [*y.T, *u.T], strict=True))
    scope = {name: np.zeros(len(y) + 1) for name in re.findall(r"\b[xz]\d+", text)} | names
    for k in range(model.plan_.latent):
        scope[f"x{k + 1}"][start] = model.initial_state(y[:start], u[:start])[k]
    past = ""
    if text.startswith("# Components of measured rows"):
        past, text = text.split("\n#", 1)
        text = "#" + text
    y[start:], scope = np.nan, scope | FUNCTIONS
    for code, rows in ((past, range(start)), (text, range(start, len(y)))):
        code = compile(code, "equation", "exec")
        for scope["t"] in rows:
            exec(code, scope)
    return y[start:]


def assert_text_runs_as_model(model, y, u, **options):
    expected = model.simulate(y[:60], u[60:], u_past=u[:60]).reshape(len(y) - 60, -1)
    errors = run_text(model.equation(**options), model, y, u) - expected
    assert (np.abs(errors).max(axis=0) < 2e-6 * np.ptp(y, axis=0)).all()


@EVERY_MODEL
def test_the_text_is_the_model(make):
    assert_text_runs_as_model(make(), Y[:300], U[:300])


@pytest.mark.parametrize("offset", [0, 300, 1e5])
def test_an_integrator_gets_the_digits_that_it_needs(offset):
    model = fc.NARX(features=fc.PolynomialFeatures(3), alpha=1e-9, loss="one_step")
    assert_text_runs_as_model(model.fit(RAMP + offset, RAMP_INPUT), RAMP + offset, RAMP_INPUT)


def test_a_latent_integrator():
    assert_text_runs_as_model(latent("integrator"), RAMP, RAMP_INPUT)


def test_a_clean_plant_gives_back_its_own_equation():
    u, y = np.random.default_rng(0).uniform(-0.5, 1, 1000), np.zeros(1000)
    for t in range(2, 1000):
        y[t] = 0.9 * y[t - 1] - 0.3 * y[t - 2] - 0.1 * y[t - 1] ** 3 + 0.5 * u[t] + 0.02
    model = fc.NARX(features=fc.PolynomialFeatures(3), alpha=1e-12, loss="one_step")
    model.fit(pd.Series(y, name="level"), pd.Series(u, name="flow"))
    assert model.equation() == (
        "level[t] = 0.9*level[t-1] - 0.3*level[t-2] + 0.5*flow[t] - 0.1*level[t-1]**3 + 0.02"
    )


def test_a_sparse_model_stays_sparse():
    options = {"features": fc.PolynomialFeatures(3), "terms": 9, "alpha": 0.1, "loss": "one_step"}
    model = fc.NARX(**options).fit(Y + 5, U - 2)
    assert_text_runs_as_model(model, Y[:200] + 5, U[:200] - 2)
    for equation in ast.parse(model.equation()).body:
        right, count = equation.value, 1
        while isinstance(right, ast.BinOp) and isinstance(right.op, ast.Add | ast.Sub):
            right, count = right.left, count + 1
        assert count <= 10


def test_a_large_model_is_shortened_unless_asked():
    model = fitted({"features": fc.ELMFeatures(80)})
    text = model.equation()
    assert len(text.splitlines()) < 40
    assert all(part in text for part in ("full=True", "76 more", "+ ...", "y1[t] ="))
    assert_text_runs_as_model(model, Y[:100], U[:100], full=True)


def test_digits_and_an_activation_of_the_users():
    model = fitted({"features": fc.ELMFeatures(3, activation=np.cos)})
    assert_text_runs_as_model(model, Y[:100], U[:100])
    numbers = re.findall(r"\d+\.\d+", model.equation(digits=3))
    assert max(len(each.replace(".", "").strip("0")) for each in numbers) == 3
    with pytest.raises(ValueError, match="digits"):
        model.equation(digits=0)
    with pytest.raises(ValueError, match="activations"):
        model.to_casadi()


def test_names_stay_apart_from_each_other_and_from_the_formula():
    y, u = pd.DataFrame(Y, columns=["h1", "a - b\n"]), pd.DataFrame(U, columns=["h1"])
    model = fc.NARX(1, features=fc.ELMFeatures(2), alpha=1, loss="one_step").fit(y, u)
    text = model.equation()
    assert all(part in text for part in ("\nh1[t] =", "h1_[t]", "h_1 = tanh(", r"'a - b\n'[t] ="))
    numbered = fc.NARX(1, alpha=1, loss="one_step").fit(pd.DataFrame(Y), pd.DataFrame(U))
    assert set(re.findall(r"(\w+)\[", numbered.equation())) == {"y0", "y1", "u0"}


@EVERY_MODEL
def test_casadi_simulates_and_linearizes_as_the_model(make):
    casadi, model = pytest.importorskip("casadi"), make()
    step, start = model.to_casadi(), model.initial_state(Y[:60], U[:60])
    state, run = start, []
    for row in U[60:160]:
        state, y = step(state, row)
        run.append(y.full().ravel())
    np.testing.assert_allclose(run, model.simulate(Y[:60], U[60:160], u_past=U[:60]), atol=1e-10)
    x, u = step.sx_in()
    slopes = [casadi.jacobian(made, read) for made in step(x, u) for read in (x, u)]
    found = casadi.Function("slopes", [x, u], slopes)(start, U[59])
    for each, expected in zip(found, model.linearize(Y[:60], U[:60]), strict=True):
        np.testing.assert_allclose(each.full(), expected, atol=1e-10)


def test_casadi_with_no_inputs_or_no_state():
    pytest.importorskip("casadi")
    y = lorenz(300)
    model = fc.NARX(features=fc.PolynomialFeatures(2), alpha=1e-3, loss="one_step").fit(y)
    ahead = model.to_casadi()(x=model.initial_state(y))["y"].full().T
    np.testing.assert_allclose(ahead, model.simulate(y, steps=1))
    static = fitted({"lags": 0, "input_lags": 1})
    ahead = static.to_casadi()(static.initial_state(Y, U), U[0])[1].full().T
    np.testing.assert_allclose(ahead, static.simulate(Y, U[:1], u_past=U))


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="one history"):
        sparse().initial_state(np.stack([Y, Y]), U)
    with pytest.raises(ValueError, match="not fitted"):
        fc.StateSpace().equation()
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(ImportError, match=r"fastcast\[casadi\]"):
        sparse().to_casadi()
