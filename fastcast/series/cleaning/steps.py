"""Finding the rows at which the level may have changed, in all series of a channel at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcast.series.cleaning.context import Context
from fastcast.series.cleaning.jumps import matrices, measure_jumps
from fastcast.support.checks import Array
from fastcast.support.indexing import concatenated_ranges

# A modest step is sought in so many last seasons. The members have followed any older one.
_SOUGHT_SEASONS = 42
# It takes so many seasons and rows to know how far a level wanders by itself.
_FEWEST_SEASONS, _FEWEST_ROWS = 14, 168
# A series' own measure is the contrast that this share of its contrasts stay below.
_USUAL_SHARE = 0.8
# The wider of the two contrasts compares so many blocks on each side.
_WIDE_BLOCKS = 4
# A smooth series differs from its last cycle by so many of its mean jumps.
_SMOOTH_JUMPS = 6
# An abrupt step is so many of those.
_ABRUPT_JUMPS = 10


class Step(NamedTuple):
    """`row` counts from the start of the series. A modest step lies within `slack` rows of it. An
    abrupt one is measured by its jump."""

    row: int
    slack: int = 0
    is_abrupt: bool = False


def sharp_steps(
    values: Array, starts: Array, lengths: Array, context: Context
) -> Iterator[tuple[int, Step]]:
    """The largest jump of each of these series, if it stands out and outlasts a spike. It need not
    be a fault's size."""
    rules = context.rules
    for cycle, some in _by_cycle(lengths, lengths > context.cycle(lengths) + 1, context):
        for own, matrix in matrices(values, starts[some], lengths[some]):
            jumps = measure_jumps(matrix, rules, cycle)
            # A jump in the first cycle has no earlier one to tell it from the season.
            at = cycle + 1 + jumps.size[:, cycle + 1 :].argmax(axis=1)
            size, moves = jumps.size[np.arange(len(at)), at], (jumps.change != 0).sum(axis=1)
            mean = (jumps.size.sum(axis=1) - size) / np.maximum(moves - 1, 1)
            bar = np.maximum(rules.step_factor * jumps.measure[:, 0], rules.least_jump * mean)
            is_after = (matrix == matrix) & (np.arange(matrix.shape[1]) >= at[:, None])
            found = (size > bar) & (is_after.sum(axis=1) >= context.longest_spike)
            found[found] = _holds(matrix[found], at[found], size[found], cycle, context)
            yield from zip(some[own[found]].tolist(), map(Step, at[found].tolist()), strict=True)


def _holds(matrix: Array, at: Array, size: Array, cycle: int, context: Context) -> Array:
    """Whether most of the rows just after each jump keep over half of it."""
    series, ahead = np.arange(len(at))[:, None], np.arange(context.rules.longest_spike)
    after = matrix[series, at[:, None] + ahead]
    excess = after - matrix[series, at[:, None] - cycle + ahead % cycle]
    return ~(2 * np.abs(np.median(excess, axis=1)) < size)


def abrupt_steps(
    values: Array, starts: Array, lengths: Array, context: Context
) -> Iterator[tuple[int, Step]]:
    """In a smooth series, such as the load of a grid, weather moves the level as far as a modest
    step does. But it does so slowly, and a step does it from one row to the next."""
    is_long = context.has_days & (lengths >= _FEWEST_SEASONS * context.season)
    side, ends = np.arange(context.longest_spike), starts + lengths
    for cycle, some in _by_cycle(lengths, is_long, context):
        rows = np.minimum(lengths[some], _SOUGHT_SEASONS * context.season)
        for own, matrix in matrices(values, ends[some] - rows, rows):
            excess = matrix - _lagged(matrix, cycle)
            jumps = np.diff(excess, prepend=np.nan)
            mean, wander = (_mean_size(each) for each in (jumps, excess))
            bar = np.where(wander > _SMOOTH_JUMPS * mean, _ABRUPT_JUMPS * mean, np.inf)
            series, at = np.nonzero(np.abs(jumps[:, : -len(side)]) > bar[:, None])
            jump, near = jumps[series, at, None], at[:, None] + side
            # The jump is the series' own and no echo, and most rows after it keep half of it.
            change = matrix[series, at] - matrix[series, at - 1]
            is_own = 2 * change / jump[:, 0] > 1
            # The last cycle may have had a holiday there, so the one before must agree.
            old = np.maximum(at - 2 * cycle, 0)
            older = np.where(old, matrix[series, old] - matrix[series, old - 1], np.nan)
            is_own &= ~(2 * (change - older) / jump[:, 0] < 1)
            before = excess[series[:, None], near - len(side)]
            kept = excess[series[:, None], near] - before.mean(axis=1, keepdims=True)
            found = is_own & (np.median(kept / jump, axis=1) > 0.5)
            found &= np.bincount(series, found)[series] <= context.rules.most_steps
            for each, row in zip(own[series[found]].tolist(), at[found].tolist(), strict=True):
                yield int(some[each]), Step(int(lengths[some[each]] - rows[each]) + row, 0, True)


