"""The expected value of a series that is often zero.

The ridge and the network are robust by design: they measure a window by its own changes, and count
a value far beyond those for less. Where values are rare, that leaves out the very ones that make up
the total. Plain means of the past lose none, so the members' forecast is mixed with those.
"""

from typing import NamedTuple

import numpy as np

from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.windows import summarise
from fastcast.forecast.task import Task
from fastcast.modelfile.registry import expect, expect_array, record
from fastcast.plans.windows import Statistic, Summary, spread_out
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.missing import first_present

# Means are taken over so many rows, in whole seasons: from a trend's reach to a rare sale's.
SPANS = (8, 32, 128, 512, 2048)
# The members' bias grows as values get rarer, so windows are sorted by their share of values that
# are not zero. Those beyond the last edge are left to the members.
EDGES = (0.02, 0.06, 0.15, 0.35, 0.65, 0.98)
# Members that cut the squared error of a flat mean to this share know when the values come, as
# with solar nights, and are left alone. It takes about so many values to show that.
SKILLED, SKILL_VALUES = 0.7, 3
# A forecast that falls short by more than this factor is mostly noise, and is not scaled further.
MOST_GAIN = 3
# Before the evidence, the members have this share where values are rarest, and more as they get
# denser. The longest mean has this share of the rest. That is worth so many values other than zero.
LEAST_TRUST, LONGEST_SHARE, PRIOR_VALUES = 0.2, 2 / 3, 30
# Only the members can see a closure or an offer coming, so with known covariates they start here.
INFORMED_TRUST = 0.95
# The held-back total must be missed by so many standard errors to rescale the forecast.
DRIFT_ERRORS = 2
# The shares hardly move after so many rounds of expectation-maximisation.
ROUNDS = 100


class Rates(NamedTuple):
    """
    Attributes:
        means: (spans, targets, origins, 1), shortest first.
        slots: (targets, origins, steps): the longest mean at each step's slot of the season.
        density: (targets, origins, 1): the share of values that are not zero.
    """

    means: Array
    slots: Array
    density: Array


@record("rate_mix")
class RateMix:
    """
    Attributes:
        spans: The rows of each mean, rising.
        densities: Rising shares of values that are not zero. Weights are interpolated between.
        weights: For each of those: of the members' forecast, the slots' mean, and each span's.
        change: A span is not used if its share of zeros differs from a shorter one's by so many
            standard errors, as after a product's launch or its end.
    """

    spans: tuple[int, ...]
    densities: Array
    weights: Array
    change: float = 3.5

    def __post_init__(self) -> None:
        expect(self.spans and min(self.spans) > 0, "the rates have no span")
        expect_array(self.densities, "the densities", None)
        expect_array(self.weights, "the rates' weights", len(self.densities), 2 + len(self.spans))

    def apply(self, mean: Array, panel: Panel, origins: Array, task: Task) -> None:
        """Changes the members' (targets, origins, horizon) `mean` in place."""
        rates = _rates(panel, origins, task, self.spans, self.change)
        own, slot, *others = (np.interp(rates.density, self.densities, w) for w in self.weights.T)
        mixed = own * mean + slot * rates.slots + (np.array(others) * rates.means).sum(axis=0)
        np.copyto(mean, mixed, where=rates.density <= EDGES[-1])


