"""What a fit learned of a table: its columns, their roles, and its time axis."""

from dataclasses import field, replace
from typing import Any

import numpy as np

from fastcast.modelfile.registry import record
from fastcast.series.covariates import Covariate
from fastcast.series.frames import FrameType, Table
from fastcast.series.grid import FilledRows
from fastcast.series.keys import Keys, read_keys
from fastcast.series.panel import Panel
from fastcast.series.static import Static
from fastcast.series.time.axis import TimeAxis
from fastcast.series.time.bins import Bins
from fastcast.series.time.offsets import note_other_offset
from fastcast.series.time.periods import Periods
from fastcast.support.checks import Array
from fastcast.support.notices import note


@record("schema")
class Schema:
    """Names are as the caller wrote them.

    Attributes:
        incomplete: The names of the covariates that had many empty cells in the fit.
        frame_type: That of the fitted table.
        drops_strays: Rows with a stray stamp are left out, where otherwise they are errors.
        units: For each of `numeric_names`, the unit in its cells, or "". Empty if not known.
        is_zone_inferred: The zone of the axis comes from the fit's stamps, and was not stated.
        closes_days: The fitted table stamps the end of a day as 00:00 of that same day.
        periods: What the second time column numbers, if it is not the hour on the clock.
        bins: How rows are brought to a stated step.
        filled_rows: Where the targets lie, if the fitted table has empty rows between them.
        apart: The names of the covariates that came in a table of their own. A history may lack
            them.
        available_at: The column of such a table that says when each row was published.
        static: The static columns, with their values in the series that have been read.
        drops_codes: In a table of covariates, a code for no value is read as an empty cell.
    """

    targets: tuple[Any, ...]
    observed: tuple[Covariate, ...]
    known: tuple[Covariate, ...]
    id: Any
    time: tuple[Any, ...]
    axis: TimeAxis
    incomplete: tuple[Any, ...] = ()
    frame_type: FrameType = field(default_factory=FrameType)
    drops_strays: bool = False
    units: tuple[str, ...] = ()
    is_zone_inferred: bool = False
    closes_days: bool = False
    periods: Periods | None = None
    bins: Bins | None = None
    filled_rows: FilledRows | None = None
    apart: tuple[Any, ...] = ()
    available_at: Any = None
    static: Static | None = None
    drops_codes: bool = False

    @property
    def time_name(self) -> Any:
        return self.time[0] if self.time and self.time[0] is not None else "time"

    @property
    def key_names(self) -> list[Any]:
        """The first columns of a forecast."""
        return [self.time_name] if self.id is None else [self.id, self.time_name]

    @property
    def channel_names(self) -> list[Any]:
        covariates = (*self.observed, *self.known)
        return [*self.targets, *(each.name for each in covariates for _ in range(each.width))]

    def channels_of(self, covariate: Covariate) -> list[int]:
        first = self.channel_names.index(covariate.name) if covariate.width else 0
        return list(range(first, first + covariate.width))

    @property
    def covariate_names(self) -> tuple[Any, ...]:
        return tuple(each.name for each in (*self.observed, *self.known))

    @property
    def static_names(self) -> tuple[Any, ...]:
        return self.static.names if self.static else ()

    @property
    def join_names(self) -> tuple[Any, ...]:
        """The columns on which a table of covariates can be joined to the series."""
        return () if self.id is None else (self.id, *self.static_names)

    def join_keys(self, ids: Array) -> dict[Any, Array]:
        """For each of `join_names`, its value in each of these series."""
        keys = {} if self.id is None else {self.id: ids}
        return keys | (self.static.values(ids) if self.static else {})

    def with_static_of(self, table: Table, keys: Keys) -> "Schema":
        """Having read the static columns of a newer table, whose keys are as they were read."""
        if self.static is None:
            return self
        return replace(self, static=self.static.with_rows_of(table, keys.grouping))

    def lacking(self, table: Table) -> list[Any]:
        """The covariates that a history leaves to a table of their own."""
        return [name for name in self.apart if not table.has(name)]

    def sharing(self, history: Table, covariates: Table | None) -> "Schema":
        """For a history that may leave any covariate to this table of them."""
        given = [name for name in self.covariate_names if covariates and covariates.has(name)]
        apart = (*self.apart, *(name for name in given if not history.has(name)))
        return replace(self, apart=tuple(dict.fromkeys(apart))) if given else self

    @property
    def numeric_names(self) -> list[Any]:
        covariates = (*self.observed, *self.known)
        return [*self.targets, *(each.name for each in covariates if each.levels is None)]

    @property
    def n_known(self) -> int:
        return sum(each.width for each in self.known)

    def in_series(self, label: Any) -> str:
        return "" if self.id is None else f" in series {np.asarray(label).item()!r}"

    def place(self, panel: Panel, channel: int, row: int, link: str = "at") -> str:
        """Names a cell for an error message."""
        rows = np.array([row])
        series = self.in_series(panel.ids[panel.series_of(rows)[0]])
        time = self.axis.stamp(panel.ticks_of(rows)[0])
        return f"column {self.channel_names[channel]!r}{series} {link} {time}"

    def keys(self, table: Table) -> Keys:
        axis = self.axis
        keys = read_keys(
            table, self.id, self.time, axis.is_dated, axis.zone, self.closes_days, self.periods
        )
        if self.is_zone_inferred:
            note_other_offset(keys.times, self.axis, table.where)
        return keys

    def require_units(self, table: Table, names: list[Any]) -> None:
        """Refuses these columns if their cells have another unit than in the fit."""
        for name, fitted in zip(self.numeric_names, self.units, strict=False):
            if name not in names or (unit := table.unit(name)) in ("", fitted):
                continue
            if fitted:
                raise ValueError(
                    f"Column {name!r} of {table.where} is in {unit!r}, but the model was fitted "
                    f"on {fitted!r}. Convert the values to {fitted!r}, or fit again."
                )
            note(
                f"Column {name!r} is in {unit!r}, but had no unit in the fit. Its numbers are "
                "taken as they are: convert them if the fit's were in another unit."
            )
