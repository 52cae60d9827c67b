"""Checking that the parts of a loaded ensemble fit one another."""

from collections.abc import Iterator

import numpy as np

from fastcast.forecast.ensemble import Ensemble
from fastcast.forecast.members.protocol import Member
from fastcast.forecast.members.regression import RegressionMember, WindowModel
from fastcast.forecast.task import Task
from fastcast.modelfile.registry import expect
from fastcast.series.assembly import extended
from fastcast.series.panel import Panel
from fastcast.support.memory import require_memory


def check_ensemble(ensemble: Ensemble, history: Panel, task: Task) -> None:
    """Trial forecasts put every part against every other, through the checked kernels."""
    n_targets = history.n_targets
    expect(len(ensemble.floor.usual) == n_targets and ensemble.members, "the targets differ")
    # A member with no weight may read further back than the ensemble does.
    lookback = max(ensemble.lookback, *(each.model.lookback for each in ensemble.members))
    rows = lookback + task.horizon
    require_memory(8 * rows * len(history.values), "The model's window", "It is damaged.")
    if ensemble.bands:
        ensemble.bands.check(n_targets, task.horizon)
    if ensemble.dependence:
        ensemble.dependence.check(n_targets, task.horizon)
    expect(
        not ensemble.holidays or len(ensemble.holidays.in_ratio) == n_targets, "the holidays differ"
    )
    days = ensemble.month_days
    expect(not days or days.effects.shape[1] == n_targets, "the month's effects differ")
    for event in ensemble.events:
        event.check(history)
    blank = extended(history.select([0], 1), ahead=rows - 1)
    blank.values[:] = 1
    for each in ensemble.members:
        for model, panel in _trials(each.model, ensemble.view(each, blank)):
            shape = model.forecast(panel, np.array([lookback]), task).mean.shape
            expect(shape == (panel.n_targets, 1, task.horizon), "the forecast has the wrong shape")


def _trials(member: Member, panel: Panel) -> Iterator[tuple[Member | WindowModel, Panel]]:
    """The member and each model inside it, with the panel as that one reads it. A regression
    chooses among its models by series and by window, so no one forecast reaches them all."""
    yield member, panel
    if isinstance(member, RegressionMember):
        yield from ((model, panel) for model in member.shared.parts)
        for regressions in member.own:
            for target, regression in enumerate(regressions):
                yield from ((model, panel.for_target(target)) for model in regression.parts)
