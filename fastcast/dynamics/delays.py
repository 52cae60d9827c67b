"""The dead time of each input, from a long autoregression."""

import numpy as np

from fastcast.dynamics.training.hammerstein import LongRegression
from fastcast.dynamics.trajectories import Trajectories
from fastcast.support.checks import Array

# Leaving out a column may cost this much in twice the log likelihood. Chance costs 1.
_COLUMN_PRICE = 3
# Each lag beyond the usual reach must gain this much, as by Akaike's criterion.
_REACH_PRICE = 2
# A curve on an input must gain this much. Chance gains about half of it, by picking its best lag.
_CURVE_PRICE = 50
# Lags that together explain less than this share of the error are never significant.
_LEAST_SHARE = 0.004
# On simulated plants, a dead time was found up to this much too short.
_MOST_SHORTFALL = 5


def dead_times(data: Trajectories) -> Array:
    """For each input, the first lag that clearly moves an output; -1 if none does, though
    another input's does.

    A response that begins gently hides in the noise, so the true lag may be a little shorter.
    """
    if (wide := LongRegression.of(data := data.standardised())) is None:
        return np.zeros(data.channels[1], np.int64)
    found = _first_lags(wide, data)
    # On a short log, the lags that turned out needless blur the others.
    usual, narrow = (LongRegression.of(data, each) for each in (0, longest_lags(found).max()))
    if usual is None or narrow is None or usual.reach >= wide.reach:
        return found
    if narrow.reach > usual.reach and not _needs_reach(narrow, usual.reach, data):
        return _first_lags(usual, data)
    return sharp if (sharp := _first_lags(narrow, data)).any() else found


def _needs_reach(regression: LongRegression, reach: int, data: Trajectories) -> bool:
    """Whether the lags beyond this reach gain more than chance does. Under steps of one length, the
    last level can stand in for a curve of the present one."""
    p, m = data.channels
    short, long = (
        min(_log_error(each.gram(u), p) for u in (data.u, each.curved(data.u)))
        for each in (regression._replace(taps=regression.taps[:, :reach]), regression)
    )
    added = p * m * (regression.reach - reach)
    return len(regression.taps) * (short - long) > _REACH_PRICE * added


def _first_lags(regression: LongRegression, data: Trajectories) -> Array:
    p, m = data.channels
    (count, reach), first = regression.taps.shape, regression.past.shape[1]
    gram, curved = regression.gram(data.u), regression.gram(regression.curved(data.u))
    if count * (_log_error(gram, p) - _log_error(curved, p)) > _CURVE_PRICE * m:
        gram = curved
    found = np.array(
        [_first_lag(gram, first + i + m * np.arange(reach), p, count) for i in range(m)], np.int64
    )
    # Where no input shows, as through two integrators and noise, none is ruled out.
    return found if (found >= 0).any() else 0 * found


def longest_lags(delays: Array) -> Array:
    """What these dead times may really be. With a smooth input, early lags can stand in for a
    nonlinearity within the plant."""
    return delays + delays.clip(0, _MOST_SHORTFALL)


def _log_error(gram: Array, outputs: int) -> float:
    return float(2 * np.log(np.linalg.cholesky(gram).diagonal()[-outputs:]).sum())


def _first_lag(gram: Array, lags: Array, outputs: int, count: int) -> int:
    """With a smooth or periodic input, late lags can stand in for early ones. So the needless late
    ones go first."""
    if (late := _spare_columns(gram, lags[::-1], outputs, count)) < 0:
        return -1
    kept = np.setdiff1d(np.arange(len(gram)), lags[len(lags) - late :])
    early = np.searchsorted(kept, lags[: len(lags) - late])
    return max(0, _spare_columns(gram[np.ix_(kept, kept)], early, outputs, count))


def _spare_columns(gram: Array, columns: Array, outputs: int, count: int) -> int:
    """How many of the first columns can go, or -1 if all clearly can. With them at the very end,
    the Cholesky factor shows what leaving out each further one would cost."""
    targets = np.arange(len(gram) - outputs, len(gram))
    order = np.r_[np.setdiff1d(np.arange(targets[0]), columns), columns[::-1], targets]
    factor = np.linalg.cholesky(gram[np.ix_(order, order)])[-outputs:]
    lost = np.square(factor[:, -outputs - len(columns) : -outputs])[:, ::-1].cumsum(axis=1)
    unexplained = np.square(factor[:, -outputs:]).sum(axis=1, keepdims=True)
    costs = count * np.log1p(lost / unexplained).sum(axis=0)
    allowed = _COLUMN_PRICE * outputs * np.arange(1, len(costs) + 1) + _LEAST_SHARE * count
    if costs[-1] < allowed[-1] / 2:
        return -1
    if costs[-1] <= allowed[-1]:
        return int(np.argmax(np.diff(costs, prepend=0)))
    # One column may pass its allowance by chance, so the last that is within it counts.
    return int(np.flatnonzero(costs <= allowed).max(initial=-1) + 1)
