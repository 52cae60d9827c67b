"""Where the table is within a text file or a sheet."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastcast.checks import Array
from fastcast.notices import note
from fastcast.tables.cells import Text, flags, matching
from fastcast.tables.dates import holds_dates, looks_like_date
from fastcast.tables.numbers import looks_numeric

_SAMPLE_ROWS = 200
_MOST_FOOTER_ROWS = 5


def split_text(text: str) -> list[Text]:
    """Each column's cells, the rows above the header included."""
    separator, width, widest = find_separator(text)
    # Arrow is faster, but needs rows of one width, and quotes that pair up and open their cells.
    if 1 < width == widest and not ('"' in text and (' "' in text or text.count('"') % 2)):
        names = list(map(str, range(width)))
        with suppress(pa.ArrowInvalid):
            return pyarrow.csv.read_csv(
                pa.BufferReader(text.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            ).columns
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
    if last_line.strip() and len(next(split_rows(last_line, separator))) < width:
        note(f"Left out the last line, which is cut short: {last_line[:80]!r}.")
        cells = cells[:-1]
    return columns_of(cells)


def columns_of(cells: pd.DataFrame) -> list[Text]:
    return [pa.array(column, pa.string()).fill_null("") for _, column in cells.items()]


def split_rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def find_separator(text: str) -> tuple[str, int, int]:
    """The separator, and the usual and the largest number of fields."""
    # Commas come last, since they also stand inside numbers.
    head = text[: 2**22]
    for separator in (each for each in "\t;|," if each in head):
        rows = [row for row in islice(split_rows(head, separator), _SAMPLE_ROWS) if row]
        widths = Counter(map(len, rows[len(rows) // 4 :]))
        width = max(widths, key=lambda each: (widths[each], each), default=1)
        split = [row for row in rows if len(row) > 1]
        only_numbers = width == 2 and all(cell.strip("- ").isdigit() for cell in split[0])
        if width > 1 and not (separator == "," and only_numbers and len(rows[0]) == 1):
            return separator, width, max(map(len, rows))
    return "\x1f", 1, 1


def find_table(columns: list[Text]) -> pa.Table:
    """The rows under the header, as text, less titles, empty rows and empty columns."""
    trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
    is_filled = [pc.binary_length(column).to_numpy() > 0 for column in trimmed]
    columns = [column for column, mask in zip(trimmed, is_filled, strict=True) if mask.any()]
    if not columns:
        raise ValueError("it is empty")
    filled = np.sum(is_filled, axis=0)
    header = _find_header([column[:_SAMPLE_ROWS] for column in columns], filled[:_SAMPLE_ROWS])
    names = [column[header].as_py() for column in columns]
    kept = filled > 0 if len(columns) > 1 else np.arange(len(filled)) <= filled.nonzero()[0][-1]
    kept[:header] = kept[_rows_equal_to(columns, names)] = False
    table = pa.table(columns, [name or f"column {at + 1}" for at, name in enumerate(names)])
    table = table[header + 1 :] if kept[header + 1 :].all() else table.filter(kept)
    if not len(table):
        raise ValueError("it has a header but no rows")
    if len(names) > 1 and not names[-1] and (spilled := flags(pc.not_equal(table[-1], ""))).any():
        raise ValueError(
            f"the row {_row(table, np.argmax(spilled))} has more fields than the header. Name the "
            "last column, or quote values that contain the separator"
        )
    return table


def without_notes(table: pa.Table) -> pa.Table:
    """Drops a row of units, and closing rows such as totals, that have no date where others do."""
    body = max(0, len(table) - _MOST_FOOTER_ROWS)
    dates = next((each for each in table.columns if holds_dates(each[: min(body, 100)])), None)
    if dates is None:
        return table
    is_data = [cell[:1].isdigit() or looks_like_date(cell) for cell in dates[body:].to_pylist()]
    footer = int(np.argmax(is_data[::-1]))
    if footer:
        first = table[0][-footer].as_py()
        note(f"Left out {footer} closing row(s) with no date, from {first!r} on.")
    top = _row(table, 0)
    has_number = matching(pa.array(top), r"[-+]?[\d.,]+").any()
    has_units = not (has_number or looks_like_date(dates[0].as_py()))
    if has_units:
        note(f"Left out the row under the header, which has no date: {top}.")
    return table[int(has_units) : len(table) - footer]


def _row(table: pa.Table, at: int | np.integer) -> list[str]:
    return [column[at].as_py() for column in table.columns]


def _rows_equal_to(columns: list[Text], cells: list[str]) -> Array:
    rows = np.flatnonzero(flags(pc.equal(columns[0], cells[0])))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        rows = rows[flags(pc.equal(column.take(rows), cell))] if len(rows) > 1 else rows
    return rows


def _find_header(columns: list[Text], filled: Array) -> int:
    """The last well-filled row of words above the first row of data."""
    cells = pa.array([cell for column in columns for cell in column.to_pylist()], pa.string())
    data = looks_numeric(cells)
    data[~data] = [looks_like_date(cell) for cell in cells.filter(~data).to_pylist()]
    data = data.reshape(len(columns), -1)
    data_cells = data.sum(axis=0)
    wide = filled > np.median(filled[filled > 0] if filled.any() else 0) / 2
    is_data = wide & (data_cells >= max(1, data_cells.max() / 2))
    first_data = int(np.argmax(is_data)) if is_data.any() else None
    above = np.flatnonzero(wide[:first_data])
    if not len(above):
        # Meter numbers or years can name columns, but then the first name is still a word.
        if first_data is not None and not data[0, first_data]:
            return first_data
        raise ValueError("it has no header. Add a first row that names the columns")
    if first_data is None:
        return int(above[0])
    return int(above[filled[above] == filled[above].max()][-1])
