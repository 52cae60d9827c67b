"""Finding the hours of the week at which a series never has rows, as a shop's at night."""

from dataclasses import replace

import numpy as np

from fastcast.series.time.axis import DAY, TimeAxis, since_monday
from fastcast.support.checks import Array

# A time is closed if chance would so seldom leave any of the times empty on every day.
_CHANCE = 0.02
# However complete the other times are, a row can be missing this often.
_LEAST_MISSING = 0.05
# A closed time may have a row on so small a share of the days, such as a stocktaking.
_RARE = 0.02
# Finer rows are not from opening hours, and a week of them would swell the model file.
_FINEST = 10**9


def with_open_hours(axis: TimeAxis, ticks: Array) -> TimeAxis:
    """An axis of only the open rows, if these distinct ticks leave the same times empty each day
    or each week. Otherwise `axis`."""
    step = axis.step
    if axis.unit not in ("instant", "wall") or DAY % step or not _FINEST <= step < DAY:
        return axis
    wall = axis.local(ticks)
    if not len(wall) or np.ptp(wall) < step * len(wall) or np.ptp(wall % step):
        return axis
    days, day = np.unique(wall // DAY, return_inverse=True)
    if len(days) * (DAY // step) > 1000 * len(wall):  # Such sparse rows show no hours.
        return axis
    has_row = np.zeros((len(days), DAY // step), bool)
    has_row[day, wall % DAY // step] = True
    weekday = since_monday(days * DAY) // DAY
    n_days = np.bincount(weekday, minlength=7)
    is_open = np.tile(~_is_closed(has_row.sum(axis=0), len(days)), (7, 1))
    # Where hours are closed, a weekday that has not come up once is closed too.
    if not is_open.all() and n_days.max() > 1:
        is_open[n_days <= _RARE * n_days.max()] = False
    else:
        covered = since_monday(np.arange(days[0], days[-1] + 1) * DAY) // DAY
        is_open[_is_closed(n_days, np.bincount(covered, minlength=7))] = False
    counts = np.array([has_row[weekday == each].sum(axis=0) for each in range(7)])
    is_open[is_open] = ~_is_closed(counts[is_open], (n_days[:, None] * is_open)[is_open])
    if is_open.all():
        return axis
    times = np.flatnonzero(is_open) * step + wall[0] % step
    return replace(axis, unit="open", step=1, open_times=times, open_step=step)


def _is_closed(counts: Array, chances: Array | int) -> Array:
    """`counts` is how often each time had a row, of so many `chances`."""
    chances = np.broadcast_to(chances, counts.shape)
    is_empty = counts <= _RARE * chances
    if is_empty.all():
        return ~is_empty
    missing = max(1 - counts[~is_empty].sum() / chances[~is_empty].sum(), _LEAST_MISSING)
    return is_empty & (len(counts) * missing**chances < _CHANCE)
