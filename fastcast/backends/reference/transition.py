"""Stepping and linearising a transition, written as its formulas."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastcast.backends.reference.rows import ACTIVATIONS, monomial_factors
from fastcast.plans.rows import ELM, MONOMIALS
from fastcast.plans.transition import Transition
from fastcast.support.checks import Array

# Each activation's derivative, in terms of its input z and its output h.
SLOPES: dict[str, Callable[[Array, Array], Array]] = {
    "tanh": lambda z, h: 1 - h * h,
    "sigmoid": lambda z, h: h * (1 - h),
    "relu": lambda z, h: 1.0 * (z > 0),
    "sin": lambda z, h: np.cos(z),
    "identity": lambda z, h: np.ones_like(z),
    "cube": lambda z, h: 3 * z * z,
}
# Sensitivities are formed for this many values at a time.
_BLOCK_VALUES = 2**19


class ReferenceTransition:
    def __init__(self, plan: Transition) -> None:
        self.plan, self._readout = plan, plan.row.readout_rows()

    def simulate(
        self, y_past: Array, u_past: Array, u: Array, out: Array, valid_steps: Array, threads: int
    ) -> None:
        plan, width = self.plan, self.plan.width
        ys, us = np.hstack([y_past, np.zeros_like(out)]), np.hstack([u_past, u])
        alive, valid_steps[:] = np.ones(len(out), bool), 0
        for step in range(out.shape[1] // width):
            at = y_past.shape[1] + step * width
            with np.errstate(over="ignore", invalid="ignore"):
                y = self.terms(self.regressors(ys, us, np.array(step))) @ self._readout
                y += ys[:, at - width : at] if plan.difference else 0
            alive &= (np.abs(y) <= plan.limit).all(axis=1)
            ys[alive, at : at + width] = y[alive]
            valid_steps += alive
            if not alive.any():
                break
        out[...] = ys[:, y_past.shape[1] :]

    def slopes(self, y: Array, u: Array, steps: int) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return self._slopes(self.regressors(y, u, np.arange(steps)))

    def normal_equations(
        self, y: Array, u: Array, errors: Array, gain: Array, lengths: Array, trains_nodes: bool
    ) -> tuple[Array, Array]:
        plan = self.plan
        weights, starts = len(plan.weights(trains_nodes)), plan.n_starts
        columns = weights + 1 + starts
        gram, by_start = np.zeros((weights + 1, weights + 1)), np.zeros((len(y), starts, columns))
        block = max(1, _BLOCK_VALUES // (columns * plan.width))
        for run, length in enumerate(lengths):
            history = np.eye(plan.y_depth * plan.width, columns, weights + 1)
            for first in range(0, length, block):
                steps = np.arange(first, min(first + block, length))
                x = self.regressors(y[run], u[run], steps)
                rows = np.vstack([history, self._direct(x, trains_nodes, columns)])
                with np.errstate(over="ignore", invalid="ignore"):
                    self.propagate(rows, self._slopes(x), plan.taps[0], plan.difference)
                    now = rows[len(history) :].reshape(len(x), plan.width, columns)
                    jacobian, history = now[:, plan.latent :].copy(), rows[len(x) * plan.width :]
                    jacobian[..., weights] = errors[run, steps]
                    jacobian = (jacobian * gain[:, None])[~np.isnan(errors[run, steps])]
                    sums = jacobian.T @ jacobian
                    gram += sums[: weights + 1, : weights + 1]
                    by_start[run] += sums[weights + 1 :]
        return gram, by_start

    @staticmethod
    def propagate(rows: Array, slopes: Array, taps: Array, difference: bool) -> None:
        """The chain rule, in place: `rows` are a history's sensitivities, then direct ones."""
        steps, width = slopes.shape[:2]
        for step in range(steps):
            at = len(rows) - (steps - step) * width
            rows[at : at + width] += slopes[step, :, : len(taps)] @ rows[at + taps]
            rows[at : at + width] += rows[at - width : at] if difference else 0

    def gradients(
        self, y: Array, u: Array, errors: Array, gain: Array, lengths: Array, trains_nodes: bool
    ) -> tuple[Array, Array]:
        plan, width, layer = self.plan, self.plan.width, self.plan.row.expansion
        by_weights = np.zeros(len(plan.weights(trains_nodes)))
        by_start, block = (
            np.zeros((len(y), plan.n_starts)),
            max(1, _BLOCK_VALUES // len(by_weights)),
        )
        for run, length in enumerate(lengths):
            pulls = np.zeros((plan.y_depth + length, width))
            known = errors[run, :length]
            with np.errstate(over="ignore", invalid="ignore"):
                pulls[plan.y_depth :, plan.latent :] = np.where(np.isnan(known), 0, known) * gain**2
                for last in range(length, 0, -block):
                    x = self.regressors(y[run], u[run], np.arange(max(0, last - block), last))
                    rows, terms = pulls[: plan.y_depth + last], self.terms(x)
                    self.pull_back(rows.ravel(), self._slopes(x), plan.taps[0], plan.difference)
                    sums = [rows[-len(x) :].T @ terms]
                    if trains_nodes and isinstance(layer, ELM):
                        on_nodes = rows[-len(x) :, None] @ self._through_nodes(layer, x)
                        sums.append(terms[:, : 1 + layer.n_inputs].T @ on_nodes[:, 0])
                    by_weights += np.concatenate(sums, axis=None)
            by_start[run] = pulls.ravel()[: plan.n_starts]
        return by_weights, by_start

    @staticmethod
    def pull_back(pulls: Array, slopes: Array, taps: Array, difference: bool) -> None:
        """The chain rule backward, in place, through the last steps of a run's flat `pulls`."""
        steps, width = slopes.shape[:2]
        for step in reversed(range(steps)):
            at = len(pulls) - (steps - step) * width
            pulls[at + taps] += pulls[at : at + width] @ slopes[step, :, : len(taps)]
            pulls[at - width : at] += pulls[at : at + width] if difference else 0

    def regressors(self, y: Array, u: Array, steps: Array) -> Array:
        """Scaled, at these steps of flat runs that begin with their histories."""
        plan, (y_taps, u_taps), scaling = self.plan, self.plan.taps, self.plan.row.scaling
        y_now = (plan.y_depth + steps[..., None]) * plan.width
        u_now = (plan.u_depth + steps[..., None]) * plan.u_channels
        x = np.concatenate([y[..., y_now + y_taps], u[..., u_now + u_taps]], axis=-1)
        return (x - scaling.mean) / scaling.scale if scaling else x

    def terms(self, x: Array) -> Array:
        """1, and the features other than a constant."""
        one, expansion = np.ones((*x.shape[:-1], 1)), self.plan.row.expansion
        if isinstance(expansion, MONOMIALS):
            return np.concatenate([x, one], axis=-1)[..., self._factors].prod(axis=-1)
        nodes = [self._nodes(expansion, x)[1]] if isinstance(expansion, ELM) else []
        return np.concatenate([one, x, *nodes], axis=-1)

    def _slopes(self, x: Array) -> Array:
        expansion, scaling, n = self.plan.row.expansion, self.plan.row.scaling, x.shape[-1]
        slopes = np.zeros((*x.shape[:-1], self.plan.width, n))
        if isinstance(expansion, MONOMIALS):
            factors = np.concatenate([x, np.ones((*x.shape[:-1], 1))], axis=-1)[..., self._factors]
            for place, by_input in enumerate(self._weights_by_factor):
                others = np.delete(factors, place, axis=-1).prod(axis=-1)
                slopes += (others @ by_input).reshape(slopes.shape)
        else:
            slopes += self._readout[1 : 1 + n].T
        if isinstance(expansion, ELM):
            slopes += self._through_nodes(expansion, x) @ expansion.weights.T
        return slopes / scaling.scale if scaling else slopes

    def _direct(self, x: Array, trains_nodes: bool, columns: int) -> Array:
        """The derivatives of each column of each row by the weights, at fixed regressors."""
        width, terms, layer = self.plan.width, self.terms(x), self.plan.row.expansion
        direct, count = np.zeros((len(x), width, columns)), terms.shape[1]
        for k in range(width):
            direct[:, k, k * count : (k + 1) * count] = terms
        if trains_nodes and isinstance(layer, ELM):
            through, nodes = self._through_nodes(layer, x), len(layer.bias)
            for i in range(1 + layer.n_inputs):
                at = width * count + i * nodes
                direct[..., at : at + nodes] = through * terms[:, i, None, None]
        return direct.reshape(-1, columns)

    @staticmethod
    def _nodes(layer: ELM, x: Array) -> tuple[Array, Array]:
        z, activation = x @ layer.weights + layer.bias, layer.activation
        return z, (activation if callable(activation) else ACTIVATIONS[activation])(z)

    def _through_nodes(self, layer: ELM, x: Array) -> Array:
        """(..., width, nodes): the slope of each column by each node's input."""
        if callable(layer.activation):
            raise ValueError(f"A Jacobian needs one of the activations {', '.join(SLOPES)}.")
        slopes = SLOPES[layer.activation](*self._nodes(layer, x))
        return self._readout[1 + layer.n_inputs :].T * slopes[..., None, :]

    @cached_property
    def _factors(self) -> Array:
        """(terms, degree): the inputs that each term multiplies, padded with the constant 1."""
        expansion = self.plan.row.expansion
        assert isinstance(expansion, MONOMIALS)
        terms = [(), *filter(None, monomial_factors(expansion))]
        degree, one = max(map(len, terms)), (expansion.n_inputs,)
        return np.array([term + one * (degree - len(term)) for term in terms], np.int64)

    @cached_property
    def _weights_by_factor(self) -> list[Array]:
        """For each place in a product, the terms' weights spread over (columns, inputs)."""
        inputs = np.arange(self.plan.row.n_inputs)
        return [
            (self._readout[:, :, None] * (at[:, None] == inputs)[:, None]).reshape(len(at), -1)
            for at in self._factors.T
        ]
