"""Local stamps at a change of the clocks, as grid operators write them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastcast as fc
from fastcast.cli import main
from tests.support import history_of


def rows(zone, change, freq):
    """Eight days of known instants, with the change on the sixth. Each value is its own."""
    first = pd.Timestamp(change) - pd.Timedelta("5D")
    time = pd.date_range(first, first + pd.Timedelta("8D"), freq=freq, tz=zone, inclusive="left")
    table = pd.DataFrame({"start": time, "load": 1000.0 + np.arange(len(time))})
    clock = table["start"].dt.tz_localize(None)
    table["temp"] = (7 * np.sin(np.arange(len(time)))).round(2)
    return table.assign(end=time + pd.Timedelta(freq), clock=clock, again=clock.duplicated())


def with_empty_skipped(table, freq):
    clock = pd.date_range(table["clock"].min(), table["clock"].max(), freq=freq)
    skipped = pd.DataFrame({"clock": clock.difference(table["clock"]), "temp": 99.0})
    return pd.concat([table, skipped] if len(skipped) else [table]).sort_index(kind="stable")


def ending(table):
    return table["clock"].dt.strftime("%m/%d/%Y"), (table["clock"].dt.hour + 1).map("{:02}".format)


def ercot(table):
    day, hour = ending(table)
    return {"Hour Ending": day + " " + hour + ":00" + np.where(table["again"], " DST", "")}


def ercot_with_flag(table):
    day, hour = ending(table)
    return {
        "OperDay": day,
        "HourEnding": hour + ":00",
        "DSTFlag": table["again"].map("NY".__getitem__),
    }


def mixed(table):
    """The end by the clock, but for the end of summer time, which keeps its name."""
    return {"t": np.maximum(table["clock"] + pd.Timedelta("1h"), table["end"].dt.tz_localize(None))}


def entsoe(table):
    form = "%d.%m.%Y %H:%M"
    step = table["clock"].drop_duplicates().sort_values().diff().min()
    return {
        "MTU": table["clock"].dt.strftime(form) + " - " + (table["clock"] + step).dt.strftime(form)
    }


def entsoe_with_zones(table):
    def side(times):
        is_unclear = times.dt.tz_localize(None).isin(table["clock"][table["again"]])
        zones = times.dt.strftime(" (%Z)").where(is_unclear, "")
        return times.dt.strftime("%d/%m/%Y %H:%M:%S") + zones

    return {"MTU": side(table["start"]) + " - " + side(table["end"])}


def lettered(table):
    hour = table["clock"].dt.hour.astype(str)
    letter = np.where(table["again"], "B", np.where(table["again"].shift(-1) == 1, "A", ""))
    return {"day": table["clock"].dt.date, "hour": hour + letter}


def starred(table):
    return {"t": table["clock"].dt.strftime("%Y-%m-%d %H:%M") + np.where(table["again"], "*", "")}


def periods(table, form="{}"):
    day = table["clock"].dt.strftime("%d-%b-%Y")
    number = (day.groupby(day).cumcount() + 1).map(form.format)
    return {"SETTLEMENT_DATE": day, "SETTLEMENT_PERIOD": number}


def rte(table):
    return {"Date": table["clock"].dt.date, "Heures": table["clock"].dt.strftime("%H:%M")}


CHICAGO = "America/Chicago", "2021-03-14", "2025-11-02"
BERLIN = "Europe/Berlin", "2025-03-30", "2025-10-26"
LONDON = "Europe/London", *BERLIN[1:]
# The time columns of each style, its zone and changes, its step, and the instant that it stamps.
STYLES = {
    "ercot": (ercot, CHICAGO, "1h", "end"),
    "ercot with a flag": (ercot_with_flag, CHICAGO, "1h", "end"),
    "mixed": (mixed, CHICAGO, "1h", "end"),
    "entsoe": (entsoe, BERLIN, "1h", "start"),
    "entsoe by quarters": (entsoe, BERLIN, "15min", "start"),
    "entsoe with zones": (entsoe_with_zones, BERLIN, "15min", "start"),
    "lettered": (lettered, BERLIN, "1h", "start"),
    "starred": (starred, LONDON, "30min", "start"),
    "national grid": (periods, LONDON, "30min", "start"),
    "hourly periods": (periods, BERLIN, "1h", "start"),
    "quarterly periods": (partial(periods, form="{:03}"), BERLIN, "15min", "start"),
    "rte": (rte, BERLIN, "15min", "start"),
}


@pytest.fixture(params=[(name, at) for name in STYLES for at in (1, 2)], ids=str)
def export(request, tmp_path):
    """A table as it is read from its file, the Forecaster's options, and the true series."""
    name, at = request.param
    columns, place, freq, stamped = STYLES[name]
    truth = table = rows(place[0], place[at], freq)
    if columns is rte:
        table = table.assign(load=table["load"].where(table.index % 2 == 0))
        truth = truth[::2]
    if columns in (entsoe, rte):
        table = with_empty_skipped(table, freq).sort_values("clock", kind="stable")
        table = table if at == 1 else table.sort_index()
    time = columns(table)
    pd.DataFrame(time | dict(table[["load", "temp"]].items())).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = {"time": list(time)[:2], "tz": place[0], "known": "temp"}
    return fc.read_table(tmp_path / "t.csv"), options, truth.set_index(stamped)[["load", "temp"]]


