"""Split conformal bands: quantiles around any forecast, from its errors on held-back rows."""

from dataclasses import replace

import numpy as np

from fastcast.forecast.evaluation.losses import pinball
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.windows import summarise
from fastcast.forecast.quantiles import normal_scores
from fastcast.forecast.task import Task
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.windows import Statistic, Summary, spread_out
from fastcast.series.holes import filled
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices, take_windows
from fastcast.support.missing import first_present

_TAIL = np.array([0.0005, 0.001, 0.0025, 0.005, 0.01, 0.015, 0.02, *np.arange(1, 20) / 40])
LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
# A band follows the change over so many recent seasons, and over so many in all; or these rows.
RECENT_SEASONS, USUAL_SEASONS, RECENT_ROWS, USUAL_ROWS = 8, 56, 32, 200
# With fewer held-back horizons than this, skew cannot be told from luck.
FEWEST_FOR_SKEW = 60
SLOT_SHARES = (0.0, 0.5, 0.95)
# No error counts toward the bias as more than so many mean ones, or one outlier would set it.
_LARGEST_ERROR = 8


@record("change_unit")
class ChangeUnit:
    """The size of a forecast's errors: how much its series changed from season to season.

    Attributes:
        recent, usual: The rows behind the two changes, which count alike.
        slot_share: How far the unit follows each step's own slot in the last `slot_seasons`.
        level_share: A series with a single value has this share of it as its unit.
    """

    recent: int
    usual: int
    slot_share: float = 0.0
    slot_seasons: int = 14
    level_share: float = 0.25

    @classmethod
    def for_season(cls, season: int, lookback: int | None) -> "ChangeUnit":
        rows = max(RECENT_ROWS, RECENT_SEASONS * season), max(USUAL_ROWS, USUAL_SEASONS * season)
        return cls(*(min(each, lookback or each) for each in rows))

    def span(self, season: int) -> int:
        return max(self.usual, (self.slot_seasons + 1) * season * bool(self.slot_share)) + season

    def of(self, panel: Panel, origins: Array, task: Task) -> Array:
        """(targets, origins, 1), or with a column for each step."""
        m = task.season
        changes = [
            spread_out(Statistic.CHANGE, rows, m, lag=m) for rows in (self.recent, self.usual)
        ]
        recent, usual = summarise(panel, origins, changes)
        if np.isnan(usual).any():
            others = [
                spread_out(each, self.usual, m, lag=n)
                for each, n in ((Statistic.CHANGE, 1), (Statistic.MEAN, 0))
            ]
            step, level = summarise(panel, origins, others)
            usual = first_present(usual, step, self.level_share * np.abs(level))
        unit = (first_present(recent, usual) + usual) / 2
        if not self.slot_share:
            return unit
        slots = Summary(
            Statistic.CHANGE, period=m, offset=0, count=self.slot_seasons, stride=m, lag=m
        )
        slot = first_present(summarise(panel, origins, [slots], task.horizon)[0], unit)
        return unit + self.slot_share * (slot - unit)


@record("trimmed_unit")
class TrimmedUnit:
    """A unit from the last `window` rows alone, mixed with a fixed one for each target.

    Attributes:
        cap: The mean change over `lag` rows counts for no more than this quantile of the changes.
        size_share: So much of the mean absolute value is added.
        trust: For each target, the share of the window's own unit; the rest is `usual`.
    """

    window: int
    lag: int
    cap: float
    size_share: float
    trust: Array
    usual: Array
    fill_limit: int

    def span(self, season: int) -> int:
        return self.window

    def of(self, panel: Panel, origins: Array, task: Task) -> Array:
        own, values = (
            np.empty((panel.n_targets, len(origins), 1)),
            filled(panel, task.season, self.fill_limit).targets,
        )
        is_whole = origins - self.window >= panel.starts[panel.series_of(origins)]
        own.fill(np.nan)
        for part in slices(is_whole.sum(), 1024):
            chosen = np.flatnonzero(is_whole)[part]
            past = take_windows(values, origins[chosen] - self.window, self.window)
            own[:, chosen, 0] = size = np.abs(past).mean(axis=2)
            if self.window > self.lag:
                changes = np.abs(past[..., self.lag :] - past[..., : -self.lag])
                mean, cap = (
                    changes.mean(axis=2),
                    np.quantile(changes, self.cap, axis=2, method="lower"),
                )
                own[:, chosen, 0] = (
                    np.where(cap > 0, np.minimum(mean, cap), mean) + self.size_share * size
                )
        if np.isnan(own).any():
            own = first_present(own, ChangeUnit(self.window, self.window).of(panel, origins, task))
        trust = self.trust[:, None, None]
        return trust * own + (1 - trust) * self.usual[:, None, None]


