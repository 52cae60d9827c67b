"""Analytic derivatives of a plan's next output."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastcast.backends import RowEvaluator
from fastcast.plans import monomials
from fastcast.plans.dynamics import DynamicsPlan
from fastcast.plans.rows import ELM, Expansion, Polynomial, RowPlan
from fastcast.support.checks import Array

_ONE = np.ones(1)
# Each activation's derivative, in terms of its input z and its output h.
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "tanh": lambda z, h: 1 - h * h,
    "sigmoid": lambda z, h: h * (1 - h),
    "relu": lambda z, h: z > 0,
    "sin": lambda z, h: np.cos(z),
    "identity": lambda z, h: np.ones_like(z),
}


class Jacobian:
    def __init__(self, plan: DynamicsPlan) -> None:
        self._plan, scaling = plan, plan.row.scaling
        self._row_slopes = _slope_rule(plan.row.expansion)
        self._mean: Array | float = scaling.mean if scaling else 0.0
        self._scale: Array | float = scaling.scale if scaling else 1.0

    def __call__(self, taps: Array, weights: Array) -> tuple[Array, Array]:
        """Differentiates at the regressors `taps`, with (outputs, features) readout `weights`."""
        plan, n = self._plan, self._plan.y_channels
        slopes = self._row_slopes((taps - self._mean) / self._scale, weights) / self._scale
        by_y = slopes[:, : len(plan.lags) * n].reshape(n, len(plan.lags), n)
        by_u = slopes[:, len(plan.lags) * n :].reshape(n, len(plan.input_lags), plan.u_channels)
        if plan.difference:
            if 1 not in plan.lags:
                by_y = np.hstack([by_y, np.zeros((n, 1, n))])
            by_y[:, (*plan.lags, 1).index(1)] += np.eye(n)
        if plan.reduction:
            encoder, decoder = plan.reduction.encoder.readout, plan.reduction.decoder.readout
            assert encoder and decoder
            by_y = np.tensordot(decoder.weights.T, by_y @ encoder.weights.T, 1)
            by_u = np.tensordot(decoder.weights.T, by_u, 1)
        return by_y, by_u


def _slope_rule(expansion: Expansion) -> Callable[[Array, Array], Array]:
    """A function from scaled inputs and (outputs, features) weights to (outputs, inputs) slopes."""
    expand = RowEvaluator(RowPlan(expansion))
    match expansion:
        case Polynomial():
            return partial(_polynomial_slopes, expand, *_power_rule(expansion))
        case ELM():
            if not expansion.has_kernel:
                raise ValueError(f"A Jacobian needs one of the activations {', '.join(_SLOPES)}.")
            return partial(_elm_slopes, expand, expansion)
    return lambda x, weights: weights


def _elm_slopes(expand: RowEvaluator, elm: ELM, x: Array, weights: Array) -> Array:
    n, z = len(x), x @ elm.weights + elm.bias
    slope = _SLOPES[str(elm.activation)](z, expand.run(x[None])[0, n:])
    return weights[:, :n] + (weights[:, n:] * slope) @ elm.weights.T


def _polynomial_slopes(
    expand: RowEvaluator, powers: Array, lowered: Array, x: Array, weights: Array
) -> Array:
    return weights @ (powers * np.concatenate([expand.run(x[None])[0], _ONE]).take(lowered))


def _power_rule(polynomial: Polynomial) -> tuple[Array, Array]:
    """Two (features, inputs) tables: each exponent, and the column in which that exponent is one
    less. Column -1 stands for the constant 1."""
    powers = monomials.powers(polynomial)
    column_of = {row.tobytes(): at for at, row in enumerate(powers)}
    unit, lowered = np.eye(powers.shape[1], dtype=powers.dtype), np.full(powers.shape, -1)
    for column, variable in np.argwhere(powers):
        one_less = powers[column] - unit[variable]
        lowered[column, variable] = column_of.get(one_less.tobytes(), -1)
    return powers.astype(np.float64), lowered
