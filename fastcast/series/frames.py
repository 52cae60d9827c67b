"""Reading columns from a pandas, Polars or Arrow table.

Only the columns that are asked for are converted, each of them once. A column is handed on as a
pandas Series, mostly a view of the user's memory, because the parsers of text and time take those.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from typing import Any
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fastcast.modelfile.registry import expect, record
from fastcast.support.checks import Array
from fastcast.tables.cells import as_text
from fastcast.tables.names import find_column, same_name
from fastcast.tables.numbers import NumberFormat, unit_of
from fastcast.tables.parquet import plain_table, plain_values


@record("frame_type")
class FrameType:
    """The library of a table and the types of its keys, which the results are given too.

    Attributes:
        id_type: The ids' type as pandas or Arrow names it. None leaves it to their values.
        code_type: The type of the codes, if the ids are categorical.
        categories: The categories, where they are part of the type.
        time_unit: "D" for dates, or the unit of timestamps. None is that of the time axis.
    """

    library: str = "pandas"
    id_type: str | None = None
    code_type: str | None = None
    categories: Array | None = None
    is_ordered: bool = False
    time_unit: str | None = None

    def __post_init__(self) -> None:
        expect(self.library in ("pandas", "polars", "pyarrow"), "unknown kind of table")


class Table(ABC):
    """A user's table. Columns are found by name, whatever its case and spacing.

    Attributes:
        where: What error messages call the table.
        names: The labels of the columns, then those of the index's levels.
        time_index: The index, if it holds times.
    """

    library: str
    names: list[Hashable]
    time_index: pd.Index | None = None

    def __init__(self, frame: Any, where: str) -> None:
        self.frame, self.where = frame, where
        self._columns: dict[Hashable, pd.Series] = {}
        self._numbers: dict[Hashable, Array] = {}
        self._runs: dict[Hashable, tuple[Array, Array, FrameType]] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def label(self, name: Hashable) -> Hashable:
        return find_column(self.names, name, self.where)

    def has(self, name: Hashable) -> bool:
        return any(same_name(each, name) for each in self.names)

    def column(self, name: Hashable) -> pd.Series:
        if name not in self._columns:
            self._columns[name] = values = self._read(self.label(name))
            values.name = name
        return self._columns[name]

    def numbers(self, name: Hashable) -> Array:
        """A column as float64, with NaN where a value is missing."""
        if name not in self._numbers:
            self._numbers[name] = NumberFormat().floats(self.column(name))
        return self._numbers[name]

    def runs(self, name: Hashable) -> tuple[Array, Array, FrameType]:
        """The first row and the value of each run of equal ids, and the type of the ids."""
        if name not in self._runs:
            self._runs[name] = self._find_runs(name)
        return self._runs[name]

    def unit(self, name: Hashable) -> str:
        """The unit that a column's cells are written with, or "" for bare numbers."""
        values = self.column(name)
        return "" if values.dtype.kind in "biuf" else unit_of(as_text(values))

    def groups(self, names: list[Hashable]) -> tuple[Array, Array]:
        """Numbers the distinct combinations of these columns' values, in sorted order.

        Returns the number for each row, and the first row for each number.
        """
        group = np.zeros(len(self), np.int64)
        for name in names:
            codes, distinct = pd.factorize(self.column(name), sort=True, use_na_sentinel=False)
            group = pd.factorize(group * len(distinct) + codes, sort=True)[0]
        return group, np.unique(group, return_index=True)[1]

    @abstractmethod
    def rows(self, positions: Array) -> "Table":
        """A table of only these rows."""

    @abstractmethod
    def cells(self, name: Hashable, positions: Array) -> Any:
        """Some cells of a column in their own type, for `write_frame`."""

    @abstractmethod
    def _find_runs(self, name: Hashable) -> tuple[Array, Array, FrameType]: ...

    def holds_dates(self, name: Hashable) -> bool:
        """Whether a column's type is one of dates with no time of day."""
        return False

    @abstractmethod
    def head(self, labels: list[Hashable], n_rows: int) -> list[tuple[Hashable, pd.Series]]:
        """The first rows of these columns, less those whose type rules out times and text."""

    @abstractmethod
    def _read(self, label: Hashable) -> pd.Series: ...


def open_table(frame: Any, where: str = "the table") -> Table:
    """A lazy Polars frame is collected."""
    if isinstance(frame, pd.DataFrame):
        return _PandasTable(frame, where)
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return _NarwhalsTable(nw.from_native(plain_table(pa.table(frame))), where)
    if nw.dependencies.is_polars_lazyframe(frame):
        frame = frame.collect()
    if nw.dependencies.is_polars_dataframe(frame):
        return _NarwhalsTable(nw.from_native(frame), where)
    raise TypeError(
        f"Expected a pandas or Polars DataFrame or an Arrow Table for {where}, "
        f"not {type(frame).__name__}."
    )


def open_covariates(frame: Any) -> Table | None:
    return None if frame is None else open_table(frame, "the covariates")


