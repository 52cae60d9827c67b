"""NARX and StateSpace, with their Stepper and their C export."""

import ctypes
import math
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import cycle
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import fastcast as fc
from bench.case import Options, Race
from bench.cases.identification import sparse_race
from bench.cases.sweep.draws import register_draws
from bench.machine import ROOT
from bench.numpy_narx import NumpyNARX, NumpyStateSpace
from bench.row_peers import UFUNCS
from bench.row_races import Shape

ALPHA = 1.0
# The history that a StateSpace filters before a run.
HISTORY_ROWS = 50


@dataclass(frozen=True)
class Plant:
    """Filtered noise, and a model of it. The shape's rows are steps, and its outputs channels."""

    shape: Shape
    lags: int

    @cached_property
    def data(self):
        rng = np.random.default_rng(0)
        u = rng.uniform(-1, 1, (max(self.shape.rows, 3000), self.shape.inputs))
        drive = np.tanh(u @ rng.normal(size=(self.shape.inputs, self.shape.outputs)))
        return lfilter([0.5], [1, -0.5], drive + rng.normal(0, 0.1, drive.shape), axis=0), u

    def fitted(self, rows=3000):
        y, u = self.data
        model = fc.NARX(self.lags, 1, features=self.shape.features(), alpha=ALPHA, loss="one_step")
        return model.fit(y[:rows], u[:rows])

    def rivals(self):
        """The model, its NumPy twin, and the history that runs start from."""
        model = self.fitted()
        return model, NumpyNARX(model), self.last_rows(self.lags)

    def last_rows(self, count: int):
        return [each[-count:].copy() for each in self.data]


class LatentPlant(Plant):
    """Its model has as many states as `lags`."""

    def rivals(self):
        model = _state_space(replace(self.shape, rows=0), self.lags)
        return model, NumpyStateSpace(model), self.last_rows(HISTORY_ROWS)


@cache
def _state_space(shape: Shape, states: int):
    model = fc.StateSpace(states, shape.nodes, activation="tanh", delay=0, feedthrough=True)
    return model.fit(*Plant(shape, states).last_rows(300))


def fit_race(plant: Plant, options: Options) -> Race:
    rows, twin = options.rows(plant.shape.rows), plant.rivals()[1]
    y, u = (each[:rows] for each in plant.data)
    peers = {"NumPy": lambda: twin.fit(y, u, ALPHA).weights}
    return Race(lambda: plant.fitted(rows).plan_.row.readout.weights, peers, 1, tolerance=1e-6)


def predict_race(plant: Plant, options: Options) -> Race:
    model, twin, _ = plant.rivals()
    y, u = (each[: plant.lags + options.rows(plant.shape.rows)] for each in plant.data)
    peers = {"NumPy": lambda: twin.output(twin.taps(y, u))}
    return Race(lambda: model.predict(y, u)[plant.lags :], peers, 2)


def simulate_race(plant: Plant, options: Options) -> Race:
    model, twin, (y_past, u_past) = plant.rivals()
    u = plant.data[1][: options.rows(plant.shape.rows)]
    peers = {"NumPy": lambda: twin.run(twin.state_after(y_past, u_past), u)}
    return Race(lambda: model.simulate(y_past, u, u_past=u_past), peers, 2)


def rollout_race(plant: Plant, options: Options) -> Race:
    """Of 20 steps, for as many candidates as the shape has rows."""
    model, twin, past = plant.rivals()
    stepper, state = model.stepper(*past), twin.state_after(*past)
    size = options.rows(plant.shape.rows), 20, plant.shape.inputs
    u = np.random.default_rng(1).uniform(-1, 1, size)
    return Race(lambda: stepper.rollout(u), {"NumPy": lambda: twin.run(state, u)}, 2)


def step_race(plant: Plant, options: Options) -> Race:
    """On the training inputs: under one held input, which it never saw, a model may diverge."""
    model, twin, past = plant.rivals()
    stepper, state = model.stepper(*past), twin.state_after(*past)
    ours, theirs = (cycle(list(plant.data[1])) for _ in range(2))

    def peer():
        nonlocal state
        output, state = twin.step(state, next(theirs))
        return output

    return Race(lambda: stepper.step(next(ours)), {"NumPy": peer}, 2)


def jacobian_race(plant: Plant, options: Options) -> Race:
    model, twin, past = plant.rivals()
    stepper, state, held = model.stepper(*past), twin.state_after(*past), plant.data[1][0]
    expected = twin.slopes(np.append(state, held))

    def agrees(slopes):
        flat = np.hstack([each.reshape(len(each), -1) for each in slopes])
        return np.allclose(flat, expected, atol=1e-6)

    peers = {"NumPy": lambda: twin.slopes(np.append(state, held))}
    return Race(lambda: stepper.jacobian(held), peers, 2, tolerance=None, check=agrees)