def model(horizon=30, **options):
    return fc.Forecaster(horizon, target="load", **{"model": "seasonal_naive"} | options)


def assert_placed(fitted, table, truth, series=0):
    panel = history_of(fitted, table).select([series])
    np.testing.assert_array_equal(
        panel.ticks_of(np.arange(panel.n_rows)), truth.index.as_unit("ns").asi8
    )
    np.testing.assert_array_equal(panel.values.T, truth)


@pytest.mark.parametrize("order", ["rising", "falling", "newest day first"])
def test_each_row_gets_its_instant(export, order):
    table, options, truth = export
    if order == "falling":
        table = table[::-1]
    elif order == "newest day first":
        day = pd.to_datetime(table.iloc[:, 0]).dt.normalize()
        table = table.loc[day.sort_values(ascending=False, kind="stable").index]
    assert_placed(model(**options).fit(table), table, truth)


def test_several_series_side_by_side(export):
    table, options, truth = export
    both = pd.concat([table.assign(id="a"), table.assign(id="b", load=2 * table["load"])])
    both = both.sort_index(kind="stable")
    fitted = model(id="id", **options).fit(both)
    assert_placed(fitted, both, truth)
    assert_placed(fitted, both, truth.assign(load=2 * truth["load"]), 1)


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_updates_cross_a_change_that_the_fit_never_saw(export, size, request):
    table, options, truth = export
    if "hourly periods" in request.node.name:
        # Until a day has 23 or 25, the numbers are hours that end their step.
        size, truth = 1000, truth.shift(freq="1h")
    cut = round(len(table) / 8 / 24) * 24 * 5 - 2
    fitted = model(**options).fit(table[:cut])
    for start in range(cut, cut + 30, size):
        fitted.update(table[start : start + size])
    history = fitted.fitted_.history
    known = truth["load"].set_axis(truth.index.as_unit("ns").asi8)
    np.testing.assert_array_equal(
        history.targets[0], known[history.ticks_of(np.arange(history.n_rows))]
    )
    assert history.targets[0, -1] == table["load"][: start + size].max()


def test_a_future_table_in_the_same_style(export, request):
    table, options, truth = export
    cut = round(len(table) / 8 / 24) * 24 * 5
    fitted = model(model="linear", **options).fit(table[:cut])
    future = table[cut:].drop(columns="load")
    forecast = fitted.predict(future=future)
    temp = truth["temp"][truth["load"] > table["load"][:cut].max()][:30].to_numpy()
    pd.testing.assert_frame_equal(
        forecast, fitted.predict(future=fitted.make_future().assign(temp=temp))
    )
    assert set(forecast["status"]) == {"ok"}
    read = fitted.fitted_.prepare(future=future).panel
    np.testing.assert_array_equal(read.known[0, -30:], temp)


