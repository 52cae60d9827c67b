"""Clean tables to plant faults in."""

from functools import cache

import numpy as np
import pandas as pd

import fastcast as fc

# For each frequency: its season, its rows and a horizon.
SHAPES = {"15min": (96, 2500, 24), "h": (24, 1500, 24), "D": (7, 700, 7), "MS": (12, 200, 6)}


def clean_table(freq):
    (season, rows, _), rng = SHAPES[freq], np.random.default_rng(1)
    t = np.arange(rows)
    x = 10 + 5 * np.sin(t / 9) + rng.normal(size=rows)
    y = 200 + 30 * np.sin(2 * np.pi * t / season) + 1.5 * x + 2 * rng.normal(size=rows)
    return pd.DataFrame(
        {"time": pd.date_range("2005-01-01", periods=rows, freq=freq), "y": y, "x": x}
    )


@cache
def fitted(freq):
    horizon = SHAPES[freq][2]
    return fc.Forecaster(horizon, target="y", known="x").fit(clean_table(freq)[:-horizon])


def table_of(values, freq="h", **columns):
    return pd.DataFrame(
        {
            "time": pd.date_range("2020-01-01", periods=len(values), freq=freq),
            "y": values,
            **columns,
        }
    )
