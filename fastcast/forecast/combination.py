"""Weighing the members by their held-back forecasts."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastcast.forecast.averaging import consensus, disagreement, weighted_mean
from fastcast.forecast.bounds import IdleSlots, ZeroFloor
from fastcast.forecast.ensemble import NAIVE, Ensemble, WeightedMember
from fastcast.forecast.evaluation.calibration import ChangeUnit, calibrate
from fastcast.forecast.evaluation.coverage import JUDGED_BAND, fitted_stretch, needed_stretches
from fastcast.forecast.evaluation.losses import pinball
from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.members.custom import CustomMember
from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.network.member import Network
from fastcast.forecast.members.protocol import Fit, Member
from fastcast.forecast.members.regression import RegressionMember
from fastcast.forecast.mixtures import MOST_MIXTURES, leaned, posterior, pruned
from fastcast.forecast.paths.estimation import learn_dependence
from fastcast.forecast.quantiles import normal_scores
from fastcast.forecast.rates import learn_rate_mix
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most
from fastcast.support.missing import first_present

# Mixtures are judged on so many held-back values.
MOST_VALUES = 16_000
# A smaller share is not worth a member's time.
LEAST_WEIGHT, LEAST_SPREAD_WEIGHT = 0.04, 0.12
# A member may stray this many times further from the others than it did on the held-back rows.
TOLERANCE, LEAST_TOLERANCE = 2, 4
# Idle slots are zero unless that raises the held-back error by this share.
IDLE_SLACK = 0.002
# Before the evidence, a mixture counts e times less for each such share of seasonal naive. It is
# there for the few tasks where it is hard to beat, and only adds noise elsewhere.
NAIVE_SHARE = 0.25
# The network does better after the fit than its held-back forecasts show. It had yet to learn the
# newest rows, while the ridge and the conformal bands were tuned on them. So its odds against the
# built-in members are raised by these factors, in the mean and in the spread.
NETWORK_ODDS, NETWORK_SPREAD_ODDS = 2, 3
# On a small table it learns noise too, so with this many horizons the mean gets half the raise.
HALF_ODDS_HORIZONS = 40
# Errors are larger where the members disagree. That gives this share of the bands' mean width,
# with a limit on its gain for members that hardly ever differ.
DISAGREEMENT_SHARE, MOST_DISAGREEMENT_GAIN = 0.15, 0.6


def combine(
    label: str,
    fits: dict[str, Fit],
    validator: Validator,
    channels: tuple[int, ...],
    lookback: int | None,
) -> Ensemble:
    """`lookback` is the user's. Seasonal naive is added as the last resort, if it is no member."""
    panel, origins, task = validator.panel, validator.origins, validator.task
    unit, naive = ChangeUnit.for_season(task.season, lookback), SeasonalNaive(task.season)
    span = max(naive.span, unit.span(task.season), *(fit.member.span for fit in fits.values()))
    floor = ZeroFloor.learn(validator.history, span)
    judge = _Judge(validator, floor.of(panel, origins))
    means = [first_present(fit.held_back.mean, validator.naive) for fit in fits.values()]
    spreads = {name: q - mean for name, (_, (mean, q)) in fits.items() if q is not None}
    # A mean is judged as the median that goes with it, or skew would favour the lowest.
    best = min(
        spreads,
        key=lambda name: judge.loss(means[list(fits).index(name)], spreads[name]),
        default=None,
    )
    skew = np.nan_to_num(spreads[best][task.quantiles.index(0.5)]) if best else 0
    doubt = np.array([name == NAIVE for name in fits]) / NAIVE_SHARE
    models = [fit.member for fit in fits.values()]
    weights, mean, skew = min(
        (_mixed(judge, means, doubt, models, each) for each in ([skew, 0] if best else [0])),
        key=lambda mixed: judge.error(mixed[1] + mixed[2]),
    )
    idle, is_idle = _idle_slots(validator, judge, mean + skew)
    # Idle slots are never missed, and would make the bands of all others too narrow.
    bands = calibrate(validator, np.where(is_idle, np.nan, mean), unit)
    conformal = np.where(is_idle, 0, bands.around(panel, origins, task))
    offered = [*(first_present(each, conformal) for each in spreads.values()), conformal]
    *shares, band_weight = _toward_network(
        pruned(judge.spread_weights(mean, offered), LEAST_SPREAD_WEIGHT),
        [*(fits[name].member for name in spreads), bands],
        NETWORK_SPREAD_ODDS,
    )
    spread = np.where(is_idle, np.nan, np.tensordot([*shares, band_weight], offered, 1))
    stretch, disagreement_gain = judge.widths(mean, skew, spread, means, weights)
    spread_weights = dict(zip(spreads, shares, strict=True))
    tolerances = _tolerances(means, weights, validator, unit.of(panel, origins, task))
    members = [
        WeightedMember(
            name,
            fit.member,
            weight,
            spread_weights.get(name, 0.0),
            judge.error(own + skew),
            tolerance,
        )
        for (name, fit), own, weight, tolerance in zip(
            fits.items(), means, weights, tolerances, strict=True
        )
    ]
    members.sort(key=lambda each: (-each.weight, each.error or 0))
    if NAIVE not in fits:
        members.append(WeightedMember(NAIVE, naive, 0.0, error=judge.error(validator.naive + skew)))
    used = [each for each in members if each.weight]
    span = max(span, bands.unit.span(task.season), idle.seasons * task.season if idle else 0)
    floored = np.maximum(mean, floor.of(panel, origins))
    is_robust = any(isinstance(each.model, RegressionMember | Network) for each in used)
    rates = learn_rate_mix(validator, floored, lookback) if is_robust else None
    span = max(span, rates.spans[-1] if rates else 0)
    names = [name for name in fits if any(each.name == name for each in used)]
    label = label if label == "auto" and names != [NAIVE] else "+".join(names)
    lookback = max(each.model.lookback for each in used)
    return Ensemble(
        label,
        members,
        channels,
        unit,
        bands,
        band_weight,
        replace(floor, window=span),
        idle,
        lookback,
        span,
        can_update=True,
        events=[],
        stretch=stretch,
        disagreement_gain=disagreement_gain,
        dependence=learn_dependence(validator, floored, spread[-1] - spread[0]),
        rates=rates,
    )


