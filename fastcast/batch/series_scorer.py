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
from fastcast.batch.sources import Reader, Span, column_names
from fastcast.forecast.fitted import FittedForecaster
from fastcast.forecast.outputs import Outputs
from fastcast.forecast.problems import MissingFuture
from fastcast.series.files import read_covariate_file
from fastcast.series.frames import open_table
from fastcast.series.ids import match_ids
from fastcast.series.newest import newest_rows
from fastcast.series.schema import Schema
from fastcast.support.checks import Array
from fastcast.support.notices import held_notes, note
from fastcast.tables.datasets import distinct_values, open_dataset, rows_with
from fastcast.tables.names import find_column, same_name
from fastcast.tables.options import ReadOptions
from fastcast.tables.parquet import is_parquet
from fastcast.tables.reading import with_stated_values

T = TypeVar("T")


@dataclass(frozen=True)
class SeriesScorer:
    """`newest` is the last tick of an input of several batches, by which a series is stale."""

    model: FittedForecaster
    reader: Reader
    keep: list[str]
    future: Path | None
    covariates: Path | None
    at: Any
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
        optional = schema.covariate_names if options["covariates"] else schema.apart
        present = column_names(files[0])
        lacking = [name for name in optional if not any(same_name(name, x) for x in present)]
        values = [name for name in schema.channel_names if name not in lacking]
        static = [name for name in schema.static_names if any(same_name(name, x) for x in present)]
        reader = Reader.of(files, values, [*keys, *static, *keep], reading, schema.id)
        known = [each.name for each in schema.known if each.name not in schema.apart]
        is_timed = model.timing.is_daily or options["at"] is not None
        if known and not (options["future"] or options["covariates"] or is_timed):
            raise ValueError(
                f"The model needs the future values of {known}. Pass future= (--future)."
            )
        found, is_grouped = parts.series_parts(files, reader)
        scorer = cls(model, reader, keep, is_grouped=is_grouped, **options)
        # A row of text takes at least 8 bytes.
        most_rows = sum(file.stop or file.path.stat().st_size // 8 for file in files)
        if not (is_grouped and most_rows >= parts.SHORT_INPUT_ROWS):
            return scorer, found
        keys += schema.targets * model.timing.is_daily
        keys_only = replace(scorer, reader=reader.only(*map(str, keys)))
        tables = (table for part in found for _, table in keys_only.read(part))
        scorer = replace(scorer, newest=max(map(scorer._newest_in, tables)))
        if schema.known:
            scorer._require_future(found)
        return scorer, found

    def _require_future(self, found: list[Part]) -> None:
        """Fails as one batch of the whole input would. Mostly the first batch settles it."""
        missing = None
        for table in (table for part in found for _, table in self.read(part)):
            work = partial(self.model.missing_futures, newest=self.newest, **self._beside(table))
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
        if not (forecasts := self._forecasts(table, skipped)):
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
            newest = history.take(newest_rows(self.model.schema, open_table(history), self.newest))
        return newest.take(pc.index_in(self._ids(result), self._ids(newest).unique()))

    def _ids(self, table: pa.Table) -> Any:
        return pa.repeat(0, len(table)) if self._id is None else table[str(self._id)]

    def _forecasts(self, history: pa.Table, skipped: Skipped) -> list[pa.Table]:
        beside = self._beside(history)

        def predict(table: pa.Table) -> pa.Table:
            newest = self.newest if table is history or self.newest is not None else newest_here()
            with held_notes() as held:  # An attempt that fails is made again, and so are its notes.
                prepared = self.model.prepare(table, newest=newest, **beside)
                result = self.model.predict(prepared, self.outputs)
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

    def _beside(self, history: pa.Table) -> dict[str, Any]:
        """The other arguments of a forecast of these series."""
        ids = self._ids(history).unique().to_numpy(zero_copy_only=False)
        tables = {name: each.rows_for(ids) for name, each in self._tables.items()}
        return {"future": None, "covariates": None, "at": self.at} | tables

    @cached_property
    def _tables(self) -> dict[str, "_CovariateFile"]:
        paths = {"future": self.future, "covariates": self.covariates}
        return {
            name: _CovariateFile(path, self.model.schema, self.reader.reading)
            for name, path in paths.items()
            if path
        }


@dataclass(frozen=True)
class _CovariateFile:
    """Parquet with a column of ids is read a batch of series at a time, and all else at once."""

    path: Path
    schema: Schema
    reading: ReadOptions

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reads the file for itself."""
        return type(self), (self.path, self.schema, self.reading)

    def rows_for(self, known: Array) -> Any:
        if self._by_id is None:
            return self._whole
        data, label, stored = self._by_id
        ids = stored.filter(match_ids(known, stored.to_numpy(zero_copy_only=False)) >= 0)
        return with_stated_values(rows_with(data, label, ids), self.reading) if len(ids) else None

    @cached_property
    def _by_id(self) -> tuple[Any, str, pa.Array] | None:
        """The data set, its column of ids, and their distinct values."""
        id = self.schema.id
        if id is None or not is_parquet(self.path):
            return None
        data, _ = open_dataset(self.path)
        if not any(same_name(name, id) for name in data.schema.names):
            return None
        label = str(find_column(data.schema.names, id, str(self.path)))
        return data, label, distinct_values(data, label)

    @cached_property
    def _whole(self) -> Any:
        return read_covariate_file(self.path, self.reading, self.schema.covariate_names)
