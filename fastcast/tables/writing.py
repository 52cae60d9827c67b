"""Writing a table to a file."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from fastcast.support.atomic import PathLike, replacing
from fastcast.tables.escaping import escaped
from fastcast.tables.parquet import PARQUET

# A spreadsheet keeps 15 digits of a number.
_SHEET_DIGITS = 15
_SHEET_ROWS = 2**20 - 1


def require_table_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (*PARQUET, ".xlsx", ".csv", ".tsv", ".txt"):
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .xlsx.")


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Writes CSV, TSV, Parquet or Excel, by the name's ending. The file appears whole."""
    require_table_name(path)
    suffix = Path(path).suffix.lower()
    with replacing(path) as draft:
        if suffix in PARQUET:
            table.to_parquet(draft, index=False)
        elif suffix == ".xlsx":
            _write_sheet(table, draft)
        else:
            text = as_csv(table, "\t" if suffix == ".tsv" else ",")
            draft.write_text(text, encoding="utf-8", newline="")


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """Returns CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    words = {
        name: column.map(escaped) for name, column in table.items() if column.dtype.kind in "OU"
    }
    safe = pd.DataFrame(dict(table.items()) | words).rename(columns=escaped)
    return safe.to_csv(index=False, sep=separator, lineterminator="\n")


def _write_sheet(table: pd.DataFrame, path: Path) -> None:
    if len(table) > _SHEET_ROWS:
        raise ValueError(f"A sheet holds {_SHEET_ROWS:,} rows, not {len(table):,}. Use .parquet.")
    table = table.astype({name: "string" for name in table if _has_long_integers(table[name])})
    # Excel has no time zones, so aware times are written as text with their offset.
    zoned = dict.fromkeys(table.select_dtypes("datetimetz"), str)
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        sheet = writer.book.add_worksheet("Sheet1")
        sheet.add_write_handler(str, _write_as_text)
        table.astype(zoned).to_excel(writer, index=False)
        sheet.set_column(0, table.shape[1], 20)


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
