"""Reading a table from a file."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from fastcast.atomic import PathLike
from fastcast.notices import note
from fastcast.tables.cells import (
    MISSING_ANYWHERE,
    MISSING_NUMBER,
    Text,
    as_text,
    flags,
    without_missing,
)
from fastcast.tables.dates import holds_dates, parse_dates
from fastcast.tables.layout import columns_of, find_table, split_text, without_notes
from fastcast.tables.numbers import parse_numbers

PARQUET = (".parquet", ".pq")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_table(
    path: PathLike, *, dayfirst: bool | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Reads CSV, TSV, Parquet or the first sheet of a workbook, with numbers and dates parsed.

    Args:
        dayfirst: Whether 01/02/2024 is in February. Needed only if no date in the file tells.
        decimal: "." or ",". Needed only if no number in the file tells.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"There is no file at {path}.")
    if path.suffix.lower() in PARQUET or path.is_dir():
        with _naming(path):
            return _read_parquet(path, dayfirst)
    cells = read_cells(path)
    named = list(zip(cells.column_names, cells.columns, strict=True))
    columns = [
        parse_words(*column, dayfirst) if numbers is None else numbers
        for column, numbers in zip(named, parse_numbers(named, decimal), strict=True)
    ]
    table = pd.DataFrame(dict(enumerate(columns)))
    table.columns = cells.column_names
    return table


def read_cells(path: Path) -> pa.Table:
    """The table in a text file or sheet, every cell as text."""
    with _naming(path):
        return without_notes(find_table(_read_grid(path)))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, csv.Error, CalamineError) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def parse_words(name: str, text: Text, dayfirst: bool | None = None) -> Any:
    """A column that is not of numbers: as dates, as booleans or as it is."""
    text = without_missing(text, MISSING_ANYWHERE)
    if holds_dates(text):
        return parse_dates(name, without_missing(text, MISSING_NUMBER), dayfirst)
    lower = pc.ascii_lower(text)
    if set(lower.unique().to_pylist()) <= {"true", "false"}:
        return flags(pc.equal(lower, "true"))
    words = text.to_pandas()
    return words.where(words.notna()) if text.null_count else words


def _read_grid(path: Path) -> list[Text]:
    if path.suffix.lower() in SHEETS:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
        name = next((name for name, each in sheets.items() if len(each) > 5), next(iter(sheets)))
        if len(sheets) > 1:
            note(f"Read the sheet {name!r}, the first with a table, of {list(sheets)}.")
        cells = sheets[name]
        # The exponent keeps a stored 1.234 from being taken for a grouped 1234.
        return columns_of(cells.map(lambda x: f"{x:.17e}" if isinstance(x, float) else str(x)))
    return split_text(decode(path.read_bytes())[0])


def decode(data: bytes) -> tuple[str, str]:
    """The text, and its encoding."""
    text = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise ValueError("it is not text. Save it as CSV in UTF-8, as .xlsx or as .parquet")
    return str(text).lstrip("\ufeff").rstrip("\x1a"), text.encoding


def _read_parquet(path: Path, dayfirst: bool | None) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if any(table.index.names) or isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index()
    for name in table:
        is_text = pd.api.types.infer_dtype(table[name]) == "string"
        if is_text and holds_dates(as_text(table[name].dropna()[:100])):
            table[name] = parse_dates(name, as_text(table[name]), dayfirst)
    return table
