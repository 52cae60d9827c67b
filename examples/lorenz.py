"""Learns the Lorenz system from 1,000 samples, and forecasts it for several Lyapunov times."""

import sys

import numpy as np
from scipy.integrate import solve_ivp

import fastcast as fc

STEP, LYAPUNOV_TIME = 0.025, 1.104


def slope(_, state):
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


times = STEP * np.arange(1500)
run = solve_ivp(slope, (0, times[-1]), (17.7, 12.9, 43.9), t_eval=times, rtol=1e-9).y.T
seen, future = run[:1000], run[1000:]

model = fc.NARX(lags=2, features=fc.PolynomialFeatures(3), difference=True).fit(seen)
forecast = model.simulate(seen, steps=len(future))

error = np.linalg.norm(forecast - future, axis=1) / np.sqrt(run.var(axis=0).sum())
valid = np.argmax(np.append(error, 1) > 0.1) * STEP / LYAPUNOV_TIME
print(f"alpha {model.alpha_:.2g}; within 10% of the truth for {valid:.1f} Lyapunov times")
if len(sys.argv) > 1:
    model.plot(run[998:]).savefig(sys.argv[1])
