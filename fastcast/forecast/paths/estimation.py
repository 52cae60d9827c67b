"""Learning the dependence from the held-back errors of a fit."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import ndtri

from fastcast.forecast.evaluation.validation import Validator
from fastcast.forecast.paths.dependence import Dependence, StepCovariance
from fastcast.forecast.paths.loadings import LEAST_SHARE, find_loadings
from fastcast.forecast.paths.sums import sum_by
from fastcast.series.panel import Panel
from fastcast.support.checks import Array

# Over all targets, so many blocks of the horizon have a full covariance. Each has at least one.
MOST_BLOCKS = 64
# Before any evidence, steps have this correlation. It counts as so many held-back windows.
PRIOR_CORRELATION, PRIOR_WINDOWS = 0.5, 2
# The factors are taken to last as long as whole errors do, with the weight of so many pairs of
# windows from series that move as one.
PRIOR_SHARED = 4
# All series may also be off by one level throughout, which few held-back rows cannot show. Its
# variance is so many times that of the shared errors' mean over those rows. With less, the bands
# of real portfolios are too narrow. With more, those of independent series are too wide.
LEVEL_DOUBT = 7
# The bias is that of the errors between these quantiles, with the others moved to them.
BIAS_QUANTILES = (0.002, 0.998)
# With a smaller share of values other than zero, a band's width no longer measures the errors.
RARE_SHARE = 0.5
# The normal score of such a value lies about this far above that of a zero. None counts for more
# than so many usual ones.
RARE_SCORE, MOST_SIZES = 2, 3
# From the first decile of a normal distribution to the last, in standard deviations.
NORMAL_WIDTH = 2.56


class Moments(NamedTuple):
    """The covariance of the blocks' means, and (targets, waves) the variance of faster waves."""

    slow: Array
    fast: Array

    @property
    def blocks(self) -> int:
        return len(self.slow) // len(self.fast)

    @property
    def horizon(self) -> int:
        return self.blocks + self.fast.shape[1]

    @property
    def variance(self) -> float:
        """The mean over targets and steps."""
        return float(self.slow.diagonal().mean() + self.fast.sum(axis=1).mean() / self.horizon)

    def level(self) -> Array:
        """The `slow` of errors that are the same at each step, with a variance of 1."""
        return np.kron(np.eye(len(self.fast)), np.ones((self.blocks, self.blocks)))

    def standardised(self, mixing: Array) -> StepCovariance:
        root = _root(self.slow / self.variance).reshape(len(self.fast), self.blocks, -1)
        return StepCovariance(root, np.sqrt(self.fast / self.variance, dtype=np.float32), mixing)


def learn_dependence(validator: Validator, mean: Array, width: Array) -> Dependence:
    """`mean` is the held-back forecast, and `width` that of its band: NaN where a step is idle."""
    panel, origins, horizon = validator.panel, validator.origins, validator.task.horizon
    used, series = np.unique(panel.series_of(origins), return_inverse=True)
    rare = _rare_values(panel, used[series], width)
    scores, sizes = _scores(validator.actual - mean, width, series, *rare)
    means, waves = slow_and_fast(scores)
    whole, ticks = _whole(scores, means, waves), panel.ticks_of(origins)

    memory = (_as_correlation(whole.slow) ** 2).sum() / len(whole.slow) * horizon / whole.blocks
    times = ticks[:, None] + panel.step * np.arange(horizon)
    loadings, doubt = find_loadings(scores, series, times, sizes, memory)
    has_own, shares = len(loadings) > 1, (loadings**2).sum(axis=1, keepdims=True)
    # The leading factor stands for all in how they are spread over the steps.
    leading = loadings[series * has_own, 0]
    shared, own = _split(whole, means, waves, ticks, leading, sizes[series], shares.mean())

    # A correlation near zero is taken to be as large as the doubt about it.
    found = np.clip(np.hypot(shared.variance * shares, doubt or 0), LEAST_SHARE, 1 - LEAST_SHARE)
    lasting = (shared.slow * shared.level()).sum() / shared.slow.trace() * horizon / whole.blocks
    added = LEVEL_DOUBT / max(1, validator.held.max() / max(1, lasting))
    shared = shared._replace(slow=shared.slow + added * shared.variance * shared.level())
    found = np.minimum((1 + added) * found / (1 + added * found), 1 - LEAST_SHARE)
    mixing = _root(_as_correlation(np.tensordot(waves, waves, ((1, 2), (1, 2)))))
    return Dependence(
        shared.standardised(mixing),
        own.standardised(mixing),
        panel.ids[used if has_own else used[:0]],
        loadings.shape[1],
        (loadings * np.sqrt(found / shares)).astype(np.float32),
        is_assumed=doubt is None,
    )


