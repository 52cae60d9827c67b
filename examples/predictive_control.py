"""From noisy logs of a stiffening spring to a predictive controller that steers it at 1 kHz."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastcast as fc

rng, state = np.random.default_rng(0), np.zeros(2)


def plant(drive):
    """Moves the spring on by a millisecond, and returns a noisy reading of its position."""
    position, speed = state
    speed += 9 * np.tanh(drive) - 4 * position - 3 * position**3 - 0.04 * speed
    state[:] = position + speed / 1000, speed
    return state[0] + rng.normal(0, 0.005)


u = rng.uniform(-1.5, 1.5, 300).repeat(12)
y = np.array([plant(drive) for drive in u])
model = fc.identify(y, u)
controller = fc.MPC(model, y, u, 20, u_bounds=(-1, 1), du_bounds=(-0.3, 0.3), observer_steps=5)

setpoints, log = np.repeat([0.5, -0.7, 0.2, 0.8], 150), []
for tick, setpoint in enumerate(setpoints):
    (drive,) = controller.solve(setpoint)
    position = plant(drive - 0.3 * (tick >= 375))  # a load that the controller is not told of
    controller.observe(position, drive)
    log.append((setpoint, position, drive))

offset = np.mean(log[-50:], axis=0)[1] - setpoints[-1]
print(f"The final offset is {offset:.4f}.")
plt.plot(log, label=["set point", "position", "drive"])
plt.xlabel("ms")
plt.legend()
plt.savefig(sys.argv[1] if sys.argv[1:] else "predictive_control.png")
