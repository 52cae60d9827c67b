"""The forecasts that paths are drawn around, made a few series at a time."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.paths.dependence import Dependence
from fastcast.forecast.schedule import Steps
from fastcast.forecast.status import Status
from fastcast.forecast.task import Forecast
from fastcast.series.output import FrameWriter
from fastcast.support.checks import Array
from fastcast.support.notices import note


@dataclass(frozen=True)
class Outlook:
    """
    Attributes:
        ids, status: For each series.
        first, counts: For each series, the tick of its first step, and how many steps it has.
        labels: The columns that series can be grouped by, with a value for each series.
        steps: Those of the model's horizon that the longest forecast covers.
        forecast: Of the series at some ascending positions. Beyond their counts it is NaN.
    """

    writer: FrameWriter
    ids: Array
    first: Array
    counts: Array
    status: Array
    labels: dict[Hashable, Array]
    steps: slice
    forecast: Callable[[Array, Outputs], Forecast]
    dependence: Dependence | None

    @property
    def horizon(self) -> int:
        return self.steps.stop - self.steps.start

    @property
    def n_targets(self) -> int:
        return len(self.writer.schema.targets)

    def lags(self, groups: Array) -> tuple[Array, Array]:
        """The series with the newest forecast in each group, and how many rows each series starts
        before that one. Those that have no time in common with it get the horizon."""
        order = np.lexsort((self.first, self.status != Status.no_data, groups))
        newest = order[np.cumsum(np.bincount(groups)) - 1]
        lags, rest = np.divmod(
            self.first[newest][groups] - self.first, self.writer.schema.axis.step
        )
        return newest, np.where((lags < 0) | (rest > 0), self.horizon, lags.clip(0, self.horizon))

    def require_dependence(self, joins_series: bool) -> Dependence:
        if self.dependence is None:
            raise ValueError(
                "This model was saved by an earlier fastcast, and has no record of how its errors "
                "move together. Fit it again for paths, peaks and the bands of totals."
            )
        if joins_series and self.dependence.is_assumed:
            note(
                "The fit held back no rows of two series at the same time, so how the series err "
                "together is assumed. Fit on several longer series to learn it."
            )
        return self.dependence


def outlook_of(fitted: FittedForecaster, *tables: Any) -> Outlook:
    """From the arguments of `FittedForecaster.prepare`."""
    panel, origins, (skip, counts), status, writer = fitted.prepare(*tables)
    longest, reach = int(counts.argmax()), fitted.task.horizon
    steps = np.arange(counts[longest])

    def forecast(series: Array, outputs: Outputs) -> Forecast:
        some, given = panel.select(series), Steps(skip[series], counts[series])
        whole = fitted.forecast_from(some, some.ends - reach, outputs)
        is_given = steps < given.count[:, None]

        def issued(values: Array) -> Array:
            rows = given.of(values)
            if is_given.all():
                return rows.reshape(*rows.shape[:-1], *is_given.shape)
            padded = np.full((*rows.shape[:-1], *is_given.shape), np.nan)
            padded[..., is_given] = rows
            return padded

        quantiles = None if whole.quantiles is None else issued(whole.quantiles)
        return Forecast(issued(whole.mean), quantiles)

    return Outlook(
        writer,
        panel.ids,
        panel.ticks_of(origins + skip),
        counts,
        status,
        writer.schema.join_keys(panel.ids),
        slice(int(skip[longest]), int(skip[longest]) + len(steps)),
        forecast,
        fitted.ensemble.dependence,
    )
