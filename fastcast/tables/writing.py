"""Writing a table to a file."""

from collections.abc import Callable
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from fastcast.support.atomic import PathLike, replacing
from fastcast.support.overwriting import Kind
from fastcast.tables.escaping import escaped
from fastcast.tables.parquet import PARQUET

# A spreadsheet keeps 15 digits of a number.
_SHEET_DIGITS = 15
_SHEET_ROWS = 2**20 - 1
_KINDS = dict.fromkeys(PARQUET, Kind.parquet) | {".xlsx": Kind.workbook}
_KINDS |= dict.fromkeys((".csv", ".tsv", ".txt"), Kind.text)


def table_kind(path: PathLike) -> Kind:
    if (kind := _KINDS.get(Path(path).suffix.lower())) is None:
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .xlsx.")
    return kind


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Writes CSV, TSV, Parquet or Excel, by the name's ending. The file appears whole."""
    kind, suffix = table_kind(path), Path(path).suffix.lower()
    if kind == Kind.parquet and table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Cannot write {path}: several columns are named {name!r}. Rename them.")
    with replacing(path) as draft:
        if kind == Kind.parquet:
            table.to_parquet(draft, index=False)
        elif kind == Kind.workbook:
            _write_sheet(table, draft)
        else:
            text = as_csv(table, "\t" if suffix == ".tsv" else ",")
            draft.write_text(text, encoding="utf-8", newline="")


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """Returns CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = _by_column(table, lambda each: each.map(escaped) if each.dtype.kind in "OU" else each)
    return safe.rename(columns=escaped).to_csv(index=False, sep=separator, lineterminator="\n")


def _by_column(table: pd.DataFrame, convert: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """Goes by position, since names may repeat."""
    columns = {at: convert(column) for at, (_, column) in enumerate(table.items())}
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)


def _write_sheet(table: pd.DataFrame, path: Path) -> None:
    if len(table) > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows, not {len(table):,}. Use .parquet.")
    # On a full disk, XlsxWriter raises an error of its own and leaves its archive open.
    book, options = BytesIO(), {"options": {"in_memory": True}}
    with pd.ExcelWriter(book, engine="xlsxwriter", engine_kwargs=options) as writer:
        sheet = writer.book.add_worksheet("Sheet1")
        sheet.add_write_handler(str, _write_as_text)
        _by_column(table, _for_sheet).to_excel(writer, index=False)
        sheet.set_column(0, table.shape[1], 20)
    path.write_bytes(book.getbuffer())


def _for_sheet(column: pd.Series) -> pd.Series:
    # Excel has no time zones, so aware times are written as text with their offset.
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.astype(str)
    return column.astype("string") if _has_long_integers(column) else column


def _has_long_integers(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuO":
        return False
    values = column.dropna().drop_duplicates().tolist()
    return any(
        isinstance(each, int | Decimal) and abs(each) >= 10**_SHEET_DIGITS for each in values
    )


def _write_as_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int | None:
    """Writes text, never a formula or link. Returning None leaves an empty string's cell blank."""
    return sheet.write_string(row, column, text, *style) if text else None
