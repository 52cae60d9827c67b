"""Writing results as the kind of table that the user passed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastcast.series.frames import FrameType, Table
from fastcast.series.ids import are_comparable
from fastcast.series.keys import Keys
from fastcast.series.panel import Panel
from fastcast.series.schema import Schema
from fastcast.support.checks import Array

Columns = list[tuple[Hashable, Any]]


def write_frame(library: str, columns: Columns) -> Any:
    """The arrays are not copied. In Polars and Arrow, NaN becomes null."""
    require_distinct_names(name for name, _ in columns)
    if library == "pandas":
        return pd.DataFrame(dict(columns), copy=False)
    table = pa.table({str(name): _in_arrow(values) for name, values in columns})
    if library == "pyarrow":
        return table
    enums = [
        nw.col(name).cast(nw.Enum(values.combine_chunks().dictionary.to_pylist()))
        for name, values in zip(table.column_names, table.columns, strict=True)
        if pa.types.is_dictionary(values.type) and values.type.ordered
    ]
    frame = nw.from_arrow(table, backend="polars")
    return (frame.with_columns(enums) if enums else frame).to_native()


def require_distinct_names(names: Iterable[Hashable]) -> None:
    seen = set()
    for name in map(str, names):
        if name in seen:
            raise ValueError(f"The result would have two columns named {name!r}. Rename yours.")
        seen.add(name)


def _in_arrow(values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    is_float = values.dtype.kind == "f"
    return pa.array(values, from_pandas=not is_float or bool(np.isnan(values).any()))


@dataclass(frozen=True)
class FrameWriter:
    """Turns ids and ticks back into columns of the types that the user's table has."""

    schema: Schema
    frame_type: FrameType

    @classmethod
    def as_fitted(cls, schema: Schema) -> "FrameWriter":
        """Falls back on pandas where a model file is opened without the library of its fit."""
        try:
            import_module(schema.frame_type.library)
        except ImportError:
            return cls(schema, FrameType())
        return cls(schema, schema.frame_type)

    @classmethod
    def as_future(
        cls, schema: Schema, ids: Array, table: Table, keys: Keys | None
    ) -> "FrameWriter":
        """For the stored series with these `ids`, in the library of a table of their future."""
        if table.library == schema.frame_type.library:
            return cls(schema, schema.frame_type)
        plain = FrameType(table.library)
        if keys is None:
            return cls(schema, plain)
        if are_comparable(ids, keys.grouping.ids):
            return cls(schema, keys.frame_type)
        return cls(schema, replace(plain, time_unit=keys.frame_type.time_unit))

    def write(self, columns: Columns) -> Any:
        return write_frame(self.frame_type.library, columns)

    def keys(self, panel: Panel, origins: Array, horizon: int) -> Columns:
        """The id and the time of every step of each forecast."""
        series = panel.series_of(origins)
        first = panel.first[series] + (origins - panel.starts[series]) * panel.step
        times = self.schema.time_name, self.times(first, np.arange(horizon) * panel.step)
        if self.schema.id is None:
            return [times]
        return [(self.schema.id, self.ids(panel.ids, series, horizon)), times]

    def times(self, ticks: Array, offsets: Array) -> Any:
        """The time at each offset from each tick."""
        axis, unit = self.schema.axis, self.frame_type.time_unit
        if not axis.is_dated:
            return (ticks[:, None] + offsets).ravel()
        # Series mostly share their times, so only the distinct ones are converted.
        codes, distinct = pd.factorize(ticks)
        stamps = axis.stamps((distinct[:, None] + offsets).ravel())
        if unit and pd.Timedelta(1, unit).value > axis.row_span:
            unit = None  # A date column that an hour column completes cannot hold the times.
        if unit == "D" and not stamps.tz and not axis.time_of_day:
            days = stamps.to_numpy().astype("M8[D]")
            return days.reshape(-1, len(offsets))[codes].ravel()
        stamps = stamps.as_unit(unit) if unit not in (None, "D", stamps.unit) else stamps
        return pd.DatetimeIndex(stamps.array.reshape(-1, len(offsets))[codes].ravel(), copy=False)

    def labels(
        self, name: str, kinds: type[IntEnum], codes: Array, repeats: Array | int
    ) -> tuple[str, Any]:
        """A categorical column of the names of these kinds."""
        names, codes = [each.name for each in kinds], codes.astype(np.int8).repeat(repeats)
        if self.frame_type.library == "pandas":
            return name, pd.Categorical.from_codes(codes, names, validate=False)
        return name, pa.DictionaryArray.from_arrays(codes, pa.array(names))

    def blanks(self, n_rows: int) -> Columns:
        """An empty column for each known covariate."""

        def text() -> Any:
            is_pandas = self.frame_type.library == "pandas"
            return np.full(n_rows, None) if is_pandas else pa.nulls(n_rows, pa.string())

        return [
            (each.name, np.full(n_rows, np.nan) if each.levels is None else text())
            for each in self.schema.known
        ]

    def ids(self, ids: Array, series: Array, horizon: int) -> Any:
        kind = self.frame_type
        codes = None
        if kind.categories is not None:
            # An update may have added series that the fit's categories lack.
            ids, labels = pd.unique(np.append(kind.categories, ids)), ids
            codes = pd.Index(ids).get_indexer(labels)[series].repeat(horizon)
        if kind.library == "pandas":
            if codes is not None:
                return pd.Categorical.from_codes(codes, ids, kind.is_ordered)
            return pd.Index(ids[series], kind.id_type).repeat(horizon)
        values = pa.array(ids).cast(kind.id_type) if kind.id_type else pa.array(ids)
        codes = series.repeat(horizon) if codes is None else codes
        if kind.code_type is None:
            return values.take(codes)
        fits = len(values) - 1 <= np.iinfo(kind.code_type).max
        codes = codes.astype(kind.code_type if fits else np.int32)
        return pa.DictionaryArray.from_arrays(codes, values, ordered=kind.is_ordered)
