"""Streams CSV and other text tables, giving each column one type throughout."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastcast.batch.errors import locating_errors
from fastcast.tables.cells import Text, matching, without_missing
from fastcast.tables.dates import holds_dates
from fastcast.tables.numbers import NumberFormat
from fastcast.tables.reading import Piece, parse_words, read_pieces

PIECE_SIZE = 2**24
_WHOLE_NUMBER = r"(?:0|-?[1-9]\d{0,17})?"


@dataclass(frozen=True)
class Spelling:
    """The `read_table` options that say how dates and numbers are written."""

    dayfirst: bool | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class TextFile:
    """The first piece settles the layout and the types. It is parsed once, for all passes."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        # It is cheaper for a worker to read the first piece than to receive it.
        return TextFile, (self.path,)

    @cached_property
    def first(self) -> Piece:
        return next(read_pieces(self.path, PIECE_SIZE))

    def batches(
        self, labels: list[str], measured: list[str], id: str | None, spelling: Spelling
    ) -> Iterator[pa.Table]:
        """Yields typed pieces. Columns not `measured` are keys, in which 007 differs from 7."""
        texts, keys = self.first.cells.columns, [name for name in labels if name not in measured]
        start = dict(zip(self.first.cells.column_names, texts, strict=True))
        numbers = NumberFormat(texts, spelling.decimal, self.first.has_semicolons)
        counters = self._whole_throughout(keys)
        numeric = {
            name
            for name in measured
            if numbers.parse(name, start[name], keep_codes=False) is not None
        }
        others = [name for name in keys if name != id and not _is_whole(start[name])]
        numeric |= {name for name in others if numbers.parse(name, start[name]) is not None}

        def typed(name: str, text: Text) -> pa.Array:
            if name in counters:
                return without_missing(text, ("",)).cast(pa.int64())
            if name in numeric:
                with locating_errors(self.path, row):
                    return pa.array(numbers.require(name, text), from_pandas=True)
            return without_missing(text, ("",)) if name == id else self._words(name, text, spelling)

        row = 0
        for columns in chain([start], self._later_pieces()):
            if count := len(columns[labels[0]]):
                yield pa.table({name: typed(name, columns[name]) for name in labels})
            row += count

    def _later_pieces(self) -> Iterator[pa.Table]:
        pieces = read_pieces(self.path, PIECE_SIZE, self.first.next) if self.first.next else ()
        return (piece.cells for piece in pieces if len(piece.cells))

    def _whole_throughout(self, names: list[str]) -> list[str]:
        """The columns that hold whole numbers in every piece. This takes a pass of its own."""
        names = [name for name in names if _is_whole(self.first.cells[name])]
        for cells in self._later_pieces() if names else ():
            names = [name for name in names if _is_whole(cells[name])]
        return names

    def _words(self, name: str, text: Text, spelling: Spelling) -> pa.Array:
        """Types a column that is not numeric. Pieces could disagree on a type or time zone, so a
        long file's dates are parsed only if `dayfirst` is given. A forecaster parses the rest."""
        if self.first.next is None:
            with suppress(ValueError):  # dates that cannot be told apart stay text
                return pa.array(parse_words(name, text, spelling.dayfirst))
        elif spelling.dayfirst is not None and holds_dates(self.first.cells[name]):
            times = parse_words(name, text, spelling.dayfirst)
            return pa.array(times.tz_convert("UTC") if times.tz else times)
        return without_missing(text, ("",))


def _is_whole(text: Text) -> bool:
    return bool(matching(text, _WHOLE_NUMBER).all())
