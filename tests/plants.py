"""Simulated plants, and noisy logs of them."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

TRAINING_ROWS, TEST_ROWS = 4000, 2000


def spring(u):
    """A stiffening spring behind a saturating drive, at 1 kHz."""
    position, speed, run = 0.0, 0.0, []
    for force in 9.0 * np.tanh(u):
        speed += force - position * (4.0 + 3.0 * position * position) - 0.04 * speed
        position += speed / 1000
        run.append(position)
    return np.array(run)


def dead_time(u):
    """Two lags of ten rows each, 25 rows behind a saturating valve."""
    return lfilter([0.01], np.poly([0.9, 0.9]), np.append(np.zeros(25), np.tanh(1.5 * u))[: len(u)])


def integrator(u):
    return lfilter([0.005], np.poly([0.9, 1.0]), u * (1 + 0.3 * u * u))


def four_tanks(u):
    """Johansson's process (2000) at its minimum-phase setting. The two lower levels, every 5 s."""
    areas, outlets = np.array([28.0, 32, 28, 32]), np.array([0.071, 0.057, 0.071, 0.057])
    pumps = np.array([[0.7, 0], [0, 0.6], [0, 0.4], [0.3, 0]]) * [3.33, 3.35]
    drains, levels, run = np.eye(4, k=2) - np.eye(4), np.array([12.4, 12.7, 1.8, 1.4]), []
    for inflow in u @ pumps.T:
        for _ in range(5):
            levels = levels + (inflow + drains @ (outlets * np.sqrt(1962 * levels.clip(0)))) / areas
        run.append(levels[:2])
    return np.array(run)


class Excitation(NamedTuple):
    low: float
    high: float
    longest_hold: int
    channels: int


EXCITATIONS = {
    spring: Excitation(-1.5, 1.5, 30, 1),
    dead_time: Excitation(-1, 1, 30, 1),
    four_tanks: Excitation(1, 5, 40, 2),
    integrator: Excitation(-1, 1, 30, 1),
}


def logs(plant, noise, seed=1):
    """Noisy training rows and the clean test rows after them, each as (y, u). `noise` is a share of
    the output's standard deviation."""
    low, high, longest, channels = EXCITATIONS[plant]
    rng, rows = np.random.default_rng(seed), TRAINING_ROWS + TEST_ROWS
    steps = (
        rng.uniform(low, high, rows).repeat(rng.integers(5, longest, rows)) for _ in range(channels)
    )
    u = np.squeeze([each[:rows] for each in steps]).T
    y = plant(u)
    noisy = y + rng.normal(size=y.shape) * noise * y[:TRAINING_ROWS].std(axis=0)
    return (noisy[:TRAINING_ROWS], u[:TRAINING_ROWS]), (y[TRAINING_ROWS:], u[TRAINING_ROWS:])


def disturbed_lag(rows, inputs, outputs, seed):
    """Logs (y, u) of a quick lag behind saturating drives, with noise that enters as they do."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (rows, inputs))
    drive = np.tanh(u @ rng.normal(size=(inputs, outputs)))
    return lfilter([0.5], [1, -0.5], drive + rng.normal(0, 0.1, drive.shape), axis=0), u


def run_error(model, y, u, lead=50) -> float:
    """The RMSE of a free run after `lead` rows. It is infinite if the run diverges."""
    run = model.simulate(y[:lead], u[lead:], u_past=u[:lead], on_divergence="nan")
    return float(np.nan_to_num(np.sqrt(np.mean((run - y[lead:]) ** 2)), nan=np.inf))


def percent_error(model, y, u) -> float:
    return 100 * run_error(model, y, u) / y.std(axis=0).mean()
