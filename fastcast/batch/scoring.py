"""Streaming files through a saved model."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow.parquet as pq

from fastcast.atomic import PathLike
from fastcast.batch import cluster
from fastcast.batch.output import Output, receipt_of
from fastcast.batch.parts import Part
from fastcast.batch.pipeline import score_part
from fastcast.batch.scorers import RowScorer, SeriesScorer
from fastcast.batch.sources import Span, whole_files
from fastcast.forecast import Forecaster
from fastcast.forecast.intervals import checked_levels
from fastcast.modelfile import Saveable, checksum, load
from fastcast.notices import note, progress
from fastcast.ridge import FeatureRidge
from fastcast.tables import write_table


class Summary(NamedTuple):
    rows_read: int
    rows_written: int
    parts: int
    parts_resumed: int
    series_skipped: int


def score_files(
    model: PathLike | FeatureRidge | Forecaster,
    source: PathLike,
    output: PathLike,
    *,
    future: PathLike | None = None,
    keep: str | Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    level: float | Sequence[float] = (),
    skip_bad: bool = False,
) -> Summary:
    """Scores CSV, Parquet or a folder of Parquet in bounded memory, and writes Parquet.

    The output is one file for a small input file, and else a folder of parts. It appears whole or
    not at all, and a rerun scores only the parts that are missing or out of date.

    Args:
        model: A FeatureRidge or Forecaster, or the path of a saved one.
        future: A table of a Forecaster's known covariates.
        keep: Columns to carry into the output. For a Forecaster, from each series' last row.
        workers: Start a local Dask cluster of so many processes.
        scheduler: Join the Dask cluster at this address. Its workers must see the same paths.
        level: Percentages for a Forecaster's intervals.
        skip_bad: Leave out the series that cannot be forecast, and list them in _skipped.csv.
    """
    if workers is not None and scheduler:
        raise ValueError("Pass workers= to start a cluster or scheduler= to join one, not both.")
    source, target = Path(source).resolve(), Output(Path(output).resolve())
    future = Path(future).resolve() if future else None
    files, keep = whole_files(source), [keep] if isinstance(keep, str) else list(keep)
    future_files = whole_files(future) if future else []
    paths = [source, future, None if isinstance(model, Saveable) else Path(model).resolve()]
    target.require_safe(
        [*filter(None, paths), *(each.path.resolve() for each in files + future_files)]
    )
    loaded = model if isinstance(model, Saveable) else load(model)
    options = {"future": future, "level": checked_levels(level), "skip_bad": skip_bad}
    scorer, parts = _plan(loaded, files, keep, options)
    common = [_identity(loaded), keep, options, [each.identity() for each in future_files]]
    common.append(str(scorer.reader.schema))
    fingerprints = [_digest(common, [span.identity() for span in part]) for part in parts]
    missing = target.resume(fingerprints)
    jobs = [(parts[index], target.part_path(index), fingerprints[index]) for index in missing]
    try:
        _run(scorer, jobs, workers, scheduler)
        return _finish(target, len(parts), len(parts) - len(missing), source.is_file())
    finally:
        target.discard_if_empty()


def _plan(
    model: Any, files: list[Span], keep: list[str], options: dict[str, Any]
) -> tuple[Any, list[Part]]:
    if not isinstance(model, FeatureRidge | Forecaster):
        raise TypeError(
            f"Files are scored by a FeatureRidge or a Forecaster, not a {type(model).__name__}. "
            "For a Transformer, fit a Forecaster with model='transformer'."
        )
    model._require_fitted()
    if isinstance(model, Forecaster):
        return SeriesScorer.plan(model, files, keep, **options)
    if any(options.values()):
        raise ValueError("future, level and skip_bad are for a Forecaster, not a FeatureRidge.")
    return RowScorer.plan(model, files, keep)


def _identity(model: Saveable) -> str:
    try:
        return checksum(model)
    except ValueError:
        return uuid.uuid4().hex  # a custom callable could have changed, so nothing is resumed


def _digest(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()


def _run(
    scorer: Any, jobs: list[tuple[Part, Path, str]], workers: int | None, scheduler: str | None
) -> None:
    total = sum((span.stop or 0) - span.start for part, _, _ in jobs for span in part)
    with progress("Scoring", total or None, "rows") as advance:
        if workers is None and not scheduler:
            for job in jobs:
                score_part(scorer, *job, advance)
        elif jobs:
            with cluster.connect(workers, scheduler) as client:
                for rows in cluster.run_all(client, score_part, scorer, jobs):
                    advance(rows)


def _finish(target: Output, count: int, resumed: int, from_one_file: bool) -> Summary:
    paths = [target.part_path(index) for index in range(count)]
    receipts, written = (
        [receipt_of(path) for path in paths],
        [pq.read_metadata(path).num_rows for path in paths],
    )
    skipped = {label: reason for each in receipts for label, reason in each["skipped"].items()}
    if skipped:
        label, reason = next(iter(skipped.items()))
        if not any(written):
            raise ValueError(f"No series can be forecast. The first is {label!r}. {reason}")
        write_table(
            pd.DataFrame(skipped.items(), columns=["id", "reason"]), target.staging / "_skipped.csv"
        )
        note(
            f"Skipped {len(skipped):,} series, listed in {target.path / '_skipped.csv'}. "
            f"The first is {label!r}. {reason}"
        )
    for path, rows in zip(paths, written, strict=True):
        if not rows:
            path.unlink()  # it has no columns, and a reader takes them from the first part
    target.publish(as_file=from_one_file and count == 1 and not skipped)
    return Summary(
        sum(each["rows_read"] for each in receipts), sum(written), count, resumed, len(skipped)
    )
