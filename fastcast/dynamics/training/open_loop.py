"""Turns logs taken under feedback into runs without it. The data are standardised."""

import numpy as np

from fastcast.backends import current_backend
from fastcast.control.simulation import simulate_batch
from fastcast.dynamics.training.design import Design
from fastcast.dynamics.training.lags import candidate_lags
from fastcast.dynamics.training.one_step import closed_form, first_of_best, one_step_judge
from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import HeldBack
from fastcast.features import PolynomialFeatures
from fastcast.support.checks import Array

# A lagged teacher has at most this many features, and runs for this long from each start.
_MOST_FEATURES, _TEACHER_RUN = 130, 500


def without_feedback(data: Trajectories, delays: Array) -> Trajectories:
    """The logged inputs, with the outputs of a one-step model of them.

    Feedback does not bias one-step errors. That model's runs have no noise that the inputs could
    have reacted to, and so are sound to train on. `delays` is as in `candidate_lags`.
    """
    data = data.bridged()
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
    design = designs[first_of_best(map(one_step_judge(split), designs))]
    plan, spans = (
        closed_form(design, split.everything, None).plan,
        split.everything.cut(_TEACHER_RUN),
    )
    rows = spans.padded_rows()
    start = data.pasts(spans.first, plan.y_depth, plan.u_depth)
    runs = simulate_batch(current_backend().transition(plan), plan.width, *start, data.u[rows])[0]
    # An unstable plant's run is kept only while it is near the log.
    is_near = np.logical_and.accumulate(np.abs(runs).max(axis=2) < 2 * np.abs(data.y).max(), axis=1)
    kept = Spans(spans.first, np.minimum(spans.lengths, is_near.sum(axis=1)))
    is_kept = np.arange(rows.shape[1]) < kept.lengths[:, None]
    return Trajectories(runs[is_kept], data.u[kept.rows()], kept.nonempty().lengths)
