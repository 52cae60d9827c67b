"""A year of daily bids on Victoria, from late meter data and simulated weather forecasts."""

import fastcast as fc
from bench.case import Figure, Options, Unavailable, register
from bench.suite.runs import Run, without_notes

ZONE = "Australia/Melbourne"
START = "2014-01-01"


def desk_figures(options: Options) -> list[Figure]:
    """Both sides bid at 10:00 for the next local day, from the load up to midnight and the weather
    runs published by then. Their times include features, tuning and every fit."""
    from fastcast.forecast.demo import demo_weather

    measured = fc.read_table(options.file("vic_electricity.csv"))
    try:
        from bench.desk_peer import bids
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
    peer_mape, name = 100 * (peer / rows["Demand_actual"] - 1).abs().mean(), "mlforecast"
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


register("desk", desk_figures, "full")
