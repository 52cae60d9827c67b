"""Reads the cells of a text file or a sheet, whole or a piece at a time."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from python_calamine import CalamineError

from fastcast.tables.decoding import ENCODING_ADVICE, Position, read_texts
from fastcast.tables.layout import as_table, cut_header, without_footer
from fastcast.tables.options import ReadOptions
from fastcast.tables.sheets import SHEETS, read_sheet, typed_cells
from fastcast.tables.splitting import Dialect


class Bookmark(NamedTuple):
    """A place in a text file, with the layout and the number of rows found before it."""

    position: Position | None = None
    dialect: Dialect | None = None
    header: list[str] | None = None
    rows: int = 0


class Piece(NamedTuple):
    """Some rows of a text file or sheet.

    Attributes:
        cells: Every cell as text.
        next: None for the last piece.
        typed: For each column of a sheet, the numbers or dates that it stores as such, with null
            for its other cells; or None if it has none.
    """

    cells: pa.Table
    has_semicolons: bool = False
    next: Bookmark | None = None
    typed: list[pa.Array | None] | None = None


def read_pieces(
    path: Path, options: ReadOptions, size: int | None = None, start: Bookmark | None = None
) -> Iterator[Piece]:
    """Yields pieces of about `size` characters, or the whole file as one. The first piece settles
    the layout. To continue after a piece, pass its `next` as `start`."""
    with naming_file(path):
        if path.suffix.lower() in SHEETS:
            yield _sheet_piece(path, options)
        elif options.sheet is not None:
            raise ValueError("only a workbook has sheets. Leave out sheet= (--sheet)")
        else:
            yield from _text_pieces(path, options, size, start or Bookmark())


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path}: its encoding changes part way. {ENCODING_ADVICE}."
        ) from error
    except (ValueError, csv.Error, CalamineError, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def _text_pieces(
    path: Path, options: ReadOptions, size: int | None, start: Bookmark
) -> Iterator[Piece]:
    position, dialect, header, rows = start
    for text, end in read_texts(path, options.encoding, size, position):
        text = text.replace("\ufeff", "").rstrip("\x1a")
        if header is None and options.header:
            text = _from_line(text, options.header)
        dialect = dialect or Dialect.of(text)
        columns = dialect.split(text)
        if header is None:
            header, columns = cut_header(columns, options.header)
        cells = as_table(header, columns, options.keep_empty).cells
        rows += len(cells)
        if end:
            yield Piece(cells, dialect.separator == ";", Bookmark(end, dialect, header, rows))
        else:
            _require_rows(rows)
            yield Piece(without_footer(cells), dialect.separator == ";")


def _from_line(text: str, line: int) -> str:
    breaks = list(islice(re.finditer(r"\r\n?|\n|\Z", text), min(line - 1, len(text) + 1)))
    rest = text[breaks[-1].end() :] if breaks else text
    return rest if re.match(r"[^\r\n]*\S", rest) else ""


def _sheet_piece(path: Path, options: ReadOptions) -> Piece:
    values, columns = read_sheet(path, options.sheet, (options.header or 1) - 1)
    header, columns = cut_header(columns, options.header)
    cells, rows, kept = as_table(header, columns, options.keep_empty)
    _require_rows(len(cells))
    cells = without_footer(cells)
    body = values[len(values) - len(rows) :][rows][: len(cells)]
    return Piece(cells, typed=[typed_cells(body[:, at]) for at in kept])


def _require_rows(count: int) -> None:
    if not count:
        raise ValueError("it has a header but no rows")
