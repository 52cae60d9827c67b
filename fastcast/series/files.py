"""Reading the files that a forecaster is given."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fastcast.series.frames import open_table
from fastcast.series.schema import Schema
from fastcast.support.notices import held_notes, note
from fastcast.tables.names import find_column
from fastcast.tables.options import ReadOptions
from fastcast.tables.reading import read_file


def with_roles(
    options: ReadOptions,
    id: Any,
    time: Iterable[Any],
    targets: Sequence[Any],
    covariates: Iterable[Any],
) -> ReadOptions:
    """Tells the reader which columns are keys, and what a wide table is to become."""
    if options.wide and len(targets) > 1:
        raise ValueError(f"wide= (--wide) gives one target, not {list(targets)}.")
    if options.wide == "series" and id is None:
        raise ValueError("wide='series' (--wide series) needs a model that was fitted with an id.")
    return replace(options, id=id, time=tuple(time), target=targets[0], shared=tuple(covariates))


def for_schema(options: ReadOptions, schema: Schema) -> ReadOptions:
    return with_roles(options, schema.id, schema.time, schema.targets, schema.covariate_names)


def read_covariate_file(path: Path, options: ReadOptions, names: Sequence[Any]) -> pd.DataFrame:
    """A table of covariates, or of the future, is long. It may be laid out as the history is, or as
    fastcast writes it, so the stated layout is used only if it gives one of these covariates.
    A table that all series share has no id."""
    stated, failures = replace(options, wide=None), []
    layouts = stated, stated.without_layout()
    for attempt in dict.fromkeys(
        replace(each, id=id) for each in layouts for id in (each.id, None)
    ):
        try:
            with held_notes() as held:
                table = read_file(path, attempt)
            if names and not any(map(open_table(table).has, names)):
                find_column(table.columns, names[0], str(path))
        except ValueError as error:
            failures += [error] * (attempt.id is None)
        else:
            list(map(note, held))
            return table
    raise failures[0]
