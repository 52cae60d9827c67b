"""Runs of three chaotic systems."""

import numpy as np

# The rows that a system takes to reach its attractor.
SETTLING = 1000


def lorenz96(rows, seed, variables=10, forcing=8.0, step=0.05):
    def slope(x):
        return (x[ahead] - x[behind - 1]) * x[behind] - x + forcing

    behind, ahead = np.arange(variables) - 1, (np.arange(variables) + 1) % variables
    x, run = forcing + np.random.default_rng(seed).normal(size=variables), []
    for _ in range(SETTLING + rows):
        for h in [step / 2] * 2:
            a = slope(x)
            b = slope(x + h / 2 * a)
            c = slope(x + h / 2 * b)
            x = x + h / 6 * (a + 2 * b + 2 * c + slope(x + h * c))
        run.append(x)
    return np.array(run[SETTLING:])


def mackey_glass(rows, seed, delay=17, substeps=10):
    """Sampled at steps of 1, by Heun's method."""
    lag, h = delay * substeps, 1 / substeps
    x = [1.2 + 0.1 * np.random.default_rng(seed).normal()] * (lag + 1)
    for _ in range((SETTLING + rows) * substeps):
        first, second = (0.2 * old / (1 + old**10) for old in (x[-1 - lag], x[-lag]))
        slope = first - 0.1 * x[-1]
        x.append(x[-1] + h / 2 * (slope + second - 0.1 * (x[-1] + h * slope)))
    return np.array(x[-rows * substeps :: substeps])


def kuramoto_sivashinsky(rows, seed, length=22, points=32, step=0.25):
    """By exponential time differencing of fourth order, with contour integrals for its weights."""
    k = 2 * np.pi / length * np.arange(points // 2 + 1)
    rate, gain = step * (k**2 - k**4), -0.5j * k * (k < k[-1])
    z = rate[:, None] + np.exp(1j * np.pi * (np.arange(16) + 0.5) / 16)
    numerators = (
        (np.exp(z / 2) - 1) * z**2,
        np.exp(z) * (4 - 3 * z + z**2) - 4 - z,
        np.exp(z) * (z - 2) + 2 + z,
        np.exp(z) * (4 - z) - 4 - 3 * z - z**2,
    )
    half, first, middle, last = (step * (each / z**3).mean(axis=1).real for each in numerators)

    def advection(v):
        return gain * np.fft.rfft(np.fft.irfft(v) ** 2)

    v, run, decay = (
        np.fft.rfft(np.random.default_rng(seed).normal(size=points)),
        [],
        np.exp(rate / 2),
    )
    v[0] = 0
    for _ in range(SETTLING + rows):
        a = decay * v + half * (at_v := advection(v))
        at_b = advection(decay * v + half * (at_a := advection(a)))
        at_c = advection(decay * a + half * (2 * at_b - at_v))
        v = decay**2 * v + first * at_v + 2 * middle * (at_a + at_b) + last * at_c
        run.append(np.fft.irfft(v))
    return np.array(run[SETTLING:])
