"""Static columns: what is true of a whole series, such as its region or its floor area."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastcast.modelfile.registry import expect, record
from fastcast.series.covariates import MOST_LEVELS, Covariate
from fastcast.series.frames import Table
from fastcast.series.ids import Grouping, join_ids, match_ids
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import as_text
from fastcast.tables.names import plain

# A number is read as the rank of the nearest of so many quantiles. So one huge site squeezes no
# others, and series of about one size share the work of the ridge's response.
_QUANTILES = 17


@record("static_column")
class StaticColumn:
    """
    Attributes:
        values: For each series, a number or NaN; or text, which is empty where it was not given.
        levels: The fit's commonest texts, which get an input each.
        knots: The distinct quantiles of the fit's numbers.
        usual: The mean of each input in the fit. Inputs are measured from it.
    """

    name: Any
    values: Array
    levels: tuple[str, ...] = ()
    knots: tuple[float, ...] = ()
    usual: tuple[float, ...] = ()

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind != "f"

    @property
    def blank(self) -> Any:
        return "" if self.is_text else np.nan

    def has(self, values: Array) -> Array:
        return values != "" if self.is_text else ~np.isnan(values)

    def at(self, series: Array) -> Array:
        """Position -1 is a series without a value."""
        return np.append(self.values, np.array([self.blank], self.values.dtype))[series]

    def learned(self, series: Array) -> "StaticColumn":
        """With the inputs that tell these series apart, which are none if all are alike."""
        values = self.at(series)
        values = values[self.has(values)]
        if len(pd.unique(values)) < 2:
            return StaticColumn(self.name, self.values)
        if self.is_text:
            counts = pd.Series(_spellings(values)).value_counts().sort_index()
            common = counts.sort_values(ascending=False, kind="stable").index[:MOST_LEVELS]
            column = StaticColumn(self.name, self.values, levels=tuple(common))
        else:
            knots = np.unique(np.quantile(values, np.linspace(0, 1, _QUANTILES)))
            column = StaticColumn(self.name, self.values, knots=tuple(knots.tolist()))
        return replace(column, usual=tuple(column._encoded(values).mean(axis=0).tolist()))

    def inputs(self) -> Array:
        """(series, inputs). A series with no value, or with unseen text, is an average one."""
        encoded = self._encoded(self.values)
        is_known = encoded.any(axis=1) if self.is_text else self.has(self.values)
        return np.where(np.reshape(is_known, (-1, 1)), encoded - np.array(self.usual), 0)

    def _encoded(self, values: Array) -> Array:
        if self.knots:
            ranks = np.rint(np.interp(values, self.knots, range(len(self.knots))))
            return (2 * ranks / (len(self.knots) - 1) - 1)[:, None]
        if not self.levels:
            return np.zeros((len(values), 0))
        which = pd.Index(self.levels).get_indexer(_spellings(values))
        return 1.0 * (which[:, None] == np.arange(len(self.levels)))


@record("static")
class Static:
    """The static columns of all series that have been read, whose `ids` are in sorted order."""

    ids: Array
    columns: tuple[StaticColumn, ...]

    def __post_init__(self) -> None:
        for each in self.columns:
            expect(each.values.shape == self.ids.shape, "the static columns do not fit")
            expect(len(each.usual) == len(each.levels) + bool(each.knots), "unknown static inputs")

    @classmethod
    def read(cls, names: tuple[Any, ...], table: Table, grouping: Grouping) -> "Static":
        columns = []
        for name in names:
            if (cells := table.column(name)).dtype.kind in "mM":
                raise ValueError(f"The static column {name!r} holds times. Pass numbers or text.")
            is_text = Covariate.learn(cells.drop_duplicates()).levels is not None
            column = StaticColumn(name, _of_each_series(name, is_text, table, grouping))
            if not column.has(column.values).any():
                raise ValueError(f"The static column {name!r} has no values.")
            columns.append(column)
        return cls(grouping.ids, tuple(columns))

    def learned(self, ids: Array) -> "Static":
        """As a fit to these series reads them."""
        series = match_ids(self.ids, ids)
        return replace(self, columns=tuple(each.learned(series) for each in self.columns))

    def with_rows_of(self, table: Table, grouping: Grouping) -> "Static":
        """A value in the table replaces the stored one, and a series without one keeps its own."""
        ids, stored, given = _joined(self.ids, grouping.ids)
        columns = []
        for each in self.columns:
            values = np.full(len(ids), each.blank, each.values.dtype)
            values[stored] = each.values
            if table.has(each.name):
                own = _of_each_series(each.name, each.is_text, table, grouping)
                values[given[each.has(own)]] = own[each.has(own)]
            columns.append(replace(each, values=values))
            _note_unknown(columns[-1], values[given], grouping.ids)
        return Static(ids, tuple(columns))

    def values(self, ids: Array) -> dict[Any, Array]:
        """Each column's value in each of these series, with None or NaN where it has none."""
        series, result = match_ids(self.ids, ids), {}
        for each in self.columns:
            values = each.at(series)
            if each.is_text:
                values[values == ""] = None
            elif (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53:
                values = values.astype(np.int64)
            result[each.name] = values
        return result

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(each.name for each in self.columns)

    @cached_property
    def _inputs(self) -> Array:
        """The last row is for a series that was never read."""
        return np.pad(np.hstack([each.inputs() for each in self.columns]), [(0, 1), (0, 0)])


def with_static(panel: Panel, static: Static | None) -> Panel:
    """With the static inputs of its series, unless it has them already."""
    if static is None or panel.static is not None or not static._inputs.size:
        return panel
    return replace(panel, static=static._inputs[match_ids(static.ids, panel.ids)])


def _joined(known: Array, asked: Array) -> tuple[Array, Array, Array]:
    """As `join_ids`; but a forecast also takes ids of a type that the fit's cannot hold."""
    try:
        return join_ids(known, asked)
    except ValueError:
        return join_ids(known.astype(str).astype(object), asked)


def _spellings(values: Array) -> Array:
    codes, distinct = pd.factorize(values)
    return np.array([*map(plain, distinct)], object)[codes]


def _of_each_series(name: Any, is_text: bool, table: Table, grouping: Grouping) -> Array:
    """The one value that each series has in any of its rows."""
    codes, distinct = pd.factorize(table.column(name) if is_text else table.numbers(name))
    if is_text:
        labels = np.array([*as_text(pd.Series(distinct)).to_pylist(), ""], object)
    else:
        labels = np.append(distinct, np.nan)
        if np.isinf(labels).any():
            raise ValueError(f"The static column {name!r} has an infinite value. Correct it.")
    # Only the first row of each run of equal cells is looked at.
    is_head = np.append(True, codes[1:] != codes[:-1])
    is_head[grouping.heads] = True
    rows = np.flatnonzero(is_head & (codes >= 0))
    rows = rows[labels[codes[rows]] != ""] if is_text else rows
    series = grouping.codes[np.searchsorted(grouping.heads, rows, "right") - 1]
    chosen, codes = np.full(len(grouping.ids), -1), codes[rows]
    chosen[series] = codes
    same = _spellings(labels) if is_text else labels
    if len(clashes := np.flatnonzero(same[codes] != same[chosen[series]])):
        at = series[clashes[0]]
        first, second = labels[[codes[clashes[0]], chosen[at]]].tolist()
        raise ValueError(
            f"The static column {name!r} of {table.where} is both {first!r} and {second!r} in "
            f"series {grouping.ids[[at]].tolist()[0]!r}. Give each series one value, or name the "
            "column with known= (--known) if it changes."
        )
    return labels[chosen]


def _note_unknown(column: StaticColumn, values: Array, ids: Array) -> None:
    is_unknown = ~column.has(values)
    if 0 < len(column.levels) < MOST_LEVELS:
        is_unknown |= ~pd.Index(_spellings(values)).isin(column.levels)
    if column.usual and is_unknown.any():
        note(
            f"The static column {column.name!r} has no value, or one that the fit never saw, in "
            f"{is_unknown.sum():,} series. They are taken to be average in that. The first is "
            f"{ids[is_unknown].tolist()[0]!r}."
        )
