"""The rows on which latent models are trained and scored. The data are standardised."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.latent import Latent
from fastcast.dynamics.training.segments import Segments, Spans
from fastcast.dynamics.validation import HeldBack

MOST_STATES = 12
# Structures are compared on no more rows than these.
RACE_ROWS = 24_000
# Errors below this share of the spread are rounding.
EXACT = 1e-7
# A trial takes up to this many steps, and stops once they gain less than this share of the cost.
STEPS, TOLERANCE = 12, 1e-3
# Errors that stay alike count as fewer, but only down to one in this many: most of such an error is
# the model's own, which more weights do remove.
_PRICED_CORRELATION = 3
# What a model adds to its score by running away. It then wins only if all others do so too.
_ESCAPE_PENALTY = 2.0


class Settings(NamedTuple):
    """None leaves a choice to the search.

    Attributes:
        lags: For each input, the shortest and the longest lag that it may act with.
    """

    states: int | None
    nodes: int | None
    activations: tuple[str, ...]
    lags: tuple[tuple[int, int], ...]
    seed: int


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
        return self._cut("early", lags, rows)

    def everything(self, lags: tuple[int, ...]) -> Segments:
        return self._cut("everything", lags, self.split.everything.count)

    def judged(self, entrant: Entrant, steps: int) -> Entrant:
        """Trains it. The score is the mean of the log error on the held-back rows, and of that on
        the training rows with a price for each weight. That is half of Akaike's, since the priors
        leave about half of the weights free."""
        latent = entrant.latent.trained(steps, TOLERANCE)
        fit, spent = latent.fit, (steps + 4) * step_seconds(latent)
        if not np.isfinite(fit.error):
            return replace(entrant, score=np.inf, spent=spent)
        held = latent.on(self._cut("held", entrant.lags, RACE_ROWS)).fit.error
        count = fit.segments.count / min(fit.correlation_time(), _PRICED_CORRELATION)
        price = (fit.prior.free.sum() + fit.starts.size) / count
        score = (np.log(held + EXACT**2) + np.log(fit.error + EXACT**2) + price) / 2
        return Entrant(latent, entrant.lags, score + _ESCAPE_PENALTY * latent.escapes(), spent)

    def _cut(self, part: str, lags: tuple[int, ...], rows: int) -> Segments:
        if (key := (part, lags, rows)) not in self._segments:
            spans: Spans = getattr(self.split, part)
            data = self.split.data.with_inputs_delayed(lags)
            self._segments[key] = Segments.of(data, spans.cut(self.length).spread(rows))
        return self._segments[key]


def step_seconds(latent: Latent) -> float:
    """Of one step of training, as measured on one core with AVX-512. Work is counted with this
    rather than timed, so that a seed gives the same model on a slow or a busy machine."""
    weights, plan, segments = len(latent.fit.prior.free), latent.fit.plan, latent.fit.segments
    per_row = 2e-7 + weights * plan.width * (plan.latent + 4) * 5e-11
    return 6e-4 + segments.spans.count * per_row + (segments.count + weights) * weights**2 * 2e-11
