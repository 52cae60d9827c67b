"""Where the table is within a text file or a sheet."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from fastcast.notices import note
from fastcast.tables.dates import looks_like_dates
from fastcast.tables.numbers import looks_numeric

TEXT = "string[pyarrow]"
_SAMPLE_ROWS = 200


def split_text(text: str) -> pd.DataFrame:
    """Every cell as text, the rows above the header included."""
    separator, width, widest = find_separator(text)
    cells = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        names=range(widest + 1),
        index_col=False,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        # Without other columns, an empty line is a missing value.
        skip_blank_lines=width > 1,
    )
    last_line = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
    if last_line.strip() and len(next(_rows(last_line, separator))) < width:
        note(f"Left out the last line, which is cut short: {last_line[:80]!r}.")
        cells = cells[:-1]
    return cells


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def find_separator(text: str) -> tuple[str, int, int]:
    """The separator, and the usual and the largest number of fields."""
    # Commas come last, since they also stand inside numbers.
    for separator in "\t;|,":
        rows = [row for row in islice(_rows(text[: 2**22], separator), _SAMPLE_ROWS) if row]
        widths = Counter(map(len, rows[len(rows) // 4 :]))
        width = max(widths, key=lambda each: (widths[each], each), default=1)
        split = [row for row in rows if len(row) > 1]
        only_numbers = width == 2 and all(cell.strip("- ").isdigit() for cell in split[0])
        if width > 1 and not (separator == "," and only_numbers and len(rows[0]) == 1):
            return separator, width, max(map(len, rows))
    return "\x1f", 1, 1


def find_table(cells: pd.DataFrame) -> pd.DataFrame:
    """The rows under the header, as text, less titles, empty rows and empty columns."""
    cells = cells.astype(TEXT).fillna("").apply(lambda column: column.str.strip())
    cells = cells.loc[:, (cells != "").any()].reset_index(drop=True)
    filled = (cells != "").to_numpy(bool).sum(axis=1)
    if not filled.any():
        raise ValueError("it is empty")
    header = _find_header(cells[:_SAMPLE_ROWS], filled[:_SAMPLE_ROWS])
    names = cells.iloc[header]
    kept = (cells != names).to_numpy(bool).any(axis=1) & (cells.index > header)
    kept &= filled > 0 if cells.shape[1] > 1 else cells.index <= filled.nonzero()[0][-1]
    table = cells[kept].reset_index(drop=True)
    if table.empty:
        raise ValueError("it has a header but no rows")
    for at in names.index[1:][names[1:] == ""]:
        if at == names.index[-1] and (table[at] != "").any():
            row = table[table[at] != ""].iloc[0].tolist()
            raise ValueError(
                f"the row {row} has more fields than the header. Name the last column, or quote "
                "values that contain the separator"
            )
    return table.set_axis([name or f"column {at + 1}" for at, name in names.items()], axis=1)


def _find_header(cells: pd.DataFrame, filled: pd.Series) -> int:
    """The last well-filled row of words above the first row of data."""
    data = cells.apply(lambda column: looks_numeric(column) | looks_like_dates(column))
    data_cells = data.to_numpy(bool).sum(axis=1)
    wide = filled > pd.Series(filled[filled > 0]).median() / 2
    first_data = next(
        iter((wide & (data_cells >= max(1, data_cells.max() / 2))).nonzero()[0]), None
    )
    above = [row for row in wide.nonzero()[0] if first_data is None or row < first_data]
    if not above:
        # Meter numbers or years can name columns, but then the first name is still a word.
        if first_data is not None and not data.iloc[first_data, 0] and data_cells.max() > 0:
            return int(first_data)
        raise ValueError("it has no header. Add a first row that names the columns")
    if first_data is None:
        return int(above[0])
    widest = [row for row in above if filled[row] == filled[above].max()]
    return int(widest[-1])
