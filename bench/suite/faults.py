"""Faults to plant in a task's table. Each is planted in every series."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bench.suite.tasks import KEYS, Task

MISSING_CODE = -9999.0
SPIKE_FACTOR = 20
# Fewer equal readings than this could be chance.
_SHORTEST_RUN = 6
# The irrelevant covariate forgets its past in about so many rows.
_NOISE_MEMORY = 50


class Place(NamedTuple):
    """A run of rows in each series, as (series, rows) positions in a table."""

    rows: np.ndarray
    is_newest: bool

    @classmethod
    def of(cls, task: Task, table: pd.DataFrame, rows_after: int) -> "Place":
        """The run, half a season long, that has so many rows after it."""
        length = max(_SHORTEST_RUN, task.season // 2)
        sizes = table.groupby("id", sort=False).size().to_numpy()
        ends = sizes.cumsum()[sizes >= length + rows_after] - rows_after
        return cls(ends[:, None] + np.arange(-length, 0), rows_after == 0)

    @property
    def scattered(self) -> np.ndarray:
        """Two rows of each run: its last, and one in the middle."""
        return self.rows[:, [self.rows.shape[1] // 2, -1]]


Fault = Callable[[pd.DataFrame, list[str], Place], pd.DataFrame]


def _written(table: pd.DataFrame, columns: list[str], rows: np.ndarray, values) -> pd.DataFrame:
    cells = table[columns].to_numpy(float, copy=True)
    cells[rows] = values
    return table.assign(**dict(zip(columns, cells.T, strict=True)))


def code(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    return _written(table, columns, place.scattered, MISSING_CODE)


def spikes(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    """Sized by the series' largest value, so that a spike at night is one too."""
    peaks = table[columns].abs().groupby(table["id"]).transform("max").to_numpy(float)
    return _written(table, columns, place.scattered, SPIKE_FACTOR * peaks[place.scattered])


def drop(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    return _written(table, columns, place.rows[:, -1], 0)


def stuck(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    return _written(table, columns, place.rows, table[columns].to_numpy(float)[place.rows[:, :1]])


def dead(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    return _written(table, columns, place.rows, 0)


def hole(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    """The run's last row stays, empty, so that no series ends earlier."""
    return _written(table, columns, place.rows, np.nan).drop(
        table.index[place.rows[:, :-1].ravel()]
    )


def stray_stamp(table: pd.DataFrame, columns: list[str], place: Place) -> pd.DataFrame:
    """A copy of a row, stamped long before the others, or if it is the newest, long after."""
    strays = table.iloc[place.rows[:, -1]]
    # In 28 years, dates come back to the same weekdays, so the stamp stays on the series' grid.
    times = strays["time"] + pd.DateOffset(years=56 if place.is_newest else -56)
    return pd.concat([table, strays.assign(time=times)]).sort_values(KEYS, ignore_index=True)


IN_TARGETS: dict[str, Fault] = {
    "missing-value code": code,
    "spikes": spikes,
    "drop to zero": drop,
    "stuck meter": stuck,
    "dead meter": dead,
    "hole": hole,
    "stray stamp": stray_stamp,
}
IN_COVARIATES: dict[str, Fault] = {"covariate spike": spikes, "covariate code": code}


def with_irrelevant_covariate(task: Task) -> Task:
    """Known ahead: slow noise, and a yearly swing of twice its spread."""
    rate, shocks = 1 / _NOISE_MEMORY, np.random.default_rng(0).normal(size=len(task.table))
    noise = lfilter([np.sqrt(2 * rate)], [1, rate - 1], shocks)
    swing = 2 * np.sin(2 * np.pi * task.table["time"].dt.dayofyear / 365.25)
    table = task.table.assign(irrelevant=noise + swing)
    return replace(task, table=table, known=[*task.known, "irrelevant"])


def with_bad_series(task: Task) -> Task:
    """The longest series again, in another unit, as noise of either sign, and a third missing."""
    rng, ids = np.random.default_rng(0), task.table["id"]
    bad = task.table[ids == ids.iloc[task.lengths.argmax()]].assign(id="~bad")
    values = 1000 * bad[task.targets].to_numpy(float) * rng.standard_t(2, (len(bad), 1))
    values[len(bad) // 3 : 2 * len(bad) // 3] = np.nan
    bad[task.targets] = values
    return replace(task, table=pd.concat([task.table, bad], ignore_index=True))
