"""CSV and other text tables, a batch at a time."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastcast.tables.layout import find_separator, find_table, split_text
from fastcast.tables.numbers import MISSING_NUMBER, parse_numbers
from fastcast.tables.reading import SHEETS, decode, parse_cells, read_cells

# Smaller files are read whole, with all of read_table's repairs.
_STREAMED_BYTES = 2**24
_HEAD_BYTES = 2**18
_WHOLE_NUMBER = r"^(0|-?[1-9]\d{0,17})?$"


@dataclass(frozen=True)
class TextFile:
    """`cells` is all of a short file, and of a long one the start, which shows its layout."""

    path: Path
    cells: pd.DataFrame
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
        named = {name for name in cells if not name.startswith("column ")}
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        any(named <= {cell.strip() for cell in row} for row in rows)
        return cls(path, cells, encoding, separator, rows.line_num)

    def batches(self, labels: list[str], measured: list[str], id: str | None) -> Iterator[pa.Table]:
        """Columns that are not `measured` are keys, and keep every distinction in their text."""
        cells = self.cells[labels]
        numbers = parse_numbers(
            {at: cells[name] for at, name in enumerate(labels) if name != id}, None
        )
        numbers |= {
            at: parsed[0]
            for at, name in enumerate(labels)
            if name in measured
            and at not in numbers
            and (parsed := parse_numbers({0: cells[name]}, None, keep_codes=False))
        }
        fractions = {
            each.name
            for each in numbers.values()
            if each.name in measured or each.dtype.kind == "f"
        }
        types = {name: pa.float64() if name in fractions else pa.string() for name in labels}
        keys = [
            name
            for name in labels
            if name not in measured and cells[name].str.fullmatch(_WHOLE_NUMBER[1:-1]).all()
        ]
        if self.encoding is None:
            columns = {
                name: _short_column(cells[name], numbers.get(at), name in measured or name == id)
                for at, name in enumerate(labels)
            }
            yield pa.table(
                columns
                | {
                    name: pa.array(cells[name].mask(cells[name] == "")).cast(pa.int64())
                    for name in keys
                }
            )
            return
        # A key is a number only if it is one all the way down.
        for table in self._stream(dict.fromkeys(keys, pa.string()), ".") if keys else ():
            keys = [
                name
                for name in keys
                if pc.all(pc.match_substring_regex(table[name], _WHOLE_NUMBER)).as_py()
            ]
        has_commas = self.separator != "," and any(
            cells[name].str.contains(",").any() for name in fractions
        )
        yield from self._stream(types | dict.fromkeys(keys, pa.int64()), "," if has_commas else ".")

    def _stream(self, types: dict[str, pa.DataType], decimal: str) -> Iterator[pa.Table]:
        reader = pyarrow.csv.open_csv(
            self.path,
            pyarrow.csv.ReadOptions(
                block_size=2**22,
                skip_rows=self.lines_before_rows,
                column_names=list(self.cells),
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


def _short_column(cells: pd.Series, numbers: pd.Series | None, as_written: bool) -> pa.Array:
    if numbers is None and not as_written:
        with suppress(ValueError):  # dates that cannot be told apart stay text
            return pa.array(parse_cells(cells.to_frame(), None, None).iloc[:, 0])
    return pa.array(cells.mask(cells == "") if numbers is None else numbers)
