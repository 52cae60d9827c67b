"""Choosing the network's inputs for a panel. Lengths count in blocks, which are mostly seasons."""

from functools import partial

import numpy as np

from fastcast.forecast.members.network.inputs import NetworkInputs
from fastcast.forecast.members.ridge.regressors import channel_scaling
from fastcast.forecast.task import Task
from fastcast.plans.windows import MOST_SORTED, Statistic, Summary, rows_read, spread_out
from fastcast.series.panel import Panel
from fastcast.series.time.axis import DAY
from fastcast.support.checks import Array

MEAN, CHANGE, ZEROS, PRESENT, CONTRAST, MEDIAN, LOW, HIGH = Statistic
# The longest mean, in blocks and in rows, and the spans of the others.
LONGEST_BLOCKS, LONGEST_ROWS, MEAN_BLOCKS = 56, 200, (1, 2, 4, 7, 14, 28)
# The fewest rows in a block. Where a season this long is no reference, a block is a horizon.
LEAST_BLOCK, LONG_SEASON = 4, 60
# Means of so many rows show the latest turn. The middle ones bridge the way to a much longer block.
SHORT_MEANS, MIDDLE_MEANS, MUCH_LONGER = (3, 6), (12, 24), 1.5
# In blocks: a window's level where its last block is missing, and its recent change and covariates.
FALLBACK_BLOCKS, RECENT_BLOCKS = 4, 8
# In blocks: zeros and holes lately, and holes over most of what the slots read.
LATE_BLOCKS, HOLE_BLOCKS = 2, 12
# A surprise fades over about so many steps, quickly or slowly.
QUICK_FADE, SLOW_FADE = 2, 8
# A trend is read from a short mean and a longer one, at these places among the means.
TREND_MEANS = (1, 4)
# A period must recur within this share of the history to be learned.
MOST_PERIOD_SHARE = 0.8
# Up to so many rows, as with months, each slot of a period is a thing of its own.
SHORT_PERIOD = 12
# A week has from five open days to seven. A season of fewer rows is read as a longer cycle is.
WORKING_DAYS, WEEK_DAYS, YEAR_WEEKS = 5, 7, 52
# A season of more days than this is a year.
YEAR_DAYS = 300
# A centred mean of so many rows smooths a slot or a covariate.
AROUND = 7
# The latest values that are read one by one.
LAGS = 4
# The same slot is read in so many seasons, and in so many longer cycles.
SEASONS, LONGER_CYCLES = 7, 4
# A season of more horizons than this says less about the next rows than the last rows do.
HORIZONS_IN_SEASON = 8
# So few series get an indicator each. Among more, each has too few rows to learn its own.
MOST_IDENTITIES = 16
# Covariates beyond these get only their value and its contrast, which bounds the inputs.
MOST_DETAILED = 8
# Whether it rains matters more than how much, and a drizzle is lost beside a downpour. So a known
# covariate with this share of zeros also tells where those are: at the step, before it and around.
INTERMITTENT_SHARE, NEAR_THE_STEP = 0.3, ((0, 1), (-1, 3), (3, 7))
HARMONICS = {"day": 3, "season": 3, "year": 1}


def periods_of(panel: Panel, task: Task) -> list[int]:
    """The season, and the week or the year of weeks above it, if the history covers them."""
    season, axis = task.season, task.calendar.axis
    days = round(season * axis.duration / DAY) if axis.is_dated else 0
    is_week = WORKING_DAYS <= days <= WEEK_DAYS
    longer = season * (axis.days_in_week if days == 1 else YEAR_WEEKS * is_week)
    most = MOST_PERIOD_SHARE * panel.lengths.max()
    return [period for period in (season, longer) if 1 < period <= most]


