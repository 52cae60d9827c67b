"""Teaching a fitted forecaster newer rows."""

from dataclasses import replace

import numpy as np

from fastcast.backends import blas_threads
from fastcast.forecast.ensemble_update import updated_ensemble
from fastcast.forecast.fitted import FittedForecaster, cleaned_by, for_models
from fastcast.forecast.local_time import to_model_time
from fastcast.forecast.publications import Archive, with_vintages
from fastcast.forecast.requests import newest_value, stray_ticks
from fastcast.series.assembly import extended
from fastcast.series.cleaning.findings import Findings
from fastcast.series.covariate_reading import read_covariates
from fastcast.series.frames import Table
from fastcast.series.ids import match_ids
from fastcast.series.merging import merge_rows
from fastcast.series.ordering import Rows
from fastcast.series.panel import Panel
from fastcast.series.rows import read_rows
from fastcast.series.vintages import Vintages
from fastcast.support.checks import Array

# Learning costs passes over the kept history, while a day's rows hardly move a model of years. So
# under a daily schedule, forecasts read them at once, but learn them when they are this share.
LEAST_GROWTH = 0.01


def updated(
    model: FittedForecaster, table: Table | None, covariates: Table | None
) -> FittedForecaster:
    if table is None:
        if covariates is None:
            raise ValueError("An update needs newer rows, or a table of covariates, or both.")
        newer = _with_covariates(model, covariates, model.history)
        return newer.keeping(newer.history, newer.covariates)
    keys = model.schema.keys(table)
    model = replace(model, schema=model.schema.with_static_of(table, keys))
    schema = model.schema.sharing(table, covariates)
    rows = read_rows(
        schema, table, keys, model.history, model.strays.ahead if model.strays else None
    )
    panel, fresh = merge_rows(schema, model.history, rows)
    newer = model if covariates is None else _with_covariates(model, covariates, panel)
    newer = taught(newer, panel, fresh, *archive_of(newer, panel))
    newer = newer.keeping(newer.history, newer.covariates)
    return with_strays_of(newer, table, rows, model.history)


def archive_of(model: FittedForecaster, panel: Panel) -> tuple[Archive | None, Vintages | None]:
    """What the model's covariates say of the rows of this panel."""
    if model.covariates is None:
        return None, None
    archive = Archive.of(model.schema, model.timing, panel, model.covariates)
    return archive, archive.vintages(model.schema, model.timing, model.task)


def taught(
    model: FittedForecaster,
    panel: Panel,
    fresh: Array,
    archive: Archive | None,
    vintages: Vintages | None,
) -> FittedForecaster:
    """`panel` is the model's history, and in each series so many `fresh` rows after it."""
    schema, task = model.schema, model.task
    if model.pending is not None:
        own, fresh = match_ids(panel.ids, model.history.ids), fresh.copy()
        grown = panel.lengths[own] - model.history.lengths
        fresh[own] = np.maximum(fresh[own], np.where(model.pending, model.pending + grown, 0))
    is_little = model.timing.is_daily and fresh.sum() < LEAST_GROWTH * panel.n_rows
    if is_little and model.ensemble.can_update:
        return replace(model, history=panel, pending=fresh)
    joined = archive.joined(panel) if archive else panel
    cleaned = cleaned_by(model.cleaner, joined, bound=False)
    findings = Findings.of(schema, joined, cleaned.kinds)
    is_fresh = findings.end > (panel.ends - fresh)[panel.series_of(findings.begin)]
    findings.take(is_fresh).note(schema, panel)
    cleaner = model.cleaner and model.cleaner.widened(cleaned.panel)
    ready, fresh = to_model_time(for_models(schema, cleaned.panel, task), fresh, schema.axis, task)
    with blas_threads(1):  # Its products are too small to share.
        ensemble = updated_ensemble(
            model.ensemble, with_vintages(ready, vintages, cleaner), fresh, task
        )
    history = extended(panel, ensemble.kept_rows(panel, task))
    return replace(model, cleaner=cleaner, ensemble=ensemble, history=history, pending=None)


def with_strays_of(
    model: FittedForecaster, table: Table, rows: Rows, after: Panel | None = None
) -> FittedForecaster:
    """Remembers what `read_rows` left out of a table that the model has learned from."""
    strays = stray_ticks(
        model.schema, table, rows, model.history, after=after, earlier=model.strays
    )
    earlier = model.strays
    if earlier and after is not None and newest_value(model.history) > newest_value(after):
        earlier = replace(earlier, ahead=None)
    return replace(model, strays=strays.joined(earlier) if strays else earlier)


def _with_covariates(model: FittedForecaster, table: Table, panel: Panel) -> FittedForecaster:
    schema, stored = model.schema, model.covariates
    now = model.timing.now(schema, panel.last_tick) if schema.time else None
    newer = read_covariates(schema, table, schema.covariate_names, now)
    if stored and not stored.is_like(newer):
        wanted = [*stored.on, *([schema.available_at] if stored.has_publications else [])]
        raise ValueError(
            f"The model keeps covariates whose keys, beside the time, are {wanted or 'none'}. Give "
            f"{table.where} the same keys, or fit again."
        )
    return replace(model, covariates=stored.with_rows_of(newer) if stored else newer)
