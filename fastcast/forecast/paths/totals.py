"""Totals over series, and their sums, means and peaks over periods."""

from collections.abc import Hashable, Iterator
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fastcast.forecast.outputs import Outputs
from fastcast.forecast.paths.marginals import AT_KNOTS, TABLE_STEPS, tables_of
from fastcast.forecast.paths.outlook import Outlook
from fastcast.forecast.paths.periods import find_periods
from fastcast.forecast.paths.simulation import PATHS, Bundles, Noise
from fastcast.forecast.paths.sums import sum_by
from fastcast.forecast.status import Status
from fastcast.forecast.task import Forecast
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges, slices
from fastcast.support.notices import note

HOWS = {"sum": np.sum, "mean": np.mean, "max": np.max}
# The paths of a block of groups have about so many values.
_BLOCK_VALUES = 2**23
# A step that lies so many units below a peak is out of the running, yet within single precision.
_FAR = 1e30
# A total has the first that applies. Below these two, it has the first of any of its series.
_INCOMPLETE = ["missing_series", "partial_period"]
TotalStatus = IntEnum(  # type: ignore[misc]
    "TotalStatus",
    [Status(0).name, *_INCOMPLETE, *(each.name for each in list(Status)[1:])],
    start=0,
)


def aggregate(
    outlook: Outlook, how: str, by: list[Hashable], per: int | pd.DateOffset, outputs: Outputs
) -> Any:
    """Group after group, each with the periods of its newest series' forecast."""
    schema, groups = outlook.writer.schema, _groups(outlook, by)
    totals = _Totals(outlook, groups, how, outputs.probabilities, how == "max" and per != 1)
    spans = np.column_stack([outlook.first, outlook.counts])[totals.newest]
    spans, span_of = np.unique(spans, axis=0, return_inverse=True)
    periods = find_periods(per, spans[:, 0], spans[:, 1], outlook.writer)
    lengths, span_of = periods.is_first.sum(axis=1), span_of.ravel()
    counts = lengths[span_of]
    first_rows = np.cumsum(counts) - counts
    period = concatenated_ranges((np.cumsum(lengths) - lengths)[span_of], counts)
    values = np.empty((1 + len(outputs.probabilities), outlook.n_targets, len(period)))
    is_whole = np.empty(len(period), bool)
    # Groups whose steps fall into periods alike are worked on together, whatever their times.
    cuts = np.column_stack([periods.is_first, spans[:, 1]])
    cuts, cut_of = np.unique(cuts, axis=0, return_inverse=True)
    for at, cut in enumerate(cuts):
        edges = [*np.flatnonzero(cut[:-1]), cut[-1]]
        for block in totals.blocks(np.flatnonzero(cut_of.ravel()[span_of] == at)):
            rows = first_rows[block] + np.arange(len(edges) - 1)[:, None]
            values[..., rows], is_whole[rows] = totals.of(block, edges)

    group_of = np.arange(len(counts)).repeat(counts)
    status = np.full(len(counts), Status.ok, np.int8)
    np.minimum.at(status, groups, outlook.status)
    status = status[group_of] + len(_INCOMPLETE)
    status[periods.is_partial[period]] = TotalStatus["partial_period"]
    status[~is_whole] = TotalStatus["missing_series"]
    status[np.isnan(values[0]).any(axis=0)] = TotalStatus["no_data"]
    _note_incomplete(status, _has_early_ends(outlook, totals.newest[groups]))
    series = np.unique(groups, return_index=True)[1][group_of]
    return outlook.writer.write(
        [
            *((name, _labels(outlook, name, series)) for name in by),
            (schema.time_name, periods.writer.times(periods.starts[period], np.zeros(1, np.int64))),
            *outputs.columns(schema.targets, Forecast(values[0], values[1:])),
            outlook.writer.labels("status", TotalStatus, status, 1),
        ]
    )


def _groups(outlook: Outlook, by: list[Hashable]) -> Array:
    """The group of each series, in the order of their labels."""
    if not by:
        return np.zeros(len(outlook.ids), np.int64)
    table = pd.DataFrame(dict(enumerate(outlook.labels[name] for name in by)))
    return table.groupby(list(table), dropna=False, observed=True).ngroup().to_numpy()


def _labels(outlook: Outlook, name: Hashable, series: Array) -> Any:
    is_id = name == outlook.writer.schema.id
    return outlook.writer.ids(outlook.ids, series, 1) if is_id else outlook.labels[name][series]


def _has_early_ends(outlook: Outlook, newest: Array) -> bool:
    """Whether a series with data is forecast from whole steps before the newest of its group."""
    lags, rest = np.divmod(outlook.first[newest] - outlook.first, outlook.writer.schema.axis.step)
    return bool(((lags > 0) & (rest == 0) & (outlook.status != Status.no_data)).any())


