"""Levenberg-Marquardt on the error of free runs, over the weights and each run's start."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.dynamics.training.equations import Equations, Reduced, inverse_blocks
from fastcast.dynamics.training.segments import Runs, Segments
from fastcast.plans.learning import MOST_WEIGHTS, WeightCovariance
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# The damping, as a share of the metric: at first, and the least that Cholesky can still tell.
FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-15
# A step that saves less than this many squared errors is only fitting the noise.
CHANCE_GAIN = 4
# A fit has converged once this many steps in a row are refused.
_MOST_REFUSALS = 9
# A step is corrected up to this many times, while it falls short of its promise by over this share.
_MOST_CORRECTIONS, _SHORTFALL = 4, 0.2
# Threads share out the normal equations in pieces of about this many multiplications.
_PIECE_COST = 3e8
# Exact data would otherwise give a noise variance of zero, and so no penalty at all.
_LEAST_VARIANCE = 1e-24
# However long errors stay alike, a fit counts as having this many independent ones. Much of such an
# error is the model's own, which more training removes.
_FEWEST_INDEPENDENT = 100
# A filter is told of no less noise than this, in variances, or it would lose its precision.
LEAST_NOISE = 1e-10
# With a shorter correlation time, about 5% or less of the squared error is slow.
_WHITE = 1.1
# Weights can change together with next to no effect on the logs, but much on other runs. Learning
# leaves alone the directions whose squared effect is below this share of a single weight's.
_WEAKEST_EFFECT = 1e-3
# With a squared error above this share of the variance, runs have lost track, as in chaos.
LOST = 0.25
# A start is fitted to this many rows, in this many steps.
_START_ROWS, _START_STEPS = 64, 6


class Prior(NamedTuple):
    """What is assumed of each weight, in the order of `Transition.weights`.

    Attributes:
        free: Whether it is trained.
        metric: The squared effect on an output of a unit change. Damping is in proportion.
        precision: The inverse variance of a normal prior about zero.
        start_precision: The same for each value of a start, about `Fit.centres`.
    """

    free: Array
    metric: Array
    precision: Array
    start_precision: Array


@dataclass(frozen=True)
class Fit:
    """A model in training, with its free runs.

    Attributes:
        steps, corrections: The work that training has done.
    """

    plan: Transition
    prior: Prior
    segments: Segments
    starts: Array
    centres: Array
    runs: Runs
    damping: float = FIRST_DAMPING
    converged: bool = False
    steps: int = 0
    corrections: int = 0

    @classmethod
    def of(
        cls, plan: Transition, prior: Prior, segments: Segments, starts: Array, centres: Array
    ) -> "Fit":
        runs = segments.simulate(plan, current_backend().transition(plan), starts)
        return cls(plan, prior, segments, starts, centres, runs)

    @property
    def error(self) -> float:
        """The mean squared error, in units of each output's spread."""
        return float(self.runs.squares.sum()) / self.segments.count

    @property
    def trains_nodes(self) -> bool:
        return len(self.prior.free) > self.plan.width * len(self.plan.row.readout_rows())

    def correlation_time(self) -> float:
        """The rows that count as one independent error, going by the correlation of neighbours."""
        errors = self._scaled_errors()
        total = max(np.vdot(errors, errors), 1e-300)
        correlation = np.einsum("ktc,ktc->", errors[:, 1:], errors[:, :-1]) / total
        return float(max((1 + correlation) / (1 - correlation), 1))

    def independent_errors(self) -> float:
        return self._independent(self.correlation_time())

    def chance_share(self) -> float:
        """The share of the squared error that a needless weight removes, by Bartlett's formula.
        Errors that are smooth but oscillate give far less away than their neighbours suggest."""
        errors, steps = self._scaled_errors(), self.segments.y.shape[1]
        power = np.square(np.abs(np.fft.rfft(errors, 2 * steps, axis=1))).sum(axis=(0, 2))
        covariance = np.fft.irfft(power)[:steps]
        squares = np.square(covariance / max(covariance[0], 1e-300)).sum()
        return 1 / self._independent(max(1, 2 * squares - 1 - steps / self.segments.count))

    def _independent(self, rows_for_each: float) -> float:
        count = self.segments.count
        return max(count / rows_for_each, min(count, _FEWEST_INDEPENDENT))

    def _scaled_errors(self) -> Array:
        errors = self.runs.errors * self.segments.gain
        return np.where(np.isfinite(errors), errors, 0)

    def is_white(self) -> bool:
        """Whether the errors look like sensor noise alone, so that little is left to gain."""
        return self.correlation_time() < _WHITE

    def output_variances(self) -> Array:
        """Of each output's errors, in its variances."""
        squares = np.square(self.runs.errors * self.segments.gain)
        counts = np.maximum((~np.isnan(squares)).sum(axis=(0, 1)), 1)
        return np.clip(np.nansum(squares, axis=(0, 1)) / counts, LEAST_NOISE, 1)

    def noise_variance(self) -> float:
        """That of white noise which would leave the weights as uncertain as these errors do."""
        return max(self.error * self.segments.count / self.independent_errors(), _LEAST_VARIANCE)

    def equations(self) -> Equations:
        kernels, segments, nodes = (
            current_backend().transition(self.plan),
            self.segments,
            self.trains_nodes,
        )
        (count, steps, measured), free = segments.y.shape, self.prior.free

        def piece(at: slice) -> tuple[Array, Array]:
            runs = self.runs.rows[at], segments.u[at], self.runs.errors[at]
            return kernels.normal_equations(*runs, segments.gain, segments.spans.lengths[at], nodes)

        # The pieces do not depend on the count of threads, and so neither does the result.
        size = max(1, int(_PIECE_COST / (steps * measured * len(free) ** 2)))
        grams, parts = zip(*on_threads(piece, slices(count, size)), strict=True)
        gram, by_start = sum(grams[1:], grams[0]), np.concatenate(parts)
        if free.all():
            return Equations(gram, by_start)
        kept = np.append(free, np.ones(1 + by_start.shape[1], bool))
        return Equations(gram[kept[: len(gram)]][:, kept[: len(gram)]], by_start[..., kept])

    def information(self) -> tuple[Array, Array]:
        """The Gauss-Newton matrix of the free weights, given the best starts, and its gradient."""
        diagonal = self.noise_variance() * self.prior.start_precision
        equations = self.equations()
        reduced, (by_weights, by_starts) = Reduced(equations, 0.0, diagonal), equations.gradients
        pull = diagonal * (self.centres - self.starts)
        return reduced.matrix, reduced.gradient(by_weights, by_starts + pull)

    def trained(self, iterations: int, tolerance: float = 1e-4) -> "Fit":
        """Stops early once two steps in a row each gain less than `tolerance` of the cost."""
        fit, slow = replace(self, converged=False), 0
        tolerance = max(tolerance, CHANCE_GAIN / self.segments.count)
        for _ in range(iterations if np.isfinite(self.error) else 0):
            damping = fit.damping
            fit, gain = _Step(fit, tolerance).taken()
            # While the damping still falls quickly, a small gain says little about the next one.
            slow = slow + 1 if gain < tolerance / (10 if fit.damping < damping / 3 else 1) else 0
            if slow == 2 or not gain:
                return replace(fit, converged=True, damping=min(fit.damping, FIRST_DAMPING))
        return fit

    def on(self, segments: Segments, centres: Array) -> "Fit":
        """The same model on other segments. Those that begin within the old runs start from there,
        and the starts of the others are fitted."""
        old, first, plan = self.segments.spans, segments.spans.first, self.plan
        run = np.maximum(np.searchsorted(old.first, first, "right") - 1, 0)
        step = first - old.first[run]
        is_known = (step >= 0) & (step <= old.lengths[run]) & np.isfinite(self.runs.squares[run])
        at = (step * is_known * plan.width)[:, None] + np.arange(plan.n_starts)
        starts = self.runs.rows[run[:, None], at]
        if not is_known.all():
            fitted = fitted_starts(plan, self.prior, segments, centres, self.error)
            starts = np.where(is_known[:, None], starts, fitted)
        return replace(Fit.of(plan, self.prior, segments, starts, centres), damping=self.damping)


