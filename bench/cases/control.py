"""M1 to M3, predictive control beside CasADi; and how the time of a solve grows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.linalg import block_diag

import fastcast as fc
from bench import loops
from bench.case import Figure, Options, register
from bench.loops import Scenario, Trace, close_loop

OURS, ROUNDS = "fastcast", 5


def _peers() -> dict[str, Callable]:
    from bench.casadi_peer import multiple_shooting, single_shooting

    return {
        "sqpmethod": partial(single_shooting, plugin="sqpmethod", compiled=True),
        "fatrop": partial(multiple_shooting, plugin="fatrop", compiled=True),
        "IPOPT": partial(multiple_shooting, plugin="ipopt"),
    }


def _typical(traces: list[Trace]) -> Trace:
    """Each tick does the same work in every round, so its median time is free of interruptions."""
    return traces[0]._replace(seconds=np.median([each.seconds for each in traces], axis=0))


@cache
def _race(name: str) -> tuple[Scenario, dict[str, Trace]]:
    from bench.casadi_peer import Problem

    scenario = getattr(loops, name)()
    controller = scenario.controller()
    peers = {key: make(Problem(controller)) for key, make in _peers().items()}
    traces: dict[str, list[Trace]] = {key: [] for key in (OURS, *peers)}
    for _ in range(ROUNDS):
        for key, each in traces.items():
            controller.reset(scenario.y, scenario.u)
            if peer := peers.get(key):
                peer.is_cold = True
            if key != "IPOPT" or not each:
                each.append(close_loop(scenario, controller, peer))
    return scenario, {key: _typical(each) for key, each in traces.items()}


def speed(name: str, target: float, options: Options) -> list[Figure]:
    figures, traces = [], _race(name)[1]
    for label, share in (("median", 50), ("99th percentile", 99)):
        times = {key: np.percentile(each.seconds, share) * 1e6 for key, each in traces.items()}
        ours = times.pop(OURS)
        figures.append(Figure(f"a solve, {label}, us", ours, beside=times))
        ratio = min(times.values()) / ours
        figures.append(Figure(f"the fastest peer's over ours, {label}", ratio, at_least=target))
    return figures


def cost(name: str, percent: float, options: Options) -> list[Figure]:
    scenario, traces = _race(name)
    costs = {key: each.cost(scenario) for key, each in traces.items()}
    ours = costs.pop(OURS)
    return [
        Figure("closed-loop cost", ours, beside=costs),
        Figure("its difference from IPOPT's, %", 100 * abs(ours / costs["IPOPT"] - 1), percent),
    ]


def spring_quality(options: Options) -> list[Figure]:
    scenario, traces = _race("spring")
    offset = np.abs(traces[OURS].y - scenario.setpoints)[-1].max()
    return [*cost("spring", 0.1, options), Figure("final offset", offset, 1e-3)]


def tanks(options: Options) -> list[Figure]:
    return speed("four_tanks", 5, options) + cost("four_tanks", 0.5, options)


class _Oscillators:
    """Damped modes behind saturating drives, with as many outputs as inputs."""

    def __init__(self, states: int, inputs: int) -> None:
        rng, angles = np.random.default_rng(0), np.linspace(0.1, 0.6, states // 2)
        turns = ([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles)
        self.A, self.x = 0.9 * block_diag(*turns), np.zeros(states)
        self.B = rng.normal(size=(states, inputs)) / states**0.5
        self.C = np.linalg.pinv(np.linalg.solve(np.eye(states) - self.A, self.B))

    def advance(self, u):
        self.x = self.A @ self.x + self.B @ np.tanh(u)
        return self.C @ self.x


@cache
def oscillators(states: int, inputs: int) -> Scenario:
    plant, rng = _Oscillators(states, inputs), np.random.default_rng(0)
    u = rng.uniform(-1.2, 1.2, (300, inputs)).repeat(4, axis=0)
    y = np.array([plant.advance(each) for each in u]) + rng.normal(0, 1e-3, u.shape)
    model = fc.StateSpace(states, 8, activation="tanh", delay=0).fit(y, u)
    setpoints = rng.uniform(-0.6, 0.6, (4, inputs)).repeat(50, axis=0)
    options = {"u_bounds": (-1, 1), "du_bounds": (-0.2, 0.2)}
    return Scenario(model, plant, y, u, 1e-3, setpoints, 0 * setpoints, options)


def growth(options: Options) -> list[Figure]:
    """From horizon 20, four states and one input, with one of the three changed at a time."""
    sizes = [(horizon, 4, 1) for horizon in (10, 20, 40, 80, 160)]
    sizes += [(20, states, 1) for states in (2, 8, 16)] + [(20, 4, inputs) for inputs in (2, 4)]
    figures = []
    for horizon, states, inputs in sizes[:2] if options.quick else sizes:
        scenario = oscillators(states, inputs)
        scenario = replace(scenario, options=scenario.options | {"horizon": horizon})
        traces = [close_loop(scenario, scenario.controller()) for _ in range(ROUNDS)]
        median, slow = np.percentile(_typical(traces).seconds, [50, 99]) * 1e6
        label = f"horizon {horizon}, {states} states, {inputs} input(s): median, us"
        figures.append(Figure(label, median, beside={"99th percentile": slow}))
    return figures


register("M1", partial(speed, "spring", 10), "full")
register("M2", spring_quality, "full")
register("M3", tanks, "full")
register("control/growth", growth)
