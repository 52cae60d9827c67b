"""An axis with friction: the output integrates a speed, which the inputs drive against a curve of
that speed alone.

The general search seldom finds so steep a curve, and its nodes, which read everything, can learn a
repeated motion by heart. The data are standardised.
"""

from dataclasses import replace

import numpy as np

from fastcast.dynamics.training.course import STEPS, Course, Entrant, Settings, by_score
from fastcast.dynamics.training.latent import Latent
from fastcast.dynamics.training.segments import Segments
from fastcast.dynamics.training.structure import Structure

# The steepness of dry friction at rest, for a speed whose usual size is 1. Training changes it only
# slowly, so it is raised through these.
_STEEPNESSES = (4, 12, 40, 130)
# The poles of the speed that training starts from.
_POLES = (0.8, 0.98, 0.998)
# The steps before friction joins in. With more, the pole drifts to 1 to make up for it.
_DRIVE_STEPS = 3
# The bias and the steepness of the curve's other nodes, which stay as they are: a drag for each
# direction, and a dip after breaking away.
_BENDS = ((1, 1), (-1, 1), (0, 3))
# Friction hides an integrator from a linear model, but leaves it a time constant of this many rows.
_SLOW = 100
# Friction must halve the error of the linear model, or the plant is something else.
_CLEAR_GAIN = 2 * np.log(2)
# Rows and columns of the readout, whose rows begin with the constant.
_SPEED, _POSITION, _OUTPUT = 0, 1, 2


def fitted_axis(linear: Entrant, course: Course, settings: Settings) -> Entrant | None:
    """The best such model, or None if the settings or the linear model rule it out, or if it
    shows no clear friction."""
    structure = linear.latent.structure
    is_allowed = settings.states in (None, 2) and settings.nodes is None
    if not (is_allowed and "tanh" in settings.activations and settings.lags):
        return None
    if course.split.data.channels[0] > 1 or not np.isfinite(linear.latent.fit.error):
        return None
    if structure.nodes or np.abs(structure.poles() - 1).min() > 1 / _SLOW:
        return None

    # The speed and the position each take a row to pass an input on.
    pairs = zip(linear.lags, settings.lags, strict=True)
    lags = tuple(max(lag - 2, allowed.shortest) for lag, allowed in pairs)
    fits = [_at_rest(linear.latent, pole, course.training(lags)) for pole in _POLES]
    for nodes, steps in ((0, _DRIVE_STEPS), (1, STEPS)):
        fits = [_trainable(each, len(each.structure.layer) + nodes).trained(steps) for each in fits]
    latent, field = min(fits, key=lambda each: each.fit.error), []
    for steepness in _STEEPNESSES:
        layer = latent.structure.layer.copy()
        layer[1 + _SPEED, 0] = steepness
        steeper = replace(latent.structure, layer=layer)
        latent = Latent.as_given(steeper, latent.fit.segments, latent.fit.starts)
        field.append(course.judged(Entrant(_trainable(latent, None), lags), 2 * STEPS))
        latent = field[-1].latent
    best = min(field, key=by_score)
    # A gentle curve of the speed more likely stands in for one of the input.
    is_dry = abs(best.latent.structure.layer[1 + _SPEED, 0]) > _STEEPNESSES[0]
    return best if is_dry and best.score < linear.score - _CLEAR_GAIN else None


def _at_rest(linear: Latent, pole: float, segments: Segments) -> Latent:
    """With the linear model's usual speed, but no drive and no friction yet."""
    fit, old = linear.fit, linear.structure
    runs = fit.runs.rows.reshape(len(fit.starts), -1, fit.plan.width)[:, 1:, -1]
    layer = np.zeros((len(old.layer) - old.states + 2, 1 + len(_BENDS)))
    layer[:2] = np.transpose([(0, _STEEPNESSES[0]), *_BENDS])
    readout = np.zeros((sum(layer.shape), 3))
    readout[1 + _SPEED, :_OUTPUT] = pole, np.sqrt(np.square(np.diff(runs)).mean())
    readout[1 + _POSITION, _POSITION:] = 1
    starts = np.column_stack([np.zeros(len(runs)), runs[:, 0]])
    return Latent.as_given(Structure(readout, layer, 2, "tanh", 1), segments, starts)


def _trainable(latent: Latent, terms: int | None) -> Latent:
    """Trains only what this many terms add to the speed, and how far the output leads the position.
    None means all terms, and the steepness too."""
    structure = latent.structure
    readout, layer = np.zeros(structure.readout.shape, bool), np.zeros(structure.layer.shape, bool)
    readout[:terms, _SPEED] = readout[1 + _SPEED, _OUTPUT] = True
    readout[1 + _POSITION, _SPEED], layer[1 + _SPEED, 0] = False, terms is None
    prior = latent.fit.prior._replace(free=np.append(readout.T, layer))
    return replace(latent, fit=replace(latent.fit, prior=prior))
