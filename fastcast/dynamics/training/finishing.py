"""Turns a trained latent model into a plan in the user's units, with a tuned filter."""

from dataclasses import replace

import numpy as np

from fastcast.dynamics.training.course import Entrant
from fastcast.dynamics.training.one_step import first_of_best
from fastcast.dynamics.training.simulation_error import weight_covariance
from fastcast.dynamics.training.structure import LIMIT
from fastcast.dynamics.trajectories import Trajectories
from fastcast.dynamics.validation import FEWEST_ROWS, HeldBack
from fastcast.plans.learning import WeightCovariance
from fastcast.plans.rows import ELM, Readout, RowPlan, Scaling
from fastcast.plans.transition import Transition

# The process noise that is tried, by its effect on the outputs over that of the measurement noise.
# Even where the logs show none, a filter should keep some, since a plant has disturbances.
_PROCESS_NOISE = 10.0 ** np.arange(-2, 7, 2)


def finished(
    early: Entrant, final: Entrant, held_back: HeldBack
) -> tuple[Transition, Transition, WeightCovariance | None]:
    """Returns the early plan, the final one, and its covariance."""
    data = held_back.data
    trials = [_in_units(early, data, ratio) for ratio in _PROCESS_NOISE]
    # Ties go to less noise, since a filter that blames the state for every error learns nothing.
    best = first_of_best(map(held_back.score, trials))
    if not np.isfinite(final.latent.fit.error):
        final = early
    latent = final.latent.renormalised()
    plan = _in_units(replace(final, latent=latent), data, _PROCESS_NOISE[best])
    units = np.r_[np.ones(plan.latent), data.spread]
    return trials[best], plan, weight_covariance(latent.fit, units)


def _in_units(entrant: Entrant, data: Trajectories, process_ratio: float) -> Transition:
    structure, (y, u) = entrant.latent.structure, data.scalings
    n, lags = structure.states, np.array(entrant.lags, np.int64)
    # Regressors are ordered by lag, and then by channel.
    order = np.r_[:n, n + np.argsort(lags, kind="stable")]
    unit, origin = np.r_[np.ones(n), y.scale], np.r_[np.zeros(n), y.mean]
    weights = structure.readout[1 + np.r_[order, len(order) : len(structure.readout) - 1]]
    row = RowPlan(
        ELM(structure.layer[1 + order], structure.layer[0].copy(), structure.activation),
        Scaling(np.r_[np.zeros(n), u.mean][order], np.r_[np.ones(n), u.scale][order]),
        Readout(weights * unit, structure.readout[0] * unit + origin),
    )
    plain = entrant.latent.noise(process_ratio)
    noise = replace(plain, measurement=plain.measurement * y.scale**2, mean=origin)
    distinct = np.unique(lags)
    return Transition(
        row,
        (1,),
        tuple(distinct.tolist()),
        len(lags),
        False,
        LIMIT * max(1.0, float(np.abs(data.filled_y).max())),
        used=np.r_[np.arange(len(unit)) < n, (distinct[:, None] == lags).ravel()],
        latent=n,
        noise=noise,
        fewest_rows=FEWEST_ROWS,
    )