@record("conformal_bands")
class ConformalBands:
    """
    Attributes:
        offsets: (slots, levels, targets, horizon): quantiles of the errors, in the `unit`. With
            several slots, the origin's place in the calendar's shortest cycle picks one.
        straddles: Whether the quantiles below and above the median are kept on their own sides
            of the forecast.
    """

    unit: ChangeUnit | TrimmedUnit
    levels: Array
    offsets: Array
    straddles: bool = False

    def __post_init__(self) -> None:
        expect_array(self.levels, "the levels of the bands", None)
        expect_array(self.offsets, "the error quantiles", None, len(self.levels), None, None)

    def check(self, n_targets: int, horizon: int) -> None:
        expect(self.offsets.shape[2:] == (n_targets, horizon), "the bands do not fit")
        if isinstance(self.unit, TrimmedUnit):
            expect(self.unit.trust.shape == self.unit.usual.shape == (n_targets,), "wrong units")

    def around(self, panel: Panel, origins: Array, task: Task) -> Array:
        """(quantiles, targets, origins, horizon): what to add to the forecast."""
        quantiles, slots = np.array(task.quantiles), len(self.offsets)
        at = np.interp(quantiles, self.levels, np.arange(len(self.levels)))
        below, above = (self.offsets[:, each(at).astype(np.int64)] for each in (np.floor, np.ceil))
        table = below + (above - below) * (at % 1)[:, None, None]
        if self.straddles:
            side = np.sign(quantiles - 0.5)[:, None, None]
            table = side * np.maximum(side * table, 0)
        slot = task.calendar.slot(panel.ticks_of(origins), slots) if slots > 1 else slice(1)
        return self.unit.of(panel, origins, task) * table[slot].transpose(1, 2, 0, 3)


def calibrate(validator: Validator, forecasts: Array, unit: ChangeUnit) -> ConformalBands:
    """Follows the slots of the season as far as that lowers the held-back loss."""
    panel, origins, task = validator.panel, validator.origins, validator.task
    errors, fits = validator.actual - forecasts, []
    for share in SLOT_SHARES if task.season > 1 else SLOT_SHARES[:1]:
        each = replace(unit, slot_share=share)
        size = each.of(panel, origins, task)
        scaled = errors / np.where(size > 0, size, np.nan)
        offsets = np.stack(
            [_quantiles(own, validator.independent_horizons) for own in scaled], axis=1
        )
        judged = offsets[np.searchsorted(LEVELS, np.array(task.quantiles) - 1e-9), :, None] * size
        loss = np.nansum(pinball(errors, judged, task.quantiles) * validator.weights)
        fits.append((loss, share, ConformalBands(each, LEVELS, offsets[None])))
    return min(fits)[2]


def _quantiles(errors: Array, horizons: float) -> Array:
    """(levels, horizon) for (windows, horizon) errors: one shape, at a size for each step."""
    counts, steps = (errors == errors).sum(axis=0), np.arange(1, errors.shape[1] + 1)
    if not counts.any():
        # With nothing held back, the errors are taken for those of a normal random walk.
        return normal_scores(LEVELS)[:, None] * np.sqrt(np.pi / 2 * steps)
    seen, totals = np.flatnonzero(counts), np.nansum(np.abs(errors), axis=0)
    size = np.interp(steps, steps[seen], totals[seen] / counts[seen])
    size *= np.sqrt(np.maximum(1, steps / steps[seen[-1]]))
    if horizons < FEWEST_FOR_SKEW:
        # Each step's own size is noisy too, so it is drawn toward one that never falls.
        size = (size + np.maximum.accumulate((size + size.mean()) / 2)) / 2
    shape = (errors / np.where(size > 0, size, np.inf))[errors == errors]
    # A bias on the held-back rows is as likely to turn as to last.
    bias = shape.clip(-_LARGEST_ERROR, _LARGEST_ERROR).mean()
    mirrored = -shape if horizons < FEWEST_FOR_SKEW else shape - 2 * bias
    # At so many levels, np.quantile is quicker on sorted values, the sorting included.
    quantiles = np.quantile(np.sort(np.append(shape, mirrored)), LEVELS)
    return quantiles[:, None] * size * np.sqrt(1 + 2 / horizons)
