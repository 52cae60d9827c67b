"""Fits a ridge readout by the normal equations, or by QR if they are ill-conditioned."""

from dataclasses import replace
from typing import NamedTuple

from fastcast.plans.factor import Factor
from fastcast.plans.rows import RowPlan
from fastcast.ridge.factoring import gram_factor, qr_factor, require_room
from fastcast.ridge.normal_equations import TallProblem, WideProblem
from fastcast.ridge.rows import Rows
from fastcast.ridge.solving import RidgeProblem
from fastcast.support.checks import Array


class RidgeFit(NamedTuple):
    plan: RowPlan
    factor: Factor
    alpha: float


def fit_readout(
    features: RowPlan, rows: Rows, candidates: Array | None, fit_intercept: bool = True
) -> RidgeFit:
    require_room(features, rows)
    if rows.count == features.n_outputs:
        return solve_factor(features, qr_factor(features, rows), candidates, fit_intercept)
    problem: TallProblem | WideProblem
    if rows.count > features.n_outputs:
        problem = TallProblem(*gram_factor(features, rows), fit_intercept)
    else:
        problem = WideProblem(qr_factor(features, rows), fit_intercept)
    alpha = problem.best_alpha(candidates)
    if readout := problem.solve_if_stable(alpha):
        return RidgeFit(replace(features, readout=readout), problem.factor, alpha)
    exact = problem.factor if isinstance(problem, WideProblem) else qr_factor(features, rows)
    return solve_factor(features, exact, candidates, fit_intercept)


def solve_factor(
    features: RowPlan, factor: Factor, candidates: Array | None, fit_intercept: bool = True
) -> RidgeFit:
    problem = RidgeProblem(factor, fit_intercept)
    alpha = problem.best_alpha(candidates)
    return RidgeFit(replace(features, readout=problem.solve(alpha)), factor, alpha)
