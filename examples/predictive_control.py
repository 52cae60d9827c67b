"""Sampling-based predictive control of a stiffening spring, at 1 kHz.

Each tick tries 256 input sequences on a learned model, and applies the start of their average,
weighted by how well each tracks the set point.
"""

import time

import numpy as np

import fastcast as fc

TICK, CANDIDATES, STEPS, KNOTS = 1e-3, 256, 30, 5
rng = np.random.default_rng(0)


class Plant:
    position = velocity = 0.0

    def advance(self, drive):
        spring = 4000 * self.position + 3000 * self.position**3
        self.velocity += TICK * (9000 * np.tanh(drive) - spring - 40 * self.velocity)
        self.position += TICK * self.velocity
        return self.position + rng.normal(0, 1e-4)


plant = Plant()
u = np.repeat(rng.uniform(-1.5, 1.5, 400), 12)
y = np.array([plant.advance(drive) for drive in u])
model = fc.NARX(lags=3, input_lags=2, features=fc.PolynomialFeatures(3), difference=True).fit(y, u)

stepper, measured = model.stepper(y, u), y[-1]
set_points = np.repeat([0.5, -0.7, 0.2, 0.8], 300)
# Smooth sequences: random values at a few knots, joined by straight lines.
ramps = np.array(
    [np.interp(np.linspace(0, KNOTS - 1, STEPS), range(KNOTS), e) for e in np.eye(KNOTS)]
)
plan, errors, seconds = np.zeros(STEPS), [], []
for set_point in set_points:
    began = time.perf_counter()
    spread = np.geomspace(0.01, 0.6, CANDIDATES)[:, None]
    candidates = np.clip(plan + spread * rng.normal(size=(CANDIDATES, KNOTS)) @ ramps, -1.5, 1.5)
    paths = stepper.rollout(candidates[..., None], on_divergence="nan")[..., 0]
    cost = np.nan_to_num(np.square(paths - set_point).mean(axis=1), nan=1e6)
    weights = np.exp(-10 * (cost / cost.min() - 1))
    plan = weights @ candidates / weights.sum()
    seconds.append(time.perf_counter() - began)

    measured = plant.advance(plan[0])
    stepper.observe(measured, plan[0])
    plan = np.append(plan[1:], plan[-1])
    errors.append(measured - set_point)

settled = np.abs(errors).reshape(4, -1)[:, 100:].max()
median, slowest = np.percentile(seconds, [50, 99]) * 1e6
print(f"within {settled:.4f} of each set point after 0.1 s")
print(f"a tick takes {median:.0f} µs ({slowest:.0f} µs at the 99th percentile) of its 1,000")
