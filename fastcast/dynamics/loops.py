"""Tells a P or PI controller from a direct effect, where both tie u[t] to y[t].

With no loop, an output's past says nothing more of the input than the inputs' own past does. With
one, that holds of the test signal instead, which is u less the controller's answer to y.
"""

from functools import cached_property

import numpy as np

from fastcast.support.checks import Array

# The gain and the test signal's filter are fitted in turn, this many times.
_ROUNDS = 3
# This share of each variance is added to it, since smooth signals have dependent lags.
_JITTER = 1e-10
# Lags that explain nothing gain 1 each in twice the log likelihood, and seldom this much more.
_CHANCE = 20


class LoopTest:
    """
    Args:
        gram: Of the outputs and the inputs, so many `lags` of the outputs, at least as many of the
            inputs, and a column of ones.
    """

    def __init__(self, gram: Array, outputs: int, inputs: int, lags: int) -> None:
        self._count = count = gram[-1, -1]
        covariance = (gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1] / count)) / (count - 1)
        self._covariance = covariance + _JITTER * np.diag(covariance.diagonal() + 1)
        # Where the covariance holds each lag, from 0, of each channel.
        columns, now = np.arange(len(covariance)), outputs + inputs
        y_past, u_past = columns[now : now + outputs * lags], columns[now + outputs * lags :]
        self._y = np.concatenate([columns[:outputs], y_past]).reshape(-1, outputs)
        self._u = np.concatenate([columns[outputs:now], u_past]).reshape(-1, inputs)

    def lead(self, output: int, input: int) -> float:
        """Twice the log likelihood ratio of a loop between these two over none."""
        return float(self._leads[input, output])

    def acts_later(self, output: int, input: int) -> bool:
        """Whether this input's past helps to forecast this output."""
        own, past = self._u[1:, input], np.append(self._y[1:], self._u[1:])
        last = self._factor(past, np.append(own, self._y[0, output]))[-1]
        return bool(self._count * (last[:-1] @ last[:-1]) > (len(own) + _CHANCE) * last[-1] ** 2)

    @cached_property
    def _leads(self) -> Array:
        """Of all pairs at once. Each signal is a row of weights on the lags, and leading axes are
        the input and the output."""
        covariance = np.array([self._of_pairs(each) for each in range(self._u.shape[1])])

        def regressed(wanted: Array, given: Array) -> Array:
            """A row with the coefficient of each of `given`."""
            spread = given @ covariance
            return np.linalg.solve(spread @ given.mT, spread @ wanted.mT).mT

        def residual(wanted: Array, given: Array) -> Array:
            return wanted - regressed(wanted, given) @ given

        def left_by_loop(u: Array, taps: Array) -> Array:
            """The surprise of the signal that is u less the best gain on each of these taps."""

            def answer(gains: Array) -> Array:
                return (gains @ taps.reshape(len(taps), -1)).reshape(*gains.shape[:2], *u.shape)

            signal = u + answer(any_loop[..., : len(taps)])
            for _ in range(_ROUNDS):
                weights = regressed(signal[..., :1, :], signal[..., 1:, :])
                whitener = np.concatenate([np.ones_like(weights[..., :1]), -weights], axis=-1)
                whitened_taps = (whitener[..., None, :] @ taps)[..., 0, :]
                signal = u - answer(regressed(whitener @ u, whitened_taps))
            return whitener @ signal

        y, u = np.eye(covariance.shape[-1]).reshape(2, len(self._y), -1)
        any_loop = residual(u[:1], np.vstack([y, u[1:]]))
        lefts = (
            residual(u[:1], u[1:]),
            residual(u[:1], np.vstack([y[1:], u[1:]])),
            any_loop,
            left_by_loop(u, y[None]),
            left_by_loop(u[:-1] - u[1:], np.array([y[:-1], y[1:]])),
        )
        alone, with_outputs, best, *controllers = np.log([x @ covariance @ x.mT for x in lefts])
        return self._count * (alone - with_outputs - np.minimum(*controllers) + best)[..., 0, 0]

    def _factor(self, given: Array, own: Array) -> Array:
        """The Cholesky factor of the covariance of `own`, given the other columns of `given`."""
        is_other = np.zeros(len(self._covariance), bool)
        is_other[given], is_other[own] = True, False
        order = np.append(np.flatnonzero(is_other), own)
        return np.linalg.cholesky(self._covariance[order][:, order])[-len(own) :, -len(own) :]

    def _of_pairs(self, input: int) -> Array:
        """For each output, the covariance of its lags from 0 and then the input's, given all else
        of the inputs."""
        lags, outputs = self._y.shape
        factor = self._factor(self._u.ravel(), np.append(self._y.T, self._u[:lags, input]))
        of_outputs, of_input = factor[:-lags].reshape(outputs, lags, -1), factor[None, -lags:]
        rows = np.concatenate([of_outputs, of_input.repeat(outputs, axis=0)], axis=1)
        return rows @ rows.mT
