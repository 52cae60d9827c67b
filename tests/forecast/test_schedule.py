from datetime import time, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.series.time.duration import Duration
from tests.support import load_table, meters

ZONE = "Europe/Berlin"
# Each table has a change of the clocks in its last week.
SPRING, AUTUMN = "2023-02-28", "2023-10-03"

pytestmark = pytest.mark.filterwarnings("ignore::fastcast.DataWarning")


def desk(horizon="1D", **options):
    options = {"issue_time": "10:00", "delay": "10h", "model": "linear"} | options
    return fc.Forecaster(horizon, target="load", **options)


def local(text):
    return pd.Timestamp(text, tz=ZONE)


@pytest.mark.parametrize(
    "given, spelled",
    [
        ("1D", "1D"),
        ("D", "1D"),
        ("2 weeks", "14D"),
        ("1.5h", "90min"),
        ("1d 12H", "1D12h"),
        ("1Y", "12M"),
        ("15m", "15min"),
        (timedelta(days=2), "2D"),
        (pd.Timedelta("34h"), "34h"),
        (np.int64(24), 24),
    ],
)
def test_durations(given, spelled):
    assert Duration.of(given, "horizon").spelled() == spelled


@pytest.mark.parametrize(
    "options, message",
    [
        ({"horizon": "soon"}, "horizon must be a whole number, or a duration"),
        ({"horizon": "0h"}, "longer than zero"),
        ({"horizon": "1.5D"}, "Give it in hours"),
        ({"horizon": "10min"}, "shorter than the step"),
        ({"horizon": "999Y"}, "at most 50 years"),
        ({"horizon": "40Y"}, "too short for a horizon"),
        ({"horizon": 10**15}, "longer than any table"),
        ({"delay": "-2h"}, "delay must be"),
        ({"delay": timedelta(hours=-2)}, "positive"),
        ({"issue_time": "25:00"}, "on the local clock"),
        ({"issue_time": "10:00 UTC"}, "on the local clock"),
        ({"issue_time": 10}, "on the local clock"),
        ({"time": ()}, "needs a time column of dates"),
        ({"freq": "W", "horizon": 1}, "at most a day apart"),
    ],
)
def test_bad_schedules(options, message):
    with pytest.raises(ValueError, match=message):
        desk(**options).fit(load_table(800))


@pytest.mark.parametrize("start, odd", [(SPRING, 23), (AUTUMN, 25)])
@pytest.mark.parametrize("is_zoned", [True, False])
def test_each_bid_is_made_at_ten_for_the_next_local_day(start, odd, is_zoned):
    table = load_table(24 * 30, start=start, tz=ZONE)
    given = table if is_zoned else table.assign(time=table["time"].dt.tz_localize(None))
    rows = fc.backtest(desk(tz=ZONE), given, 0.75).forecasts
    wall = rows[["time", "issued"]].apply(lambda times: times.dt.tz_localize(None))
    assert (wall["issued"] == wall["time"].dt.normalize() - pd.Timedelta("14h")).all()
    sizes = rows.groupby("issued").size()
    assert sorted(set(sizes)) == sorted({24, odd}) and (sizes == odd).sum() == 1
    first = np.flatnonzero(given["time"] == rows["time"][0])[0]
    np.testing.assert_array_equal(rows["load_actual"], table["load"][first : first + len(rows)])
    np.testing.assert_array_equal(rows["step"], rows.groupby("issued").cumcount() + 1)
    assert (rows["status"] == "ok").all()
    if is_zoned:
        assert (rows["issued"] - rows["cutoff"] == pd.Timedelta("11h")).all()


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
@pytest.mark.parametrize(
    "options", [{}, {"issue_time": None}, {"issue_time": None, "delay": None}, {"delay": "1D"}]
)
def test_a_backtest_is_what_predict_gives_at_each_moment(start, options):
    table = load_table(24 * 30, start=start, tz=ZONE)
    result = fc.backtest(desk(known="temperature", **options), table, 24 * 24, level=80)
    rows = result.forecasts
    moments = rows["issued"] if "issued" in rows else rows["cutoff"] + pd.Timedelta("1h")
    for at, made in rows.groupby(moments):
        expected = result.forecaster.predict(table, level=80, at=at)
        pd.testing.assert_frame_equal(made[list(expected)].reset_index(drop=True), expected)


