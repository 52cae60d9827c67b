"""Spikes and drops: short excursions from a series' course. A jump that lasts is a step."""

import numpy as np

from fastcast.series.cleaning.apart import has_course, kinds_apart, may_lie_apart, stretches
from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.dropouts import find_dropouts
from fastcast.series.cleaning.jumps import Jumps, are_large, measure_jumps
from fastcast.series.cleaning.rules import Kind
from fastcast.support.checks import Array

# Spikes in up to this share of the rows do not count toward the measure, if their jumps are so many
# times all others. Real spikes come in all sizes, and leave no such gap.
_RARE_SHARE, _GAP = 0.03, 6
# This share of those jumps must be to and from single rows. What stays is a machine switched on.
_LONE_SHARE = 0.7
# In a history of so many days or weeks, two spikes can lie one period apart by chance.
_MANY_PERIODS = 8
# Zeros also match every night of a solar plant, so this share of the rows must agree in an echo.
_AGREEING_SHARE = 0.8


def mark_excursions(values: Array, kinds: Array, context: Context) -> list[int]:
    """Writes into `kinds`, and returns the rows of the steps."""
    rules, season = context.rules, context.season
    jumps = measure_jumps(values, rules, season)
    if may_lie_apart(jumps) and (apart := kinds_apart(values, context)).any():
        kinds |= apart
        values = np.where(apart, np.nan, values)
        jumps = measure_jumps(values, rules, season)
    if (is_lost := find_dropouts(values, jumps, context)).any():
        kinds[is_lost] = Kind.drop
        values = np.where(is_lost, np.nan, values)
        jumps = measure_jumps(values, rules, season)
    if may_lie_apart(jumps):
        jumps = _below_gap(values, jumps, context)
    found, steps = _excursions(values, jumps, context)
    if found.any():
        # A spike hides a fault just after it, or a season later. The measure stays, or each pass
        # would find smaller ones.
        values = np.where(found, np.nan, values)
        again = measure_jumps(values, rules, season)
        more, steps = _excursions(
            values, jumps._replace(change=again.change, size=again.size), context
        )
        kinds |= found | more
    return steps


