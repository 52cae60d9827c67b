"""Scoring one part, with reading, scoring and writing each on a thread of its own."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from functools import partial
from itertools import chain
from operator import call
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from fastcast.batch.output import RECEIPT
from fastcast.batch.parts import Part
from fastcast.batch.sources import Reader, conformed
from fastcast.support.atomic import replacing
from fastcast.support.notices import held_notes

T = TypeVar("T")
Skipped = dict[str, str]


class Scorer(Protocol):
    @property
    def reader(self) -> Reader: ...

    def read(self, part: Part) -> Iterator[tuple[Any, pa.Table]]:
        """Yields (location, batch) pairs. `score` uses the location in its error messages."""

    def score(self, where: Any, table: pa.Table, skipped: Skipped) -> pa.Table:
        """Scores a batch, and adds the id of each series that it skips to `skipped`, with why."""


def prefetched(items: Iterator[T]) -> Iterator[T]:
    """Produces the next item on another thread, with the caller's back end, while the caller uses
    this one."""
    following = partial(copy_context().run, lambda: next(items, None))
    with ThreadPoolExecutor(1) as pool:
        coming: Future[T | None] = pool.submit(following)
        while (item := coming.result()) is not None:
            coming = pool.submit(following)
            yield item


def open_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Opens a writer that leaves floats uncompressed, since they would hardly shrink."""
    keys = [field.name for field in schema if not pa.types.is_floating(field.type)]
    compression = {name: "snappy" if name in keys else "none" for name in schema.names}
    words = [name for name in keys if not pa.types.is_integer(schema.field(name).type)]
    return pq.ParquetWriter(path, schema, use_dictionary=words, compression=compression)


def score_part(
    scorer: Scorer,
    part: Part,
    path: Path,
    fingerprint: str,
    advance: Callable[[int], None] = lambda rows: None,
    finish: Callable[[Callable[[], None]], None] = call,
) -> int:
    """Returns the number of rows read.

    Args:
        finish: Runs the last step, which waits for the disk and gives the file its name.
    """
    skipped: Skipped = {}
    notes: list[str] = []
    rows = 0

    def scored() -> Iterator[pa.Table]:
        nonlocal rows
        for where, table in prefetched(scorer.read(part)):
            with held_notes() as held:
                result = scorer.score(where, table, skipped)
            notes.extend(held)
            rows += len(table)
            advance(len(table))
            if len(result):
                yield result

    # The staging folder may hold very many parts, and is cleared of drafts when a run ends.
    with ExitStack() as stack:
        draft = stack.enter_context(replacing(path, tidy=False))
        results = prefetched(scored())
        first = next(results, pa.Table.from_pydict({}))
        with open_writer(draft, first.schema) as writer:
            for result in chain([first], results):
                writer.write_table(conformed(result, first.schema))
            receipt = {
                "fingerprint": fingerprint,
                "rows_read": rows,
                "skipped": skipped,
                "notes": notes,
            }
            writer.add_key_value_metadata({RECEIPT: json.dumps(receipt)})
        finish(stack.pop_all().close)
    return rows


def score_parts(
    scorer: Scorer, jobs: list[tuple[Part, Path, str]], advance: Callable[[int], None]
) -> None:
    """Scores each part while the one before it reaches the disk."""
    finishing: list[Future[None]] = []
    with ThreadPoolExecutor(1) as pool:
        for job in jobs:
            score_part(scorer, *job, advance, lambda step: finishing.append(pool.submit(step)))
            while len(finishing) > 1:
                finishing.pop(0).result()
    for each in finishing:
        each.result()
