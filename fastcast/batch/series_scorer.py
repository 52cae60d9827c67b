"""Forecasting each series of a part."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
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
from fastcast.batch.pipeline import Skipped
from fastcast.batch.sources import Reader, Span, is_parquet, plain_type
from fastcast.batch.text import Spelling
from fastcast.forecast.predictor import Predictor
from fastcast.tables import read_table
from fastcast.tables.names import find_column


@dataclass(frozen=True)
class SeriesScorer:
    model: Predictor
    reader: Reader
    keep: list[str]
    future: Path | None
    level: list[float]
    skip_bad: bool
    is_grouped: bool

    @classmethod
    def plan(
        cls,
        model: Predictor,
        files: list[Span],
        keep: list[str],
        spelling: Spelling,
        **options: Any,
    ) -> tuple["SeriesScorer", list[Part]]:
        schema = model.schema
        keys = [] if schema.id is None else [schema.id]
        keys += [schema.time_name, *schema.time[1:]] if schema.time else []
        reader = Reader.of(files, schema.channel_names, [*keys, *keep], spelling, schema.id)
        if schema.known and not options["future"]:
            known = [each.name for each in schema.known]
            raise ValueError(
                f"The model needs the future values of {known}. Pass future= (--future)."
            )
        found, is_grouped = parts.series_parts(files, reader)
        return cls(model, reader, keep, is_grouped=is_grouped, **options), found

    @property
    def _id(self) -> Any:
        return self.model.schema.id

    def read(self, part: Part) -> Iterator[tuple[Any, pa.Table]]:
        tables = (table for span in part for table in self.reader.batches(span))
        id = self.reader.id if self.is_grouped else None
        for table in parts.whole_series(tables, id, parts.SHORT_INPUT_ROWS):
            yield None, table

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        history = table.to_pandas(ignore_metadata=True)
        forecasts = self._forecasts(history, self._future_for(table), skipped)
        result = pd.concat(forecasts or [pd.DataFrame()])
        keep = [name for name in self.keep if name not in result]
        if keep and len(result):
            latest = history[keep].groupby(self._series(history), observed=True).last()
            rows = self._series(result)
            result = result.assign(**{name: latest[name].loc[rows].array for name in keep})
        return pa.Table.from_pandas(result, preserve_index=False).replace_schema_metadata()

    def _series(self, table: pd.DataFrame) -> Any:
        return np.zeros(len(table)) if self._id is None else table[self._id]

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
                is_early = history[self._id].isin(ids[: len(ids) // 2])
                early = self._forecasts(history[is_early], future, skipped)
                return early + self._forecasts(history[~is_early], future, skipped)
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
        ids = pa.array(history[str(self._id)].unique().to_pylist()).cast(plain_type(kind))
        field, (low, high) = pyarrow.dataset.field(label), pc.min_max(ids).values()
        # The range lets whole row groups be passed over.
        rows = data.to_table(filter=(field >= low) & (field <= high) & field.isin(ids))
        return rows.to_pandas(ignore_metadata=True) if len(rows) else None

    @cached_property
    def _whole_future(self) -> pd.DataFrame | None:
        return read_table(self.future, **asdict(self.reader.spelling)) if self.future else None
