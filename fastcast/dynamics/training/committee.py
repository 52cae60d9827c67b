"""Trains a latent model on the runs of a committee, where a short log leaves much open.

The data are standardised.
"""

from dataclasses import replace

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.training.course import EXACT, STEPS, Course, Entrant, Settings
from fastcast.dynamics.training.lane import Lane
from fastcast.dynamics.training.linear_starts import LONGEST_RACE_RUN
from fastcast.dynamics.training.race import Advance, Result, budget, completed, race
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from fastcast.support.checks import Array

# A log leaves much open if held-back runs have this many times the RMSE of the training runs.
_OVERFITTED = 2
# A committee takes several times as long as one model, and has shown a gain only on short logs.
_FEWEST_ROWS, _MOST_ROWS = 300, 2500
# The members of a committee. Each holds back one of the quarters.
_MEMBERS = 8
# The committee runs through this many times the rows of the log.
_TAUGHT_LOGS = 4
# Its inputs are stretches of the log's, between these shares of it long.
_STRETCHES = 0.03, 0.2


def needs_committee(split: HeldBack, settings: Settings, found: Entrant) -> bool:
    """`found` is the winner on the early rows."""
    fit, spans = found.latent.fit, split.everything
    is_open = settings.nodes is None and bool(settings.lags) and found.latent.structure.nodes > 0
    fits = spans.lengths.max() >= _FEWEST_ROWS and spans.count <= _MOST_ROWS
    if not (is_open and fits and fit.error > EXACT**2):
        return False
    errors = split.with_inputs_delayed(found.lags).errors(found.latent.filtered_plan())
    return bool(errors[0] > _OVERFITTED * np.sqrt(fit.error))


def taught_by_committee(
    split: HeldBack, settings: Settings, first: Result, advance: Advance
) -> Entrant:
    """Models of such a log agree on it, and differ on new inputs, where their median is about twice
    as accurate. The member nearest that median goes on to learn it, beside the log."""

    def member(number: int) -> Entrant:
        own = settings._replace(seed=settings.seed * _MEMBERS + number)
        return race(split.with_quarter(number % 4), own, lambda by: advance(by / _MEMBERS)).final

    members = [first.final, *on_threads(member, range(1, _MEMBERS))]
    rng, data = np.random.default_rng(settings.seed), split.data
    u = _new_inputs(data.u[split.everything.rows()], rng)
    y, nearest = _consensus(members, u)
    # The members start from their own mean states, which the first rows let them forget.
    y, u = y[len(y) // 16 :], u[len(u) // 16 :]
    both = Trajectories(
        np.vstack([data.y, y]), np.vstack([data.u, u]), np.append(data.lengths, len(u))
    )
    # Errors keep the units of the log, however far an integrator has drifted.
    both.scalings = data.scalings
    course = Course(HeldBack(both, settings.depth), min(first.longest, LONGEST_RACE_RUN))
    start = replace(nearest, latent=nearest.latent.on(course.training(nearest.lags)))
    student = Lane(course.judged(start, 2 * STEPS), course, settings, rng)
    if not np.isfinite(student.run(budget(split) * 2, lambda _: None).score):
        return nearest
    final = completed(student.best, course, first.longest).final
    logged = Course(split, final.latent.fit.segments.y.shape[1]).everything(final.lags)
    return replace(final, latent=final.latent.on(logged))


def _new_inputs(inputs: Array, rng: np.random.Generator) -> Array:
    stretches, left = [], _TAUGHT_LOGS * len(inputs)
    while left > 0:
        length = int(np.ceil(len(inputs) * np.exp(rng.uniform(*np.log(_STRETCHES)))))
        first = rng.integers(len(inputs) - length)
        stretches.append(inputs[first : first + length][:: rng.choice([-1, 1])])
        left -= length
    return np.vstack(stretches)


def _consensus(members: list[Entrant], u: Array) -> tuple[Array, Entrant]:
    """The median run, and the member nearest to it. Integrators drift apart, so that their runs are
    compared by their steps."""
    runs = np.array([_run(each, u) for each in members])
    integrates = np.median([each.latent.structure.integrators for each in members]) > 0
    runs = np.diff(runs, axis=1, prepend=runs[:, :1]) if integrates else runs
    median = np.median(runs, axis=0)
    nearest = members[np.argmin(np.square(runs - median).mean(axis=(1, 2)))]
    return median.cumsum(axis=0) if integrates else median, nearest


def _run(member: Entrant, u: Array) -> Array:
    plan = member.latent.fit.plan
    delayed = np.column_stack(list(map(np.roll, u.T, member.lags)))
    start = np.zeros((1, plan.width)), np.empty((1, 0))
    rows, valid_steps = simulate_batch(
        current_backend().transition(plan), plan.width, *start, delayed[None]
    )
    rows[0, valid_steps[0] :] = plan.limit
    return rows[0, :, plan.latent :]