def learn_rate_mix(validator: Validator, mean: Array, lookback: int | None) -> RateMix | None:
    """From the members' held-back `mean`. None if it needs no help. No span is longer than a
    `lookback` that the user set."""
    history, task = validator.history, validator.task
    if not (len(validator.origins) and (history.targets == 0).any()):
        return None
    count = 1 + np.searchsorted(SPANS, history.lengths.max())
    whole = (-(-rows // task.season) * task.season for rows in SPANS[:count])
    spans = tuple(sorted({min(rows, lookback or rows) for rows in whole}))
    rates = _rates(validator.panel, validator.origins, task, spans, RateMix.change)
    # In units of its usual value, every series is as good as a count.
    totals, counts = (
        np.add.reduceat(each, history.starts, axis=1)
        for each in (np.fmax(history.targets, 0), 1 * (history.targets > 0))
    )
    gain = (counts / np.where(totals > 0, totals, 1))[
        :, validator.panel.series_of(validator.origins)
    ]
    columns = np.broadcast_arrays(validator.actual, mean, rates.slots, *rates.means)
    values = np.maximum(columns, 0) * gain[..., None]
    is_scored = ~np.isnan(values).any(axis=0)
    density = np.broadcast_to(rates.density, is_scored.shape)
    classes = np.where(is_scored & (values[-1] > 0), np.searchsorted(EDGES, density), -1)
    # Forecasts from neighbouring origins see the same values.
    worth = validator.independent_horizons / rates.density.size
    present = np.unique(classes[classes >= 0])
    densities = np.array([density[classes == each].mean() for each in present])
    weights, mixed = np.eye(len(values) - 1)[0 * present], np.zeros(classes.shape)
    is_helped = _are_unskilled(values, classes, present, worth)
    trusts = densities + (1 - densities) * (INFORMED_TRUST if history.n_known else LEAST_TRUST)
    for at in np.flatnonzero(is_helped):
        own = classes == present[at]
        weights[at] = _weights(values[0, own], values[1:, own], densities[at], trusts[at], worth)
        mixed[own] = weights[at] @ values[1:, own]
    if not is_helped.any():
        return None
    # Windows of zeros belong to the total too, unless what follows them is a launch.
    is_quiet = (density == 0) & ((values[0] > 0).sum(axis=2, keepdims=True) <= 1)
    is_counted = np.isin(classes, present[is_helped]) | (is_scored & is_quiet)
    drift = _drift(np.where(is_counted, values[0], 0), mixed, worth)
    weights[is_helped] *= drift ** (1 - densities[is_helped, None])
    return RateMix(spans, densities, weights)


def _are_unskilled(values: Array, classes: Array, present: Array, worth: float) -> Array:
    """For each `present` class, whether the members do little better than a flat mean. One with few
    values goes by all classes together."""
    squares, is_sparse = np.square(values[[1, -1]] - values[0]), present < len(EDGES)
    own, flat = (
        np.array([worth * errors[classes == each].sum() for each in present]) for errors in squares
    )
    usual = (own[is_sparse].sum() + SKILL_VALUES) / (flat[is_sparse].sum() + SKILL_VALUES)
    return is_sparse & (own + SKILL_VALUES * usual > SKILLED * (flat + SKILL_VALUES))


def _drift(actual: Array, forecast: Array, worth: float) -> float:
    """The ratio of their totals, as far as chance does not explain it. Any mean of the past lags
    behind sales that grow or fade."""
    misses = (actual - forecast).sum(axis=2)
    variance = max(np.square(misses).sum(), forecast.sum()) / worth
    excess, chance = misses.sum(), DRIFT_ERRORS**2 * variance
    return 1 + (excess - chance / excess) / forecast.sum() if excess**2 > chance else 1


def _weights(actual: Array, forecasts: Array, density: float, trust: float, worth: float) -> Array:
    """Of the members' forecast and the means, the longest last. The members' is first brought up
    to the total, so that any mixture has it. The shares are then the likeliest for Poisson counts,
    of which each is `worth` so many independent ones. `trust` is the members' prior share."""
    members, longest, prior = forecasts[0].sum(), forecasts[-1].sum(), PRIOR_VALUES / worth
    expected = density * members + (1 - density) * longest
    # The denser the values, the more a missed total is the luck of the held-back weeks.
    total = expected * ((actual.sum() + prior) / (expected + prior)) ** (1 - density)
    gain = total / max(members, total / MOST_GAIN)
    parts = np.eye(len(forecasts))
    parts[0, [0, -1]] = gain, (total - gain * members) / longest
    shares = np.full(len(parts), (1 - trust) * (1 - LONGEST_SHARE) / (len(parts) - 2))
    shares[[0, -1]] = trust, (1 - trust) * LONGEST_SHARE
    believed, seen, actual = prior * shares, parts @ forecasts[:, actual > 0], actual[actual > 0]
    for _ in range(ROUNDS):
        shares = believed + shares * (seen @ (actual / (shares @ seen)))
        shares /= shares.sum()
    return shares @ parts


def _rates(
    panel: Panel, origins: Array, task: Task, spans: tuple[int, ...], change: float
) -> Rates:
    season, kinds = task.season, (Statistic.MEAN, Statistic.ZEROS, Statistic.PRESENT)
    found = summarise(panel, origins, [spread_out(k, n, season) for k in kinds for n in spans])
    means, zeros, present = np.split(found, len(kinds))
    rows, is_steady = present * np.reshape(spans, (-1, 1, 1, 1)), np.ones(means.shape[1:], bool)
    for at in range(1, len(spans)):
        # The arcsine of its root gives any share the same standard error.
        angles = np.arcsin(np.sqrt((zeros * rows + 3 / 8) / (rows + 3 / 4)))
        is_steady &= ~(2 * np.sqrt(rows[:at]) * np.abs(angles[:at] - angles[at]) > change).any(0)
        for each in (means, zeros):
            each[at] = np.where(is_steady, each[at], each[at - 1])
    slot = Summary(
        Statistic.MEAN, period=season, offset=0, count=max(1, spans[-1] // season), stride=season
    )
    slots = summarise(panel, origins, [slot], task.horizon)[0] if season > 1 else means[-1]
    slots = first_present(np.where(is_steady, slots, np.nan), means[-1])
    return Rates(first_present(means, means[-1]), slots, 1 - zeros[-1])
