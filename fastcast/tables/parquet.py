"""Opens Parquet, and gives Arrow's rarer types of text the plain one."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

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


def open_dataset(path: Path) -> tuple[pyarrow.dataset.Dataset, list[str]]:
    """Returns the data, and its columns that come from folders' names. Those are text, since
    Arrow would make 7 of meter=007."""
    files = sorted(visible_files(path)) if path.is_dir() else [path]
    if not files:
        raise ValueError("it is empty")
    stored = pyarrow.dataset.dataset(files[0]).schema.names
    keys = [key for key, _ in folder_keys(files[0], path) if key not in stored]
    folders = pyarrow.dataset.HivePartitioning(pa.schema(dict.fromkeys(keys, pa.string())))
    data = pyarrow.dataset.dataset(
        list(map(str, files)), partitioning=folders, partition_base_dir=str(path)
    )
    return data, keys


def distinct_values(data: pyarrow.dataset.Dataset, label: str) -> pa.Array:
    kind = value_type(data.schema.field(label).type)
    found = [plain_values(batch[0]).unique().cast(kind) for batch in data.to_batches([label])]
    return pa.chunked_array(found, kind).unique().drop_null()


def rows_with(data: pyarrow.dataset.Dataset, label: str, values: pa.Array) -> pa.Table:
    """The rows that have one of these values in a column."""
    field, (low, high) = pyarrow.dataset.field(label), pc.min_max(values).values()
    if all(plain_type(kind) == kind for kind in data.schema.types):
        # The range lets whole row groups be passed over.
        return data.to_table(filter=(field >= low) & (field <= high) & field.isin(values))
    # Arrow cannot filter the other types as it reads.
    tables = (plain_table(pa.table(batch)) for batch in data.to_batches())
    return pa.concat_tables(table.filter(field.isin(values)) for table in tables)


def value_type(kind: pa.DataType) -> pa.DataType:
    """The plain type of a column's values, whether or not they are in a dictionary."""
    return plain_type(kind.value_type if pa.types.is_dictionary(kind) else kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of `plain_values`."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    return pa.string() if _is_uuid(kind) else _VIEWS.get(kind, kind)


def plain_values(values: Text) -> Text:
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
    coded = pc.dictionary_encode(values.cast(pa.binary(16)))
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
