"""An axis with friction: the output integrates a speed, which the inputs drive against a curve of
that speed alone.

The general search seldom finds so steep a curve, and its nodes, which read everything, can learn a
repeated motion by heart. The data are standardised.
"""

from dataclasses import replace

import numpy as np

from fastcast.backends import on_threads
from fastcast.dynamics.training.course import STEPS, Course, Entrant, Settings, by_score
from fastcast.dynamics.training.latent import Latent, Structure

# The steepness of dry friction at rest, for a speed whose usual size is 1. Training changes it only
# slowly, so each of these is tried.
_STEEPNESSES = (10, 40, 160)
# The bias and the steepness of the curve's other nodes, which stay as they are: a drag for each
# direction, and a dip after breaking away.
_BENDS = ((1, 1), (-1, 1), (0, 3))
# Friction hides an integrator from a linear model, but leaves it a time constant of this many rows.
_SLOW = 100
# Rows and columns of the readout, whose rows begin with the constant.
_SPEED, _POSITION, _OUTPUT = 0, 1, 2


def axis(linear: Entrant, course: Course, settings: Settings) -> Entrant | None:
    """The best such model, or None if the settings or the linear model rule it out."""
    structure = linear.latent.structure
    is_allowed = settings.states in (None, 2) and settings.nodes is None
    if not (is_allowed and "tanh" in settings.activations and settings.lags):
        return None
    if course.split.data.channels[0] > 1 or not np.isfinite(linear.latent.fit.error):
        return None
    if structure.nodes or np.abs(structure.poles() - 1).min() > 1 / _SLOW:
        return None

    def trained(steepness: float) -> Entrant:
        latent = _at_rest(linear.latent, steepness)
        terms = len(latent.structure.layer)
        for nodes in (0, 1):
            latent = _trainable(latent, terms + nodes).trained(STEPS)
        return course.judged(Entrant(_trainable(latent, None), linear.lags), 2 * STEPS)

    best = min(on_threads(trained, _STEEPNESSES), key=by_score)
    return best if np.isfinite(best.score) else None


def _at_rest(linear: Latent, steepness: float) -> Latent:
    """With the linear model's second pole and usual speed, but no drive and no friction yet."""
    fit, old = linear.fit, linear.structure
    runs = fit.runs.rows.reshape(len(fit.starts), -1, fit.plan.width)[:, 1:, -1]
    layer = np.zeros((len(old.layer) - old.states + 2, 1 + len(_BENDS)))
    layer[:2] = np.transpose([(0, steepness), *_BENDS])
    readout = np.zeros((sum(layer.shape), 3))
    readout[1 + _SPEED, _SPEED] = np.sort(np.append(np.abs(old.poles()), 0.5).clip(0, 1))[-2]
    readout[1 + _SPEED, _POSITION] = np.sqrt(np.square(np.diff(runs)).mean())
    readout[1 + _POSITION, _POSITION:] = 1
    starts = np.column_stack([np.zeros(len(runs)), runs[:, 0]])
    return Latent.as_given(Structure(readout, layer, 2, "tanh", 1), fit.segments, starts)


def _trainable(latent: Latent, terms: int | None) -> Latent:
    """Trains only what this many terms add to the speed, and how far the output leads the position.
    None means all terms, and the steepness too."""
    structure = latent.structure
    readout, layer = np.zeros(structure.readout.shape, bool), np.zeros(structure.layer.shape, bool)
    readout[:terms, _SPEED] = readout[1 + _SPEED, _OUTPUT] = True
    readout[1 + _POSITION, _SPEED], layer[1 + _SPEED, 0] = False, terms is None
    prior = latent.fit.prior._replace(free=np.append(readout.T, layer))
    return replace(latent, fit=replace(latent.fit, prior=prior))
