"""Reading any range of the input's rows, a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from fastcast.tables import read_table
from fastcast.tables.layout import find_separator, find_table, split_text
from fastcast.tables.names import find_column
from fastcast.tables.numbers import MISSING_NUMBER, parse_numbers
from fastcast.tables.reading import PARQUET, SHEETS, decode

BATCH_VALUES = 2**21
# Smaller text files are read whole, with all of read_table's repairs.
_STREAMED_BYTES = 2**24
_HEAD_BYTES = 2**18


class Span(NamedTuple):
    """Rows `start` to `stop` of a file. A text file is read whole, and has no stop."""

    path: Path
    start: int = 0
    stop: int | None = None

    def identity(self) -> list[Any]:
        status = self.path.stat()
        return [str(self.path), self.start, self.stop, status.st_size, status.st_mtime_ns]


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET


def whole_files(source: Path) -> list[Span]:
    if not source.exists():
        raise FileNotFoundError(f"There is no file or folder at {source}.")
    if not is_parquet(source):
        return [Span(source)]
    paths = [source]
    if source.is_dir():
        paths = sorted(
            path
            for path in source.rglob("*")
            if path.is_file()
            and not any(part.startswith(("_", ".")) for part in path.relative_to(source).parts)
        )
        if not paths or (strays := [path for path in paths if not is_parquet(path)]):
            problem = f"{strays[0].name} is not one" if paths else "it has none"
            raise ValueError(f"The folder {source} must hold only .parquet files, but {problem}.")
    return [Span(path, 0, _open(path).metadata.num_rows) for path in paths]


def column_names(path: Path) -> list[str]:
    if is_parquet(path):
        return [*_stored_names(_open(path)), *_folder_keys(path)]
    return (
        list(_TextFormat.of(path).types) if _is_streamed(path) else _read_whole(path).column_names
    )


def read_batches(
    span: Span, names: list[Any], measured: Collection[Any] = ()
) -> Iterator[pa.Table]:
    """The named columns, under those names however the file spells them. Those `measured` may
    have fractions, even if a text file starts without any."""
    available = column_names(span.path)
    labels = [str(find_column(available, name, str(span.path))) for name in names]
    distinct = list(dict.fromkeys(labels))
    fractional = {label for label, name in zip(labels, names, strict=True) if name in measured}
    batches = (
        _parquet_batches(span, distinct)
        if is_parquet(span.path)
        else _text_batches(span, distinct, fractional)
    )
    try:
        for table in batches:
            yield pa.table([table[label] for label in labels], list(map(str, names)))
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {span.path}: {error}. Correct that row or file.") from error


def _open(path: Path) -> pq.ParquetFile:
    try:
        # Buffered, so that a huge row group is never held whole.
        return pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
    except pa.ArrowException as error:
        raise ValueError(f"Cannot read {path}: {error}") from error


def _stored_names(file: pq.ParquetFile) -> list[str]:
    return [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]


def _folder_keys(path: Path) -> dict[str, str]:
    """A partitioned data set keeps some columns in the names of its folders: region=north."""
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {key: unquote(value) for key, value in pairs if key not in _stored_names(_open(path))}


def _parquet_batches(span: Span, labels: list[str]) -> Iterator[pa.Table]:
    file, keys = _open(span.path), _folder_keys(span.path)
    sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
    edges = np.cumsum([0, *sizes])
    groups = np.flatnonzero((edges[1:] > span.start) & (edges[:-1] < span.stop)).tolist()
    stored = [label for label in labels if label not in keys] or _stored_names(file)[:1]
    at = int(edges[groups[0]]) if groups else 0
    batches = (
        file.iter_batches(BATCH_VALUES // max(4, len(labels)), groups, stored) if groups else ()
    )
    for batch in batches:
        first, last = max(span.start - at, 0), min((span.stop or 0) - at, len(batch))
        at += len(batch)
        if first < last:
            table = pa.table(batch[first:last])
            for key in keys.keys() & labels:
                table = table.append_column(key, pa.repeat(keys[key], len(table)))
            yield table
        if last < len(batch):
            return


def _is_streamed(path: Path) -> bool:
    return path.stat().st_size > _STREAMED_BYTES and path.suffix.lower() not in SHEETS


def _read_whole(path: Path) -> pa.Table:
    return _read_version(path, path.stat().st_mtime_ns, path.stat().st_size)


@lru_cache(maxsize=1)
def _read_version(path: Path, *version: int) -> pa.Table:
    return pa.Table.from_pandas(read_table(path), preserve_index=False)


@dataclass(frozen=True)
class _TextFormat:
    """What the start of a long text file shows."""

    encoding: str
    separator: str
    decimal: str
    lines_before_rows: int
    types: dict[str, pa.DataType]

    @classmethod
    def of(cls, path: Path) -> "_TextFormat":
        with path.open("rb") as file:
            text, encoding = decode(file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES))
        cells = find_table(split_text(text))
        numbers = parse_numbers(dict(enumerate(column for _, column in cells.items())), None)
        types = dict.fromkeys(cells, pa.string())
        types |= {each.name: pa.from_numpy_dtype(each.dtype) for each in numbers.values()}
        has_commas = any(cells[each.name].str.contains(",").any() for each in numbers.values())
        named = [name for name in cells if not name.startswith("column ")]
        lines = text.splitlines()
        header = next(at for at, line in enumerate(lines) if all(name in line for name in named))
        separator = find_separator(text)[0]
        return cls(
            encoding, separator, "," if has_commas and separator != "," else ".", header + 1, types
        )


def _text_batches(span: Span, labels: list[str], fractional: set[str]) -> Iterator[pa.Table]:
    if not _is_streamed(span.path):
        yield _read_whole(span.path).select(labels)
        return
    text = _TextFormat.of(span.path)
    reader = pyarrow.csv.open_csv(
        span.path,
        pyarrow.csv.ReadOptions(
            block_size=2**22,
            skip_rows=text.lines_before_rows,
            column_names=list(text.types),
            encoding="utf8" if text.encoding == "utf_8" else text.encoding,
        ),
        pyarrow.csv.ParseOptions(delimiter=text.separator),
        pyarrow.csv.ConvertOptions(
            column_types=text.types
            | {label: pa.float64() for label in fractional if text.types[label] == pa.int64()},
            include_columns=labels,
            decimal_point=text.decimal,
            null_values=[spelling for word in MISSING_NUMBER for spelling in {word, word.upper()}],
        ),
    )
    yield from map(pa.table, reader)
