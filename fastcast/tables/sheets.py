"""Reads a workbook's cells as text that parses back to the stored values."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from fastcast.support.notices import note
from fastcast.tables.cells import Text
from fastcast.tables.splitting import columns_of


def read_sheet(path: Path) -> list[Text]:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    name = next((name for name, each in sheets.items() if len(each) > 5), next(iter(sheets)))
    if len(sheets) > 1:
        note(f"Read the sheet {name!r}, the first with a table, of {list(sheets)}.")
    return columns_of(
        pd.DataFrame({at: _texts(cells) for at, cells in sheets[name].items()}, dtype=object)
    )


def _texts(cells: pd.Series) -> list[str]:
    # Times are stored as fractions of a day, which formulas leave a little off.
    times = pd.DatetimeIndex(list({cell for cell in cells if isinstance(cell, datetime)}))
    whole = times.round("s")
    rounded = dict(zip(times, whole, strict=True)) if whole.is_unique else {}
    return [_text(rounded.get(cell, cell)) for cell in cells]


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # A trailing zero keeps a stored 1.234 from being read as 1234 with a thousands separator.
    could_be_grouped = isinstance(cell, float) and re.fullmatch(r"-?\d{1,3}\.\d{3}", str(cell))
    return f"{cell}0" if could_be_grouped else str(cell)