def _rare_values(panel: Panel, series: Array, width: Array) -> tuple[Array, Array]:
    """For each window, the usual size of a value other than zero, and the width of a normal band
    for such values. Both are NaN unless its series is mostly zero at steps that are not idle."""
    sizes = np.abs(panel.targets)
    total, count, rows = (
        np.add.reduceat(each, panel.starts, axis=1, dtype=float)[:, series, None]
        for each in (np.fmax(sizes, 0), sizes > 0, sizes >= 0)
    )
    windows = np.bincount(series)
    active = sum_by(series, (width >= 0).mean(axis=2).T, len(windows))[series].T / windows[series]
    rows *= active[..., None]
    size = np.where(count < RARE_SHARE * rows, total / np.maximum(count, 1), np.nan)
    return size, NORMAL_WIDTH * size * np.sqrt(count / np.maximum(rows, 1))


def _scores(
    errors: Array, width: Array, series: Array, rare_size: Array, rare_width: Array
) -> tuple[Array, Array]:
    """The errors as normal scores, and the size of each series.

    Errors count as they do in a total: by the width of their band. Large series, and unsettled
    days, tend to have more in common. The sizes add up to the effective number of series.

    A band of mostly zeros has next to no width, and by rank each zero would be a large miss to one
    side, which looks like an error that lasts. There the score follows the error itself.
    """
    is_rare = ~np.isnan(rare_size)
    width = np.where(is_rare & (width >= 0), rare_width, width)
    is_seen = (width > 0) & np.isfinite(errors)
    relative = errors / np.where(is_seen, np.where(is_rare, rare_size, width), np.nan)
    scores = np.array([_normal_scores(each) for each in np.where(is_rare, np.nan, relative)])
    scores = np.where(is_rare, RARE_SCORE * relative.clip(-MOST_SIZES, MOST_SIZES), scores)
    counts = is_seen.sum(axis=2).T
    totals, n = np.where(is_seen, width, 0).sum(axis=2).T, series.max(initial=-1) + 1
    usual = sum_by(series, totals, n) / np.maximum(sum_by(series, counts, n), 1)
    scores *= (totals / np.where(counts, counts * usual[series], 1)).T[..., None]
    power = np.nansum(scores**2, axis=(1, 2)) / np.maximum(counts.sum(axis=0), 1)
    scores /= np.sqrt(np.where(power > 0, power, 1))[:, None, None]
    if not usual.any():
        return scores, np.zeros(n)
    sizes = (usual / np.where(usual.any(axis=0), usual.sum(axis=0), 1)).sum(axis=1)
    # The largest counts as the next does, or there would be no pair with any weight.
    sizes = np.minimum(sizes, np.sort(sizes[sizes > 0])[-2:][0])
    return scores, sizes * sizes.sum() / (sizes @ sizes)


def _normal_scores(errors: Array) -> Array:
    """By rank, so that no outlier decides. The bias stays: it is an error that all series share."""
    scores, is_seen = np.full_like(errors, np.nan), np.isfinite(errors)
    if len(seen := errors[is_seen]) and np.ptp(seen):
        _, which, counts = np.unique(seen, return_inverse=True, return_counts=True)
        ranked = ndtri((np.cumsum(counts) - counts / 2) / len(seen))[which]
        bounded = seen.clip(*np.quantile(seen, BIAS_QUANTILES))
        scores[is_seen] = ranked + bounded.mean() / (bounded.std() or np.inf)
    return scores


