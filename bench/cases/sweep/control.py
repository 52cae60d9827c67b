"""A predictive controller's solves, beside CasADi's compiled Gauss-Newton SQP."""

from functools import partial

import numpy as np

from bench.case import Options, Race
from bench.cases.control import oscillators
from bench.cases.sweep.draws import register_draws


def solve_race(horizon: int, states: int, inputs: int, options: Options) -> Race:
    """The set point jumps to and fro, and each solve starts from the one before. The peer's
    parameters are packed beforehand."""
    from bench.casadi_peer import Problem, single_shooting

    scenario = oscillators(states, inputs)
    controller, setpoints = scenario.controller(horizon=horizon), scenario.setpoints[[0, -1]]
    solver = single_shooting(Problem(controller), "sqpmethod", compiled=True)
    parameters = [solver.problem.parameters(each) for each in setpoints]
    solver(setpoints[0])

    def peer(given):
        solver.values["p"][:], solver.values["x0"][:] = given, solver.answer
        solver.call()
        return solver.answer[:inputs].copy()

    def ours():
        return np.array([controller.solve(each) for each in setpoints])

    peers = {"sqpmethod": lambda: np.array([peer(each) for each in parameters])}
    return Race(ours, peers, 2, tolerance=1e-2, per=len(setpoints))


def draw_controller(pick):
    horizon, (states, inputs) = pick(5, 10, 50), pick((2, 1), (4, 1), (4, 2))
    name = f"mpc/horizon-{horizon}/{states}-states/{inputs}-inputs"
    return name, partial(solve_race, horizon, states, inputs)


register_draws(draw_controller, 3)
