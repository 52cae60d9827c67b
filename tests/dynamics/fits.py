"""Noisy logs and the models of them, which several tests share."""

from functools import cache

import fastcast as fc
from tests import plants

SPRING, SPRING_TEST = plants.logs(plants.spring, 0.05)


@cache
@fc.use_backend("native")
def latent_spring():
    return fc.StateSpace(2, 6, activation="tanh").fit(*SPRING)


@cache
@fc.use_backend("native")
def lagged_spring(noise):
    return fc.NARX(features=fc.PolynomialFeatures(3)).fit(*plants.logs(plants.spring, noise)[0])
