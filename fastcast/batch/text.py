"""CSV and other text tables, a piece at a time, each column with one type throughout."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from fastcast.tables.cells import Text, matching, without_missing
from fastcast.tables.dates import holds_dates
from fastcast.tables.numbers import NumberFormat
from fastcast.tables.reading import Piece, parse_words, read_pieces

PIECE_SIZE = 2**24
_WHOLE_NUMBER = r"(?:0|-?[1-9]\d{0,17})?"


@dataclass(frozen=True)
class Spelling:
    """As for `read_table`."""

    dayfirst: bool | None = None
    decimal: str | None = None


@dataclass(frozen=True)
class TextFile:
    path: Path
    first: Piece

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        return cls(path, next(read_pieces(path, PIECE_SIZE)))

    def batches(
        self, labels: list[str], measured: list[str], id: str | None, spelling: Spelling
    ) -> Iterator[pa.Table]:
        """Columns that are not `measured` are keys, and keep every distinction in their text."""
        start, keys = self.first.cells, [name for name in labels if name not in measured]
        numbers = NumberFormat.of(start.columns, spelling.decimal, self.first.has_semicolons)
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
                try:
                    return pa.array(numbers.require(name, text), from_pandas=True)
                except ValueError as error:
                    raise ValueError(
                        f"In {self.path}, counting from row {row + 1}: {error}"
                    ) from None
            return without_missing(text, ("",)) if name == id else self._words(name, text, spelling)

        row = 0
        for cells in self._pieces():
            yield pa.table({name: typed(name, cells[name]) for name in labels})
            row += len(cells)

    def _pieces(self) -> Iterator[pa.Table]:
        pieces = [self.first] if self.first.is_last else read_pieces(self.path, PIECE_SIZE)
        return (piece.cells for piece in pieces if len(piece.cells))

    def _whole_throughout(self, names: list[str]) -> list[str]:

        names = [name for name in names if _is_whole(self.first.cells[name])]
        for cells in self._pieces() if names and not self.first.is_last else ():
            names = [name for name in names if _is_whole(cells[name])]
        return names

    def _words(self, name: str, text: Text, spelling: Spelling) -> pa.Array:
        """Pieces might disagree on a type or a zone, so in a long file only dates whose order was
        stated are parsed here. A forecaster parses the rest as it needs them."""
        if self.first.is_last:
            with suppress(ValueError):  # dates that cannot be told apart stay text
                return pa.array(parse_words(name, text, spelling.dayfirst))
        elif spelling.dayfirst is not None and holds_dates(self.first.cells[name]):
            times = parse_words(name, text, spelling.dayfirst)
            return pa.array(times.tz_convert("UTC") if times.tz else times)
        return without_missing(text, ("",))


def _is_whole(text: Text) -> bool:
    return bool(matching(text, _WHOLE_NUMBER).all())
