"""Reading any range of the input's rows, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastcast.tables.names import find_column, marks_name
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import (
    folder_keys,
    is_parquet,
    plain_table,
    value_type,
    visible_files,
)

if TYPE_CHECKING:
    from fastcast.batch.text import TextFile

BATCH_VALUES = 2**20


class Span(NamedTuple):
    """Rows `start` to `stop` of a file. A text file is read whole, and has no stop.

    Attributes:
        keys: Columns that a partitioned data set keeps in its folders' names: region=north.
        text: The open file, if it is not Parquet.
    """

    path: Path
    start: int = 0
    stop: int | None = None
    keys: tuple[tuple[str, str | None], ...] = ()
    text: "TextFile | None" = None

    def identity(self) -> list[Any]:
        status = self.path.stat()
        return [
            self.path,
            self.start,
            self.stop,
            self.keys,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
        ]


def whole_files(source: Path, reading: ReadOptions) -> list[Span]:
    """Returns a span for each file that has rows, sorted by name."""
    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder at {source}.")
    if not is_parquet(source):
        return [_text_span(source, reading)]
    paths = sorted(visible_files(source)) if source.is_dir() else [source]
    if strays := [path for path in paths if not is_parquet(path)]:
        raise ValueError(
            f"The folder {source} must hold only .parquet files, not {strays[0].name}."
        )
    files = [
        Span(path, 0, _open(path).metadata.num_rows, folder_keys(path, source)) for path in paths
    ]
    if not any(file.stop for file in files):
        raise ValueError(f"There are no rows in {source}.")
    if reading.wide:
        if source.is_dir():
            raise ValueError("With wide= (--wide), score one file at a time, not a folder.")
        return [_text_span(source, reading)]
    return [file for file in files if file.stop]


def _text_span(source: Path, reading: ReadOptions) -> Span:
    from fastcast.batch.text import TextFile, WideFile

    return Span(source, text=(WideFile if reading.wide else TextFile)(source, reading))


def column_names(span: Span) -> list[str]:
    return span.text.names if span.text else _schema(span).names


@dataclass(frozen=True)
class Reader:
    """Reads the named columns from any of the files, with consistent names and types.

    Attributes:
        measured: The names that the model computes with; the others are keys.
    """

    names: list[str]
    measured: list[str]
    id: str | None
    schema: pa.Schema | None
    reading: ReadOptions

    @classmethod
    def of(
        cls,
        files: list[Span],
        measured: list[Any],
        keys: list[Any],
        reading: ReadOptions,
        id: Any = None,
    ) -> "Reader":
        names = list(dict.fromkeys(map(str, [*measured, *keys])))
        schema = None if files[0].text else _common_schema(files, names)
        return cls(
            names, list(map(str, measured)), None if id is None else str(id), schema, reading
        )

    def only(self, *names: str) -> "Reader":
        schema = self.schema and pa.schema(map(self.schema.field, names))
        return replace(self, names=list(names), measured=[], schema=schema)

    def batches(self, span: Span) -> Iterator[pa.Table]:
        available = column_names(span)
        label = {name: str(find_column(available, name, str(span.path))) for name in self.names}
        distinct = list(dict.fromkeys(label.values()))
        if span.text:
            measured = [label[name] for name in self.measured]
            batches = span.text.batches(distinct, measured)
        else:
            batches = _parquet_batches(span, distinct)
        try:
            for batch in batches:
                table = pa.Table.from_arrays(
                    [batch[label[name]] for name in self.names], self.names
                )
                if self.schema:
                    table = self._as_stated(conformed(plain_table(table), self.schema))
                for name in self.names:
                    if (marks := marks_name(label[name])) in batch.column_names:
                        table = table.append_column(marks_name(name), batch[marks])
                yield table
        except pa.ArrowException as error:
            raise ValueError(
                f"Cannot read {span.path}: {error}. Correct that row or file."
            ) from error

    def _as_stated(self, table: pa.Table) -> pa.Table:
        if not self.reading.states_values:
            return table
        from fastcast.tables.reading import with_stated_values

        return with_stated_values(table, self.reading)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Even a cast that changes nothing would import Arrow's compute functions."""
    return table if table.schema == schema else table.cast(schema)


def _common_schema(files: list[Span], names: list[str]) -> pa.Schema:
    common = None
    for file in files:
        stored = _schema(file)
        labels = {name: find_column(stored.names, name, str(file.path)) for name in names}
        own = pa.schema({name: value_type(stored.field(at).type) for name, at in labels.items()})
        try:
            common = pa.unify_schemas([common or own, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(
                f"{file.path} differs from the files before it ({error}). "
                "Give each column one type."
            ) from None
    return common


def _open(path: Path) -> pq.ParquetFile:
    try:
        # Buffered reads keep a huge row group from being loaded whole.
        return pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _schema(span: Span) -> pa.Schema:
    stored = [
        each for each in _open(span.path).schema_arrow if not each.name.startswith("__index_level_")
    ]
    names = {each.name for each in stored}
    return pa.schema([*stored, *((key, pa.string()) for key, _ in span.keys if key not in names)])


def _parquet_batches(span: Span, labels: list[str]) -> Iterator[pa.Table]:
    file = _open(span.path)
    names = file.schema_arrow.names
    sizes = (file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
    edges = np.cumsum([0, *sizes])
    groups = np.flatnonzero((edges[1:] > span.start) & (edges[:-1] < span.stop)).tolist()
    stored, at = [label for label in labels if label in names] or names[:1], int(edges[groups[0]])
    for batch in file.iter_batches(BATCH_VALUES // max(4, len(labels)), groups, stored):
        first, last = max(span.start - at, 0), min((span.stop or 0) - at, len(batch))
        at += len(batch)
        if first < last:
            table = pa.Table.from_batches([batch[first:last]])
            for key, value in span.keys:
                if key in labels and key not in names:
                    column = pa.repeat(pa.scalar(value, pa.string()), len(table))
                    table = table.append_column(key, column)
            yield table
        if last < len(batch):
            return
