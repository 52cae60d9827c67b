"""Seeded random problems, solved by the controller from a cold start and by IPOPT."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import fastcast as fc
from bench.casadi_peer import Problem, single_shooting
from fastcast.plans.transition import Noise

KINDS = {
    "polynomial": lambda: fc.NARX(2, 2, features=fc.PolynomialFeatures(2), loss="one_step"),
    "elm": lambda: fc.NARX(2, 3, features=fc.ELMFeatures(12), difference=True, loss="one_step"),
    "latent": lambda: fc.StateSpace(2, 3, activation="tanh", delay=[0, 2, 0]),
}


@cache
def fitted(kind):
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, (150, 3)).repeat(4, axis=0), np.zeros((600, 2))
    for t in range(2, 600):
        drive = np.tanh([[0.5, 0.1, 0.2], [-0.2, 0.6, 0.1]] @ np.r_[u[t, 0], u[t - 2, 1], u[t, 2]])
        y[t] = [[0.7, 0.1], [-0.2, 0.6]] @ y[t - 1] + 0.6 * drive + 0.05 * y[t - 1, ::-1] ** 2
    model = KINDS[kind]().fit(y + 1e-3 * rng.normal(size=y.shape), u)
    if kind == "latent":
        # Drawn weights keep the problems the same, wherever the training happens to end.
        weights = rng.normal(0, 0.2, len(model.plan_.weights(with_nodes=True)))
        noise = Noise(np.r_[0.01, 0.01, 0, 0], np.full(2, 0.01), np.zeros(4), np.r_[1.0, 1, 0, 0])
        model.plan_ = replace(model.plan_.with_weights(weights), noise=noise)
    return model, y, u


@pytest.mark.parametrize("kind", KINDS)
def test_the_plans_match_with_every_kind_of_bound_active(kind):
    (model, y, u), active, quick = fitted(kind), np.zeros(3, int), 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        end, (most, rate, level) = (
            rng.integers(60, 600),
            rng.uniform([0.3, 0.1, 0.2], [1, 0.5, 0.7]),
        )
        controller = fc.MPC(
            model,
            y[:end],
            np.clip(u[:end], -most, most),
            int(rng.integers(5, 12)),
            u_bounds=(-most, most),
            du_bounds=(-rate, rate),
            y_bounds=(-level, level),
            y_weight=rng.uniform(0.5, 2, 2),
            du_weight=10 ** rng.uniform(-2, 0),
            measured=[2],
        )
        controller.observe(y[end] + 0.05, last := np.clip(u[end], -most, most))
        peer, setpoint = single_shooting(Problem(controller), "ipopt"), rng.uniform(-0.9, 0.9, 2)
        controller.solve(setpoint), peer(setpoint)
        plan = controller.plan_[:, :2]
        assert peer.buffer.stats()["success"]
        # Where an output must stay beyond its bound, Gauss-Newton can crawl along a flat valley.
        is_quick = controller.converged_ and controller.iterations_ < 30
        assert np.abs(plan - peer.controls()).max() < (3e-4 if is_quick else 1e-2)
        quick += is_quick
        moves = np.diff(plan, axis=0, prepend=[last[:2]])
        sizes = [np.abs(each).max() for each in (plan, moves, controller.prediction_)]
        active += sizes > np.array([most, rate, level]) - 1e-9
    assert active.min() >= 2 and quick >= 7