def _note_incomplete(status: Array, has_early_ends: bool) -> None:
    causes = (
        (
            "leaves out series that have no forecast for its times",
            "leave out series that have no forecast for their times",
        ),
        (
            "is for a period that the forecast covers only in part",
            "are for periods that the forecast covers only in part",
        ),
    )
    fixes = " Pass at= (--at) to forecast all series for the same times." * has_early_ends, ""
    for name, (of_one, of_many), fix in zip(_INCOMPLETE, causes, fixes, strict=True):
        if count := np.count_nonzero(status == TotalStatus[name]):
            cause = f"{of_one}. Its" if count == 1 else f"{of_many}. Their"
            note(f"Of the totals, {count:,} {cause} status is {name}.{fix}")


class _Totals:
    """Works through the groups in blocks, and through a block's series in parts."""

    def __init__(
        self,
        outlook: Outlook,
        groups: Array,
        how: str,
        probabilities: tuple[float, ...],
        has_peaks: bool,
    ) -> None:
        self._outlook, self._groups, self._how = outlook, groups, how
        self._probabilities, self._has_peaks = probabilities, has_peaks
        self.newest, self._lags = outlook.lags(groups)
        self._order, self._sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._noise = None
        if probabilities or has_peaks:
            dependence = outlook.require_dependence(self._sizes.max() > 1)
            self._noise = Noise(dependence, outlook.steps)
            self._rows = dependence.rows_of(outlook.ids)
        self._steps = outlook.n_targets * outlook.horizon

    def blocks(self, groups: Array) -> Iterator[Array]:
        steps = _BLOCK_VALUES // PATHS if self._noise else TABLE_STEPS
        return (groups[part] for part in slices(len(groups), 1 + steps // self._steps))

    def of(self, block: Array, edges: list[int]) -> tuple[Array, Array]:
        """(1 + quantiles, targets, periods, groups); and which periods have all of their series."""

        def over_periods(reduce: Any, values: Array) -> Array:
            if len(edges) > edges[-1]:
                return values[:, : edges[-1]]
            return np.stack([reduce(values[:, a:b], axis=1) for a, b in pairwise(edges)], 1)

        (mean, present, lowest), bundles = self._collected(block)
        reduce, fewest = HOWS[self._how], over_periods(np.min, present)
        result = [over_periods(reduce, mean)]
        if bundles and self._noise:
            # Paths are single precision, so they hold only what lies above this base, in this unit.
            base, unit = over_periods(reduce, lowest), (mean - lowest).max(axis=1)
            unit[~(unit > 0)] = 1
            paths = bundles.paths(self._noise, unit)
            if self._has_peaks:
                below = (lowest[:, : edges[-1]] - base.repeat(np.diff(edges), 1)) / unit[:, None]
                paths[:, : edges[-1]] += below[:, :, None].clip(-_FAR).astype(np.float32)
            paths = np.ascontiguousarray(over_periods(reduce, paths).swapaxes(2, 3))
            if self._has_peaks:
                # Luck in the paths must not put the expected peak below the highest expected value.
                result = [np.maximum(result[0], base + unit[:, None] * paths.mean(axis=3))]
            result += [
                base + unit[:, None] * each for each in _quantiles(paths, self._probabilities)
            ]
        return np.where(fewest, result, np.nan), (fewest == self._sizes[block]).all(axis=0)

    def _collected(self, block: Array) -> tuple[Array, Bundles | None]:
        """(3, targets, steps, groups): the sum of the expected values, the number of series that
        have one, and the sum of the lowest values. With paths, the series' tables too."""
        outlook, horizon = self._outlook, self._outlook.horizon
        series = np.sort(self._order[concatenated_ranges(self._starts[block], self._sizes[block])])
        groups, lags = np.searchsorted(block, self._groups[series]), self._lags[series]
        sums, bundles = np.zeros((len(block), 3, outlook.n_targets, horizon)), None
        if self._noise:
            bundles = Bundles(groups, self._rows[series], lags, outlook.n_targets, horizon)
        for part in slices(len(series), 1 + TABLE_STEPS // self._steps):
            forecast = outlook.forecast(series[part], AT_KNOTS if bundles else Outputs())
            lowest = forecast.mean
            if bundles:
                lowest, heights = tables_of(forecast)
                heights[:, np.isnan(lowest)] = 0
                bundles.add(part, heights)
            own = np.array([forecast.mean, ~np.isnan(forecast.mean), lowest])
            steps = np.arange(horizon) + lags[part, None]
            own = np.take_along_axis(own, steps.clip(0, horizon - 1)[None, None], 3)
            own[np.isnan(own) | (steps >= horizon)] = 0
            sums += sum_by(groups[part], np.moveaxis(own, 2, 0), len(block))
        return np.moveaxis(sums, 0, 3), bundles


def _quantiles(paths: Array, probabilities: tuple[float, ...]) -> Iterator[Array]:
    """Over the last axis, which it sorts: that is several times faster than `np.quantile`."""
    paths.sort()
    for at in np.clip(np.array(probabilities) * PATHS - 0.5, 0, PATHS - 1):
        low, high = (paths[..., int(each(at))] for each in (np.floor, np.ceil))
        yield low + at % 1 * (high - low)
