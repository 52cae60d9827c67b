"""Averages of the members' forecasts, and how far the members lie from them."""

import numpy as np

from fastcast.support.checks import Array
from fastcast.support.missing import first_present


def weighted_mean(parts: list[tuple[float, Array]]) -> Array:
    """Where a part is NaN, the others share its weight."""
    total, shape = sum(weight for weight, _ in parts), np.broadcast(*(x for _, x in parts)).shape
    mean = np.empty(shape)
    (first, values), *others = ((weight, np.broadcast_to(x, mean.shape)) for weight, x in parts)
    np.multiply(values, first / total, out=mean)
    for weight, values in others:
        for own, part in zip(mean, values, strict=True):  # A slice at a time stays in the cache.
            own += weight / total * part
    if others and (gaps := np.isnan(mean)).any():
        values = np.array([np.broadcast_to(each, mean.shape)[gaps] for _, each in parts])
        weights = np.array([weight for weight, _ in parts])[:, None] * ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            mean[gaps] = np.nansum(weights * values, axis=0) / weights.sum(axis=0)
    return mean


def consensus(means: list[Array], naive: Array) -> Array:
    """The median of the members. Seasonal naive breaks a tie of two, and stands in for NaN."""
    votes = [first_present(each, naive) for each in means] + [naive] * (len(means) == 2)
    for end in range(len(votes) - 1, 0, -1):  # A bubble sort of whole arrays beats np.median here.
        for i in range(end):
            votes[i : i + 2] = np.minimum(*votes[i : i + 2]), np.maximum(*votes[i : i + 2])
    return (votes[(len(votes) - 1) // 2] + votes[len(votes) // 2]) / 2


def disagreement(parts: list[tuple[float, Array]], mean: Array) -> Array:
    """The weighted mean distance from their `mean`, whatever the share of the heaviest part."""
    weights = np.array([weight for weight, _ in parts]) / sum(weight for weight, _ in parts)
    total = np.zeros_like(mean)
    for weight, (_, values) in zip(weights / (1 - weights @ weights), parts, strict=True):
        total += weight * np.fmax(np.abs(values - mean), 0)
    return total
