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
        now: The outputs and then the inputs.
        past: So many `lags` of the outputs, and then at least as many of the inputs.
    """

    def __init__(self, now: Array, past: Array, outputs: int, lags: int) -> None:
        self._now, self._past = now, past
        # Where the covariance holds each lag, from 0, of each channel.
        columns = np.arange(now.shape[1] + past.shape[1])
        y_now, u_now, y_past, u_past = np.split(
            columns, [outputs, now.shape[1], now.shape[1] + outputs * lags]
        )
        self._y = np.vstack([y_now, y_past.reshape(lags, -1)])
        self._u = np.vstack([u_now, u_past.reshape(-1, len(u_now))])

    def lead(self, output: int, input: int) -> float:
        """Twice the log likelihood ratio of a loop between these two over none."""
        covariance = self._of_pair(output, input)

        def regressed(wanted: Array, given: Array) -> Array:
            """The coefficient of each of `given`. Each signal is a row of weights on the lags."""
            spread = given @ covariance
            return np.linalg.solve(spread @ given.T, spread @ wanted)

        def residual(wanted: Array, given: Array) -> Array:
            return wanted - regressed(wanted, given) @ given

        def left_by_loop(u: Array, taps: list[Array]) -> Array:
            """The surprise of the signal that is u less the best gain on each of these taps."""
            signal = u + np.tensordot(any_loop[: len(taps)], taps, 1)
            for _ in range(_ROUNDS):
                whitener = np.append(1, -regressed(signal[0], signal[1:]))
                signal = u - np.tensordot(regressed(whitener @ u, whitener @ taps), taps, 1)
            return whitener @ signal

        y, u = np.split(np.eye(len(covariance)), 2)
        any_loop = residual(u[0], np.vstack([y, u[1:]]))
        lefts = (
            residual(u[0], u[1:]),
            residual(u[0], np.vstack([y[1:], u[1:]])),
            any_loop,
            left_by_loop(u, [y]),
            left_by_loop(u[:-1] - u[1:], [y[:-1], y[1:]]),
        )
        alone, with_outputs, best, *controllers = np.log([x @ covariance @ x for x in lefts])
        return float(len(self._now) * (alone - with_outputs - min(controllers) + best))

    def acts_later(self, output: int, input: int) -> bool:
        """Whether this input's past helps to forecast this output."""
        own, past = self._u[1:, input], np.append(self._y[1:], self._u[1:])
        last = self._factor(past, np.append(own, self._y[0, output]))[-1]
        return bool(len(self._now) * (last[:-1] @ last[:-1]) > (len(own) + _CHANCE) * last[-1] ** 2)

    def _factor(self, given: Array, own: Array) -> Array:
        """The Cholesky factor of the covariance of `own`, given the other columns of `given`."""
        order = np.append(np.setdiff1d(given, own), own)
        return np.linalg.cholesky(self._covariance[np.ix_(order, order)])[-len(own) :, -len(own) :]

    @cached_property
    def _covariance(self) -> Array:
        covariance = np.cov(np.hstack([self._now, self._past]), rowvar=False)
        return covariance + _JITTER * np.diag(covariance.diagonal() + 1)

    def _of_pair(self, output: int, input: int) -> Array:
        """The covariance of the output's lags from 0 and then the input's, given all else of
        the inputs."""
        own = np.append(self._y[:, output], self._u[: len(self._y), input])
        factor = self._factor(self._u.ravel(), own)
        return factor @ factor.T