def choose_inputs(panel: Panel, task: Task, lookback: int | None) -> NetworkInputs:
    horizon, periods = task.horizon, periods_of(panel, task)
    periods = [period for period in periods if period <= (lookback or period)]
    main = _main_period(periods, task)
    is_far = main == 1 and task.season >= LONG_SEASON
    block = max(LEAST_BLOCK, min(horizon, task.season) if is_far else main)
    part, recent, late = block // LEAST_BLOCK, RECENT_BLOCKS * block, LATE_BLOCKS * block
    longest, lag = max(LONGEST_BLOCKS * block, LONGEST_ROWS), main if main > 1 else part
    over = partial(spread_out, season=task.season)
    level_rows = main if main > 1 else LEAST_BLOCK if periods else 1
    basis = [over(MEAN, rows) for rows in (level_rows, FALLBACK_BLOCKS * block, longest)]
    basis += [
        over(CHANGE, recent, lag=lag),
        over(CHANGE, longest, lag=lag),
        over(CHANGE, longest, lag=1),
    ]
    spans = {
        *SHORT_MEANS,
        longest,
        *(block * n for n in MEAN_BLOCKS),
        *(n for n in (*MIDDLE_MEANS, part) if SHORT_MEANS[-1] < n < block / MUCH_LONGER),
    }
    levels = [Summary(MEAN, offset=-n) for n in range(1, LAGS + 1)] + [
        over(MEAN, n) for n in sorted(spans)
    ]
    spreads = [over(CHANGE, block, lag=lag), basis[4], over(CHANGE, block, lag=1)]
    spreads += [over(CHANGE, recent, lag=n) for n in (1, max(2, horizon // 2))]
    plain = [
        over(ZEROS, late),
        over(ZEROS, longest),
        *(over(PRESENT, n) for n in (1, late, HOLE_BLOCKS * block)),
    ]
    anomalies, slots, known = [], [] if main > 1 else [basis[0]], []
    for period in periods:
        count = SEASONS if period == task.season and period >= WORKING_DAYS else LONGER_CYCLES
        slots += _same_slot(period, count, main)
        known += [
            Summary(PRESENT, period=period, offset=0, count=n, stride=period) for n in (count, 1)
        ]
        levels += [
            Summary(MEAN, offset=-1 - period),
            *(over(MEAN, block, offset=-1 - n * period) for n in (1, 2)),
        ]
        levels += [over(MEAN, LEAST_BLOCK, offset=-1 - period)] * (block > SHORT_MEANS[-1])
        for back in range(1, 1 + (LAGS if period == main else 1)):
            anomalies += [
                Summary(MEAN, offset=-back),
                Summary(MEAN, offset=-back - period, count=count, stride=period),
            ]
    for at, channel in enumerate(range(panel.n_past, len(panel.values))):
        known += _known_covariate(channel, periods, block, at < MOST_DETAILED)
        known += [Summary(PRESENT, channel, period=1, offset=0)] * bool(
            np.isnan(panel.values[channel]).any()
        )
        if at < MOST_DETAILED and _is_intermittent(panel.values[channel]):
            known += [Summary(ZEROS, channel, 1, offset, count) for offset, count in NEAR_THE_STEP]
    for at, channel in enumerate(range(panel.n_targets, len(panel.values))):
        plain += [over(MEAN, n, channel=channel) for n in (1, block, recent)][
            : 3 if at < MOST_DETAILED else 1
        ]
    steps = np.arange(horizon)
    step_inputs = [
        steps / horizon,
        np.log1p(steps) / np.log1p(horizon),
        np.exp(-steps / QUICK_FADE),
        np.exp(-steps / SLOW_FADE),
    ]
    # The linear skip needs these to let the newest surprise fade, and a trend go on.
    surprise = len(levels) if anomalies else 0
    line, _, quick, slow = range(len(step_inputs))
    products = [(column, step) for column in (surprise, 0) for step in (line, quick, slow)]
    products += [(LAGS + mean, line) for mean in TREND_MEANS]
    basis_, levels_, anomalies_, spreads_, plain_, slots_, known_ = tables = [
        _table(each) for each in (basis, levels, anomalies, spreads, plain, slots, known)
    ]
    return NetworkInputs(
        basis_,
        levels_,
        anomalies_,
        spreads_,
        plain_,
        slots_,
        known_,
        scaling=channel_scaling(panel),
        step_inputs=np.stack(step_inputs, axis=1).astype(np.float32),
        products=np.array(products),
        ids=panel.ids[: len(panel.ids) * (1 < len(panel.ids) <= MOST_IDENTITIES)],
        span=lookback or max(map(rows_read, tables)),
        calendar_harmonics=HARMONICS,
    )


def _main_period(periods: list[int], task: Task) -> int:
    """The period whose slots are the reference of a forecast, or 1 to go by the latest rows. A year
    of weeks is too loose for that, since its holidays move from one week to another."""
    season, axis = task.season, task.calendar.axis
    is_year = axis.is_dated and season * axis.duration > YEAR_DAYS * DAY
    is_near = season <= SHORT_PERIOD or (
        season <= HORIZONS_IN_SEASON * task.horizon and not is_year
    )
    return season if season in periods and is_near else 1


def _same_slot(period: int, count: int, main: int) -> list[Summary]:
    """What the series did at this point of earlier periods."""
    slot = partial(Summary, period=period, offset=0)
    summaries = [slot(each, count=count, stride=period) for each in (MEAN, MEDIAN, LOW, HIGH)]
    summaries += [slot(MEAN, offset=n) for n in (-1, 1, *range(0, -count * period, -period))]
    summaries.append(slot(MEAN, offset=-count * period, count=MOST_SORTED, stride=period))
    if period > SHORT_PERIOD:
        # In a long period, the neighbouring slots are alike, and their mean is less noisy.
        summaries += [slot(MEAN, offset=n, count=count, stride=period) for n in (-1, 1)]
        summaries += [
            slot(MEAN, offset=AROUND // 2 - n * period, count=AROUND)
            for n in range(2 + (period != main))
        ]
    if period == YEAR_WEEKS * WEEK_DAYS:
        # Holidays that keep their date recur after whole years, with a leap day in every fourth.
        summaries += [Summary(MEAN, period=365, offset=-round(365.25 * n)) for n in range(count)]
    return summaries


def _known_covariate(channel: int, periods: list[int], block: int, detailed: bool) -> list[Summary]:
    at_step = partial(Summary, MEAN, channel, period=1)
    summaries = [
        at_step(offset=0),
        *(Summary(CONTRAST, channel, period=n, offset=0) for n in periods),
    ]
    if not detailed:
        return summaries[:2]
    last_block = at_step(count=min(block, MOST_SORTED), stride=max(1, block // MOST_SORTED))
    return [
        *summaries,
        at_step(offset=-1),
        at_step(offset=1),
        at_step(offset=AROUND // 2, count=AROUND),
        last_block,
    ]


def _is_intermittent(values: Array) -> bool:
    """A switch is not, since its value already says whether it is on."""
    present = values[~np.isnan(values)]
    others = present[present != 0]
    return 0 < len(others) <= (1 - INTERMITTENT_SHARE) * len(present) and bool(np.ptp(others))


def _table(summaries: list[Summary]) -> Array:
    return np.array(summaries, np.int64).reshape(-1, len(Summary._fields))