def learn_race(plant: Plant, options: Options) -> Race:
    """reservoirpy starts from nothing and fastcast from its fit, so the answers differ."""
    from reservoirpy.nodes import RLS

    (model, twin, _), (y, u) = plant.rivals(), plant.data
    stepper, taps = model.stepper(y), twin.taps(y, u)
    readout = RLS()
    readout.partial_fit(twin.features(taps[:2]), y[:2])
    ours, theirs = (cycle(range(plant.lags, len(y))) for _ in range(2))

    def learn():
        t = next(ours)
        stepper.learn(y[t], u[t])

    def peer():
        t = next(theirs)
        readout._learning_step(twin.features(taps[t - plant.lags]), y[t])

    def has_learned(_):
        untaught = model.stepper(y)
        untaught.observe(y[plant.lags], u[plant.lags])
        return 0 < np.abs(stepper.predict(u[0]) - untaught.predict(u[0])).max() < 1

    return Race(learn, {"reservoirpy": peer}, 2, tolerance=None, check=has_learned)


def exported_race(plant: Plant, options: Options) -> Race:
    """Per step, compiled with -O2 alone."""
    (model, twin, (y_past, u_past)), u = plant.rivals(), plant.data[1][:100]
    with tempfile.TemporaryDirectory() as folder:
        source, library = fc.export_c(model, folder)[1], Path(folder, "model.so")
        flags = ["-O2", "-shared", "-fPIC", "-I", folder, "-o", library]
        flags += [f"-DHISTORY_ROWS={HISTORY_ROWS}"] * isinstance(plant, LatentPlant)
        subprocess.run(["cc", *flags, source, ROOT / "bench/run_exported.c", "-lm"], check=True)
        run = ctypes.CDLL(library).run

    def exported():
        out = np.empty((len(u), y_past.shape[1]))
        assert not run(y_past.ctypes, u_past.ctypes, u.ctypes, ctypes.c_long(len(u)), out.ctypes)
        return out

    peers = {"NumPy": lambda: twin.run(twin.state_after(y_past, u_past), u)}
    return Race(exported, peers, 2, per=len(u))


RACES = {
    "narx-fit": (fit_race, (300, 10_000, 300_000)),
    "narx-predict": (predict_race, (1, 7, 300, 10_000, 300_000)),
    "simulate": (simulate_race, (1, 7, 300)),
    "rollout": (rollout_race, (1, 7, 300, 10_000)),
    "step": (step_race, (1,)),
    "jacobian": (jacobian_race, (1,)),
    "learn": (learn_race, (1,)),
    "c": (exported_race, (1,)),
}


def draw_plant(kind: str, pick):
    race, lengths = RACES[kind]
    size = pick({"degree": pick(1, 2, 3)}, {"nodes": pick(10, 70, 500)})
    shape = Shape(
        pick(*lengths), pick(1, 3), outputs=pick(1, 3, 12), activation=pick(*UFUNCS), **size
    )
    lags = pick(1, 2, 8)
    taps = lags * shape.outputs + shape.inputs
    width = shape.nodes + taps if shape.nodes else math.comb(taps + shape.degree, taps)
    if width > 700 or shape.rows * width > (3e6 if kind == "rollout" else 3e7):
        return None
    name = f"{kind}/{shape}" + f"/{shape.activation}" * bool(shape.nodes)
    name += f"/{shape.outputs}-channels/{lags}-lags"
    return name, lambda options: race(Plant(shape, lags), options)


def draw_latent_plant(kind: str, pick):
    race, lengths = RACES[kind]
    # The sizes come in sets, so that cases share their fits.
    states, nodes, inputs, outputs = pick((2, 4, 1, 1), (4, 8, 3, 1), (8, 16, 2, 3))
    shape = Shape(pick(*lengths), inputs, nodes=nodes, outputs=outputs)
    name = f"state-space-{kind}/{shape}/{outputs}-channels/{states}-states"
    return name, lambda options: race(LatentPlant(shape, states), options)


def draw_terms(pick):
    rows, lags, degree, terms = pick(300, 20_000), pick(2, 5), pick(2, 3), pick(5, 12)

    def race(options: Options) -> Race:
        y, u = Plant(Shape(rows, 1, outputs=1), lags).last_rows(options.rows(rows))
        return sparse_race(y[:, 0], u[:, 0], lags, degree, terms, 2)

    return f"narx-sparse/{rows}-rows/{lags}-lags/degree-{degree}/{terms}-terms", race


for _kind in RACES:
    register_draws(partial(draw_plant, _kind), 3)
for _kind in ("simulate", "rollout", "step", "c"):
    register_draws(partial(draw_latent_plant, _kind), 2)
register_draws(draw_terms, 3)