class _PandasTable(Table):
    """pandas is read directly, since Narwhals knows neither indexes nor repeated labels."""

    library = "pandas"

    def __init__(self, frame: pd.DataFrame, where: str) -> None:
        super().__init__(frame, where)
        self._levels = [
            name for name in frame.index.names if name is not None and name not in frame
        ]
        self.names = [*frame.columns, *self._levels]
        if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
            self.time_index = frame.index

    def rows(self, positions: Array) -> Table:
        return _PandasTable(self.frame.take(positions), self.where)

    def cells(self, name: Hashable, positions: Array) -> Any:
        return self.column(name).array.take(positions)

    def _find_runs(self, name: Hashable) -> tuple[Array, Array, FrameType]:
        labels = self.column(name)
        dtype, frame_type = labels.dtype, FrameType()
        values = comparable = labels.to_numpy() if isinstance(dtype, np.dtype) else labels.array
        if isinstance(dtype, pd.CategoricalDtype):
            comparable, categories = values.codes, dtype.categories.to_numpy()
            frame_type = FrameType("pandas", None, comparable.dtype.name, categories, dtype.ordered)
        elif not isinstance(dtype, np.dtype):
            frame_type = FrameType("pandas", _pandas_type_name(dtype))
        elif dtype.kind == "O":
            # Equal labels are mostly one object, and addresses are quicker to compare than text.
            # A run that this splits is joined again when its labels are hashed.
            comparable = np.frombuffer(np.ascontiguousarray(values).data.cast("B"), np.uintp)
        differs = comparable[1:] != comparable[:-1]
        if not isinstance(differs, np.ndarray):
            differs = differs.to_numpy(bool, na_value=True)
        heads = np.append(0, np.flatnonzero(differs) + 1)
        ids = np.asarray(values[heads])
        if isinstance(ids[0], UUID):
            ids = np.array([str(each) if isinstance(each, UUID) else each for each in ids], object)
            frame_type = FrameType()
        return heads, ids, frame_type

    def head(self, labels: list[Hashable], n_rows: int) -> list[tuple[Hashable, pd.Series]]:
        start = self.frame[:n_rows].reset_index(level=self._levels)
        return [(label, values) for label, values in start.items() if label in labels]

    def _read(self, label: Hashable) -> pd.Series:
        if label in self._levels:
            return pd.Series(self.frame.index.get_level_values(label))
        values = self.frame[label]
        if isinstance(values.dtype, pd.ArrowDtype):
            return pd.Series(pd.arrays.ArrowExtensionArray(plain_values(pa.array(values))))
        return values.copy(deep=False)


def _pandas_type_name(dtype: Any) -> str | None:
    """A name from which pandas makes this very type. Its types of text all print as "string"."""
    for name in (dtype.name, "string[python]", "string[pyarrow]", "utf8[pyarrow]"):
        with suppress(TypeError, NotImplementedError):
            if pd.api.types.pandas_dtype(name) == dtype:
                return name
    return None


class _NarwhalsTable(Table):
    def __init__(self, frame: nw.DataFrame, where: str) -> None:
        super().__init__(frame, where)
        self.library, self.names = str(frame.implementation), list(frame.columns)

    def rows(self, positions: Array) -> Table:
        return _NarwhalsTable(self.frame[positions], self.where)

    def cells(self, name: Hashable, positions: Array) -> Any:
        return _in_arrow(self._series(name)[positions])

    def _find_runs(self, name: Hashable) -> tuple[Array, Array, FrameType]:
        labels = self._series(name)
        differs = labels[1:] != labels[:-1]
        differs = differs.fill_null(True) if differs.null_count() else differs
        heads = np.append(0, np.flatnonzero(differs.to_numpy()) + 1)
        values = _in_arrow(labels[heads])
        kind, code_type, categories = values.type, None, None
        if pa.types.is_dictionary(kind):
            if kind.ordered:
                categories = values.combine_chunks().dictionary.to_numpy(zero_copy_only=False)
            kind, code_type = kind.value_type, str(kind.index_type)
        frame_type = FrameType(
            self.library, _arrow_type_name(kind), code_type, categories, categories is not None
        )
        return heads, np.asarray(values.cast(kind).to_pandas(date_as_object=False)), frame_type

    def holds_dates(self, name: Hashable) -> bool:
        return self._series(name).dtype == nw.Date

    def head(self, labels: list[Hashable], n_rows: int) -> list[tuple[Hashable, pd.Series]]:
        start = _NarwhalsTable(self.frame.head(n_rows), self.where)
        return [
            (label, start.column(label))
            for label, dtype in start.frame.schema.items()
            if label in labels and not dtype.is_nested() and dtype not in (nw.Binary, nw.Object)
        ]

    def _series(self, name: Hashable) -> Any:
        return self.frame.get_column(self.label(name))

    def _read(self, label: Hashable) -> pd.Series:
        values, types = _in_arrow(self._series(label)), pa.types
        if types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        kind = values.type
        if types.is_string(kind) or types.is_large_string(kind):
            return pd.Series(pd.arrays.ArrowStringArray(values.cast(pa.large_string())), copy=False)
        if types.is_null(kind) or types.is_decimal(kind) or types.is_boolean(kind):
            values = values.cast(pa.float64())
        if types.is_date(kind) or (types.is_timestamp(kind) and kind.tz):
            return values.to_pandas(date_as_object=False)
        return pd.Series(values.to_numpy(), copy=False)


def _in_arrow(series: Any) -> pa.ChunkedArray:
    native = series.to_native()
    if isinstance(native, pa.ChunkedArray):
        return native
    values = series.to_arrow()
    if series.dtype == nw.Enum:  # Polars 1.20 exports it as unordered.
        values = pa.DictionaryArray.from_arrays(values.indices, values.dictionary, ordered=True)
    return pa.chunked_array([values])


def _arrow_type_name(kind: pa.DataType) -> str | None:
    try:
        return str(pa.type_for_alias(str(kind)))
    except ValueError:
        return None
