"""Decides the type of each column of a file, and converts its cells."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastcast.support.checks import Array
from fastcast.tables.cells import (
    MISSING_ANYWHERE,
    MISSING_NUMBER,
    Text,
    cast_if_possible,
    first_cells,
    matching,
    present,
    without_missing,
)
from fastcast.tables.dates import holds_dates, parse_dates
from fastcast.tables.escaping import unescaped
from fastcast.tables.missing import MissingCodes
from fastcast.tables.names import same_name
from fastcast.tables.numbers import NumberFormat, integers_if_whole, looks_numeric, unambiguous
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import value_type
from fastcast.tables.pieces import Piece
from fastcast.tables.serial_dates import SERIAL
from fastcast.tables.zone_marks import with_marks

_NAME_TIME = "Name the column of serial dates with time= (--time)"
_WRITE_FORMAT = "Write date_format= (--date-format) like '%d.%m.%Y %H:%M', or leave it out"


class Columns:
    """The columns of a piece. The first of these that fits gives a column its type: the id, a
    sheet's own types, the stated form of dates, numbers, dates, truth values, text.

    Args:
        measured: Columns that are known to be quantities, in which 007 is 7.
    """

    def __init__(
        self,
        piece: Piece,
        options: ReadOptions,
        measured: Collection[str] = (),
    ) -> None:
        self.names: list[str] = piece.cells.column_names
        self._piece, self._options, self._measured = piece, options, measured
        self._codes = MissingCodes(options.missing)
        self._typed = piece.typed or [None] * len(self.names)
        self._cells = [
            text if options.is_key(name) else self._codes.blank_text(text)
            for name, text in zip(self.names, piece.cells.columns, strict=True)
        ]
        self._untyped = [
            text if typed is None else pc.if_else(typed.is_valid(), None, text)
            for text, typed in zip(self._cells, self._typed, strict=True)
        ]
        # An id such as 1.10 says nothing of the decimal mark.
        witnesses = [
            text
            for name, text in zip(self.names, self._untyped, strict=True)
            if not options.is_id(name)
        ]
        self._format = NumberFormat(witnesses, options.decimal, piece.has_semicolons)

    def following(self, piece: Piece) -> "Columns":
        """A later piece of the same file, whose numbers and dates are written as they are here."""
        later = Columns(piece, self._options, self._measured)
        later._format, later._has_date_format = self._format, self._has_date_format
        return later

    def frame(self) -> pd.DataFrame:
        self.require_date_format()
        columns = [self.parse(at) for at in range(len(self.names))]
        table = pd.DataFrame(
            {at: _in_pandas(values) for at, values in enumerate(columns)}, copy=False
        )
        table.columns = self.names
        for name, stamps, values in zip(self.names, self._cells, columns, strict=True):
            if isinstance(values, pd.DatetimeIndex):
                table = with_marks(table, name, stamps, values)
        return table

    def parse(self, at: int) -> Array | pd.DatetimeIndex | Text:
        if (numbers := self.numbers(at)) is not None:
            return numbers
        if self.holds_dates(at):
            return self.dates(at)
        if self._options.is_id(self.names[at]):
            return self.text(at)
        if (truth := _truth_values(self._cells[at])) is not None:
            return truth
        return without_missing(self.words(at), MISSING_ANYWHERE)

    def numbers(self, at: int) -> Array | None:
        """Returns None if the column is of another type."""
        name, text, typed = self.names[at], self._untyped[at], self._typed[at]
        if self._options.is_id(name) or self._has_date_format[at] or _is_time(typed):
            return None
        may_be_label = name not in self._measured
        numbers = self._format.parse(name, text, keep_codes=may_be_label)
        if numbers is None:
            return None
        if typed is not None:
            stored = typed.to_numpy(zero_copy_only=False)
            numbers = integers_if_whole(np.where(np.isnan(stored), numbers, stored))
        elif may_be_label and self._stores_numbers and _are_labels(text, numbers):
            return None
        return self._without_codes(name, numbers)

    def required_numbers(self, at: int) -> Array:
        """Parses to float64, and raises if a cell is not a number."""
        name = self.names[at]
        if self._typed[at] is not None and (numbers := self.numbers(at)) is not None:
            return numbers.astype(np.float64)
        return self._without_codes(name, self._format.require(name, self._cells[at]))

    def holds_dates(self, at: int) -> bool:
        if self._options.is_id(self.names[at]):
            return False
        start = first_cells(self._cells[at], MISSING_ANYWHERE)
        return self._has_date_format[at] or holds_dates(start)

    def dates(self, at: int) -> pd.DatetimeIndex:
        name, typed, dayfirst = self.names[at], self._typed[at], self._options.dayfirst
        if not self._has_date_format[at]:
            # A sheet's own dates are in ISO 8601 here, which no option reads in another way.
            return parse_dates(name, without_missing(self._cells[at], MISSING_NUMBER), dayfirst)
        text = without_missing(self._dated_text(at), MISSING_NUMBER)
        times = parse_dates(name, text, dayfirst, self._options.date_format)
        if typed is None or not _is_time(typed):
            return times
        return times.where(times.notna(), typed.to_numpy(zero_copy_only=False))

    def text(self, at: int) -> Text:
        """The cells as they are written, with null for those that are empty or a stated code."""
        text = without_missing(self._cells[at], ("",))
        if self._codes.numbers and not self._options.is_key(self.names[at]):
            with suppress(ValueError):  # Numbers with a unit stay text, as in "-999 kW".
                text = pc.if_else(np.isnan(self.required_numbers(at)), None, text)
        return unescaped(text) if self._piece.typed is None else text

    def words(self, at: int) -> Text:
        """As `text`, for a column that is of no other type. Numbers with a unit stay text, so that
        a model can check the unit. They are parsed later, when the file's decimal mark is no longer
        known, and so are given a spelling that does not need it."""
        name, text, typed = self.names[at], self.text(at), self._typed[at]
        if self._options.is_key(name):
            return text
        mark = self._format.mark_in_text(name, self._untyped[at])
        if mark is None or (typed is None and looks_numeric(present(text)).all()):  # codes
            return text
        if typed is not None:
            text = pc.if_else(typed.is_valid(), pc.replace_substring(text, ".", mark), text)
        return unambiguous(text, mark)

    def require_date_format(self) -> None:
        form = self._options.date_format
        if form and not any(self._has_date_format) and not any(map(_is_time, self._typed)):
            row = [column[0].as_py() for column in self._piece.cells.columns[:10]]
            raise ValueError(
                f"No column has dates in the form {form!r}. The first row starts with {row}. "
                f"{_NAME_TIME if form == SERIAL else _WRITE_FORMAT}."
            )

    def _without_codes(self, name: str, numbers: Array) -> Array:
        return numbers if self._options.is_key(name) else self._codes.blank_numbers(numbers)

    def _dated_text(self, at: int) -> Text:
        """A sheet stores 31012024 as a number, which is then read as text like any other."""
        return self._untyped[at] if _is_time(self._typed[at]) else self._cells[at]

    @cached_property
    def _has_date_format(self) -> list[bool]:
        return [
            name not in self._measured
            and has_date_format(name, self._dated_text(at), self._options)
            for at, name in enumerate(self.names)
        ]

    @cached_property
    def _stores_numbers(self) -> bool:
        has_numbers = any(typed is not None and not _is_time(typed) for typed in self._typed)
        return has_numbers and self._options.decimal is None


def stored_dates(name: str, values: Text, options: ReadOptions) -> pd.DatetimeIndex | None:
    """The dates that a Parquet column spells, if it does. Other columns keep their stored type."""
    kind = value_type(values.type)
    is_number = pa.types.is_integer(kind) or (
        options.date_format == SERIAL and pa.types.is_floating(kind)
    )
    if options.is_id(name) or not (_is_text(kind) or (options.date_format and is_number)):
        return None
    text = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
    form = options.date_format if has_date_format(name, text, options) else None
    if not (form or holds_dates(text)):
        return None
    return parse_dates(name, without_missing(text, MISSING_NUMBER), options.dayfirst, form)


def stored_words(name: str, values: Text, options: ReadOptions) -> Text:
    """A Parquet column, with any numbers that it spells made to keep the stated decimal mark."""
    if not options.decimal or options.is_key(name) or not _is_text(kind := value_type(values.type)):
        return values
    text = values.cast(kind)
    mark = NumberFormat(decimal=options.decimal).mark_in_text(name, pc.utf8_trim_whitespace(text))
    return values if mark is None else unambiguous(text, mark)


def has_date_format(name: str, text: Text, options: ReadOptions) -> bool:
    """Whether the stated form of dates is that of this column, going by its first cells."""
    if not (form := options.date_format) or options.is_id(name):
        return False
    cells = first_cells(text, MISSING_NUMBER)
    if not len(cells) or (options.target is not None and same_name(name, options.target)):
        return False
    if form == SERIAL:  # Many a quantity would fit it.
        if not options.is_key(name):
            return False
    elif not looks_numeric(cells).all():
        cells = cells[:1]  # A later cell that does not fit is then reported as such.
    elif min(map(len, cells.to_pylist())) < _shortest_spelling(form):
        return False  # strptime would take 202411 for the first of January.
    try:
        parse_dates(name, cells, options.dayfirst, form)
    except ValueError:
        return False
    return True


def _shortest_spelling(form: str) -> int:
    """A date that is stored as a number may have lost one leading zero."""
    return len(re.sub("%.", "00", form.replace("%Y", "0000"))) - 1


def _are_labels(text: Text, numbers: Array) -> bool:
    """Whether text cells in a sheet that has numbers too are labels such as 1.10, 1E5 or +4917.
    Labels repeat, and are not spelled as the numbers would be."""
    if 2 * len(text.unique()) > len(text) or np.isnan(numbers).any():
        return False
    return bool(matching(text, r"\+\d+|\d+\.\d*0|\d+[eE]\d+").any())


def _truth_values(text: Text) -> Array | None:
    """None unless every cell is true or false, in any case."""
    if text.null_count or not len(text) or str(text[0]).lower() not in ("true", "false"):
        return None
    # Arrow takes 0 and 1 for truth values too.
    is_spelled = pc.min(pc.binary_length(text)).as_py() > 1
    return cast_if_possible(text, pa.bool_()) if is_spelled else None


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_time(typed: pa.Array | None) -> bool:
    return typed is not None and pa.types.is_timestamp(typed.type)


def _in_pandas(values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return values if values.flags.writeable else values.copy()
    if isinstance(values, pd.Index):
        return values.copy(deep=True)
    words = values.to_pandas()
    return words.where(words.notna()) if values.null_count else words
