"""Merging newer rows into a fitted Forecaster."""

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.forecast import updating
from tests.support import load_table, meters


def naive(**options):
    return fc.Forecaster(3, target="load", model="seasonal_naive", **options)


@pytest.fixture
def fresh(monkeypatch):
    """For each update, the number of new rows in each series, as the model was told."""
    counts, update = [], updating.updated_ensemble

    def spy(ensemble, panel, fresh, task):
        counts.append(fresh.tolist())
        return update(ensemble, panel, fresh, task)

    monkeypatch.setattr(updating, "updated_ensemble", spy)
    return counts


def last_values(forecaster, count):
    return forecaster.fitted_.history.targets[0, -count:]


def test_the_forecast_follows_the_new_rows_also_after_saving(tmp_path, fresh):
    table = meters(2)
    is_old = table["time"] < table["time"][380]
    forecaster = naive(id="meter").fit(table[is_old])
    forecaster.save(tmp_path / "model")
    assert forecaster.update(table[~is_old][::-1]) is forecaster
    pd.testing.assert_frame_equal(forecaster.predict(), forecaster.predict(table))
    pd.testing.assert_frame_equal(
        fc.load(tmp_path / "model").update(table[~is_old]).predict(), forecaster.predict()
    )
    assert fresh == [[20, 20]] * 2


def test_the_whole_table_again_counts_only_its_new_rows(fresh):
    table = load_table(5000)
    forecaster = naive().fit(table[:4990])
    for rows in (table, table, table[:10]):
        with pytest.warns(fc.DataWarning, match=r"Ignored [\d,]+ rows that are older"):
            forecaster.update(rows)
    assert fresh == [[10], [0], [0]]
    np.testing.assert_array_equal(last_values(forecaster, 24), table["load"][-24:])


def test_rows_are_replaced_and_gaps_become_holes(fresh):
    table = load_table(403)
    forecaster = naive().fit(table[:400])
    with pytest.warns(fc.DataWarning, match="Filled 2 missing"):
        forecaster.update(table.loc[[398, 402]].assign(load=[1.0, 2.0]))
    np.testing.assert_array_equal(
        last_values(forecaster, 5), [1, table["load"][399], np.nan, np.nan, 2]
    )
    assert fresh == [[3]]


@pytest.mark.filterwarnings("ignore:Filled")
def test_targets_that_arrive_after_their_rows_are_new(fresh):
    table = load_table(400)
    empty = table.assign(load=table["load"].mask(table.index >= 397))
    naive().fit(empty).update(empty[395:]).update(table[395:399]).update(table[395:399])
    assert fresh == [[0], [3], [0]]


def test_new_series_are_added_in_the_type_of_the_old(fresh):
    table = load_table(402)
    forecaster = naive(id="meter").fit(table[:400].assign(meter=np.int32(7)))
    forecaster.update(pd.concat([table[400:].assign(meter="7"), table[:99].assign(meter="3")]))
    forecast = forecaster.predict()
    assert list(forecast["meter"]) == [3, 3, 3, 7, 7, 7]
    assert forecast["meter"].dtype == np.int32
    assert fresh == [[99, 2]]


def test_a_new_series_joins_the_categories():
    table = meters(2)
    forecaster = naive(id="meter").fit(table[400:].astype({"meter": "category"}))
    ids = forecaster.update(table[:400]).predict()["meter"]
    assert list(ids) == ["m000"] * 3 + ["m001"] * 3
    assert list(ids.cat.categories) == ["m001", "m000"]


def test_without_a_time_column_rows_are_appended(fresh):
    table = meters(2).drop(columns="time")
    forecast = naive(id="meter").fit(table).update(table[400:405]).predict()
    assert list(forecast["time"]) == [400, 401, 402, 405, 406, 407]
    assert fresh == [[0, 5]]


@pytest.mark.parametrize(
    "change, clean, message",
    [
        # Cleaning would leave these two out as stray stamps.
        (
            {"time": pd.Timestamp("2203-01-06")},
            False,
            "jump from 2023-01-18 15:00:00 to 2203-01-06",
        ),
        ({"time": pd.Timestamp("2023-01-18 16:10")}, False, "does not fit rows that are 1 h apart"),
        ({"time": pd.Timestamp("2023-01-18 15:00"), "load": np.inf}, True, "infinite value"),
        ({"meter": "seven"}, True, "cannot hold all of the new ids"),
        ({"meter": 7.5}, True, "cannot hold all of the new ids"),
    ],
)
def test_an_error_leaves_the_model_as_it_was(change, clean, message):
    table = load_table(401).assign(meter=7)
    forecaster = naive(id="meter", clean=clean).fit(table[:400])
    before = forecaster.predict()
    with pytest.raises(ValueError, match=message):
        forecaster.update(table[400:].assign(**change))
    pd.testing.assert_frame_equal(forecaster.predict(), before)


@pytest.mark.parametrize("freq, per_hour", [("h", 1), ("15min", 4)])
@pytest.mark.parametrize("size, overlap", [(1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (1, 1), (2, 5)])
@pytest.mark.parametrize("offset", [0, 1])
def test_a_repeated_hour_can_arrive_in_separate_updates(freq, per_hour, size, overlap, offset):
    table = load_table(24 * 10 * per_hour, freq, start="2023-10-20", tz="Europe/Berlin")
    table["time"] = table["time"].dt.tz_localize(None)
    end = 24 * 9 * per_hour + offset  # The clocks go back two hours after this midnight.
    forecaster = naive(tz="Europe/Berlin").fit(table[:end])
    for _ in range(6 * per_hour // size + 1):
        forecaster.update(table[end - overlap : end + size])
        end += size
        np.testing.assert_array_equal(last_values(forecaster, 20), table["load"][end - 20 : end])
