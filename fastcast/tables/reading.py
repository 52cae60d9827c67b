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
# A shorter end joins the piece before it, because a footer is recognised by the rows above it.
_SHORTEST_PIECE = 2**16


class Bookmark(NamedTuple):
    """A place in a text file, with the layout and the number of rows found before it."""

    encoding: str | None = None
    offset: int = 0
    dialect: Dialect | None = None
    header: list[str] | None = None
    rows: int = 0


class Piece(NamedTuple):
    """Some rows of a text file or sheet, as text. `next` is None for the last piece."""

    cells: pa.Table
    has_semicolons: bool
    next: Bookmark | None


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
        with _naming_file(path):
            return _read_parquet(path, dayfirst)
    ((cells, has_semicolons, _),) = read_pieces(path)
    texts, columns = cells.columns, []
    numbers = NumberFormat(texts, decimal, has_semicolons)
    for name, text in zip(cells.column_names, texts, strict=True):
        values = numbers.parse(name, text)
        columns.append(parse_words(name, text, dayfirst) if values is None else values)
    table = pd.DataFrame(dict(enumerate(columns)))
    table.columns = cells.column_names
    return table


def read_pieces(
    path: Path, size: int | None = None, start: Bookmark | None = None
) -> Iterator[Piece]:
    """Yields pieces of about `size` characters, or the whole file as one. The first piece settles
    the layout. To continue after a piece, pass its `next` as `start`."""
    start = start or Bookmark()
    with _naming_file(path):
        header, rows = start.header, start.rows
        for columns, has_semicolons, end in _grids(path, size, start):
            if header is None:
                header, columns = cut_header(columns)
            cells = as_table(header, columns)
            rows += len(cells)
            if end:
                yield Piece(cells, has_semicolons, end._replace(header=header, rows=rows))
            elif rows:
                yield Piece(without_footer(cells), has_semicolons, None)
            else:
                raise ValueError("it has a header but no rows")


def parse_words(name: str, text: Text, dayfirst: bool | None = None) -> Any:
    """Parses a column that is not numeric as dates or booleans, or else keeps it as text."""
    text = without_missing(text, MISSING_ANYWHERE)
    if holds_dates(text):
        return parse_dates(name, without_missing(text, MISSING_NUMBER), dayfirst)
    lower = pc.ascii_lower(text)
    if set(lower.unique().to_pylist()) <= {"true", "false"}:
        return flags(pc.equal(lower, "true"))
    words = text.to_pandas()
    return words.where(words.notna()) if text.null_count else words


@contextmanager
def _naming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(
            f"Cannot read {path}: it is not all {error.encoding}. Save it in UTF-8."
        ) from error
    except (ValueError, csv.Error, CalamineError) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def _grids(
    path: Path, size: int | None, start: Bookmark
) -> Iterator[tuple[list[Text], bool, Bookmark | None]]:
    """Yields each piece's columns, whether semicolons separate them, and where the next starts."""
    if path.suffix.lower() in SHEETS:
        yield read_sheet(path), False, None
        return
    dialect = start.dialect
    for text, end in _texts(path, size, start):
        text = text.replace("\ufeff", "").rstrip("\x1a")
        dialect = dialect or Dialect.of(text)
        yield dialect.split(text), dialect.separator == ";", end and end._replace(dialect=dialect)


def _texts(path: Path, size: int | None, start: Bookmark) -> Iterator[tuple[str, Bookmark | None]]:
    """Yields text that ends at a line break outside quotes, and where the next text starts."""
    if size is None or path.stat().st_size <= size:
        yield str(_decoded(path.read_bytes())), None
        return
    encoding = start.encoding or _encoding_of(path, size)
    with path.open(encoding=encoding, newline="") as file:
        file.seek(start.offset)
        least = min(size, _SHORTEST_PIECE)
        ahead = file.read(least)
        while ahead:
            text = ahead + file.read(size - len(ahead)) + file.readline()
            # A quoted cell may span lines. The search is bounded, as a stray quote never closes.
            quotes, lines = text.count('"'), list[str]()
            while quotes % 2 and len(lines) < 1000:
                lines.append(file.readline())
                quotes += lines[-1].count('"')
            text, end = text + "".join(lines), Bookmark(encoding, file.tell())
            ahead = file.read(least)
            if len(ahead) < least:
                text, ahead = text + ahead, ""
            yield text, end if ahead else None


def _encoding_of(path: Path, size: int) -> str:
    with path.open("rb") as file:
        head = file.read(size)
    # Cutting at an even offset by a line break splits no character of UTF-8 or UTF-16.
    end = max(head.rfind(b"\n"), head.rfind(b"\r"))
    return _decoded(head[: end + end % 2]).encoding


def _decoded(data: bytes) -> charset_normalizer.CharsetMatch:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0)
    texts = [each for each in matches if "\0" not in str(each)]
    if not texts:
        raise ValueError("it is not text. Save it as CSV in UTF-8, as .xlsx or as .parquet")
    # Other encodings are almost never valid UTF-8 by chance, so UTF-8 wins if it decodes.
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