@pytest.mark.parametrize("refit", [False, "update", 2])
def test_nothing_stamped_after_the_delay_changes_a_bid(refit):
    table, at = meters(2, 600), pd.Timestamp("2023-01-23 10:00")
    is_late = table["time"] >= at - pd.Timedelta("10h")
    changed = table.assign(
        load=table["load"].mask(is_late, 7), temperature=30 * is_late + table["temperature"]
    )
    first, second = (
        fc.backtest(
            desk(id="meter", observed="temperature"), each, "2023-01-22", None, refit, 80
        ).forecasts.drop(columns="load_actual")
        for each in (table, changed)
    )
    is_early = first["issued"] <= at
    pd.testing.assert_frame_equal(first[is_early], second[is_early], rtol=1e-12, atol=0)
    assert is_early.sum() == 2 * 3 * 24
    assert (first["load"] != second["load"])[~is_early].all()


def test_a_resampled_row_is_not_seen_before_its_end():
    table, at = load_table(2400, "15min"), pd.Timestamp("2023-01-25 10:30")
    model = desk(3, issue_time=None, delay=None, freq="h").fit(table[:2000])
    changed = table.assign(load=table["load"].mask(table["time"] >= at, 150))
    pd.testing.assert_frame_equal(model.predict(table, at=at), model.predict(changed, at=at))


def test_at_defaults_to_the_first_bid_that_sees_the_last_value():
    table = load_table(24 * 26, start=SPRING, tz=ZONE)
    model = desk().fit(table[:-24])
    assert model.predict()["time"].tolist() == list(
        pd.date_range(local("2023-03-26"), local("2023-03-26 23:00"), freq="h")
    )
    pd.testing.assert_frame_equal(model.predict(), model.predict(at="2023-03-25 10:00"))
    pd.testing.assert_frame_equal(model.predict(), model.predict(at="2023-03-25T09:00Z"))
    waiting = table.assign(load=table["load"][:-24])
    pd.testing.assert_frame_equal(model.predict(waiting), model.predict())
    assert model.predict(table[:-23])["time"][0] == local("2023-03-27")


def test_with_at_all_series_get_the_same_times_and_late_ones_are_stale():
    table = meters(3, 600)
    model = fc.Forecaster(6, target="load", id="meter", model="linear").fit(
        table[::1].query("time < '2023-01-20'")
    )
    at = pd.Timestamp("2023-01-25 07:20")
    is_lost = (table["meter"] == "m001") & (table["time"] > "2023-01-25 05:00")
    is_lost |= (table["meter"] == "m002") & (table["time"] < "2023-01-26")
    with pytest.warns(fc.DataWarning, match="should have arrived in 1 series"):
        rows = model.predict(table[~is_lost], at=at)
    assert list(rows["time"]) == list(pd.date_range("2023-01-25 08:00", periods=6, freq="h")) * 3
    assert list(rows["status"][::6]) == ["ok", "stale", "no_data"]
    actual = rows.merge(table, on=["meter", "time"])[:12]
    np.testing.assert_allclose(actual["load_x"], actual["load_y"], rtol=0.15)
    assert set(model.predict(table, at="2023-01-28")["status"]) == {"stale"}


def test_a_bid_at_another_hour_covers_the_same_day():
    table = load_table(24 * 30)
    model = desk().fit(table[: 24 * 25])
    for hour in ("07:00", "10:00", "23:59"):
        rows = model.predict(table, at=f"2023-01-29 {hour}").merge(table, on="time")
        assert list(rows["time"]) == list(pd.date_range("2023-01-30", periods=24, freq="h"))
        np.testing.assert_allclose(rows["load_x"], rows["load_y"], rtol=0.2)


