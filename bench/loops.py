"""The plants that the controllers are run on, their models, and the loop that joins them."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import fastcast as fc


@dataclass
class Spring:
    """A stiffening spring behind a saturating drive, sampled at 1 kHz."""

    position: float = 0.0
    velocity: float = 0.0

    def advance(self, u):
        force = 9000 * np.tanh(u[0]) - 4000 * self.position - 3000 * self.position**3
        self.velocity += 1e-3 * (force - 40 * self.velocity)
        self.position += 1e-3 * self.velocity
        return np.array([self.position])


@dataclass
class FourTanks:
    """Johansson's process at its minimum-phase setting, sampled every 5 s. Two levels are seen."""

    level: Any = field(default_factory=lambda: np.array([12.4, 12.7, 1.8, 1.4]))

    def advance(self, u):
        pumped = np.array([0.7, 0.6, 0.4, 0.3]) * np.array([3.33, 3.35]).take([0, 1, 1, 0])
        pumped = pumped * u[[0, 1, 1, 0]]
        for _ in range(5):
            drained = np.array([0.071, 0.057] * 2) * np.sqrt(2 * 981 * np.maximum(self.level, 0))
            inflow = pumped + np.r_[drained[2:], 0, 0]
            self.level = self.level + (inflow - drained) / np.array([28, 32, 28, 32])
        return self.level[:2]


@dataclass(frozen=True)
class Scenario:
    """A model with its plant, which stands where the logs `y` and `u` end.

    Attributes:
        loads: What is added to the inputs at each tick, unknown to the controller.
    """

    model: Any
    plant: Any
    y: np.ndarray
    u: np.ndarray
    noise: Any
    setpoints: np.ndarray
    loads: np.ndarray
    options: dict[str, Any]

    def controller(self, **changes) -> Any:
        return fc.MPC(self.model, self.y, self.u, **self.options | changes)


class Trace(NamedTuple):
    """The true and the measured outputs, the inputs, and the CPU seconds of each solve."""

    y: np.ndarray
    measured: np.ndarray
    u: np.ndarray
    seconds: np.ndarray

    def cost(self, scenario: Scenario) -> float:
        moves = np.diff(self.u, axis=0, prepend=scenario.u[-1:])
        errors = np.square(self.y - scenario.setpoints) * scenario.options["y_weight"]
        return float(errors.sum() + (np.square(moves) * scenario.options["du_weight"]).sum())


def timed_solve(controller: Any) -> Callable[[np.ndarray], tuple[np.ndarray, float]]:
    out, solve, clock = np.empty(controller.plan_.shape[1]), controller.solve, time.perf_counter

    def run(setpoint):
        began = clock()
        solve(setpoint, out)
        return out, clock() - began

    return run


def close_loop(scenario: Scenario, controller: Any, solve: Any = None) -> Trace:
    """`solve` stands in for the controller's own, and returns the input and the time it took."""
    plant, rng, ticks = copy(scenario.plant), np.random.default_rng(1), []
    solve = solve or timed_solve(controller)
    for setpoint, load in zip(scenario.setpoints, scenario.loads, strict=True):
        u, seconds = solve(setpoint)
        y = plant.advance(u + load)
        controller.observe(measured := y + rng.normal(0, scenario.noise, len(y)), u)
        ticks.append((y, measured, u.copy(), seconds))
    return Trace(*map(np.array, zip(*ticks, strict=True)))


@cache
def spring() -> Scenario:
    plant, rng = Spring(), np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1.5, 1.5, 400), 12)[:, None]
    y = np.array([plant.advance(each) + rng.normal(0, 1e-4) for each in u])
    features = fc.PolynomialFeatures(3)
    model = fc.NARX(lags=3, input_lags=2, features=features, difference=True).fit(y, u)
    setpoints = np.repeat([0.5, -0.7, 0.2, 0.8], 150)[:, None]
    loads = np.where(np.arange(600) >= 375, -0.3, 0)[:, None]
    options = {"horizon": 20, "u_bounds": (-1, 1), "y_weight": 1, "du_weight": 0.1}
    rest = np.zeros((10, 1))
    return Scenario(model, Spring(), rest, rest, 1e-4, setpoints, loads, options)


@cache
def four_tanks() -> Scenario:
    """The second and the last set point lie beyond the bounds of the levels."""
    plant, rng = FourTanks(), np.random.default_rng(0)
    steps = [np.repeat(rng.uniform(1, 5, 400), rng.integers(5, 40, 400))[:4000] for _ in range(2)]
    u = np.column_stack(steps)
    y = np.array([plant.advance(each) + rng.normal(0, 0.05, 2) for each in u])
    model = fc.StateSpace(4, 8, activation="tanh").fit(y, u)
    setpoints = np.repeat([[12.0, 13.0], [17.0, 14.0], [10.0, 12.0], [11.0, 8.0]], 100, axis=0)
    loads = np.outer(np.arange(400) >= 250, [-0.3, 0.0])
    bounds = {"u_bounds": (1, 5), "du_bounds": (-0.2, 0.2), "y_bounds": (9, 16)}
    options = {"horizon": 40, "y_weight": 1, "du_weight": 1} | bounds
    return Scenario(model, plant, y, u, 0.05, setpoints, loads, options)
