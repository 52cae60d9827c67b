"""Writing a table of covariates into the series of a panel."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastcast.series.covariate_table import CovariateTable
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges


class Timelines(NamedTuple):
    """Series that read the same covariates share a timeline, which is looked up once.

    Attributes:
        groups, first, lengths: Of each timeline.
        of_series: The timeline of each series.
    """

    groups: Array
    first: Array
    lengths: Array
    of_series: Array

    @classmethod
    def of(
        cls, schema: Schema, panel: Panel, table: CovariateTable, apart: Array | int = 0
    ) -> "Timelines":
        """Series that differ in `apart` share none."""
        groups = table.groups_of(schema.join_keys(panel.ids), len(panel.ids))
        which = np.zeros(len(groups), np.int64)
        for each in (groups, panel.first % panel.step, apart + 0 * groups):
            codes, distinct = pd.factorize(each)
            which = pd.factorize(which * len(distinct) + codes)[0]
        own, first, end = np.empty((3, which.max() + 1), np.int64)
        own[which], first[which], end[which] = groups, panel.first, panel.first
        np.minimum.at(first, which, panel.first)
        np.maximum.at(end, which, panel.first + panel.lengths * panel.step)
        return cls(own, first, (end - first) // panel.step, which)

    def rows(self, step: int) -> tuple[Array, Array]:
        """The group and the tick of every row of the timelines, end to end."""
        ages = concatenated_ranges(0 * self.lengths, self.lengths)
        return self.groups.repeat(self.lengths), self.first.repeat(self.lengths) + ages * step

    def rows_of(self, panel: Panel) -> Array:
        """For each row of the panel, its row in the timelines."""
        starts, own = np.cumsum(self.lengths) - self.lengths, self.of_series
        return concatenated_ranges(
            starts[own] + (panel.first - self.first[own]) // panel.step, panel.lengths
        )


def published_values(
    schema: Schema, panel: Panel, table: CovariateTable, moments: Array | None
) -> Array:
    """(the table's channels, rows): what had been published by the moment of each series."""
    moments = moments if table.has_publications else None
    lines = Timelines.of(schema, panel, table, 0 if moments is None else moments)
    if moments is not None:
        shared = np.empty_like(lines.first)
        shared[lines.of_series] = moments
        moments = shared.repeat(lines.lengths)
    values = table.at(schema.axis, *lines.rows(panel.step), moments)
    return values.take(lines.rows_of(panel), axis=1)


def write_over(panel: Panel, channels: tuple[int, ...], values: Array) -> None:
    """Changes these channels in place, but for where `values` has a hole."""
    for channel, own in zip(channels, values, strict=True):
        np.copyto(panel.values[channel], own, where=~np.isnan(own))
