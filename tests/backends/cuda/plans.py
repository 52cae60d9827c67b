"""A plan for each kernel, and for each way through it."""

import numpy as np

from fastcast.plans.rows import Linear, Polynomial, SparsePolynomial
from tests.backends.plans import random_elm, random_plan

RNG = np.random.default_rng(0)
PLANS = {
    "polynomial": random_plan(RNG, Polynomial(5, 3)),
    "wide polynomial": random_plan(RNG, Polynomial(3100, 1)),
    "polynomial score": random_plan(RNG, Polynomial(6, 3, True, False), 3),
    "quintic score": random_plan(RNG, Polynomial(4, 5), 17),
    "G2 score": random_plan(RNG, Polynomial(28, 2), 4),
    "widest polynomial score": random_plan(RNG, Polynomial(44, 2), 3),
    "polynomial score by cuBLAS": random_plan(RNG, Polynomial(45, 2), 2),
    "elm": random_plan(RNG, random_elm(RNG, 7, 300, "sigmoid")),
    "deep elm": random_plan(RNG, random_elm(RNG, 301, 77, "sin")),
    "wide elm by cuBLAS": random_plan(RNG, random_elm(RNG, 900, 9, "sin")),
    "elm score": random_plan(RNG, random_elm(RNG, 44, 33), 32),
    "elm score by cuBLAS": random_plan(RNG, random_elm(RNG, 45, 9, "relu"), 33),
    "custom elm score": random_plan(RNG, random_elm(RNG, 45, 9, np.arctan), 2),
    "linear": random_plan(RNG, Linear(7)),
    "linear score": random_plan(RNG, Linear(7), 2),
    "degree 1 score": random_plan(RNG, Polynomial(7, 1), 2),
    "linear score by cuBLAS": random_plan(RNG, Linear(7), 33),
}
_SPARSE = SparsePolynomial(3, np.array([[0, 1], [3, 2]]))
WITHOUT_KERNELS = {
    "sparse": random_plan(RNG, _SPARSE),
    "sparse score": random_plan(RNG, _SPARSE, 2),
    "cube": random_plan(RNG, random_elm(RNG, 3, 5, "cube")),
    "cube score": random_plan(RNG, random_elm(RNG, 3, 5, "cube"), 2),
}
# (inputs, nodes, outputs, activation). The first two are the benchmark's G4 and G5.
ELM_SCORES = [
    (28, 200, 4, "tanh"),
    (168, 1000, 4, "tanh"),
    (44, 200, 16, "tanh"),
    (1, 1, 1, "relu"),
    (37, 130, 7, "sigmoid"),
    (65, 64, 16, "sin"),
    (500, 150, 3, "tanh"),
    (100, 70, 16, "relu"),
]


def elm_score(inputs, nodes, outputs, activation):
    rng = np.random.default_rng(0)
    return random_plan(rng, random_elm(rng, inputs, nodes, activation), outputs)
