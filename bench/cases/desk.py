"""A year of daily bids on Victoria, from late meter data and simulated weather forecasts; and
the errors on and around holidays."""

from typing import Any

import pandas as pd

import fastcast as fc
from bench.case import Figure, Options, Unavailable, register
from bench.suite.runs import Run, without_notes
from fastcast.series.time.holidays import DayKind

ZONE = "Australia/Melbourne"
START = "2014-01-01"


def desk_figures(options: Options) -> list[Figure]:
    """Both sides bid at 10:00 for the next local day, from the load up to midnight and the weather
    runs published by then. Their times include features, tuning and every fit."""
    from fastcast.forecast.demo import demo_weather

    measured = fc.read_table(options.file("vic_electricity.csv"))
    try:
        from bench.desk_peer import LABEL, bids
    except ImportError:
        raise Unavailable("needs mlforecast and lightgbm") from None
    load = measured[["Time", "Demand", "Holiday"]]
    weather = demo_weather(measured, time="Time", column="Temperature")
    desk = fc.Forecaster(
        "1D",
        target="Demand",
        time="Time",
        known=["Temperature", "Holiday"],
        tz=ZONE,
        issue_time="10:00",
        delay="10h",
        available_at="run",
    )
    with without_notes():
        with (ours := Run()).timed():
            result = fc.backtest(desk, load, START, refit="update", level=80, covariates=weather)
        hindsight = fc.backtest(desk.set_params(available_at=None), measured, START, refit="update")
    with (theirs := Run()).timed():
        peer = bids(load, weather, ZONE, START, fc.get_num_threads())
    rows, mape = result.forecasts, result.metrics["mape"]
    peer = peer[rows["Time"].dt.tz_convert(ZONE).dt.tz_localize(None)].to_numpy()
    peer_mape, name = 100 * (peer / rows["Demand_actual"] - 1).abs().mean(), LABEL
    return [
        Figure(
            f"seconds for {rows['issued'].nunique()} bids",
            ours.wall,
            10,
            beside={name: theirs.wall},
        ),
        Figure("CPU seconds", ours.cpu, beside={name: theirs.cpu}),
        Figure("MAPE", mape[0], beside={name: peer_mape, "seasonal naive": mape[1]}),
        Figure("MAPE with the measured weather", hindsight.metrics["mape"][0]),
        Figure("% in the 80% band", result.metrics["coverage_80"][0], 86, 74),
    ]


def holiday_figures(options: Options) -> list[Figure]:
    """Day-ahead forecasts from one fit, with and without the country's code. The method was chosen
    on Victoria's 2012 and 2013, and on none of the years that are scored here."""
    victoria = fc.read_table(options.file("vic_electricity.csv"))
    plain = fc.Forecaster("1D", target="Demand", time="Time", known="Temperature", tz=ZONE)
    flagged = {"a holiday flag": {"known": ["Temperature", "Holiday"]}}
    figures = _by_kind_of_day("Victoria", victoria, START, plain, "AU-VIC", flagged)
    pjm = fc.read_table(options.file("PJME_hourly.csv"))
    plain = fc.Forecaster("1D", target="PJME_MW", time="Datetime", tz="America/New_York")
    return figures + _by_kind_of_day(
        "PJME", pjm[pjm["Datetime"] >= "2012"], "2016-01-01", plain, "US", {}
    )


def _by_kind_of_day(
    name: str,
    table: pd.DataFrame,
    start: str,
    plain: fc.Forecaster,
    code: str,
    others: dict[str, dict[str, Any]],
) -> list[Figure]:
    """`others` are changes to the `plain` forecaster, by name."""
    changes, errors = {"ours": {"holidays": code}, "no holidays": {}} | others, {}
    with without_notes():
        runs = {
            label: fc.backtest(fc.Forecaster(**plain.get_params() | own), table, start)
            for label, own in changes.items()
        }
    calendar = runs["ours"].forecaster.fitted_.ensemble.holidays.calendar
    for label, run in runs.items():
        rows, times = run.forecasts, run.forecasts[plain.time]
        local = times.dt.tz_convert(plain.tz).dt.tz_localize(None) if times.dt.tz else times
        kinds = calendar.on(local.to_numpy().astype("M8[D]").view("i8"))[0]
        misses = 100 * (rows[plain.target] / rows[f"{plain.target}_actual"] - 1).abs()
        by_kind = misses.groupby(kinds).mean().rename(lambda kind: DayKind(kind).name)
        errors[label] = {"all": misses.mean(), **by_kind}
    return [
        Figure(
            f"{name}, MAPE by day: {kind.replace('_', ' ')}",
            value,
            beside={label: each[kind] for label, each in errors.items() if label != "ours"},
        )
        for kind, value in errors["ours"].items()
    ]


register("desk", desk_figures, "full")
register("holidays", holiday_figures, "full")
