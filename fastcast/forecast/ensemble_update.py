"""Teaching an ensemble fresh rows."""

from dataclasses import replace

import numpy as np

from fastcast.forecast.ensemble import Ensemble
from fastcast.forecast.evaluation.coverage import JUDGED_BAND, adapted_stretch, needed_stretches
from fastcast.forecast.events import without_events
from fastcast.forecast.holidays.effects import without_holidays
from fastcast.forecast.month_days import without_month_days
from fastcast.forecast.task import Task
from fastcast.series.assembly import extended
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import at_most, concatenated_ranges, take_windows

# So many fresh forecasts tell how well the bands cover.
_ADAPTING_WINDOWS = 200


def updated_ensemble(ensemble: Ensemble, panel: Panel, fresh: Array, task: Task) -> Ensemble:
    """The members learn from the last `fresh` rows of each series. Their weights stay, and the
    bands adapt to how they covered those rows."""
    if not ensemble.can_update:
        raise ValueError(
            "This model was saved with trainable=False (--no-trainable) or by an earlier "
            "fastcast, and lacks what update needs. Fit it again; or pass newer rows to "
            "predict as the history."
        )
    plain = without_month_days(without_holidays(panel, ensemble.holidays), ensemble.month_days)
    plain = without_events(plain, ensemble.events)
    members = [
        replace(each, model=each.model.update(ensemble.view(each, plain), fresh, task))
        if fresh.any() and (each.weight or each.spread_weight)
        else each
        for each in ensemble.members
    ]
    adapted = _adapted(ensemble, panel, fresh, task)
    return replace(adapted, members=members, floor=ensemble.floor.updated(panel))


def _adapted(ensemble: Ensemble, panel: Panel, fresh: Array, task: Task) -> Ensemble:
    """After forecasting the fresh rows, which no member has seen, as the issued steps."""
    horizon, issued = task.horizon, task.horizon - task.skip - task.spare
    room = panel.lengths - ensemble.lookback - task.skip
    counts = np.clip(np.minimum(fresh, room), 0, None) // issued
    back = issued * concatenated_ranges(np.ones_like(counts), counts) + horizon - issued
    panel = extended(panel, ahead=task.spare) if task.spare else panel
    origins = at_most(np.sort(np.repeat(panel.ends, counts) - back), _ADAPTING_WINDOWS)
    if not (ensemble.bands and len(origins)):
        return ensemble
    mean, band = ensemble.forecast(panel, origins, replace(task, quantiles=JUDGED_BAND))
    assert band is not None
    actual, floor = take_windows(panel.targets, origins, horizon), ensemble.floor.of(panel, origins)
    actual[..., : task.skip] = np.nan
    series = int(np.count_nonzero(counts))
    needed = needed_stretches(actual, band, floor)
    stretch = adapted_stretch(ensemble.stretch, needed, counts.sum() / series, series * len(actual))
    if not (ensemble.dependence and series > 1):
        return replace(ensemble, stretch=stretch)
    # Loading a model must not import SciPy.
    from fastcast.forecast.paths.adaptation import adapted_dependence

    errors, width = actual - mean, band[1] - band[0]
    dependence = adapted_dependence(ensemble.dependence, panel, origins, errors, width)
    return replace(ensemble, stretch=stretch, dependence=dependence)
