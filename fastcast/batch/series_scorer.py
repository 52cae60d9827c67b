"""Forecasting each series of a part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fastcast.batch import parts
from fastcast.batch.parts import Part
from fastcast.batch.pipeline import Skipped
from fastcast.batch.sources import Reader, Span
from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.problems import MissingFuture
from fastcast.series.files import read_future
from fastcast.series.frames import open_table
from fastcast.series.ids import match_ids
from fastcast.series.newest import newest_rows
from fastcast.support.notices import held_notes, note
from fastcast.tables.names import find_column
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import distinct_values, is_parquet, open_dataset, rows_with
from fastcast.tables.reading import with_stated_values

T = TypeVar("T")


@dataclass(frozen=True)
class SeriesScorer:
    """`newest` is the last tick of an input of several batches, by which a series is stale."""

    model: FittedForecaster
    reader: Reader
    keep: list[str]
    future: Path | None
    outputs: Outputs
    skip_bad: bool
    is_grouped: bool
    newest: int | None = None

    @classmethod
    def plan(
        cls,
        model: FittedForecaster,
        files: list[Span],
        keep: list[str],
        reading: ReadOptions,
        **options: Any,
    ) -> tuple["SeriesScorer", list[Part]]:
        schema = model.schema
        keys = [] if schema.id is None else [schema.id]
        keys += [schema.time_name, *schema.time[1:]] if schema.time else []
        reader = Reader.of(files, schema.channel_names, [*keys, *keep], reading, schema.id)
        if schema.known and not options["future"]:
            known = [each.name for each in schema.known]
            raise ValueError(
                f"The model needs the future values of {known}. Pass future= (--future)."
            )
        found, is_grouped = parts.series_parts(files, reader)
        scorer = cls(model, reader, keep, is_grouped=is_grouped, **options)
        # A row of text takes at least 8 bytes.
        most_rows = sum(file.stop or file.path.stat().st_size // 8 for file in files)
        if not (is_grouped and most_rows >= parts.SHORT_INPUT_ROWS):
            return scorer, found
        if schema.known:
            scorer._require_future(found)
        keys_only = replace(scorer, reader=reader.only(*map(str, keys)))
        tables = (table for part in found for _, table in keys_only.read(part))
        return replace(scorer, newest=max(map(scorer._newest_in, tables))), found

    def _require_future(self, found: list[Part]) -> None:
        """Fails as one batch of the whole input would. Mostly the first batch settles it."""
        missing = None
        for table in (table for part in found for _, table in self.read(part)):
            work = partial(self.model.missing_futures, future=self._future_for(table))
            with held_notes():
                for own in self._by_halves(table, work, lambda *_: None):
                    missing = {at: error for at, error in (missing or own).items() if at in own}
                    if not missing:
                        return
        for error in (missing or {}).values():
            raise error

    @property
    def _id(self) -> Any:
        return self.model.schema.id

    def read(self, part: Part) -> Iterator[tuple[Any, pa.Table]]:
        tables = (table for span in part for table in self.reader.batches(span))
        id = self.reader.id if self.is_grouped else None
        for table in parts.whole_series(tables, id, parts.SHORT_INPUT_ROWS):
            yield None, table

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        if not (forecasts := self._forecasts(table, self._future_for(table), skipped)):
            return pa.table({})
        result = pa.concat_tables(forecasts)
        if kept := [name for name in dict.fromkeys(self.keep) if name not in result.column_names]:
            newest = self._newest_rows(table, result)
            for name in kept:
                result = result.append_column(name, newest[name])
        return result

    def _newest_rows(self, history: pa.Table, result: pa.Table) -> pa.Table:
        """For each row of the result, the newest row of its series."""
        # A series that was skipped may have times that cannot be read.
        history = history.filter(pc.is_in(self._ids(history), self._ids(result).unique()))
        with held_notes():  # The forecast has read these times, with their notes.
            newest = history.take(newest_rows(self.model.schema, open_table(history)))
        return newest.take(pc.index_in(self._ids(result), self._ids(newest).unique()))

    def _ids(self, table: pa.Table) -> Any:
        return pa.repeat(0, len(table)) if self._id is None else table[str(self._id)]

    def _forecasts(self, history: pa.Table, future: Any, skipped: Skipped) -> list[pa.Table]:
        def predict(table: pa.Table) -> pa.Table:
            newest = self.newest if table is history or self.newest is not None else newest_here()
            with held_notes() as held:  # An attempt that fails is made again, and so are its notes.
                result = self.model.predict(table, future, self.outputs, newest)
            list(map(note, held))
            return result

        def skip(label: str, error: ValueError) -> None:
            if not self.skip_bad:
                raise ValueError(
                    f"Cannot forecast series {label!r}. {error} To leave such series out, pass "
                    "skip_bad=True (--skip-bad)."
                ) from None
            skipped[label] = str(error)

        newest_here = cache(lambda: self._newest_in(history))
        return list(self._by_halves(history, predict, skip))

    def _newest_in(self, table: pa.Table) -> int:
        with held_notes():
            return max(self._by_halves(table, self.model.newest_tick, lambda *_: None), default=0)

    def _by_halves(
        self,
        table: pa.Table,
        work: Callable[[pa.Table], T],
        fail: Callable[[str, ValueError], None],
    ) -> Iterator[T]:
        """A fault that stops a whole batch, such as a duplicate, is found by bisection."""
        try:
            yield work(table)
        except ValueError as error:
            if self._id is None or isinstance(error, MissingFuture):
                raise
            ids = self._ids(table).unique().sort()
            if len(ids) == 1:
                return fail(str(ids[0].as_py()), error)
            is_early = pc.is_in(self._ids(table), ids[: len(ids) // 2])
            for half in (is_early, pc.invert(is_early)):
                yield from self._by_halves(table.filter(half), work, fail)

    def _future_for(self, history: pa.Table) -> Any:
        if self.future is None or self._id is None or not is_parquet(self.future):
            return self._whole_future
        data, label, stored = self._future_ids
        known = self._ids(history).unique().to_numpy(zero_copy_only=False)
        ids = stored.filter(match_ids(known, stored.to_numpy(zero_copy_only=False)) >= 0)
        if not len(ids):
            return None
        return with_stated_values(rows_with(data, label, ids), self.reader.reading)

    @cached_property
    def _future_ids(self) -> tuple[Any, str, pa.Array]:
        """A Parquet future, its column of ids, and their distinct values."""
        assert self.future
        data, _ = open_dataset(self.future)
        label = str(find_column(data.schema.names, self._id, str(self.future)))
        return data, label, distinct_values(data, label)

    @cached_property
    def _whole_future(self) -> Any:
        return self.future and read_future(self.future, self.reader.reading, self.model.schema)
