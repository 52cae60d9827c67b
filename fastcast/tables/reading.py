"""Reading a table from a file."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fastcast.support.atomic import PathLike
from fastcast.tables.columns import Columns, stored_dates, stored_words
from fastcast.tables.missing import MissingCodes
from fastcast.tables.names import find_column, marks_name
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import is_parquet, plain_table
from fastcast.tables.pieces import Piece, naming_file, read_pieces
from fastcast.tables.shapes import lengthened
from fastcast.tables.zone_marks import with_marks, zone_marks


def read_table(path: PathLike, **options: Any) -> pd.DataFrame:
    """Reads CSV, TSV, Parquet or a sheet of a workbook, with numbers and dates parsed.

    Keyword Args:
        id: The column that tells series apart. It stays text, so that 1.10 is not 1.1.
        time: The time columns, if one holds numbers. They are then no series, and have no codes.
        missing: A code or several that mean a missing value, such as -999 or "Bad".
        encoding: Needed only if text is not UTF-8 or Windows-1252, and has no byte-order mark.
        sheet: A sheet's name, or its number from 1. By default the first that has a table.
        header: The line that names the columns, counting from 1.
        date_format: How dates are written, in the codes of strptime, such as "%d%m%Y %H%M". Or
            "serial", for a spreadsheet's numbers of days in the column that `time` names.
        dayfirst: Whether 01/02/2024 is in February. Needed only if no date in the file tells.
        decimal: "." or ",". Needed only if no number in the file tells.
        wide: "times" for a row for each day and a column for each time of day, or "series" for a
            column for each series. The result is long, with a row for each value.
        target: With `wide`, the name for the column of values. By default "value".
        shared: With wide="series", the columns of numbers that are not series, such as covariates.
        keep_empty: Keep the rows whose cells are all empty, for a table whose order is its time.

    Example:
        >>> from pathlib import Path
        >>> import fastcast as fc
        >>> with Path("load.csv").open("w") as file:
        ...     print("day;load", "13.01.2025;1.204,5", "14.01.2025;-999", sep="\\n", file=file)
        >>> fc.read_table("load.csv", missing=-999)
                 day    load
        0 2025-01-13  1204.5
        1 2025-01-14     NaN
    """
    return read_file(Path(path), ReadOptions.of(**options))


def read_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path}.")
    if is_parquet(path):
        table = _read_parquet(path, options)
    else:
        (piece,) = read_pieces(path, options)
        table = Columns(piece, options).frame()
    table = lengthened(table, options)
    if options.id is not None:
        find_column(table.columns, options.id, str(path))
    return table


def with_stated_values(table: pa.Table, options: ReadOptions) -> pa.Table:
    """Applies the user's codes, decimal mark and form of dates to a part of a Parquet file."""
    table = _with_stated_numbers(table, options)
    for at, name in enumerate(table.column_names if options.date_format else ()):
        if (times := stored_dates(name, table[at], options)) is not None:
            if options.is_key(name):
                table = table.append_column(marks_name(name), zone_marks(table[at]))
            table = table.set_column(at, name, in_utc(times))
    return table


def in_utc(times: pd.DatetimeIndex) -> pa.Array:
    """For a part of a file, since the parts could each infer another zone from their offsets."""
    return pa.array(times.tz_convert("UTC") if times.tz else times)


def _with_stated_numbers(table: pa.Table, options: ReadOptions) -> pa.Table:
    codes = MissingCodes(options.missing)
    for at, name in enumerate(table.column_names if options.missing or options.decimal else ()):
        if not options.is_key(name):
            values = stored_words(name, codes.blank_stored(table[at]), options)
            table = table.set_column(at, name, values)
    return table


def _read_parquet(path: Path, options: ReadOptions) -> pd.DataFrame:
    from fastcast.tables.datasets import open_dataset  # Arrow's data sets are slow to import.

    with naming_file(path):
        data, keys = open_dataset(path)
        stored = _with_stated_numbers(plain_table(data.to_table()), options)
        table = stored.drop_columns(keys).to_pandas()
    if any(table.index.names) or isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index()
    for name in list(table):
        if name not in stored.column_names:
            continue
        if pa.types.is_date(stored[name].type) and options.wide:
            table[name] = stored[name].to_pandas(date_as_object=False).array
        elif (times := stored_dates(name, stored[name], options)) is not None:
            table[name] = times
            table = with_marks(table, name, stored[name], times)
    if keys:
        cells = pa.table({key: stored[key].fill_null("") for key in keys})
        folders = Columns(Piece(cells), options.without_layout()).frame()
        table = table.assign(**{key: folders[key].array for key in keys})
    return table