def slow_and_fast(scores: Array) -> tuple[Array, Array]:
    """(windows, targets * blocks) means, NaN where a block is empty; and (targets, windows, waves)
    amplitudes of the faster cosine waves."""
    n_targets, windows, horizon = scores.shape
    blocks = min(horizon, max(1, MOST_BLOCKS // n_targets))
    is_seen, edges = ~np.isnan(scores), np.arange(blocks) * horizon // blocks
    sums, counts = (np.add.reduceat(x, edges, 2) for x in (np.nan_to_num(scores), 1.0 * is_seen))
    means = (sums / np.where(counts, counts, np.nan)).transpose(1, 0, 2)
    waves = scores[..., blocks:]
    if waves.size:
        # A hole repeats the value before it, since a jump to zero would add fast waves.
        last = np.maximum.accumulate(is_seen * np.arange(horizon), axis=2)
        waves = dct(np.nan_to_num(np.take_along_axis(scores, last, 2)), norm="ortho")[..., blocks:]
    return means.reshape(windows, n_targets * blocks), waves


def _whole(scores: Array, means: Array, waves: Array) -> Moments:
    """Of one series' errors."""
    n_targets, _, horizon = scores.shape
    blocks, values, seen = horizon - waves.shape[2], np.nan_to_num(means), 1.0 * ~np.isnan(means)
    within = PRIOR_CORRELATION + (1 - PRIOR_CORRELATION) * blocks / horizon * np.eye(blocks)
    prior = PRIOR_WINDOWS * np.kron(np.eye(n_targets), within)
    # Each entry has other windows behind it, so it is scaled by the errors of just those.
    squares = values.T**2 @ seen + prior.diagonal()[:, None]
    correlation = nearest_covariance((values.T @ values + prior) / np.sqrt(squares * squares.T))
    windows = (~np.isnan(scores)).sum(axis=(1, 2))[:, None] / horizon + PRIOR_WINDOWS
    fast = ((waves**2).sum(axis=1) + PRIOR_WINDOWS * (1 - PRIOR_CORRELATION)) / windows
    slow = np.maximum(1 - fast.sum(axis=1) / horizon, 1 / horizon).repeat(blocks)
    return Moments(_as_correlation(correlation) * np.sqrt(np.outer(slow, slow)), fast)


def _split(
    whole: Moments,
    means: Array,
    waves: Array,
    ticks: Array,
    loading: Array,
    size: Array,
    share: float,
) -> tuple[Moments, Moments]:
    """A factor's moments, and what is left for a series' own noise when the factors have `share`.

    Over pairs of windows from one origin, the products of their errors are regressed on the
    products of their loadings.
    """
    distinct, origin = np.unique(ticks, return_inverse=True)

    def over_pairs(values: Array, weight: Array, subscripts: str) -> Array:
        values = values * (size * weight)[:, None]
        sums = sum_by(origin, values, len(distinct))
        both, alone = (np.einsum(subscripts, each, each, optimize=True) for each in (sums, values))
        return both - alone

    slow = (over_pairs(np.nan_to_num(means), loading, "wi,wj") + PRIOR_SHARED * whole.slow) / (
        over_pairs(~np.isnan(means), loading**2, "wi,wj") + PRIOR_SHARED
    )
    slow = nearest_covariance(slow)
    # The fast waves all have one share of their whole variance.
    flat = waves.transpose(1, 0, 2).reshape(len(ticks), whole.fast.size)
    fast = (over_pairs(flat, loading, "wi,wi") / (whole.fast.sum() or 1) + PRIOR_SHARED) / (
        over_pairs(np.ones((len(ticks), 1)), loading**2, "wi,wi") + PRIOR_SHARED
    )
    parts = (slow, fast), (nearest_covariance(whole.slow - share * slow), 1 - share * fast)
    shared, own = (
        Moments(slow + LEAST_SHARE * whole.slow, max(fast, LEAST_SHARE) * whole.fast)
        for slow, fast in parts
    )
    return shared, own


def nearest_covariance(moments: Array) -> Array:
    """With the same trace. Only dropping the negative eigenvalues would turn noise into variance,
    which a large portfolio multiplies."""
    values, vectors = np.linalg.eigh(moments)
    excess = (np.cumsum(values[::-1]) - max(values.sum(), 0)) / np.arange(1, len(values) + 1)
    return vectors * np.maximum(values - excess.max(), 0) @ vectors.T


def _as_correlation(covariance: Array) -> Array:
    """A variable that is always zero becomes independent of the others."""
    covariance = covariance + LEAST_SHARE * np.eye(len(covariance))
    return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))


def _root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))).astype(np.float32)
