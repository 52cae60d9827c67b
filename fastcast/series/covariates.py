"""Covariates, and how a column of text becomes numbers."""

from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import record
from fastcast.series.frames import Table
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import MISSING_NUMBER, as_text, present, without_missing
from fastcast.tables.names import plain
from fastcast.tables.numbers import looks_numeric, with_truth_as_numbers, without_unit

# Each level is a channel of its own, so a column of free text must not have one for each value.
MOST_LEVELS = 24
# Outages seldom take more of a column than this.
GAPPY_SHARE = 0.25


@record("covariate")
class Covariate:
    """A numeric column; or one of text, which becomes an indicator for each of `levels`.

    Attributes:
        blank_is_level: Most cells are empty, as in a column that names the holidays. In a numeric
            column that marks them with one number, an empty cell is 0.
    """

    name: Any
    levels: tuple[str, ...] | None = None
    blank_is_level: bool = False

    @classmethod
    def learn(cls, values: pd.Series) -> "Covariate":
        if values.dtype.kind in "mM":
            raise ValueError(f"The covariate {values.name!r} holds times. Pass numbers or text.")
        if values.dtype.kind in "biuf":
            is_flag = values.isna().mean() > 0.5 and values.nunique() == 1
            return cls(values.name, blank_is_level=bool(is_flag))
        text = with_truth_as_numbers(as_text(values.drop_duplicates()))
        text = present(without_missing(text, MISSING_NUMBER))
        numeric = looks_numeric(without_unit(text) if len(text) > 8 else text)
        # A few tariffs can be called 1, 2 and 2b; many different numbers are measurements.
        if numeric.sum() > min(8, 0.8 * len(numeric)):
            return cls(values.name)
        codes, labels = _labels(values)
        cells = pd.Series(labels[codes])
        counts = cells[cells != ""].value_counts().sort_index()
        common = counts.sort_values(ascending=False, kind="stable").index[:MOST_LEVELS]
        return cls(values.name, tuple(common), bool((cells == "").mean() > 0.5))

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels) + self.blank_is_level

    def is_gappy(self, table: Table) -> bool:
        """Whether so many cells are empty that it is the column's nature, and no fault."""
        if self.levels is None:
            return bool(np.isnan(self.encode(table)).mean() > GAPPY_SHARE)
        codes, labels = _labels(table.column(self.name))
        return not self.blank_is_level and bool((labels == "")[codes].mean() > GAPPY_SHARE)

    def encode(self, table: Table) -> list[Array]:
        """The covariate's channels, with NaN where it is missing."""
        if self.levels is None:
            values = table.numbers(self.name)
            return [np.where(np.isnan(values), 0, values) if self.blank_is_level else values]
        codes, labels = _labels(table.column(self.name))
        indicators = np.array(self.levels, object)[:, None] == labels
        is_blank = labels == ""
        unseen = codes[(~indicators.any(axis=0) & ~is_blank)[codes]]
        if len(unseen) and len(self.levels) < MOST_LEVELS:
            note(
                f"Column {self.name!r} has {labels[unseen[0]]!r}, which the fit never saw "
                f"({len(unseen)} such rows). It counts as none of {list(self.levels)}."
            )
        if self.blank_is_level:
            return list(np.vstack([~is_blank, indicators]).astype(np.float64).take(codes, axis=1))
        return list(np.where(is_blank, np.nan, indicators).take(codes, axis=1))


def is_switch(values: Array) -> bool:
    """Whether a channel takes at most two values."""
    return len(pd.unique(values[~np.isnan(values)])) <= 2


def _labels(values: pd.Series) -> tuple[Array, Array]:
    """Each cell's index among the labels, and those. The last label, "", is for missing cells."""
    codes, distinct = pd.factorize(values)
    return codes, np.array([*map(plain, distinct), ""], dtype=object)
