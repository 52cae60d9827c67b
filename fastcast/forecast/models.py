"""What a forecaster needs of a model, the seasonal naive one, and ways to combine others."""

from typing import Any, Protocol

import numpy as np

from fastcast.modelfile.registry import expect, record
from fastcast.series.keys import match_ids
from fastcast.series.panel import Panel
from fastcast.support.checks import Array
from fastcast.support.indexing import take_windows


class Model(Protocol):
    @property
    def lookback(self) -> int:
        """The rows before an origin that must be there."""

    @property
    def span(self) -> int:
        """The rows before an origin that are used if they are there."""

    def forecast(self, panel: Panel, origins: Array) -> Array:
        """(targets, origins, horizon). Nothing from an origin on is read but known covariates."""

    def describe(self) -> dict[str, Any]:
        """What the fit chose."""


@record("seasonal_naive")
class SeasonalNaive:
    """Repeats the last season, plus `drift` times its change from the season before."""

    season: int
    drift: float = 0.0

    def __post_init__(self) -> None:
        expect(self.season > 0, "the season must be positive")

    @property
    def lookback(self) -> int:
        return self.season * (2 if self.drift else 1)

    span = lookback

    def forecast(self, panel: Panel, origins: Array) -> Array:
        seasons, position = np.divmod(np.arange(panel.horizon), self.season)
        window = take_windows(panel.targets, origins - self.lookback, self.lookback)
        last = window[..., -self.season :]
        change = (last - window[..., : self.season]).mean(axis=-1, keepdims=True)
        return last[..., position] + self.drift * change * (seasons + 1)

    def describe(self) -> dict[str, Any]:
        return {"model": "seasonal_naive" + " with drift" * bool(self.drift)}


class _Combined:
    @property
    def _parts(self) -> list[Model]:
        raise NotImplementedError

    @property
    def lookback(self) -> int:
        return max(model.lookback for model in self._parts)

    @property
    def span(self) -> int:
        return max(model.span for model in self._parts)


def _merged_choices(models: list[Model], joiner: str) -> dict[str, Any]:
    described = [model.describe() for model in models]
    keys = dict.fromkeys(key for each in described for key in each)
    choices = {
        key: list(dict.fromkeys(each[key] for each in described if key in each)) for key in keys
    }
    return {
        key: joiner.join(map(str, values)) if values[1:] else values[0]
        for key, values in choices.items()
    }


@record("mean")
class Mean(_Combined):
    members: list[Model]

    @property
    def _parts(self) -> list[Model]:
        return self.members

    def forecast(self, panel: Panel, origins: Array) -> Array:
        return np.mean([model.forecast(panel, origins) for model in self.members], axis=0)

    def describe(self) -> dict[str, Any]:
        return {"mean_of": len(self.members)} | _merged_choices(self.members, " and ")


@record("guarded")
class Guarded(_Combined):
    """A model of transformed targets, with a plain one for windows that reach down to `floor`."""

    main: Model
    plain: Model
    floor: Array

    def __post_init__(self) -> None:
        expect(self.floor.ndim == 1 and len(self.floor), "the floor is missing")

    @property
    def _parts(self) -> list[Model]:
        return [self.main, self.plain]

    def forecast(self, panel: Panel, origins: Array) -> Array:
        low = np.flatnonzero((panel.targets < self.floor[:, None]).any(axis=0))
        is_low = np.searchsorted(low, origins - self.lookback) < np.searchsorted(low, origins)
        forecasts = np.empty((panel.n_targets, len(origins), panel.horizon))
        for model, chosen in ((self.main, ~is_low), (self.plain, is_low)):
            if chosen.all():
                return model.forecast(panel, origins)
            if chosen.any():
                forecasts[:, chosen] = model.forecast(panel, origins[chosen])
        return forecasts

    def describe(self) -> dict[str, Any]:
        return self.main.describe()


@record("separate")
class Separate(_Combined):
    """A model for each target of each series in `ids`, and a shared one for any other series."""

    ids: Array
    own: list[list[Model]]
    shared: Model

    def __post_init__(self) -> None:
        expect(len(self.ids) == len(self.own), "the series do not fit their models")

    @property
    def _parts(self) -> list[Model]:
        return [model for models in (*self.own, [self.shared]) for model in models]

    def forecast(self, panel: Panel, origins: Array) -> Array:
        forecasts = np.empty((panel.n_targets, len(origins), panel.horizon))
        series, which = panel.series_of(origins), match_ids(self.ids, panel.ids)
        if (unseen := which[series] < 0).any():
            forecasts[:, unseen] = self.shared.forecast(panel, origins[unseen])
        for each in np.unique(series[~unseen]):
            alone, chosen = panel.select([each]), series == each
            for target, model in enumerate(self.own[which[each]]):
                rows = origins[chosen] - panel.starts[each]
                forecasts[target, chosen] = model.forecast(alone.for_target(target), rows)[0]
        return forecasts

    def describe(self) -> dict[str, Any]:
        return _merged_choices(self._parts[:-1], "; ") | {"sharing": "separate"}