def _mean_size(matrix: Array) -> Array:
    return np.fmax(np.abs(matrix), 0).sum(axis=1) / np.maximum((matrix == matrix).sum(axis=1), 1)


def modest_steps(
    values: Array, starts: Array, lengths: Array, context: Context
) -> Iterator[tuple[int, Step]]:
    """Where the mean of a few rows differs from that of the rows before, by far more than it does
    elsewhere in the series. No single jump need stand out."""
    season, block, rows = context.season, block_rows(context), lengths - context.ahead
    is_long = (rows >= max(_FEWEST_SEASONS * season, _FEWEST_ROWS)) & context.has_short_season
    for cycle, some in _by_cycle(lengths, is_long, context):
        # The blocks end with the newest row, so that a step fills one as soon as it can.
        counts = np.minimum(rows[some], max(_SOUGHT_SEASONS * season, _FEWEST_ROWS)) // block
        firsts = rows[some] - counts * block
        edges = block * concatenated_ranges(0 * counts, counts + 1)
        edges += np.repeat(starts[some] + firsts, counts + 1)
        sums = np.add.reduceat(values[: edges[-1]], edges[:-1])
        for own, matrix in matrices(sums, np.cumsum(counts + 1) - counts - 1, counts):
            for width in (1, _WIDE_BLOCKS):
                scores = _scores(_contrasts(matrix, width, block, cycle))
                for series, at in _peaks(scores, width, context):
                    row = int(firsts[own[series]]) + at * block - block // 2
                    yield int(some[own[series]]), Step(row, (width + 1) * block)


def block_rows(context: Context) -> int:
    """The fewest rows that outlast a spike, and that are whole seasons or make one up."""
    season, least = context.season, context.longest_spike
    return next(n for n in range(least, 2 * least + season) if not (season % n and n % season))


def _by_cycle(lengths: Array, chosen: Array, context: Context) -> Iterator[tuple[int, Array]]:
    cycles = context.cycle(lengths)
    for cycle in np.unique(cycles[chosen]).tolist():
        yield cycle, np.flatnonzero(chosen & (cycles == cycle))


def _contrasts(sums: Array, width: int, block: int, cycle: int) -> Array:
    """So many blocks from each one on, less as many before, without what the season explains.
    One block between them is left out, since the step may lie inside it."""
    count = sums.shape[1] - width + 1
    wide = np.sum([sums[:, at : at + count] for at in range(width)], axis=0)
    contrasts = wide - _lagged(wide, width + 1)
    if not (width * block % cycle and (width + 1) * block % cycle):
        return contrasts
    # A step of one cycle ago would echo now, so two earlier cycles must agree.
    one, two = (contrasts - _lagged(contrasts, n * cycle // block) for n in (1, 2))
    return np.clip(one, np.minimum(two, 0), np.maximum(two, 0))


def _lagged(matrix: Array, lag: int) -> Array:
    result = np.full(matrix.shape, np.nan)
    result[:, lag:] = matrix[:, :-lag]
    return result


def _scores(contrasts: Array) -> Array:
    """The size of each contrast, in its series' own measures. It is 0 where that is not known."""
    sizes, count = np.abs(contrasts), (contrasts == contrasts).sum(axis=1, keepdims=True)
    measure = np.take_along_axis(np.sort(sizes), (_USUAL_SHARE * count).astype(np.int64), 1)
    return np.fmax(sizes / np.where((measure > 0) & (count >= _FEWEST_SEASONS), measure, np.nan), 0)


def _peaks(scores: Array, width: int, context: Context) -> Iterator[tuple[int, int]]:
    """The row and the column of each step. A series with many has them by nature."""
    bar = context.rules.modest_factor
    for series in np.flatnonzero(scores.max(axis=1) > bar).tolist():
        own, found = scores[series], list[tuple[int, float]]()
        while own[at := int(own.argmax())] > bar / 2 and len(found) <= context.rules.most_steps:
            found.append((at, own[at]))
            own[max(0, at - width) : at + width + 1] = 0
        if len(found) <= context.rules.most_steps:
            yield from ((series, at) for at, score in found if score > bar)
