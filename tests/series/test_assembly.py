"""Cutting series to their last rows."""

import numpy as np
import pandas as pd
import pytest

from fastcast.series.assembly import build_panel, extended
from fastcast.series.frames import open_table
from fastcast.series.inference import SchemaOptions, infer_schema
from fastcast.series.rows import read_rows


@pytest.mark.parametrize("has_gap", [False, True])
def test_last_counts_back_from_the_oldest_last_value(has_gap):
    t = np.arange(20)
    # For each series, how many rows of the two targets have values.
    valued = {"whole": (20, 20), "late": (15, 11), "one": (0, 17), "none": (0, 0), "short": (2, 20)}
    frame = pd.concat(
        pd.DataFrame(
            {"id": id, "t": t, "a": np.where(t < a, t, np.nan), "b": np.where(t < b, t, np.nan)}
        )
        for id, (a, b) in valued.items()
    )
    table = open_table(frame[frame["t"] != 18] if has_gap else frame)
    schema, keys = infer_schema(table, SchemaOptions(["a", "b"], (), (), "id", "t", None, None))
    rows = read_rows(schema, table, keys)
    cut, copied = build_panel(schema, rows, 4, 2), extended(build_panel(schema, rows), 4, 2)
    for panel in (cut, copied):
        first = {"whole": 16, "late": 7, "one": 13, "none": 16, "short": 0}
        assert dict(zip(panel.ids, panel.first, strict=True)) == first
        np.testing.assert_array_equal(panel.first + panel.lengths, 22)
        np.testing.assert_array_equal(panel.targets[1, :5], [7, 8, 9, 10, np.nan])
    np.testing.assert_array_equal(cut.values, copied.values)
