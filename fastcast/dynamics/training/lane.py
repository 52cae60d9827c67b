"""One line of search: it tries one change after another, and keeps those that lower the score."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from fastcast.dynamics.training.course import EXACT, MOST_STATES, STEPS, Course, Entrant, Settings
from fastcast.dynamics.training.linear_starts import TIME_CONSTANTS

# A change of structure must lower the score by this much: a hundredth of the error is not worth a
# larger model, which extrapolates worse. Under white noise, that much would hide real gains.
_LEAST_GAIN, _LEAST_GAIN_IN_NOISE = 0.02, 0.002
# While the errors are more than noise, a random change is given up after so many failures in a row.
_RANDOM_TRIES = 3
# The most rows of dead time that are tried in place of a state.
_LAGS_PER_STATE = 3


class Lane:
    def __init__(
        self, start: Entrant, course: Course, settings: Settings, rng: np.random.Generator
    ) -> None:
        self.best, self._course, self._settings, self._rng = start, course, settings, rng
        # Each move, with the failures in a row that retire it. Random ones deserve more tries.
        moves: list[tuple[Callable[[], Entrant | None], int]] = [
            (self._more_steps, 3),
            (self._more_nodes, _RANDOM_TRIES),
            (self._fewer_states, 2),
            (self._another_state, _RANDOM_TRIES),
            (self._tanh_nodes, _RANDOM_TRIES),
        ]
        for channel, change in product(range(len(start.lags)), (-1, 1)):
            moves.append((partial(self._other_lag, channel, change), 1))
        for move, channel in product(
            (self._lag_as_state, self._state_as_lag), range(len(start.lags))
        ):
            moves.append((partial(move, channel), 1))
        self._moves, self._patience = [move for move, _ in moves], [count for _, count in moves]
        self._failures, self._due, self._seconds = np.zeros(len(moves)), np.zeros(len(moves)), 0.0

    def add_nodes(self) -> "Lane":
        """Whether or not they help."""
        self.best = self._more_nodes(is_free=True) or self.best
        return self

    def run(self, seconds: float, report: Callable[[float], None]) -> Entrant:
        """Goes on for this much more counted time. A move that fails waits ever longer."""
        while self.best.latent.structure.nodes < (self._settings.nodes or 0):
            self.add_nodes()
        failures, self._seconds = self._failures, self._seconds + seconds
        while self._seconds > 0 and self.best.latent.fit.error > EXACT**2:
            is_white = self.best.latent.fit.is_white()
            patience = np.minimum(self._patience, 2 if is_white else _RANDOM_TRIES)
            least = _LEAST_GAIN_IN_NOISE if is_white else _LEAST_GAIN
            if not (is_open := failures < patience).any():
                break
            at = int(np.argmin(np.where(is_open, self._due, np.inf)))
            trial = self._moves[at]() or replace(self.best, spent=0)
            report(min(trial.spent, self._seconds))
            self._seconds -= trial.spent
            gain = self.best.score - trial.score if np.isfinite(trial.score) else 0
            # Any gain is welcome from training alone, or from a simpler model.
            is_smaller = trial.latent.structure.states < self.best.latent.structure.states
            is_free = at == 0 or is_smaller or sum(trial.lags) > sum(self.best.lags)
            if gain > least * (not is_free):
                self.best = trial
                # A change gives the first move, which only trains, more to do.
                failures[[0, at]] = 0 if at or gain > least else failures[0] + 1
            else:
                failures[at] = failures[at] + 1 if at else self._patience[0]
            self._due[at] += 2 ** failures[at]
        return self.best

    def _more_steps(self) -> Entrant | None:
        return None if self.best.latent.fit.converged else self._course.judged(self.best, 2 * STEPS)

    def _more_nodes(self, is_free: bool = False) -> Entrant | None:
        structure, wanted = self.best.latent.structure, self._settings.nodes
        # One cube can be a whole spring, while a bounded curve mostly takes a pair of nodes.
        count = max(1 if structure.activation == "cube" else 2, structure.nodes // 3)
        if wanted is not None:
            count = min(max(count, wanted // 2), wanted - structure.nodes)
        if not count:
            return None
        latent = self.best.latent.renormalised().with_nodes(count, self._rng)
        return self._course.judged(
            replace(self.best, latent=latent), STEPS, None if is_free else self.best
        )

    def _tanh_nodes(self) -> Entrant | None:
        """Cubes make a quick start on any curve, but follow one that flattens only so far."""
        if self.best.latent.structure.activation != "cube" or len(self._settings.activations) == 1:
            return None
        bounded = replace(self.best, latent=self.best.latent.with_tanh_nodes())
        return self._course.judged(bounded, 2 * STEPS, self.best)

    def _fewer_states(self) -> Entrant | None:
        if not self._may_shrink:
            return None
        smaller = replace(self.best, latent=self.best.latent.without_state())
        return self._course.judged(smaller, STEPS, self.best)

    def _another_state(self) -> Entrant | None:
        if not self._may_grow:
            return None
        pole = 1 - np.exp(self._rng.uniform(np.log(TIME_CONSTANTS / self._course.length), 0))
        larger = replace(self.best, latent=self.best.latent.with_state(self._rng, pole))
        return self._course.judged(larger, 2 * STEPS, self.best)

    def _lag_as_state(self, channel: int) -> Entrant | None:
        """Quick poles that a model lacks look like dead time, which then keeps them from it."""
        lag = self.best.lags[channel] - 1
        if lag < self._settings.lags[channel].shortest or not self._may_grow:
            return None
        lags = self.best.with_lag(channel, lag)
        latent = self.best.latent.with_delay_state(channel, self._course.training(lags))
        return self._course.judged(Entrant(latent, lags), 2 * STEPS, self.best)

    def _state_as_lag(self, channel: int) -> Entrant | None:
        """A state stands in for a row or two of dead time, or more if the input is smooth."""
        room = self._settings.lags[channel].longest - self.best.lags[channel]
        if not (room and self._may_shrink):
            return None
        smaller, trials = self.best.latent.without_state(), []
        for change in range(1, min(room, _LAGS_PER_STATE) + 1):
            lags = self.best.with_lag(channel, self.best.lags[channel] + change)
            trials.append(Entrant(smaller.on(self._course.training(lags)).trained(3), lags))
        best = min(trials, key=lambda each: each.latent.fit.error)
        return self._course.judged(best, STEPS, self.best)

    @property
    def _may_shrink(self) -> bool:
        structure = self.best.latent.structure
        return not self._settings.states and structure.plain > 0 and structure.states > 1

    @property
    def _may_grow(self) -> bool:
        return not self._settings.states and self.best.latent.structure.states < MOST_STATES

    def _other_lag(self, channel: int, change: int) -> Entrant | None:
        lag, allowed = self.best.lags[channel] + change, self._settings.lags[channel]
        if not allowed.shortest <= lag <= allowed.longest:
            return None
        lags = self.best.with_lag(channel, lag)
        moved = Entrant(self.best.latent.on(self._course.training(lags)), lags)
        return self._course.judged(moved, STEPS, self.best if change < 0 else None)
