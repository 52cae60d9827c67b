"""Judges a transition by free runs on held-back rows.

The best one-step model, and the best over short runs, is often unstable over long ones.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np

from fastcast.backends import current_backend
from fastcast.backends.protocol import Simulator
from fastcast.control.simulation import simulate_batch
from fastcast.control.starting import estimated
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges
from fastcast.support.notices import note

# The rows from which a latent state is estimated before a run.
LEAD_ROWS = 50
# A model whose structure was chosen for the user starts from this many rows, whatever its lags.
FEWEST_ROWS = 10
# A search compares models by this many runs of each length.
QUICK_RUNS = 32
# Each candidate simulates at most this many steps for each length of run.
_STEPS_PER_LENGTH = 12_000
# Each length of run is this many times shorter than the last, down to the shortest.
_LENGTH_STEP, _SHORTEST_RUN = 4, 8
# Slow instability shows in so many runs of this many steps, of which every so many are looked at.
_LONG_RUNS, _LONG_RUN, _LONG_RUN_STRIDE = 8, 20_000, 4
# Such a run has escaped once it is this many widths of the data's range outside it.
_ESCAPE_WIDTHS = 2
# Data keep moving if their end has the first share of their spread. A run rests below the second.
_MOVING, _RESTING = 0.8, 0.7
# From this many trajectories on, whole ones are held back.
_MANY_TRAJECTORIES = 8
# An output needs no held-back rows of its own if those of others have this share of its values.
_FAIR_SHARE = 1 / 8
# Staggered runs cover this share of a held-back span, which leaves their starts room to differ.
_STAGGERED_SHARE = 0.75
# Thinned rows come in about this many stretches, so that they sample the whole log.
_THINNED_STRETCHES = 16
# A fit that holds nothing back should be quick, so its check has no more steps than these.
_CHECKED_STEPS = 1500
# A run's squared error counts up to this, in variances, so that one wild run does not decide.
# Without inputs, even a perfect model of chaos soon reaches 2.
_WORST_ERROR, _WORST_AUTONOMOUS_ERROR = 100, 4
# Scores are log errors. An unstable model wins only if it is 100 times more accurate, as it is when
# the system itself grows without bound.
ESCAPE_PENALTY = np.log(100)
# Collapsing to a smaller orbit or a fixed point costs less, since the system may be damped.
_COLLAPSE_PENALTY = np.log(5)
# A model with more than this share of the mean's error has learned next to nothing.
# Below the second share, it is good.
_USELESS, _GOOD = 0.9, 0.3
# Inputs repeat others if they differ by under this share of their variance.
_REPEAT = 0.1


class HeldBack:
    """Holds back the last quarter of each trajectory or, given many, of all their rows. Only rows
    with a measurement count, and each output has some on both sides.

    Args:
        depth: The rows at the start of each trajectory that only serve as history.
        most_runs: For each length of run.
    """

    def __init__(self, data: Trajectories, depth: int, most_runs: int = _STEPS_PER_LENGTH) -> None:
        self.data, self.everything, self._most_runs = data, Spans.after(data, depth), most_runs
        self._depth = depth
        self._split(_last_quarter)

    def _split(self, choose: Callable[[Array], tuple[Array, Array]]) -> None:
        """`choose` maps each span's count of rows to where its held-back ones begin and end."""
        first, lengths = self.everything
        if self.data.is_missing.any():
            self.early, self.held = _split_measured(self.data, self.everything, choose)
            return
        begin, end = choose(lengths)
        around = np.column_stack([first, first + end]), np.column_stack([begin, lengths - end])
        self.early = Spans(*(each.ravel() for each in around)).nonempty()
        self.held = Spans(first + begin, end - begin).nonempty()

    def errors(self, plan: Transition) -> Array:
        """The RMSE for each length of run, in standard deviations."""
        kernels = current_backend().transition(plan)
        return np.array([self.run_error(plan, rows, kernels) for rows in self._runs])

    def run_error(
        self, plan: Transition, rows: Array, kernels: Simulator | None = None, lead: int = LEAD_ROWS
    ) -> float:
        """The RMSE of runs through (runs, steps) rows."""
        kernels, start = (
            kernels or current_backend().transition(plan),
            self._start(plan, rows[:, 0], lead),
        )
        runs, valid_steps = simulate_batch(kernels, plan.width, *start, self.data.u[rows])
        runs[valid_steps < rows.shape[1]] = plan.limit
        return self._error(runs[..., plan.latent :], rows)

    def staggered(self, longest: int, count: int) -> Array:
        """(runs, steps) rows of runs that start evenly over the held-back rows."""
        first, lengths = self._after_lead
        length = max(1, min(longest, int(_STAGGERED_SHARE * np.median(lengths))))
        starts = Spans(first, lengths - length + 1).nonempty().rows()
        starts = self._with_measurements(starts, length)
        chosen = np.unique(np.linspace(0, len(starts) - 1, count).astype(np.int64))
        return starts[chosen, None] + np.arange(length)

    def with_inputs_delayed(self, lags: tuple[int, ...]) -> "HeldBack":
        return self.with_data(self.data.with_inputs_delayed(lags))

    def with_data(self, data: Trajectories) -> "HeldBack":
        """The same split of other rows, in trajectories of the same lengths."""
        twin = copy(self)
        twin.data = data
        return twin

    def with_quarter(self, quarter: int) -> "HeldBack":
        """Holds back this quarter of each trajectory instead, counting from 0."""
        twin = HeldBack(self.data, self._depth, self._most_runs)
        twin._split(lambda counts: (counts * quarter // 4, counts * (quarter + 1) // 4))
        return twin

    def thinned(self, most_rows: int) -> "HeldBack":
        """With about this many of the early rows."""
        twin = copy(self)
        twin.early = self.early.cut(max(1, most_rows // _THINNED_STRETCHES)).spread(most_rows)
        return twin

    def is_repeat(self) -> bool:
        """Whether the held-back inputs nearly repeat a stretch of the early ones."""
        u = self.data.standardised().u
        early, held = u[self.early.rows()], u[self.held.rows()]
        spectra = [np.fft.rfft(each, len(early), axis=0) for each in (early, held)]
        products = np.fft.irfft((spectra[0] * spectra[1].conj()).sum(axis=1), len(early))
        sums = np.append(0, np.square(early).sum(axis=1).cumsum())
        squares = sums[len(held) :] - sums[: -len(held)]
        distances = squares - 2 * products[: len(squares)] + np.square(held).sum()
        return bool(distances.min(initial=np.inf) < _REPEAT * len(held) * held.var(axis=0).sum())

    def score(self, plan: Transition) -> float:
        """The mean log error. Lower is better."""
        return float(np.log(self.errors(plan)).mean())

    @cached_property
    def mean_score(self) -> float:
        """That of forecasting the training mean."""
        return float(np.log(self._baselines[0]).mean())

    def table(self, plan: Transition) -> Array:
        """A row for each length: it, and the errors of the model, the mean and persistence."""
        lengths = [rows.shape[1] for rows in self._runs]
        return np.column_stack([lengths, self.errors(plan), *self._baselines])[::-1].copy()

    def long_run_penalty(self, plan: Transition) -> float:
        """Penalises a model whose very long runs leave the range of the data, or stop oscillating
        when the data do not. The inputs are replayed forward and backward, so they never jump."""
        data, y = self.data, self.data.filled_y
        rows = at_most(self.everything.rows(), _LONG_RUNS)
        which = np.searchsorted(data.ends, rows, "right")
        first, length = data.starts[which, None], data.lengths[which, None]
        position = (rows[:, None] - first + np.arange(_LONG_RUN)) % (2 * length)
        u = data.u[first + np.minimum(position, 2 * length - 1 - position)]
        kernels = current_backend().transition(plan)
        runs, valid_steps = simulate_batch(kernels, plan.width, *self._start(plan, rows), u)
        runs, low, high = runs[:, ::_LONG_RUN_STRIDE, plan.latent :], y.min(axis=0), y.max(axis=0)
        slack = _ESCAPE_WIDTHS * (high - low) + 1e-6 * (np.abs(y).max() + 1e-300)
        if valid_steps.min() < _LONG_RUN or ((runs < low - slack) | (runs > high + slack)).any():
            return ESCAPE_PENALTY
        if plan.u_channels:
            return 0.0
        keeps_moving = y[self.held.rows()].std(axis=0) > _MOVING * y.std(axis=0)
        rests = runs[:, -runs.shape[1] // 4 :].std(axis=1) < _RESTING * y.std(axis=0)
        return _COLLAPSE_PENALTY if (rests & keeps_moving).any() else 0.0

    @cached_property
    def _after_lead(self) -> Spans:
        """Held-back rows at the start of a trajectory give their first to the start of a run."""
        first, lengths = self.held
        lead = np.minimum(LEAD_ROWS, lengths // 4) * np.isin(first, self.everything.first)
        return Spans(first + lead, lengths - lead)

    @cached_property
    def _runs(self) -> list[Array]:
        """(runs, length) row indices for several lengths of run. On a chaotic system only short
        runs tell models apart, while slow drift shows only in long ones."""
        first, held = self._after_lead
        length, runs = min(int(np.median(held)), _STEPS_PER_LENGTH // 2), list[Array]()
        if self.data.is_missing.any():
            # Even the longest runs must fit into a span of each output.
            has = self._measured_before[first + held] > self._measured_before[first]
            longest = (held[:, None] * has).max(axis=0)
            length = int(longest[longest >= _SHORTEST_RUN].min(initial=length))
        while not runs or length >= _SHORTEST_RUN:
            stride = max(1, length // 2)
            counts = np.maximum((held - length) // stride + 1, 0)
            starts = np.repeat(first, counts) + stride * concatenated_ranges(0 * counts, counts)
            starts = self._with_measurements(starts, length)
            chosen = at_most(starts, min(_STEPS_PER_LENGTH // length, self._most_runs))
            runs.append(chosen[:, None] + np.arange(length))
            length //= _LENGTH_STEP
        return runs

    def _with_measurements(self, starts: Array, length: int) -> Array:
        """The starts of those runs that can be scored, if any can."""
        if not self.data.is_missing.any():
            return starts
        has = (self._measured_before[starts + length] > self._measured_before[starts]).any(axis=1)
        return starts[has] if has.any() else starts

    @cached_property
    def _measured_before(self) -> Array:
        """For each row and output, the count of earlier measurements."""
        return np.pad((~self.data.is_missing).cumsum(axis=0), [(1, 0), (0, 0)])

    @cached_property
    def _baselines(self) -> Array:
        y = self.data.filled_y
        mean = y[self.early.rows()].mean(axis=0)
        return np.array(
            [(self._error(mean, at), self._error(y[at[:, :1] - 1], at)) for at in self._runs]
        ).T

    def _error(self, runs: Array, rows: Array) -> float:
        with np.errstate(over="ignore"):
            squares = np.square((runs - self.data.y[rows]) / self.data.spread).reshape(
                len(rows), -1
            )
        worst = _WORST_ERROR if self.data.channels[1] else _WORST_AUTONOMOUS_ERROR
        counts = (is_known := ~np.isnan(squares)).sum(axis=1)
        if not counts.any():  # Runs that nothing checks must not pass for perfect.
            return float(np.sqrt(worst))
        errors = np.minimum(squares.sum(axis=1, where=is_known) / np.maximum(counts, 1), worst)
        return float(np.sqrt(errors @ counts / counts.sum() + 1e-28))

    def _start(self, plan: Transition, rows: Array, lead: int = LEAD_ROWS) -> tuple[Array, Array]:
        data = self.data
        if not plan.latent:
            return data.pasts(rows, plan.y_depth, plan.u_depth)
        pasts = []
        firsts = data.starts[np.searchsorted(data.ends, rows, "right")]
        for first, row in zip(firsts.tolist(), rows.tolist(), strict=True):
            begin, row = max(row - lead, first), max(row, first + 1)
            pasts.append((data.y[begin:row], data.u[max(begin - plan.u_depth, first) : row]))
        return estimated(plan, pasts)


def _last_quarter(counts: Array) -> tuple[Array, Array]:
    early = counts - counts // 4
    if np.count_nonzero(counts) >= _MANY_TRAJECTORIES:
        early = np.clip(3 * counts.sum() // 4 - (counts.cumsum() - counts), 0, counts)
        # Only a trajectory much longer than the others is cut.
        is_short = counts < 2 * np.median(counts[counts > 0])
        early = np.where(is_short, counts * (2 * early >= counts), early)
    return early, counts


def _split_measured(
    data: Trajectories, spans: Spans, choose: Callable[[Array], tuple[Array, Array]]
) -> tuple[Spans, Spans]:
    """The early and the held-back spans. Each output that lacks its share, from the scarcest on,
    divides those of its measurements that no other has claimed."""
    rows, span_of = spans.rows(), np.arange(len(spans.first)).repeat(spans.lengths)
    is_measured = ~data.is_missing[rows]
    is_free, is_held = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    for own in sorted(is_measured.T, key=np.count_nonzero):
        if np.count_nonzero(own & is_held) >= _FAIR_SHARE * np.count_nonzero(own):
            continue
        at = np.flatnonzero(own & is_free)
        counts = np.bincount(span_of[at], minlength=len(spans.first))
        for mine, begin, end in zip(
            np.split(at, counts.cumsum()[:-1]), *choose(counts), strict=True
        ):
            if begin < end:
                chosen = slice(mine[begin], mine[end - 1] + 1)
                is_held[chosen] |= is_free[chosen]
            if len(mine):
                is_free[mine[0] : mine[-1] + 1] = False

    def spans_of(is_chosen: Array) -> Spans:
        """Each stretch ends with its last measurement, since later rows tell nothing."""
        stretch = span_of + np.cumsum(~is_chosen)
        scored = np.flatnonzero(is_chosen & is_measured.any(axis=1))
        last = scored[np.diff(stretch[scored], append=-1) != 0]
        chosen = np.flatnonzero(is_chosen)
        first = chosen[np.searchsorted(stretch[chosen], stretch[last])]
        return Spans(rows[first], last + 1 - first)

    return spans_of(~is_held), spans_of(is_held)


def check_on_training_rows(plan: Transition, split: HeldBack) -> None:
    """For a fit that holds nothing back: one free run through the longest trajectory."""
    first, lengths = split.everything
    steps = min(lengths.max(), _CHECKED_STEPS if plan.u_channels else _SHORTEST_RUN)
    rows = first[np.argmax(lengths)] + np.arange(steps)[None]
    errors = split.run_error(plan, rows), split._error(split.data.scalings[0].mean, rows)
    note_if_useless(plan, np.array([[steps, *errors, 0]]), "the training rows")


def note_if_useless(plan: Transition, table: Array, where: str) -> None:
    """With inputs, the longest runs should follow them. Without, only short ones can be right."""
    steps, model, mean, _ = table[-1 if plan.u_channels else 0]
    if not model > _USELESS * mean > 1e-12:
        return
    found = (
        f"over {steps:,.0f} steps of {where}, its runs have {model / mean:.0%} of the mean's error"
    )
    if table[0, 1] < _GOOD * table[0, 2]:
        note(
            f"The model is good over {table[0, 0]:,.0f} steps, but then no better than the mean: "
            f"{found}. That is to be expected only if the plant is unstable, chaotic or drifting."
        )
    else:
        note(
            f"The model is no better than the mean: {found}. Check that the inputs drive the "
            "outputs, and that the lags reach the dead time. fastcast.identify searches for lags."
        )
