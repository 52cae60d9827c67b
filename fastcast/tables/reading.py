"""Reading a table from a file."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import pandas as pd
from python_calamine import CalamineError

from fastcast.atomic import PathLike
from fastcast.notices import note
from fastcast.tables.dates import looks_like_dates, parse_dates
from fastcast.tables.layout import find_table, split_text
from fastcast.tables.numbers import MISSING_ANYWHERE, MISSING_NUMBER, parse_numbers, without_missing

PARQUET = (".parquet", ".pq")
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_FOOTER_ROWS = 5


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
    return parse_cells(read_cells(path), dayfirst, decimal)


def read_cells(path: Path) -> pd.DataFrame:
    """The table in a text file or sheet, every cell as text."""
    with _naming(path):
        return _without_notes(find_table(_read_grid(path)))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, csv.Error, CalamineError) as error:
        raise ValueError(f"Cannot read {path}: {str(error).strip().rstrip('.')}.") from error


def parse_cells(table: pd.DataFrame, dayfirst: bool | None, decimal: str | None) -> pd.DataFrame:
    """Gives each column of text the type that its cells have."""
    text = {at: table.iloc[:, at] for at in range(table.shape[1])}
    columns = parse_numbers(text, decimal)
    for at in text.keys() - columns.keys():
        cells = without_missing(text[at], MISSING_ANYWHERE)
        if _holds_dates(cells):
            columns[at] = parse_dates(without_missing(cells, MISSING_NUMBER), dayfirst)
        elif cells.str.lower().isin(["true", "false"]).all():
            columns[at] = (cells.str.lower() == "true").astype(bool)
        else:
            columns[at] = cells.astype(object).where(cells.notna()).infer_objects()
    return pd.concat([columns[at] for at in text], axis=1)


def _read_grid(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in SHEETS:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
        name = next((name for name, each in sheets.items() if len(each) > 5), next(iter(sheets)))
        if len(sheets) > 1:
            note(f"Read the sheet {name!r}, the first with a table, of {list(sheets)}.")
        cells = sheets[name]
        # The exponent keeps a stored 1.234 from being taken for a grouped 1234.
        return cells.map(lambda cell: f"{cell:.17e}" if isinstance(cell, float) else str(cell))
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
        if pd.api.types.infer_dtype(table[name]) == "string" and _holds_dates(table[name]):
            table[name] = parse_dates(table[name], dayfirst)
    return table


def _holds_dates(text: pd.Series) -> bool:
    sample = text.dropna()[:100]
    return bool(looks_like_dates(sample).sum() > 0.8 * len(sample))


def _without_notes(table: pd.DataFrame) -> pd.DataFrame:
    """Drops a row of units, and closing rows such as totals, that have no date where others do."""
    body, ending = table[:-_MOST_FOOTER_ROWS], table[-_MOST_FOOTER_ROWS:]
    dated = [at for at in range(table.shape[1]) if _holds_dates(body.iloc[:100, at])]
    if not dated:
        return table
    cells = ending.iloc[:, dated[0]]
    is_data = (cells.str.match(r"\d") | looks_like_dates(cells)).to_numpy(bool)
    footer = int(is_data[::-1].argmax())
    if footer:
        note(f"Left out {footer} closing row(s) with no date, from {ending.iloc[-footer, 0]!r} on.")
    has_units = (
        not table.iloc[0].str.fullmatch(r"[-+]?[\d.,]+").any()
        and not looks_like_dates(table.iloc[:1, dated[0]]).any()
    )
    if has_units:
        note(f"Left out the row under the header, which has no date: {table.iloc[0].tolist()}.")
    return table[int(has_units) : len(table) - footer].reset_index(drop=True)
