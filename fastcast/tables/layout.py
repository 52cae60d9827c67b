"""Extracts the table from the cells of a text file or a sheet."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.support.notices import note
from fastcast.tables.cells import PROBE_CELLS, SAMPLE_ROWS, Text, flags
from fastcast.tables.dates import holds_dates, looks_like_date
from fastcast.tables.escaping import unescaped
from fastcast.tables.header import find_header
from fastcast.tables.splitting import too_many_fields

_MOST_FOOTER_ROWS = 5


class Body(NamedTuple):
    """A table of text; a mask of the rows that it kept; and the positions of its columns."""

    cells: pa.Table
    rows: Array
    columns: tuple[int, ...]


def cut_header(columns: list[Text], line: int | None) -> tuple[list[str], list[Text]]:
    """Returns the header's cells and the columns under it, without any rows of units.

    Args:
        line: The header's line, if the user stated it. The columns then start there.
    """
    top = ([cell.strip() for cell in column[:SAMPLE_ROWS].to_pylist()] for column in columns)
    rows = list(map(list, zip(*top, strict=True)))
    if line and not (rows and any(rows[0])):
        raise ValueError(f"line {line} names no columns. header= (--header) counts lines from 1")
    if not any(map(any, rows)):
        raise ValueError("it is empty")
    header = find_header(rows, is_first=bool(line))
    for row in filter(any, rows[header.row + 1 : header.body]):
        note(f"Left out a row under the header, which has no values: {list(filter(None, row))}.")
    return rows[header.row], [column[header.body :] for column in columns]


def as_table(header: list[str], columns: list[Text], keep_empty: bool = False) -> Body:
    """Leaves out empty rows, repeated headers and unnamed empty columns."""
    trimmed = map(pc.utf8_trim_whitespace, columns)
    named = [
        (name, text, pc.binary_length(text).to_numpy() > 0, at)
        for at, (name, text) in enumerate(
            zip_longest(header[: len(columns)], trimmed, fillvalue="")
        )
    ]
    names, texts, is_filled, positions = zip(
        *(each for each in named if each[0] or each[2].any()), strict=True
    )
    kept = np.any(is_filled, axis=0)
    if keep_empty or len(names) == 1:  # an empty line is then a missing value, unless it trails
        kept = np.logical_or.accumulate(kept[::-1])[::-1]
    kept[_rows_equal_to(texts, names)] = False
    labels = unescaped(pa.array([name or f"column {at + 1}" for at, name in enumerate(names)]))
    table = pa.table(texts, labels.to_pylist())
    if len(names) > 1 and not names[-1]:
        spilled = int(np.argmax(is_filled[-1]))
        raise ValueError(too_many_fields([text[spilled].as_py() for text in texts]))
    return Body(table if kept.all() else table.filter(kept), kept, positions)


def without_footer(table: pa.Table) -> pa.Table:
    """Drops closing rows, such as totals, that have no date where the others do."""
    body = max(0, len(table) - _MOST_FOOTER_ROWS)
    dates = next(
        (each for each in table.columns if holds_dates(each[: min(body, PROBE_CELLS)])), None
    )
    if dates is None:
        return table
    # A broken date is left in, to be reported.
    ending = dates[body:].to_pylist()
    is_data = [
        bool(re.match(r"\d(?!\d* [a-z]{4})", cell)) or looks_like_date(cell) for cell in ending
    ]
    if footer := int(np.argmax(is_data[::-1])):
        first = table[0][-footer].as_py()
        note(f"Left out {footer} closing row(s) with no date, from {first!r} on.")
    return table[: len(table) - footer]


def _rows_equal_to(columns: Sequence[Text], cells: Sequence[str]) -> Array:
    rows = np.flatnonzero(flags(pc.equal(columns[0], pa.scalar(cells[0], pa.string()))))
    for column, cell in zip(columns[1:], cells[1:], strict=True):
        rows = rows[flags(pc.equal(column.take(rows), cell))] if len(rows) else rows
    return rows