def test_moments_that_cannot_be_meant():
    model = desk().fit(load_table(600))
    for at, message in [
        ("noon", "must be a time"),
        (5, "must be a time"),
        ("2123-01-01", "at most"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(at=at)
    with pytest.warns(fc.DataWarning, match="has learned from rows that this forecast cannot see"):
        model.predict(at="2023-01-20 10:00")


def test_make_future_lists_the_gap_and_the_day():
    table = load_table(24 * 29, start=AUTUMN, tz=ZONE)
    model = desk(known="temperature").fit(table[: 24 * 25])
    future = model.make_future()
    assert list(future["time"]) == list(table["time"][24 * 25 : 24 * 27 + 1])
    rows = model.predict(future=future[["time"]].merge(table))
    assert len(rows) == 25 and set(rows["status"]) == {"ok"}


@pytest.mark.parametrize("stride, hours", [(None, {0}), ("6h", {0, 6, 12, 18}), (24, {0, 1})])
def test_only_a_stride_in_rows_slips_when_the_clocks_change(stride, hours):
    table = load_table(24 * 30, start=SPRING, tz=ZONE)
    rows = fc.backtest(desk(issue_time=None, delay=None), table, "2023-03-23", stride).forecasts
    assert set(rows["time"][rows["step"] == 1].dt.hour) == hours
    assert 23 in set(rows.groupby("cutoff").size())


@pytest.mark.parametrize("refit", [3, "3D", timedelta(days=3)])
def test_refit_every_so_often(refit):
    table = load_table(24 * 30, start=SPRING, tz=ZONE)
    rows = fc.backtest(desk(), table, "2023-03-23", refit=refit).forecasts
    assert rows["issued"].nunique() == 7
    for count, (at, made) in enumerate(rows.groupby("issued")):
        if count % 3 == 0:
            model = desk().fit(table[table["time"] < at - pd.Timedelta("10h")])
        np.testing.assert_allclose(made["load"], model.predict(table, at=at)["load"])


def test_the_total_of_a_bid_is_for_its_local_day():
    model = desk().fit(load_table(24 * 25, start=AUTUMN, tz=ZONE))
    bid, total = model.predict(), model.aggregate(per="1D")
    assert len(bid) == 25 and list(total["load"]) == pytest.approx([bid["load"].sum()])


def test_bids_every_other_day():
    table = load_table(24 * 30)
    rows = fc.backtest(desk("2D"), table, 0.7, "2D").forecasts
    assert (rows["time"].diff()[1:] == pd.Timedelta("1h")).all() and rows["step"].max() == 48
    with pytest.raises(ValueError, match="whole days"):
        fc.backtest(desk(), table, stride="6h")


def test_friday_bids_for_monday_where_weekends_are_closed():
    table = load_table(24 * 60).query("time.dt.dayofweek < 5 and 8 <= time.dt.hour < 18")
    rows = fc.backtest(desk(), table).forecasts
    assert (rows.groupby("issued").size() == 10).all() and not rows["time"].duplicated().any()
    assert set(rows["issued"][rows["time"].dt.dayofweek == 0].dt.dayofweek) == {4}


@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_months(freq):
    table = load_table(90, freq)
    rows = fc.backtest(desk("3M", issue_time=None, delay=1), table, 60).forecasts
    assert list(rows["time"]) == list(table["time"][60:])
    assert list(rows["cutoff"][::3]) == list(table["time"][58:88:3])


def test_a_delay_in_rows_without_dates():
    table = load_table(400).assign(time=np.arange(0, 800, 2))
    model = desk(3, issue_time=None, delay=2, time="time").fit(table[:300])
    assert list(model.predict()["time"]) == [604, 606, 608]
    pd.testing.assert_frame_equal(model.predict(table, at=603), model.predict())


def test_the_bands_follow_the_hours_that_are_issued(rng):
    table = load_table(24 * 400)
    noise = np.where(table["time"].dt.hour >= 12, 8, 1)
    table["load"] = 100 + noise * rng.normal(size=len(table))
    rows = fc.backtest(desk(), table, 0.6, level=80).forecasts
    is_inside = rows["load_actual"].between(rows["load_lo_80"], rows["load_hi_80"])
    assert is_inside.groupby(rows["time"].dt.hour >= 12).mean().between(0.74, 0.86).all()


def test_a_schedule_is_saved(tmp_path):
    table = load_table(600, tz=ZONE)
    model = desk(timedelta(days=1), issue_time=time(9, 30), delay=pd.Timedelta("90min")).fit(table)
    model.save(tmp_path / "model")
    loaded = fc.load(tmp_path / "model")
    assert (loaded.horizon, loaded.issue_time, loaded.delay) == ("1D", "09:30", "90min")
    assert loaded.info() == model.info()
    pd.testing.assert_frame_equal(loaded.predict(level=80), model.predict(level=80))


def test_a_long_history_learns_its_daily_rows_in_batches(tmp_path):
    table, model = load_table(24 * 253), desk(model="network")
    first = model.fit(table[: 24 * 250]).fitted_.ensemble
    for day in (251, 252):
        model.update(table[24 * day - 24 : 24 * day]).save(tmp_path / "model")
        assert model.predict()["time"][0] == table["time"][0] + pd.Timedelta(days=day + 1)
    assert model.fitted_.ensemble is first
    at_once = desk(model="network").fit(table[: 24 * 250]).update(table[24 * 250 :])
    assert not at_once.predict().equals(model.predict(table))
    by_days = fc.load(tmp_path / "model").update(table[-24:])
    pd.testing.assert_frame_equal(by_days.predict(level=80), at_once.predict(level=80))


@pytest.mark.parametrize("issue_time", ["10:00", None])
def test_a_day_whose_midnight_is_skipped_ends_at_the_next_midnight(issue_time):
    table = load_table(24 * 30, start="2024-08-08", tz="America/Santiago")
    at = "2024-09-07 10:00" if issue_time else "2024-09-08 01:00"
    times = desk(issue_time=issue_time).fit(table).predict(at=at)["time"]
    assert times.dt.strftime("%d %H").tolist() == [f"08 {hour:02}" for hour in range(1, 24)]


def test_a_bid_that_a_few_rows_move_to_the_next_day_says_so(recwarn):
    table = load_table(800, start=SPRING, tz=ZONE)
    model = desk().fit(table[table["time"] < local("2023-03-24")])
    model.predict()
    assert not recwarn.list
    history = table[table["time"] <= local("2023-03-24")]
    with pytest.warns(fc.DataWarning, match="This is the forecast of 2023-03-25 10:00") as notes:
        assert model.predict(history)["time"][0] == local("2023-03-26")
    advised = str(notes[0].message).split("'")[-2]
    assert model.predict(history, at=advised)["time"][0] == local("2023-03-25")


@pytest.mark.parametrize("delay", ["10h", 10])
@pytest.mark.parametrize("start, eve", [(SPRING, "2023-03-25"), (AUTUMN, "2023-10-28")])
def test_no_day_loses_its_bid_when_the_clocks_change(recwarn, start, eve, delay):
    """Ten hours before 10:00 on the day that they go forward, it is 23:00; and 01:00 when they
    go back."""
    table = load_table(800, start=start, tz=ZONE)
    model = desk(delay=delay).fit(table[:550])
    for today, tomorrow in pairwise(pd.date_range(eve, periods=4, tz=ZONE)):
        bid = model.update(table[table["time"] < today]).predict()
        assert bid["time"][0] == tomorrow
        assert "stale" not in set(bid["status"])
    assert not any("cannot see" in str(each.message) for each in recwarn)
    for today in pd.date_range(eve, periods=3, tz=ZONE):
        late = table[table["time"] < today][:-2]
        assert set(model.predict(late, at=today.replace(hour=10))["status"]) == {"stale"}


@pytest.mark.parametrize("call", [fc.Forecaster.fit, fc.backtest])
@pytest.mark.parametrize(
    ("rows", "message", "mended", "options"),
    [
        ({"tz": "UTC"}, "issue time and the day", {}, {"tz": ZONE}),
        ({"freq": "D"}, "sees the row of the day", {}, {"delay": "1D"}),
        ({"start": "2023-01-01 01:00"}, "ends of their rows", {"start": "2023-01-01"}, {}),
    ],
)
def test_a_schedule_that_misfits_the_stamps(call, rows, message, mended, options, recwarn):
    call(desk(**{"delay": None} | options), load_table(480, **rows | mended))
    assert not any(message in str(each.message) for each in recwarn)
    with pytest.warns(fc.DataWarning, match=message):
        call(desk(delay=None), load_table(480, **rows))


def test_an_ambiguous_moment_is_refused_by_its_own_name():
    with pytest.raises(ValueError, match="at must be a time such as"):
        desk().fit(load_table(480)).predict(at="08.04.2024 10:00")
