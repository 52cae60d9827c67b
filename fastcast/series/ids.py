"""Which series each row belongs to, and matching the ids of two tables."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastcast.support.checks import Array
from fastcast.support.indexing import slices

# A block of so many rows, and what is computed from it, stays in the processor's cache.
_BLOCK_ROWS = 2**15
# A code with leading zeros, such as 007, is never read as a number.
_spells_number = re.compile(r"(?!0\d+$)[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?").fullmatch


@dataclass(frozen=True)
class Grouping:
    """The series of each row, run-length encoded, since a series' rows mostly stand together.

    Attributes:
        ids: The distinct labels, in sorted order.
        codes: For each run, its index into `ids`.
        heads: The first row of each run.
    """

    ids: Array
    codes: Array
    heads: Array
    n_rows: int

    @classmethod
    def of_runs(cls, name: Any, heads: Array, labels: Array, n_rows: int) -> "Grouping":
        # Text is slow to sort, and is mostly in order already.
        is_sorted = pd.Index(labels, labels.dtype).is_monotonic_increasing
        codes, ids = pd.factorize(labels, sort=not is_sorted)
        if codes.min() < 0:
            row = heads[np.argmin(codes)] + 1
            raise ValueError(f"Row {row} has no {name!r}. Fill it in, or remove the row.")
        is_new = np.append(True, codes[1:] != codes[:-1])
        return cls(ids, codes[is_new], heads[is_new], n_rows)

    @cached_property
    def counts(self) -> Array:
        return np.append(self.heads[1:], self.n_rows) - self.heads

    @cached_property
    def series(self) -> Array:
        """For each row, its index into `ids`."""
        return np.repeat(self.codes.astype(np.int32), self.counts)

    def take(self, rows: Array) -> "Grouping":
        """Only these rows, and only the ids that they have."""
        series = self.series[rows]
        heads = np.flatnonzero(np.diff(series, prepend=-1))
        used, codes = np.unique(series[heads], return_inverse=True)
        return Grouping(self.ids[used], codes, heads, len(series))

    def is_even(self, ticks: Array, step: int) -> bool:
        """Whether the rows of each series stand together, one step apart."""
        heads = self.heads
        if len(heads) != len(self.ids):
            return False
        later, earlier = ticks[1:], ticks[:-1]
        blocks = slices(len(later), _BLOCK_ROWS)
        uneven = sum(np.count_nonzero(later[block] - earlier[block] != step) for block in blocks)
        return uneven == np.count_nonzero(ticks[heads[1:]] - ticks[heads[1:] - 1] != step)

    def positions(self) -> Array:
        """For each row, how many rows of its series come before it."""
        order = np.argsort(self.series, kind="stable")
        sizes = np.bincount(self.series)
        positions = np.empty(self.n_rows, np.int64)
        positions[order] = np.arange(self.n_rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return positions


def match_ids(known: Array, asked: Array) -> Array:
    """Where each asked id is among the known ones, or -1. Files do not tell 7 from "7"."""
    if not len(known):
        return np.full(len(asked), -1)
    if not are_comparable(known, asked):
        return _match_spellings(known.astype(str), asked.astype(str))
    if np.array_equal(known, asked):
        return np.arange(len(known))
    return pd.Index(known).get_indexer(asked)


def _match_spellings(known: Array, asked: Array) -> Array:
    """For ids that were once read as numbers. "1.10" is then 1.1, unless "1.1" is there too."""
    position = pd.Index(known).get_indexer(asked)
    if (position < 0).any():
        taken = np.isin(np.arange(len(known)), position)
        free = _by_value(known, np.flatnonzero(~taken))
        for value, at in _by_value(asked, np.flatnonzero(position < 0)).items():
            position[at] = free.get(value, -1)
    return position


def _by_value(ids: Array, positions: Array) -> dict[Decimal, int]:
    """The positions of the ids that spell a number which no other one does."""
    pairs = [(Decimal(ids[at]), at) for at in positions if _spells_number(ids[at])]
    counts = Counter(value for value, _ in pairs)
    return {value: at for value, at in pairs if counts[value] == 1}


def are_comparable(ids: Array, others: Array) -> bool:
    """Whether both are numbers, both are text, or both are times."""
    kinds = {ids.dtype.kind, others.dtype.kind}
    return len(kinds) == 1 or kinds <= set("iuf")


def join_ids(known: Array, asked: Array) -> tuple[Array, Array, Array]:
    """The sorted union, in the type of the known ids; and where the known and asked ids are."""
    position = match_ids(known, asked)
    if not (is_new := position < 0).any():
        return known, np.arange(len(known)), position
    codes, ids = pd.factorize(np.append(known, _converted(asked[is_new], known)), sort=True)
    position[is_new] = len(known) + np.arange(is_new.sum())
    return ids, codes[: len(known)], codes[position]


def _converted(new: Array, known: Array) -> Array:
    with suppress(ValueError, TypeError, OverflowError):
        converted = (new.astype(str) if isinstance(known[0], str) else new).astype(known.dtype)
        if np.array_equal(match_ids(converted, new), np.arange(len(new))):
            return converted
    raise ValueError(
        f"The ids of the fit are of type {known.dtype}, which cannot hold all of the new ids "
        f"{new[:5].tolist()}. Give them that type, or fit again."
    )
