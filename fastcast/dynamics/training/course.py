"""The rows on which latent models are trained and scored. The data are standardised."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.latent import Latent
from fastcast.dynamics.training.segments import Segments, Spans
from fastcast.dynamics.validation import HeldBack
from fastcast.support.checks import Array

MOST_STATES = 12
# Structures are compared on no more rows than these.
RACE_ROWS = 24_000
# Errors below this share of the spread are rounding.
EXACT = 1e-7
# A trial takes up to this many steps, and stops once they gain less than this share of the cost.
STEPS, TOLERANCE = 12, 1e-3
# A change is given up if it is still behind its rival on the training rows after this many steps.
_TRIAL_STEPS = 6
# Preparing and scoring a change takes about as long as this many steps.
_OTHER_STEPS = 3
# The fewest and the most held-back runs. Each starts from half the history that users are asked
# for.
_RUNS, _LEAD_ROWS = (6, 16), 25
# What a model adds to its score by running away. It then wins only if all others do so too.
_ESCAPE_PENALTY = 2.0


class LagRange(NamedTuple):
    """The lags that an input may act with, and the one that is tried first."""

    shortest: int
    likely: int
    longest: int


class Settings(NamedTuple):
    """None leaves a choice to the search."""

    states: int | None
    nodes: int | None
    activations: tuple[str, ...]
    lags: tuple[LagRange, ...]
    seed: int

    @property
    def likely_lags(self) -> tuple[int, ...]:
        return tuple(each.likely for each in self.lags)

    @property
    def depth(self) -> int:
        return max((0, *(each.longest for each in self.lags)))


@dataclass(frozen=True)
class Entrant:
    """`spent` estimates the seconds of one core that went into its last change."""

    latent: Latent
    lags: tuple[int, ...]
    score: float = np.inf
    spent: float = 0.0

    def with_lag(self, channel: int, lag: int) -> tuple[int, ...]:
        return (*self.lags[:channel], lag, *self.lags[channel + 1 :])


def by_score(entrant: Entrant) -> float:
    return entrant.score


class Course:
    """`length` is that of the runs."""

    def __init__(self, split: HeldBack, length: int) -> None:
        self.split, self.length = split, length
        self._segments: dict[tuple[object, ...], Segments] = {}

    def training(self, lags: tuple[int, ...], rows: int = RACE_ROWS) -> Segments:
        return self._cut(self.split.early, lags, rows)

    def everything(self, lags: tuple[int, ...]) -> Segments:
        return self._cut(self.split.everything, lags, self.split.everything.count)

    def longer(self, longest: int) -> Iterator["Course"]:
        """Runs grow by stages, since a small error in a slow pole ruins a long run."""
        length, longest = self.length, min(longest, self.split.early.lengths.max())
        while length < longest:
            yield Course(self.split, length := min(3 * length, longest))

    def judged(self, entrant: Entrant, steps: int, rival: Entrant | None = None) -> Entrant:
        """Trains it, unless it soon falls behind the rival. The score is the mean of the log errors
        on the held-back rows and on the training rows, with a price for the weights."""
        latent = entrant.latent.trained(min(steps, _TRIAL_STEPS), TOLERANCE)
        is_promising = rival is None or self._priced(latent) < self._priced(rival.latent)
        if is_promising and steps > _TRIAL_STEPS and not latent.fit.converged:
            latent = latent.trained(steps - _TRIAL_STEPS, TOLERANCE)
        fit, before = latent.fit, entrant.latent.fit
        spent = (fit.steps - before.steps + _OTHER_STEPS) * step_seconds(latent)
        spent += (fit.corrections - before.corrections) * _correction_seconds(latent)
        if not (is_promising and np.isfinite(fit.error)):
            return replace(entrant, score=np.inf, spent=spent)
        held = self._held_back_error(latent, entrant.lags) ** 2
        score = (np.log(held + EXACT**2) + self._priced(latent)) / 2
        return Entrant(latent, entrant.lags, score + _ESCAPE_PENALTY * latent.escapes(), spent)

    def _held_back_error(self, latent: Latent, lags: tuple[int, ...]) -> float:
        """Of runs that start as a user's do, so that a state must show in a short history."""
        plan = latent.filtered_plan()
        try:
            return self.split.with_inputs_delayed(lags).run_error(plan, self._runs, lead=_LEAD_ROWS)
        except ValueError:  # The filter refused a row, as it does if the model is wild.
            return np.inf

    @cached_property
    def _runs(self) -> Array:
        longest = self.length * (4 if self.split.data.channels[1] else 1)
        return self.split.staggered(longest, int(np.clip(RACE_ROWS // longest, *_RUNS)))

    @staticmethod
    def _priced(latent: Latent) -> float:
        """The log error on the training rows, with Akaike's correction."""
        if not np.isfinite((fit := latent.fit).error):
            return np.inf
        weights = fit.prior.free.sum() + fit.starts.size
        return float(np.log(fit.error + EXACT**2) + 2 * weights * fit.chance_share())

    def _cut(self, spans: Spans, lags: tuple[int, ...], rows: int) -> Segments:
        if (key := (spans.count, lags, rows)) not in self._segments:
            data = self.split.data.with_inputs_delayed(lags)
            self._segments[key] = Segments.of(data, spans.cut(self.length).spread(rows))
        return self._segments[key]


def step_seconds(latent: Latent) -> float:
    """Of one step of training, as measured on one core with AVX-512. Work is counted with this
    rather than timed, so that a seed gives the same model on a slow or a busy machine."""
    weights, plan, segments = len(latent.fit.prior.free), latent.fit.plan, latent.fit.segments
    per_row = 2e-7 + weights * plan.width * (plan.latent + 4) * 5e-11
    return 6e-4 + segments.spans.count * per_row + (segments.count + weights) * weights**2 * 2e-11


def _correction_seconds(latent: Latent) -> float:
    """As `step_seconds`, of one correction of a step."""
    return 3e-4 + latent.fit.segments.spans.count * (6e-8 + len(latent.fit.prior.free) * 9e-10)
