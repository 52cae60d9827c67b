"""What earlier forecasts knew of the known covariates, for models to learn and be judged on."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastcast.series.ids import match_ids
from fastcast.support.checks import Array

if TYPE_CHECKING:
    from fastcast.series.panel import Panel


@dataclass(frozen=True)
class Vintages:
    """A panel has one value for each row, but a forecast from further back knew an older one. Each
    *layer* has the values at one lead. They are found by id and tick, so a panel that is cut keeps
    its vintages.

    Attributes:
        known: Which of the panel's known channels were revised.
        layer_of_step: For each step of the horizon.
        last_step: The steps after it are not issued, and repeat its values.
        ids, offsets: The series; and for each, what to add to a tick over the step to get its row.
        values: (layers, known, rows). NaN leaves the panel's own value.
        ends: For each series, the tick from which on the history knows nothing.
    """

    known: tuple[int, ...]
    layer_of_step: Array
    last_step: int
    ids: Array
    offsets: Array
    values: Array
    ends: Array

    def of_known(self, kept: list[int]) -> "Vintages | None":
        """For a panel with only these of the known channels."""
        own = [at for at, each in enumerate(self.known) if each in kept]
        known = tuple(kept.index(self.known[at]) for at in own)
        values = self.values if len(own) == len(self.known) else self.values[:, own]
        return replace(self, known=known, values=values) if own else None

    def layers(self, panel: "Panel") -> list["Panel"]:
        """The panel with the values of each lead."""
        rows, panels = np.arange(panel.n_rows), []
        for layer in range(len(self.values)):
            panels.append(replace(panel, values=panel.values.copy(), vintages=None))
            panels[-1].known[list(self.known)] = self._at(panel, rows[:, None], layer)[..., 0]
        return panels

    def ahead(self, panel: "Panel", origins: Array) -> Array:
        """(known channels, origins, horizon): all of them, as each forecast knew them."""
        steps = np.arange(len(self.layer_of_step))
        result = panel.known[:, origins[:, None] + steps]
        rows = origins[:, None] + np.minimum(steps, self.last_step)
        result[list(self.known)] = self._at(panel, rows, self.layer_of_step)
        return result

    def by_step(self, layers: Array, rows: Array) -> Array:
        """(rows, horizon): from (layers, rows of a panel), the horizon from each of `rows`."""
        steps = np.minimum(np.arange(len(self.layer_of_step)), self.last_step)
        return layers.take(rows[:, None] + steps + self.layer_of_step * layers.shape[1])

    def _at(self, panel: "Panel", rows: Array, layers: Array | int) -> Array:
        """Each row of `rows` lies in one series."""
        series = panel.series_of(rows[:, 0])[:, None]
        own = match_ids(self.ids, np.unique(panel.ids))
        own = own[np.unique(panel.ids, return_inverse=True)[1]][series]
        ticks = panel.first[series] + (rows - panel.starts[series]) * panel.step
        at = (self.offsets[own] + ticks // panel.step).clip(0, self.values.shape[2] - 1)
        values = self.values.transpose(1, 0, 2)[:, layers + 0 * at, at]
        is_set = (ticks < self.ends[own]) & ~np.isnan(values)
        return np.where(is_set, values, panel.known[list(self.known)][:, rows])
