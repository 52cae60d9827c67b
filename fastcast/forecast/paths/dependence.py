"""How errors move together: a Gaussian copula over steps, targets and series."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.series.ids import match_ids
from fastcast.support.checks import Array


@record("step_covariance")
class StepCovariance:
    """A covariance over targets and steps, whose size grows only linearly with the horizon.

    The horizon is cut into blocks, which are single steps if it is short. The blocks' means have a
    full covariance. Faster changes are cosine waves, which are independent of one another.

    Attributes:
        slow: (targets, blocks, targets * blocks): a root of the covariance of the blocks' means.
        fast: (targets, horizon - blocks): the deviation of each faster wave.
        mixing: A root of the correlation between the targets in those waves.
    """

    slow: Array
    fast: Array
    mixing: Array

    def __post_init__(self) -> None:
        rank = int(np.prod(self.slow.shape[:2]))
        expect_array(self.slow, "the covariance of the steps", None, None, rank)
        expect_array(self.fast, "the spectrum of the errors", len(self.slow), None)
        expect_array(self.mixing, "the targets' correlation", len(self.slow), len(self.slow))

    @cached_property
    def variance(self) -> Array:
        """(targets, horizon)"""
        slow = self._in_steps(self.slow, np.zeros((*self.fast.shape, self.slow.shape[2])))
        power, horizon = np.pad(self.fast**2, ((0, 0), (self.slow.shape[1], 0))), slow.shape[1]
        # A squared cosine is a constant plus a wave of twice the frequency.
        waves = np.fft.ifft(power * np.exp(1j * np.pi * np.arange(horizon) / horizon)).real
        return (slow**2).sum(axis=2) + power.mean(axis=1, keepdims=True) + waves

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """(targets, horizon, count)"""
        slow = self.slow @ rng.standard_normal((self.slow.shape[2], count), np.float32)
        fast = np.tensordot(
            self.mixing, rng.standard_normal((*self.fast.shape, count), np.float32), 1
        )
        return self._in_steps(slow, fast * self.fast[..., None])

    def _in_steps(self, means: Array, waves: Array) -> Array:
        if not waves.shape[1]:
            return means
        from scipy.fft import dct, idct  # Loading a model must not import SciPy.

        slow = dct(means, axis=1, norm="ortho") * (1 + waves.shape[1] / means.shape[1]) ** 0.5
        return idct(np.concatenate([slow, waves], axis=1), axis=1, norm="ortho")


class Scores(NamedTuple):
    """(targets, steps, series, paths)

    Attributes:
        whole, shared: Standard normal scores, and the factors' part of them, standardised too.
        share: The factors' share of the variance, which is the same in every path.
    """

    whole: Array
    shared: Array
    share: Array


@record("dependence")
class Dependence:
    """A series' normal scores are its loadings times some shared factors, plus noise of its own.

    Attributes:
        shared, own: The covariance of each factor, and of a series' own noise. They differ because
            what series share, such as the weather, tends to last longer.
        ids: The series that have loadings of their own.
        loadings: (ids + 1, factors). The last row is for all other series.
        is_assumed: No two series had held-back errors at the same time, so that row is a guess.
    """

    shared: StepCovariance
    own: StepCovariance
    ids: Array
    n_factors: int
    loadings: Array
    is_assumed: bool

    def __post_init__(self) -> None:
        expect_array(self.loadings, "the loadings", len(self.ids) + 1, self.n_factors)
        expect(((self.loadings**2).sum(axis=1) < 1).all(), "the loadings are too large")

    def check(self, n_targets: int, horizon: int) -> None:
        for each in (self.shared, self.own):
            shape = len(each.slow), each.slow.shape[1] + each.fast.shape[1]
            expect(shape == (n_targets, horizon), "the dependence does not fit")

    def rows_of(self, ids: Array) -> Array:
        """Each series' row of the loadings; -1 is the last."""
        return match_ids(self.ids, ids)

    def factors(self, n: int, rng: np.random.Generator) -> Array:
        """(targets, horizon, factors, n)"""
        draws = self.shared.draw(self.n_factors * n, rng)
        return draws.reshape(*draws.shape[:2], -1, n)

    def scores(
        self, rows: Array, factors: Array, steps: slice, lag: int, rng: np.random.Generator
    ) -> Scores:
        """For series that end `lag` rows before the newest."""
        loadings, kept = self.loadings[rows], np.arange(factors.shape[1])[steps]
        # The series share what happens at the same time, which is a later step for a stale one.
        moved = np.roll(kept, lag if lag < len(kept) else 0)
        share = (loadings**2).sum(axis=1, keepdims=True)
        shared = share * self.shared.variance[:, moved, None, None]
        weight = shared / (shared + (1 - share) * self.own.variance[:, kept, None, None])
        common = loadings @ factors[:, moved] / np.sqrt(shared, dtype=np.float32)
        own = self.own.draw(len(rows) * factors.shape[3], rng)[:, steps].reshape(common.shape)
        own *= np.sqrt((1 - weight) / self.own.variance[:, kept, None, None], dtype=np.float32)
        own += np.sqrt(weight, dtype=np.float32) * common
        return Scores(own, common, weight)
