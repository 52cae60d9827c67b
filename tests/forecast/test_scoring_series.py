"""What score_files does with the series of a Forecaster."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from tests.support import load_table, meters

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


@pytest.mark.parametrize("skip_bad", [False, True])
def test_a_short_series_and_an_empty_one_get_a_status_and_are_not_skipped(tmp_path, skip_bad):
    table = meters(3)
    forecaster = fc.Forecaster(3, target="load", id="meter", model="linear").fit(table)
    table = table.assign(load=table["load"].mask(table["meter"] == "m001"))[:805]
    table.to_parquet(tmp_path / "in.parquet")
    arguments = forecaster, tmp_path / "in.parquet", tmp_path / "out"
    assert fc.score_files(*arguments, quantiles=0.9, skip_bad=skip_bad).series_skipped == 0
    scores = pd.read_parquet(tmp_path / "out")
    assert list(scores["status"]) == ["ok"] * 3 + ["no_data"] * 3 + ["stale"] * 3
    for name in ("load", "load_q90"):
        assert scores[name].isna().equals(scores["status"] == "no_data")
    pd.testing.assert_frame_equal(scores, forecaster.predict(table, quantiles=0.9))


def test_a_kept_column_comes_from_the_newest_row(tmp_path):
    table = load_table(200).assign(rating=np.arange(200.0), blank=np.r_[np.ones(199), np.nan])
    table.to_parquet(tmp_path / "in.parquet")
    forecaster = fc.Forecaster(2, target="load", model="seasonal_naive").fit(table)
    fc.score_files(forecaster, tmp_path / "in.parquet", tmp_path / "out", keep=["rating", "blank"])
    scores = pd.read_parquet(tmp_path / "out")
    np.testing.assert_array_equal(scores[["rating", "blank"]], [[199, np.nan]] * 2)
