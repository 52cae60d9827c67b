"""Linear plants with fitted models, and a loop to close around them. Do not change the models."""

from functools import cache

import numpy as np
from scipy.signal import lfilter

import fastcast as fc

# For each output and input, the numerator; then the shared denominator.
SYSTEMS = {
    "lag": ([[[0.1, 0.05]]], np.poly([0.7, 0.5])),
    "integrator": ([[[0, 0.01]]], np.poly([1, 0.8])),
    "dead time": ([[[0] * 25 + [0.1]]], [1, -0.9]),
    "inverse": ([[[0, -0.2, 0.24]]], np.poly([0.8, 0.8])),
    "long inverse": ([[[-0.4, 0.432]]], np.poly([0.92, 0.6])),
    # No step response starts the wrong way, but the inputs together have such a direction.
    "crossed": ([[[0.06, -0.048], [0.024]], [[0.024], [0.06, -0.048]]], np.poly([0.8, 0.8])),
    "unstable": ([[[0.1]]], [1, -1.05]),
    "square": ([[[0.2], [0, 0.1]], [[-0.05], [0.2]]], [1, -0.8]),
    "tall": ([[[0.2]], [[0, -0.4]], [[0.1, 0.2]]], [1, -0.8]),
    "wide": ([[[0.2], [0.1, 0.2]]], [1, -0.8]),
}


class Plant:
    def __init__(self, name):
        self.numerators, self.denominator = SYSTEMS[name]
        self.outputs, self.inputs = len(self.numerators), len(self.numerators[0])
        self.states = [
            [np.zeros(max(len(each), len(self.denominator)) - 1) for each in row]
            for row in self.numerators
        ]

    def run(self, u):
        y = np.zeros((len(u), self.outputs))
        for j, k in np.ndindex(self.outputs, self.inputs):
            state = self.states[j][k]
            part, state[:] = lfilter(self.numerators[j][k], self.denominator, u[:, k], zi=state)
            y[:, j] += part
        return y

    def at_rest(self):
        return np.zeros((40, self.outputs)), np.zeros((40, self.inputs))


@cache
def logs(name, noise=0.0):
    plant, rng = Plant(name), np.random.default_rng(0)
    rows = 60 if name == "unstable" else 1200
    u = rng.uniform(-1, 1, (rows // 6, plant.inputs)).repeat(6, axis=0)
    y = plant.run(u)
    return y + noise * y.std(axis=0) * rng.normal(size=y.shape), u


@cache
def model_of(name, kind, noise=0.0):
    """`kind` is "narx" or "latent"."""
    order = max(len(SYSTEMS[name][1]) - 1, Plant(name).outputs + (name == "square"))
    if kind == "latent":
        return fc.StateSpace(2 if name == "tall" else order, 0).fit(*logs(name, noise or 1e-4))
    options = {} if noise else {"alpha": 1e-9, "loss": "one_step"}
    lags, input_lags = len(SYSTEMS[name][1]) - 1, 27 if name == "dead time" else 3
    return fc.NARX(lags, input_lags, **options).fit(*logs(name, noise))


def controller_for(name, kind="narx", noise=0.0, **options):
    return fc.MPC(model_of(name, kind, noise), *Plant(name).at_rest(), **options)


def closed_loop(controller, plant, setpoint, ticks, load=0.0, gain=1.0, noise=0.0):
    """The true outputs and the inputs. The plant gets gain * u + load."""
    rng, rows = np.random.default_rng(1), []
    for _ in range(ticks):
        u = controller.solve(setpoint)
        y = plant.run((gain * u + load)[None])[0]
        controller.observe(y + noise * rng.normal(size=len(y)), u)
        rows.append((y, u))
    return tuple(map(np.array, zip(*rows, strict=True)))
