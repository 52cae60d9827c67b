"""Paths of the sums of groups of series, in time and memory that large groups hardly add to.

Only each group's own distribution is asked for, so the groups share their random numbers: the n-th
series of each draws on the n-th *stream*. Where a group has more series than there are streams, the
tables of those on one stream are added up into a *bundle*. Its own noise is shrunk to what is left
of its series' noises when they are added, while the shared factors move it in full.
"""

from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fastcast.forecast.paths.dependence import Dependence, Scores
from fastcast.forecast.paths.marginals import KNOTS, expectation_weights, positions, variance_of
from fastcast.forecast.paths.sums import sum_by
from fastcast.support.checks import Array

PATHS = 1000
# The sum of so many noises is as good as normal.
_STREAMS = 32


class Bundles:
    """Collects the tables of some groups' series, and then draws the groups' paths.

    Args:
        groups, rows, lags: For each series, its group counted from 0, its row of the loadings, and
            how many rows before its group it starts.
    """

    def __init__(self, groups: Array, rows: Array, lags: Array, n_targets: int, horizon: int):
        is_usual = (rows < 0) & (lags == 0)
        turns = pd.Series(groups).groupby([groups, is_usual]).cumcount().to_numpy()
        parts = rows + 1, lags, turns % _STREAMS * is_usual, groups
        sizes = [each.max() + 1 for each in parts]
        codes, self._bundle_of = np.unique(np.ravel_multi_index(parts, sizes), return_inverse=True)
        *self._streams, self._groups = np.unravel_index(codes, sizes)
        self._is_mixed = np.bincount(self._bundle_of) > 1
        self._heights = np.zeros((len(codes), len(KNOTS), n_targets, horizon))
        # The sums of the series' deviations, and of their variances.
        self._spreads = np.zeros((len(codes), 2, n_targets, horizon))

    def add(self, series: slice, heights: Array) -> None:
        bundles, count = self._bundle_of[series], len(self._heights)
        self._heights += sum_by(bundles, np.moveaxis(heights, 2, 0), count)
        if self._is_mixed.any():
            variance = variance_of(heights).swapaxes(0, 1)
            self._spreads += sum_by(bundles, np.stack([np.sqrt(variance), variance], 1), count)

    def paths(self, noise: "Noise", unit: Array) -> Array:
        """(targets, steps, paths, groups): the heights, in each (targets, groups) `unit`."""
        _, _, n_targets, horizon = self._heights.shape
        paths = np.zeros((n_targets, horizon, PATHS, unit.shape[1]), np.float32)
        _, begins = np.unique(np.transpose(self._streams), axis=0, return_index=True)
        for own in map(slice, begins, [*begins[1:], None]):
            row, lag, turn = (int(each[own][0]) for each in self._streams)
            if lag == horizon:
                continue
            groups = self._groups[own]
            tables = self._heights[own].transpose(2, 3, 1, 0) / unit[:, None, None, groups]
            tables = np.ascontiguousarray(tables, np.float32)
            values = _looked_up(tables, noise.scores(row - 1, lag, turn))
            if self._is_mixed[own].any():
                deviation, variance = self._spreads[own].transpose(1, 2, 3, 0)[:, :, :, None]
                left = np.sqrt(variance) / np.where(deviation > 0, deviation, np.inf)
                values *= left.astype(np.float32)
                values += noise.given_factors(lag) @ (
                    tables * (1 - left).clip(0).astype(np.float32)
                )
            where = slice(None) if len(groups) == unit.shape[1] else groups
            paths[:, : horizon - lag, :, where] += values[:, lag:]
        return paths


class Noise:
    """The random numbers of each stream. They are the same in every call."""

    def __init__(self, dependence: Dependence, steps: slice) -> None:
        self._dependence, self._steps = dependence, steps
        self._factors = dependence.factors(PATHS, np.random.default_rng(0))
        self.given_factors = lru_cache(1)(self._given_factors)

    def scores(self, row: int, lag: int, turn: int) -> Array:
        """(targets, steps, paths)"""
        return _stratified(self._draw(row, lag, turn).whole[:, :, 0])

    def _given_factors(self, lag: int) -> Array:
        """(targets, steps, paths, knots): weights for the mean of a table, given the factors."""
        _, shared, share = (each[:, :, 0] for each in self._draw(-1, lag, 0))
        centre = np.sqrt(share) * _stratified(shared)
        return expectation_weights(centre, np.sqrt(1 - share)).astype(np.float32)

    def _draw(self, row: int, lag: int, turn: int) -> Scores:
        rng = np.random.default_rng([1, row + 1, lag, turn])
        return self._dependence.scores(np.array([row]), self._factors, self._steps, lag, rng)


def _stratified(scores: Array) -> Array:
    """Evenly spaced quantiles in the order of the scores, so that luck moves no single step."""
    result = np.empty_like(scores)
    np.put_along_axis(result, scores.argsort(), ndtri((np.arange(PATHS) + 0.5) / PATHS), -1)
    return result


def _looked_up(tables: Array, scores: Array) -> Array:
    """(targets, steps, paths, bundles), from (targets, steps, knots, bundles)."""
    below, onward = positions(scores)
    below += len(KNOTS) * np.arange(scores[..., 0].size).reshape(*scores.shape[:2], 1)
    flat = tables.reshape(-1, tables.shape[3])
    values = np.diff(flat, axis=0).take(below, axis=0)
    values *= onward[..., None]
    values += flat.take(below, axis=0)
    return values
