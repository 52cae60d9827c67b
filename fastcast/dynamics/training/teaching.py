"""Trains a latent model on the runs of other models, where the logs alone would mislead it.

The data are standardised.
"""

from dataclasses import replace

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.training.course import Course, Entrant, Settings
from fastcast.dynamics.training.design import Design
from fastcast.dynamics.training.lags import candidate_lags
from fastcast.dynamics.training.lane import Lane
from fastcast.dynamics.training.one_step import TIE, closed_form, one_step_judge
from fastcast.dynamics.training.race import Advance, Result, budget, race, refitted
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from fastcast.features import PolynomialFeatures
from fastcast.support.checks import Array

# A log is short if it has fewer rows than these, and errors that stay alike for more rows than the
# second number, so that it holds few independent errors.
_SHORT_LOG, _ALIKE_ROWS = 2500, 3
# The members of a committee. Each holds back one of the quarters.
_MEMBERS = 8
# The committee runs through this many times the rows of the log, in this many stretches of it.
_TAUGHT_LOGS, _STRETCHES = 4, 32
# A lagged teacher has at most this many features, and runs for this long from each start.
_MOST_FEATURES, _TEACHER_RUN = 130, 500


def needs_committee(split: HeldBack, settings: Settings, found: Entrant) -> bool:
    is_short = (
        split.everything.count < _SHORT_LOG and split.everything.lengths.max() > 10 * _STRETCHES
    )
    is_open = settings.nodes is None and bool(settings.lags) and found.latent.structure.nodes > 0
    return is_short and is_open and found.latent.fit.correlation_time() > _ALIKE_ROWS


def taught_by_committee(
    split: HeldBack, settings: Settings, first: Result, advance: Advance
) -> Entrant:
    """Models of a short log agree on it, and differ on new inputs, where their median is about
    twice as accurate. The member nearest that median goes on to learn it, beside the log."""

    def member(number: int) -> Entrant:
        own = settings._replace(seed=settings.seed * _MEMBERS + number)
        return race(split.with_quarter(number % 4), own, lambda by: advance(by / _MEMBERS)).final

    members = [first.final, *on_threads(member, range(1, _MEMBERS))]
    rng, depth = np.random.default_rng(settings.seed), max(longest for _, longest in settings.lags)
    inputs = split.data.u[split.everything.rows()]
    stretch = _TAUGHT_LOGS * len(inputs) // _STRETCHES
    begins = rng.integers(len(inputs) - stretch, size=_STRETCHES + 2)
    u = np.vstack([inputs[at : at + stretch][:: rng.choice([-1, 1])] for at in begins])
    # The members start from their own mean states, which the first stretches let them forget.
    runs = np.array([_run(each, u) for each in members])[:, 2 * stretch :]
    y, u = np.median(runs, axis=0), u[2 * stretch :]
    distances = np.square(runs - y).mean(axis=(1, 2))
    nearest, data = members[np.argmin(distances)], split.data
    if not np.isfinite(distances.min()):
        return first.final
    both = Trajectories(
        np.vstack([data.y, y]), np.vstack([data.u, u]), np.append(data.lengths, len(u))
    )
    course = Course(HeldBack(both, depth), nearest.latent.fit.segments.y.shape[1])
    start = replace(nearest, latent=nearest.latent.on(course.training(nearest.lags)))
    lane = Lane(course.judged(start, 30), course, settings, rng)
    student = refitted(lane.run(budget(course.split), lambda _: None), course)
    if not np.isfinite(student.score):
        return nearest
    logged = Course(split, course.length).everything(student.lags)
    return replace(student, latent=student.latent.on(logged))


def _run(member: Entrant, u: Array) -> Array:
    plan = member.latent.fit.plan
    delayed = np.column_stack(list(map(np.roll, u.T, member.lags)))
    start = np.zeros((1, plan.width)), np.empty((1, 0))
    rows, valid_steps = simulate_batch(
        current_backend().transition(plan), plan.width, *start, delayed[None]
    )
    rows[0, valid_steps[0] :] = plan.limit
    return rows[0, :, plan.latent :]


def without_feedback(data: Trajectories, delays: Array) -> Trajectories:
    """The logged inputs, with the outputs of a one-step model of them.

    Feedback does not bias one-step errors. That model's runs have no noise that the inputs could
    have reacted to, and so are sound to train on. `delays` is as in `candidate_lags`.
    """
    data = Trajectories(data.filled_y, data.u, data.lengths)
    lags = candidate_lags(data, delays)
    split = HeldBack(data, max(1, *(each.depth for each in lags)))
    designs = [
        Design.of(data, each, PolynomialFeatures(degree), False)
        for degree in (1, 2, 3)
        for each in lags
        if degree == 1
        or PolynomialFeatures(degree).expansion(int(each.mask(data).sum())).n_features
        <= _MOST_FEATURES
    ]
    scores = np.array(list(map(one_step_judge(split), designs)))
    design = designs[np.argmax(scores < scores.min() + TIE)]
    plan, spans = (
        closed_form(design, split.everything, None).plan,
        split.everything.cut(_TEACHER_RUN),
    )
    rows = spans.first[:, None] + np.minimum(
        np.arange(spans.lengths.max()), spans.lengths[:, None] - 1
    )
    start = data.pasts(spans.first, plan.y_depth, plan.u_depth)
    runs = simulate_batch(current_backend().transition(plan), plan.width, *start, data.u[rows])[0]
    # An unstable plant's run is kept only while it is near the log.
    is_near = np.logical_and.accumulate(np.abs(runs).max(axis=2) < 2 * np.abs(data.y).max(), axis=1)
    kept = Spans(spans.first, np.minimum(spans.lengths, is_near.sum(axis=1)))
    is_kept = np.arange(rows.shape[1]) < kept.lengths[:, None]
    return Trajectories(runs[is_kept], data.u[kept.rows()], kept.nonempty().lengths)
