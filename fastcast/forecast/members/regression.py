"""Models that read a window of fixed length, ridges and Transformers, as a member."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastcast.forecast.members.naive import SeasonalNaive
from fastcast.forecast.members.ridge.direct import DirectRidge, fresh_origins
from fastcast.forecast.members.ridge.response import ResponseRows
from fastcast.forecast.members.ridge.response_samples import refreshed
from fastcast.forecast.members.ridge.samples import readable
from fastcast.forecast.members.transformer.model import WindowTransformer
from fastcast.forecast.task import Forecast, Task
from fastcast.modelfile.registry import expect, record
from fastcast.series.holes import cut_windows, filled, has_holes_before
from fastcast.series.ids import match_ids
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import slices, take_windows

WindowModel = DirectRidge | WindowTransformer | SeasonalNaive
_BLOCK_WINDOWS = 1024


@record("regression")
class Regression:
    """The mean of some models, and the fallbacks for windows that they cannot take.

    Attributes:
        untransformed: Takes the windows that are too low for the models' log or square root:
            those that dip below `floor` plus `floor_share` of their mean.
        jump_limit: If the means of a window's blocks of `jump_rows` differ by more than so many
            times their usual change, the last season is repeated. None sets no limit.
    """

    models: list[WindowModel]
    untransformed: DirectRidge | None = None
    floor: tuple[float, ...] = ()
    floor_share: tuple[float, ...] = ()
    jump_limit: float | None = None
    jump_rows: int = 0

    def __post_init__(self) -> None:
        expect(len(self.models), "a regression needs a model")
        expect(not self.jump_limit or 0 < 2 * self.jump_rows <= self.lookback, "no room to jump")

    @property
    def parts(self) -> list[WindowModel]:
        return [*self.models, *filter(None, [self.untransformed])]

    @property
    def lookback(self) -> int:
        return max(model.lookback for model in self.parts)

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Array:
        if self.untransformed and (is_low := self._too_low(panel, origins)).any():
            mean = np.empty((panel.n_targets, len(origins), task.horizon))
            mean[:, is_low] = _mean_of([self.untransformed], panel, origins[is_low], task)
            mean[:, ~is_low] = _mean_of(self.models, panel, origins[~is_low], task)
        else:
            mean = _mean_of(self.models, panel, origins, task)
        if self.jump_limit:
            repeated = SeasonalNaive(task.season).forecast(panel, origins, task).mean
            mean = np.where(self._jumps(panel, origins)[..., None], repeated, mean)
        return mean

    def learn(self, history: Panel, fresh: Array, fill_limit: int, task: Task) -> "Regression":
        """The ridges learn from the last `fresh` rows of each series: first their readouts, while
        those rows are still new to the response. A Transformer, which would need torch, stays."""
        ridges = [each for each in self.models if isinstance(each, DirectRidge)]
        if len(ridges) < len(self.models) or not fresh.any():
            return self
        reach = task.horizon + max(each.span for each in ridges) + task.season + fill_limit + 1
        raw = history.select(np.flatnonzero(fresh), last=fresh[fresh > 0] + reach)
        whole = filled(raw, task.season, fill_limit) if np.isnan(raw.values).any() else raw
        # The models of one regression share their transform and their response.
        scaler = ridges[0].scaler
        response = scaler.response and refreshed(
            scaler.response, history, int(fresh.sum()), scaler.transform, task
        )
        fresh = fresh[fresh > 0]
        rows = _shared_response(ridges, whole, fresh_origins(raw, fresh, task), task)
        learned = (each.learn(raw, whole, fresh, task, rows) for each in ridges)
        models = [replace(each, scaler=replace(each.scaler, response=response)) for each in learned]
        return replace(self, models=[*models])

    def describe(self) -> dict[str, Any]:
        merged = _merged([model.describe() for model in self.models], " and ")
        return {"mean_of": len(self.models)} | merged if self.models[1:] else merged

    def _too_low(self, panel: Panel, origins: Array) -> Array:
        floor, share = (np.array(each)[:, None] for each in (self.floor, self.floor_share))

        def dips(windows: Array) -> Array:
            mean = windows.mean(axis=2)
            if (is_holed := np.isnan(mean)).any():
                mean[is_holed] = np.ma.masked_invalid(windows[is_holed]).mean(axis=1).filled(0)
            return np.fmin.reduce(windows, axis=2) < floor + share * np.maximum(mean, 0)

        # No window dips, in a series that does not even beside its highest value.
        low, high = (
            each.reduceat(panel.targets, panel.starts, axis=1) for each in (np.fmin, np.fmax)
        )
        is_low = (low < floor + share * np.maximum(high, 0)).any(axis=0)[panel.series_of(origins)]
        is_low[is_low] = _test_windows(panel, origins[is_low], self.lookback, dips).any(axis=0)
        return is_low

    def _jumps(self, panel: Panel, origins: Array) -> Array:
        def jumps(windows: Array) -> Array:
            blocks = windows.reshape(*windows.shape[:2], -1, self.jump_rows)
            changes = np.sort(np.abs(np.diff(blocks, axis=2)).sum(axis=3), axis=2)
            jump, usual = (
                np.ptp(blocks.sum(axis=3), axis=2),
                changes[..., (changes.shape[2] - 1) // 2],
            )
            return jump > self.jump_limit * (usual + 1e-3 * jump)

        return _test_windows(
            panel, origins, self.lookback // self.jump_rows * self.jump_rows, jumps
        )


def _test_windows(panel: Panel, origins: Array, rows: int, test: Callable[[Array], Array]) -> Array:
    """(targets, origins): the test of each window, with NaN for the rows before its series."""
    result = np.zeros((panel.n_targets, len(origins)), bool)
    ages = origins - panel.starts[panel.series_of(origins)]
    for part in slices(len(origins), _BLOCK_WINDOWS):
        if ages[part].min() >= rows:
            windows = take_windows(panel.targets, origins[part] - rows, rows)
        else:
            back = np.arange(rows, 0, -1)
            windows = panel.targets.take(origins[part, None] - back, axis=1, mode="clip")
            windows[:, back > ages[part, None]] = np.nan
        result[:, part] = test(windows)
    return result


def _shared_response(
    models: list[Any], panel: Panel, origins: Array, task: Task
) -> ResponseRows | None:
    """Computed once for several ridges, if they have one and the same."""
    responses = [each.scaler.response if isinstance(each, DirectRidge) else None for each in models]
    if len(models) < 2 or not responses[0] or any(each is not responses[0] for each in responses):
        return None
    return responses[0].of(panel, origins, max(each.lookback for each in models), task.horizon)


def _mean_of(models: list[Any], panel: Panel, origins: Array, task: Task) -> Array:
    """Of the models that can read each window. NaN where none can."""
    total = np.zeros((panel.n_targets, len(origins), task.horizon))
    count = np.zeros((panel.n_targets, len(origins), 1))
    rows = _shared_response(models, panel, origins, task)
    for model in models:
        forecast = partial(model.forecast, response=rows) if rows else model.forecast
        usable = np.array([readable(y, panel, origins, model.lookback) for y in panel.targets])
        if usable.all():
            total += forecast(panel, origins, task).mean
        elif (some := usable.any(axis=0)).any():
            mean = forecast(panel, origins[some], task).mean
            total[:, some] += np.where(usable[:, some, None], mean, 0)
        count += usable[..., None]
    return total if (count == 1).all() else total / np.where(count, count, np.nan)


def _merged(described: list[dict[str, Any]], joiner: str) -> dict[str, Any]:
    keys = dict.fromkeys(key for each in described for key in each)
    choices = {
        key: list(dict.fromkeys(each[key] for each in described if key in each)) for key in keys
    }
    return {
        key: joiner.join(map(str, values)) if values[1:] else values[0]
        for key, values in choices.items()
    }


@record("regression_member")
class RegressionMember:
    """A regression for each target of each series in `ids`, and a shared one for all others.

    Attributes:
        fill_limit: So many rows at the start of a hole are filled from the rows before it.
    """

    shared: Regression
    ids: Array
    own: list[list[Regression]]
    season: int
    fill_limit: int

    def __post_init__(self) -> None:
        expect(len(self.ids) == len(self.own), "the series do not fit their models")

    @property
    def _regressions(self) -> list[Regression]:
        return [*(each for row in self.own for each in row), self.shared]

    @property
    def lookback(self) -> int:
        return max(each.lookback for each in self._regressions)

    @property
    def span(self) -> int:
        """Filling the oldest rows of a window looks back further still."""
        read = max(model.span for each in self._regressions for model in each.parts)
        return read + self.season + self.fill_limit + 1

    def forecast(self, panel: Panel, origins: Array, task: Task) -> Forecast:
        if len(origins) and panel.n_rows > 2 * len(origins) * (self.span + task.horizon):
            # The response is computed for every row, so those that no window reads are cut away.
            panel = cut_windows(panel, origins, self.span, task.horizon)
            origins = panel.ends - task.horizon
        if has_holes_before(panel, origins, self.span):
            panel = filled(panel, self.season, self.fill_limit)
        if not self.own:
            return Forecast(self.shared.forecast(panel, origins, task))
        mean = np.empty((panel.n_targets, len(origins), task.horizon))
        series, which = panel.series_of(origins), match_ids(self.ids, panel.ids)
        if (unseen := which[series] < 0).any():
            mean[:, unseen] = self.shared.forecast(panel, origins[unseen], task)
        for each in np.unique(series[~unseen]):
            alone, chosen = panel.select([each]), series == each
            for target, model in enumerate(self.own[which[each]]):
                rows = origins[chosen] - panel.starts[each]
                mean[target, chosen] = model.forecast(alone.for_target(target), rows, task)[0]
        return Forecast(mean)

    def update(self, panel: Panel, fresh: Array, task: Task) -> "RegressionMember":
        own = list(self.own)
        for series, at in enumerate(match_ids(self.ids, panel.ids) if own else ()):
            if at >= 0:
                alone, count = panel.select([series]), fresh[[series]]
                own[at] = [
                    model.learn(alone.for_target(target), count, self.fill_limit, task)
                    for target, model in enumerate(own[at])
                ]
        return replace(self, shared=self.shared.learn(panel, fresh, self.fill_limit, task), own=own)

    def describe(self) -> dict[str, Any]:
        if not self.own:
            return {"sharing": "shared"} | self.shared.describe()
        return {"sharing": "separate"} | _merged(
            [each.describe() for each in self._regressions[:-1]], "; "
        )
