"""Finds Parquet files, and gives Arrow's rarer types of text the plain one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa

if TYPE_CHECKING:
    from fastcast.tables.cells import Text

PARQUET = (".parquet", ".pq")
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET


def visible_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name[0] not in "_."]
        yield from (Path(parent, name) for name in names if name[0] not in "_.")


def folder_keys(path: Path, source: Path) -> tuple[tuple[str, str | None], ...]:
    """The columns that a partitioned data set keeps in its folders' names: region=north."""
    pairs = (part.split("=", 1) for part in path.relative_to(source).parts[:-1] if "=" in part)
    return tuple((key, None if "HIVE_DEFAULT" in value else unquote(value)) for key, value in pairs)


def value_type(kind: pa.DataType) -> pa.DataType:
    """The plain type of a column's values, whether or not they are in a dictionary."""
    return plain_type(kind.value_type if pa.types.is_dictionary(kind) else kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of `plain_values`."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    return pa.string() if _is_uuid(kind) else _VIEWS.get(kind, kind)


def plain_values(values: "Text") -> "Text":
    """Converts views to ordinary arrays, and UUIDs to their usual text."""
    if (kind := plain_type(values.type)) == values.type:
        return values
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array(map(plain_values, values.chunks), kind)
    if pa.types.is_dictionary(kind):
        labels = plain_values(values.dictionary)
        return pa.DictionaryArray.from_arrays(values.indices, labels, ordered=kind.ordered)
    if not _is_uuid(values.type):
        try:
            return values.cast(kind)
        except pa.ArrowNotImplementedError:  # Arrow 17 has no casts from views.
            return pa.array(values.to_pylist(), kind)
    coded = values.cast(pa.binary(16)).dictionary_encode()
    texts = [str(UUID(bytes=each)) for each in coded.dictionary.to_pylist()]
    return pa.array(texts, kind).take(coded.indices)


def plain_table(table: pa.Table) -> pa.Table:
    for at, field in enumerate(table.schema):
        if plain_type(field.type) != field.type:
            table = table.set_column(at, field.name, plain_values(table[at]))
    return table


def _is_uuid(kind: pa.DataType) -> bool:
    """Older versions of Arrow give Parquet's UUIDs as their 16 bytes."""
    return getattr(kind, "extension_name", "") == "arrow.uuid" or kind == pa.binary(16)