def _idle_slots(
    validator: Validator, judge: "_Judge", median: Array
) -> tuple[IdleSlots | None, Array | bool]:
    """The rule, unless it does harm, and the held-back steps that it sets to zero."""
    idle, task = IdleSlots(), validator.task
    if task.season == 1 or not len(validator.origins):
        return (idle if task.season > 1 else None), False
    is_idle = idle.of(validator.panel, validator.origins, task)
    harms = judge.error(np.where(is_idle, 0, median)) > (1 + IDLE_SLACK) * judge.error(median)
    return (None, False) if harms else (idle, is_idle)


def _mixed(
    judge: "_Judge", means: list[Array], doubt: Array, models: list[Member], skew: Any
) -> tuple[list[float], Array, Any]:
    shares = judge.mean_weights([mean + skew for mean in means], doubt)
    odds = NETWORK_ODDS ** (judge.horizons / (judge.horizons + HALF_ODDS_HORIZONS))
    weights = _toward_network(pruned(shares, LEAST_WEIGHT), models, odds)
    return (
        weights,
        weighted_mean([pair for pair in zip(weights, means, strict=True) if pair[0]]),
        skew,
    )


def _toward_network(weights: Array, models: list[Any], odds: float) -> list[float]:
    """A user's own member keeps its share."""
    is_network, is_custom = (
        np.array([isinstance(each, family) for each in models])
        for family in (Network, CustomMember)
    )
    return leaned(weights, is_network, ~is_custom, odds).tolist()


class _Judge:
    """Losses on a sample of the held-back values, after the zero floor."""

    def __init__(self, validator: Validator, floor: Array) -> None:
        self.horizons, self._levels = validator.independent_horizons, validator.task.quantiles
        self._chosen = at_most(np.flatnonzero(validator.weights), MOST_VALUES)
        self._actual, self._floor = (
            self._sample(validator.actual),
            self._sample(floor + 0 * validator.weights),
        )
        self._weights = (
            self._sample(validator.weights)
            * np.count_nonzero(validator.weights)
            / max(1, len(self._chosen))
        )

    def error(self, mean: Array) -> float:
        return float(self._errors(self._sample(mean)))

    def loss(self, mean: Array, spread: Array) -> float:
        return float(self._losses(self._sample(mean) + np.nan_to_num(self._sample(spread))))

    def mean_weights(self, means: list[Array], doubt: Array) -> Array:
        values = self._sample(np.array(means))
        return posterior(doubt, lambda mixture: self._errors(mixture @ values), self.horizons)

    def spread_weights(self, mean: Array, spreads: list[Array]) -> Array:
        center, values = self._sample(mean), np.array([self._sample(each) for each in spreads])

        def loss(mixture: Array) -> Array:
            return self._losses(center + np.tensordot(mixture, values, 1))

        return posterior(np.zeros(len(spreads)), loss, self.horizons, MOST_MIXTURES // 10)

    def widths(
        self, mean: Array, skew: Any, spread: Array, means: list[Array], weights: list[float]
    ) -> tuple[float, float]:
        """The ensemble's stretch, and the gain of its members' disagreement."""
        center, band = self._sample(mean), self._sample(spread)[[0, -1]]
        used = [(weight, self._sample(each)) for weight, each in zip(weights, means, strict=True)]
        used, kept, gain = [pair for pair in used if pair[0]], 1.0, 0.0
        # Among counts, a symmetric term would lift quantiles off the floor where they belong.
        is_continuous = len(needed_stretches(self._actual, center + band, self._floor))
        if is_continuous and used[1:] and (apart := disagreement(used, center)) @ self._weights:
            deviation = np.sqrt(np.pi / 2) * self.error(mean + skew)
            gain = DISAGREEMENT_SHARE * deviation / (apart @ self._weights)
            kept, gain = 1 - DISAGREEMENT_SHARE, float(min(gain, MOST_DISAGREEMENT_GAIN))
            band = kept * band + gain * np.outer(normal_scores(JUDGED_BAND), apart)
        needed = needed_stretches(self._actual, center + band, self._floor)
        return kept * fitted_stretch(needed, self.horizons), gain / kept

    def _sample(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-3], -1).take(self._chosen, axis=-1)

    def _errors(self, forecasts: Array) -> Array:
        return np.abs(np.maximum(forecasts, self._floor) - self._actual) @ self._weights

    def _losses(self, quantiles: Array) -> Array:
        return (
            pinball(self._actual, np.maximum(quantiles, self._floor), self._levels) @ self._weights
        )


def _tolerances(
    means: list[Array], weights: list[float], validator: Validator, unit: Array
) -> list[float | None]:
    used = [mean for mean, weight in zip(means, weights, strict=True) if weight]
    if len(used) < 2:
        return [None] * len(means)
    middle, unit = consensus(used, validator.naive), np.where(unit > 0, unit, np.inf)
    strays = (np.fmax.reduce(np.abs(mean - middle) / unit, axis=None, initial=0) for mean in means)
    return [float(max(LEAST_TOLERANCE, TOLERANCE * each)) for each in strays]
