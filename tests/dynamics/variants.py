"""NARX models that between them use every option, and the data that they are fitted to."""

import pytest
from sklearn.decomposition import PCA

import fastcast as fc
from tests.support import driven_plant

Y, U = driven_plant()
VARIANTS = {
    "linear": {},
    "polynomial": {
        "features": fc.PolynomialFeatures(2),
        "lags": [3, 1],
        "input_lags": [0, 1, 2, 40],
    },
    "elm": {"features": fc.ELMFeatures(29), "difference": True, "standardize": False},
    "sensor": {
        "features": fc.PolynomialFeatures(3, include_bias=False),
        "lags": 0,
        "input_lags": 3,
    },
    "lag 2 only": {
        "features": fc.ELMFeatures(9, activation="sin"),
        "lags": [2],
        "difference": True,
        "alpha": 1e5,
    },
    "reduced": {"features": fc.PolynomialFeatures(2), "reducer": PCA(1), "input_lags": 1},
}
EVERY_VARIANT = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def fitted(options, rows=1000):
    return fc.NARX(**{"alpha": 0.1, "loss": "one_step"} | options).fit(Y[:rows], U[:rows])
