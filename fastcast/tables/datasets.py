"""Opens Parquet files as one data set, and picks rows from it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from fastcast.tables.parquet import (
    folder_keys,
    plain_table,
    plain_type,
    plain_values,
    value_type,
    visible_files,
)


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
