"""The nonlinear autoregressive model with exogenous inputs (NARX)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.backends import RowEvaluator, blas_threads
from fastcast.dynamics.delays import dead_times
from fastcast.dynamics.feedback import Feedback, find_feedback
from fastcast.dynamics.model import DynamicModel
from fastcast.dynamics.reduction import fit_reduction
from fastcast.dynamics.training import one_step
from fastcast.dynamics.training.design import Design, Regressors
from fastcast.dynamics.training.lags import candidate_lags
from fastcast.dynamics.training.refinement import refined, why_not_refinable
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import FEWEST_ROWS, QUICK_RUNS, HeldBack, check_on_training_rows
from fastcast.features.base import FeatureMap, expansion_of
from fastcast.plans.factor import Factor
from fastcast.plans.transition import Reduction, Transition
from fastcast.ridge.solving import Alpha, alpha_candidates
from fastcast.support import checks
from fastcast.support.checks import Array

# Automatic lags make no more features than these, unless the fewest lags already do.
MOST_AUTOMATIC_FEATURES = 2500


class NARX(DynamicModel):
    """`y[t] = f(y[t - l] for l in lags, u[t - k] for k in input_lags)`, with f a ridge readout of
    features of the delayed values.

    Args:
        lags: A count, where 3 means 1, 2, 3; a list; or "auto", which chooses for each channel.
            0 regresses y on the inputs alone.
        input_lags: A count, where 3 means 0, 1, 2; a list; or "auto", which finds each input's
            dead time. None means 0 to the largest lag, without 0 for logs taken under feedback.
        features: `PolynomialFeatures`, `ELMFeatures`, or None for a linear model.
        alpha: The ridge penalty. Given a list, or "auto", free runs on held-back rows pick it.
        difference: Learn y[t] - y[t - 1].
        standardize: Scale the delayed values before they enter the feature map.
        reducer: A linear scikit-learn reducer, such as `PCA(10)`, for y with many channels.
        terms: Keep only this many of the features, or "auto" for as many as help.
        loss: "one_step" is ridge regression, which noise on y biases. "simulation" goes on to
            minimise the error of free runs. "auto" does so if held-back runs show a gain.

    Attributes:
        alpha_, loss_: As given or chosen.
        lags_, input_lags_: For each channel, the lags that the model reads.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> model = fc.NARX(lags=1).fit(y, u)
        >>> run = model.simulate(np.zeros(10), np.ones(3), u_past=np.zeros(10))  # a step response
        >>> run.round(2).tolist()
        [0.2, 0.36, 0.49]
    """

    _saved = (*DynamicModel._saved, "factor_", "alpha_", "loss_")
    factor_: Factor | None
    loss_ = "one_step"

    def __init__(
        self,
        lags: int | Sequence[int] | str = 2,
        input_lags: int | Sequence[int] | str | None = None,
        *,
        features: FeatureMap | None = None,
        alpha: Alpha = "auto",
        difference: bool = False,
        standardize: bool = True,
        reducer: Any = None,
        terms: int | str | None = None,
        loss: str = "auto",
    ) -> None:
        self.lags = lags
        self.input_lags = input_lags
        self.features = features
        self.alpha = alpha
        self.difference = difference
        self.standardize = standardize
        self.reducer = reducer
        self.terms = terms
        self.loss = loss

    @property
    def lags_(self) -> list[tuple[int, ...]]:
        """For each output, the lags of it that the model reads."""
        return self.plan_.lags_by_channel()[0]

    @property
    def input_lags_(self) -> list[tuple[int, ...]]:
        """For each input, the lags of it that the model reads."""
        return self.plan_.lags_by_channel()[1]

    def info(self) -> dict[str, Any]:
        chosen = ("loss_", "lags_", "input_lags_")
        return super().info() | {name: getattr(self, name) for name in chosen}

    @property
    def _screens(self) -> bool:
        """The closed form takes the rows as they are."""
        return self.loss != "one_step"

    def _fit(self, full: Trajectories) -> None:
        self._check_options()
        full = full.complete_stretches()
        given = self._given_lags(full.channels[1] > 0)
        _require_rows(full, max((int(self.difference), *(given[0] or ()), *(given[1] or ()))))
        reduction = self.reducer
        if not isinstance(reduction, Reduction | None):
            reduction = fit_reduction(reduction, full.y)
        data = _reduced(full, reduction)
        feedback = Feedback() if given[0] == () else find_feedback(data)
        self._train(data, self._regressors(data, given, feedback), feedback)
        fewest_rows = FEWEST_ROWS if None in given else None
        self.plan_ = replace(self.plan_, reduction=reduction, fewest_rows=fewest_rows)
        feedback.note(any(0 in each for each in self.input_lags_))

    def _train(
        self, data: Trajectories, regressors: Regressors, feedback: Feedback
    ) -> Transition | None:
        """Returns the model of the early rows, if some were held back."""
        design = self._design(data, regressors)
        _require_rows(data, design.depth)
        held_back, loss = HeldBack(data, design.depth), self.loss
        if loss == "auto" and (feedback.is_noisy or not regressors.lags):
            loss = "one_step"
        fit = self._one_step_fit(design, held_back, feedback, will_refine=loss != "one_step")
        plan, early, covariance, is_refined = fit.plan, fit.early, None, False
        if (obstacle := why_not_refinable(plan)) and loss == "simulation":
            raise ValueError(f"loss='simulation' needs {obstacle}.")
        if loss != "one_step" and not obstacle and plan.y_depth:
            with blas_threads(1), np.errstate(over="ignore", invalid="ignore"):
                plan, early, covariance, is_refined = refined(fit, held_back, loss == "simulation")
        self.plan_, self.covariance_, self.alpha_ = plan, covariance, fit.alpha
        self.factor_ = None if covariance or is_refined else fit.factor
        self.loss_ = "simulation" if is_refined else "one_step"
        self.held_back_ = held_back.table(early) if early else None
        if not early:
            check_on_training_rows(plan, held_back)
        return early

    def _one_step_fit(
        self, design: Design, held_back: HeldBack, feedback: Feedback, will_refine: bool
    ) -> one_step.OneStepFit:
        """Holds rows back only if there is something to choose."""
        alphas = alpha_candidates(self.alpha)
        is_open = will_refine or alphas is None or len(alphas) > 1 or self.terms == "auto"
        holds_back = is_open and held_back.held.count > 0
        if self.terms is not None:
            count = checks.whole_or_auto(self.terms, "terms", 1)
            spans = held_back.early if holds_back else held_back.everything
            judge = judge_for(held_back, feedback) if holds_back else None
            design = one_step.with_terms(design, spans, count, judge)
        if holds_back and not feedback.is_noisy:
            return one_step.validated(design, held_back, alphas)
        fit = one_step.closed_form(design, held_back.everything, alphas)
        if not holds_back:
            return fit
        early = one_step.closed_form(design, held_back.early, np.array([fit.alpha]))
        return fit._replace(early=early.plan)

    def _design(self, data: Trajectories, regressors: Regressors) -> Design:
        options = bool(self.difference), bool(self.standardize)
        return Design.of(data, regressors, self.features, *options)

    def _check_options(self) -> None:
        for name in ("difference", "standardize"):
            checks.one_of(getattr(self, name), name, (True, False, 1, 0))
        checks.one_of(self.loss, "loss", ("auto", "one_step", "simulation"))
        if self.terms is not None:
            checks.whole_or_auto(self.terms, "terms", 1)

    def _given_lags(
        self, has_inputs: bool
    ) -> tuple[tuple[int, ...] | None, tuple[int, ...] | None]:
        """None stands for lags that are to be chosen."""
        lags = None if checks.is_auto(self.lags, "lags") else checks.lag_list(self.lags, "lags", 1)
        wanted = self.input_lags
        if wanted is None:
            wanted = "auto" if lags is None else max((0, *lags)) + 1
        is_auto = checks.is_auto(wanted, "input_lags")
        input_lags = None if is_auto else checks.lag_list(wanted, "input_lags", first=0)
        if not has_inputs:
            input_lags = None if lags is None else ()
        if lags == input_lags == ():
            raise ValueError(
                "The model has nothing to read. Give it lags, or inputs u with input_lags."
            )
        return lags, input_lags

    def _regressors(
        self, data: Trajectories, given: tuple[tuple[int, ...] | None, ...], feedback: Feedback
    ) -> Regressors:
        lags, input_lags = given
        if lags is not None and input_lags is not None:
            skips_first = feedback.is_instant and self.input_lags is None
            return Regressors(lags, input_lags[skips_first:])
        options = candidate_lags(data, feedback.earliest(dead_times(data)), lags, input_lags)
        most = min(MOST_AUTOMATIC_FEATURES, len(data.y) // 2)
        options = options[:1] + [
            each
            for each in options[1:]
            if expansion_of(self.features, int(each.mask(data).sum())).n_features <= most
        ]
        held_back = HeldBack(data, max(1, *(each.depth for each in options)), QUICK_RUNS)
        if not held_back.held.count:
            return options[0]
        judge = judge_for(held_back, feedback)
        return options[one_step.first_of_best(judge(self._design(data, each)) for each in options)]

    def _one_step_ahead(self, full: Trajectories) -> Array:
        plan, data = self.plan_, _reduced(full, self.plan_.reduction)
        result = np.full(full.y.shape, np.nan)
        decoder = RowEvaluator(plan.reduction.decoder) if plan.reduction else None
        for first, rows in data.blocks_after(plan.depth, max(256, 2**16 // plan.row.n_inputs)):
            delayed = data.delayed(rows, plan.lags, plan.input_lags, plan.used)
            ahead = self._evaluator.run(delayed, None, first)
            if plan.difference:
                ahead += data.delayed(rows, (1,), ())
            result[rows] = decoder.run(ahead) if decoder else ahead
        return result

    def _saved_params(self) -> dict[str, Any]:
        # A file cannot hold a scikit-learn object, so the reducer is saved as its fitted maps.
        return super()._saved_params() | {"reducer": self.plan_.reduction}

    def _restore(self) -> None:
        checks.real_number(self.alpha_, "alpha_", least=0)
        self._evaluator = RowEvaluator(self.plan_.row, "NARX")
        super()._restore()


def judge_for(held_back: HeldBack, feedback: Feedback) -> one_step.Judge:
    return (one_step.one_step_judge if feedback.is_noisy else one_step.free_run_judge)(held_back)


def _require_rows(data: Trajectories, depth: int) -> None:
    if data.lengths.max() <= depth:
        raise ValueError(
            f"The longest trajectory has {data.lengths.max()} rows, but looking {depth} steps "
            f"back needs at least {depth + 1}. Pass longer ones, or use fewer lags."
        )


def _reduced(data: Trajectories, reduction: Reduction | None) -> Trajectories:
    if reduction is None:
        return data
    return replace(data, y=RowEvaluator(reduction.encoder, "the reducer").run(data.y))