class _Trial(NamedTuple):
    """Where a step of the free weights and of the starts leads."""

    step: Array
    start_step: Array
    plan: Transition
    runs: Runs
    cost: float


class _Step:
    """One step from a fit.

    Good weights lie along narrow, curved valleys, which a straight step soon leaves. So a step that
    disappoints is corrected from the errors at its end, with the slopes and the factor of its
    beginning. That costs a small part of new equations, and allows far longer steps.
    """

    def __init__(self, fit: Fit, tolerance: float) -> None:
        self._tolerance = tolerance
        self._fit, self._corrections, variance = fit, 0, fit.noise_variance()
        self._weights, self._kernels = (
            fit.plan.weights(fit.trains_nodes),
            current_backend().transition(fit.plan),
        )
        self._penalty = variance * fit.prior.precision
        self._start_penalty = variance * fit.prior.start_precision

    def taken(self) -> tuple[Fit, float]:
        """The fit after the first damping that lowers its cost, and the share that this saves."""
        fit, free, equations = self._fit, self._fit.prior.free, self._fit.equations()
        cost, damping, growth = self._cost(self._weights, fit.starts, fit.runs), fit.damping, 2.0
        metric = fit.segments.count * fit.prior.metric[free]
        start_metric = np.einsum("kii->i", equations.start_blocks) / len(fit.starts)
        is_finite = np.isfinite(equations.gram.trace() + equations.by_start.sum())
        for _ in range(_MOST_REFUSALS * is_finite):
            trial, promise = self._damped(equations, damping * metric, damping * start_metric, cost)
            if trial and (saved := cost - trial.cost) > 0:
                # Nielsen's rule, which may fall faster: these models are close to linear.
                ratio = saved / max(promise, saved)
                damping = max(damping * max(0.2, 1 - (2 * ratio - 1) ** 3), _LEAST_DAMPING)
                starts = fit.starts + trial.start_step
                moved = self._counted(
                    plan=trial.plan, starts=starts, runs=trial.runs, damping=damping
                )
                return moved, saved / cost
            damping, growth = damping * growth, growth * 2
        return self._counted(), 0.0

    def _counted(self, **changes: Any) -> Fit:
        fit = self._fit
        corrections = fit.corrections + self._corrections
        return replace(fit, steps=fit.steps + 1, corrections=corrections, **changes)

    def _damped(
        self, equations: Equations, damping: Array, start_damping: Array, cost: float
    ) -> tuple[_Trial | None, float]:
        """The best step for these diagonals, and what it would save if the model were linear."""
        fit, free = self._fit, self._fit.prior.free
        diagonal, start_diagonal = (
            self._penalty[free] + damping,
            self._start_penalty + start_damping,
        )
        reduced, (by_weights, by_starts) = (
            Reduced(equations, diagonal, start_diagonal),
            equations.gradients,
        )
        pull = -(self._penalty * self._weights)[free]
        start_pull = self._start_penalty * (fit.centres - fit.starts)
        if not (steps := reduced.solve(by_weights + pull, by_starts + start_pull)):
            return None, 0.0
        best = self._trial(*steps)
        promise = best.step @ (by_weights + pull + damping * best.step) + np.vdot(
            best.start_step, by_starts + start_pull + start_damping * best.start_step
        )
        allowed = max(_SHORTFALL * promise, self._tolerance * cost)
        for _ in range(_MOST_CORRECTIONS):
            if not allowed < promise - (cost - best.cost) < np.inf:
                break
            by_weights, by_starts = self._gradients(best.runs.errors)
            more = reduced.solve(
                by_weights + pull - diagonal * best.step,
                by_starts + start_pull - start_diagonal * best.start_step,
            )
            trial = self._trial(best.step + more[0], best.start_step + more[1]) if more else best
            if not trial.cost < best.cost:
                break
            best = trial
        return best, promise

    def _gradients(self, errors: Array) -> tuple[Array, Array]:
        fit, segments, self._corrections = self._fit, self._fit.segments, self._corrections + 1
        runs = fit.runs.rows, segments.u, errors, segments.gain, segments.spans.lengths
        by_weights, by_starts = self._kernels.gradients(*runs, fit.trains_nodes)
        return by_weights[fit.prior.free], by_starts

    def _trial(self, step: Array, start_step: Array) -> _Trial:
        fit, weights = self._fit, self._weights.copy()
        weights[fit.prior.free] += step
        plan, starts = fit.plan.with_weights(weights), fit.starts + start_step
        runs = fit.segments.simulate(plan, current_backend().transition(plan), starts)
        return _Trial(step, start_step, plan, runs, self._cost(weights, starts, runs))

    def _cost(self, weights: Array, starts: Array, runs: Runs) -> float:
        of_starts = np.square(starts - self._fit.centres).sum(axis=0) @ self._start_penalty
        return float(runs.squares.sum() + self._penalty @ np.square(weights) + of_starts)


