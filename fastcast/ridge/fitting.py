"""A whole ridge fit, by the fastest route that is accurate for the rows at hand."""

from dataclasses import replace
from typing import NamedTuple

from fastcast.checks import Array
from fastcast.factor import Factor
from fastcast.plans import RowPlan
from fastcast.ridge.factoring import gram_factor, qr_factor, require_room
from fastcast.ridge.rows import Rows
from fastcast.ridge.solving import RidgeProblem

# Rounding a Gram matrix moves the weights by about 1e-15 over this, relative to their size.
_LEAST_STABILITY = 1e-8


class RidgeFit(NamedTuple):
    plan: RowPlan
    factor: Factor
    alpha: float


def fit_ridge(
    features: RowPlan, rows: Rows, candidates: Array | None, fit_intercept: bool = True
) -> RidgeFit:
    require_room(features, rows)
    if rows.count > features.n_outputs:
        problem = RidgeProblem(gram_factor(features, rows), fit_intercept, squared=True)
        alpha = problem.best_alpha(candidates)
        readout, stability = problem.solve(alpha)
        if stability > _LEAST_STABILITY:
            return RidgeFit(replace(features, readout=readout), problem.factor, alpha)
    return solve_factor(features, qr_factor(features, rows), candidates, fit_intercept)


def solve_factor(
    features: RowPlan, factor: Factor, candidates: Array | None, fit_intercept: bool = True
) -> RidgeFit:
    problem = RidgeProblem(factor, fit_intercept)
    alpha = problem.best_alpha(candidates)
    return RidgeFit(replace(features, readout=problem.solve(alpha)[0]), factor, alpha)
