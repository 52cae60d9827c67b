"""Refines a lagged model on the simulation error, over runs that grow longer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.dynamics.training.one_step import TIE, OneStepFit
from fastcast.dynamics.training.segments import Segments, Spans
from fastcast.dynamics.training.simulation_error import (
    LOST,
    Fit,
    Prior,
    fitted_starts,
    weight_covariance,
)
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from fastcast.plans.learning import MOST_WEIGHTS, WeightCovariance
from fastcast.plans.transition import Noise, Transition
from fastcast.ridge.cholesky import solve_penalised

# Runs grow fourfold from the first length, or from four times the lags, up to the second.
_FIRST_RUN, _LAST_RUN = 16, 4096
# A step reads no more rows than cost this many multiplications, nor than the second number.
_STEP_COST, _MOST_ROWS = 2e9, 50_000
_STEPS, _TOLERANCE = 15, 3e-3
# Lags are nearly collinear, so only a light damping lets the first steps move.
_FIRST_DAMPING = 1e-6
# A held-back error below this is rounding.
_EXACT = 1e-9
# The process noise of the filter that learns, by its effect over that of the measurement noise.
_PROCESS_NOISE = 0.1
# The history that a run starts from must be this short to be fitted along with the weights.
_MOST_STARTS = 256
# The prior deviation of a nonlinear term's effect, in spreads. It only curbs opposing weights.
_EFFECT = 10.0
# The half widths of the triangular windows that smooth a start.
_SMOOTHING = (3, 9, 27)
# The equations of all starts hold no more values than these.
_START_VALUES = 500_000


class Refined(NamedTuple):
    plan: Transition
    early: Transition | None
    covariance: WeightCovariance | None
    is_refined: bool


def why_not_refinable(plan: Transition) -> str:
    if not plan.row.expansion.has_kernel:
        return "a named activation, or a degree above 0"
    if len(plan.free_weights()) > MOST_WEIGHTS or plan.n_starts > _MOST_STARTS:
        return (
            f"at most {MOST_WEIGHTS:,} weights, and {_MOST_STARTS} past values of the outputs. "
            "Use fewer features, outputs or lags, or terms="
        )
    return ""


def refined(start: OneStepFit, held_back: HeldBack, always: bool) -> Refined:
    """Keeps the one-step model unless the held-back runs show a gain, or `always` is set."""
    data, early = held_back.data, start.early
    best, length = None, max(_FIRST_RUN, 4 * start.plan.y_depth)
    if early is not None:
        best, length = _best_stage(early, held_back, length, always)
    fit = _fit_on(best.plan if best else start.plan, data, held_back.everything, length)
    if best or (always and early is None):
        fit = _anchored(best, fit) if best else fit
        fit = fit.trained(_STEPS, _TOLERANCE / 3)
        is_sound = np.isfinite(fit.error) and (
            not best
            or held_back.long_run_penalty(fit.plan) <= held_back.long_run_penalty(best.plan)
        )
        fit = fit if is_sound or not best else best
    plan = replace(fit.plan, noise=_noise(fit))
    covariance = weight_covariance(fit, np.ones(plan.width))
    return Refined(plan, best.plan if best else early, covariance, bool(best or always))


def _best_stage(
    plan: Transition, held_back: HeldBack, length: int, always: bool
) -> tuple[Fit | None, int]:
    """The best fit if it is a gain, and the length of run that suits the plant."""
    data, spans, first_score = held_back.data, held_back.early, held_back.score(plan)
    if first_score < np.log(_EXACT) and not always:
        return None, _longest_followed(plan, data, spans, length)
    penalty, first_length = held_back.long_run_penalty(plan), length
    best, best_length, best_score = None, length, np.inf if always else first_score + penalty - TIE
    segments, failures = _segments(plan, data, spans, 4 * length), 0
    plans = plan, *_smoothed_starts(plan, data, spans)
    plan = min(plans, key=lambda each: np.median(_started(each, data, segments).runs.squares))
    fit = _fit_on(plan, data, spans, length)
    while True:
        fit = fit.trained(_STEPS, _TOLERANCE)
        score = held_back.score(fit.plan) if np.isfinite(fit.error) else np.inf
        if (
            score < best_score
            and (score := score + held_back.long_run_penalty(fit.plan)) < best_score
        ):
            best, best_length, best_score, failures = fit, length, score, 0
        else:
            failures += 1
        if failures == 2 or fit.error > LOST or length >= min(_LAST_RUN, spans.lengths.max()):
            break
        length *= 4
        fit = _anchored(fit, _fit_on(fit.plan, data, spans, length))
    return best, best_length if best else _longest_followed(plans[0], data, spans, first_length)


def _longest_followed(plan: Transition, data: Trajectories, spans: Spans, length: int) -> int:
    """Runs of this length still stay near the data."""
    while 4 * length < min(_LAST_RUN // 4, spans.lengths.max()):
        segments = _segments(plan, data, spans, 4 * length)
        if not _plain_fit(plan, data, segments).error < LOST / 10:
            break
        length *= 4
    return length


def _segments(plan: Transition, data: Trajectories, spans: Spans, length: int) -> Segments:
    weights, starts = len(plan.free_weights()), plan.n_starts
    runs = _START_VALUES // (starts * (weights + starts))
    rows = min(_MOST_ROWS, int(_STEP_COST / (plan.width * weights**2)), max(runs, 1) * length)
    return Segments.of(data, spans.cut(length).spread(rows), plan.u_depth)


def _plain_fit(plan: Transition, data: Trajectories, segments: Segments) -> Fit:
    """From the measured histories, with no prior."""
    free, centres = plan.free_weights(), data.pasts(segments.spans.first, plan.y_depth, 0)[0]
    gains = np.tile(data.spread**-2.0, plan.y_depth)
    prior = Prior(free, np.ones(len(free)), np.zeros(len(free)), gains)
    return Fit.of(plan, prior, segments, centres, centres)


def _started(plan: Transition, data: Trajectories, segments: Segments) -> Fit:
    """From fitted histories, in which each measured value counts as one more error."""
    fit = _plain_fit(plan, data, segments)
    starts = fitted_starts(plan, fit.prior, segments, fit.centres, 1.0)
    return Fit.of(plan, fit.prior, segments, starts, fit.centres)


def _smoothed_starts(plan: Transition, data: Trajectories, spans: Spans) -> Iterator[Transition]:
    """Noise on the lags can leave the one-step model in the wrong valley. Smoothing the features
    and the target alike keeps their relation, and removes most of that noise."""
    spans = spans.cut(16 * max(_SMOOTHING)).spread(_START_VALUES // len(plan.row.readout_rows()))
    rows, free = spans.rows(), plan.free_weights()[: len(plan.free_weights()) // plan.width]
    delayed = data.delayed(rows, plan.lags, plan.input_lags, plan.used)
    features = RowEvaluator(replace(plan.row, readout=None)).run(delayed)
    target = data.y[rows] - (data.y[rows - 1] if plan.difference else 0)
    terms = np.hstack([np.ones((len(rows), 1)), features[:, plan.row.expansion.include_bias :]])
    sums = np.hstack([terms[:, free], target]).cumsum(axis=0).cumsum(axis=0)
    place = rows - spans.first.repeat(spans.lengths)
    for window in _SMOOTHING:
        at = np.flatnonzero(place >= 2 * window)
        if len(at) > 2 * window * free.sum() / 4:
            smooth = sums[at] - 2 * sums[at - window] + sums[at - 2 * window]
            gram, n = smooth.T @ smooth, free.sum()
            weights = np.zeros((plan.width, len(free)))
            penalty = 1e-8 * gram.diagonal()[:n] + 1e-300
            weights[:, free] = solve_penalised(gram[:n, :n], gram[:n, n:], penalty).T
            yield plan.with_weights(weights.ravel())


def _fit_on(plan: Transition, data: Trajectories, spans: Spans, length: int) -> Fit:
    """Runs that diverge are left out, since they would block every step."""
    fit = _started(plan, data, _segments(plan, data, spans, length))
    is_bounded = fit.runs.squares < fit.segments.y[0].size * 4
    if is_bounded.any() and not is_bounded.all():
        spans = Spans(*(each[is_bounded] for each in fit.segments.spans))
        fit = _started(plan, data, Segments.of(data, spans, plan.u_depth))
    if not np.isfinite(fit.error):
        return fit
    metric = np.ones(len(fit.prior.free))
    metric[fit.prior.free] = fit.equations().gram.diagonal()[:-1] / fit.segments.count + 1e-100
    is_curved = np.arange(len(metric)) % (len(metric) // plan.width) > plan.row.n_inputs
    start_precision = fit.prior.start_precision / fit.noise_variance()
    prior = Prior(fit.prior.free, metric, metric * is_curved / _EFFECT**2, start_precision)
    return replace(fit, prior=prior, damping=_FIRST_DAMPING)


def _anchored(old: Fit, new: Fit) -> Fit:
    """The new runs, each from the better of its measured start and the old runs' state there."""
    if not (np.isfinite(old.error) and np.isfinite(new.error)):
        return new
    moved = old.on(new.segments, new.centres)
    is_better = (moved.runs.squares < new.runs.squares)[:, None]
    starts = np.where(is_better, moved.starts, new.starts)
    fit = Fit.of(new.plan, new.prior, new.segments, starts, new.centres)
    return replace(fit, damping=min(old.damping, _FIRST_DAMPING))


def _noise(fit: Fit) -> Noise:
    plan = fit.plan
    measurement = fit.output_variances() / fit.segments.gain**2
    # The intercept's effect is that of a steady disturbance.
    gains = fit.prior.metric[:: len(fit.prior.metric) // plan.width] / fit.segments.gain**2
    process = _PROCESS_NOISE * measurement / np.maximum(gains, 1)
    return Noise(process, measurement, np.zeros(plan.width), measurement)
