"""Reading a table from a file."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from fastcast.support.atomic import PathLike
from fastcast.tables.cells import (
    MISSING_ANYWHERE,
    MISSING_NUMBER,
    Text,
    as_text,
    flags,
    without_missing,
)
from fastcast.tables.dates import holds_dates, parse_dates
from fastcast.tables.layout import as_table, cut_header, without_footer
from fastcast.tables.numbers import NumberFormat
from fastcast.tables.sheets import read_sheet
from fastcast.tables.splitting import Dialect

PARQUET = (".parquet", ".pq")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class Piece(NamedTuple):
    """Some rows of a text file or sheet, every cell as text."""

    cells: pa.Table
    has_semicolons: bool
    is_last: bool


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
    ((cells, has_semicolons, _),) = read_pieces(path)
    numbers, columns = NumberFormat.of(cells.columns, decimal, has_semicolons), []
    for name, text in zip(cells.column_names, cells.columns, strict=True):
        values = numbers.parse(name, text)
        columns.append(parse_words(name, text, dayfirst) if values is None else values)
    table = pd.DataFrame(dict(enumerate(columns)))
    table.columns = cells.column_names
    return table


def read_pieces(path: Path, size: int | None = None) -> Iterator[Piece]:
    """Of about `size` characters each, or just one. The first settles the layout."""
    with _naming(path):
        header, rows = None, 0
        for columns, separator, is_last in _grids(path, size):
            if header is None:
                header, columns = cut_header(columns)
            cells = as_table(header, columns)
            rows += len(cells)
            if is_last and not rows:
                raise ValueError("it has a header but no rows")
            yield Piece(without_footer(cells) if is_last else cells, separator == ";", is_last)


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


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Cannot read {path}: it is not all {error.encoding}. Save it in UTF-8."
        ) from error
    except (ValueError, csv.Error, CalamineError) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def _grids(path: Path, size: int | None) -> Iterator[tuple[list[Text], str | None, bool]]:
    """The columns of each piece, the separator, and whether it is the last piece."""
    if path.suffix.lower() in SHEETS:
        yield read_sheet(path), None, True
        return
    dialect = None
    for text, is_last in _texts(path, size):
        text = text.replace("\ufeff", "").rstrip("\x1a")
        dialect = dialect or Dialect.of(text)
        yield dialect.split(text), dialect.separator, is_last


def _texts(path: Path, size: int | None) -> Iterator[tuple[str, bool]]:
    """Whole lines, outside quotes, each time with whether they are the last."""
    if size is None or path.stat().st_size <= size:
        yield str(_decoded(path.read_bytes())), True
        return
    with path.open("rb") as raw:
        head = raw.read(size)
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    with path.open(encoding=_decoded(head[: end + end % 2]).encoding, newline="") as file:
        ahead = file.read(size)
        while ahead:
            text = ahead + file.readline()
            # A quoted cell may span lines; but a lone quote within a cell never closes.
            quotes, lines = text.count('"'), list[str]()
            while quotes % 2 and len(lines) < 1000:
                lines.append(file.readline())
                quotes += lines[-1].count('"')
            text, ahead = text + "".join(lines), file.read(size)
            if len(ahead) < min(size, 2**16):  # a footer is known by the rows above it
                text, ahead = text + ahead, ""
            yield text, not ahead


def _decoded(data: bytes) -> charset_normalizer.CharsetMatch:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    texts = [each for each in matches if "\0" not in str(each)]
    if not texts:
        raise ValueError("it is not text. Save it as CSV in UTF-8, as .xlsx or as .parquet")
    # Bytes are hardly ever valid UTF-8 by chance, however odd the text that they spell.
    return max(texts, key=lambda each: each.encoding == "utf_8")


def _read_parquet(path: Path, dayfirst: bool | None) -> pd.DataFrame:
    table = pd.read_parquet(path)
    if any(table.index.names) or isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index()
    for name in table:
        is_text = pd.api.types.infer_dtype(table[name]) == "string"
        if is_text and holds_dates(as_text(table[name].dropna()[:100])):
            table[name] = parse_dates(name, as_text(table[name]), dayfirst)
    return table
