"""CSV and other text tables, a batch at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastcast.checks import Array
from fastcast.tables.cells import MISSING_NUMBER, Text, flags, matching, present, without_missing
from fastcast.tables.layout import find_separator, find_table, split_rows, split_text
from fastcast.tables.numbers import parse_numbers
from fastcast.tables.reading import SHEETS, decode, parse_words, read_cells

# Smaller files are read whole, with all of read_table's repairs.
_STREAMED_BYTES = 2**24
_HEAD_BYTES = 2**18
_WHOLE_NUMBER = r"(?:0|-?[1-9]\d{0,17})?"


@dataclass(frozen=True)
class TextFile:
    """`cells` is all of a short file, and of a long one the start, which shows its layout."""

    path: Path
    cells: pa.Table
    encoding: str | None = None
    separator: str = ","
    lines_before_rows: int = 0

    @classmethod
    def open(cls, path: Path) -> "TextFile":
        if path.stat().st_size <= _STREAMED_BYTES or path.suffix.lower() in SHEETS:
            return cls(path, read_cells(path))
        with path.open("rb") as file:
            text, encoding = decode(file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES))
        text = text[: text.rfind("\n", 0, text.rfind('"')) + 1] if text.count('"') % 2 else text
        cells, separator = find_table(split_text(text)), find_separator(text)[0]
        named = {name for name in cells.column_names if not name.startswith("column ")}
        rows: Any = split_rows(text, separator)
        for row in rows:
            if named <= {cell.strip() for cell in row}:
                break
        return cls(path, cells, encoding, separator, rows.line_num)

    def batches(self, labels: list[str], measured: list[str], id: str | None) -> Iterator[pa.Table]:
        """Columns that are not `measured` are keys, and keep every distinction in their text."""
        keys = [name for name in labels if name not in measured]
        counters = [name for name in keys if _all_whole(self.cells[name])]
        numbers = self._numbers(measured, keep_codes=False)
        numbers |= self._numbers([name for name in keys if name not in (id, *counters)], True)
        if self.encoding is None:
            columns = {name: self._whole_column(name, numbers, name == id) for name in labels}
            yield pa.table(columns | {name: columns[name].cast(pa.int64()) for name in counters})
            return
        # A key is a whole number only if it is one all the way down.
        for table in self._stream(dict.fromkeys(counters, pa.string()), ".") if counters else ():
            counters = [name for name in counters if _all_whole(table[name])]
        types = dict.fromkeys(labels, pa.string()) | dict.fromkeys(numbers, pa.float64())
        has_commas = (flags(pc.match_substring(self.cells[name], ",")).any() for name in numbers)
        commas = self.separator != "," and any(has_commas)
        yield from self._stream(types | dict.fromkeys(counters, pa.int64()), "," if commas else ".")

    def _numbers(self, names: list[str], keep_codes: bool) -> dict[str, Array]:
        parsed = parse_numbers([(name, self.cells[name]) for name in names], None, keep_codes)
        return {name: each for name, each in zip(names, parsed, strict=True) if each is not None}

    def _whole_column(self, name: str, numbers: dict[str, Array], is_id: bool) -> pa.Array:
        cells = self.cells[name]
        if name in numbers:
            return pa.array(numbers[name], from_pandas=True)
        if not (is_id or _all_whole(cells)):
            with suppress(ValueError):  # dates that cannot be told apart stay text
                return pa.array(parse_words(name, cells))
        return without_missing(cells, ("",))

    def _stream(self, types: dict[str, pa.DataType], decimal: str) -> Iterator[pa.Table]:
        reader = pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                block_size=2**22,
                skip_rows=self.lines_before_rows,
                column_names=self.cells.column_names,
                encoding="utf8" if self.encoding == "utf_8" else self.encoding,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                decimal_point=decimal,
                null_values=[each for word in MISSING_NUMBER for each in (word, word.upper())],
            ),
        )
        yield from map(pa.table, reader)


def _all_whole(cells: Text) -> bool:
    return bool(matching(present(cells), _WHOLE_NUMBER).all())
