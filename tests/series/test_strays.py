"""Rows whose stamp lies far from the rest of their series, or off its grid."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.batch import parts
from fastcast.series.frames import open_table
from fastcast.series.rows import find_strays

pytestmark = pytest.mark.filterwarnings("ignore:Filled")


def series(rows=400, freq="h", start="2023-03-01", tz=None):
    time = pd.date_range(start, periods=rows, freq=freq, tz=tz)
    return pd.DataFrame({"time": time, "load": 10.0 + np.arange(rows) % 12})


def with_rows(table, *stamps, **cells):
    extra = pd.DataFrame({"time": pd.DatetimeIndex(stamps, tz=table["time"].dt.tz), "load": 999.0})
    half = len(table) // 2
    return pd.concat([table[:half], extra.assign(**cells), table[half:]], ignore_index=True)


def model(**options):
    return fc.Forecaster(6, target="load", model="seasonal_naive", **options)


def assert_repaired(forecast, clean):
    pd.testing.assert_frame_equal(forecast.drop(columns="status"), clean.drop(columns="status"))
    assert set(forecast["status"]) == {"repaired"}


def left_out(count, first):
    return pytest.warns(fc.DataWarning, match=f"Left out {count} of the rows, for a time.*{first}")


@pytest.mark.parametrize(
    "freq, tz, stamps",
    [
        ("h", None, ["1970-01-01", "2203-03-05 07:00", "2024-03-09"]),
        ("h", "Europe/Berlin", ["1970-01-01 00:00", "1970-01-01 01:00", "1970-01-01 01:00"]),
        ("h", None, ["2023-03-04 04:10", "2023-03-01 00:30"]),
        ("s", None, ["2023-04-01"]),
        ("D", "America/Chicago", ["2023-04-02 04:10"]),
        ("B", None, ["2203-01-01", "2023-04-03 12:00"]),
        ("W", None, ["2023-04-04"]),
        ("ME", None, ["1970-01-01"]),
        ("MS", None, ["2025-06-15"]),
        ("QS", None, ["2030-02-01"]),
    ],
)
@pytest.mark.parametrize("is_stated", [False, True])
def test_fit_and_predict_leave_out_strays(freq, tz, stamps, is_stated):
    table, options = series(freq=freq, tz=tz), {"freq": freq if is_stated else None}
    clean, dirty = model(**options).fit(table), with_rows(table, *stamps)
    with left_out(len(stamps), stamps[0]) as notes:
        fitted = model(**options).fit(dirty)
    assert len(notes) == 1
    assert fitted.info() == clean.info()
    with left_out(len(stamps), stamps[0]):
        pd.testing.assert_frame_equal(clean.predict(dirty), fitted.predict())
    pd.testing.assert_frame_equal(fitted.predict().iloc[:, :-1], clean.predict().iloc[:, :-1])


@pytest.mark.parametrize(
    "stamp, status",
    [("1970-01-01", "repaired"), ("2023-04-10 04:10", "repaired"), ("2023-03-02 04:10", "ok")],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_stray_is_a_repair_of_its_series_while_it_may_be_recent(stamp, status, tmp_path):
    table = pd.concat([series(2000).assign(id=name) for name in "ab"])
    is_early = table["time"] < "2023-04-12"
    model(id="id").fit(with_rows(table[is_early], stamp, id="a")).save(tmp_path / "m")
    fitted = fc.load(tmp_path / "m")
    assert fitted.predict()["status"][::6].tolist() == [status, "ok"]
    assert set(fitted.update(table[~is_early]).predict()["status"]) == {"ok"}


@pytest.mark.parametrize("tz", [None, "Europe/Berlin"])
def test_a_year_beyond_the_range_of_nanoseconds(tz):
    table = series(tz=tz)
    table["time"] = table["time"].dt.as_unit("s")
    dirty = table.copy()
    dirty.loc[5, "time"] = pd.Timestamp("3023-03-01 05:00", tz=tz)
    with left_out(1, "3023"):
        forecast = model().fit(dirty).predict()
    # The mistyped row leaves a hole where it belonged.
    expected = model().fit(table).predict()
    expected.loc[:, "status"] = "repaired"
    pd.testing.assert_frame_equal(forecast, expected)


def test_a_stray_whole_number():
    table = series().assign(time=[*range(399), 39900])
    with left_out(1, "39900"):
        assert model(time="time").fit(table).predict()["time"][0] == 399


def test_a_stray_does_not_decide_the_zone_of_a_file(tmp_path):
    table = series(1000, tz="Europe/Berlin").astype({"time": str})
    table.loc[900, "time"] = "1970-01-01 00:00:00+00:00"
    table.to_csv(tmp_path / "t.csv", index=False)
    assert str(fc.read_table(tmp_path / "t.csv")["time"].dt.tz) == "Europe/Berlin"


@pytest.mark.parametrize(
    "parts",
    [
        [series(), series(8, start="2025-01-01")],
        [series(8, start="2020-01-01"), series()],
        [series(), series(2, start="2023-05-01")],
        [series(20, "D", f"{year}-12-01") for year in (2021, 2022)]
        + [series(2, "D", "2023-12-01")],
    ],
)
def test_outages_and_restarts_are_kept(parts):
    table = pd.concat(parts, ignore_index=True)
    fitted = model().fit(table)
    assert fitted.info()["fitted_to"] == str(table["time"].max())
    assert not len(find_strays(fitted.fitted_.schema, open_table(table)).rows)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_each_series_is_judged_alone(is_shuffled):
    table = pd.concat([series().assign(id="a"), series(2, start="2026-01-01").assign(id="young")])
    dirty = with_rows(table, "2026-01-01", id="a")
    dirty = dirty.sample(frac=1, random_state=0) if is_shuffled else dirty
    with left_out(1, "2026-01-01 00:00:00 in series 'a'"):
        fitted = model(id="id").fit(dirty)
    strays = find_strays(fitted.fitted_.schema, open_table(dirty))
    assert (list(strays.ids), list(strays.times)) == (["a"], [pd.Timestamp("2026-01-01")])
    assert dirty["load"].iloc[strays.rows].tolist() == [999]
    assert list(fitted.fitted_.history.ids) == ["a", "young"]


@pytest.mark.parametrize(
    "stamp, good",
    [("2024-03-17 16:00", 3), *product(["1970-01-01", "2023-03-17 16:10"], [0, 3])],
)
def test_update_judges_rows_against_the_history(stamp, good):
    table = series(400 + good)
    fitted = model().fit(table[:400])
    with left_out(1, stamp):
        fitted.update(with_rows(table[400:], stamp))
    assert_repaired(fitted.predict(), model().fit(table).predict())


@pytest.mark.parametrize("start, rows", [("2023-05-01", 2), ("2024-06-01", 6)])
def test_update_keeps_the_rows_after_a_long_pause(start, rows, tmp_path):
    new = series(rows, start=start)
    assert model().fit(series()).update(new).info()["fitted_to"] == str(new["time"].max())
    fitted = model().fit(series())
    for row in range(rows - 1):
        with left_out(1, start):
            fitted.update(new[row : row + 1]).save(tmp_path / "m")
        fitted = fc.load(tmp_path / "m")
    assert fitted.update(new[-1:]).info()["fitted_to"] == str(new["time"].max())


@pytest.mark.parametrize(
    "freq, months", [("h", 1), ("D", 1), ("D", 12), ("MS", 12), ("QS", 12), ("h", 120)]
)
@pytest.mark.parametrize("ids", ["a", "abc"])
def test_a_lone_stamp_ahead_of_all_others_moves_no_forecast(freq, months, ids):
    table = pd.concat([series(100, freq).assign(id=name) for name in ids], ignore_index=True)
    stamp = table["time"].max() + pd.DateOffset(months=months)
    clean, dirty = model(id="id").fit(table), with_rows(table, stamp, id="a")
    expected = clean.predict()
    expected.loc[expected["id"] == "a", "status"] = "repaired"
    for forecast in (
        lambda: model(id="id").fit(dirty).predict(),
        lambda: clean.predict(dirty),
        lambda: clean.update(dirty[dirty["time"] == stamp]).predict(),
    ):
        with left_out(1, stamp):
            pd.testing.assert_frame_equal(forecast(), expected)


@pytest.mark.filterwarnings("ignore:The values end")
@pytest.mark.parametrize("freq", ["D", "MS"])
def test_a_lone_empty_row_ends_an_outage_as_a_row_for_each_step_does(freq):
    table = series(110, freq)
    table.loc[100:, "load"] = np.nan
    fitted = model().fit(table[:100])
    lone, expected = table.drop(range(100, 109)), fitted.predict(table)
    assert expected["time"].min() > table["time"].max()
    pd.testing.assert_frame_equal(fitted.predict(lone), expected)
    pd.testing.assert_frame_equal(model().fit(lone).predict(), expected)
    with left_out(1, table["time"].max()):
        fitted.update(lone[-1:])
    assert fitted.predict()["time"].min() == table["time"][100]


def test_mistakes_between_sound_updates_do_not_confirm_one_another():
    table, wrong = series(402), series(2, start="2023-04-17")
    fitted = model().fit(table[:400])
    for row in range(2):
        with left_out(1, "2023-04-17"):
            fitted.update(wrong[row : row + 1])
        fitted.update(table[400 + row : 401 + row])
    assert_repaired(fitted.predict(), model().fit(table).predict())


@pytest.mark.filterwarnings("ignore:The (history is shorter|values end)")
def test_one_row_resumes_a_series_beside_the_others():
    live = series(1200).assign(id="live")
    table, new = pd.concat([series().assign(id="paused"), live]), live[-1:].assign(id="paused")
    for fitted in (
        model(id="id").fit(pd.concat([table, new])),
        model(id="id").fit(table).update(new),
    ):
        assert set(fitted.predict()["time"][::6]) == {new["time"].max() + pd.Timedelta("1h")}


@pytest.mark.filterwarnings("ignore:The (history is shorter|values end)")
def test_one_row_resumes_a_series_that_is_scored_apart_from_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "SHORT_INPUT_ROWS", 300)
    monkeypatch.setattr(parts, "PART_ROWS", 300)
    live = series(1200).assign(id="live")
    table = pd.concat([live, series().assign(id="paused"), live[-1:].assign(id="paused")])
    table.assign(row=range(len(table))).to_parquet(tmp_path / "in.parquet", index=False)
    fitted = model(id="id").fit(live)
    fc.score_files(fitted, tmp_path / "in.parquet", tmp_path / "out", keep=["row"])
    scored, expected = pd.read_parquet(tmp_path / "out"), fitted.predict(table)
    for name in ("time", "load", "status"):
        assert list(scored[name]) == list(expected[name])
    assert scored["row"].max() == len(table) - 1


@pytest.mark.filterwarnings("ignore:The history is shorter")
def test_a_series_may_resume_beside_the_others_but_not_far_ahead_of_them():
    table = pd.concat([series().assign(id="paused"), series(4000).assign(id="live")])
    fitted, new = model(id="id").fit(table), series(4001)[-1:]
    ahead = new.assign(time=pd.Timestamp("2032-08-14"), id="paused")
    with left_out(1, "2032"):
        fitted.update(pd.concat([new.assign(id="live"), ahead]))
    fitted.update(pd.concat([new.assign(id="live"), new.assign(id="paused")]))
    assert set(fitted.predict()["time"][::6]) == {new["time"].max() + pd.Timedelta("1h")}


@pytest.mark.parametrize("refit", [False, True, "update"])
@pytest.mark.parametrize("late", ["2203-01-01", "2023-04-09"])
def test_backtest_is_as_without_the_strays(refit, late):
    table = series(200)
    with left_out(3, "1970") as notes:
        dirty = with_rows(table, "1970-01-01", late, "2023-03-08 04:10")
        result = fc.backtest(model(), dirty, refit=refit)
    assert len(notes) == 1
    pd.testing.assert_frame_equal(
        result.forecasts, fc.backtest(model(), table, refit=refit).forecasts
    )


def test_score_files_leaves_out_strays(tmp_path):
    table = pd.concat([series().assign(id=name) for name in "ab"])
    fitted = model(id="id").fit(table)
    fitted.save(tmp_path / "m.fastcast")
    with_rows(table, "2203-01-01", id="a").to_csv(tmp_path / "t.csv", index=False)
    with left_out(1, "2203"):
        fc.score_files(tmp_path / "m.fastcast", tmp_path / "t.csv", tmp_path / "out")
    scored = pd.read_parquet(tmp_path / "out")
    assert scored["time"].tolist() == fitted.predict()["time"].tolist()


def test_what_stays_an_error():
    table, off_grid = series(), "does not fit rows that are 1 h apart"
    with pytest.raises(ValueError, match=off_grid):
        model().fit(
            table.assign(time=table["time"] + pd.to_timedelta(np.arange(400) % 5 // 4, "s"))
        )
    with pytest.raises(ValueError, match=off_grid):
        model().fit(table).update(series(4, start="2023-03-17 16:10"))
    with pytest.raises(ValueError, match="conflicting duplicate"):
        model().fit(with_rows(table, "2023-03-02"))
    with pytest.raises(ValueError, match=off_grid):
        model(clean=False).fit(with_rows(table, "2023-03-02 04:10"))
    with pytest.raises(ValueError, match="Nearly all rows are missing"):
        model(clean=False).fit(with_rows(table, "2203-01-01"))


def test_a_grid_that_has_moved_is_an_error():
    with pytest.raises(ValueError, match="does not fit rows that are 1 h apart"):
        model().fit(pd.concat([series(), series(7, start="2023-03-17 16:10")]))
