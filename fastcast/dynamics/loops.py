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
        self._now, self._past, self._outputs, self._lags = now, past, outputs, lags

    def lead(self, output: int, input: int) -> float:
        """Twice the log likelihood ratio of a loop between these two over none."""
        covariance = self._of_pair(output, input)

        def residual(wanted: Array, given: Array) -> Array:
            """What regression leaves of `wanted`. Each signal is a row of weights on the lags."""
            spread = given @ covariance
            return wanted - np.linalg.solve(spread @ given.T, spread @ wanted) @ given

        def left_by_loop(u: Array, taps: list[Array]) -> Array:
            """The surprise of the signal that is u less the best gain on each of these taps."""
            signal = u + np.tensordot(any_loop[: len(taps)], taps, 1)
            for _ in range(_ROUNDS):
                spread = signal[1:] @ covariance
                whitener = np.append(1, -np.linalg.solve(spread @ signal[1:].T, spread @ signal[0]))
                left = residual(whitener @ u, whitener @ taps)
                gains = np.linalg.lstsq((whitener @ taps).T, left - whitener @ u)[0]
                signal = u + np.tensordot(gains, taps, 1)
            return left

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
        channels, size = self._now.shape[1], len(self._covariance)
        first = channels + self._outputs * self._lags
        own = np.arange(first + input, size, channels - self._outputs)
        last = self._factor(np.arange(channels, size), np.append(own, output))[-1]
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
        p, channels, lags = self._outputs, self._now.shape[1], np.arange(self._lags)
        first = channels + p * self._lags
        own = np.r_[output, channels + output + p * lags]
        own = np.r_[own, p + input, first + input + (channels - p) * lags]
        factor = self._factor(np.r_[p:channels, first : len(self._covariance)], own)
        return factor @ factor.T
