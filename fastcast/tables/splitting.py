"""Splits delimited text into cells."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastcast.support.notices import note
from fastcast.tables.cells import SAMPLE_ROWS, Text, flags
from fastcast.tables.dates import looks_like_date
from fastcast.tables.numbers import looks_like_number

# Arrow gives each thread a block of this size, so threads only slow a shorter text down.
_BLOCK_BYTES = 2**22


class Dialect(NamedTuple):
    """The separator, and the usual and the largest number of fields."""

    separator: str
    width: int
    widest: int

    @classmethod
    def of(cls, text: str) -> "Dialect":
        head, found = text[: 2**20], {}
        # The comma is tried last, so it loses ties, since it also appears inside numbers.
        for separator in (each for each in "\t;|," if each in head):
            rows = [row for row in islice(_rows(head, separator), SAMPLE_ROWS) if row]
            widths = Counter(map(len, rows[len(rows) // 4 :]))
            width = max(widths, key=lambda each: (widths[each], each), default=1)
            if width > 1 and not (separator == "," and _are_decimal_commas(rows, width)):
                usual = [row for row in rows if len(row) == width]
                found[cls(separator, width, max(map(len, rows)))] = _values_in(
                    usual[len(usual) // 2]
                )
        return max(found, key=found.__getitem__, default=cls("\x1f", 1, 1))

    def split(self, text: str) -> list[Text]:
        """Returns the cells of each column, including any rows above the header."""
        has_quotes = '"' in text
        # Arrow is faster, but needs rows of one width, and paired quotes that open their cells.
        is_regular = 1 < self.width == self.widest
        columns = None
        if is_regular and not (has_quotes and (' "' in text or text.count('"') % 2)):
            with suppress(pa.ArrowInvalid):
                columns = self._split_regular(text, has_quotes)
        columns = columns or self._split_ragged(text)
        for column in columns if has_quotes else ():
            self._require_no_swallowed_rows(column)
        return columns

    def _split_regular(self, text: str, has_quotes: bool) -> list[Text]:
        names = list(map(str, range(self.width)))
        return pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=_BLOCK_BYTES, use_threads=len(text) > _BLOCK_BYTES
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns

    def _split_ragged(self, text: str) -> list[Text]:
        try:
            cells = pd.read_csv(
                io.StringIO(text),
                sep=self.separator,
                names=range(self.widest + 1),
                index_col=False,
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
                # Without other columns, an empty line is a missing value.
                skip_blank_lines=self.width > 1,
            )
        except pd.errors.ParserError as error:
            raise ValueError(self._explain(str(error), text)) from None
        last_line = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :]
        # A quotation mark may close a cell that began on an earlier line.
        ending = _rows(text if '"' in last_line else last_line, self.separator)
        if last_line.strip() and len(deque(ending, maxlen=1)[0]) < self.width:
            note(f"Left out the last line, which is cut short: {last_line[:80]!r}.")
            cells = cells[:-1]
        return [pa.array(column, pa.string()).fill_null("") for _, column in cells.items()]

    def _explain(self, complaint: str, text: str) -> str:
        if "EOF inside string" in complaint:
            line = text[text.rfind("\n", 0, text.rfind('"')) + 1 :].partition("\n")[0]
            return f"a quotation mark is never closed, perhaps in {line[:80]!r}. Close or remove it"
        wide = (row for row in _rows(text, self.separator) if len(row) > self.widest + 1)
        return too_many_fields(row) if (row := next(wide, None)) else complaint

    def _require_no_swallowed_rows(self, column: Text) -> None:
        """Detects a stray quote, such as a ditto mark, that merges several rows into one cell."""
        if not flags(is_tall := pc.or_(*(pc.match_substring(column, end) for end in "\n\r"))).any():
            return
        for cell in column.filter(is_tall).to_pylist():
            for line in re.split("[\r\n]+", cell)[1:]:
                fields = line.split(self.separator)
                if len(fields) == self.width and _values_in(fields):
                    raise ValueError(
                        f"a quotation mark makes one cell of several rows, such as {line[:80]!r}. "
                        "Close or remove the one that opens before that"
                    )


def too_many_fields(row: list[str]) -> str:
    return (
        f"the row {row} has more fields than the header. Name the last column, or quote values "
        "that contain the separator. If the header is another line, give it with header= (--header)"
    )


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _values_in(row: list[str]) -> int:
    return sum(looks_like_number(cell) or looks_like_date(cell) for cell in map(str.strip, row))


def _are_decimal_commas(rows: list[list[str]], width: int) -> bool:
    """Whether this is a single column of numbers that the decimal comma has split in two."""
    first_split = next(row for row in rows if len(row) > 1)
    only_digits = all(cell.strip("- ").isdigit() for cell in first_split)
    return width == 2 and len(rows[0]) == 1 and only_digits
