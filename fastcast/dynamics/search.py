"""`identify`: the search over both kinds of model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import comb
from typing import Any, NamedTuple

import numpy as np

from fastcast.dynamics.delays import dead_times, longest_lags
from fastcast.dynamics.feedback import Feedback, find_feedback
from fastcast.dynamics.model import column_names, is_flat
from fastcast.dynamics.narx import MOST_AUTOMATIC_FEATURES, NARX, judge_for
from fastcast.dynamics.screening import screened
from fastcast.dynamics.state_space import StateSpace, is_trainable
from fastcast.dynamics.training.design import Design
from fastcast.dynamics.training.lags import candidate_lags
from fastcast.dynamics.training.one_step import TIE, closed_form
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import FEWEST_ROWS, QUICK_RUNS, HeldBack
from fastcast.features import ELMFeatures, PolynomialFeatures
from fastcast.features.base import FeatureMap
from fastcast.support import checks
from fastcast.support.checks import Array
from fastcast.support.notices import progress

# Every lagged model with up to this many features is tried, and larger ones only near the best.
_FEW_FEATURES = 130
# Higher degrees run away, and fewer nodes add little to a line.
_MOST_DEGREE, _FIRST_NODES = 6, 100
# Lagged models are compared on no more rows than these.
_SCREENED_ROWS = 12_000
# A larger model must lower the log error by this much.
_GROWTH_GAIN = 0.05
# Refinement and more features seldom make up more than this much of a log error.
_WITHIN_REACH = np.log(2)
# Beside a latent model that leaves only noise, or on rows that repeat the others, a lagged one with
# less of a lead than this has more likely learned a periodic input by heart.
_CLEAR_LEAD = 0.2
# A committee's model has about half the error of the single one that was validated.
_COMMITTEE_GAIN = np.log(2)
# Without inputs, latent states help only against noise, which keeps even short runs above this.
_NOISY_ERROR = 0.01
# With more outputs than these, the measurements are the state, and smoothing it gains little.
_MOST_AUTONOMOUS_OUTPUTS = 4
# Rough scores seldom rank the best lagged model lower than this.
_MOST_FULL_FITS = 3
# Very long runs leave the range on an integrating plant too, so here they only settle near ties.
_MOST_LONG_RUN_PENALTY = 0.1
# Each larger ELM has this many times the nodes, since fewer seldom show in the score.
_NODE_GROWTH = 3
# The shares of the progress bar: the small lagged models, the latent one, and each larger model.
_SMALL_SHARE, _LATENT_SHARE, _GROWTH_SHARE = 0.05, 0.8, 0.01


class _Lagged(NamedTuple):
    """A polynomial of `degree`, or else an ELM of `nodes`, on one of the sets of lags."""

    lags: int
    degree: int = 0
    nodes: int = 0


def identify(y: Any, u: Any = None, *, random_state: int = 0) -> NARX | StateSpace:
    """Fits NARX and StateSpace models, and returns the one with the best free runs on held-back
    rows, refitted to all rows. That model's runs start from ten rows of history, and best from 50.

    y and u are as in `NARX.fit`. If they have NaN, the result is a `StateSpace`.

    Example:
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> import fastcast as fc
        >>> u = np.random.default_rng(0).uniform(-1, 1, 200)
        >>> y = lfilter([0.2], [1, -0.8], u)  # y[t] = 0.8 y[t - 1] + 0.2 u[t]
        >>> model = fc.identify(y[:150], u[:150])
        >>> run = model.simulate(y[:150], u[150:], u_past=u[:150])
        >>> np.allclose(run, y[150:], atol=0.01)
        True
    """
    seed = checks.whole_number(random_state, "random_state", 0)
    data = Trajectories.read(y, u, allows_nan=True)
    data.require_time_first()
    names = column_names(y, u, data)
    if np.isnan(data.y).any():
        latent = StateSpace(random_state=seed)
        latent._fit(data := screened(data, names[0]))
        return latent._finish(data, names, is_flat(y))
    data = screened(data, names[0]).complete_stretches()
    feedback, delays = find_feedback(data), dead_times(data)
    with progress("Identifying", 1) as advance:
        model = _Search(data, feedback, delays, seed, advance).best()
    feedback.note(0 in model.plan_.input_lags)
    return model._finish(data, names, is_flat(y))


class _Search:
    def __init__(
        self,
        data: Trajectories,
        feedback: Feedback,
        delays: Array,
        seed: int,
        advance: Callable[..., None],
    ) -> None:
        self._data, self._feedback, self._delays, self._seed = data, feedback, delays, seed
        self._advance = advance
        self._lags = candidate_lags(data, feedback.earliest(delays))
        depth = max(1, *(each.depth for each in self._lags))
        self._held_back = HeldBack(data, depth, QUICK_RUNS)
        if not self._held_back.held.count:
            raise ValueError(
                f"The longest trajectory has {data.lengths.max()} rows, too few to hold any back "
                "and compare models. Pass longer ones, or fit a NARX with the lags that you expect."
            )
        self._judge = judge_for(self._held_back.thinned(_SCREENED_ROWS), feedback)
        self._scores: dict[_Lagged, float] = {}

    def best(self) -> NARX | StateSpace:
        for each in self._small():
            self._score(each)
        self._advance(_SMALL_SHARE, "NARX")
        latent, latent_score, reach = None, np.inf, _WITHIN_REACH
        if self._suits_latent():
            latent = StateSpace(random_state=self._seed)
            early, is_white, is_taught = latent._train(
                self._data,
                self._feedback,
                self._delays,
                lambda by: self._advance(_LATENT_SHARE * by, "StateSpace"),
            )
            latent_score, reach = (
                self._score_of(early) - is_taught * _COMMITTEE_GAIN,
                -_CLEAR_LEAD if is_white or self._held_back.is_repeat() else _WITHIN_REACH,
            )
        best, best_score = latent, latent_score - TIE
        if min(self._scores.values()) < latent_score + reach:
            self._grow()
        # A full fit may do better than its rough score, by refinement, or worse, to stay stable.
        for place, choice in enumerate(self._ranking()[:_MOST_FULL_FITS]):
            if self._scores[choice] > best_score + (reach if place == 0 else min(reach, -TIE)):
                break
            lagged, early = self._fitted(choice)
            if (score := self._score_of(early)) < best_score:
                best, best_score = lagged, score
        assert best
        return best

    def _score_of(self, early: Any) -> float:
        return self._held_back.score(early) + min(
            self._held_back.long_run_penalty(early), _MOST_LONG_RUN_PENALTY
        )

    def _suits_latent(self) -> bool:
        depth = longest_lags(self._delays).max(initial=1)
        if self._feedback.is_noisy or not is_trainable(self._data, depth):
            return False
        if self._data.channels[1]:
            return True
        if self._data.channels[0] > _MOST_AUTONOMOUS_OUTPUTS:
            return False
        held_back = self._held_back
        plan = closed_form(self._design(self._ranking()[0]), held_back.early, None).plan
        return held_back.run_error(plan, held_back.held.rows()[:, None]) > _NOISY_ERROR

    def _small(self) -> Iterator[_Lagged]:
        yield _Lagged(0, 1)
        for lags in range(len(self._lags)):
            for each in (
                *(_Lagged(lags, degree) for degree in (1, 2, 3)),
                _Lagged(lags, 0, _FIRST_NODES),
            ):
                if self._size(each) <= min(_FEW_FEATURES, self._most_features):
                    yield each

    def _grow(self) -> None:
        """Climbs from the best polynomial and the best ELM, through more features or other lags."""
        for first in (_Lagged(0, 2), _Lagged(0, 0, _FIRST_NODES)):
            family = (
                each
                for each in self._scores
                if (each.degree > 1, each.nodes > 0) == (first.degree > 1, first.nodes > 0)
            )
            best = min(family, key=self._score, default=first)
            while self._size(best) <= self._most_features:
                lags, degree, nodes = best
                larger = _Lagged(
                    lags, min(degree + bool(degree), _MOST_DEGREE), _NODE_GROWTH * nodes
                )
                others = [best._replace(lags=at) for at in (lags - 1, lags + 1)]
                trials = [
                    each
                    for each in (larger, *others)
                    if 0 <= each.lags < len(self._lags) and self._size(each) <= self._most_features
                ]
                step = min(trials, key=self._score, default=best)
                if self._score(step) > self._score(best) - _GROWTH_GAIN:
                    break
                best = step
                self._advance(_GROWTH_SHARE, "NARX")

    def _ranking(self) -> list[_Lagged]:
        """By score, except that the smallest of those that tie for the best comes first."""
        ranked = sorted(self._scores, key=self._score)
        ties = [each for each in ranked if self._score(each) < self._score(ranked[0]) + TIE]
        return list(dict.fromkeys([min(ties, key=self._size), *ranked]))

    def _fitted(self, choice: _Lagged) -> tuple[NARX, Any]:
        regressors = self._lags[choice.lags]
        lags, input_lags = list(regressors.lags), list(regressors.input_lags)
        model = NARX(lags, input_lags, features=self._features(choice), difference=True)
        early = model._train(self._data, regressors, self._feedback)
        model.plan_ = replace(model.plan_, fewest_rows=FEWEST_ROWS)
        return model, early

    def _score(self, choice: _Lagged) -> float:
        if choice not in self._scores:
            self._scores[choice] = self._judge(self._design(choice))
        return self._scores[choice]

    def _design(self, choice: _Lagged) -> Design:
        return Design.of(self._data, self._lags[choice.lags], self._features(choice), True)

    def _features(self, choice: _Lagged) -> FeatureMap | None:
        if choice.nodes:
            return ELMFeatures(choice.nodes, random_state=self._seed)
        return PolynomialFeatures(choice.degree) if choice.degree > 1 else None

    def _size(self, choice: _Lagged) -> int:
        n_inputs = int(self._lags[choice.lags].mask(self._data).sum())
        return n_inputs + choice.nodes if choice.nodes else comb(n_inputs + choice.degree, n_inputs)

    @property
    def _most_features(self) -> int:
        return min(MOST_AUTOMATIC_FEATURES, self._held_back.early.count)
