"""The linear stage of the search, which settles the dead time, the runs and the likely orders."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastcast.backends import on_threads
from fastcast.dynamics.training.course import (
    EXACT,
    MOST_STATES,
    STEPS,
    TOLERANCE,
    Course,
    Entrant,
    Settings,
    by_score,
)
from fastcast.dynamics.training.latent import Latent
from fastcast.dynamics.training.structure import Structure
from fastcast.dynamics.training.subspace import Subspace, inert_model, observer_form
from fastcast.dynamics.validation import HeldBack

_ROWS = 6000
# Runs are this many times as long as the slowest time constant, within these limits.
TIME_CONSTANTS, _SHORTEST_RUN, _LONGEST_RUN = 8, 256, 2**14
# The race itself has no longer runs than these. Drift would swamp all else in a longer one, and a
# model would learn little of the plant's quick responses.
LONGEST_RACE_RUN = 512
# An exact integrator may have this many times the squared error of a free pole, which can follow
# whatever else drifts in the log.
_INTEGRATOR_ERROR = 2
# Without inputs, a run soon loses its phase.
_AUTONOMOUS_RUN = 32
# The windows of the subspace method. Slow, noisy plants need the longer one.
_WINDOWS = (12, 36)
# Another state must lower the squared error by this share, however many rows there are.
_ORDER_GAIN = 0.06
# Nodes often do the work of the states that a linear model adds. So the lowest order with up to
# this many times the best one's squared error is raced too, and so is that of the first probe.
_LOW_ORDER_ERROR = 2.5
# A start only has to be near its optimum.
_ROUGH = 3 * TOLERANCE
# Each row taken off a dead time must gain this many times what chance does. Where a line explains
# little of a plant, its error hardly depends on the lag.
_LAG_PRICE = 4


class LinearStage:
    def __init__(self, split: HeldBack, settings: Settings) -> None:
        self._split, self._settings = split, settings
        self._course = Course(split, _SHORTEST_RUN if settings.lags else _AUTONOMOUS_RUN)
        self._outputs = split.data.channels[0]
        self._lags = settings.likely_lags
        self._subspaces = self._subspaces_for(self._lags)

    def starts(self) -> tuple[Course, int, list[Entrant]]:
        """The course for the race, the length of run that shows the slowest mode, and the linear
        models to begin with, the best first."""
        probe = self._best(self._settings.states or min(2 * self._outputs, MOST_STATES))
        probe = self._with_best_lags(probe)
        if probe.lags != self._lags:
            self._lags, self._subspaces = probe.lags, self._subspaces_for(probe.lags)
        by_order = [probe] if self._settings.states else list(self._rising_orders(probe))
        best = int(np.argmin(list(map(self._order_cost, by_order))))
        errors = np.array([each.latent.fit.error for each in by_order])
        low = int(np.argmax(errors <= _LOW_ORDER_ERROR * errors[best]))
        plain = min(low, probe.latent.structure.states - 1)
        starts = [by_order[at] for at in sorted({plain, low, min(low + 1, len(errors) - 1), best})]
        if not self._lags:
            return self._course, _LONGEST_RUN, self._ranked(starts, self._course)
        slowest = min(np.abs(np.abs(starts[0].latent.structure.poles()) - 1)) + 1e-9
        longest = int(np.clip(TIME_CONSTANTS / slowest, _SHORTEST_RUN, _LONGEST_RUN))
        starts = on_threads(lambda each: self._integrating(each, longest) or each, starts)
        if starts[0].latent.structure.integrators:
            # A model that reads an integrator can learn the log's own course by heart.
            starts = [each for each in starts if each.latent.structure.integrators]
        course = Course(self._split, min(longest, LONGEST_RACE_RUN))
        return course, longest, self._ranked(starts, course)

    def _ranked(self, starts: list[Entrant], course: Course) -> list[Entrant]:
        def judged(start: Entrant) -> Entrant:
            latent = start.latent.on(course.training(start.lags)).trained(STEPS, _ROUGH)
            return course.judged(replace(start, latent=latent.renormalised()), 0)

        return sorted(on_threads(judged, starts), key=by_score)

    def _rising_orders(self, probe: Entrant) -> Iterator[Entrant]:
        best, failures = np.inf, 0
        for states in range(1, MOST_STATES + 1):
            entrant = probe if states == probe.latent.structure.states else self._best(states)
            yield entrant
            cost = self._order_cost(entrant)
            best, failures = min(best, cost), 0 if cost < best else failures + 1
            if failures == 2:
                return

    def _order_cost(self, entrant: Entrant) -> float:
        """Schwarz's criterion. What a linear model misses is mostly not noise, and so its errors
        stay alike for long and count as few."""
        fit = entrant.latent.fit
        count = fit.independent_errors()
        per_state = sum(self._split.data.channels) * np.log(count) + 2 * len(fit.starts)
        price = max(per_state / count, _ORDER_GAIN)
        return float(np.log(fit.error + EXACT**2) + fit.plan.latent * price)

    def _best(self, states: int) -> Entrant:
        """Each way of starting fails somewhere, so all are tried for a few steps."""
        models = [each.model(states) for each in self._subspaces if states <= each.most_states]
        if (
            states % self._outputs == 0
            and states // self._outputs < self._split.early.lengths.max()
        ):
            data = self._split.data.with_inputs_delayed(self._lags)
            models.append(observer_form(data, self._split.early, states // self._outputs))
        models = models or [inert_model(states, *self._split.data.channels)]
        segments = self._course.training(self._lags, _ROWS)
        fits = [Latent.of(Structure.linear(each, states), segments).trained(3) for each in models]
        best = min(fits, key=lambda latent: latent.fit.error)
        return Entrant(best.trained(2 * STEPS, _ROUGH), self._lags)

    def _subspaces_for(self, lags: tuple[int, ...]) -> list[Subspace]:
        spans, data = self._split.early, self._split.data.with_inputs_delayed(lags)
        # A window of every channel has at most 160 values, and eight rows of data for each.
        longest = min(spans.lengths.max() // 3, min(spans.count // 8, 160) // sum(data.channels))
        windows = {int(min(window, max(longest, 1))) for window in _WINDOWS}
        return [Subspace(data, spans, window) for window in sorted(windows)]

    def _with_best_lags(self, best: Entrant) -> Entrant:
        """Shortens each dead time for as long as that helps, in steps that grow and shrink."""
        for channel, (shortest, _, _) in enumerate(self._settings.lags):
            step = 1
            while step and best.lags[channel] > shortest:
                lags = best.with_lag(channel, max(best.lags[channel] - step, shortest))
                trial = best.latent.on(self._course.training(lags, _ROWS)).trained(STEPS, _ROUGH)
                least = max(_ROUGH, _LAG_PRICE * step * best.latent.fit.chance_share())
                if trial.fit.error < best.latent.fit.error * (1 - least):
                    best, step = Entrant(trial, lags), 2 * step
                else:
                    step //= 2
        return best

    def _integrating(self, entrant: Entrant, longest: int) -> Entrant | None:
        """Makes the slowest poles exact integrators, if long runs are then about as good."""
        structure, segments = entrant.latent.structure, entrant.latent.fit.segments
        slow = int(np.sum(np.abs(structure.poles() - 1) < 1 / segments.y.shape[1]))
        free = None
        for count in range(min(slow, self._outputs), 0, -1):
            if exact := entrant.latent.with_integrators(count):
                free = free or self._long_run_error(entrant, longest)
                trial = replace(entrant, latent=exact.trained(STEPS))
                if self._long_run_error(trial, longest) < _INTEGRATOR_ERROR * free:
                    return trial
        return None

    def _long_run_error(self, entrant: Entrant, longest: int) -> float:
        for course in self._course.longer(longest):
            latent = entrant.latent.on(course.training(entrant.lags)).trained(STEPS, _ROUGH)
            entrant = replace(entrant, latent=latent)
        return entrant.latent.fit.error + EXACT**2
