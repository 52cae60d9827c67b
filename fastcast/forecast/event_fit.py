"""Finding rare known events, and measuring them against the neighbouring seasons."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcast.forecast.evaluation.validation import Validator, seasonal_change
from fastcast.forecast.events import Event, usual_values
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# The members can learn, and be judged on, an event that each part of the history has so often.
_FEWEST_EPISODES = 2
# From so many episodes they learn its course through the day, which one flat effect cannot follow.
# That outweighs being judged on it, unless an episode changed the target by over this share.
_MANY_EPISODES, _MILD_EFFECT = 6, 0.5
# An event is compared with so many seasons on each side.
_SEASONS = 3
# An effect of fewer standard errors than this is luck.
_DEVIATIONS = 3
# Events of so many sizes get an effect each, since twice the rain is seldom twice the effect.
_MOST_SIZES = 4


def find_events(validator: Validator) -> list[Event]:
    """Those that are too few in the training rows, or in the held-back ones."""
    panel, events = validator.history, []
    rare = list(_rare_covariates(validator))
    while rare:
        rows = rare[0].rows
        together = [each for each in rare if np.array_equal(each.rows, rows)]
        rare = [each for each in rare if not np.array_equal(each.rows, rows)]
        if _is_left_to_members(panel, rows, validator):
            continue
        measured = [_measured(panel, rows, each.distance, validator) for each in together]
        found = [pair for pair in zip(together, measured, strict=True) if pair[1][2].any()]
        for own, effect in found:
            partners = tuple(each.channel for each, _ in found if each is not own)
            events.append(Event(own.channel, panel.ids, own.usual, *effect, partners))
            panel = events[-1].removed(panel)
    return events


class _Rare(NamedTuple):
    """A covariate's usual value in each series, the rows that differ from it, and by how much."""

    channel: int
    usual: Array
    rows: Array
    distance: Array


def _rare_covariates(validator: Validator) -> Iterator[_Rare]:
    panel = validator.history
    for channel in range(panel.n_past, len(panel.values)):
        # A covariate that mostly changes from row to row has no usual value.
        if 2 * np.count_nonzero(np.abs(np.diff(panel.values[channel])) > 0) > panel.n_rows:
            continue
        usual = usual_values(panel, channel)
        distance = panel.values[channel] - np.repeat(usual, panel.lengths)
        rows = np.flatnonzero(np.abs(distance) > 0)
        is_held = rows >= (panel.ends - validator.held)[panel.series_of(rows)]
        episodes = np.bincount(is_held[_opens_episode(rows)], minlength=2)
        if 0 < 2 * len(rows) <= panel.n_rows and episodes.min() < _FEWEST_EPISODES:
            yield _Rare(channel, usual, rows, distance[rows])


def _is_left_to_members(panel: Panel, rows: Array, validator: Validator) -> bool:
    firsts = np.flatnonzero(_opens_episode(rows))
    if len(firsts) < _MANY_EPISODES * len(np.unique(panel.series_of(rows))):
        return False
    base = _without_event(panel, rows, validator.task.season)[0]
    pairs = np.nan_to_num([panel.targets[:, rows] - base, np.abs(base)])
    change, size = np.add.reduceat(pairs, firsts, axis=2)
    return bool((np.abs(change) <= _MILD_EFFECT * size).all())


def _opens_episode(rows: Array) -> Array:
    return np.diff(rows, prepend=-2) > 1


def _measured(
    panel: Panel, rows: Array, distance: Array, validator: Validator
) -> tuple[Array, Array, Array]:
    """The strengths, the knots and the effects. Each target gets gains or offsets, not both."""
    base, unit = _without_event(panel, rows, validator.task.season)
    excess, series = (panel.targets[:, rows] - base) / unit, panel.series_of(rows)
    episode = np.cumsum(_opens_episode(rows))
    sizes = np.unique(distance, return_inverse=True)[1]
    if sizes.max() >= _MOST_SIZES:
        sizes = np.unique(sizes * _MOST_SIZES // (sizes.max() + 1), return_inverse=True)[1]
    knots = np.bincount(sizes, distance) / np.bincount(sizes)
    effects, strength = np.zeros((2, len(base), len(knots))), np.ones((len(base), len(panel.ids)))
    for target, own in enumerate(excess):
        terms = base[target] / unit[target], 1 / unit[target]
        fits = [_regressed(own, term, sizes, episode) for term in terms]
        (_, of_gain), (_, of_offset) = fits
        # One event cannot tell the two apart, and most events on a positive series are in ratio.
        kind = int(2 * of_gain.sum() < of_offset.sum() or (base[target] < 0).any())
        effect, evidence = fits[kind]
        if evidence.sum() > _DEVIATIONS**2 + len(knots) - 1:
            effects[kind, target], pooled = effect, terms[kind] * effect[sizes]
            change, evidence = _regressed(own - pooled, pooled, series, episode)
            strength[target, : len(change)] += change * (evidence > _DEVIATIONS**2)
    at = np.searchsorted(knots, 0)
    return strength, np.insert(knots, at, 0), np.insert(effects, at, 0, axis=2)


def _without_event(panel: Panel, rows: Array, season: int) -> tuple[Array, Array]:
    """(targets, rows): what these rows would have been, and the usual error of such a guess."""
    plain, series = panel.targets.copy(), panel.series_of(rows)
    plain[:, rows] = np.nan
    near = rows + season * np.arange(-_SEASONS, _SEASONS + 1)[:, None]
    is_own = (near >= panel.starts[series]) & (near < panel.ends[series])
    others = np.ma.masked_invalid(np.where(is_own, plain.take(near, axis=1, mode="clip"), np.nan))
    base = np.ma.median(others, axis=1).filled(np.nan)
    unit = np.maximum(seasonal_change(panel, plain, season)[:, series], 1e-6 * np.abs(base))
    return base, np.where(unit > 0, unit, np.nan)


def _regressed(y: Array, x: Array, groups: Array, episode: Array) -> tuple[Array, Array]:
    """For each group, the slope through zero and its squared standard errors. The rows of one
    episode err alike, so together they count as one."""
    is_seen = ~np.isnan(y + x)
    weight = is_seen / np.maximum(1, np.bincount(episode, is_seen))[episode]
    pull, size = (np.bincount(groups, np.nan_to_num(weight * x * each)) for each in (y, x))
    slope = pull / np.where(size > 0, size, np.inf)
    return slope, slope * pull
