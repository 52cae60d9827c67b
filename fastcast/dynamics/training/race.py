"""Searches for a latent model: several starts are raced, and the best ones grow."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fastcast.backends import on_threads
from fastcast.dynamics.training.course import (
    EXACT,
    STEPS,
    TOLERANCE,
    Course,
    Entrant,
    Settings,
    by_score,
    step_seconds,
)
from fastcast.dynamics.training.friction import fitted_axis
from fastcast.dynamics.training.hammerstein import LongRegression
from fastcast.dynamics.training.lane import Lane
from fastcast.dynamics.training.linear_starts import LinearStage
from fastcast.dynamics.training.simulation_error import LOST
from fastcast.dynamics.validation import HeldBack

# The counted seconds that each lane may spend for each row, and their limits.
# Several outputs count as their square root, since they mostly share their states.
_SECONDS_PER_VALUE, _LEAST_SECONDS, _MOST_SECONDS = 2.5e-4, 0.8, 32.0
_LANES = 2
# A linear model that leaves this share of the variance says little of the poles or the dead time.
_BLIND = 0.5
# Curves of the inputs take its place if they leave under this share of its error.
_CURVED_ERROR = 0.8
# Held-back rows that repeat the others cannot show what a model has learned by heart. There a free
# one must have under a third of the error of an axis with friction. It cannot win once the axis
# leaves under a thousandth of the spread, since logs without noise can be learned to any depth.
_BY_HEART, _EXPLAINED = 2 * np.log(3), 1e-3**2
# After this share of the time, a lane this far behind gives the rest to the leader.
_HEAT, _HOPELESS_GAP = 0.25, 0.3
# The refit to all rows takes this share of a lane's time, but steps within these limits.
_REFIT_SHARE, _FEWEST_STEPS, _MOST_STEPS = 0.5, 5, 60

Advance = Callable[[float], None]


class Result(NamedTuple):
    """The winner on the early rows, and the same refitted to all. `longest` is the length of run
    that shows the slowest mode."""

    early: Entrant
    final: Entrant
    longest: int


def race(split: HeldBack, settings: Settings, advance: Advance) -> Result:
    """On standardised data. `advance` takes shares of the work."""
    result = _raced(split, settings, advance)
    if not (settings.states and result.final.latent.escapes()):
        return result
    # States that the plant does not need follow its noise with undamped modes, unless left idle.
    free = _raced(split, settings._replace(states=None), lambda _: None)
    spare = settings.states - free.final.latent.structure.states
    if spare < 0 or _run_score(free.early, split) >= _run_score(result.early, split):
        return result
    early, final = (replace(x, latent=x.latent.with_idle_states(spare)) for x in free[:2])
    return Result(early, final, free.longest)


def _raced(split: HeldBack, settings: Settings, advance: Advance) -> Result:
    course, longest, starts = LinearStage(split, settings).starts()
    if (error := starts[0].latent.fit.error) > _BLIND:
        course, longest, starts = _curved_starts(split, settings, error) or (
            course,
            longest,
            starts,
        )
    advance(0.1)
    field = starts if settings.nodes in (None, 0) else []
    if settings.nodes or (settings.nodes is None and starts[0].latent.fit.error > EXACT**2):
        field = [*_nonlinear(starts, course, settings, advance), *field]
    return completed(_winner(field), course, longest)


def _winner(field: list[Entrant]) -> Entrant:
    """Where a line leaves only noise, nodes must also pass Schwarz's criterion. The best of many
    trials can win on a short log by chance, and then be far off between the levels that it saw."""
    best = min(field, key=by_score)
    lines = [each for each in field if not each.latent.structure.nodes and each.score < np.inf]
    if not (best.latent.structure.nodes and lines):
        return best
    curved, straight = best.latent.fit, (line := min(lines, key=by_score)).latent.fit
    count, added = (
        straight.independent_errors(),
        curved.prior.free.sum() - straight.prior.free.sum(),
    )
    gain = count * np.log((straight.error + EXACT**2) / (curved.error + EXACT**2))
    return line if straight.is_white() and gain < max(added, 1) * np.log(count) else best


def _nonlinear(
    starts: list[Entrant], course: Course, settings: Settings, advance: Advance
) -> list[Entrant]:
    """The best model that grows from the starts, and its simpler rivals."""
    lanes = _qualified(starts, course, settings)
    if axis := fitted_axis(starts[0], course, settings):
        lanes.append(Lane(axis, course, settings, np.random.default_rng(settings.seed)))
        lanes = sorted(lanes, key=lambda lane: lane.best.score)[:_LANES]
    field = [grown := _grown(lanes, budget(course.split), advance)]
    if axis:
        is_doubted = not grown.latent.fit.is_white() and course.split.is_repeat()
        if is_doubted and axis.latent.fit.error < _EXPLAINED:
            return [axis]
        field.append(replace(axis, score=axis.score - _BY_HEART * is_doubted))
    if settings.nodes is None and np.isfinite(grown.score):
        # The nodes may only have led out of a poor valley, and be needless now.
        field.append(
            course.judged(replace(grown, latent=grown.latent.without_nodes()), 2 * STEPS, grown)
        )
    return field


def completed(winner: Entrant, course: Course, longest: int) -> Result:
    winner, course = _on_longer_runs(winner, course, longest)
    return Result(winner, _refitted(winner, course), longest)


def budget(split: HeldBack) -> float:
    values = split.everything.count * split.data.channels[0] ** 0.5
    return float(np.clip(_SECONDS_PER_VALUE * values, _LEAST_SECONDS, _MOST_SECONDS))


def _refitted(entrant: Entrant, course: Course) -> Entrant:
    """Trained on all rows, unless that makes it run away."""
    latent = entrant.latent.on(course.everything(entrant.lags))
    steps = _REFIT_SHARE * budget(course.split) / step_seconds(latent)
    latent = latent.trained(int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS)), TOLERANCE / 10)
    is_sound = np.isfinite(latent.fit.error) and int(latent.escapes()) <= entrant.latent.escapes()
    return replace(entrant, latent=latent) if is_sound else entrant


def _curved_starts(
    split: HeldBack, settings: Settings, error: float
) -> tuple[Course, int, list[Entrant]] | None:
    """As `LinearStage.starts`, from curves of the inputs. None unless they leave clearly less
    than this error of a line."""
    data, regression = split.data, LongRegression.of(split.data, settings.depth)
    if regression is None or (settings.nodes is not None and settings.nodes < 2 * data.channels[1]):
        return None
    curved = split.with_data(replace(data, u=regression.curved(data.u)))
    course, longest, starts = LinearStage(curved, settings).starts()
    if starts[0].latent.fit.error > _CURVED_ERROR * error:
        return None
    course = Course(split, course.length)

    def with_nodes(choice: tuple[Entrant, str]) -> Entrant:
        start, activation = choice
        latent = start.latent.with_curves_as_nodes(activation, course.training(start.lags))
        return course.judged(Entrant(latent, start.lags), STEPS)

    starts = on_threads(with_nodes, product(starts, settings.activations))
    return course, longest, sorted(starts, key=by_score)


def _qualified(starts: list[Entrant], course: Course, settings: Settings) -> list[Lane]:
    """Each start gets its first nodes, and the better half goes on, round by round. Starts that
    have nodes already keep their activation and their ranks."""
    field = [
        replace(each, latent=each.latent.with_activation(activation))
        for each, activation in product(starts, settings.activations)
        if np.isfinite(each.latent.fit.error)
        and (not each.latent.structure.nodes or each.latent.structure.activation == activation)
    ]
    if not field:
        raise ValueError("Every linear model of these logs diverges. Check them for wild values.")
    field *= -(-_LANES // len(field))
    generators = np.random.default_rng(settings.seed).spawn(len(field))
    lanes = [Lane(each, course, settings, rng) for each, rng in zip(field, generators, strict=True)]
    if starts[0].latent.structure.nodes:
        return lanes[:_LANES]
    # Where the sizes are given, a start that leaves only noise cannot be beaten by much.
    if tried := int(bool(settings.states and settings.nodes)):
        first = lanes[0].add_nodes().best.latent
        if first.structure.nodes and first.fit.is_white() and first.escapes() < 1:
            return lanes[:1]
    while True:
        on_threads(Lane.add_nodes, lanes[tried:])
        lanes, tried = sorted(lanes, key=lambda lane: lane.best.score), 0
        if len(lanes := lanes[: max(_LANES, len(lanes) // 2)]) == _LANES:
            return lanes


def _grown(lanes: list[Lane], seconds: float, advance: Advance) -> Entrant:
    def run(lanes: list[Lane], share: float) -> Entrant:
        def report(spent: float) -> None:
            advance(0.8 * spent / seconds / _LANES)

        each = share * seconds * _LANES / len(lanes)
        return min(on_threads(lambda lane: lane.run(each, report), lanes), key=by_score)

    lead = run(lanes, _HEAT).score
    return run([lane for lane in lanes if lane.best.score <= lead + _HOPELESS_GAP], 1 - _HEAT)


def _on_longer_runs(entrant: Entrant, course: Course, longest: int) -> tuple[Entrant, Course]:
    """Long runs remove drift and fix the period of an oscillation, but chaos allows only short
    ones. Held-back runs of all lengths decide."""
    best = entrant, course
    best_score = _run_score(entrant, course.split) if course.length < longest else 0
    for longer in course.longer(longest):
        latent = entrant.latent.on(longer.training(entrant.lags)).trained(STEPS, TOLERANCE)
        if not latent.fit.error < LOST:
            break
        entrant = replace(entrant, latent=latent)
        if (new_score := _run_score(entrant, course.split)) < best_score:
            best, best_score = (entrant, longer), new_score
    return best


def _run_score(entrant: Entrant, split: HeldBack) -> float:
    score = split.with_inputs_delayed(entrant.lags).score(entrant.latent.filtered_plan())
    return score + np.log1p(entrant.latent.escapes())
