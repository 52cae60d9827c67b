"""Streaming files through a saved model."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow.parquet as pq

from fastcast.batch import cluster
from fastcast.batch.output import Output
from fastcast.batch.parts import Part
from fastcast.batch.pipeline import Scorer, score_part, score_parts
from fastcast.batch.row_scorer import RowPredictor, RowScorer
from fastcast.batch.sources import Span, whole_files
from fastcast.modelfile.file import ModelFile, Saveable, checksum
from fastcast.support.atomic import PathLike
from fastcast.support.notices import note, note_sums, progress
from fastcast.tables.options import ReadOptions

if TYPE_CHECKING:
    # Forecasting is imported only for a Forecaster, so that rows start to be scored sooner.
    from fastcast.forecast.fitted import FittedForecaster
    from fastcast.forecast.outputs import Numbers

Model: TypeAlias = "RowPredictor | FittedForecaster"


class Summary(NamedTuple):
    """What `score_files` did. `parts_resumed` were kept from an earlier run."""

    rows_read: int
    rows_written: int
    parts: int
    parts_resumed: int
    series_skipped: int


def score_files(
    model: PathLike | Saveable,
    source: PathLike,
    output: PathLike,
    *,
    future: PathLike | None = None,
    covariates: PathLike | None = None,
    at: Any = None,
    keep: str | Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    level: "Numbers" = (),
    quantiles: "Numbers" = (),
    force: bool = False,
    skip_bad: bool = False,
    **read_options: Any,
) -> Summary:
    """Scores CSV, Parquet or a folder of Parquet in bounded memory, and writes Parquet.

    The output is one file for a small input file, and else a folder of parts. It appears whole or
    not at all, and a rerun scores only the parts that are missing or out of date. While one run
    writes an output, another is refused.

    Args:
        model: A FeatureRidge or Forecaster, or the path of a saved one.
        future: A table of a Forecaster's known covariates.
        covariates, at: As in a Forecaster's `predict`.
        keep: Columns to carry into the output. For a Forecaster, from each series' newest row.
        workers: Start a local Dask cluster of so many processes.
        scheduler: Join the Dask cluster at this address. Its workers must see the same paths.
        level, quantiles: As in a Forecaster's `predict`.
        force: Replace an output file that is an input, or is not Parquet.
        skip_bad: Leave out the series that are malformed, and list them in _skipped.csv.
        read_options: As in `read_table`. A Forecaster supplies those that name columns.

    Example:
        >>> import fastcast as fc
        >>> from fastcast.forecast.demo import demo_table
        >>> table = demo_table(days=14)
        >>> table.to_parquet("load.parquet")
        >>> model = fc.Forecaster(24, target="load", model="theta").fit(table)
        >>> fc.score_files(model, "load.parquet", "forecast.parquet").rows_written
        24
    """
    if workers is not None and scheduler:
        raise ValueError("Pass workers= to start a cluster or scheduler= to join one, not both.")
    workers = None if workers is None else cluster.checked_workers(workers)
    source, target = Path(source).resolve(), Output(Path(output).resolve())
    future, covariates = (Path(each).resolve() if each else None for each in (future, covariates))
    loaded, identity = _adopted(model) if isinstance(model, Saveable) else _opened(model)
    reading = ReadOptions.of(**read_options)
    if not isinstance(loaded, RowPredictor):
        from fastcast.series.files import for_schema

        reading = for_schema(reading, loaded.schema)
    files, keep = whole_files(source, reading), [keep] if isinstance(keep, str) else list(keep)
    tables = [each for each in (future, covariates) if each]
    future_files = [file for each in tables for file in whole_files(each, reading.without_layout())]
    paths = [source, *tables, None if isinstance(model, Saveable) else Path(model).resolve()]
    paths += [each.path.resolve() for each in files + future_files]
    target.require_safe(list(filter(None, paths)), force)
    options = {"future": future, "outputs": _outputs(loaded, level, quantiles)}
    options |= {"skip_bad": skip_bad, "covariates": covariates, "at": at}
    scorer, parts = _plan(loaded, files, keep, reading, options)
    common: list[Any] = [identity, keep, options, [each.identity() for each in future_files]]
    common += [str(scorer.reader.schema), reading, getattr(scorer, "newest", None)]
    fingerprints = [_digest(common, [span.identity() for span in part]) for part in parts]
    with target.locked():
        missing = target.resume(fingerprints)
        jobs = [(parts[index], target.part_path(index), fingerprints[index]) for index in missing]
        _run(scorer, jobs, workers, scheduler)
        return _finish(target, fingerprints, len(parts) - len(missing), source.is_file())


def _opened(path: PathLike) -> tuple[Model, str]:
    """What scores, and a text that changes when the model does."""
    file = ModelFile.read(path)
    if file.kind == "FeatureRidge":
        return RowPredictor.read(file), file.checksum
    if file.kind != "Forecaster":
        raise _not_scorable(file.kind)
    from fastcast.forecast.fitted import FittedForecaster

    return FittedForecaster.read(file), file.checksum


def _adopted(model: Saveable) -> tuple[Model, str]:
    from fastcast.forecast.forecaster import Forecaster
    from fastcast.ridge import FeatureRidge

    if not isinstance(model, FeatureRidge | Forecaster):
        raise _not_scorable(type(model).__name__)
    model._require_fitted()
    try:
        identity = checksum(model)
    except ValueError:
        identity = uuid.uuid4().hex  # A custom callable may have changed, so nothing is resumed.
    if isinstance(model, Forecaster):
        return model.fitted_, identity
    inputs = getattr(model, "feature_names_in_", None)
    return RowPredictor(model.plan_, model.target_names_, inputs), identity


def _not_scorable(kind: str) -> TypeError:
    return TypeError(
        f"Files are scored by a FeatureRidge or a Forecaster, not a {kind}. "
        "For a Transformer, fit a Forecaster with model='transformer'."
    )


def _outputs(model: Model, level: Any, quantiles: Any) -> Any:
    """None if rows are scored and nothing is asked for."""
    if isinstance(model, RowPredictor) and not any(
        each is not None and np.size(each) for each in (level, quantiles)
    ):
        return None
    from fastcast.forecast.outputs import Outputs

    return Outputs.of(level, quantiles)


def _plan(
    model: Model,
    files: list[Span],
    keep: list[str],
    reading: ReadOptions,
    options: dict[str, Any],
) -> tuple[Scorer, list[Part]]:
    if not isinstance(model, RowPredictor):
        from fastcast.batch.series_scorer import SeriesScorer

        return SeriesScorer.plan(model, files, keep, reading, **options)
    if options["future"] or options["outputs"] or options["skip_bad"]:
        raise ValueError(
            "future, level, quantiles and skip_bad are for a Forecaster, not a FeatureRidge."
        )
    if options["covariates"] or options["at"] is not None:
        raise ValueError("covariates and at are for a Forecaster, not a FeatureRidge.")
    return RowScorer.plan(model, files, keep, reading)


def _digest(*facts: Any) -> str:
    def spell(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else str(value)

    return hashlib.sha256(json.dumps(facts, default=spell).encode()).hexdigest()


def _run(
    scorer: Scorer, jobs: list[tuple[Part, Path, str]], workers: int | None, scheduler: str | None
) -> None:
    total = sum((span.stop or 0) - span.start for part, _, _ in jobs for span in part)
    with progress("Scoring", total or None, "rows") as advance:
        if workers is None and not scheduler:
            score_parts(scorer, jobs, advance)
        elif jobs:
            with cluster.connect(workers and min(workers, len(jobs)), scheduler) as client:
                for rows in cluster.run_all(client, score_part, scorer, jobs):
                    advance(rows)


def _finish(target: Output, fingerprints: list[str], resumed: int, from_one_file: bool) -> Summary:
    count, receipts = len(fingerprints), target.receipts(fingerprints)
    paths = [target.part_path(index) for index in range(count)]
    written = [pq.read_metadata(path).num_rows for path in paths]
    skipped = {label: reason for each in receipts for label, reason in each["skipped"].items()}
    note_sums([message for each in receipts for message in each.get("notes", ())])
    if skipped:
        import pandas as pd

        from fastcast.tables import write_table

        label, reason = next(iter(skipped.items()))
        if not any(written):
            raise ValueError(f"No series can be forecast. The first is {label!r}. {reason}")
        listing = pd.DataFrame(skipped.items(), columns=["id", "reason"])
        write_table(listing, target.staging / "_skipped.csv")
        note(
            f"Skipped {len(skipped):,} series, listed in {target.path / '_skipped.csv'}. "
            f"The first is {label!r}. {reason}"
        )
    for path, rows in zip(paths, written, strict=True):
        if not rows:
            path.unlink()  # It has no columns, and a reader takes them from the first part.
    target.publish(as_file=from_one_file and count == 1 and not skipped)
    rows_read = sum(each["rows_read"] for each in receipts)
    return Summary(rows_read, sum(written), count, resumed, len(skipped))
