import numpy as np
from scipy.signal import lfilter

import fastcast as fc
from fastcast.forecast.paths.methods import JointPaths
from tests.support import panel


class Forecaster(fc.Forecaster, JointPaths):
    pass


def lasting_noise(rng, shape, persistence=0.8):
    """An AR(1) process of unit variance along the last axis."""
    shocks = rng.normal(size=shape) * np.sqrt(1 - persistence**2)
    return lfilter([1], [1, -persistence], shocks)


def hourly(noise):
    """A daily wave plus each row of the noise."""
    return panel(50 + 10 * np.sin(np.arange(noise.shape[1]) * np.pi / 12) + noise, "h")


def weather_and_meters(count, rows, share=0.5, seed=0):
    """Noise of which this share is common and lasts, while the rest is white."""
    rng = np.random.default_rng(seed)
    own = np.sqrt(1 - share) * rng.normal(size=(count, rows))
    return hourly(own + np.sqrt(share) * lasting_noise(rng, rows))


def fitted(table, horizon=24, covariates=None, **settings):
    settings = {"target": "y", "id": "id", "model": "linear"} | settings
    return Forecaster(horizon, **settings).fit(table, covariates)


def cube(model, n=4000, column="y", **asked):
    """(paths, series, steps)"""
    return model.sample(n, **asked)[column].to_numpy().reshape(n, -1, model.horizon)


def correlation(one, other):
    """Over the paths, and then the mean of all steps."""
    one, other = ((each - each.mean(axis=0)) / each.std(axis=0) for each in (one, other))
    return (one * other).mean()
