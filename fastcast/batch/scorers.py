"""What each kind of model does to the rows of a part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from fastcast.batch import parts
from fastcast.batch.parts import Part
from fastcast.batch.sources import Reader, Span, column_names, is_parquet
from fastcast.forecast import Forecaster
from fastcast.forecast.columns import numbers
from fastcast.ridge import FeatureRidge
from fastcast.tables import read_table
from fastcast.tables.names import find_column

Skipped = dict[str, str]


@dataclass(frozen=True)
class RowScorer:
    model: FeatureRidge
    inputs: list[str]
    keep: list[str]
    reader: Reader

    @classmethod
    def plan(
        cls, model: FeatureRidge, files: list[Span], keep: list[str]
    ) -> tuple["RowScorer", list[Part]]:
        available = column_names(files[0])
        kept = {find_column(available, name, str(files[0].path)) for name in keep}
        inputs = list(
            getattr(model, "feature_names_in_", [name for name in available if name not in kept])
        )
        if len(inputs) != model.n_features_in_:
            raise ValueError(
                f"The model was fitted without column names, on {model.n_features_in_} inputs, and "
                f"the file has {len(inputs)} besides those to keep. Fit it on a DataFrame, or name "
                "the other columns with keep= (--keep)."
            )
        if clashes := [
            name for name in keep if name in model.target_names_ and f"{name}_actual" in keep
        ]:
            raise ValueError(
                f"The kept {clashes[0]!r} becomes '{clashes[0]}_actual', which is kept too."
            )
        return cls(model, inputs, keep, Reader.of(files, inputs, keep)), parts.row_parts(files)

    def read(self, part: Part) -> Iterator[tuple[Any, pa.Table]]:
        for span in part:
            row = span.start
            for table in self.reader.batches(span):
                yield (span.path, row), table
                row += len(table)

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        single = all(table[name].type == pa.float32() for name in self.inputs)
        X = np.empty((len(self.inputs), len(table)), np.float32 if single else np.float64)
        path, first = where
        try:
            for values, name in zip(X, self.inputs, strict=True):
                column = table[name]
                is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
                values[:] = (
                    column.to_numpy() if is_number else numbers(column.to_pandas().rename(name))
                )
        except ValueError as error:
            raise ValueError(f"In {path}, counting from row {first + 1}: {error}") from None
        try:
            predictions = self.model.predict(X.T).reshape(len(table), -1)
        except ValueError as error:
            if np.isfinite(X).all():
                raise ValueError(f"In {path}, counting from row {first + 1}: {error}") from None
            row, column = np.argwhere(~np.isfinite(X.T))[0]
            raise ValueError(
                f"Row {first + row + 1} of {path} has {X[column, row]} in column "
                f"{self.inputs[column]!r}. Fill or remove such values, then run again."
            ) from None
        names = self.model.target_names_
        kept = {f"{name}_actual" if name in names else name: table[name] for name in self.keep}
        return pa.table(kept | dict(zip(names, predictions.T, strict=True)))


@dataclass(frozen=True)
class SeriesScorer:
    model: Forecaster
    reader: Reader
    keep: list[str]
    future: Path | None
    level: list[float]
    skip_bad: bool
    is_grouped: bool

    @classmethod
    def plan(
        cls, model: Forecaster, files: list[Span], keep: list[str], **options: Any
    ) -> tuple["SeriesScorer", list[Part]]:
        schema = model.schema_
        keys = [
            *[schema.id] * (schema.id is not None),
            *([schema.time_name, *schema.time[1:]] if schema.time else []),
        ]
        reader = Reader.of(files, schema.channel_names, [*keys, *keep], schema.id)
        if schema.known and not options["future"]:
            known = [each.name for each in schema.known]
            raise ValueError(
                f"The model needs the future values of {known}. Pass future= (--future)."
            )
        found, is_grouped = parts.series_parts(files, reader)
        return cls(model, reader, keep, is_grouped=is_grouped, **options), found

    @property
    def _id(self) -> Any:
        return self.model.schema_.id

    def read(self, part: Part) -> Iterator[tuple[Any, pa.Table]]:
        tables = (table for span in part for table in self.reader.batches(span))
        id = self.reader.id if self.is_grouped else None
        for table in parts.whole_series(tables, id, parts.SHORT_INPUT_ROWS):
            yield None, table

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        history = table.to_pandas(ignore_metadata=True)
        result = pd.concat(
            self._forecasts(history, self._future_for(table), skipped) or [pd.DataFrame()]
        )
        keep = [name for name in self.keep if name not in result]
        if keep and len(result):
            latest = (
                history[keep]
                .groupby(
                    np.zeros(len(history)) if self._id is None else history[self._id], observed=True
                )
                .last()
            )
            rows = np.zeros(len(result)) if self._id is None else result[self._id]
            result = result.assign(**{name: latest[name].loc[rows].array for name in keep})
        return pa.Table.from_pandas(result, preserve_index=False).replace_schema_metadata()

    def _forecasts(
        self, history: pd.DataFrame, future: pd.DataFrame | None, skipped: Skipped
    ) -> list[pd.DataFrame]:
        """A fault that stops a whole batch, such as a duplicate, is cornered by halving."""
        try:
            forecasts, reasons = self.model.predict_possible(history, future, self.level)
        except ValueError as error:
            if self._id is None:
                raise
            ids = np.sort(np.asarray(history[self._id].unique()))
            if len(ids) > 1:
                first = history[self._id].isin(ids[: len(ids) // 2])
                return [
                    each
                    for half in (first, ~first)
                    for each in self._forecasts(history[half], future, skipped)
                ]
            forecasts, reasons = pd.DataFrame(), {ids[0]: str(error)}
        if reasons and not self.skip_bad:
            label, reason = next(iter(reasons.items()))
            if self._id is None:
                raise ValueError(reason)
            raise ValueError(
                f"Cannot forecast series {str(label)!r}. {reason} To leave such series out, "
                "pass skip_bad=True (--skip-bad)."
            )
        skipped |= {str(label): reason for label, reason in reasons.items()}
        return [forecasts] if len(forecasts) else []

    def _future_for(self, history: pa.Table) -> pd.DataFrame | None:
        if self.future is None or self._id is None or not is_parquet(self.future):
            return self._whole_future
        data = pyarrow.dataset.dataset(self.future, partitioning="hive")
        label = find_column(data.schema.names, self._id, str(self.future))
        kind = data.schema.field(label).type
        ids = pa.array(history[str(self._id)].unique().to_pylist()).cast(
            getattr(kind, "value_type", kind)
        )
        field, (low, high) = pyarrow.dataset.field(label), pc.min_max(ids).values()
        # The range lets whole row groups be passed over.
        rows = data.to_table(filter=(field >= low) & (field <= high) & field.isin(ids))
        return rows.to_pandas(ignore_metadata=True) if len(rows) else None

    @cached_property
    def _whole_future(self) -> pd.DataFrame | None:
        return read_table(self.future) if self.future else None
