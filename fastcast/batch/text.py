"""Streams CSV and other text tables, giving each column one type throughout."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from fastcast.batch.errors import locating_errors
from fastcast.tables.cells import Text, matching, present
from fastcast.tables.columns import Columns
from fastcast.tables.names import marks_name
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import is_parquet
from fastcast.tables.pieces import Piece, read_pieces
from fastcast.tables.reading import in_utc, read_file
from fastcast.tables.shapes import lengthened
from fastcast.tables.zone_marks import zone_marks

PIECE_SIZE = 2**24
_WHOLE_NUMBER = r"0|-?[1-9]\d{0,17}"


@dataclass(frozen=True)
class TextFile:
    """The first piece settles the layout and the types. It is parsed once, for all passes."""

    path: Path
    options: ReadOptions

    def __reduce__(self) -> tuple[Any, ...]:
        # It is cheaper for a worker to read the first piece than to receive it.
        return type(self), (self.path, self.options)

    @cached_property
    def _first(self) -> Piece:
        return next(read_pieces(self.path, self.options, PIECE_SIZE))

    @property
    def names(self) -> list[str]:
        return self._first.cells.column_names

    def batches(self, labels: list[str], measured: list[str]) -> Iterator[pa.Table]:
        """Yields typed pieces. Columns not `measured` are keys, in which 007 differs from 7."""
        first = Columns(self._first, self.options, measured)
        first.require_date_format()
        places = {name: self.names.index(name) for name in labels}
        numeric = {at for at in places.values() if first.numbers(at) is not None}
        whole = {
            at for at in numeric if self.names[at] not in measured and _is_whole(first.text(at))
        }
        counters = self._whole_throughout(whole, first)
        # Pieces could read dates in different ways, unless told how. A forecaster parses the rest.
        is_told = self.options.dayfirst is not None or self.options.date_format
        dated = {at for at in places.values() if is_told and first.holds_dates(at)}

        def typed(columns: Columns, at: int) -> Text:
            if at in counters:
                return columns.text(at).cast(pa.int64())
            if at in numeric - whole:
                return pa.array(columns.required_numbers(at), from_pandas=True)
            if self._first.next is None:
                return _whole_column(columns, at)
            return in_utc(columns.dates(at)) if at in dated else columns.words(at)

        row = 0
        for columns in chain([first], self._later_pieces(first)):
            with locating_errors(self.path, row):
                table = pa.table({name: typed(columns, at) for name, at in places.items()})
            for name, at in places.items():
                if self.options.is_key(name) and pa.types.is_timestamp(table[name].type):
                    table = table.append_column(marks_name(name), zone_marks(columns.text(at)))
            if len(table):
                yield table
            row += len(table)

    def _later_pieces(self, first: Columns) -> Iterator[Columns]:
        start = self._first.next
        pieces = read_pieces(self.path, self.options, PIECE_SIZE, start) if start else ()
        return (first.following(piece) for piece in pieces if len(piece.cells))

    def _whole_throughout(self, places: set[int], first: Columns) -> set[int]:
        """The columns that hold whole numbers in every piece. This takes a pass of its own."""
        for columns in self._later_pieces(first) if places else ():
            places = {at for at in places if _is_whole(columns.text(at))}
        return places


class WideFile(TextFile):
    """Rows of days are made long a piece at a time. Any other wide table is read whole."""

    @cached_property
    def _start(self) -> pd.DataFrame:
        if not self._streams:
            return read_file(self.path, self.options)
        return lengthened(Columns(self._first, self.options).frame(), self.options)

    @property
    def _streams(self) -> bool:
        return self.options.wide == "times" and not is_parquet(self.path)

    @property
    def names(self) -> list[str]:
        return list(self._start.columns)

    def batches(self, labels: list[str], measured: list[str]) -> Iterator[pa.Table]:
        later = self._later_pieces(Columns(self._first, self.options)) if self._streams else ()
        for table in chain(
            [self._start], (lengthened(each.frame(), self.options) for each in later)
        ):
            if len(table):
                marks = [each for each in map(marks_name, labels) if each in table]
                yield pa.Table.from_pandas(table[labels + marks], preserve_index=False)


def _whole_column(columns: Columns, at: int) -> Text:
    if columns.holds_dates(at):
        with suppress(ValueError):  # Dates that cannot be told apart stay text.
            return pa.array(columns.dates(at))
        return columns.text(at)
    values = columns.parse(at)
    return values if isinstance(values, Text) else pa.array(values, from_pandas=True)


def _is_whole(text: Text) -> bool:
    return bool(matching(present(text), _WHOLE_NUMBER).all())
