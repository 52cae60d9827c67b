"""Small fits that the tests of exported and printed models share. Do not change them."""

from functools import cache

import numpy as np
from scipy.signal import lfilter

import fastcast as fc
from tests.dynamics.variants import U, Y, fitted

# A slow mass that is pushed about: a lag, and then an integrator.
RAMP_INPUT = np.random.default_rng(0).uniform(-1, 1, 150).repeat(20)
RAMP = 0.01 * np.cumsum(lfilter([0.02], [1, -0.98], RAMP_INPUT))


@cache
def latent(name):
    if name == "integrator":
        return fc.StateSpace(2, 0).fit(RAMP[:1000], RAMP_INPUT[:1000])
    options = {"activation": "tanh"} if name == "tanh" else {"activation": "cube", "delay": 3}
    inputs = U[:1000] if name == "tanh" else U[3:1003]
    return fc.StateSpace(2, 4, **options).fit(Y[:1000], inputs)


@cache
def sparse():
    return fitted({"lags": "auto", "features": fc.PolynomialFeatures(3), "terms": 9})
