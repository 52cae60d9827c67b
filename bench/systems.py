"""Simulated systems."""

import numpy as np
from scipy.integrate import solve_ivp

_ON_THE_ATTRACTOR = 17.67715816276679, 12.931379185960404, 43.91404334248268


def lorenz(steps, dt=0.025, **options):
    def slope(_, state):
        x, y, z = state
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    times = np.arange(steps + 200) * dt
    return solve_ivp(slope, (0, times[-1]), _ON_THE_ATTRACTOR, t_eval=times, **options).y.T[200:]
