"""Rolling origins in the last part of each series, held back to tune and to weigh the members."""

from functools import cached_property

import numpy as np

from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.protocol import Fit, Member
from fastcast.forecast.task import Task
from fastcast.series.assembly import extended
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, take_windows

# The share of a long series that is held back, and of one too short to spare a whole horizon.
SHARE, SHORT_SHARE = 0.2, 1 / 3
# More horizons than this, over all series, no longer change a choice.
ENOUGH_HORIZONS = 400
# Neighbouring origins make nearly the same errors, so a sample of them is as good as all.
MOST_WINDOWS, FEWEST_WINDOWS, MOST_VALUES = 2000, 200, 100_000
# Forecasts that are issued daily are judged from that time of day. Where fewer origins than this
# lie there, those nearest to it make up the number.
FEWEST_ON_TIME = 100
# No window counts for more than so many usual ones, so that one bad series decides nothing.
WORST_WINDOW = 8


def seasonal_change(panel: Panel, values: Array, season: int) -> Array:
    """(channels, series): the mean absolute change over a season; NaN if there is none to take."""
    change = np.full_like(values, np.nan)
    change[:, season:] = np.abs(values[:, season:] - values[:, :-season])
    change[:, concatenated_ranges(panel.starts, np.minimum(panel.lengths, season))] = np.nan
    seen = np.isfinite(change)
    totals, counts = (
        np.add.reduceat(x, panel.starts, 1) for x in (np.where(seen, change, 0), seen * 1)
    )
    return np.divide(totals, counts, out=np.full_like(totals, np.nan), where=counts > 0)


class Validator:
    """Members learn from `training`, and are judged by their forecasts from `origins`.

    Attributes:
        history: The whole panel.
        panel: The same, extended by a horizon, so that the last rows are origins too.
        held: For each series, how many of its last rows are held back.
        ends, boundary: In `panel`, where each series' history ends and its held-back rows begin.
    """

    def __init__(
        self, history: Panel, task: Task, share: float = SHARE, origins: Array | None = None
    ) -> None:
        horizon, lengths = task.horizon, history.lengths
        self.share, self.history, self.task = share, history, task
        self.panel = extended(history, ahead=horizon)
        enough = ENOUGH_HORIZONS * max(horizon, task.season) // len(lengths)
        held = np.minimum(share * lengths, max(enough, horizon + task.season))
        self.held = np.maximum(held, np.minimum(horizon, SHORT_SHARE * lengths)).astype(np.int64)
        self.ends = self.panel.ends - horizon
        self.boundary = self.ends - self.held
        self.origins = self._spread_origins() if origins is None else origins
        self.actual = take_windows(self.panel.targets, self.origins, horizon)
        # Only the steps that are issued are judged.
        self.actual[..., : task.skip] = self.actual[..., horizon - task.spare :] = np.nan
        self.naive = SeasonalNaive(task.season).forecast(self.panel, self.origins, task).mean

    def of_one(self, series: int, target: int) -> "Validator":
        """For one target of one series, with the other targets as covariates."""
        origins = (
            self.origins[self.panel.series_of(self.origins) == series] - self.panel.starts[series]
        )
        one = Validator(
            self.history.select([series]).for_target(target), self.task, self.share, origins
        )
        one.held = self.held[[series]]
        one.boundary = one.ends - one.held
        return one

    def is_early(self, origins: Array) -> Array:
        """Whether each horizon ends before the held-back rows."""
        return origins + self.task.horizon <= self.boundary[self.panel.series_of(origins)]

    def rows_needed(self, lookback: int) -> int:
        training = lookback + self.task.horizon
        return max(training + self.task.horizon, int(training / (1 - self.share)))

    def run(self, member: Member) -> Fit:
        """For a member that was fitted to `training`: judges it, then teaches it the rest."""
        held_back = member.forecast(self.panel, self.origins, self.task)
        return Fit(member.update(self.history, self.held, self.task), held_back)

    def _spread_origins(self) -> Array:
        windows = min(MOST_WINDOWS, max(FEWEST_WINDOWS, MOST_VALUES // self.task.horizon))
        origins = concatenated_ranges(self.boundary, self.held)
        origins = origins[~np.isnan(self.panel.targets[:, origins + self.task.skip]).all(axis=0)]
        most = max(FEWEST_WINDOWS // 2, windows // self.panel.n_targets)
        if self.task.origin_time is not None and len(origins) > FEWEST_ON_TIME:
            local = self.task.calendar.axis.local(self.panel.ticks_of(origins))
            off = np.abs((local - self.task.origin_time + DAY // 2) % DAY - DAY // 2)
            origins = origins[off <= np.partition(off, FEWEST_ON_TIME)[FEWEST_ON_TIME]]
        return at_most(origins, most)

    @cached_property
    def training(self) -> Panel:
        return self.history.cut(slice(None), 0 * self.held, self.history.lengths - self.held)

    @cached_property
    def weights(self) -> Array:
        """The weight of each held-back value. Every step counts alike, and each series and target
        is measured in its usual change over a season."""
        history, miss = self.history, np.abs(self.actual - self.naive)
        scored = ~np.isnan(miss)
        seasonal, step = (
            seasonal_change(history, history.targets, n) for n in (self.task.season, 1)
        )
        unit = np.fmax(seasonal, 1e-3 * step)[:, self.panel.series_of(self.origins), None]
        steps = np.maximum(1, scored.sum(axis=2, keepdims=True))
        unit = np.fmax(unit, np.nansum(miss, axis=2, keepdims=True) / steps / WORST_WINDOW)
        share = (
            scored / np.maximum(1, scored.sum(axis=(0, 1))) / max(1, scored.any(axis=(0, 1)).sum())
        )
        return share / np.where(unit > 0, unit, np.inf)

    @property
    def independent_horizons(self) -> float:
        """About how many of the held-back forecasts do not overlap."""
        apart = self.held.sum() / (self.task.horizon - self.task.skip - self.task.spare)
        return max(1.0, min(len(self.origins), apart) * self.history.n_targets)

    def error(self, forecasts: Array) -> float:
        """The scaled mean absolute error. Seasonal naive stands in where a forecast is NaN."""
        errors = np.abs(np.where(np.isnan(forecasts), self.naive, forecasts) - self.actual)
        return float(np.vdot(np.fmax(errors, 0), self.weights))
