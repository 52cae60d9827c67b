"""Reads a workbook's cells, both as the values that it stores and as text."""

from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import Text
from fastcast.tables.names import plain

SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A sheet with fewer rows is taken for a cover or for notes.
_FEWEST_ROWS = 6
_WORKBOOK_STARTS = (b"PK", b"\xd0\xcf")


def read_sheet(path: Path, sheet: str | int | None, skip: int) -> tuple[Array, list[Text]]:
    """Returns the values below the first `skip` rows, and each of their columns as text."""
    with _open(path) as book:
        values = (
            _values(book, _find_sheet(book.sheet_names, sheet))
            if sheet is not None
            else _first_table(book)
        )
    values = values[skip:]
    for column in values.T:
        column[:] = _with_whole_seconds(column)
    return values, [pa.array(map(_text, column), pa.string()) for column in values.T]


def typed_cells(column: Array) -> pa.Array | None:
    """The numbers or else the dates among these values, with null in place of the others."""
    numbers = [float(cell) if type(cell) in (int, float) else None for cell in column]
    times = [cell if isinstance(cell, datetime) else None for cell in column]
    return next((pa.array(each) for each in (numbers, times) if each.count(None) < len(each)), None)


def _open(path: Path) -> pd.ExcelFile:
    data = path.read_bytes()
    try:
        return pd.ExcelFile(BytesIO(data), engine="calamine")
    except CalamineError as error:
        if data.startswith(_WORKBOOK_STARTS):
            cause = f"it is damaged or has a password ({error}). Save it again as .xlsx"
        elif data[:100].lstrip(b"\xef\xbb\xbf\xff\xfe\r\n\t ").startswith(b"<"):
            cause = "it is HTML or XML, not a workbook. Open it and save it as .xlsx"
        else:
            cause = "it is not a workbook. If it is text, such as CSV, rename it to end in .csv"
        raise ValueError(cause if data else "it is empty") from error


def _first_table(book: pd.ExcelFile) -> Array:
    names = book.sheet_names
    sheets = ((name, _values(book, name)) for name in names)
    tall = next((each for each in sheets if len(each[1]) >= _FEWEST_ROWS), None)
    name, values = tall or (names[0], _values(book, names[0]))
    if len(names) > 1:
        note(
            f"Read the sheet {name!r}, the first with a table, of {names}. "
            "For another, pass sheet= (--sheet)."
        )
    return values


def _find_sheet(names: list[str], sheet: str | int) -> str:
    """A command cannot tell the name "2" from the number, so each stands in for the other."""
    by_number = {str(at + 1): name for at, name in enumerate(names)}
    by_name = {plain(name): name for name in names}
    found = by_number | by_name if isinstance(sheet, str) else by_name | by_number
    if plain(sheet) not in found:
        raise ValueError(
            f"it has no sheet {sheet!r}. Give sheet= (--sheet) one of {names}, or its number from 1"
        )
    return found[plain(sheet)]


def _values(book: pd.ExcelFile, name: str) -> Array:
    return book.parse(name, header=None, dtype=object, na_filter=False).to_numpy(object, copy=True)


def _with_whole_seconds(column: Array) -> list[Any]:
    """Times are stored as fractions of a day, which formulas leave a little off."""
    stored = list({cell for cell in column if isinstance(cell, datetime)})
    times = pd.DatetimeIndex(np.array(stored, "M8[us]"))
    whole = times.round("s")
    rounded = (whole if whole.nunique() == times.nunique() else times).to_pydatetime()
    replacements = dict(zip(stored, rounded, strict=True))
    return [replacements.get(cell, cell) for cell in column]


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(cell)
