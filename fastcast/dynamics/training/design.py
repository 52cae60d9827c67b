"""A lagged model before it has weights: what it reads, and its features."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastcast.dynamics.training.segments import Spans
from fastcast.dynamics.trajectories import Trajectories
from fastcast.features.base import FeatureMap, expansion_of
from fastcast.plans.factor import Factor
from fastcast.plans.rows import Readout, RowPlan
from fastcast.plans.transition import Transition
from fastcast.ridge.factoring import qr_factor, require_room
from fastcast.ridge.rows import RowBlock, Rows, standard_scaling
from fastcast.support.checks import Array

# A run has diverged once it is this many times larger than any training value.
_DIVERGED = 1e6


class Regressors(NamedTuple):
    """As in `Transition`."""

    lags: tuple[int, ...]
    input_lags: tuple[int, ...]
    used: Array | None = None

    @classmethod
    def by_channel(
        cls, outputs: list[tuple[int, ...]], inputs: list[tuple[int, ...]]
    ) -> "Regressors":
        lags = [tuple(sorted(set().union(*each))) for each in (outputs, inputs)]
        pairs = zip(lags, (outputs, inputs), strict=True)
        used = np.array([lag in own for each, side in pairs for lag in each for own in side], bool)
        return cls(lags[0], lags[1], None if used.all() else used)

    @property
    def depth(self) -> int:
        return max((0, *self.lags, *self.input_lags))

    def mask(self, data: Trajectories) -> Array:
        p, m = data.channels
        size = len(self.lags) * p + len(self.input_lags) * m
        return np.ones(size, bool) if self.used is None else self.used


@dataclass(frozen=True)
class Design:
    """`terms` is as in `Transition`."""

    data: Trajectories
    regressors: Regressors
    difference: bool
    features: RowPlan
    terms: Array | None = None

    @classmethod
    def of(
        cls,
        data: Trajectories,
        regressors: Regressors,
        features: FeatureMap | None,
        difference: bool,
        standardize: bool = True,
    ) -> "Design":
        n_inputs = int(regressors.mask(data).sum())
        design = cls(data, regressors, difference, RowPlan(expansion_of(features, n_inputs)))
        rows = design.rows(Spans.after(data, design.depth))
        require_room(design.features, rows)
        scaling = standard_scaling(rows, n_inputs) if standardize else None
        return replace(design, features=replace(design.features, scaling=scaling))

    @property
    def depth(self) -> int:
        return max(int(self.difference), self.regressors.depth)

    def rows(self, spans: Spans) -> Rows:
        data, rows = self.data, spans.rows()

        def read(part: slice) -> RowBlock:
            at = rows[part]
            target = data.y[at] - data.y[at - 1] if self.difference else data.y[at]
            return RowBlock(data.delayed(at, *self.regressors), target)

        return Rows(len(rows), data.channels[0], read)

    def factor(self, spans: Spans, start: Factor | None = None) -> Factor:
        """A feature that is not among the terms has a column of zeros, and so gets no weight."""
        factor = qr_factor(self.features, self.rows(spans), start)
        if self.terms is None:
            return factor
        kept = np.append(self.terms, np.ones(self.data.channels[0], bool))
        return replace(factor, triangle=factor.triangle * kept)

    def plan(self, readout: Readout | None) -> Transition:
        (lags, input_lags, used), row = self.regressors, replace(self.features, readout=readout)
        limit = _DIVERGED * (float(np.abs(self.data.limits[:, : row.n_outputs]).max()) or 1.0)
        inputs = self.data.channels[1]
        return Transition(
            row, lags, input_lags, inputs, self.difference, limit, used=used, terms=self.terms
        )