def _below_gap(values: Array, jumps: Jumps, context: Context) -> Jumps:
    """With the measure of the other jumps, where rare ones are enough to set it themselves."""
    sizes = np.sort(jumps.size[jumps.change != 0])[::-1]
    most = min(2 * int(_RARE_SHARE * len(values)), len(sizes) // 2)
    gaps = np.flatnonzero(sizes[:most] > _GAP * sizes[1 : most + 1])
    if not len(gaps) or (rest := sizes[gaps[-1] + 1 :])[0] >= jumps.measure[0]:
        return jumps
    is_large = jumps.size > rest[0]
    begins, lengths = stretches(is_large)
    pairs = begins[lengths == 2]
    lone = np.count_nonzero(jumps.change[pairs] * jumps.change[pairs + 1] < 0)
    if 2 * lone < _LONE_SHARE * lengths.sum():
        return jumps
    if not has_course(np.where(is_large, np.nan, values), context):
        return jumps
    return jumps._replace(measure=rest[:1], usual=rest.mean(keepdims=True))


def _excursions(values: Array, jumps: Jumps, context: Context) -> tuple[Array, list[int]]:
    """The Kind of each row, and the rows of the steps."""
    rules, kinds = context.rules, np.zeros(len(values), np.uint8)
    if not len(large := np.flatnonzero(are_large(values, jumps, context))):
        return kinds, []
    (measure,), (is_spiky,) = jumps.scale(context), jumps.is_spiky(context)
    rows = np.flatnonzero(~np.isnan(values))
    present, longest = values[rows], context.longest_spike
    steps, done = [], -1
    for at in np.searchsorted(rows, large).tolist():
        change = jumps.change[rows[at]]
        if at <= done:
            continue
        back = _are_back(values, rows[at - 1 :][: longest + 2], abs(change) / 2, context)
        is_garbage = jumps.size[rows[at]] > rules.garbage_factor * measure
        # A meter that has lost its signal reads zero, or nearly so.
        is_garbage |= rules.garbage_factor * abs(present[at]) <= abs(present[at - 1])
        # One that is wired the wrong way round changes its sign.
        is_garbage |= present[at] < 0 <= present[:at].min()
        is_garbage |= is_frozen(present, at, context)
        begin, end = at, at + int(np.argmax(back)) if back.any() else len(rows)
        if at < rules.confirming_rows and not back.any():
            begin, end, change = 0, at, -change
        elif not back.any() and end - at >= (longest if is_garbage else rules.confirming_rows):
            steps += [int(rows[at])] * (not is_spiky)
            continue
        done, episode = end, rows[begin:end]
        is_normal = (
            context.normal[0] <= values[episode].min()
            and values[episode].max() <= context.normal[1]
        )
        if not (
            is_normal
            or _recurs(values, episode[0], episode[-1] + 1, abs(change) / 3, context)
            or context.has_event(episode[0], reach=0 if is_garbage else 1)
        ):
            kinds[episode] = Kind.spike if change > 0 else Kind.drop
    return kinds, steps


def is_frozen(present: Array, at: int, context: Context) -> bool:
    """Whether the readings are all equal from this one on, in a series that seldom repeats itself.
    They then confirm no change of level."""
    return bool(
        present[at] == present[-1]
        and np.ptp(present[at:]) == 0
        and np.count_nonzero(np.diff(present[:at]) == 0) < context.rules.most_repeats * at
    )


def _are_back(values: Array, rows: Array, reach: float, context: Context) -> Array:
    """Whether each of the later `rows` is within reach of the first. A weekend at a raised level is
    not back, though it equals an earlier weekday, so the last season must agree."""
    change = values[rows[1:]] - values[rows[0]]
    is_near = np.abs(change) < reach
    if not (context.has_short_season and rows[0] >= context.season):
        return is_near
    last = values[rows - context.season]
    excess = change - (last[1:] - last[0])
    return is_near & ~(excess * np.sign(excess[0]) > abs(excess[0]) / 2)


def _recurs(values: Array, begin: int, end: int, tolerance: float, context: Context) -> bool:
    """Whether these rows have an echo, and a second one if one could be chance."""
    shifts = echoes(values, begin, end, tolerance, context)
    shifts = [each for each in shifts if not _is_usual(values, begin, each, tolerance, context)]
    if len(shifts) != 1:
        return bool(shifts)
    (shift,) = shifts
    is_rare = len(values) < _MANY_PERIODS * abs(shift) or not context.has_short_season
    return is_rare or len(echoes(values, begin + shift, end + shift, tolerance, context)) > 1


def _is_usual(values: Array, row: int, shift: int, tolerance: float, context: Context) -> bool:
    """Whether the echo is a usual value at another point of the season, as a Sunday is for a low
    Tuesday."""
    at, season = row + shift, context.season
    if context.has_days or not shift % season or at < season:
        return False
    return bool(abs(values[at] - values[at - season]) < tolerance)


def echoes(values: Array, begin: int, end: int, tolerance: float, context: Context) -> list[int]:
    """The periods, earlier or later, after which these rows recur."""
    least, found = _AGREEING_SHARE * (end - begin), []
    for shift in (sign * period for period in context.periods if period > 1 for sign in (-1, 1)):
        # The rows whose others lie in the series, and outside these rows.
        first = max(begin, 0, end - shift if shift > 0 else -shift)
        last = min(end, len(values), len(values) - shift if shift > 0 else begin - shift)
        if last - first >= least:
            misses = np.abs(values[first + shift : last + shift] - values[first:last])
            found += [shift] * bool(np.count_nonzero(misses <= tolerance) >= least)
    return found
