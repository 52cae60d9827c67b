"""Scoring each row of a part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastcast.backends import RowEvaluator
from fastcast.batch import parts
from fastcast.batch.errors import locating_errors
from fastcast.batch.parts import Part
from fastcast.batch.pipeline import Skipped
from fastcast.batch.sources import Reader, Span, column_names
from fastcast.modelfile.file import ModelFile
from fastcast.modelfile.registry import expect
from fastcast.plans.rows import RowPlan
from fastcast.support.checks import DOUBLE, SINGLE, Array
from fastcast.tables.names import find_column
from fastcast.tables.options import ReadOptions

# So many rows of a few inputs stay in cache between being gathered and being scored.
_BLOCK_ROWS = 2**15
_NUMBERS = {pa.from_numpy_dtype(each): each for each in map(np.dtype, "bhiqBHIQefd")}


@dataclass(frozen=True)
class RowPredictor:
    """The parts of a FeatureRidge that scoring needs, which load without scikit-learn."""

    plan: RowPlan
    outputs: list[str]
    inputs: Array | None

    @classmethod
    def read(cls, file: ModelFile) -> Self:
        inputs = file.decode("feature_names_in_") if file.has("feature_names_in_") else None
        model = cls(file.decode("plan_"), file.decode("target_names_"), inputs)
        with file.reporting_damage():
            expect(len(model.outputs) == model.plan.n_outputs, "the names do not fit the plan")
        return model

    @cached_property
    def evaluator(self) -> RowEvaluator:
        return RowEvaluator(self.plan)


@dataclass(frozen=True)
class RowScorer:
    model: RowPredictor
    inputs: list[str]
    keep: list[str]
    reader: Reader

    @classmethod
    def plan(
        cls, model: RowPredictor, files: list[Span], keep: list[str], reading: ReadOptions
    ) -> tuple[Self, list[Part]]:
        available = column_names(files[0])
        kept = {find_column(available, name, str(files[0].path)) for name in keep}
        unkept = [name for name in available if name not in kept]
        inputs = unkept if model.inputs is None else list(model.inputs)
        if len(inputs) != model.plan.n_inputs:
            raise ValueError(
                f"The model was fitted without column names, on {model.plan.n_inputs} inputs, and "
                f"the file has {len(inputs)} besides those to keep. Fit it on a DataFrame, or name "
                "the other columns with keep= (--keep)."
            )
        for name in model.outputs:
            if name in keep and f"{name}_actual" in keep:
                raise ValueError(f"The kept {name!r} becomes '{name}_actual', which is kept too.")
        reader = Reader.of(files, inputs, keep, reading)
        return cls(model, inputs, keep, reader), parts.row_parts(files)

    def read(self, part: Part) -> Iterator[tuple[tuple[Path, int], pa.Table]]:
        for span in part:
            row = span.start
            for table in self.reader.batches(span):
                yield (span.path, row), table
                row += len(table)

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        path, first = where
        with locating_errors(path, first):
            columns = [_numbers(name, table[name]) for name in self.inputs]
        dtype = SINGLE if all(each.dtype == SINGLE for each in columns) else DOUBLE
        names = self.model.outputs
        block = np.empty((len(columns), min(len(table), _BLOCK_ROWS)), dtype)
        predictions = np.empty((len(table), len(names)), dtype)
        for start in range(0, len(table), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            out = predictions[rows]
            X = np.stack([each[rows] for each in columns], out=block[:, : len(out)]).T
            try:
                with locating_errors(path, first):
                    self.model.evaluator.run(X, out, start)
            except ValueError:
                self._require_finite(X, path, first + start)
                raise
        kept = {f"{name}_actual" if name in names else name: table[name] for name in self.keep}
        scores = dict(zip(names, map(_in_arrow, predictions.T), strict=True))
        return pa.Table.from_pydict(kept | scores)

    def _require_finite(self, X: Array, path: Path, first: int) -> None:
        """Reports a missing value by its column's name, which the kernel does not know."""
        if len(bad := np.argwhere(~np.isfinite(X))):
            row, column = bad[0]
            raise ValueError(
                f"Row {first + row + 1} of {path} has {X[row, column]} in column "
                f"{self.inputs[column]!r}. Fill or remove such values, then run again."
            ) from None


# Arrow's own conversions to and from NumPy import pandas, which takes as long as scoring some ten
# million rows. So numbers pass through their buffers.


def _numbers(name: str, column: pa.ChunkedArray) -> Array:
    if (dtype := _NUMBERS.get(column.type)) is None:
        from fastcast.tables.cells import as_text
        from fastcast.tables.numbers import NumberFormat

        return NumberFormat().require(name, as_text(column.to_pandas()))
    if column.null_count or column.num_chunks != 1:
        return column.to_numpy()
    (chunk,) = column.chunks
    return np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)


def _in_arrow(values: Array) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])
