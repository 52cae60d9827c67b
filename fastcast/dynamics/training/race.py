"""Searches for a latent model: several starts are raced, and the best ones grow.

The work is counted rather than timed, so a seed gives the same model on any machine.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fastcast.backends import on_threads
from fastcast.dynamics.training.latent import Latent, Structure
from fastcast.dynamics.training.segments import Segments, Spans
from fastcast.dynamics.training.subspace import Subspace, observer_form
from fastcast.dynamics.validation import HeldBack

MOST_STATES = 12
# Structures are compared on no more rows than these, and linear ones on fewer.
RACE_ROWS, LINEAR_ROWS = 24_000, 6000
# Runs are this many times as long as the slowest time constant, and no shorter than the second.
TIME_CONSTANTS, SHORTEST_RUN = 8, 256
# Without inputs, a run soon loses its phase.
AUTONOMOUS_RUN = 32
# The windows of the subspace method. Slow, noisy plants need the longer one.
WINDOWS = (12, 36)
# A larger linear order must lower the squared error by this share.
ORDER_GAIN = 0.06
FEWEST_INDEPENDENT = 50
FEWER_STATES_ERROR = 2.5
PRICED_CORRELATION = 3
ESCAPE_PENALTY = 2.0
# A change must lower the score by this much.
LEAST_GAIN = 0.002
# The price of a weight, in Akaike's units of 2. Priors leave about half of the weights free.
WEIGHT_PRICE = 1.0
# The seconds of one core that each lane may spend for each measured value, and their limits.
SECONDS_PER_VALUE, LEAST_SECONDS, MOST_SECONDS = 4e-4, 1.0, 32.0
LANES = 2
# Errors below this share of the spread are rounding.
EXACT = 1e-7
STEPS = 12
TOLERANCE = 1e-3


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


Move = Callable[[Entrant, np.random.Generator], Entrant | None]


class Race:
    """On standardised data."""

    def __init__(
        self, held_back: HeldBack, settings: Settings, advance: Callable[..., None]
    ) -> None:
        self._split, self._data, self._settings = held_back, held_back.data, settings
        self._advance, self._length = advance, SHORTEST_RUN if settings.lags else AUTONOMOUS_RUN
        values = held_back.everything.count * self._data.channels[0]
        self._budget = float(np.clip(SECONDS_PER_VALUE * values, LEAST_SECONDS, MOST_SECONDS))
        self._training, self._held = cache(self._cut), cache(self._cut_held)

    def winner(self) -> Entrant:
        """The best model of the early rows."""
        starts = self._linear_starts()
        self._advance(0.1)
        if self._settings.nodes == 0 or starts[0].latent.fit.error < EXACT**2:
            return min(starts, key=_by_score)
        finalists = self._qualify(starts)
        self._advance(0.2)
        lanes = zip(finalists, self._generators(1, len(finalists)), strict=True)
        grown = on_threads(lambda lane: self._grow(*lane), lanes)
        return min(grown + (starts if self._settings.nodes is None else []), key=_by_score)

    def refitted(self, entrant: Entrant) -> Latent:
        """Trained on all rows."""
        spans, latent = self._split.everything, entrant.latent
        longer = self._segments(spans.cut(self._length), entrant.lags)
        latent = latent.on(longer)
        steps = int(np.clip(0.5 * self._budget / _step_seconds(latent), 5, 60))
        return latent.trained(steps, TOLERANCE / 10)

    # The linear stage settles the dead time, the length of the runs and the likely orders.

    def _linear_starts(self) -> list[Entrant]:
        settings, outputs = self._settings, self._data.channels[0]
        lags = tuple(longest for _, longest in settings.lags)
        probe = self._best_linear(settings.states or min(2 * outputs, MOST_STATES), lags)
        probe = self._with_best_lags(probe)
        by_order = [probe]
        if settings.states is None:
            by_order = list(self._rising_orders(probe))
        first = int(np.argmin([self._order_cost(each) for each in by_order]))
        # Nodes often do the work of the states that a linear model adds.
        costs = np.array([each.latent.fit.error for each in by_order])
        least = int(np.argmax(costs <= FEWER_STATES_ERROR * costs[first]))
        starts = [by_order[at] for at in sorted({least, min(least + 1, len(costs) - 1), first})]
        if settings.lags:
            slowest = min(np.abs(np.abs(starts[0].latent.structure.poles()) - 1)) + 1e-9
            self._length = int(np.clip(TIME_CONSTANTS / slowest, SHORTEST_RUN, 2**14))
        starts += [exact for each in starts if (exact := self._integrating(each))]
        return sorted(filter(None, on_threads(self._lengthened, starts)), key=_by_score)

    def _rising_orders(self, probe: Entrant) -> Iterator[Entrant]:
        best, failures = np.inf, 0
        for states in range(1, MOST_STATES + 1):
            is_probe = states == probe.latent.structure.states
            entrant = probe if is_probe else self._best_linear(states, probe.lags)
            yield entrant
            cost = self._order_cost(entrant)
            best, failures = min(best, cost), 0 if cost < best else failures + 1
            if failures == 2:
                return

    def _order_cost(self, entrant: Entrant) -> float:
        """Schwarz's criterion. What a linear model misses is mostly not noise, and so its errors
        stay alike for long and count as few."""
        fit = entrant.latent.fit
        count = max(fit.segments.count / fit.correlation_time(), FEWEST_INDEPENDENT)
        weights = sum(self._data.channels) * np.log(count) + 2 * len(fit.starts)
        price = max(weights / count, ORDER_GAIN)
        return float(np.log(fit.error + EXACT**2) + fit.plan.latent * price)

    def _best_linear(self, states: int, lags: tuple[int, ...]) -> Entrant:
        models, outputs = [], self._data.channels[0]
        for subspace in self._subspaces(lags):
            models += [subspace.model(states)] * (states <= subspace.most_states)
        if states % outputs == 0:
            data = self._data.with_inputs_delayed(lags)
            models.append(observer_form(data, self._split.early, states // outputs))
        segments = self._training(lags, self._length, LINEAR_ROWS)
        models = models or [_inert_model(states, *self._data.channels)]
        fits = [Latent.of(Structure.linear(each, states), segments).trained(3) for each in models]
        best = min(fits, key=lambda latent: latent.fit.error)
        return Entrant(best.trained(25, 3 * TOLERANCE), lags)

    @cache  # noqa: B019  (a race lives only as long as its fit)
    def _subspaces(self, lags: tuple[int, ...]) -> list[Subspace]:
        spans, width = self._split.early, sum(self._data.channels)
        longest = min(spans.lengths.max() // 3, spans.count // (8 * width), max(2, 160 // width))
        data = self._data.with_inputs_delayed(lags)
        windows = {min(window, longest) for window in WINDOWS} - {0}
        return [Subspace(data, spans, int(window)) for window in sorted(windows)]

    def _with_best_lags(self, best: Entrant) -> Entrant:
        """Shortens each dead time for as long as that helps, in steps that grow and shrink."""
        for channel, (shortest, _) in enumerate(self._settings.lags):
            step = 1
            while step and best.lags[channel] > shortest:
                lags = _changed(best.lags, channel, max(best.lags[channel] - step, shortest))
                segments = self._training(lags, self._length, LINEAR_ROWS)
                trial = best.latent.on(segments).trained(STEPS, 3 * TOLERANCE)
                if trial.fit.error < best.latent.fit.error * (1 + TOLERANCE):
                    best, step = Entrant(trial, lags), 2 * step
                else:
                    step //= 4
        return best

    def _integrating(self, entrant: Entrant) -> Entrant | None:
        """A pole too slow for a run to tell from 1 may be an exact integrator."""
        structure, segments = entrant.latent.structure, entrant.latent.fit.segments
        slow = np.count_nonzero(np.abs(structure.poles() - 1) < 1 / segments.y.shape[1])
        count = min(slow, self._data.channels[0]) if entrant.lags else 0
        exact = entrant.latent.with_integrators(count) if count else None
        return exact and replace(entrant, latent=exact.trained(STEPS))

    def _lengthened(self, entrant: Entrant) -> Entrant:
        latent, longest = entrant.latent, min(self._length, self._split.early.lengths.max())
        length = latent.fit.segments.y.shape[1]
        while True:
            length = min(4 * length, longest)
            latent = latent.on(self._training(entrant.lags, length, RACE_ROWS))
            latent = latent.trained(STEPS, 3 * TOLERANCE)
            if length == longest:
                return self._judged(replace(entrant, latent=latent.renormalised()), 0)

    # Each start then gets its first nodes, and the better half goes on, round by round.

    def _qualify(self, starts: list[Entrant]) -> list[Entrant]:
        field = [
            replace(each, latent=each.latent.with_activation(activation))
            for each, activation in product(starts, self._settings.activations)
            if np.isfinite(each.latent.fit.error)
        ]
        field *= -(-LANES // len(field))
        for round in range(2, 10):
            lanes = zip(field, self._generators(round, len(field)), strict=True)
            field = on_threads(lambda lane: self._more_nodes(*lane) or lane[0], lanes)
            field = sorted(field, key=_by_score)[: max(LANES, len(field) // 2)]
            if len(field) == LANES:
                break
        return field

    # Each finalist tries one change after another, and keeps those that lower its score.

    def _grow(self, best: Entrant, rng: np.random.Generator) -> Entrant:
        moves: list[Move] = [
            self._more_steps,
            self._more_nodes,
            self._fewer_states,
            self._another_state,
        ]
        for channel, change in product(range(len(best.lags)), (-1, 1)):
            moves.append(partial(self._other_lag, channel, change))
        # A move that fails waits ever longer for its next turn.
        failures, due, left = np.zeros(len(moves)), np.zeros(len(moves)), self._budget
        patience = np.r_[3, 3, 2, 3, np.ones(len(moves) - 4)]
        while (failures < patience).any() and best.latent.fit.error > EXACT**2:
            at = int(np.argmin(np.where(failures < patience, due, np.inf)))
            is_owed = best.latent.structure.nodes < (self._settings.nodes or 0)
            if left < 0 and not is_owed:
                break
            trial = self._more_nodes(best, rng) if is_owed else moves[at](best, rng)
            spent = trial.spent if trial else 0
            self._advance(0.6 * min(spent, max(left, 0)) / self._budget / LANES)
            left -= spent
            if trial:
                self.log(f"move {at}", trial, best)
            if trial and (is_owed or trial.score < best.score - LEAST_GAIN * (at > 0)):
                failures[at] = 0 if trial.score < best.score - LEAST_GAIN else failures[at] + 1
                failures[0] *= at == 0
                best = trial
            else:
                failures[at] += 1
            due[at] += 2 ** failures[at]
        return best

    def log(self, *a):
        pass

    def _more_steps(self, entrant: Entrant, rng: np.random.Generator) -> Entrant | None:
        return None if entrant.latent.fit.converged else self._judged(entrant, 2 * STEPS)

    def _more_nodes(self, entrant: Entrant, rng: np.random.Generator) -> Entrant | None:
        structure, wanted = entrant.latent.structure, self._settings.nodes
        count = max(1 if structure.activation == "cube" else 2, structure.nodes // 3)
        if wanted is not None:
            count = min(max(count, wanted // 2), wanted - structure.nodes)
        if not count:
            return None
        latent = entrant.latent.renormalised().with_nodes(count, rng)
        return self._judged(replace(entrant, latent=latent), STEPS)

    def _another_state(self, entrant: Entrant, rng: np.random.Generator) -> Entrant | None:
        if self._settings.states or entrant.latent.structure.states >= MOST_STATES:
            return None
        pole = 1 - np.exp(rng.uniform(np.log(TIME_CONSTANTS / self._length), 0))
        return self._judged(
            replace(entrant, latent=entrant.latent.with_state(rng, pole)), 2 * STEPS
        )

    def _fewer_states(self, entrant: Entrant, rng: np.random.Generator) -> Entrant | None:
        structure = entrant.latent.structure
        if self._settings.states or not structure.plain or structure.states == 1:
            return None
        return self._judged(replace(entrant, latent=entrant.latent.without_state()), STEPS)

    def _other_lag(
        self, channel: int, change: int, entrant: Entrant, rng: np.random.Generator
    ) -> Entrant | None:
        lag, (shortest, longest) = entrant.lags[channel] + change, self._settings.lags[channel]
        if not shortest <= lag <= longest:
            return None
        lags, spans = _changed(entrant.lags, channel, lag), entrant.latent.fit.segments.spans
        return self._judged(Entrant(entrant.latent.on(self._segments(spans, lags)), lags), STEPS)

    def _judged(self, entrant: Entrant, steps: int) -> Entrant:
        """Trains it. The score is the mean of the log error on the held-back rows, and of that on
        the training rows with Akaike's correction."""
        latent = entrant.latent.trained(steps, TOLERANCE)
        fit, spent = latent.fit, (steps + 4) * _step_seconds(latent)
        if not np.isfinite(fit.error):
            return replace(entrant, score=np.inf, spent=spent)
        held = latent.on(self._held(entrant.lags)).fit.error
        count = fit.segments.count / min(fit.correlation_time(), PRICED_CORRELATION)
        price = WEIGHT_PRICE * (fit.prior.free.sum() + fit.starts.size) / count
        score = (np.log(held + EXACT**2) + np.log(fit.error + EXACT**2) + price) / 2
        score += ESCAPE_PENALTY * latent.escapes()
        return Entrant(latent, entrant.lags, float(score), spent)

    def _cut(self, lags: tuple[int, ...], length: int, rows: int) -> Segments:
        return self._segments(self._split.early.cut(length).spread(rows), lags)

    def _cut_held(self, lags: tuple[int, ...]) -> Segments:
        return self._segments(self._split.held.cut(self._length).spread(RACE_ROWS), lags)

    def _segments(self, spans: Spans, lags: tuple[int, ...]) -> Segments:
        return Segments.of(self._data.with_inputs_delayed(lags), spans)

    def _generators(self, stage: int, count: int) -> list[np.random.Generator]:
        return np.random.default_rng([self._settings.seed, stage]).spawn(count)


def _by_score(entrant: Entrant) -> float:
    return entrant.score


def _changed(lags: tuple[int, ...], channel: int, lag: int) -> tuple[int, ...]:
    return (*lags[:channel], lag, *lags[channel + 1 :])


def _inert_model(states: int, outputs: int, inputs: int) -> np.ndarray:
    """For data too short or too plain for a subspace: filters of the inputs that nothing reads."""
    model = np.zeros((1 + states + inputs, states + outputs))
    model[1 : 1 + states, :states] = np.diag(np.linspace(0.3, 0.9, states))
    model[1 + states :, :states] = 0.3
    return model


def _step_seconds(latent: Latent) -> float:
    """Of one step of training on one core with AVX-512."""
    weights, plan, segments = len(latent.fit.prior.free), latent.fit.plan, latent.fit.segments
    per_row = 2e-7 + weights * plan.width * (plan.latent + 4) * 5e-11
    return 6e-4 + segments.spans.count * per_row + (segments.count + weights) * weights**2 * 2e-11