def test_the_commands_read_each_style(export, tmp_path, capsys, monkeypatch):
    _, options, truth = export
    monkeypatch.chdir(tmp_path)
    flags = [
        "--target",
        "load",
        "--horizon",
        "1",
        "--model",
        "seasonal_naive",
        "--tz",
        options["tz"],
    ]
    flags += [part for name in options["time"] for part in ("--time", name)]
    for line in (
        ["backtest", "t.csv", *flags, "--start", "0.5", "-o", "back.csv"],
        ["fit", "t.csv", *flags, "-o", "m.safetensors"],
        ["update", "m.safetensors", "t.csv"],
        ["predict", "m.safetensors", "t.csv", "-o", "next.csv"],
        ["score", "m.safetensors", "t.csv", "-o", "scored"],
    ):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(line)
    assert "note" not in capsys.readouterr().err
    assert list(pd.read_csv("back.csv")["load_actual"]) == list(truth["load"][len(truth) // 2 :])
    assert list(pd.read_parquet("scored")["load"]) == list(pd.read_csv("next.csv")["load"])


@pytest.mark.filterwarnings("ignore:Filled", "ignore:Restated")
@pytest.mark.parametrize("style", [ercot, mixed])
def test_forecasts_are_stamped_as_the_table_is(style, tmp_path):
    table = pd.concat(
        [rows(CHICAGO[0], at, "1h") for at in ("2021-03-14", "2021-11-07")], ignore_index=True
    )
    pd.DataFrame(style(table) | {"load": table["load"]}).to_csv(tmp_path / "t.csv", index=False)
    table = fc.read_table(tmp_path / "t.csv")
    fitted, times = model(tz=CHICAGO[0]).fit(table), table.iloc[:, 0]
    for cut in (110, 300):
        assert list(fitted.predict(table[cut - 100 : cut]).iloc[:, 0]) == list(
            times[cut : cut + 30]
        )


def test_periods_need_no_order():
    truth = rows(LONDON[0], LONDON[2], "30min")
    table = truth[["load", "temp"]].assign(**periods(truth)).sample(frac=1, random_state=0)
    fitted = model(time=list(periods(truth)), tz=LONDON[0], known="temp").fit(table)
    assert_placed(fitted, table, truth.set_index("start")[["load", "temp"]])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "short, long",
    [
        (range(23), range(25)),
        ([1, 2, *range(4, 25)], range(1, 26)),
        ([1, *range(3, 25)], [1, 2, 25, *range(3, 25)]),
    ],
)
@pytest.mark.filterwarnings("ignore:Filled", "ignore:Restated")
def test_other_ways_to_number_the_hours(short, long, step):
    truth = pd.concat([rows(CHICAGO[0], at, "1h") for at in ("2021-03-14", "2021-11-07")])
    usual = [*range(short[0], short[0] + 24)]
    hours = [*usual * 5, *short, *usual * 7, *long, *usual * 2]
    table = truth[["load"]].assign(day=truth["clock"].dt.date, hour=hours)[::step]
    panel = history_of(model(time=["day", "hour"], tz=CHICAGO[0]).fit(table), table)
    rows_due = (truth["start"] - truth["start"].min()) // pd.Timedelta("1h")
    assert panel.first[0] == truth["start"].min().value
    np.testing.assert_array_equal(panel.targets[0, rows_due], truth["load"])


def test_a_repeated_hour_may_lack_a_row():
    truth = rows(BERLIN[0], BERLIN[2], "15min")
    truth.loc[truth["again"].idxmax() - 3, ["load", "temp"]] = np.nan
    table = truth.dropna()[["clock", "load", "temp"]]
    with pytest.warns(fc.DataWarning, match="Filled"):
        fitted = model(tz=BERLIN[0], known="temp").fit(table)
    assert_placed(fitted, table, truth.set_index("start")[["load", "temp"]])


def test_a_long_day_asks_for_tz_and_a_wrong_number_is_named():
    truth = rows(LONDON[0], LONDON[2], "30min")
    table, time = truth[["load"]].assign(**periods(truth)), list(periods(truth))
    with pytest.raises(ValueError, match=r"has 49 on 2025-10-26.*fit with tz="):
        model(time=time).fit(table)
    table.loc[3, time[1]] = "77"
    with pytest.raises(ValueError, match=r"has 77 on 2025-10-21.*Correct it"):
        model(time=time, tz=LONDON[0]).fit(table)


def test_values_in_the_skipped_hour_are_refused():
    table = pd.DataFrame(
        {"time": pd.date_range("2025-03-28", periods=99, freq="h"), "load": range(99)}
    )
    with pytest.raises(ValueError, match="2025-03-30 02:00:00 does not exist in Europe/Berlin"):
        model(tz=BERLIN[0]).fit(table)
    assert model().fit(table).info()["step"] == "1 h"


@pytest.mark.parametrize("freq", ["30min", "1h"])
def test_a_short_day_asks_for_tz(freq):
    truth = rows(LONDON[0], LONDON[1], freq)
    table, time = truth[["load"]].assign(**periods(truth)), list(periods(truth))
    with pytest.raises(ValueError, match=r"an hour early on 2025-03-30.*fit with tz="):
        model(time=time).fit(table)
    with pytest.warns(fc.DataWarning, match="an hour early on 2025-03-30"):
        model(time=time).fit(table[truth["clock"] < "2025-03-31"])
    # On a day when no clock changes, a missing last hour is a hole.
    truth = rows("UTC", "2025-06-15", freq)
    is_lost = (truth["clock"].dt.day == 12) & (truth["clock"].dt.hour == 23)
    with pytest.warns(fc.DataWarning, match="Filled"):
        model(time=time).fit(truth[["load"]].assign(**periods(truth))[~is_lost])
