"""Members, and how their forecasts become one."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np

from fastcast.backends import current_backend, on_threads
from fastcast.forecast import members as families
from fastcast.forecast.averaging import consensus, disagreement, weighted_mean
from fastcast.forecast.bounds import IdleSlots, ZeroFloor
from fastcast.forecast.evaluation.calibration import ChangeUnit, ConformalBands
from fastcast.forecast.events import Event, without_events
from fastcast.forecast.holidays.effects import Adjustment, HolidayEffects
from fastcast.forecast.imputation import first_recent_holes, impute
from fastcast.forecast.members.custom import CustomMember
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.network.member import Network
from fastcast.forecast.members.protocol import Member
from fastcast.forecast.members.regression import RegressionMember
from fastcast.forecast.members.theta import Theta
from fastcast.forecast.month_days import MonthDays, without_month_days
from fastcast.forecast.paths.dependence import Dependence
from fastcast.forecast.pieces import even_parts, piece_of
from fastcast.forecast.quantiles import normal_scores
from fastcast.forecast.rates import RateMix
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import record
from fastcast.plans.blend import Blend
from fastcast.series.holes import cut_windows, gaps_before
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices
from fastcast.support.missing import first_present

# A saved ensemble may hold any family, and importing its module makes its tag known.
for _module in iter_modules(families.__path__, f"{families.__name__}."):
    import_module(_module.name)

NAIVE = "seasonal_naive"
# With fewer steps to a block, the threads wait for the interpreter; with more, for memory.
_BLOCK_STEPS = 120_000
# A short history is in doubt by how far it falls short of so many seasons.
_SURE_SEASONS = 7
# Windows with holes are copied, so many rows at a time.
_WINDOW_VALUES = 2**19
# Beyond its span, each series keeps its share of so many rows, to train on again in an update.
_REPLAY_ROWS = 2**15


@record("weighted_member")
class WeightedMember:
    """
    Attributes:
        weight: Its share of the mean. A member with none answers only where no other does.
        spread_weight: Its share of the quantiles' distances from the mean.
        error: Its mean absolute error on the held-back rows, in units of the seasonal change.
        tolerance: How far it may stray from the members' median, in the ensemble's `unit`.
    """

    name: str
    model: Member
    weight: float
    spread_weight: float = 0.0
    error: float | None = None
    tolerance: float | None = None


@record("ensemble")
class Ensemble:
    """A weighted mean of members, the last of which can always answer.

    Attributes:
        label: What really forecasts.
        members: The best first.
        channels: Those of the panel that the built-in members read.
        bands, band_weight: Conformal bands, and their share of the spread. They also serve where
            no member has quantiles.
        can_update: Whether the members hold what an update needs.
        events: Their effects are hidden from the members, and added to their forecast.
        stretch: Multiplies the spread, so that the bands cover the held-back rows as they claim.
        most_widening: Of the bands, after a gap or a short history.
        disagreement_gain: The bands widen by so many deviations where the members lie apart.
        imputes: Whether a window's newest holes are first filled with forecasts of them.
        dependence: Of the held-back errors, for joint paths. Older files have none.
        holidays: Their effects are treated as those of the events are.
        rates: Mends the expected value of series that are often zero. The quantiles stay.
        month_days: Their effects are treated as those of the events are.
    """

    label: str
    members: list[WeightedMember]
    channels: tuple[int, ...]
    unit: ChangeUnit | None
    bands: ConformalBands | None
    band_weight: float
    floor: ZeroFloor
    idle: IdleSlots | None
    lookback: int
    span: int
    can_update: bool
    events: list[Event]
    stretch: float = 1.0
    most_widening: float = 3.0
    imputes: bool = True
    disagreement_gain: float = 0.0
    dependence: Dependence | None = None
    holidays: HolidayEffects | None = None
    rates: RateMix | None = None
    month_days: MonthDays | None = None

    def as_saved(self, trainable: bool) -> "Ensemble":
        return self if trainable else replace(self, can_update=False)

    def rows_needed(self, task: Task) -> int:
        """A shorter history is in doubt. One that is shorter than the horizon has never shown how
        far the series moves in that time."""
        return max(self.lookback, task.horizon)

    def kept_rows(self, panel: Panel, task: Task) -> int:
        """How many last rows of each series a fitted model must keep."""
        replaying = Network | RegressionMember if panel.n_known else Network
        replays = any(isinstance(each.model, replaying) for each in self.members)
        return self.span + task.horizon + replays * (_REPLAY_ROWS // len(panel.ids))

    def forecast(
        self, panel: Panel, origins: Array, task: Task, ordinary: bool = False
    ) -> Forecast:
        """`origins` ascend. The forecast is NaN for a series that has no value yet. With
        `ordinary`, it is as if no holiday lay ahead."""
        if task.quantiles and not self.bands:
            raise ValueError("This model's history was too short to size intervals. Fit it again.")
        result = np.empty((1 + len(task.quantiles), panel.n_targets, len(origins), task.horizon))

        def fill(part: slice) -> None:
            piece, shift = piece_of(panel, origins[part], self.span, task.horizon)
            at, out = origins[part] - shift, result[:, :, part]
            holidays = self.holidays and self.holidays.of(piece)
            plain = holidays.removed(piece) if holidays else piece
            plain = without_month_days(plain, self.month_days)
            self._forecast_piece(without_events(plain, self.events), at, task, out)
            effects: list[Event | MonthDays | Adjustment] = [
                *reversed(self.events),
                *filter(None, [self.month_days]),
                *([holidays] if holidays and not ordinary else []),
            ]
            for effect in effects:
                effect.add_to(out, piece, at)
                np.maximum(out, self.floor.of(piece, at), out=out)

        parts = even_parts(origins, _BLOCK_STEPS // (task.horizon * panel.n_targets))
        if any(isinstance(each.model, CustomMember) for each in self.members):
            list(map(fill, parts))  # A user's object may not be safe on threads.
        else:
            on_threads(fill, parts)
        return Forecast(result[0], result[1:] if task.quantiles else None)

    def view(self, member: WeightedMember, panel: Panel) -> Panel:
        return (
            panel if isinstance(member.model, CustomMember) else panel.with_channels(self.channels)
        )

    def describe(self, channel_names: list[Any]) -> dict[str, Any]:
        """The settings of the members that have a weight, and then all members."""
        facts: dict[str, Any] = {"sharing": "shared"}
        for each in self.members:
            facts |= each.model.describe() if each.weight else {}
        n_targets = len(self.floor.usual)
        reads = any(
            each.weight and each.model.__class__ not in (Theta, SeasonalNaive)
            for each in self.members
        )
        used = [channel_names[channel] for channel in self.channels[n_targets:] if reads]
        used += [channel_names[event.channel] for event in self.events]
        members = [
            {"name": each.name, "weight": each.weight, "error": each.error} for each in self.members
        ]
        return facts | {"covariates_used": list(dict.fromkeys(used)), "members": members}

    def _forecast_piece(self, panel: Panel, origins: Array, task: Task, out: Array) -> None:
        gaps = gaps_before(panel, origins)
        if (
            not self.imputes
            or not (is_holed := first_recent_holes(panel, origins, task) >= 0).any()
        ):
            self._forecast_block(panel, origins, gaps, task, out)
            return

        def write(chosen: Array, source: Panel, at: Array) -> None:
            own = np.empty_like(out[:, :, chosen], order="C")
            self._forecast_block(source, at, gaps[:, chosen], task, own)
            out[:, :, chosen] = own

        if not is_holed.all():
            write(~is_holed, panel, origins[~is_holed])
        holed = np.flatnonzero(is_holed)
        for part in slices(len(holed), 1 + _WINDOW_VALUES // (self.span + task.horizon)):
            windows = cut_windows(panel, origins[holed[part]], self.span, task.horizon)
            impute(windows, task, partial(self._mean, windows, replace(task, quantiles=())))
            write(holed[part], windows, windows.ends - task.horizon)

    def _mean(self, panel: Panel, task: Task, origins: Array) -> Array:
        out = np.empty((1, panel.n_targets, len(origins), task.horizon))
        self._forecast_block(panel, origins, gaps_before(panel, origins), task, out)
        return out[0]

    def _forecast_block(
        self, panel: Panel, origins: Array, gaps: Array, task: Task, out: Array
    ) -> None:
        """`gaps` are those before the origins as they were given, and widen the bands."""
        plain = replace(task, quantiles=())
        forecasts = {
            each: each.model.forecast(
                self.view(each, panel), origins, task if each.spread_weight else plain
            )
            for each in self.members
            if each.weight or (each.spread_weight and task.quantiles)
        }
        means = {each: forecast.mean for each, forecast in forecasts.items() if each.weight}
        mean, apart = self._combined(means, panel, origins, task)
        for each in (each for each in means if isinstance(each.model, Network)):
            if panel.static is not None:
                # Only the network has learned what a series with so few rows shares with its like.
                young = origins - panel.starts[panel.series_of(origins)] < self.lookback
                mean[:, young] = first_present(means[each][:, young], mean[:, young])
        for each in (each for each in self.members if not each.weight):
            if (open_ := np.isnan(mean).any(axis=(0, 2))).any():
                answer = each.model.forecast(self.view(each, panel), origins[open_], plain).mean
                mean[:, open_] = first_present(mean[:, open_], answer)
        floor = self.floor.of(panel, origins)
        np.maximum(mean, floor, out=out[0])
        if self.rates:
            self.rates.apply(out[0], panel, origins, task)
        if task.quantiles:
            spreads, bands = self._spreads(forecasts, panel, origins, gaps, task)
            gains = self.disagreement_gain * normal_scores(task.quantiles)
            widening = self._widening(panel, origins, gaps, task)
            by_step = np.broadcast_arrays(widening, mean, floor)
            blend = Blend(spreads, bands, self.band_weight, apart, gains, *by_step)
            current_backend().windows.blend(blend, out[1:])
        if self.idle:
            out[:, self.idle.of(panel, origins, task)] = 0
        out[:, gaps < 0] = np.nan

    def _combined(
        self, means: dict[WeightedMember, Array], panel: Panel, origins: Array, task: Task
    ) -> tuple[Array, Array | None]:
        """The weighted mean of the members, each within its tolerance; and their disagreement."""
        parts = [(each.weight, mean) for each, mean in means.items()]
        if not (self.unit and any(each.tolerance for each in means)):
            return weighted_mean(parts), None
        naive = SeasonalNaive(task.season).forecast(panel, origins, task).mean
        middle, unit = consensus(list(means.values()), naive), self.unit.of(panel, origins, task)
        unit[~(unit > 0)] = np.inf
        reaches = (unit * (each.tolerance or np.inf) for each in means)
        parts = [
            (weight, np.clip(mean, middle - reach, middle + reach))
            for (weight, mean), reach in zip(parts, reaches, strict=True)
        ]
        mean = weighted_mean(parts)
        if not (self.disagreement_gain and task.quantiles):
            return mean, None
        return mean, disagreement([(weight, first_present(x, naive)) for weight, x in parts], mean)

    def _spreads(
        self,
        forecasts: dict[WeightedMember, Forecast],
        panel: Panel,
        origins: Array,
        gaps: Array,
        task: Task,
    ) -> tuple[list[tuple[float, Array, Array]], Array | None]:
        """The parts of a `Blend`; and its bands, if they have a weight or must stand in."""
        assert self.bands
        spreads = [
            (each.spread_weight, quantiles, mean)
            for each, (mean, quantiles) in forecasts.items()
            if each.spread_weight and quantiles is not None
        ]
        if not self.band_weight:
            is_missing = [np.isnan(quantiles[0] - mean) for _, quantiles, mean in spreads]
            if not np.all(is_missing, axis=0).any():
                return spreads, None
        # After a long gap, the bands are sized by the last seasons that have values.
        last = origins - np.maximum(gaps.max(axis=0), 0) // task.season * task.season
        return spreads, self.bands.around(panel, last, task)

    def _widening(self, panel: Panel, origins: Array, gaps: Array, task: Task) -> Array | float:
        """The held-back errors were made from whole histories. A gap puts each step further from
        the last value, and a short history tells the season less well."""
        ages, season = origins - panel.starts[panel.series_of(origins)], max(task.season, 4)
        needed = self.rows_needed(task)
        wanted = np.clip(needed, season, _SURE_SEASONS * season)
        doubt = np.where(ages < needed, wanted / np.maximum(ages, 1), 0)[:, None]
        if self.most_widening == 1 or not (gaps.any() or doubt.any()):
            return self.stretch
        doubt = doubt + np.maximum(gaps, 0)[..., None] / (
            np.arange(1, task.horizon + 1) + season / 2
        )
        return self.stretch * np.minimum(np.sqrt(1 + doubt), self.most_widening)
