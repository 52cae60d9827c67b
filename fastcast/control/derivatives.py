"""Analytic derivatives of a plan's next output."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastcast.backends import Runner
from fastcast.plans import monomials
from fastcast.plans.dynamics import DynamicsPlan
from fastcast.plans.rows import ELM, Polynomial, RowPlan
from fastcast.support.checks import Array

_ONE = np.ones(1)
# From the node's input z and its output h.
_SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "tanh": lambda z, h: 1 - h * h,
    "sigmoid": lambda z, h: h * (1 - h),
    "relu": lambda z, h: z > 0,
    "sin": lambda z, h: np.cos(z),
    "identity": lambda z, h: np.ones_like(z),
}


class Differentiator:
    def __init__(self, plan: DynamicsPlan) -> None:
        self._plan, self._expansion, scaling = plan, plan.row.expansion, plan.row.scaling
        if isinstance(self._expansion, ELM) and callable(self._expansion.activation):
            raise ValueError(f"A Jacobian needs one of the activations {', '.join(_SLOPES)}.")
        self._mean: Array | float = scaling.mean if scaling else 0.0
        self._scale: Array | float = scaling.scale if scaling else 1.0
        self._expand = Runner(RowPlan(self._expansion))

    def __call__(self, taps: Array, weights: Array) -> tuple[Array, Array]:
        """`weights` is (outputs, features), and `taps` the inputs of the plan's row function."""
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

    def _row_slopes(self, x: Array, weights: Array) -> Array:
        features, expansion, n = self._expand.run(x[None])[0], self._expansion, len(x)
        if isinstance(expansion, ELM):
            z = x @ expansion.weights + expansion.bias
            slope = _SLOPES[str(expansion.activation)](z, features[n:])
            return weights[:, :n] + (weights[:, n:] * slope) @ expansion.weights.T
        power, lowered = self._power_rule
        return weights @ (power * np.concatenate([features, _ONE]).take(lowered))

    @cached_property
    def _power_rule(self) -> tuple[Array, Array]:
        """(features, inputs): each power, and the column with one power less, or -1 for 1."""
        assert isinstance(self._expansion, Polynomial)
        powers = monomials.powers(self._expansion)
        column_of = {row.tobytes(): at for at, row in enumerate(powers)}
        unit, lowered = np.eye(powers.shape[1], dtype=powers.dtype), np.full(powers.shape, -1)
        for column, variable in np.argwhere(powers):
            one_less = powers[column] - unit[variable]
            lowered[column, variable] = column_of.get(one_less.tobytes(), -1)
        return powers.astype(np.float64), lowered
