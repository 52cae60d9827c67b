"""Splits the input into parts that can be scored independently."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fastcast.batch.sources import Reader, Span
from fastcast.support.checks import Array

PART_ROWS = 2**23
# An input this short is scored in one piece, so its rows may come in any order.
SHORT_INPUT_ROWS = 2**20

Part = list[Span]


def row_parts(files: list[Span]) -> list[Part]:
    if files[0].text:
        return [files]
    return [
        [file._replace(start=start, stop=min(start + PART_ROWS, file.stop or 0))]
        for file in files
        for start in range(0, file.stop or 0, PART_ROWS)
    ]


def series_parts(files: list[Span], reader: Reader) -> tuple[list[Part], bool]:
    """Returns parts that split no series, and whether the input is grouped by id."""
    if (id := reader.id) is None:
        return [files], False
    ids = (table[0] for file in files for table in reader.only(id).batches(file))
    labels, starts, total = _runs(ids)
    counts = labels.value_counts()
    if len(counts) < len(labels):
        if total <= SHORT_INPUT_ROWS:
            return [files], False
        name = counts.field(0)[np.argmax(counts.field(1).to_numpy() > 1)].as_py()
        raise ValueError(
            f"The input is not grouped by {id!r}: the rows of series {name!r} stand in several "
            f"places. Sort it by {id!r} first."
        )
    if files[0].text:
        return [files], True
    edges = np.cumsum([0, *(file.stop or 0 for file in files)])
    wanted = [
        edge + span.start
        for edge, file in zip(edges, files, strict=False)
        for (span,) in row_parts([file])
    ]
    cuts = np.unique(np.append(starts, total)[np.searchsorted(starts, [*wanted, total])])
    return [_between(files, edges, *pair) for pair in pairwise(cuts)], True


def _between(files: list[Span], edges: Array, start: int, stop: int) -> Part:
    touched = range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
    part = []
    for i in touched:
        first, last = np.clip([start, stop], edges[i], edges[i + 1]) - edges[i]
        part.append(files[i]._replace(start=int(first), stop=int(last)))
    return part


def run_starts(ids: pa.ChunkedArray) -> Array:
    import pyarrow.compute as pc  # It is slow to import, and scoring rows does without it.

    changes = pc.not_equal(ids[1:], ids[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
    return np.flatnonzero(np.append(True, changes))


def _runs(columns: Iterable[pa.ChunkedArray]) -> tuple[pa.ChunkedArray, Array, int]:
    """Run-length encodes the ids. Returns each run's label and first row, and the row count."""
    labels, starts, total, last = [], [np.empty(0, np.int64)], 0, None
    for ids in columns:
        heads = run_starts(ids)
        if ids.null_count:
            raise ValueError(f"Row {total + ids.is_null().index(True).as_py() + 1} has no id.")
        heads = heads[1:] if str(ids[0]) == last else heads
        labels += ids.take(heads).cast(pa.large_string()).chunks
        starts.append(total + heads)
        total, last = total + len(ids), str(ids[-1])
    return pa.chunked_array(labels, pa.large_string()), np.concatenate(starts), total


def whole_series(tables: Iterable[pa.Table], id: str | None, rows: int) -> Iterator[pa.Table]:
    """Yields batches of about `rows` rows that split no series, or one batch if there is no id."""
    held: list[pa.Table] = []
    for table in tables:
        if id is not None and sum(map(len, held)) + len(table) >= rows:
            cut = run_starts(table[id])[-1]
            if cut:
                yield pa.concat_tables([*held, table[:cut]], promote_options="permissive")
                held, table = [], table[cut:]
        held.append(table)
    if held:
        yield pa.concat_tables(held, promote_options="permissive")