def weight_covariance(fit: Fit, units: Array) -> WeightCovariance | None:
    """Of the readout, with each column's weights multiplied by its entry in `units`."""
    count = len(fit.plan.weights())
    if count > MOST_WEIGHTS or not np.isfinite(fit.error):
        return None
    free, metric, precision, of_starts = fit.prior
    prior = Prior(free[:count], metric[:count], precision[:count], of_starts)
    information, rows = replace(fit, prior=prior).information()[0], fit.segments.spans.count
    floor = _WEAKEST_EFFECT * rows * prior.metric[prior.free]
    information += np.diag(fit.noise_variance() * prior.precision[prior.free])
    if not np.isfinite(information).all():
        return None
    sizes, directions = np.linalg.eigh(information / np.outer(floor**0.5, floor**0.5))
    root = np.zeros((count, len(sizes)))
    root[prior.free] = directions * np.sqrt(np.outer(1 / floor, sizes.clip(0) / (1 + sizes**2)))
    root *= units.repeat(count // len(units))[:, None]
    return WeightCovariance(
        rows * fit.output_variances().mean() * (root @ root.T),
        float(rows),
        max(float(np.sum(sizes > 1)), 1) / fit.segments.y.shape[2],
    )


def fitted_starts(
    plan: Transition, prior: Prior, segments: Segments, centres: Array, variance: float
) -> Array:
    """The starts that best fit the first rows of each segment, by damped Gauss-Newton steps."""
    kernels, head = current_backend().transition(plan), segments.beginnings(_START_ROWS, plan)
    penalty = np.clip(variance, _LEAST_VARIANCE, 1) * prior.start_precision
    starts, share = centres, np.ones((len(centres), 1))
    runs = head.simulate(plan, kernels, starts)
    for _ in range(_START_STEPS if plan.n_starts else 0):
        lengths = np.where(np.isfinite(runs.squares), head.spans.lengths, 0)
        gram, by_start = kernels.normal_equations(
            runs.rows, head.u, runs.errors, head.gain, lengths, False
        )
        alone = Equations(gram[-1:, -1:], np.nan_to_num(by_start[..., len(gram) - 1 :]))
        gradient = alone.gradients[1] + penalty * (centres - starts)
        step = inverse_blocks(alone.start_blocks, penalty) @ gradient[..., None]
        moved = starts + share * step[..., 0]
        trial = head.simulate(plan, kernels, moved)
        costs = [
            each.squares + np.square(at - centres) @ penalty
            for each, at in ((runs, starts), (trial, moved))
        ]
        is_better = (costs[1] < costs[0])[:, None]
        starts = np.where(is_better, moved, starts)
        share = np.where(is_better, np.minimum(2 * share, 1), share / 4)
        runs = trial if is_better.all() else head.simulate(plan, kernels, starts)
    return starts
