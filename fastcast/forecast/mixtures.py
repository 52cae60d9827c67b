"""Weights that sum to one, from the held-back loss of any mixture."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from math import comb

import numpy as np

from fastcast.support.checks import Array

Loss = Callable[[Array], Array]

# A mixture that is worse by one share in SHARPNESS * sqrt(horizons) counts e times less. Beyond
# so many horizons the next period differs from the held-back one more than luck does.
SHARPNESS, MOST_HORIZONS = 5, 400
MOST_MIXTURES = 200


def posterior(doubt: Array, loss: Loss, horizons: float, most: int = MOST_MIXTURES) -> Array:
    """The mean of all mixtures, each counting less the worse it is. With few `horizons` held back
    that is near the plain mean, and with many it is near the best mixture. `doubt` is the prior's
    penalty on each member's share."""
    if (n := len(doubt)) == 1:
        return np.ones(1)
    parts = max((k for k in range(2, 11) if comb(n + k - 1, k) <= most), default=2)
    picks = np.array(list(combinations_with_replacement(range(n), parts)))
    mixtures = (picks[..., None] == np.arange(n)).mean(axis=1)
    losses = np.array([loss(mixture) for mixture in mixtures]) + 1e-12
    sharpness = SHARPNESS * np.sqrt(min(horizons, MOST_HORIZONS))
    belief = np.exp(-sharpness * (losses / losses.min() - 1) - mixtures @ doubt)
    return belief @ mixtures / belief.sum()


def leaned(weights: Array, favoured: Array, among: Array, odds: float) -> Array:
    """With the odds of the `favoured` members multiplied. Those that are not `among` the rivals
    keep their shares."""
    raised = weights * odds**favoured
    total = raised[among].sum()
    return np.where(among, raised * weights[among].sum() / total, weights) if total else weights


def pruned(weights: Array, least: float) -> Array:
    kept = weights * (weights >= min(least, weights.max()))
    return kept / kept.sum()
