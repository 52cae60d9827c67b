"""Ridge regression of each row on those before it, with the penalty chosen by free runs."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.design import Design
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.training.sparse import ranked_terms, restricted
from fastcast.dynamics.validation import HeldBack
from fastcast.plans import monomials
from fastcast.plans.factor import Factor
from fastcast.plans.rows import Polynomial, Readout, Scaling
from fastcast.plans.transition import Transition
from fastcast.ridge.cholesky import solve_penalised
from fastcast.ridge.factoring import algebra_threads, gram_factor
from fastcast.ridge.fitting import fit_readout, solve_factor
from fastcast.ridge.solving import RidgeProblem
from fastcast.support.checks import Array

# With fewer rows than this for each monomial, higher degrees may need a higher penalty.
_ROWS_PER_MONOMIAL = 20
# Dividing the regressors by this multiplies the penalty by its square for each degree.
_DAMPING_STEP, _MOST_DAMPING_STEPS = 3.0, 4
# Scores closer than this are a tie.
TIE = 0.02
# For the sake of stable long runs, a model may give up this share of its lead over the mean.
_TRADED_SKILL = 0.5
# A score this far below the mean's is that of a stable model, past which more penalty only costs.
_CLEAR_LEAD = 0.5
# The penalties of a quick score, for each row.
_QUICK_ALPHAS = 10.0 ** np.arange(-12, 0, 3)


class OneStepFit(NamedTuple):
    """`early` is the model of the early rows, if some were held back."""

    plan: Transition
    factor: Factor
    alpha: float
    early: Transition | None = None


def closed_form(design: Design, spans: Spans, alphas: Array | None) -> OneStepFit:
    """Of several alphas, generalised cross-validation picks one."""
    if design.terms is None:
        fit = fit_readout(design.features, design.rows(spans), alphas)
    else:
        fit = solve_factor(design.features, design.factor(spans), alphas)
    return OneStepFit(design.plan(fit.plan.readout), fit.factor, fit.alpha)


def validated(design: Design, held_back: HeldBack, alphas: Array | None) -> OneStepFit:
    """The penalty that scores best on error and on long-run stability, refitted to all rows."""
    if alphas is not None and len(alphas) == 1:
        early = closed_form(design, held_back.early, alphas).plan
        return closed_form(design, held_back.everything, alphas)._replace(early=early)
    path = _Path.of(design, design.factor(held_back.early), held_back, alphas)
    for _ in range(_MOST_DAMPING_STEPS if alphas is None and _is_crowded(design, held_back) else 0):
        damped = _Path.of(*_damped(path.design, path.problem.factor), held_back, alphas)
        if np.nanmin(damped.scores) > np.nanmin(path.scores) - TIE:
            break
        path = damped
    design, trial, alphas, scores = path
    final = RidgeProblem(design.factor(held_back.held, trial.factor))
    best = np.nanmin(scores)
    worst = best + _TRADED_SKILL * max(held_back.mean_score - best, TIE)
    best_score, choice = np.inf, None
    # Ties go to the larger penalty, which is more likely to be stable.
    for at in np.lexsort((-alphas, np.round(scores, 3))):
        if choice and not scores[at] < min(best_score, worst):
            break
        plan = design.plan(final.solve(alphas[at]))
        if (score := scores[at] + held_back.long_run_penalty(plan)) < best_score:
            best_score, choice = score, (plan, float(alphas[at]))
    assert choice
    return OneStepFit(choice[0], final.factor, choice[1], design.plan(trial.solve(choice[1])))


def with_terms(design: Design, spans: Spans, count: int | None, judge: "Judge | None") -> Design:
    """Without a count, the fewest terms that the judge cannot tell from the best."""
    ranked = ranked_terms(design, spans, count)
    if count or judge is None:
        return restricted(design, ranked)
    counts = np.unique(np.geomspace(1, len(ranked), 12).round().astype(int))
    designs = [restricted(design, ranked[:each]) for each in counts]
    return designs[first_of_best(map(judge, designs))]


def first_of_best(scores: Iterable[float]) -> int:
    """The place of the first score that ties with the lowest."""
    values = np.fromiter(scores, float)
    return int(np.argmax(values < values.min() + TIE))


Judge = Callable[[Design], float]


def free_run_judge(held_back: HeldBack) -> Judge:
    """Scores a design roughly and quickly: by the normal equations, at a few penalties."""

    def judge(design: Design) -> float:
        factor, gram = gram_factor(design.features, design.rows(held_back.early))
        n, best = factor.n_features, np.inf
        free = np.ones(n, bool) if design.terms is None else design.terms
        weights = np.zeros((n, len(gram) - n))
        for alpha in _QUICK_ALPHAS * gram.diagonal()[:n].mean() + 1e-300:
            with algebra_threads(n):
                weights[free] = solve_penalised(
                    gram[:n, :n][free][:, free], gram[:n, n:][free], alpha
                )
            readout = Readout(weights.copy(), factor.mean[n:] - factor.mean[:n] @ weights)
            score = held_back.score(design.plan(readout))
            if best < held_back.mean_score - _CLEAR_LEAD and score > best + TIE:
                break
            best = min(best, score)
        return best

    return judge


def one_step_judge(held_back: HeldBack) -> Judge:
    """For logs under feedback, where free runs favour the controller's inverse."""

    def judge(design: Design) -> float:
        plan = closed_form(design, held_back.early, None).plan
        return float(np.log(held_back.run_error(plan, held_back.held.rows()[:, None])))

    return judge


class _Path(NamedTuple):
    """The scores of a design's penalties. Those that were not tried are NaN."""

    design: Design
    problem: RidgeProblem
    alphas: Array
    scores: Array

    @classmethod
    def of(
        cls, design: Design, factor: Factor, held_back: HeldBack, given: Array | None
    ) -> "_Path":
        problem = RidgeProblem(factor)
        alphas = problem.alpha_grid(per_decade=2) if given is None else given
        scores = np.full(len(alphas), np.nan)

        def score(places: range) -> None:
            for at in places:
                if np.isnan(scores[at]):
                    scores[at] = held_back.score(design.plan(problem.readout(alphas[at])))

        # Search coarsely first, on every third candidate, and then around the best.
        score(range(len(alphas) - 1, -1, -3 if len(alphas) > 20 else -1))
        best = int(np.nanargmin(scores))
        score(range(max(0, best - 2), min(best + 3, len(alphas))))
        return cls(design, problem, alphas, scores)


def _is_crowded(design: Design, held_back: HeldBack) -> bool:
    expansion = design.features.expansion
    is_curved = isinstance(expansion, Polynomial) and expansion.top_degree > 1
    return is_curved and held_back.early.count < _ROWS_PER_MONOMIAL * expansion.n_features


def _damped(design: Design, factor: Factor) -> tuple[Design, Factor]:
    """With smaller regressors, whose factor follows from the old one."""
    expansion, n = design.features.expansion, design.features.n_inputs
    assert isinstance(expansion, Polynomial)
    old = design.features.scaling or Scaling(np.zeros(n), np.ones(n))
    features = replace(design.features, scaling=Scaling(old.mean, old.scale * _DAMPING_STEP))
    gains = _DAMPING_STEP ** -monomials.powers(expansion).sum(axis=1)
    gains = np.append(gains, np.ones(len(factor.mean) - len(gains)))
    damped = replace(factor, triangle=factor.triangle * gains, mean=factor.mean * gains)
    return replace(design, features=features), damped
